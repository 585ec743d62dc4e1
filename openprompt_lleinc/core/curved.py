"""The wide neighbourhood under a kernel that favours near examples."""

import math
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from .examples import Views, balanced_folds, equal_lengths, one_hot
from .neighbours import blocks
from .scaling import ViewScaler
from .scorer import Scorer

CURVED_REG = 0.1


def curve(cosines: Tensor) -> Tensor:
    """A kernel that, like the cosine, is 0 for unrelated rows and 1 for equal ones, but is convex."""
    return cosines.expm1() / math.expm1(1)


class KernelRidge:
    """Ridge regression on one-hot labels, from the (examples, examples) kernel alone."""

    def __init__(self, kernel: Tensor, labels: Tensor, reg: float) -> None:
        self._members, self._reg = one_hot(labels), reg
        self.inverse = torch.cholesky_inverse(
            torch.linalg.cholesky(kernel + reg * torch.eye(len(kernel), dtype=kernel.dtype))
        )
        self.coefficients = self.inverse @ self._members
        self.gains = self._gains(self.coefficients)

    def _gains(self, coefficients: Tensor) -> Tensor:
        squares = (coefficients * (self._members - self._reg * coefficients)).sum(dim=0)
        return equal_lengths(squares.clamp(min=0).sqrt())

    def held_out(self, folds: Tensor) -> Tensor:
        """Each example's scores from a fit without its fold; NaN in fold -1."""
        scores = torch.full_like(self._members, torch.nan)
        for fold in range(int(folds.max()) + 1):
            rows = (folds == fold).nonzero()[:, 0]
            columns = self.inverse[:, rows]
            errors = torch.linalg.solve(columns[rows], self.coefficients[rows])
            scores[rows] = (self._members[rows] - errors) * self._gains(self.coefficients - columns @ errors)
        return scores


class CurvedReembedding(Scorer):
    """The default LLE-INC, with each row rebuilt in the feature space of :func:`curve`."""

    def __init__(self, views: Views, labels: Tensor, weights: Sequence[float] | None = None) -> None:
        self._scaler, self._labels = ViewScaler(views, labels, weights), labels
        self._examples, self._folds = self._scaler(views), balanced_folds(views[0], labels)
        self._ridge = KernelRidge(curve(self._examples @ self._examples.T), labels, CURVED_REG)

    def _kernels(self, views: Views) -> Iterator[Tensor]:
        for rows in blocks(len(views[0]), max(self._examples.shape)):
            yield curve(self._scaler([view[rows] for view in views]) @ self._examples.T)

    def scores(self, views: Views) -> Tensor:
        return torch.cat([kernel @ self._ridge.coefficients for kernel in self._kernels(views)]) * self._ridge.gains

    def contributions(self, views: Views) -> Tensor:
        return torch.cat(list(self._kernels(views))) @ self._ridge.inverse * self._ridge.gains[self._labels]

    def held_out_scores(self) -> Tensor:
        return self._ridge.held_out(self._folds)
