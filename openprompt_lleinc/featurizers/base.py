"""The pipeline's one seam: a featurizer takes a batch of texts, and gives their features."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import asdict, dataclass, field, replace
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor
from tqdm.auto import tqdm

from ..backbone.batching import by_length
from ..head.features import Features
from .prompt_fields import PromptFields
from .runtime import Runtime
from .windows import Windows

Parts = tuple[str, ...]
"""A text's one or two parts."""
ClassTexts = tuple[tuple[str, ...], ...]
"""For each class, its name or label words, and then any description."""
Spec = dict[str, Any]

FEATURIZERS: dict[str, type["TextFeaturizer"]] = {}
_CHUNK_SIZE = 256  # These are enough texts to sort by length, and few enough for a lively progress bar.
_SHARED_CHARACTERS = 200_000


class TaskDescription(NamedTuple):
    """What a featurizer may know of the task. It never knows which text has which label.

    Attributes:
        class_texts: In the order of the classes. A class may have none. If no class has any, it is empty.
        prompt_fields: The question and the classes as a prompt words them.
        class_names: The classes' labels, as text.
    """

    question: str | None = None
    class_texts: ClassTexts = ()
    prompt_fields: PromptFields = PromptFields()
    class_names: tuple[str, ...] = ()
    has_tags: bool = False

    @property
    def known_class_texts(self) -> ClassTexts:
        """Those of the classes that have any. A featurizer's zero-shot scores have a column for each."""
        return tuple(filter(None, self.class_texts))


class Scoring(NamedTuple):
    """What a featurizer's zero-shot scores are.

    Attributes:
        kind: The key of their weight in the head's hyperparameters. An unknown kind counts as log-probabilities.
        sees_question: Whether they still mean something if the classes are only "yes" and "no".
        has_name_bias: Whether they favour some classes whatever the text, which the classes' own names then show.
        needs_class_texts: Whether they are only for the classes that have texts, rather than for all.
    """

    kind: str
    sees_question: bool = False
    has_name_bias: bool = True
    needs_class_texts: bool = True


@dataclass(frozen=True)
class TextFeaturizer:
    """A source of features. A subclass is a frozen dataclass with a ``kind`` and a :meth:`transform`.

    Two featurizers that are equal give a text the same features. The other members have defaults that suit a
    featurizer with one view, which ignores the task.
    """

    kind: ClassVar[str]

    def __init_subclass__(cls, kind: str) -> None:
        if kind in FEATURIZERS and FEATURIZERS[kind].__qualname__ != cls.__qualname__:  # A notebook may define it anew.
            raise ValueError(f"There is already a featurizer called {kind!r}.")
        cls.kind = kind
        FEATURIZERS[kind] = cls

    def transform(self, batch: "Batch") -> Features:
        """The ``view_count`` views of the batch's texts, and their zero-shot scores if it ``stores_scores``."""
        raise NotImplementedError

    def for_task(self, task: TaskDescription) -> "TextFeaturizer":
        """A copy that holds whatever of the task its features depend on."""
        return self

    @property
    def view_count(self) -> int:
        return 1

    @property
    def stores_scores(self) -> bool:
        return False

    @property
    def reads_windows(self) -> bool:
        """Whether it is given a long text in windows, whose features are then averaged."""
        return False

    @property
    def depends_on_row(self) -> bool:
        """Whether two rows with the same text may get different features, which are then never reused."""
        return False

    @property
    def answers_alone(self) -> bool:
        """Whether its features are enough for a stage of the cascade."""
        return self.view_count > 0

    @property
    def family(self) -> Hashable:
        """Featurizers of one family say much the same, so the head starts each of their views at a lower weight."""
        return self

    def cost(self, runtime: Runtime) -> float:
        """The work for one text, as a model's number of parameters. At 0, it is in the cascade's first stage."""
        return 0

    def scoring(self, runtime: Runtime) -> Scoring | None:
        """``None`` if it gives no zero-shot scores."""
        return Scoring(self.kind) if self.stores_scores else None

    def zero_shot_scores(self, features: Mapping[Any, Features], class_texts: ClassTexts, runtime: Runtime) -> Tensor:
        """(texts, classes), from what :meth:`transform` gave.

        Featurizers of the same family and kind are scored together, so ``features`` has those of each of them.
        """
        return torch.stack(
            [own.zero_shot_scores for own in features.values() if own.zero_shot_scores is not None]
        ).mean(dim=0)

    @property
    def spec(self) -> Spec:
        """JSON from which :meth:`from_spec` rebuilds it, before :meth:`for_task`."""
        return {"kind": self.kind, **asdict(self.for_task(TaskDescription()))}

    @classmethod
    def from_spec(cls, spec: Spec) -> "TextFeaturizer":
        return cls(**{name: _with_tuples(value) for name, value in spec.items() if name != "kind"})


def _with_tuples(value: Any) -> Any:
    return tuple(map(_with_tuples, value)) if isinstance(value, list) else value


def featurizer_from(spec: Spec) -> TextFeaturizer:
    if spec["kind"] not in FEATURIZERS:
        raise LookupError(f"its featurizer {spec['kind']!r} is not known")
    return FEATURIZERS[spec["kind"]].from_spec(spec)


Memory = defaultdict[TextFeaturizer, dict[Parts, Features]]
_SHARED: ContextVar[Memory | None] = ContextVar("shared", default=None)


@contextmanager
def sharing_features() -> Iterator[None]:
    """Within this block, a featurizer that ignores the task transforms a text once for all classifiers."""
    token = _SHARED.set(defaultdict(dict))
    try:
        yield
    finally:
        _SHARED.reset(token)


def groups_to_share(texts: Sequence[Parts], positions: Sequence[int]) -> Iterator[list[int]]:
    """The positions in groups that are small enough for the features of all their passages to be held."""
    for group in by_length([len(texts[position][0]) + 1 for position in positions], _SHARED_CHARACTERS):
        yield sorted(positions[place] for place in group)


@dataclass
class Chunk:
    """What is remembered while some texts go through the featurizers together.

    Attributes:
        shortened, cut: How many were shortened for a prompt, or cut before they got to one.
        features: By featurizer, those of each text, window and passage so far.
        shared: The same for the featurizers that ignore the task, if several classifiers share those.
    """

    positions: range = range(0)
    shortened: int = 0
    cut: int = 0
    features: Memory = field(default_factory=lambda: defaultdict(dict))
    shared: Memory | None = None

    def known(self, featurizer: TextFeaturizer) -> dict[Parts, Features]:
        if self.shared is not None and featurizer == featurizer.for_task(TaskDescription()):
            return self.shared[featurizer]
        return self.features[featurizer]

    def count_shortened(self, count: int) -> None:
        """Several featurizers may shorten the same texts."""
        self.shortened = max(self.shortened, count)

    def keep(self, other: "Chunk", texts: Sequence[Parts]) -> None:
        """Copy another chunk's features of these texts."""
        for featurizer, known in other.features.items():
            self.known(featurizer).update({text: known[text].map(Tensor.clone) for text in texts if text in known})


def in_chunks(count: int, progress: bool) -> Iterator[Chunk]:
    with tqdm(total=count, desc="reading texts", unit="text", delay=1, disable=not progress) as bar:
        for start in range(0, count, _CHUNK_SIZE):
            chunk = Chunk(range(start, min(start + _CHUNK_SIZE, count)), shared=_SHARED.get())
            yield chunk
            bar.update(len(chunk.positions))


@dataclass(frozen=True)
class Batch:
    """Some texts, with all the classifier's ``featurizers``, so that one can build on another's features."""

    texts: Sequence[Parts]
    runtime: Runtime
    featurizers: Sequence[TextFeaturizer]
    windows: Windows
    chunk: Chunk

    def of(self, texts: Sequence[Parts]) -> "Batch":
        return replace(self, texts=texts)

    def features(self, featurizer: TextFeaturizer) -> Features:
        """What a featurizer makes of the texts. It is given none twice within a chunk."""
        if featurizer.depends_on_row:
            return featurizer.transform(self)
        known = self.chunk.known(featurizer)
        new = [text for text in self.texts if text not in known]
        if new:
            found = _checked(featurizer, featurizer.transform(self.of(new)), len(new))
            known.update((text, found[row : row + 1]) for row, text in enumerate(new))
        return Features.concatenated([known[text] for text in self.texts])


def _checked(featurizer: TextFeaturizer, features: Features, texts: int) -> Features:
    """Raise a ``TypeError`` unless the features are as the featurizer says, since others would be misread."""
    has_scores = features.zero_shot_scores is not None
    if (len(features.views), has_scores) != (featurizer.view_count, featurizer.stores_scores):
        raise TypeError(
            f"The featurizer {featurizer.kind!r} gave {len(features.views)} views and {'' if has_scores else 'no '}"
            "scores. Set its view_count and stores_scores to match."
        )
    for tensor in [*features.views, *([features.zero_shot_scores] if has_scores else [])]:
        if not (isinstance(tensor, Tensor) and tensor.is_floating_point() and tensor.shape[:-1] == (texts,)):
            raise TypeError(
                f"The featurizer {featurizer.kind!r} must give tensors of floats, with a row for each text."
            )
    return features
