"""A classifier's predictions, measured against true labels."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import precision_recall_fscore_support

from ..messages import note
from ..tables.values import Label, Text, label_key, text_key
from .predictions import Prediction
from .snapshot import Snapshot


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
        coverage: The share of the texts that were not answered "unsure".
        out_of_scope_caught: The share of the texts whose label is not a class that were; ``None`` if there are none.
        by_class: The figures of each class that is a true label or an answer. ``macro_f1`` is their mean F1.
        labels: Each text's true label, as the classifier spells it.
        predictions: Each text's prediction. A wrong one has its explanation, if the method gives any.
    """

    accuracy: float
    macro_f1: float
    coverage: float
    out_of_scope_caught: float | None
    by_class: dict[Any, ClassFigures]
    texts: list[Text] = field(repr=False)
    labels: list[Label] = field(repr=False)
    predictions: list[Prediction] = field(repr=False)


def true_labels(snapshot: Snapshot, texts: list[Text], given: list[Label]) -> list[Label]:
    """Labels match classes by their spelling, so a file's ``1`` is a workbook's 1. Notes tell of what is amiss."""
    if not texts:
        raise ValueError("There is nothing to evaluate. Give some texts and their labels.")
    # A column of whole numbers with a gap is often written as 1.0.
    known = {f"{name}.0": name for name in snapshot.classes if type(name) is int}
    known |= {label_key(name): name for name in snapshot.classes}
    if unknown := sorted({str(label) for label in given if label_key(label) not in known}):
        note(f"The classifier has no class {', '.join(map(repr, unknown[:10]))}, so those rows count as wrong.")
    if seen := sum(map({row.key for row in snapshot.store.labelled.rows}.__contains__, map(text_key, texts))):
        note(f"{seen} of these texts are among the training examples, so the figures are too good.")
    return [known.get(label_key(label), str(label)) for label in given]


def measure(texts: list[Text], labels: list[Label], predictions: list[Prediction]) -> Evaluation:
    names = sorted({*labels, *(each.label for each in predictions if not each.unsure)}, key=lambda n: (str(type(n)), n))
    index = {name: position for position, name in enumerate(names)}
    truth = np.array([index[label] for label in labels])
    answers = np.array([-1 if each.unsure else index[each.label] for each in predictions])
    *rates, rows = precision_recall_fscore_support(truth, answers, labels=range(len(names)), zero_division=0)
    by_class = dict(zip(names, map(ClassFigures, map(int, rows), *(rate.tolist() for rate in rates))))
    accuracy, macro_f1, coverage = (float(np.mean(values)) for values in (truth == answers, rates[2], answers >= 0))
    strangers = [each.unsure for label, each in zip(labels, predictions) if label not in each.probabilities]
    caught = float(np.mean(strangers)) if strangers else None
    return Evaluation(accuracy, macro_f1, coverage, caught, by_class, texts, labels, predictions)
