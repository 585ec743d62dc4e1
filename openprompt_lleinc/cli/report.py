"""An evaluation as figures for the terminal, and as one self-contained HTML page."""

from collections import Counter
from typing import TYPE_CHECKING, Any

import numpy as np

from ..tables.values import UNSURE, joined, shown
from .pages import render

if TYPE_CHECKING:
    from ..classifier.evaluation import Evaluation
    from ..classifier.learning import Learning

BY_CLASS = ("Class", "Rows", "Precision", "95% interval", "Recall", "95% interval", "F1")
_MOST_POINTS, _MOST_MISTAKES = 2000, 20
_MOST_ON_A_PLANE, _NEIGHBOURS = 4, 20
_WIDTH, _HEIGHT, _MARGIN = 800, 440, 14
_LETTER, _LINE, _LONGEST_CAPTION = 7.5, 14, 30
# Okabe and Ito's palette, which colour-blind readers can tell apart. Further classes get other shapes.
_COLOURS, _SHAPES = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442", "#555555"), 3


def headline(result: "Evaluation") -> dict[str, Any]:
    figures: dict[str, Any] = {"Rows": len(result.texts)}
    if _has_tags(result):
        figures["Micro-F1"] = f"{result.micro_f1:.1%}"
    figures["Accuracy"] = f"{result.accuracy:.1%}"
    figures["Macro-F1"] = f"{result.macro_f1:.1%}"
    figures["Always giving the commonest answer"] = f"{result.baseline:.1%}"
    if unsure := sum(each.unsure for each in result.predictions):
        figures[f"Answered {UNSURE!r}, and counted as wrong"] = unsure
        figures["Accuracy where answered"] = f"{result.accuracy / result.coverage:.1%}" if result.coverage else "none"
    if result.out_of_scope_caught is not None:
        figures[f"Rows of no known class that were answered {UNSURE!r}"] = f"{result.out_of_scope_caught:.1%}"
    return figures


def by_class(result: "Evaluation") -> list[list[Any]]:
    """The rows under ``BY_CLASS``."""
    return [
        [
            name,
            figures.rows,
            *_precision(result, name),
            f"{figures.recall:.1%}",
            "{:.0%} to {:.0%}".format(*result.recall_intervals[name]),
            f"{figures.f1:.1%}",
        ]
        for name, figures in result.by_class.items()
    ]


def _precision(result: "Evaluation", name: Any) -> list[str]:
    """A class that was never answered has none, and an interval that spans all."""
    low, high = result.precision_intervals[name]
    if (low, high) == (0, 1):
        return ["", ""]
    return [f"{result.by_class[name].precision:.1%}", f"{low:.0%} to {high:.0%}"]


def _has_tags(result: "Evaluation") -> bool:
    return isinstance(result.labels[0], list)


def page(result: "Evaluation", title: str, learning: "Learning") -> str:
    rows = list(zip(result.texts, result.labels, result.predictions))
    mistakes = [(text, label, each) for text, label, each in rows if each.label != label and not each.unsure]
    return render(
        "report.html",
        learning=learning,
        title=title,
        result=result,
        headline=headline(result),
        by_class=[BY_CLASS, *by_class(result)],
        mistakes=sorted(mistakes, key=lambda mistake: -mistake[2].confidence)[:_MOST_MISTAKES],
        curves=_curves(result),
        joined=joined,
        shown=shown,
        **({} if _has_tags(result) else _confusion_and_map(result)),
    )


def _confusion_and_map(result: "Evaluation") -> dict[str, Any]:
    index = {name: position for position, name in enumerate(result.by_class)}
    answers = [*index, *[UNSURE] * (result.coverage < 1)]
    truth = [index[label] for label in result.labels]
    predicted = [len(index) if each.unsure else index[each.label] for each in result.predictions]
    counts = np.zeros((len(index), len(answers)), dtype=int)
    np.add.at(counts, (truth, predicted), 1)
    rows, places = _places(result)
    return {
        "answers": answers,
        "confusion": counts.tolist(),
        "marks": [(_COLOURS[n % len(_COLOURS)], n // len(_COLOURS) % _SHAPES) for n in range(len(index))],
        "points": [(x, y, truth[row], predicted[row], result.texts[row]) for row, (x, y) in zip(rows, places)],
        "captions": _captions(places, np.array(truth)[rows], list(map(str, index))),
        "width": _WIDTH,
        "height": _HEIGHT,
    }


def _curves(result: "Evaluation") -> dict[str, list[tuple[float, float, float]]]:
    """For each way to withhold answers, up to 100 points: the share answered, their accuracy, and the setting."""
    right = np.array([each.label == label for each, label in zip(result.predictions, result.labels)])
    confidence, novelty = np.array([(each.confidence, each.novelty) for each in result.predictions]).T
    curves = {}
    for name, values, sign in (("threshold", confidence, -1), ("max_novelty", novelty, 1)):
        settings = np.unique(np.quantile(sign * values, np.linspace(0.01, 1, 100), method="inverted_cdf"))
        kept = sign * values <= settings[:, None]
        curves[name] = [(own.mean(), right[own].mean(), sign * setting) for own, setting in zip(kept, settings)]
    return curves


def _places(result: "Evaluation") -> Any:
    """Some rows, on the two principal components of their logits. Two classes span only one, so the other is jitter.

    Many classes would lie on top of each other there, so t-SNE then pulls them apart.
    """
    random = np.random.default_rng(0)
    rows = np.sort(random.permutation(len(result.texts))[:_MOST_POINTS])
    scores = np.log(np.maximum([list(result.predictions[row].probabilities.values()) for row in rows], 1e-300))
    scores -= scores.mean(axis=1, keepdims=True)
    scores -= scores.mean(axis=0)
    plane = scores @ np.linalg.eigh(scores.T @ scores)[1][:, :-3:-1]
    if scores.shape[1] == 2:
        plane[:, 1] = random.uniform(size=len(rows))
    elif scores.shape[1] > _MOST_ON_A_PLANE and len(np.unique(scores, axis=0)) > _NEIGHBOURS:
        from sklearn.manifold import TSNE  # It is slow to import.

        plane = TSNE(perplexity=_NEIGHBOURS, max_iter=500, random_state=0).fit_transform(scores).astype(float)
    plane = (plane - plane.min(axis=0)) / np.maximum(np.ptp(plane, axis=0), 1e-9)
    return rows, (_MARGIN + plane * [_WIDTH - 2 * _MARGIN, _HEIGHT - 2 * _MARGIN]).round(1)


def _captions(places: Any, truth: Any, names: list[str]) -> list[tuple[float, float, str]]:
    """Each class's name at the middle of its points. One that would cover a larger class's name is left out."""
    captions: list[tuple[float, float, str]] = []
    for own, _ in Counter(truth.tolist()).most_common():
        name = names[own][:_LONGEST_CAPTION] + "…" * (len(names[own]) > _LONGEST_CAPTION)
        x, y = np.median(places[truth == own], axis=0)
        x = np.clip(x, _MARGIN + _LETTER * len(name) / 2, _WIDTH - _MARGIN - _LETTER * len(name) / 2)
        near = [at for left, at, other in captions if abs(left - x) < _LETTER * (len(name) + len(other)) / 2]
        for height in (y + step * _LINE for step in (0, -1, 1)):
            if _LINE <= height <= _HEIGHT and all(abs(height - at) >= _LINE - 0.01 for at in near):
                captions.append((round(x, 1), round(height, 1), name))
                break
    return captions
