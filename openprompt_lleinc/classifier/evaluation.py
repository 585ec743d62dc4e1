"""A classifier measured on labelled texts."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import precision_recall_fscore_support

from ..messages import Shortened, note
from ..tables.values import Text, label_key, text_key
from .estimator import UNSURE, PromptClassifier
from .fitted import Explanation
from .inputs import read_labels

_MISTAKES = 20


@dataclass
class Evaluation:
    """What a classifier made of some labelled texts.

    Attributes:
        names: The classifier's classes, then any others among the true labels.
        truth, predicted: (rows,) indices into ``names``; -1 stands for "unsure".
        scores: (rows, classes), each row's place in the class subspace.
        mistakes: The most confident errors: the true label, and the explanation if the method has one.
    """

    BY_CLASS = ("Class", "Rows", "Precision", "Recall", "F1")

    names: list[str]
    texts: list[Text]
    truth: NDArray[np.int64]
    predicted: NDArray[np.int64]
    scores: NDArray[np.float64]
    mistakes: list[tuple[str, Explanation]]

    def _metrics(self) -> tuple[NDArray[np.int64], Any]:
        present = np.union1d(self.truth, self.predicted[self.predicted >= 0])
        return present, precision_recall_fscore_support(self.truth, self.predicted, labels=present, zero_division=0)

    @property
    def headline(self) -> dict[str, str]:
        right, answered = self.truth == self.predicted, self.predicted >= 0
        figures = {
            "Rows": str(len(right)),
            "Accuracy": f"{right.mean():.1%}",
            "Macro-F1": f"{self._metrics()[1][2].mean():.1%}",
        }
        if not answered.all():
            figures[f"Answered {UNSURE!r}, and counted as wrong"] = str((~answered).sum())
            figures["Accuracy where answered"] = f"{right[answered].mean():.1%}" if answered.any() else "none"
        return figures

    @property
    def by_class(self) -> list[list[Any]]:
        present, (*rates, rows) = self._metrics()
        return [
            [self.names[index], int(rows[position]), *(f"{rate[position]:.1%}" for rate in rates)]
            for position, index in enumerate(present)
        ]


def evaluate(classifier: PromptClassifier, texts: Any, labels: Any) -> Evaluation:
    """Labels match classes by their spelling, so a file's ``1`` is a workbook's 1."""
    fitted, texts = classifier._fitted, classifier._read(texts)
    classes = list(map(str, fitted.classes))
    given = read_labels(labels, len(texts))
    index = {label_key(name): position for position, name in enumerate(fitted.classes)}
    # A column of whole numbers with a gap is often written as 1.0.
    index.update({f"{name}.0": position for position, name in enumerate(fitted.classes) if type(name) is int})
    unknown = sorted({str(label) for label in given if label_key(label) not in index})
    if unknown:
        note(f"The classifier has no class {', '.join(map(repr, unknown[:10]))}, so those rows count as wrong.")
    if seen := sum(map({text_key(row.text) for row in fitted.rows}.__contains__, map(text_key, texts))):
        note(f"{seen} of these texts are among the training examples, so the figures are too good.")
    index.update({label_key(name): len(classes) + position for position, name in enumerate(unknown)})
    truth = np.array([index[label_key(label)] for label in given])

    probabilities, scores = np.zeros((2, len(texts), len(classes)))
    for positions, stage, features, logits in classifier._answers(texts):
        probabilities[positions], scores[positions] = (
            logits.exp().numpy(),
            stage.decision.scorer.scores(features.views).numpy(),
        )
    confidence, best = probabilities.max(axis=1), probabilities.argmax(axis=1)
    predicted = np.where(classifier._is_unsure(confidence), -1, best)
    worst = [row for row in np.argsort(-confidence, kind="stable") if predicted[row] not in (-1, truth[row])][
        :_MISTAKES
    ]
    if classifier._saved.method == "lleinc":
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", Shortened)  # they have been counted
            explanations = classifier.explain([texts[row] for row in worst])
    else:
        explanations = [Explanation(texts[row], classes[best[row]], confidence[row], 0, [], 0, 0) for row in worst]
    names = classes + unknown
    mistakes = [(names[truth[row]], explanation) for row, explanation in zip(worst, explanations)]
    return Evaluation(names, texts, truth, predicted, scores, mistakes)
