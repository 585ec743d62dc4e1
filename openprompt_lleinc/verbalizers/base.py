"""What our verbalizers share: when they learn, and how they are saved."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any, TypeVar

import torch
from torch import Tensor

from ..core.examples import check_classes
from ..core.features import Features
from ..core.store import ExampleStore, Row
from ..features import States
from ..features.prompt_models import featurizer_of
from ..features.states import batch_keys
from ..features.templates import check_template
from ..limits import CLASSES, ROWS
from ..messages import note
from .inference import read_loader
from .stock_interface import StockInterface

Self = TypeVar("Self", bound="LearningVerbalizer")
_IGNORED_LABEL = -100  # cross_entropy ignores this label.
_COLLECTING = threading.Lock()  # Each GPU runs its backward pass in a thread of its own.


class LearningVerbalizer(StockInterface):
    """A verbalizer that learns from examples, and only from :meth:`fit` or from a back-propagated batch.

    Evaluation batches often carry labels, in training mode and with gradients on, so none of those can mark
    a training batch.

    Attributes:
        learned: The ``store`` of examples, whose one view is their states end to end, and the ``head`` that has been
            fitted to them, if any. These are no buffers, so ``DataParallel``'s replicas share them and
            ``model.half()`` leaves them alone.
    """

    def __init__(self, tokenizer: Any, classes: Sequence[Any] | None, num_classes: int | None) -> None:
        super().__init__(tokenizer=tokenizer, classes=classes, num_classes=num_classes)
        if self.num_classes is None:
            raise ValueError(f"{type(self).__name__} needs to know the classes: pass classes or num_classes.")
        if self.num_classes < 2:
            raise ValueError(f"There is only one class, or none: {self.class_names}. Declare at least two.")
        CLASSES.check(self.num_classes, type(self).__name__)
        self.learned = SimpleNamespace(store=ExampleStore(), head=None)
        self.is_waiting = False
        self._provisional_calls = 0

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

    def register_calibrate_logits(self, logits: Tensor) -> None:
        if any(module.learned.store.rows for module in self.modules() if isinstance(module, LearningVerbalizer)):
            raise ValueError("The examples already have their label words' scores. Calibrate first, and then fit.")
        super().register_calibrate_logits(logits)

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
        learners = [module for module in self.modules() if isinstance(module, LearningVerbalizer)]
        for learner in learners:
            learner.is_waiting = self.can_wait
        try:
            yield
        finally:
            for learner in learners:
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

    def _hold(self, store: ExampleStore, head: Any = None) -> None:
        vars(self.learned).update(store=store, head=head)

    def _covers_classes(self, store: ExampleStore) -> bool:
        return len({row.label for row in store.labelled.rows}) == self.num_classes

    def _may_be_training(self, batch: Any) -> bool:
        return self.training and batch is not None and "label" in batch

    def _collect_on_backward(self, logits: Tensor, batch: Any, states: Tensor, scores: Tensor) -> Tensor:
        """Logits that accept ``backward()`` and then, only then, add the batch to the examples."""
        if not torch.is_grad_enabled():
            return logits
        logits = accepting_backward(logits)
        keys, labels = batch_keys(batch), batch["label"].cpu()
        features = Features([states.detach().cpu().clone()], scores.detach().cpu().clone())

        def collect(gradient: Tensor) -> None:
            kept = labels != _IGNORED_LABEL
            self._check_labels(labels[kept])
            if rows := [Row(key, int(label)) for key, label, wanted in zip(keys, labels, kept) if wanted]:
                with _COLLECTING:
                    self._hold(self.learned.store.added(rows, features[kept]))
            self._provisional_calls = 0

        logits.register_hook(collect)
        return logits

    def _looks_like_evaluation(self) -> bool:
        """Whether no ``backward()`` can follow this batch, or none followed the last one that asked."""
        self._provisional_calls += 1
        return self._provisional_calls > 1 or not torch.is_grad_enabled()

    # The examples determine everything else, so they are the whole saved state.
    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        store = self.learned.store
        destination.update({f"{prefix}example_keys": keys_of(store), f"{prefix}example_labels": labels_of(store)})
        for name, own in (("example", store.labelled), ("unlabeled", store.unlabelled)):
            if own.rows or name == "example":
                parts = (own.features.views[0], own.features.words) if own.rows else torch.zeros(2, 0, 0)
                destination[f"{prefix}{name}_states"], destination[f"{prefix}{name}_scores"] = parts

    def _load_from_state_dict(
        self, state: dict[str, Any], prefix: str, metadata: Any, strict: bool, missing: list[str], *lists: Any
    ) -> None:
        def features(name: str) -> Features:
            states, scores = (state.pop(f"{prefix}{name}_{part}").cpu() for part in ("states", "scores"))
            return Features([states], scores)

        names = [f"{prefix}example_{name}" for name in ("keys", "labels", "states", "scores")]
        missing.extend(absent := [name for name in names if name not in state])
        if not absent:
            keys, labels = map(state.pop, names[:2])
            self._check_labels(labels)
            store = ExampleStore().added(list(map(Row, keys.tolist(), labels.tolist())), features("example"))
            if f"{prefix}unlabeled_states" in state:
                further = features("unlabeled")  # Their keys are not saved, so each gets one that no prompt has.
                store = store.added([Row(str(index), None) for index in range(len(further))], further)
            self._hold(store)
        super()._load_from_state_dict(state, prefix, metadata, strict, missing, *lists)


def keys_of(store: ExampleStore) -> Tensor:
    return torch.tensor([row.key for row in store.labelled.rows], dtype=torch.long)


def labels_of(store: ExampleStore) -> Tensor:
    return torch.tensor([row.label for row in store.labelled.rows], dtype=torch.long)


def _note_empty_texts(loader: Any) -> None:
    """It is no error, since to OpenPrompt an empty text is a prompt like any other."""
    rows = enumerate(loader.raw_dataset)
    if empty := [index for index, row in rows if not (row.meta or f"{row.text_a}{row.text_b}".strip())]:
        note(f"{len(empty)} examples have no text, and teach only the template. The first is example {empty[0]}.")


def accepting_backward(logits: Tensor) -> Tensor:
    """The same logits, through which a loss can be back-propagated even if the model is frozen."""
    return logits + logits.new_zeros((), requires_grad=True)
