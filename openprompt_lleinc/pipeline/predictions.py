"""The record of one answer, and of why it was given."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from ..tables.values import Label, Text, public
from .cascade import StageResult
from .state import FittedState

WhichToExplain = bool | Callable[[int, Label | list[Label]], bool]
"""All, none, or those for which a test of the text's position and its predicted label holds."""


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
        prediction: The class that was chosen, whatever the threshold.
        confidence: Its probability.
        score: Its score, before the scores become probabilities.
        examples: The examples of that class with the largest shares, largest first. Unless all are asked for, only
            those that spoke for it are listed, so there may be none.
            What the class gains by being common is divided equally among all its examples.
        other_examples: The total share of the class's remaining examples.
        label_words: The label words' share.
        early: Whether the text was answered before all models and templates had read it.
        passage: For a text that was read in passages or windows, the part that spoke most for the answer.
        llm: The share of the large model's answer.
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
    llm: float = 0.0


@dataclass(frozen=True)
class Prediction:
    """One text's answer.

    Attributes:
        label: The class that was chosen, even when ``unsure`` is true; or the list of tags.
        confidence: Its probability; for tags, that of the least sure one being right, whether given or not.
        probabilities: Each class's probability, in the order of ``classes_``.
        novelty: From 0 to 1, the share of held-out examples that are less strange than this text.
        unsure: Whether the classifier's ``threshold``, ``precision`` or ``max_novelty`` withholds the answer.
        early: Whether the text was answered before all models and templates had read it.
        explanation: ``None`` unless it was asked for.
        expected: On a scale, the mean of the levels' values under those probabilities.
    """

    label: Label | list[Label]
    confidence: float
    probabilities: dict[Label, float]
    novelty: float
    unsure: bool
    early: bool
    explanation: Explanation | None = None
    expected: float | None = None


def predictions(
    state: FittedState,
    texts: list[Text],
    results: Iterable[StageResult],
    explain: WhichToExplain,
    top: int | None = 3,
) -> list[Prediction]:
    """In the texts' order."""
    found: dict[int, Prediction] = {}
    for result in results:
        found |= predictions_of(state, texts, result, explain, top)
    return [found[position] for position in range(len(texts))]


def predictions_of(
    state: FittedState, texts: list[Text], result: StageResult, explain: WhichToExplain, top: int | None = 3
) -> dict[int, Prediction]:
    """One stage's, by the texts' positions."""
    task = state.task
    choice = result.choice
    labels = task.labels(choice.chosen)
    rows_to_explain = [
        row
        for row, position in enumerate(result.positions)
        if (explain(position, labels[row]) if callable(explain) else explain)
    ]
    explanations = _explanations(state, texts, result, rows_to_explain, top)
    if explain is True and not explanations:
        raise ValueError(
            f"The method {state.arguments.method!r} has no exact share for each example. Fit with 'lleinc'."
        )
    classes = [task.classes[column] for column in task.array_order]
    probabilities = choice.probabilities[:, task.array_order].tolist()
    confidences = choice.confidence.tolist()
    novelties = result.novelty.tolist()
    are_unsure = result.is_unsure.tolist()
    expected = task.scale.expected(choice.probabilities).tolist() if task.scale else [None] * len(labels)
    return {
        position: Prediction(
            label=labels[row],
            confidence=confidences[row],
            probabilities=dict(zip(classes, probabilities[row])),
            novelty=novelties[row],
            unsure=are_unsure[row],
            early=result.is_early,
            explanation=explanations.get(row),
            expected=expected[row],
        )
        for row, position in enumerate(result.positions)
    }


def _explanations(
    state: FittedState, texts: list[Text], result: StageResult, rows: list[int], top: int | None
) -> dict[int, Explanation]:
    choice = result.choice.of_rows(rows)
    labels = state.task.labels(choice.chosen)
    basis = result.basis
    if basis is None and state.arguments.method == "proto":
        return {}
    if basis is None:  # Only the class's being common spoke for it, which is owed to all its examples.
        return {
            row: Explanation(texts[result.positions[row]], label, confidence, 0.0, [], 1.0, 0.0)
            for row, label, confidence in zip(rows, labels, choice.confidence.tolist())
        }
    reasons = basis.stage.head.reasons(basis.features[rows], choice, basis.decision) if rows else None
    if reasons is None:
        return {}
    examples = _examples(state)
    llm_amounts = reasons.by_source[:, basis.llm_sources].sum(dim=1)
    explanations = {}
    for index, row in enumerate(rows):
        amounts = reasons.amounts[index]
        score = float(amounts.sum() + reasons.zero_shot_scores[index])
        shares = amounts / (score or 1.0)
        agreeing = reasons.agrees[index].nonzero()[:, 0]
        named = agreeing[amounts[agreeing].argsort(descending=True)]
        if top is not None:
            named = named[(amounts[named] > 0) & (shares[named] > 0)][:top]
        explanations[row] = Explanation(
            text=texts[result.positions[row]],
            prediction=labels[index],
            confidence=float(choice.confidence[index]),
            score=score,
            examples=[replace(examples[number], share=float(shares[number])) for number in named.tolist()],
            other_examples=float(shares.index_fill(0, named, 0).sum()),
            label_words=float((reasons.zero_shot_scores[index] - llm_amounts[index]) / (score or 1.0)),
            llm=float(llm_amounts[index] / (score or 1.0)),
            early=result.is_early,
            passage=basis.deciding(basis.excerpts[row], choice.chosen[index]),
        )
    return explanations


def _examples(state: FittedState) -> list[Evidence]:
    """The labelled rows and then the guessed ones, as a head has them, with no share yet."""
    examples = [Evidence(row.text, public(row.label), 0.0) for row in state.store.labelled.rows]
    for row, column in state.head.pseudo_labels.tolist():
        text = state.store.unlabelled.rows[row].text
        examples.append(Evidence(text, state.task.classes[column], 0.0, guessed=True))
    return examples
