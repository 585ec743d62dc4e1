"""The map on the evaluation's page, where each text is placed by its class scores."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

WIDTH = 800
HEIGHT = 440
_MARGIN = 14
_MOST_POINTS = 2000
_MOST_ON_A_PLANE = 4
_NEIGHBOURS = 20
_LETTER_WIDTH = 7.5
_LINE_HEIGHT = 14
_LONGEST_CAPTION = 30


class Caption(NamedTuple):
    x: float
    y: float
    name: str


def sampled_rows(count: int) -> list[int]:
    """The positions of as many texts as a map can show."""
    return sorted(np.random.default_rng(0).permutation(count)[:_MOST_POINTS].tolist())


def places(probabilities: Sequence[Sequence[float]]) -> NDArray[np.float64]:
    """(texts, 2), on the two principal components of the logits. Two classes span only one, so the other is jitter.

    Many classes would lie on top of each other there, so t-SNE then pulls them apart.
    """
    from sklearn.decomposition import PCA  # These are slow to import.
    from sklearn.manifold import TSNE

    logits = np.log(np.maximum(probabilities, 1e-300))
    logits -= logits.mean(axis=1, keepdims=True)
    texts, classes = logits.shape
    distinct = len(np.unique(logits, axis=0))
    if distinct == 1:
        plane = np.zeros((texts, 2))
    elif classes > _MOST_ON_A_PLANE and distinct > _NEIGHBOURS:
        plane = TSNE(perplexity=_NEIGHBOURS, max_iter=500, random_state=0).fit_transform(logits).astype(float)
    else:
        plane = PCA(2, random_state=0).fit_transform(logits)
    if classes == 2:
        plane[:, 1] = np.random.default_rng(0).uniform(size=texts)
    plane = (plane - plane.min(axis=0)) / np.maximum(np.ptp(plane, axis=0), 1e-9)
    return (_MARGIN + plane * [WIDTH - 2 * _MARGIN, HEIGHT - 2 * _MARGIN]).round(1)


def captions(points: NDArray[np.float64], classes: list[int], names: list[str]) -> list[Caption]:
    """Each class's name at the middle of its points. One that would cover a larger class's name is left out."""
    placed: list[Caption] = []
    for index, _ in Counter(classes).most_common():
        name = names[index]
        if len(name) > _LONGEST_CAPTION:
            name = name[:_LONGEST_CAPTION] + "…"
        x, y = np.median(points[np.equal(classes, index)], axis=0)
        half_width = _LETTER_WIDTH * len(name) / 2
        x = np.clip(x, _MARGIN + half_width, WIDTH - _MARGIN - half_width)
        taken = [other.y for other in placed if abs(other.x - x) < half_width + _LETTER_WIDTH * len(other.name) / 2]
        for height in (y, y - _LINE_HEIGHT, y + _LINE_HEIGHT):
            is_free = all(abs(height - other) >= _LINE_HEIGHT - 0.01 for other in taken)
            if is_free and _LINE_HEIGHT <= height <= HEIGHT:
                placed.append(Caption(round(x, 1), round(height, 1), name))
                break
    return placed
