"""The record of one answer, and of why it was given."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from ..tables.values import Label, Text, public, text_key
from .cascade import Answers
from .snapshot import Snapshot


@dataclass(frozen=True)
class Evidence:
    """An example, and its share of a prediction's score. A ``guessed`` one is an unlabelled text."""

    text: Text
    label: Label | list[Label]
    share: float
    guessed: bool = False


@dataclass(frozen=True)
class Explanation:
    """Why a text got its class. The shares sum to 1; a negative one spoke against the class.

    For tags, it tells of all the given ones together, and the examples are those that have any of them.

    Attributes:
        prediction: The most probable class, whatever the threshold.
        confidence: Its probability.
        score: Its score, before the scores become probabilities.
        examples: The examples of that class with the largest shares, largest first. A declared class may have none.
        other_examples: The total share of the class's remaining examples.
        label_words: The label words' share.
        early: Whether the text was answered before all models and templates had read it.
        passage: For a text of several windows, the part that spoke most for the answer.
    """

    text: Text
    prediction: Label | list[Label]
    confidence: float
    score: float
    examples: list[Evidence]
    other_examples: float
    label_words: float
    early: bool = False
    passage: str | None = None


@dataclass(frozen=True)
class Prediction:
    """One text's answer.

    Attributes:
        label: The likeliest class, even when ``unsure`` is true; or the list of tags.
        confidence: Its probability; for tags, that of the least sure one being right, whether given or not.
        probabilities: Each class's probability, in the order of ``classes_``.
        novelty: From 0 to 1, the share of held-out examples that are less strange than this text.
        unsure: Whether the classifier's ``threshold``, ``precision`` or ``max_novelty`` withholds the answer.
        early: Whether the text was answered before all models and templates had read it.
        explanation: ``None`` unless it was asked for.
    """

    label: Label | list[Label]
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
    explain: bool | Callable[[int, Any], bool],
    top: int | None = 3,
) -> list[Prediction]:
    """In the texts' order. ``explain`` may be a test of a text's position and label, which picks those to explain."""
    found = {}
    for some in answers:
        decision = some.stage.head.decide(some.probabilities)
        labels = snapshot.answers(decision.chosen)
        wanted = [explain(*pair) if callable(explain) else explain for pair in zip(some.positions, labels)]
        reasons = _explanations(snapshot, texts, some, [row for row, own in enumerate(wanted) if own], top)
        if explain is True and not reasons:
            raise ValueError(f"The method {snapshot.method!r} has no exact share for each example. Fit with 'lleinc'.")
        for row, (position, shares) in enumerate(zip(some.positions, some.probabilities.tolist())):
            by_class = {snapshot.classes[index]: shares[index] for index in snapshot.columns_order}
            answer = labels[row], float(decision.confidence[row]), by_class, float(some.novelty[row])
            found[position] = Prediction(*answer, bool(some.unsure[row]), some.early, reasons.get(row))
    return [found[position] for position in range(len(texts))]


def _explanations(
    snapshot: Snapshot, texts: list[Text], some: Answers, rows: list[int], top: int | None
) -> dict[int, Explanation]:
    head, probabilities, labelled = some.stage.head, some.probabilities[rows], snapshot.store.labelled.rows
    if not rows or (reasons := head.reasons(some.features[rows], probabilities)) is None:
        return {}
    known = [(row.text, public(row.label)) for row in labelled]
    known += zip(snapshot.guessed, (snapshot.classes[index] for index in head.guesses[:, 1].tolist()))
    decision, explanations = head.decide(probabilities), {}
    answers = zip(snapshot.answers(decision.chosen), decision.confidence.tolist())
    for row, (label, confidence), amounts, words, agrees in zip(rows, answers, *reasons):
        score, members = float(amounts.sum() + words), agrees.nonzero()[:, 0]
        shares, listed = amounts / (score or 1.0), members[amounts[members].argsort(descending=True)][:top]
        examples = [
            Evidence(known[n][0], known[n][1], float(shares[n]), guessed=n >= len(labelled)) for n in listed.tolist()
        ]
        causes = examples, float(shares.index_fill(0, listed, 0).sum()), float(words / (score or 1.0))
        text, passage = texts[some.positions[row]], None
        chosen = head.decide(some.probabilities[row, None]).chosen[0]
        if chosen.any() and snapshot.featurizer.windows.is_long(text_key(text)[0]):
            passage = snapshot.reader.deciding(some.texts[row][0], some.stage.blocks, head, chosen)
        explanations[row] = Explanation(text, label, confidence, score, *causes, some.early, passage)
    return explanations
