"""A classifier's predictions, measured against true labels."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, compress
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.metrics import f1_score, precision_recall_fscore_support

from ..featurizers.base import Parts
from ..head.decision import Choice, Decision
from ..head.precision import HELD_OUT_WORTH
from ..llm.answers import llm_answer_of
from ..messages import listed, note
from ..pipeline.llm import llm_predictions
from ..pipeline.predictions import Prediction
from ..pipeline.provenance import Selections, are_suggested, usual_votes
from ..pipeline.scale import check_on_scale
from ..pipeline.state import FittedState
from ..pipeline.task import Task
from ..tables.values import Label, Target, Text, label_key, labels_in, spellings, text_key
from .agreement import (
    WITHHELD,
    CoderAgreement,
    Figure,
    Places,
    against_predictions,
    coder_agreement,
    has_place,
    indicators,
)
from .held_out import Interval, wilson_interval

_MOST_SUGGESTED = 0.25
_CODER_MEASURES = {
    "alpha": "Krippendorff's alpha among the coders",
    "classifier_accuracy": "classifier with a held-out coder: agreement",
    "coder_accuracy": "other coders with a held-out coder: agreement",
    "classifier_kappa": "classifier with a held-out coder: {kappa}",
    "coder_kappa": "other coders with a held-out coder: {kappa}",
}


class ClassFigures(NamedTuple):
    """``rows`` counts the texts that truly have the class."""

    rows: int
    precision: float
    recall: float
    f1: float


@dataclass(frozen=True)
class Evaluation:
    """What a classifier made of some labelled texts. Shares run from 0 to 1, and an unsure answer counts as wrong.

    Attributes:
        accuracy: With tags, a text counts only if all of its tags are right.
        kappa: Cohen's. On a scale it ``is_weighted``, quadratically, and leaves out the unsure answers.
        figures: The ``accuracy``, ``macro_f1`` and ``kappa`` again, each with the ends of its 95% interval.
        coders: Krippendorff's ``alpha`` among the people, and how far the classifier and the other coders each agree
            with one who is held out. It is ``None`` unless some text has several named coders.
        micro_f1: The F1 over all classes' counts together.
        coverage: The share of the texts that were not answered "unsure".
        out_of_scope_caught: The share of the texts whose label is not a class that were; ``None`` if there are none.
        by_class: The figures of each class that is a true label or an answer. ``macro_f1`` is their mean F1.
        precision_intervals, recall_intervals: The 95% Wilson intervals of those classes' figures, for texts like these
            and in their mix of classes. They span all if over a quarter of the texts were suggested.
        baseline: The accuracy of always giving the commonest true label, or set of tags.
        labels: Each text's true label, as the classifier spells it.
        predictions: Each text's prediction. A wrong one has its explanation, if the method gives any.
        llm_accuracy: That of the large model's own answers, if it was asked about every text.
    """

    accuracy: float
    macro_f1: float
    micro_f1: float
    coverage: float
    out_of_scope_caught: float | None
    by_class: dict[Label, ClassFigures]
    baseline: float
    precision_intervals: dict[Label, Interval] = field(repr=False)
    recall_intervals: dict[Label, Interval] = field(repr=False)
    texts: list[Text] = field(repr=False)
    labels: list[Label | list[Label]] = field(repr=False)
    predictions: list[Prediction] = field(repr=False)
    kappa: float
    is_weighted: bool = field(repr=False)
    figures: dict[str, Figure] = field(repr=False)
    coders: CoderAgreement | None = None
    llm_accuracy: float | None = None

    def table(self) -> pd.DataFrame:
        """A row for each figure, with its ``measure``, any ``class``, its ``value``, ``low``, ``high`` and ``rows``."""
        kappa = "weighted kappa" if self.is_weighted else "kappa"
        names = {"accuracy": "accuracy", "macro_f1": "macro-F1", "kappa": kappa}
        rows: list[tuple[object, ...]] = [(names[key], None, *figure) for key, figure in self.figures.items()]
        if self.coverage < 1:
            rows.append(("answered", None, self.coverage, np.nan, np.nan, len(self.texts)))
        for key, figure in (self.coders._asdict() if self.coders else {}).items():
            rows.append((_CODER_MEASURES[key].format(kappa=kappa), None, *figure))
        answered = Counter(name for own in self.predictions if not own.unsure for name in labels_in(own.label))
        for name, own in self.by_class.items():
            rows.append(("precision", name, *_figure(own.precision, self.precision_intervals[name], answered[name])))
            rows.append(("recall", name, *_figure(own.recall, self.recall_intervals[name], own.rows)))
        table = pd.DataFrame(rows, columns=["measure", "class", *Figure._fields], dtype=object)
        return table.astype({"value": float, "low": float, "high": float, "rows": int})


def _figure(share: float, interval: Interval, rows: int) -> Figure:
    """A share of no rows has no value, and an interval that spans all has no ends."""
    low, high = (np.nan, np.nan) if interval == (0, 1) else interval
    return Figure(share if rows else np.nan, low, high, rows)


def true_labels(state: FittedState, texts: list[Text], given: list[Target]) -> list[Target]:
    """Labels match classes by their spelling, so a file's ``1`` is a workbook's 1. Notes tell of what is amiss."""
    if not texts:
        raise ValueError("There is nothing to evaluate. Give some texts and their labels.")
    known = spellings(state.task.classes)
    unknown = sorted({str(label) for answer in given for label in labels_in(answer) if label_key(label) not in known})
    if state.task.scale:
        check_on_scale(unknown, state.task.table_classes)
    if unknown:
        note(f"The classifier has no class {listed(list(map(repr, unknown)), 10)}, so those rows count as wrong.")
    spelt = [[known.get(label_key(label), str(label)) for label in labels_in(answer)] for answer in given]
    return [state.task.kind.target(_in_order(labels)) for labels in spelt]


def held_out_choices(state: FittedState, decision: Decision) -> tuple[dict[Parts, int], Choice]:
    """The examples' answers from fits without them, and the row in those of each text that can be held out."""
    head = state.head
    can_leave = (head.labelled.folds[: len(head.held_out)] >= 0).tolist()
    examples = state.store.labelled.rows
    return {examples[row].key: row for row, leaves in enumerate(can_leave) if leaves}, decision.choose(head.held_out)


def as_if_unseen(
    state: FittedState, decision: Decision, texts: list[Text], predictions: list[Prediction]
) -> dict[int, Prediction]:
    """The predictions by their positions. An example has its held-out one, or is left out if it has none."""
    task = state.task
    examples = {row.key for row in state.store.labelled.rows}
    rows, choice = held_out_choices(state, decision)
    labels = task.labels(choice.chosen)
    is_doubtful = decision.is_doubtful(choice)
    found = {}
    seen = 0
    for position, (key, prediction) in enumerate(zip(map(text_key, texts), predictions)):
        seen += key in examples
        if key not in examples:
            found[position] = prediction
        elif key in rows:
            row = rows[key]
            found[position] = replace(
                prediction,
                label=labels[row],
                confidence=float(choice.confidence[row]),
                probabilities={
                    task.classes[column]: float(choice.probabilities[row, column]) for column in task.array_order
                },
                unsure=bool(is_doubtful[row]),
                explanation=None,
                expected=float(task.scale.expected(choice.probabilities[row])) if task.scale else None,
            )
    if not found:
        raise ValueError("These texts are all training examples, and too few to hold out. Evaluate on other texts.")
    if seen:
        left_out = f", or left out where there is none ({len(texts) - len(found)})" if len(found) < len(texts) else ""
        note(f"{seen} of these texts are among the training examples. Each is judged as if held out{left_out}.")
    return found


def llm_accuracy(state: FittedState, texts: list[Text], labels: list[Target]) -> float | None:
    """An answer that names no class is wrong. There is no figure unless the large model has seen every text."""
    if not state.arguments.has_llm or any(llm_answer_of(text) is None for text in texts):
        return None
    predictions = llm_predictions(state, texts)
    return float(np.mean([prediction == label for prediction, label in zip(predictions, labels)]))


def text_worth(state: FittedState, texts: list[Text], selections: Selections) -> float:
    """What a text is worth to an interval: less for examples, and nothing if they are atypical."""
    times = Counter(map(text_key, texts))
    suggested = sum(are_suggested(times, selections))
    if suggested > _MOST_SUGGESTED * len(times):
        note(
            f"The classifier suggested {suggested} of these texts. They are not typical, so the figures hold for this "
            "table alone, and have no intervals."
        )
        return 0.0
    examples = len(times.keys() & {row.key for row in state.store.labelled.rows}) / len(times)
    return 1 - examples * (1 - HELD_OUT_WORTH)


def _in_order(names: Iterable[Label]) -> list[Label]:
    return sorted(names, key=lambda name: (isinstance(name, str), name))


def _indicators(label_lists: Sequence[Sequence[Label]], names: list[Label]) -> sparse.csr_matrix:
    """(texts, names), and two empty columns, since scikit-learn takes a single column for a choice of two classes."""
    return sparse.csr_matrix(indicators(label_lists, [*names, object(), object()]), dtype=int)


def measure(
    task: Task,
    texts: list[Text],
    labels: list[Target],
    predictions: list[Prediction],
    coders: Sequence[Hashable] | None = None,
    worth: float = 1.0,
) -> Evaluation:
    """Any labels that the task lacks come after its classes. A text has this ``worth`` to an interval."""
    keys = list(map(text_key, texts))
    order = task.table_classes
    row_worth = worth / usual_votes(Counter(keys).values())

    def interval(right: int, count: int) -> Interval:
        rows = round(row_worth * count)
        return wilson_interval(round(rows * right / max(count, 1)), rows)

    pairs = list(zip(labels, predictions))
    true_lists = list(map(labels_in, labels))
    answer_lists = [() if prediction.unsure else labels_in(prediction.label) for prediction in predictions]
    present = set(chain(*true_lists, *answer_lists))
    names = [name for name in order if name in present] + _in_order(present - set(order))
    truth = _indicators(true_lists, names)
    answers = _indicators(answer_lists, names)
    precisions, recalls, f1s, rows = precision_recall_fscore_support(truth, answers, zero_division=0)
    by_class = {
        name: ClassFigures(int(rows[column]), float(precisions[column]), float(recalls[column]), float(f1s[column]))
        for column, name in enumerate(names)
    }
    right = dict(zip(names, truth.multiply(answers).getnnz(axis=0).tolist()))
    answered = dict(zip(names, answers.getnnz(axis=0).tolist()))
    outliers = [
        prediction.unsure
        for label, prediction in pairs
        if label != [] and prediction.probabilities.keys().isdisjoint(labels_in(label))
    ]
    answer_counts = Counter(map(tuple, true_lists))
    hits = sum(prediction.label == label and not prediction.unsure for label, prediction in pairs)

    votes = list(map(tuple, true_lists))
    given = [WITHHELD if prediction.unsure else tuple(labels_in(prediction.label)) for prediction in predictions]
    places: Places = dict(zip(task.classes, task.scale.places)) if task.scale else None
    placed = [has_place(vote, places) for vote in given]
    comparison = against_predictions(keys, votes, given, worth)
    answered_only = against_predictions(
        list(compress(keys, placed)), list(compress(votes, placed)), list(compress(given, placed)), worth
    )
    figures = {
        "accuracy": _figure(hits / len(pairs), interval(hits, len(pairs)), len(pairs)),
        "macro_f1": comparison.macro_f1(unseen=len(set(task.classes) - present)),
        "kappa": answered_only.kappa(places),
    }
    among_coders = None if coders is None else coder_agreement(keys, coders, votes, given, places, worth)
    if coders is not None and among_coders is None:
        note("No text has labels from two different coders, so their agreement cannot be measured.")
    return Evaluation(
        accuracy=figures["accuracy"].value,
        macro_f1=figures["macro_f1"].value,
        micro_f1=float(f1_score(truth, answers, average="micro", zero_division=0)),
        coverage=float(np.mean([not prediction.unsure for prediction in predictions])),
        out_of_scope_caught=float(np.mean(outliers)) if outliers else None,
        by_class=by_class,
        baseline=max(answer_counts.values()) / len(labels),
        precision_intervals={name: interval(right[name], answered[name]) for name in by_class},
        recall_intervals={name: interval(right[name], by_class[name].rows) for name in by_class},
        texts=texts,
        labels=labels,
        predictions=predictions,
        kappa=figures["kappa"].value,
        is_weighted=places is not None,
        figures=figures,
        coders=among_coders,
    )
