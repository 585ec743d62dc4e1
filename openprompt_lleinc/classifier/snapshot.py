"""All that a fitted classifier is, as one value."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import compress
from typing import Any

import psutil
import torch
from torch import Tensor

from ..core.examples import MIN_SHOTS, check_classes
from ..core.features import Features
from ..core.fitting import fit_head
from ..core.head import Head, HeadSettings
from ..core.recipe import bytes_to_fit
from ..core.store import ExampleStore, Row
from ..core.unlabelled import NONE_GUESSED, objection
from ..features import tolerance
from ..features.copies import copy_groups
from ..features.joined import JoinedFeaturizer
from ..features.word_scores import drops_descriptions, with_word_scores, word_sharpness
from ..features.wording import MOST_CHARACTERS
from ..messages import note
from ..tables.values import Text, labels_in
from .cascade import Stage, early_blocks, relaxed
from .label_words import words_for
from .long_texts import PassageReader

_USUAL_BYTES = 4e9


@dataclass(frozen=True)
class Snapshot:
    """A featurizer, its examples and their heads. It never changes, so a call that holds one is safe from others.

    Attributes:
        label_words: The classifier's argument of that name.
        columns: The names of the training table's ``text`` and ``label`` columns, where it had any.
        question: The classifier's argument of that name.
        declared: The classes that need no example, with their descriptions.
        choice: The arguments that chose the models. They choose again for the first texts, or for a new table.
        matrix: The tags in the order of their columns, if they were given as a 0/1 matrix.
        words: Each class's label words as they were resolved, or ``None``.
        word_scores: Their scores for the first two examples, which reveal a changed vocabulary head.
        adaptive: Whether the examples choose the recipe, and unlabelled rows join the fit.
        groups: A number for each example, which its near copies share. It is needed only to fit. Formats 1
            and 2 have none, and get the recipe that they were saved with, which takes uneven classes and
            unlabelled rows as they are.
        restored: The stages that a saved folder held. Without them, each is fitted when it is first needed.
    """

    featurizer: JoinedFeaturizer
    store: ExampleStore
    method: str
    label_words: Any
    columns: dict[str, list[str]]
    question: str | None = None
    declared: Mapping[Any, str | None] = field(default_factory=dict)
    choice: Mapping[str, Any] = field(default_factory=dict)
    matrix: Sequence[Any] = ()
    words: list[list[str]] | None = None
    word_scores: list[list[float]] = field(default_factory=list)
    adaptive: bool = True
    groups: Tensor | None = None
    restored: Sequence[Stage] = ()

    def with_rows(self, rows: Sequence[Row], progress: bool) -> "Snapshot":
        """A fresh fit to exactly these rows, for which only new texts are encoded."""
        return self.fitted(rows, words_of(rows, self.declared, self.label_words), progress)

    def fitted(self, rows: Sequence[Row], words: list[list[str]] | None, progress: bool) -> "Snapshot":
        _check_memory(sum(row.label is not None for row in rows), len(classes_of(rows, self.declared)))
        featurizer, store = self.featurizer.asking(self.question, words), self.store
        if featurizer is not self.featurizer and store.rows:
            note("The prompt lists the classes, which have changed, so every text is encoded again.")
            store = ExampleStore()
        encode = partial(featurizer.states, progress=progress)
        store = store.with_rows(rows, encode) if rows else ExampleStore([], encode([]))
        if conflicts := [f"{own[0].text!r:.60} ({str([row.label for row in own])[1:-1]})" for own in store.conflicts]:
            more = f", and {len(conflicts) - 3} more" * (len(conflicts) > 3)
            note(f"The same text has conflicting labels, and counts under each: {'; '.join(conflicts[:3])}{more}.")
        fresh = replace(self, featurizer=featurizer, store=store, words=words, adaptive=True, restored=())
        fresh = replace(fresh, word_scores=fresh.first_word_scores().tolist(), groups=fresh.find_groups())
        fresh.check_names()
        if drops_descriptions(featurizer, words):
            note(f"The descriptions are not used, since with them the options exceed {MOST_CHARACTERS} characters.")
        if fresh.has_tags and store.unlabelled.rows:
            note("With tags, no unlabelled text joins the fit. It is kept for suggestions.")
        if not len(fresh.last_stage.head.guesses) and store.unlabelled.rows and not fresh.has_tags:
            note(objection(fresh.last_stage.head, fresh.features(store.unlabelled.features)) or NONE_GUESSED)
        if fresh.declared and not fresh.is_calibrated:
            note(f"The confidences are not calibrated until every class has an example, and most have {MIN_SHOTS}.")
        return fresh

    def find_groups(self) -> Tensor:
        """Near copies under different labels stay apart, so that the audit can show them."""
        copies = torch.from_numpy(copy_groups([row.key for row in self.store.labelled.rows])).long()
        groups = copies * len(self.classes) + self.labels
        if count := len(groups) - len(groups.unique()):
            note(f"{count} examples are near copies of others, and count once with them in the estimate.")
        return groups

    @cached_property
    def classes(self) -> list[Any]:
        return classes_of(self.store.rows, self.declared)

    @cached_property
    def has_tags(self) -> bool:
        return has_tags(self.store.rows)

    @cached_property
    def columns_order(self) -> list[int]:
        """The classes' positions in the order that the user sees, which is that of a matrix's columns."""
        places = {label: place for place, label in enumerate(self.matrix)}
        return sorted(range(len(self.classes)), key=lambda index: places.get(self.classes[index], len(places)))

    @cached_property
    def labels(self) -> Tensor:
        return self.targets.argmax(dim=1)

    @cached_property
    def targets(self) -> Tensor:
        index, rows = {label: position for position, label in enumerate(self.classes)}, self.store.labelled.rows
        ones = [(number, index[label]) for number, row in enumerate(rows) for label in labels_in(row.label)]
        targets = torch.zeros(len(rows), len(index), dtype=torch.float64)
        return targets.index_put_(tuple(torch.tensor(ones, dtype=torch.long).view(-1, 2).T), targets.new_ones(()))

    def answers(self, chosen: Tensor) -> list[Any]:
        """The label, or the list of tags, that each row of a (rows, classes) mask stands for."""
        rows = [list(compress(self.classes, row)) for row in chosen.tolist()]
        return rows if self.has_tags else [label for (label,) in rows]

    @property
    def is_calibrated(self) -> bool:
        return bool(len(self.last_stage.head.calibration.held_out) and self.targets.any(dim=0).all())

    @property
    def has_pairs(self) -> bool:
        return self.featurizer.has_pairs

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
        if self.restored or self.has_tags or not self.is_calibrated:
            return self.restored[:-1]
        plan = early_blocks(self.featurizer, head.recipe.weights or [])
        stages = [Stage(blocks, self._fit_head(blocks, head.guesses), margin) for blocks, margin in plan]
        return [relaxed(stage, head, self.labels) for stage in stages] if self.featurizer.takes_options else stages

    def stages(self, early: bool) -> list[Stage]:
        return [*(self.early_stages if early else []), self.last_stage]

    @cached_property
    def reader(self) -> PassageReader:
        return PassageReader.of(self.featurizer, self.words, [row.key for row in self.store.labelled.rows])

    def features(self, states: Features, blocks: Sequence[int] = ()) -> Features:
        """Stored states in these blocks, or in all, with their label words' scores."""
        blocks = blocks or range(len(states.views))
        return with_word_scores(self.featurizer, {block: states.views[block] for block in blocks}, self.words)

    def _fit_head(self, blocks: list[int], guesses: Tensor | None = None) -> Head:
        models = [self.featurizer.blocks[index].model for index in self.featurizer.views_among(blocks)]
        # Every model starts with the same weight, however many blocks it has.
        settings = HeadSettings(self.method, None, self.adaptive, [1 / models.count(model) for model in models])
        if self.has_tags and self.method != "lleinc":
            raise ValueError(f"The method {self.method!r} gives a text one label. For tags, use 'lleinc'.")
        if self.groups is not None:
            settings = settings._replace(evens_classes=True, checks_unlabelled=True, tags=self.has_tags)
        if self.words:
            sharpness, are_answers = zip(*word_sharpness(self.featurizer, blocks))
            settings = settings._replace(word_sharpness=sharpness, trusts_words=any(are_answers))
        rest = self.store.unlabelled
        unlabelled = self.features(rest.features, blocks) if rest.rows and self.adaptive else None
        examples = self.features(self.store.labelled.features, blocks)
        return fit_head(examples, self.targets, settings, unlabelled, self.groups, guesses)

    def first_word_scores(self) -> Tensor:
        examples = self.store.labelled
        scores = self.features(examples.features[:2] if examples.rows else self.featurizer.probe()).words
        return torch.zeros(0) if scores is None else scores

    def check_names(self) -> None:
        """Raise a ``ValueError`` if a class without an example gets the very scores that another class gets."""
        if self.has_tags or not (empty := (~self.targets.any(dim=0)).nonzero()[:, 0].tolist()):
            return
        scores = torch.tensor(self.word_scores).view(-1, len(self.classes)).T
        _, kinds, counts = scores.unique(dim=0, return_inverse=True, return_counts=True)
        if alike := [self.classes[index] for index in empty if counts[kinds[index]] > 1]:
            raise ValueError(
                f"The class {alike[0]!r} has no example, and {self.featurizer.names} cannot tell it from another class "
                "by its words. Give it an example, other words or another model."
            )

    def check_models(self) -> None:
        """Load the models, and raise a ``ValueError`` unless they still give the stored values."""
        examples = self.store.labelled
        same = self.featurizer.agrees([row.key for row in examples.rows[:2]], examples.features)
        if same and self.words:
            fresh, stored = self.first_word_scores(), torch.tensor(self.word_scores)
            if same := fresh.shape == stored.shape:
                # A shift of all of one model's scores for a text changes no answer.
                shifts = (fresh - stored).view(-1, len(self.words))
                most = 10 * tolerance(self.featurizer.is_full_precision)
                same = bool((shifts - shifts.mean(1, True)).abs().max() <= most)
        if not same:
            raise ValueError(
                f"The model ({self.featurizer.names}) has changed since this classifier was fitted: it no longer "
                "gives the stored values. Restore the model, or fit again."
            )


def _check_memory(examples: int, classes: int) -> None:
    """Thousands of classes can take more than a machine has, which would show only once every text is encoded."""
    if (needed := bytes_to_fit(examples, classes)) > _USUAL_BYTES:
        need = f"Fitting {examples} examples of {classes} classes needs about {needed / 1e9:.0f} GB of memory"
        if needed > (memory := psutil.virtual_memory().total):
            raise ValueError(f"{need}, and this machine has {memory / 1e9:.0f}. Use fewer classes or examples.")
        note(f"{need}.")


def has_tags(rows: Sequence[Row]) -> bool:
    return any(isinstance(row.label, tuple) for row in rows)


def classes_of(rows: Sequence[Row], declared: Mapping[Any, Any]) -> list[Any]:
    """The sorted classes, of which there must be two or more."""
    classes = sorted({*declared, *(label for row in rows if row.label is not None for label in labels_in(row.label))})
    if not classes:
        raise ValueError("There are no examples. Give texts and labels of at least two classes, or name the classes.")
    if len(classes) == 1 and has_tags(rows):
        raise ValueError(f"{classes[0]!r} is the only tag. Give each text one label instead, such as 'yes' or 'no'.")
    if len(classes) == 1 and declared:
        raise ValueError(f"{classes[0]!r} is the only class. Name another, such as 'other'.")
    check_classes(torch.arange(len(classes)), classes)
    return classes


def words_of(rows: Sequence[Row], declared: Mapping[Any, str | None], given: Any) -> list[list[str]] | None:
    """Each class's label words. A class without an example must have some, since nothing else tells what it is."""
    classes, seen = classes_of(rows, declared), {row.label for row in rows}
    words = words_for(classes, given, declared)
    if given is False and any(declared.values()):
        raise ValueError("label_words=False would leave the classes' descriptions unused. Leave out one or the other.")
    unknown = [label for index, label in enumerate(classes) if label not in seen and not (words and words[index])]
    if unknown and not has_tags(rows):  # A tag that nothing tells of is merely never given.
        raise ValueError(
            f"Nothing tells what the class {unknown[0]!r} is. A class without an example needs a readable name or a "
            "description, and so do the classes that it is compared with."
        )
    return words
