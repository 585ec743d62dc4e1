"""Bookkeeping on labelled rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..limits import CLASSES, ROWS

Views = Sequence[Tensor]
"""The same rows seen several ways: tensors of shape (rows, width), each with its own width.

They may be in float32, to save memory. Whatever computes on them widens them to float64.
"""


@dataclass(frozen=True)
class Features:
    """Some rows' views, and their label words' scores as (rows, sources * classes) if there are any."""

    views: Views
    words: Tensor | None = None

    @classmethod
    def of(cls, views: Views, words: Tensor | None = None) -> "Features":
        """On the CPU, and finite. Words without a column count as none."""
        return cls(list(map(finite, views)), finite(words).double() if words is not None and words.shape[1] else None)

    def __len__(self) -> int:
        return len(self.views[0])

    def __getitem__(self, rows: Any) -> "Features":
        return Features([view[rows] for view in self.views], None if self.words is None else self.words[rows])

    def __add__(self, other: "Features") -> "Features":
        words = None if self.words is None or other.words is None else torch.cat([self.words, other.words])
        return Features([torch.cat(pair) for pair in zip(self.views, other.views)], words)


def check_classes(labels: Tensor, names: Sequence[Any]) -> None:
    """Raise a ``ValueError`` unless there are two classes or more, each with an example, within the limits."""
    ROWS.check(len(labels), "The training set")
    CLASSES.check(len(names), "The training set")
    counts = torch.bincount(labels, minlength=len(names)).tolist()
    present = [name for name, count in zip(names, counts) if count]
    if len(present) == 1:
        raise ValueError(
            f"All examples have the label {present[0]!r}, so there is only one class. Add examples of another class."
        )
    if missing := [name for name, count in zip(names, counts) if not count]:
        raise ValueError(
            f"No example has the label {', '.join(map(repr, missing))}. Give every class an example, or "
            "leave that class out."
        )


def finite(vectors: Tensor) -> Tensor:
    """The vectors on the CPU, gradients intact. NaN and infinity are refused."""
    if not vectors.isfinite().all():
        raise ValueError(
            "The vectors contain NaN or infinity. If they come from a model in float16, load it in bfloat16 or float32."
        )
    return vectors.cpu()


def side_by_side(views: Views) -> Tensor:
    return torch.cat(list(views), dim=1).double()


def canonical_order(rows: Tensor, labels: Tensor) -> Tensor:
    """An order of the rows that depends only on their contents, so that ties always fall the same way."""
    key = (rows.numpy() * np.cos(np.arange(rows.shape[1]))).sum(axis=1)
    class_key = np.array([np.sort(key[labels.numpy() == label]).mean() for label in range(int(labels.max()) + 1)])
    return torch.from_numpy(np.lexsort((class_key[labels.numpy()], key)))


def one_hot(labels: Tensor) -> Tensor:
    return torch.nn.functional.one_hot(labels).double()


def balanced_weights(labels: Tensor) -> Tensor:
    """A weight for each row such that the weights sum to 1 and every class has the same total."""
    counts = torch.bincount(labels).double()
    return 1 / (counts[labels] * counts.count_nonzero())


def rank_in_class(labels: Tensor) -> Tensor:
    """0 for each class's first row, 1 for its second, and so on."""
    order = labels.argsort(stable=True)
    ranks = torch.arange(len(labels)) - torch.searchsorted(labels[order], labels[order])
    return ranks[order.argsort()]


def folds_in_order(labels: Tensor) -> Tensor:
    """Folds with one row of every class, as the rows come. The only row of a class is in fold -1.

    A row that left alone would be judged by a fit in which its own class is the smallest, which is badly
    pessimistic at few shots.
    """
    return rank_in_class(labels).masked_fill(labels.bincount()[labels] == 1, -1)


def balanced_folds(rows: Tensor, labels: Tensor) -> Tensor:
    """:func:`folds_in_order` of the rows in canonical order, so that their given order does not matter."""
    order = canonical_order(rows, labels)
    return folds_in_order(labels[order])[order.argsort()]


def equal_lengths(lengths: Tensor) -> Tensor:
    """Factors that give the classes' weight vectors one length. A small class's is short, and would never win."""
    return lengths.mean() / lengths.clamp(min=1e-9)
