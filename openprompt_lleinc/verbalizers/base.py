"""What our verbalizers share: when they learn, and how they are saved."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed, nn

from ..core.examples import check_classes
from ..core.features import Features
from ..core.store import ExampleStore, Row
from ..features import States
from ..features.prompt_models import featurizer_of
from ..features.templates import check_template
from ..limits import CLASSES, ROWS
from ..messages import note
from .inference import read_loader, views_read
from .loop import USUAL_TRAINING, Call, Lesson, Manner
from .memory import NEEDED_TENSORS, OUTDATED, TENSOR_PREFIXES, TRUSTED, Memory, unaveraged
from .stock_interface import StockInterface

Self = TypeVar("Self", bound="LearningVerbalizer")
_IGNORED_LABEL = -100  # cross_entropy ignores this label.
_LEARNING = threading.RLock()  # Each GPU runs its passes in a thread of its own.
_FIT = "verbalizer.fit(model, train_loader)"


class LearningVerbalizer(StockInterface):
    """A verbalizer that learns from examples, and only from :meth:`fit` or from a back-propagated batch.

    It keeps the examples' tokens, and reads them again before it evaluates with weights that have moved.
    """

    def __init__(self, tokenizer: Any, classes: Sequence[Any] | None, num_classes: int | None) -> None:
        super().__init__(tokenizer=tokenizer, classes=classes, num_classes=num_classes)
        if self.num_classes is None:
            raise ValueError(f"{type(self).__name__} needs to know the classes: pass classes or num_classes.")
        if self.num_classes < 2:
            raise ValueError(f"There is only one class, or none: {self.class_names}. Declare at least two.")
        CLASSES.check(self.num_classes, type(self).__name__)
        self.memory = Memory()
        self.is_waiting = False
        # An optimiser refuses a module without parameters, and scripts give one to their verbalizer.
        self.no_weights = nn.Parameter(torch.zeros(0), requires_grad=False)

    @property
    def is_pinned(self) -> bool:
        """Whether the fit holds still while the model trains."""
        return False

    def learners(self) -> list["LearningVerbalizer"]:
        """This verbalizer and those within it that learn, each after its own members."""
        return [module for module in self.modules() if isinstance(module, LearningVerbalizer)][::-1]

    def attach(self, model: Any) -> None:
        """Remember the prompt model, without keeping it alive, to read the examples again with it."""
        for learner in self.learners():
            learner.memory.model = model

    @property
    def class_names(self) -> list[Any]:
        return list(range(self.num_classes) if self.classes is None else self.classes)

    def fit(self: Self, model: Any, dataloader: Any, *, unlabeled: Any = None, progress: bool = True) -> Self:
        """Learn from a loader's examples in one pass, without gradients or dropout, forgetting earlier ones.

        Args:
            model: The ``PromptForClassification`` whose model and template encode the examples.
            dataloader: A ``PromptDataLoader`` whose labels are class indices.
            unlabeled: A ``PromptDataLoader`` of further texts, under the same template. The surest of them join
                the examples with guessed labels. Their own labels, if they have any, are never read.
            progress: Whether to show a progress bar once the work has taken a second.

        Returns:
            This verbalizer.

        Raises:
            ValueError: If a label is missing or out of range, a class has no example, the settings ask
                for more examples than there are, or the model would not see the text.
                What was learned before is kept.
        """
        loaders = [dataloader] if unlabeled is None else [dataloader, unlabeled]
        for loader in loaders:
            is_causal = featurizer_of(model, loader).model.is_causal
            ROWS.check(len(loader.tensor_dataset), "The loader")
            check_template(loader.template, is_causal)
        if loaders[-1].template.text != dataloader.template.text:
            raise ValueError("The unlabelled texts have another template than the examples. Use one for both loaders.")
        _note_empty_texts(dataloader)
        self.learn(*(read_loader(model, loader, progress, self) for loader in loaders))
        return self

    def learn(self, states: States, unlabelled: States | None = None) -> None:
        """:meth:`fit`, on examples that are already encoded."""
        raise NotImplementedError

    def relearn(self, states: States) -> Features:
        """The stored form of its own rows, which have been read again."""
        raise NotImplementedError

    def register_calibrate_logits(self, logits: Tensor) -> None:
        if not all(learner.memory.can_read_again for learner in self.learners() if learner.memory.labels):
            raise ValueError("The examples already have their label words' scores. Calibrate first, and then fit.")
        super().register_calibrate_logits(logits)
        self._read_again(self.learners())

    def _follow_new_words(self) -> None:
        """The examples hold the earlier words' scores, so they are read again, or else forgotten."""
        if self.memory.can_read_again:
            self._read_again([self])
        else:
            self.memory.replace(ExampleStore(), {}, TRUSTED)

    def train_proto(self, model: Any, dataloader: Any, device: Any = None) -> None:
        """:meth:`fit`, under the name that ``ProtoVerbClassificationRunner`` calls."""
        self.fit(model, dataloader)

    @property
    def can_wait(self) -> bool:
        """Whether it can score with no examples: by label words, or by another verbalizer."""
        raise NotImplementedError

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """Within this block, score with no examples and collect none, so that label words alone tune the model."""
        for learner in self.learners():
            learner.is_waiting = self.can_wait
        try:
            yield
        finally:
            for learner in self.learners():
                learner.is_waiting = False

    def _check_labels(self, labels: Tensor) -> None:
        wrong = labels if labels.is_floating_point() else labels[(labels < 0) | (labels >= self.num_classes)]
        if labels.ndim > 1:
            raise ValueError("An example has several labels. Multi-label data is not supported.")
        if len(wrong):
            raise ValueError(
                f"The label {wrong[0].item()} is not a class index. Number the labels from 0 to "
                f"{self.num_classes - 1}, in the order of {self.class_names}."
            )

    def _checked_rows(self, states: States) -> list[Row]:
        labels = states.labels
        self._check_labels(labels)
        check_classes(labels.long(), self.class_names)
        return list(map(Row, states.keys, labels.long().tolist()))

    def _hold(self, store: ExampleStore, *sources: States) -> None:
        """Keep this store alone. Its rows came from these states."""
        prompts = {key: prompt for states in sources for key, prompt in zip(states.keys, states.prompts)}
        self.memory.replace(store, prompts, self.memory.present_weights())

    def _covers_classes(self, store: ExampleStore) -> bool:
        return len({row.label for row in store.labelled.rows}) == self.num_classes

    def _meet(self, batch: Any) -> Call:
        """Judge what a batch is for, and bring the examples up to date if it may be an evaluation."""
        batch = {} if batch is None else batch
        call = Call(batch, Manner(self.training, "label" in batch))
        if self.is_pinned:
            return call
        with _LEARNING:
            self._take_confirmed()
            self.memory.loop.judge(call, self.memory.labels, getattr(self, "_is_replica", False))
            if call.may_evaluate:
                self._refresh()
        return call

    def _refresh(self) -> None:
        weights = self.memory.present_weights()
        outdated = []
        for learner in self.learners():
            memory = learner.memory
            memory.merge()
            if memory.weights == TRUSTED:
                memory.weights = weights
            if learner.is_pinned or not memory.is_stale(weights):
                continue
            if memory.can_read_again:
                outdated.append(learner)
            else:
                note(f"The examples' states come from older weights, and cannot be read again. Call {_FIT}.")
        self._read_again(outdated)

    @torch.inference_mode(False)  # What is read during an evaluation must still serve the next training step.
    def _read_again(self, learners: Sequence["LearningVerbalizer"]) -> None:
        """One pass of the model serves all these verbalizers."""
        learners = [learner for learner in learners if learner.memory.labels]
        if not learners:
            return
        prompts = {key: prompt for learner in learners for key, prompt in learner.memory.prompts.items()}
        places = {key: place for place, key in enumerate(prompts)}
        states = featurizer_of(learners[0].memory.model).of_rows([list(prompts.values())], views_read(self))
        for learner in learners:
            memory = learner.memory
            memory.merge()
            features = learner.relearn(states.select([places[row.key] for row in memory.store.rows]))
            memory.store = ExampleStore(memory.store.rows, features)
            memory.heads = {}
            memory.weights = memory.present_weights()

    def _collect_on_backward(self, logits: Tensor, call: Call, states: Tensor, scores: Tensor) -> Tensor:
        """Logits that accept ``backward()`` and then, only then, add the batch to the examples."""
        has_gradients = states.requires_grad or scores.requires_grad
        if not (torch.is_grad_enabled() and call.has_prompts and (has_gradients or call.manner == USUAL_TRAINING)):
            return logits
        # Unlike a hook on the logits, one on this leaf fires for backward() alone, and not for autograd.grad().
        leaf = logits.new_zeros((), requires_grad=True)
        if not self.is_pinned:
            labels = call.batch["label"].cpu().clone() if call.manner.has_labels else None
            features = Features([states.detach().cpu().clone()], scores.detach().cpu().clone())
            lesson = Lesson(call.manner, call.keys, call.prompts, labels, features, logits.requires_grad)
            leaf.register_post_accumulate_grad_hook(lambda _: self._after_backward(lesson))
        return logits + leaf

    def _after_backward(self, lesson: Lesson) -> None:
        with _LEARNING:
            self._take_confirmed()
            self.memory.loop.note_backward(lesson, self.memory.model)
            if lesson.manner == USUAL_TRAINING:
                self._take(lesson)

    def _take_confirmed(self) -> None:
        for lesson in self.memory.loop.take_confirmed():
            self._take(lesson)

    def _take(self, lesson: Lesson) -> None:
        """Add a training batch to the examples. Without labels, it can only renew those that are known."""
        memory = self.memory
        labels = lesson.labels
        if labels is not None and memory.has_changed_hands:
            # In cross-validation, an earlier fold's examples are this fold's test rows.
            note(f"Another model is now trained with this {type(self).__name__}, so it forgets its earlier examples.")
            memory.replace(ExampleStore(), {}, TRUSTED)
        if labels is None:
            labels = torch.tensor([memory.labels.get(key, _IGNORED_LABEL) for key in lesson.keys])
            if not memory.labels:
                note(
                    f"The training batches have no 'label', so this {type(self).__name__} learns no example from "
                    f"them. Leave the label in the batch, or call {_FIT} once."
                )
        self._check_labels(labels[labels != _IGNORED_LABEL])
        rows = list(map(Row, lesson.keys, labels.tolist()))
        labelled = [index for index, row in enumerate(rows) if row.label != _IGNORED_LABEL]
        new = [index for index in labelled if memory.labels.get(rows[index].key) != rows[index].label]
        memory.is_growing = bool(new)
        if any(rows[index].key in memory.labels for index in new):
            note(f"An example has come again with another label, and both are kept. To start afresh, call {_FIT}.")
        if new and distributed.is_available() and distributed.is_initialized() and distributed.get_world_size() > 1:
            note(f"Each process learns only the examples that it trains on. To give it all, call {_FIT} once.")

        model = memory.model
        is_tuned = model is None or any(parameter.requires_grad for parameter in model.parameters())
        taken = labelled if is_tuned else new
        if not taken:
            return
        if is_tuned or model.plm.training:
            memory.weights = OUTDATED
        prompts = [lesson.prompts[index] for index in taken]
        memory.receive([rows[index] for index in taken], lesson.features[taken], prompts)

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        self._take_confirmed()
        destination.update({prefix + name: tensor for name, tensor in self.memory.tensors().items()})

    def _load_from_state_dict(
        self, state: dict[str, Any], prefix: str, metadata: Any, strict: bool, missing: list[str], *lists: Any
    ) -> None:
        absent = [prefix + name for name in NEEDED_TENSORS if prefix + name not in state]
        missing.extend(absent)
        if not absent:
            names = [name for name in state if name.startswith(tuple(prefix + start for start in TENSOR_PREFIXES))]
            tensors = {name.removeprefix(prefix): state.pop(name).cpu() for name in names}
            if tensors["example_keys"].is_floating_point():
                tensors = unaveraged(tensors)
            self._check_labels(tensors["example_labels"])
            self.memory.load(tensors)
        state.setdefault(f"{prefix}no_weights", self.no_weights)
        super()._load_from_state_dict(state, prefix, metadata, strict, missing, *lists)


def _note_empty_texts(loader: Any) -> None:
    """It is no error, since to OpenPrompt an empty text is a prompt like any other."""
    rows = enumerate(loader.raw_dataset)
    if empty := [index for index, row in rows if not (row.meta or f"{row.text_a}{row.text_b}".strip())]:
        note(f"{len(empty)} examples have no text, and teach only the template. The first is example {empty[0]}.")
