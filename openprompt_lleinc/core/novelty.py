"""How unlike the examples a row is: what is left of it when it is rebuilt from one class's examples."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from .examples import Examples
from .features import Views

RESIDUAL_REG = 0.1
MOST_EXAMPLES = 200  # A row is rebuilt from at most this many examples of a class.


class Reconstruction:
    """A residual is the least value of ridge's objective. It is 1 for a row that no example helps to rebuild."""

    def __init__(self, examples: Examples, view_weights: Sequence[float] | None) -> None:
        self.examples, self._weights = examples, view_weights or [1.0] * len(examples.features.views)
        self._bases: dict[int, tuple[Tensor, Tensor, Tensor]] = {}

    def _joined(self, views: Views) -> Tensor:
        """Rows of length 1. They are not centred, since what all the examples share is what a stranger lacks."""
        total = sum(self._weights)
        return torch.cat([normalize(own.double()) * (n / total) ** 0.5 for own, n in zip(views, self._weights)], dim=1)

    def _basis(self, label: int) -> tuple[Tensor, Tensor, Tensor]:
        """A class's examples, their rows, and the inverse of those rows' regularised products."""
        if label not in self._bases:
            order = self.examples.order
            members = order[self.examples.labels[order] == label]
            members = members[:: math.ceil(len(members) / MOST_EXAMPLES) or 1]
            rows = self._joined(self.examples.features[members].views)
            inverse = torch.linalg.inv(rows @ rows.T + RESIDUAL_REG * torch.eye(len(rows), dtype=rows.dtype))
            self._bases[label] = members, rows.float(), inverse
        return self._bases[label]

    def residuals(self, views: Views, classes: Tensor) -> Tensor:
        """(rows,), each by the examples of its class in ``classes``. A class that has none leaves 0."""
        found, queries = torch.zeros(len(classes), dtype=torch.float64), self._joined(views)
        for label in classes.unique().tolist():
            (members, rows, inverse), own = self._basis(label), classes == label
            if len(members):
                products = queries[own] @ rows.T.double()
                found[own] = 1 - (products @ inverse * products).sum(dim=1)
        return found

    def held_out(self, predicted: Tensor) -> Tensor:
        """The examples' sorted residuals by their predicted classes, each without its own group."""
        found = []
        for label in self.examples.labels.unique().tolist():
            members, _, inverse = self._basis(label)
            groups = self.examples.groups[members]
            if len(groups.unique()) > 1:
                # The inverse of a group's block is the covariance that the other examples leave within that group.
                own = torch.linalg.inv(inverse * (groups[:, None] == groups)).diagonal() - RESIDUAL_REG
                mistaken = members[is_mistaken := predicted[members] != label]
                own[is_mistaken] = self.residuals(self.examples.features[mistaken].views, predicted[mistaken])
                found.append(own)
        return torch.cat([torch.zeros(0, dtype=torch.float64), *found]).sort().values


def rank_among(residuals: Tensor, usual: Tensor) -> Tensor:
    """The share of the sorted ``usual`` residuals that lie below each, interpolated between them.

    Some models' residuals are all small, so 1 is reached a little past the largest, by a measure of their own spread.
    """
    largest = float(usual[-1])
    end = min(1, largest + max(largest - float(usual.median()), 0.1 * largest))
    steps = np.linspace(0, 1, len(usual) + 2)
    return torch.from_numpy(np.interp(residuals.numpy(), [0, *usual.tolist(), end], steps))
