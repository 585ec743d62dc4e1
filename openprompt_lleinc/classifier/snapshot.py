"""All that a fitted classifier is, as one value."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import torch
from torch import Tensor

from ..core.examples import check_classes, one_hot
from ..core.features import Features
from ..core.fitting import fit_head
from ..core.head import Head, HeadSettings
from ..core.store import ExampleStore, Row
from ..core.unlabelled import NONE_GUESSED
from ..features import tolerance
from ..features.joined import JoinedFeaturizer
from ..messages import note
from ..tables.values import Text
from .cascade import Stage, early_blocks
from .label_words import words_for


@dataclass(frozen=True)
class Snapshot:
    """A featurizer, its examples and their heads. It never changes, so a call that holds one is safe from others.

    Attributes:
        label_words: The classifier's argument of that name.
        columns: The names of the training table's ``text`` and ``label`` columns, where it had any.
        words: Each class's label words as they were resolved, or ``None``.
        word_scores: Their scores for the first two examples, which reveal a changed vocabulary head.
        adaptive: Whether the examples choose the recipe, and unlabelled rows join the fit.
        restored: The stages that a saved folder held. Without them, each is fitted when it is first needed.
    """

    featurizer: JoinedFeaturizer
    store: ExampleStore
    method: str
    label_words: Any
    columns: dict[str, list[str]]
    words: list[list[str]] | None = None
    word_scores: list[list[float]] = field(default_factory=list)
    adaptive: bool = True
    restored: Sequence[Stage] = ()

    def with_rows(self, rows: Sequence[Row], progress: bool) -> "Snapshot":
        """A fresh fit to exactly these rows, for which only new texts are encoded."""
        words = words_for(classes_of(rows)[0], self.label_words)
        store = self.store.with_rows(rows, partial(self.featurizer.states, progress=progress))
        if conflicts := [f"{own[0].text!r:.60} ({str([row.label for row in own])[1:-1]})" for own in store.conflicts]:
            more = f", and {len(conflicts) - 3} more" * (len(conflicts) > 3)
            note(f"The same text has conflicting labels, and counts under each: {'; '.join(conflicts[:3])}{more}.")
        fresh = Snapshot(self.featurizer, store, self.method, self.label_words, self.columns, words)
        fresh = replace(fresh, word_scores=fresh.first_word_scores().tolist())
        if not len(fresh.last_stage.head.guesses) and store.unlabelled.rows:
            note(NONE_GUESSED)
        return fresh

    @cached_property
    def classes(self) -> list[Any]:
        return classes_of(self.store.rows)[0]

    @cached_property
    def labels(self) -> Tensor:
        return classes_of(self.store.rows)[1]

    @cached_property
    def targets(self) -> Tensor:
        return one_hot(self.labels)

    @property
    def has_pairs(self) -> bool:
        return len(self.store.rows[0].key) > 1

    @cached_property
    def guessed(self) -> list[Text]:
        """The unlabelled texts that joined the fit, in the order in which they follow the examples."""
        return [self.store.unlabelled.rows[index].text for index in self.last_stage.head.guesses[:, 0].tolist()]

    @cached_property
    def last_stage(self) -> Stage:
        """The stage that reads every block."""
        blocks = list(range(len(self.featurizer.blocks)))
        return self.restored[-1] if self.restored else Stage(blocks, self._fit_head(blocks))

    @cached_property
    def early_stages(self) -> Sequence[Stage]:
        """Each is calibrated by itself, so there are none if the examples are too few for that."""
        head = self.last_stage.head
        if self.restored or not len(head.calibration.held_out):
            return self.restored[:-1]
        plan = early_blocks(self.featurizer, head.recipe.weights or [])
        return [Stage(blocks, self._fit_head(blocks, head.guesses), margin) for blocks, margin in plan]

    def features(self, states: Features, blocks: Sequence[int] = ()) -> Features:
        """Stored states in these blocks, or in all, with their label words' scores."""
        blocks = blocks or range(len(states.views))
        return self.featurizer.features({block: states.views[block] for block in blocks}, self.words)

    def _fit_head(self, blocks: list[int], guesses: Tensor | None = None) -> Head:
        models, rest = [self.featurizer.blocks[index].model for index in blocks], self.store.unlabelled
        # Every model starts with the same weight, however many blocks it has.
        settings = HeadSettings(self.method, None, self.adaptive, [1 / models.count(model) for model in models])
        unlabelled = self.features(rest.features, blocks) if rest.rows and self.adaptive else None
        examples = self.features(self.store.labelled.features, blocks)
        return fit_head(examples, self.targets, settings, unlabelled, guesses=guesses)

    def first_word_scores(self) -> Tensor:
        scores = self.features(self.store.labelled.features[:2]).words
        return torch.zeros(0) if scores is None else scores

    def check_models(self) -> None:
        """Load the models, and raise a ``ValueError`` unless they still give the stored values."""
        examples = self.store.labelled
        same = self.featurizer.agrees([row.key for row in examples.rows[:2]], examples.features)
        if same and self.words:
            shifts = (self.first_word_scores() - torch.tensor(self.word_scores)).view(-1, len(self.words))
            # A shift of all of one model's scores for a text changes no answer.
            same = bool(
                (shifts - shifts.mean(1, True)).abs().max() <= 10 * tolerance(self.featurizer.is_full_precision)
            )
        if not same:
            raise ValueError(
                f"The model ({self.featurizer.names}) has changed since this classifier was fitted: it no longer "
                "gives the stored values. Restore the model, or fit again."
            )


def classes_of(rows: Sequence[Row]) -> tuple[list[Any], Tensor]:
    """The sorted classes, and the labelled rows' indices into them. There must be two or more."""
    labels = [row.label for row in rows if row.label is not None]
    if not labels:
        raise ValueError("There are no examples. Give texts and labels of at least two classes.")
    index = {label: position for position, label in enumerate(sorted(set(labels)))}
    indices = torch.tensor([index[label] for label in labels])
    check_classes(indices, list(index))
    return list(index), indices
