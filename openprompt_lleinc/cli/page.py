"""The evaluation as one self-contained HTML page."""

from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from ..classifier.estimator import UNSURE
from ..classifier.evaluation import Evaluation
from ..tables.values import joined

_MOST_POINTS = 2000
_WIDTH, _HEIGHT, _MARGIN = 800, 440, 14


def render(result: Evaluation, title: str) -> str:
    answers = result.names + [UNSURE] * bool((result.predicted < 0).any())
    counts = np.zeros((len(result.names), len(answers)), dtype=int)
    np.add.at(counts, (result.truth, result.predicted), 1)  # -1 is the last column
    template = jinja2.Environment(autoescape=True).from_string(Path(__file__).with_suffix(".html").read_text("utf-8"))
    return template.render(
        title=title,
        result=result,
        answers=answers,
        confusion=counts.tolist(),
        colours=[
            f"hsl({(210 + 137.5 * index) % 360:.0f} 65% {42 + 12 * (index // 8 % 2)}%)" for index in range(len(answers))
        ],
        points=_points(result),
        width=_WIDTH,
        height=_HEIGHT,
        joined=joined,
    )


def _points(result: Evaluation) -> list[dict[str, Any]]:
    """The two principal components of the class subspace. Two classes span only one, so the other is jitter."""
    random = np.random.default_rng(0)
    rows = np.sort(random.permutation(len(result.truth))[:_MOST_POINTS])
    scores = result.scores[rows] - result.scores[rows].mean(axis=1, keepdims=True)
    scores -= scores.mean(axis=0)
    plane = scores @ np.linalg.eigh(scores.T @ scores)[1][:, :-3:-1]
    if scores.shape[1] == 2:
        plane[:, 1] = random.uniform(size=len(rows))
    plane = (plane - plane.min(axis=0)) / np.maximum(np.ptp(plane, axis=0), 1e-9)
    places = (_MARGIN + plane * [_WIDTH - 2 * _MARGIN, _HEIGHT - 2 * _MARGIN]).round(1)
    return [
        {"x": x, "y": y, "truth": result.truth[row], "answer": result.predicted[row], "text": joined(result.texts[row])}
        for row, (x, y) in zip(rows, places)
    ]
