"""A verbalizer that gives the hidden states, and any label words' scores, to a head."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from openprompt.data_utils import InputFeatures
from openprompt.prompts import ManualVerbalizer
from sklearn.exceptions import NotFittedError
from torch import Tensor
from transformers import PreTrainedTokenizerBase
from transformers.utils import ModelOutput

from ..featurizers import ALL_VIEWS, Featurizer, LanguageModel, States, View, same_states
from ..featurizers.states import ViewedOutput
from ..head.examples import Examples, rank_in_class
from ..head.features import Features
from ..head.fit import HeadSettings, fit_head
from ..head.head import Head
from ..head.pseudo_labels import why_none_joined
from ..head.scorer import METHODS
from ..head.store import ExampleStore, Row
from ..head.targets import one_hot
from ..messages import listed, note, refuse_unknown
from ..quantization import dtype_of
from .base import LearningVerbalizer
from .config import from_section
from .inference import NO_TOKENS, last_layer, like, outputs_for
from .loop import Call
from .memory import keys_of, labels_of

OpenPromptWords = Sequence[str | Sequence[str]] | Mapping[Any, str | Sequence[str]] | None
GivenViews = Sequence[View | Mapping[str, Any]] | str | None


class HeadVerbalizer(LearningVerbalizer):
    """Classifies by any registered method. A subclass may give the method its options."""

    from_config: Any = classmethod(from_section)

    def __init__(
        self,
        tokenizer: PreTrainedTokenizerBase,
        classes: Sequence[Any] | None = None,
        num_classes: int | None = None,
        label_words: OpenPromptWords = None,
        prefix: str = " ",
        multi_token_handler: str = "mean",
        post_log_softmax: bool = True,
        views: GivenViews = None,
        method: str = "lleinc",
    ) -> None:
        super().__init__(tokenizer, classes, num_classes)
        refuse_unknown([method], list(METHODS), "the methods")
        if multi_token_handler not in ("first", "max", "mean"):
            raise ValueError(f"multi_token_handler must be 'first', 'max' or 'mean', not {multi_token_handler!r}.")
        self.prefix = prefix
        self.multi_token_handler = multi_token_handler
        self.post_log_softmax = post_log_softmax
        self.views = ALL_VIEWS if views == "all" else _views(views or [])
        self.method = method
        self._widths: list[int] = []  # The views are stored end to end, and these widths part them again.
        self.manual: ManualVerbalizer | None = None
        self.label_words: Any = label_words  # OpenPrompt's setter turns them into a list for each class.

    def _head_settings(self) -> HeadSettings:
        return HeadSettings(self.method)

    def _uses_words(self) -> bool:
        """Whether the head reads the label words' scores, if there are any."""
        return True

    def _check_settings(self, labels: Tensor) -> None:
        """Raise a ``ValueError`` if the method would have to lower a setting for so few examples."""

    def on_label_words_set(self) -> None:
        if len(self.label_words) != self.num_classes:
            raise ValueError(
                f"There are {self.num_classes} classes but {len(self.label_words)} entries in label_words. "
                "Give one word, or one list of words, for each class."
            )
        label_words = [[words] if isinstance(words, str) else words for words in self.label_words]
        seen: dict[str, Any] = {}
        for name, words in zip(self.class_names, label_words):
            tokens: list[list[str]] = [self.tokenizer.tokenize(word) if isinstance(word, str) else [] for word in words]
            if not tokens or not all(tokens):
                raise ValueError(f"The label words of {name!r} are {words!r}. Give it at least one word, none empty.")
            other = seen.setdefault(repr(tokens), name)
            if other != name:
                note(f"The label words of {other!r} and {name!r} both read as {tokens}.")
        calibration = getattr(self.manual, "_calibrate_logits", None)
        self.manual = ManualVerbalizer(
            self.tokenizer,
            num_classes=self.num_classes,
            label_words=label_words,
            prefix=self.prefix,
            multi_token_handler=self.multi_token_handler,
            post_log_softmax=self.post_log_softmax,
        )
        if calibration is not None:
            self.manual.register_calibrate_logits(calibration)
        self.label_words = self.manual.label_words  # Scripts expect a list for each class, with the prefix.
        self._follow_new_words()

    def word_scorers(self) -> list[ManualVerbalizer]:
        return [] if self.manual is None else [self.manual]

    def optimize(self) -> None:
        """Nothing here has a gradient step; this tells the runners to build no optimiser."""

    @property
    def can_wait(self) -> bool:
        return self.manual is not None

    def tokens_read(self) -> Tensor:
        return NO_TOKENS if self.manual is None else self.manual.label_words_ids.flatten().cpu()

    def views_needed(self) -> Sequence[View]:
        return self.views

    def gather_outputs(self, outputs: ModelOutput) -> Tensor | tuple[Tensor, Tensor]:
        """The last layer's states or the views, with the vocabulary logits if there are label words."""
        if isinstance(outputs, ViewedOutput):
            views = [by_view[view].flatten(1) for by_view in outputs.templates for view in self.views or [View()]]
            states = torch.cat(views, dim=1)[:, None]
            widths = [view.shape[1] for view in views if len(views) > 1]
        elif self.views:
            raise ValueError("A verbalizer with views needs PromptForClassification's forward, or predict_logits.")
        else:
            states = last_layer(outputs)
            widths = []
        if widths != self._widths:  # A state dict does not say where its views part, so the widths come from here.
            self._widths = widths
            self.memory.heads = {}
        return states if self.manual is None else (states, outputs.logits)

    def process_outputs(self, outputs: Any, batch: InputFeatures | None = None, **kwargs: Any) -> Tensor:
        """(batch, classes) log-probabilities."""
        states, words = self._features(outputs)
        if self.is_waiting:
            return self._placeholder(states, words)
        call = self._meet(batch)
        store = self.memory.store
        if store.rows and store.features.views[0].shape[1] != states.shape[1]:
            raise ValueError(
                f"The examples' states have {store.features.views[0].shape[1]} numbers and these have "
                f"{states.shape[1]}. Fit again after changing the model, the views or the number of masks."
            )
        if not self._covers_classes(store):
            logits = self._score_before_all_classes(call, states, words)
        else:
            if call.is_evaluation:
                self._judge_settings()
            if call.may_train:
                logits = self._score_without_own_states(call.keys, states, words)
            else:
                logits = self._score(self.head, states, words)
        return self._collect_on_backward(logits, call, states, words)

    def learn(self, states: States, unlabelled: States | None = None) -> None:
        model = LanguageModel(states.plm, self.tokenizer)
        if model.lacks_decoder and any(view.pooling == "mask" for view in self.views or [View()]):
            raise ValueError("This checkpoint has no decoder to read a mask with. Use views=[View(pooling='mean')].")
        if self.manual is not None and model.lacks_head:
            note("This model has no vocabulary head, so the label words' scores are noise. Leave them out.")
        store = ExampleStore().added(self._checked_rows(states), self._stored_form(states))
        self._check_settings(labels_of(store))
        if unlabelled is not None:
            store = store.added([Row(key, None) for key in unlabelled.keys], self._stored_form(unlabelled))
        head = self._fit_head(store)
        self._hold(store, states, *([] if unlabelled is None else [unlabelled]))
        self.memory.heads["all"] = head
        if unlabelled is not None and not len(self.head.pseudo_labels):
            note(why_none_joined(self.head, self._split(store.unlabelled.features)))
        conflicts = sum(len(rows) - 1 for rows in store.conflicts)
        if conflicts:
            note(f"{conflicts} examples repeat another's text with a different label.")

    def relearn(self, states: States) -> Features:
        return self._stored_form(states)

    @torch.no_grad()
    def _stored_form(self, states: States) -> Features:
        parts = (self._features(outputs_for(self, chunk)) for chunk in states.chunks())
        vectors, words = (torch.cat(chunks).cpu() for chunks in zip(*parts))
        return Features([vectors], words)

    def agrees(self, states: States) -> bool:
        """Whether the examples among these rows still have their stored states, up to another device's rounding."""
        store = self.memory.store.labelled
        new, old = (torch.tensor(states.keys)[:, None] == keys_of(store)[:16]).nonzero().T
        fresh = self._stored_form(states).views[0][new]
        stored = store.features.views[0][old]
        return same_states(fresh, stored, dtype_of(states.plm))

    @property
    def head(self) -> Head:
        """The fit to the examples so far, made when first needed."""
        return self._kept_head("all", self.memory.store)

    def _kept_head(self, name: str, store: ExampleStore) -> Head:
        heads = self.memory.heads
        if name not in heads:
            heads[name] = self._fit_head(store)
        return heads[name]

    @torch.inference_mode(False)
    def example_logits(self) -> tuple[Tensor, Tensor] | None:
        """The examples' logits, held out where that is cheap, and their labels; ``None`` if a class has none."""
        if not self._covers_classes(self.memory.store):
            return None
        head = self.head
        logits = head.held_out if len(head.held_out) else head.logits(head.labelled.features)
        return logits, head.labelled.labels

    def _judge_settings(self) -> None:
        """Too few examples for a setting are normal while more are coming, and the setting is lowered till then."""
        try:
            self._check_settings(labels_of(self.memory.store))
        except ValueError as reason:
            if not self.memory.is_growing:
                raise
            note(f"A setting is lowered to suit the examples so far. {reason}")

    def _features(self, outputs: Any) -> tuple[Tensor, Tensor]:
        """The masks' states end to end, and the label words' scores at the first mask (no columns if none)."""
        if self.manual is None:
            return outputs.flatten(1).float(), outputs.new_zeros(len(outputs), 0).float()
        if isinstance(outputs, Tensor):
            raise TypeError("This verbalizer needs hidden states too. Give process_outputs what gather_outputs gives.")
        states, logits = outputs
        logits = logits if logits.ndim == 2 else logits[:, 0]
        return states.flatten(1).float(), self.manual.to(logits.device).process_logits(logits.float())

    def _split(self, stored: Features) -> Features:
        (states,) = stored.views
        return Features.of(states.split(self._widths or states.shape[1], dim=1), stored.zero_shot_scores)

    # A fit made during an evaluation in inference mode must still serve the next training step.
    @torch.inference_mode(False)
    def _fit_head(self, store: ExampleStore) -> Head:
        features = self._split(store.labelled.features)
        settings = self._head_settings()
        if features.zero_shot_scores is not None and self._uses_words():
            settings = settings._replace(score_kinds=[Featurizer.VIEW_SCORES_KIND])
        unlabelled = self._split(store.unlabelled.features) if store.unlabelled.rows else None
        return fit_head(Examples.of(features, one_hot(labels_of(store))), settings, unlabelled)

    @torch.inference_mode(False)
    def _score(self, head: Head, states: Tensor, words: Tensor) -> Tensor:
        return like(states, head.logits(self._split(Features([states], words))).log_softmax(dim=1))

    def _placeholder(self, states: Tensor, words: Tensor) -> Tensor:
        return (words if words.shape[1] else states.new_zeros(len(states), self.num_classes)).log_softmax(dim=1)

    def _score_before_all_classes(self, call: Call, states: Tensor, words: Tensor) -> Tensor:
        """Label words answer if there are any, and otherwise the classes that have examples."""
        labels = labels_of(self.memory.store)
        absent = [name for index, name in enumerate(self.class_names) if index not in labels]
        lack = f"no example of {listed(list(map(repr, absent)), 5)}" if len(labels) else "no examples"
        reason = f"This {type(self).__name__} has seen {lack}"
        remedy = (
            "Call verbalizer.fit(model, train_loader), or back-propagate a loss on labelled batches in training mode"
        )
        if self.manual is not None:
            consequence = "it scores by its label words alone"
        elif len(labels):
            consequence = "it cannot answer with every class"
        elif call.manner.has_labels:
            consequence = "its logits are placeholders"
        else:
            raise NotFittedError(f"{reason}. {remedy}, before predicting.")
        if call.is_evaluation:
            note(f"{reason}, so {consequence}. {remedy}.")
        if self.manual is not None or not len(labels) or not call.may_evaluate:
            return self._placeholder(states, words)
        with torch.inference_mode(False):
            features = self._split(self.memory.store.labelled.features)
            head = fit_head(Examples.of(features, one_hot(labels, self.num_classes)), HeadSettings())
        return self._score(head, states, words)

    def _score_without_own_states(self, keys: list[int], states: Tensor, words: Tensor) -> Tensor:
        """Each half of the examples is scored by a fit to the other half, so a step never needs more than three fits.

        A class's only example is in both fits, and gets the placeholder.
        """
        examples = self.memory.store.labelled
        labels = labels_of(examples)
        stored_keys = keys_of(examples)
        batch_keys = torch.tensor(keys)
        logits = self._placeholder(states, words).clone()
        is_new = ~torch.isin(batch_keys, stored_keys)
        if is_new.any():
            logits[is_new] = self._score(self.head, states[is_new], words[is_new])
        can_leave = labels.bincount()[labels] > 1
        for half in (0, 1):
            leaving = stored_keys[can_leave & (rank_in_class(labels) % 2 == half)]
            rows = torch.isin(batch_keys, leaving) & ~torch.isin(batch_keys, stored_keys[~can_leave])
            if not rows.any():
                continue
            rest = examples.without(set(leaving.tolist()))
            if self._covers_classes(rest):  # A text with two labels takes both away.
                logits[rows] = self._score(self._kept_head(f"without half {half}", rest), states[rows], words[rows])
        return logits

    # Views of one width would load into one another's places unnoticed, so the state dict names them.
    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        if self.views:
            destination[f"{prefix}views"] = torch.tensor(list(_describe(self.views).encode()), dtype=torch.uint8)

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        state.pop(f"{prefix}recipe", None)  # Release 0.4.0 saved a number here, which says nothing of the examples.
        if f"{prefix}views" in state:
            saved = bytes(state.pop(f"{prefix}views").tolist()).decode()
            if saved != _describe(self.views):
                raise ValueError(f"The saved examples have the views {saved}. Pass the same, in the same order.")
        super()._load_from_state_dict(state, prefix, *rest)


def _describe(views: Sequence[View]) -> str:
    return ", ".join(f"View({view.layers!r}, {view.pooling!r})" for view in views or [View()])


def _views(given: object) -> list[View]:
    if not isinstance(given, list | tuple) or not all(isinstance(view, View | Mapping) for view in given):
        raise ValueError(f"views must be 'all' or a list of views, such as [View('upper', 'mean')], not {given!r}.")
    for view in given:
        refuse_unknown(view if isinstance(view, Mapping) else [], ["layers", "pooling"], "a view")
    return [view if isinstance(view, View) else View(**view) for view in given]
