"""One round of labelling: refit to the answers so far, and choose the texts to ask about next."""

import random
from collections.abc import Collection, Sequence
from typing import NamedTuple

from ..evaluation.active_learning import Progress, encoded, ranked
from ..evaluation.held_out import Estimate
from ..featurizers.base import Parts
from ..head.store import ExampleStore, Origin
from ..pipeline.provenance import with_table
from ..pipeline.validation import like_classes, parse_targets, parse_texts, rows_of
from ..tables.values import Label, Target, Text, labels_in, text_key
from .project import Project

# Encoding every text first could take hours, so the sample to choose from starts small and grows with each round.
_FIRST_CANDIDATES = 100
_FURTHER_CANDIDATES = 4
_MOST_CANDIDATES = 2000
_RANKED = 20


class Question(NamedTuple):
    """A text and its ``position`` among those offered; each class with its probability, the likeliest first; and the
    classes or tags that the classifier has ``chosen``.
    """

    text: Text
    position: int
    guesses: list[tuple[Label, float]]
    chosen: list[Label]


class Round(NamedTuple):
    """``questions`` has the most useful first. There is ``progress`` only in a search."""

    estimate: Estimate
    progress: Progress | None
    questions: list[Question]


class Labeller:
    """Changes a classifier as answers are given or taken back. Only one thread may use it at a time.

    It asks about the most useful texts; or the likeliest of a class to ``find``; or all of them ``in_order``.
    """

    def __init__(
        self, classifier: Project, texts: Sequence[Text], find: Label | None = None, in_order: bool = False
    ) -> None:
        self.classifier = classifier
        self._start = classifier.state_
        self._find = find
        self._in_order = in_order
        self._rows = rows_of(parse_texts(texts, self._start.featurizer.has_pairs))
        self._offered = list(range(len(self._rows)))
        if not in_order:
            self._offered = list({row.key: position for position, row in enumerate(self._rows)}.values())
            random.Random(0).shuffle(self._offered)
        self._excerpts: dict[Parts, Parts] = {}
        self._candidates = ExampleStore()
        self._featurizer = self._start.featurizer
        self._size = _FIRST_CANDIDATES

    def check_classes(self, labels: list[Label]) -> None:
        """Raise a ``ValueError`` if the classifier's settings would not allow these classes beside its own."""
        self.classifier.check_classes(sorted({*self._start.task.classes, *labels}))

    def refit(self, answers: Sequence[tuple[Text, Target]]) -> None:
        """Fit to the first examples and these answers. An answer replaces the label that its text had."""
        start = self._start
        now = self.classifier.state_
        classes = start.task.classes
        texts = parse_texts([text for text, _ in answers], start.featurizer.has_pairs, len(start.store.rows))
        given = like_classes([label for _, label in answers], classes)
        labels = parse_targets(given, len(texts), classes, start.task.kind.is_multilabel)
        self.check_classes([label for answer in labels for label in labels_in(answer)])
        # The answers may be kept in the training table, whose other rows are not added by being read again.
        origins = {(row.key, row.label): row.origin for row in start.store.rows}
        answered = [
            row._replace(origin=origins.get((row.key, row.label), Origin.ADDED)) for row in rows_of(texts, labels)
        ]
        keys = {row.key for row in answered}
        confirmed = {(row.key, row.label) for row in answered}
        kept = [row for row in start.store.rows if row.key not in keys or (row.key, row.label) in confirmed]
        rows = with_table(kept, answered)
        if not rows:
            self.classifier.go_back_to(start)
        elif not now.store.rows:
            self.classifier.add(texts, labels)
        else:
            self.classifier.take_rows(rows)

    def _pending(self, answers: Sequence[tuple[Text, Target]], asked: Collection[int]) -> list[int]:
        """The positions of the texts to choose among in this round."""
        pending = [position for position in self._offered if position not in asked]
        if self._in_order:
            return pending[:_RANKED]
        answered = {text_key(text) for text, _ in answers}
        pending = [position for position in pending if self._rows[position].key not in answered]
        return pending[: self._size] if self._find is None else pending  # A search cannot leave any text out.

    def next_round(self, answers: Sequence[tuple[Text, Target]], asked: Collection[int]) -> Round:
        """``asked`` has the positions of the texts that were answered or skipped."""
        self.refit(answers)
        cascade = self.classifier.cascade
        state = cascade.state
        progress = None if self._find is None else self.classifier.search_progress(self._find)
        pending = self._pending(answers, asked)
        if not pending:
            return Round(self.classifier.estimate_, progress, [])

        classes = state.task.classes
        earlier = self._candidates if state.featurizer.gives_same_features(self._featurizer) else ExampleStore()
        rows = [self._rows[position] for position in pending]
        self._candidates = encoded(cascade, rows, earlier, self._excerpts)
        self._featurizer = state.featurizer
        self._size = min(self._size + _FURTHER_CANDIDATES, _MOST_CANDIDATES)
        best, choice = ranked(cascade, self._candidates, _RANKED, self._find)

        index_by_key = {row.key: index for index, row in enumerate(self._candidates.rows)}
        indices = {position: index_by_key[self._excerpts.get(row.key, row.key)] for position, row in zip(pending, rows)}
        position_by_index = {index: position for position, index in indices.items()}
        questions = []
        for position in pending if self._in_order else [position_by_index[index] for index in best]:
            probabilities = choice.probabilities[indices[position]]
            columns = probabilities.argsort(descending=True, stable=True).tolist()
            guesses = [(classes[column], float(probabilities[column])) for column in columns]
            chosen = [classes[column] for column in columns if choice.chosen[indices[position], column]]
            questions.append(Question(self._rows[position].text, position, guesses, chosen))
        return Round(self.classifier.estimate_, progress, questions)
