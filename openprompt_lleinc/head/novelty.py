"""How unlike the examples a row is: what is left of it when it is rebuilt from one class's examples."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from .examples import Examples
from .features import Views
from .hyperparameters import Hyperparameters

MOST_EXAMPLES = 200  # A row is rebuilt from at most this many examples of a class, which bounds the cost.
_LEAST_RESIDUAL = 1e-9


class _Basis(NamedTuple):
    """A class's examples: their positions, their rows, and the inverse of those rows' penalised products."""

    members: Tensor
    rows: Tensor
    inverse: Tensor


class Reconstruction:
    """A row's residual is the least value of ridge's objective. It is 1 if no example helps to rebuild the row."""

    def __init__(self, examples: Examples, view_weights: Tensor, penalty: Tensor) -> None:
        self.examples = examples
        self.view_weights = view_weights
        self.penalty = penalty
        self._bases: dict[int, _Basis] = {}

    def _joined(self, views: Views) -> Tensor:
        """Rows of length 1. They are not centred, since what all the examples share is what a stranger lacks."""
        return torch.cat([normalize(view.double()) * weight**0.5 for view, weight in zip(views, self.view_weights)], 1)

    def _basis(self, label: int) -> _Basis:
        if label not in self._bases:
            order = self.examples.order
            members = order[self.examples.labels[order] == label]
            members = members[:: math.ceil(len(members) / MOST_EXAMPLES) or 1]
            rows = self._joined(self.examples.features[members].views)
            inverse = torch.linalg.inv(rows @ rows.T + self.penalty * torch.eye(len(rows), dtype=rows.dtype))
            self._bases[label] = _Basis(members, rows.float(), inverse)
        return self._bases[label]

    def residuals(self, views: Views, labels: Tensor) -> Tensor:
        """(rows,), each by the examples of its class in ``labels``. A class with none leaves 0."""
        residuals = torch.zeros(len(labels), dtype=torch.float64)
        for label in labels.unique().tolist():
            basis = self._basis(label)
            if len(basis.members):
                for rows in (labels == label).nonzero()[:, 0].split(MOST_EXAMPLES):
                    products = self._joined([view[rows] for view in views]) @ basis.rows.T.double()
                    residuals[rows] = 1 - (products @ basis.inverse * products).sum(dim=1)
        return residuals

    def likeness(self, views: Views, labels: Tensor) -> Tensor:
        """(rows,), each row's cosine to what its class rebuilds of it, plus that to the classes' mean direction."""
        means = [self._basis(label).rows.mean(dim=0) for label in self.examples.labels.unique().tolist()]
        direction = normalize(torch.stack(means).sum(dim=0).double(), dim=0)
        return (1 - self.residuals(views, labels)).clamp(min=0).sqrt() + self._joined(views) @ direction

    def held_out_residuals(self) -> tuple[Tensor, Tensor]:
        """The positions of the examples that their class can spare, and what each leaves without its group."""
        rows = [torch.zeros(0, dtype=torch.long)]
        residuals = [torch.zeros(0, dtype=torch.float64)]
        for label in self.examples.labels.unique().tolist():
            basis = self._basis(label)
            groups = self.examples.groups[basis.members]
            if len(groups.unique()) > 1:
                # The inverse of a group's block is the covariance that the other examples leave within that group.
                covariance = torch.linalg.inv(basis.inverse * (groups[:, None] == groups))
                rows.append(basis.members)
                residuals.append(covariance.diagonal() - self.penalty)
        return torch.cat(rows), torch.cat(residuals)


class Novelty(NamedTuple):
    """Ranks a row's residual among those of the held-out examples.

    Attributes:
        factors: For each class, what multiplies the odds of a residual, since small classes leave larger ones.
        usual: The held-out examples' residuals after those factors, in order. There are none until a class has two.
    """

    reconstruction: Reconstruction
    factors: Tensor
    usual: Tensor

    @classmethod
    def fit(
        cls, examples: Examples, held_out: Tensor, view_weights: Tensor, hyperparameters: Hyperparameters
    ) -> "Novelty":
        """``held_out`` has the examples' held-out logits, or no rows. Each is judged as the class that those favour."""
        ones = torch.ones(examples.kind.stratum_count(examples.targets.shape[1]), dtype=torch.float64)
        reconstruction = Reconstruction(examples, view_weights, ones.new_tensor(hyperparameters.novelty_penalty))
        rows, residuals = reconstruction.held_out_residuals()
        if not len(rows):
            return cls(reconstruction, ones, residuals)

        labels = examples.labels[rows]
        sizes = examples.labels.bincount(minlength=len(ones))
        class_excesses, row_excesses = _excesses(residuals.logit(_LEAST_RESIDUAL), labels, sizes, hyperparameters)
        factors = (-class_excesses).exp()
        usual = _rescaled(residuals, (-row_excesses).exp())

        favoured = examples.kind.strata(held_out[rows]) if len(held_out) else labels
        is_mistaken = (favoured != labels) & (sizes[favoured] > 0)
        as_favoured = reconstruction.residuals(examples.features[rows[is_mistaken]].views, favoured[is_mistaken])
        usual[is_mistaken] = _rescaled(as_favoured, factors[favoured[is_mistaken]])
        return cls(reconstruction, factors, usual.sort().values)

    def tensors(self) -> dict[str, Tensor]:
        return {
            "view_weights": self.reconstruction.view_weights,
            "penalty": self.reconstruction.penalty,
            "factors": self.factors,
            "usual": self.usual,
        }

    @classmethod
    def from_tensors(cls, tensors: dict[str, Tensor], examples: Examples) -> "Novelty":
        reconstruction = Reconstruction(examples, tensors["view_weights"], tensors["penalty"])
        return cls(reconstruction, tensors["factors"], tensors["usual"])

    def of(self, views: Views, logits: Tensor) -> Tensor:
        """(rows,), the share of held-out examples that are less strange. It is 0 where there are none to compare.

        A row is judged as the class that it resembles most, however common that class is.
        """
        if not len(self.usual):
            return torch.zeros(len(logits), dtype=torch.float64)
        labels = self.reconstruction.examples.kind.strata(logits)
        residuals = _rescaled(self.reconstruction.residuals(views, labels), self.factors[labels])
        # Some models' residuals are all small, so 1 is reached a little past the largest, by their own spread.
        largest = float(self.usual[-1])
        end = min(1, largest + max(largest - float(self.usual.median()), 0.1 * largest))
        shares = np.linspace(0, 1, len(self.usual) + 2)
        return torch.from_numpy(np.interp(residuals.numpy(), [0, *self.usual.tolist(), end], shares))


def _excesses(
    log_odds: Tensor, labels: Tensor, sizes: Tensor, hyperparameters: Hyperparameters
) -> tuple[Tensor, Tensor]:
    """How far each class's residuals lie above the overall mean; and the same for each row's class, without that row.

    A line in the logarithm of the classes' sizes gives a first guess, which a class's own residuals then correct.
    """
    log_sizes = sizes.clamp(1, MOST_EXAMPLES).double().log()
    log_sizes = log_sizes - log_sizes[labels].mean()
    excesses = log_odds - log_odds.mean()
    by_size = log_sizes * (log_sizes[labels] @ excesses) / (log_sizes[labels].square().sum() + 1)
    remainders = excesses - by_size[labels]
    totals = labels.bincount(remainders, minlength=len(sizes))
    counts = labels.bincount(minlength=len(sizes)) + hyperparameters.novelty_pooling
    return by_size + totals / counts, by_size[labels] + (totals[labels] - remainders) / (counts[labels] - 1)


def _rescaled(residuals: Tensor, factors: Tensor) -> Tensor:
    """The residuals with their odds multiplied by the factors, so that they stay between 0 and 1."""
    return residuals * factors / (residuals * factors + 1 - residuals)
