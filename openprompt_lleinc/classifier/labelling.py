"""One round of labelling: refit to the answers so far, and choose the texts to ask about next."""

import random
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from ..core.store import ExampleStore, Origin
from ..tables.values import Label, Text, text_key
from .caution import Caution
from .estimator import PromptClassifier
from .held_out import Estimate
from .inputs import like_classes, read_labels, read_texts, rows_of
from .suggestions import encoded, ranked

# Encoding every text first could take hours, so the sample to choose from starts small and grows with each round.
_FIRST_CANDIDATES, _FURTHER_CANDIDATES, _MOST_CANDIDATES = 100, 4, 2000
_RANKED = 20


class Question(NamedTuple):
    """A text, and each class with its probability, the likeliest first."""

    text: Text
    guesses: list[tuple[Label, float]]


class Round(NamedTuple):
    """``questions`` has the most useful first."""

    estimate: Estimate
    questions: list[Question]


class Labeller:
    """Changes a classifier as answers are given or taken back. Only one thread may use it at a time."""

    def __init__(self, classifier: PromptClassifier, texts: Sequence[Text]) -> None:
        self.classifier, self._start = classifier, classifier.snapshot_
        if self._start.has_tags:
            raise ValueError("One key cannot give a text its tags. Use lleinc suggest and lleinc add.")
        rows = rows_of(read_texts(texts, self._start.has_pairs))
        self._offered, self._excerpts = list({row.key: row for row in rows}.values()), dict[Any, Any]()
        random.Random(0).shuffle(self._offered)
        self._candidates, self._featurizer, self._size = ExampleStore(), self._start.featurizer, _FIRST_CANDIDATES

    def check_classes(self, classes: list[Label]) -> None:
        Caution.of(self.classifier).check(classes)

    def refit(self, answers: Sequence[tuple[Text, Any]]) -> None:
        """Fit to the first examples and these answers. An answer replaces the label that its text had."""
        start, now = self._start, self.classifier.snapshot_
        texts = read_texts([text for text, _ in answers], start.has_pairs, len(start.store.rows))
        labels = read_labels(like_classes([label for _, label in answers], start.classes), len(texts), start.classes)
        self.check_classes(labels)
        answered = set(map(text_key, texts))
        rows = [row for row in start.store.rows if row.key not in answered]
        # The answers may be kept in the training table, whose other rows are not added by being read again.
        origins = {(row.key, row.label): row.origin for row in start.store.rows}
        rows += [row._replace(origin=origins.get((row.key, row.label), Origin.ADDED)) for row in rows_of(texts, labels)]
        if not rows:
            self.classifier.snapshot_ = start
        elif not now.store.rows:
            self.classifier.add(texts, labels)
        elif set(rows) != set(now.store.rows):
            self.classifier.snapshot_ = now.with_rows(rows, self.classifier.progress)

    def next_round(self, answers: Sequence[tuple[Text, Any]], skipped: Collection[Text]) -> Round:
        self.refit(answers)
        snapshot, done = self.classifier.snapshot_, set(map(text_key, [*(text for text, _ in answers), *skipped]))
        if not (rows := [row for row in self._offered if row.key not in done][: self._size]):
            return Round(self.classifier.estimate_, [])
        earlier = self._candidates if snapshot.featurizer == self._featurizer else ExampleStore()
        candidates = encoded(snapshot, rows, earlier, self.classifier.progress, self._excerpts)
        self._candidates, self._featurizer = candidates, snapshot.featurizer
        self._size = min(self._size + _FURTHER_CANDIDATES, _MOST_CANDIDATES)
        (best, probabilities), questions = ranked(snapshot, candidates, _RANKED), []
        for index in best:
            guesses = zip(snapshot.classes, probabilities[index].tolist())
            questions.append(Question(candidates.rows[index].text, sorted(guesses, key=lambda guess: -guess[1])))
        return Round(self.classifier.estimate_, questions)
