"""One round of labelling: refit to the answers so far, and choose the texts to ask about next."""

import random
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from ..core.store import ExampleStore, Origin
from ..features.joined import Parts
from ..tables.values import Label, Text, text_key
from .estimate import Estimate
from .estimator import PromptClassifier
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
        self.classifier = classifier
        self._start = classifier.snapshot_
        if self._start.task.has_tags:
            raise ValueError("One key cannot give a text its tags. Use lleinc suggest and lleinc add.")
        rows = rows_of(read_texts(texts, self._start.featurizer.has_pairs))
        self._offered = list({row.key: row for row in rows}.values())
        random.Random(0).shuffle(self._offered)
        self._excerpts: dict[Parts, Parts] = {}
        self._candidates = ExampleStore()
        self._featurizer = self._start.featurizer
        self._size = _FIRST_CANDIDATES

    def check_classes(self, labels: list[Label]) -> None:
        """Raise a ``ValueError`` if the classifier's settings would not allow these classes beside its own."""
        task = self._start.task
        self.classifier.decision_settings(replace(task, classes=sorted({*task.classes, *labels})))

    def refit(self, answers: Sequence[tuple[Text, Any]]) -> None:
        """Fit to the first examples and these answers. An answer replaces the label that its text had."""
        start = self._start
        now = self.classifier.snapshot_
        classes = start.task.classes
        texts = read_texts([text for text, _ in answers], start.featurizer.has_pairs, len(start.store.rows))
        labels = read_labels(like_classes([label for _, label in answers], classes), len(texts), classes)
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
            self.classifier.refit(now, rows)

    def next_round(self, answers: Sequence[tuple[Text, Any]], skipped: Collection[Text]) -> Round:
        self.refit(answers)
        snapshot = self.classifier.snapshot_
        done = set(map(text_key, [*(text for text, _ in answers), *skipped]))
        rows = [row for row in self._offered if row.key not in done][: self._size]
        if not rows:
            return Round(self.classifier.estimate_, [])
        classes = snapshot.task.classes
        decision = self.classifier.decision_settings(snapshot.task).decision(snapshot.head, classes)
        earlier = self._candidates if snapshot.featurizer == self._featurizer else ExampleStore()
        self._candidates = encoded(snapshot, decision, rows, earlier, self.classifier.progress, self._excerpts)
        self._featurizer = snapshot.featurizer
        self._size = min(self._size + _FURTHER_CANDIDATES, _MOST_CANDIDATES)
        best, choice = ranked(snapshot, decision, self._candidates, _RANKED)
        questions = []
        for index in best:
            columns = choice.probabilities[index].argsort(descending=True, stable=True).tolist()
            guesses = [(classes[column], float(choice.probabilities[index, column])) for column in columns]
            questions.append(Question(self._candidates.rows[index].text, guesses))
        return Round(self.classifier.estimate_, questions)
