"""An evaluation as figures for the terminal, and as one self-contained HTML page."""

from typing import TYPE_CHECKING, Any

import numpy as np
import typer

from ..tables.values import UNSURE, Label, joined, labels_in, shown
from . import text_map
from .console import show_table

if TYPE_CHECKING:
    from ..evaluation.agreement import Figure
    from ..evaluation.learning_curve import Learning
    from ..evaluation.metrics import Evaluation

_MEASURES = ("Measure", "Value", "95% interval")
BY_CLASS = ("Class", "Rows", "Precision", "95% interval", "Recall", "95% interval", "F1")
ASSUMPTION = "These figures are for texts like this table's. With another mix of classes, only the recalls hold."
_MOST_MISTAKES = 20
_MOST_IN_MATRIX = 200  # Its cells are the square of this. Further labels share one row and one column.
_OTHERS = "(the others)"
# Okabe and Ito's palette, which colour-blind readers can tell apart. Further classes get other shapes.
_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442", "#555555")
_SHAPES = 3


def show(result: "Evaluation") -> None:
    typer.echo("\n".join(f"{name}: {value}" for name, value in headline(result).items()))
    show_table(_MEASURES, measures(result))
    show_table(BY_CLASS, by_class(result))


def measures(result: "Evaluation") -> list[list[object]]:
    """The figures that have intervals."""
    kappa = "Weighted kappa" if result.is_weighted else "Cohen's kappa"
    share = "{:.1%}"
    number = "{:.2f}"
    rows = [
        ["Accuracy", *_cells(result.figures["accuracy"], share)],
        ["Macro-F1", *_cells(result.figures["macro_f1"], share)],
        [kappa, *_cells(result.figures["kappa"], number)],
    ]
    coders = result.coders
    if coders:
        rows += [
            ["Krippendorff's alpha among the coders", *_cells(coders.alpha, number)],
            ["Agreement of the classifier with a held-out coder", *_cells(coders.classifier_accuracy, share)],
            ["Agreement of the other coders with that one", *_cells(coders.coder_accuracy, share)],
            [f"{kappa} of the classifier with a held-out coder", *_cells(coders.classifier_kappa, number)],
            [f"{kappa} of the other coders with that one", *_cells(coders.coder_kappa, number)],
        ]
    return rows


def _cells(figure: "Figure", form: str) -> list[object]:
    interval = "" if np.isnan(figure.low) else f"{form.format(figure.low)} to {form.format(figure.high)}"
    return ["undefined" if np.isnan(figure.value) else form.format(figure.value), interval]


def headline(result: "Evaluation") -> dict[str, Any]:
    figures: dict[str, Any] = {"Rows": len(result.texts)}
    if _has_tags(result):
        figures["Micro-F1"] = f"{result.micro_f1:.1%}"
    figures["Accuracy"] = f"{result.accuracy:.1%}"
    figures["Macro-F1"] = f"{result.macro_f1:.1%}"
    figures["Always giving the commonest answer"] = f"{result.baseline:.1%}"
    if result.llm_accuracy is not None:
        figures["The large model's own answers"] = f"{result.llm_accuracy:.1%}"
    unsure = sum(prediction.unsure for prediction in result.predictions)
    if unsure:
        figures[f"Answered {UNSURE!r}, and counted as wrong"] = unsure
        figures["Accuracy where answered"] = f"{result.accuracy / result.coverage:.1%}" if result.coverage else "none"
    if result.out_of_scope_caught is not None:
        figures[f"Rows of no known class that were answered {UNSURE!r}"] = f"{result.out_of_scope_caught:.1%}"
    return figures


def by_class(result: "Evaluation") -> list[list[object]]:
    """The rows under ``BY_CLASS``."""
    answered = {name for answer in result.predictions if not answer.unsure for name in labels_in(answer.label)}
    return [
        [
            name,
            figures.rows,
            *_precision(result, name, answered),
            f"{figures.recall:.1%}",
            _interval(*result.recall_intervals[name]),
            f"{figures.f1:.1%}",
        ]
        for name, figures in result.by_class.items()
    ]


def _precision(result: "Evaluation", name: Label, answered: set[Label]) -> list[str]:
    """A class that was never answered has none."""
    if name not in answered:
        return ["", ""]
    return [f"{result.by_class[name].precision:.1%}", _interval(*result.precision_intervals[name])]


def _interval(low: float, high: float) -> str:
    return "" if (low, high) == (0, 1) else f"{low:.0%} to {high:.0%}"


def _has_tags(result: "Evaluation") -> bool:
    return isinstance(result.labels[0], list)


def part(result: "Evaluation", learning: "Learning", explain: bool) -> dict[str, object]:
    """What the page shows of one variable. It quotes training texts only to ``explain`` the mistakes."""
    rows = list(zip(result.texts, result.labels, result.predictions))
    mistakes = [(text, label, answer) for text, label, answer in rows if answer.label != label and not answer.unsure]
    return {
        "learning": learning,
        "explain": explain,
        "assumption": ASSUMPTION,
        "result": result,
        "headline": headline(result),
        "tables": {"Agreement": (_MEASURES, measures(result)), "By class": (BY_CLASS, by_class(result))},
        "mistakes": sorted(mistakes, key=lambda mistake: -mistake[2].confidence)[:_MOST_MISTAKES],
        "curves": _curves(result),
        "joined": joined,
        "shown": shown,
        **({} if _has_tags(result) else _confusion(result) | _map(result)),
    }


def _confusion(result: "Evaluation") -> dict[str, object]:
    """A label that is not a class has a row, and no column. Those with the fewest texts are the first to be merged."""
    from sklearn.metrics import confusion_matrix  # It is slow to import.

    classes = result.predictions[0].probabilities
    ranked = sorted(result.by_class, key=lambda name: (name not in classes, -result.by_class[name].rows))
    kept = set(ranked[:_MOST_IN_MATRIX])
    names = [name for name in result.by_class if name in kept]
    positions: dict[object, int] = {name: position for position, name in enumerate(names)}
    others = len(names)
    unsure = others + 1
    truth = [positions.get(label, others) for label in result.labels]
    answers = [unsure if answer.unsure else positions.get(answer.label, others) for answer in result.predictions]
    counts = confusion_matrix(truth, answers, labels=range(unsure + 1))

    rows = [*range(others), *({others} & set(truth))]
    columns = [positions[name] for name in names if name in classes] + sorted({others, unsure} & set(answers))
    return {
        "headings": [*names, _OTHERS, UNSURE],
        "others": others,
        "rows": rows,
        "columns": columns,
        "confusion": counts.tolist(),
    }


def _map(result: "Evaluation") -> dict[str, object]:
    positions: dict[object, int] = {name: position for position, name in enumerate(result.by_class)}
    rows = text_map.sampled_rows(len(result.texts))
    truth = [positions[result.labels[row]] for row in rows]
    places = text_map.places([list(result.predictions[row].probabilities.values()) for row in rows])
    return {
        "marks": [(_COLOURS[n % len(_COLOURS)], n // len(_COLOURS) % _SHAPES) for n in positions.values()],
        "points": [(x, y, mark, row) for (x, y), mark, row in zip(places, truth, rows)],
        "captions": text_map.captions(places, truth, list(map(str, positions))),
        "width": text_map.WIDTH,
        "height": text_map.HEIGHT,
    }


def _curves(result: "Evaluation") -> dict[str, list[tuple[float, float, float]]]:
    """For each way to withhold answers, up to 100 points: the share answered, their accuracy, and the setting."""
    is_right = np.array([answer.label == label for answer, label in zip(result.predictions, result.labels)])
    confidence = np.array([answer.confidence for answer in result.predictions])
    novelty = np.array([answer.novelty for answer in result.predictions])
    curves = {}
    for name, values, sign in (("threshold", confidence, -1), ("max_novelty", novelty, 1)):
        doubts = sign * values
        limits = np.unique(np.quantile(doubts, np.linspace(0.01, 1, 100), method="inverted_cdf"))
        curves[name] = [((doubts <= limit).mean(), is_right[doubts <= limit].mean(), sign * limit) for limit in limits]
    return curves
