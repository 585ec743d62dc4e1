"""Verbalizers that classify the hidden state at the mask, with or without label words."""

from collections.abc import Sequence
from typing import Any

import torch
from openprompt.prompts import ManualVerbalizer
from torch import Tensor

from ..core.decision import Decision, Method
from ..core.examples import Features, rank_in_class
from ..core.fusion import check_scaling
from ..core.recipe import Recipe, adapt
from ..core.unlabelled import NONE_GUESSED, learn_from
from ..encoding import View
from ..encoding.cache import same_states
from ..encoding.head import lacks_head
from ..messages import note
from .base import LearningVerbalizer
from .config import from_section
from .inference import NO_TOKENS, MaskStates, ViewedOutput, last_layer
from .memory import Examples, Memory, batch_keys


class HiddenStateVerbalizer(LearningVerbalizer):
    """A subclass supplies :meth:`_method`."""

    from_config: Any = classmethod(from_section)

    def __init__(
        self,
        tokenizer: Any,
        classes: Sequence[Any] | None = None,
        num_classes: int | None = None,
        label_words: Any = None,
        prefix: str = " ",
        multi_token_handler: str = "mean",
        post_log_softmax: bool = True,
        scaling: str = "fit",
    ) -> None:
        super().__init__(tokenizer, classes, num_classes)
        check_scaling(scaling, self.num_classes)
        if multi_token_handler not in ("first", "max", "mean"):
            raise ValueError(f"multi_token_handler must be 'first', 'max' or 'mean', not {multi_token_handler!r}.")
        self.prefix, self.multi_token_handler = prefix, multi_token_handler
        self.post_log_softmax, self.scaling = post_log_softmax, scaling
        self.views: Sequence[View] = ()
        self._widths: list[int] = []  # of the views, which are stored end to end
        self.manual: Any = None
        self.label_words = label_words

    def _method(self, recipe: Recipe) -> Method:
        """What fits the examples, with its settings lowered to what they allow."""
        raise NotImplementedError

    def _check_settings(self, labels: Tensor) -> None:
        """Raise a ``ValueError`` if :meth:`_method` would have to lower a setting."""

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
            if (other := seen.setdefault(repr(tokens), name)) != name:
                note(f"The label words of {other!r} and {name!r} both read as {tokens}.")
        self.manual = ManualVerbalizer(
            self.tokenizer,
            num_classes=self.num_classes,
            label_words=label_words,
            prefix=self.prefix,
            multi_token_handler=self.multi_token_handler,
            post_log_softmax=self.post_log_softmax,
        )
        self.memory.clear()  # it holds the scores of the words before

    def register_calibrate_logits(self, logits: Tensor) -> None:
        """Calibrate the label words as ``ManualVerbalizer`` does. Call it before fitting."""
        if self.manual is None or len(self.memory.examples.labels):
            raise ValueError("Calibration logits apply to label words: set those first, and fit afterwards.")
        self.manual.register_calibrate_logits(logits)

    def optimize(self) -> None:
        """Nothing here has a gradient step; this tells the runners to build no optimiser."""

    @property
    def can_wait(self) -> bool:
        return self.manual is not None

    def tokens_read(self) -> Tensor:
        return NO_TOKENS if self.manual is None else self.manual.label_words_ids.flatten().cpu()

    def views_read(self) -> Sequence[View]:
        return self.views

    def gather_outputs(self, outputs: Any) -> Tensor | tuple[Tensor, Tensor]:
        """The last layer's states or the views, with the vocabulary logits if there are label words."""
        if isinstance(outputs, ViewedOutput):
            views = [own[view].flatten(1) for own in outputs.templates for view in self.views or [View()]]
            states, widths = torch.cat(views, dim=1)[:, None], [view.shape[1] for view in views if len(views) > 1]
        elif self.views:
            raise ValueError("A verbalizer with views needs PromptForClassification's forward, or predict_logits.")
        else:
            states, widths = last_layer(outputs), []
        if widths != self._widths:  # loaded examples do not say where their views part
            self._widths, self.memory.fitted = widths, None
        return states if self.manual is None else (states, outputs.logits)

    def process_outputs(self, outputs: Any, batch: Any = None, **kwargs: Any) -> Tensor:
        """(batch, classes) log-probabilities."""
        states, words = self._features(outputs)
        if self.is_waiting:
            return self._placeholder(states, words)
        stored = self.memory.examples.states
        if len(stored) and stored.shape[1] != states.shape[1]:
            raise ValueError(
                f"The examples' states have {stored.shape[1]} numbers and these have {states.shape[1]}. Fit again "
                "after changing the model, the views or the number of masks."
            )
        if self._may_be_training(batch):
            logits = self._score_without_own_states(batch_keys(batch), states, words)
            return self._collect_on_backward(logits, batch, states, words)
        self._require_fitted()
        return self._score(self.decision, states, words)

    def learn(self, states: MaskStates, unlabelled: MaskStates | None = None) -> None:
        if self.manual is not None and lacks_head(states.plm):
            note("This model has no vocabulary head, so the label words' scores are noise. Leave them out.")
        memory = self._remember(states, self._checked_labels(states))
        self._check_settings(memory.examples.labels)
        if unlabelled is not None:
            further = self._remember(unlabelled, torch.zeros_like(unlabelled.keys)).examples
            further = further.select(~torch.isin(further.keys, states.keys))
            memory.unlabelled = {"states": further.states, "scores": further.scores} if len(further.keys) else {}
        memory.fitted = self._decide(memory.examples, memory.unlabelled)
        self.memory = memory
        if unlabelled is not None and len(memory.fitted.labels) == len(memory.examples.labels):
            note(NONE_GUESSED)
        if conflicts := len(memory.examples.keys) - len(memory.examples.keys.unique()):
            note(f"{conflicts} examples repeat another's text with a different label.")

    @torch.no_grad()
    def _remember(self, states: MaskStates, labels: Tensor) -> Memory:
        features = [self._features(chunk.outputs(self)) for chunk in states.chunks()]
        memory = Memory()
        memory.add(Examples(states.keys, labels, *map(torch.cat, zip(*features))))
        return memory

    def agrees(self, states: MaskStates) -> bool:
        """Whether the examples among these rows still have their stored states, up to another device's rounding."""
        fresh, stored = self._remember(states, states.labels).examples, self.memory.examples
        new, old = (fresh.keys[:, None] == stored.keys[:16]).nonzero().T
        return same_states(fresh.states[new], stored.states[old], states.plm.dtype == torch.float32)

    @property
    def decision(self) -> Decision:
        """The fit to the examples so far, made when first needed."""
        if self.memory.fitted is None:
            self.memory.fitted = self._decide(self.memory.examples, self.memory.unlabelled)
        return self.memory.fitted

    @torch.inference_mode(False)
    def example_logits(self) -> tuple[Tensor, Tensor] | None:
        """The examples' logits, held out where that is cheap, and their labels; ``None`` if a class has none."""
        examples = self.memory.examples
        if not self._covers_classes(examples):
            return None
        return self.decision.logits(self.decision.example_scores[: len(examples.labels)]), examples.labels

    def _require_fitted(self) -> None:
        self._require_examples()
        self._check_settings(self.memory.examples.labels)

    def _features(self, outputs: Any) -> tuple[Tensor, Tensor]:
        """The masks' states end to end, and the label words' scores at the first mask (no columns if none)."""
        if self.manual is None:
            return outputs.flatten(1).float(), outputs.new_zeros(len(outputs), 0).float()
        states, logits = outputs
        logits = logits if logits.ndim == 2 else logits[:, 0]
        return states.flatten(1).float(), self.manual.to(logits.device).process_logits(logits.float())

    def _split(self, states: Tensor, scores: Tensor) -> Features:
        return Features.of(states.split(self._widths or states.shape[1], dim=1), scores)

    # A fit made during an evaluation in inference mode must still serve the next training step.
    @torch.inference_mode(False)
    def _decide(self, examples: Examples, unlabelled: dict[str, Tensor]) -> Decision:
        rows = self._split(examples.states, examples.scores)
        recipe = adapt(rows.views, examples.labels) if self.views or len(rows.views) > 1 else Recipe()
        method = self._method(recipe)
        plain = method(rows, examples.labels)
        return learn_from(self._split(**unlabelled), plain, method, recipe)[0] if unlabelled else plain

    @torch.inference_mode(False)
    def _score(self, decision: Decision, states: Tensor, words: Tensor) -> Tensor:
        return decision.logits(decision.scores(self._split(states, words))).to(states)

    def _placeholder(self, states: Tensor, words: Tensor) -> Tensor:
        return (words if words.shape[1] else states.new_zeros(len(states), self.num_classes)).log_softmax(dim=1)

    def _score_without_own_states(self, keys: Tensor, states: Tensor, words: Tensor) -> Tensor:
        """A stored row is scored by a fit without it, or by the placeholder if its class then has no example."""
        try:
            self._require_fitted()
        except ValueError as reason:
            # Too few examples are normal early in training, when the settings are lowered to suit them.
            if self._looks_like_evaluation():
                if self._covers_classes(self.memory.examples):
                    raise
                note(f"These logits are placeholders. {reason}")
        examples = self.memory.examples
        logits = self._placeholder(states, words).clone()
        if not self._covers_classes(examples):
            return logits
        stored = torch.isin(keys, examples.keys)
        if not stored.all():
            logits[~stored] = self._score(self.decision, states[~stored], words[~stored])
        # One stored row of each class leaves at a time, which keeps the classes in balance.
        present = examples.select(torch.isin(examples.keys, keys))
        folds = rank_in_class(present.labels)
        for fold in folds.unique():
            leaving = present.keys[folds == fold]
            rest, rows = examples.select(~torch.isin(examples.keys, leaving)), torch.isin(keys, leaving)
            if self._covers_classes(rest):
                logits[rows] = self._score(self._decide(rest, self.memory.unlabelled), states[rows], words[rows])
        return logits
