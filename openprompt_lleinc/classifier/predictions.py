"""The record of one answer, and of why it was given."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import torch

from ..tables.values import Label, Text
from .cascade import Answers
from .snapshot import Snapshot


@dataclass(frozen=True)
class Evidence:
    """An example, and its share of a prediction's score. A ``guessed`` one is an unlabelled text."""

    text: Text
    label: Label
    share: float
    guessed: bool = False


@dataclass(frozen=True)
class Explanation:
    """Why a text got its class. The shares sum to 1; a negative one spoke against the class.

    Attributes:
        prediction: The most probable class, whatever the threshold.
        confidence: Its probability.
        score: Its score, before the scores become probabilities.
        examples: The examples of that class with the largest shares, largest first. A declared class may have none.
        other_examples: The total share of the class's remaining examples.
        label_words: The label words' share.
        early: Whether the text was answered before all models and templates had read it.
    """

    text: Text
    prediction: Label
    confidence: float
    score: float
    examples: list[Evidence]
    other_examples: float
    label_words: float
    early: bool = False


@dataclass(frozen=True)
class Prediction:
    """One text's answer.

    Attributes:
        label: The likeliest class, even when ``unsure`` is true.
        confidence: Its probability.
        probabilities: Each class's probability, in the order of ``classes_``.
        novelty: From 0 to 1, the share of held-out examples that are less strange than this text.
        unsure: Whether the classifier's ``threshold``, ``precision`` or ``max_novelty`` withholds the answer.
        early: Whether the text was answered before all models and templates had read it.
        explanation: ``None`` unless it was asked for.
    """

    label: Label
    confidence: float
    probabilities: dict[Label, float]
    novelty: float
    unsure: bool
    early: bool
    explanation: Explanation | None = None


def predictions(
    snapshot: Snapshot,
    texts: list[Text],
    answers: Iterable[Answers],
    explain: bool | Callable[[int, Label], bool],
    top: int | None = 3,
) -> list[Prediction]:
    """In the texts' order. ``explain`` may be a test of a text's position and label, which picks those to explain."""
    found = {}
    for some in answers:
        labels = [snapshot.classes[index] for index in some.probabilities.argmax(dim=1).tolist()]
        wanted = [explain(*pair) if callable(explain) else explain for pair in zip(some.positions, labels)]
        reasons = _explanations(snapshot, texts, some, [row for row, own in enumerate(wanted) if own], top)
        if explain is True and not reasons:
            raise ValueError(f"The method {snapshot.method!r} has no exact share for each example. Fit with 'lleinc'.")
        for row, (position, shares) in enumerate(zip(some.positions, some.probabilities.tolist())):
            answer = labels[row], max(shares), dict(zip(snapshot.classes, shares)), float(some.novelty[row])
            found[position] = Prediction(*answer, bool(some.unsure[row]), some.early, reasons.get(row))
    return [found[position] for position in range(len(texts))]


def _explanations(
    snapshot: Snapshot, texts: list[Text], some: Answers, rows: list[int], top: int | None
) -> dict[int, Explanation]:
    head, features, labelled = some.head, some.features[rows], snapshot.store.labelled.rows
    if not rows or (parts := head.parts(features)) is None:
        return {}
    known, explanations = [row.text for row in labelled] + snapshot.guessed, {}
    for row, amounts, words in zip(rows, *parts):
        confidence, best = some.probabilities[row].max(dim=0)
        label, members = snapshot.classes[best], (head.examples.labels == best).nonzero()[:, 0]
        amounts, order = amounts[members].sort(descending=True)
        score = float(amounts.sum() + words[best])
        *shares, word_share = (torch.cat([amounts, words[best, None]]) / (score or 1.0)).tolist()
        chosen = zip(members[order][:top].tolist(), shares)
        examples = [Evidence(known[index], label, share, guessed=index >= len(labelled)) for index, share in chosen]
        causes = examples, sum(shares[len(examples) :], 0.0), word_share
        explanations[row] = Explanation(
            texts[some.positions[row]], label, float(confidence), score, *causes, some.early
        )
    return explanations
