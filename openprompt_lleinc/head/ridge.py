"""Ridge regression with held-out predictions in closed form."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property

import torch
from torch import Tensor

from .features import gram

_ROWS_TOGETHER = 512  # Small folds are solved together, since each product reads a large matrix.


class Ridge(ABC):
    """Predicts (examples, outputs) ``targets``.

    Here the dual inverse is the inverse of the examples' kernel matrix with the penalty on its diagonal.

    Attributes:
        coefficients: (inputs, outputs). A row's predictions are its inputs times these.
    """

    def __init__(self, products: Tensor, targets: Tensor, penalty: Tensor | float) -> None:
        """``products`` is the Gram matrix. It is changed, since it may be too large to copy."""
        self._penalty = penalty
        products.diagonal().add_(penalty)
        self._factor = torch.linalg.cholesky(products)
        self.set_targets(targets)

    def set_targets(self, targets: Tensor) -> None:
        """Predict these targets from now on, which takes no new inverse."""
        self.targets = targets
        self.coefficients = self._solve(targets)

    @abstractmethod
    def _solve(self, targets: Tensor) -> Tensor:
        """The coefficients for these targets."""

    @abstractmethod
    def weights(self, inputs: Tensor) -> Tensor:
        """(rows, examples): a row's predictions are the examples' targets, summed with these weights."""

    @abstractmethod
    def _errors(self, members: Tensor) -> tuple[Tensor, Tensor]:
        """The held-out errors of the examples at these (folds, size) positions, and the dual inverse's diagonal there.

        The errors are (folds, size, outputs).
        """

    @abstractmethod
    def _dual_sums(self) -> Tensor:
        """(examples,), the dual inverse's row sums."""

    def held_out(self, folds: Tensor, pulls: Tensor | None = None) -> Tensor:
        """Each example's predictions from a fit without its fold, by the Woodbury identity. Fold -1 gets 0.

        Args:
            pulls: (examples,), the multiple of each example that centring took off all the others. Its predictions
                are then those that it would get without that, to first order.
        """
        predictions = torch.zeros_like(self.targets)
        sums = self._dual_sums()
        summed_coefficients = sums @ self.targets
        for members in _equal_folds(folds):
            errors, diagonal = self._errors(members)
            predictions[members] = self.targets[members] - errors
            if pulls is not None:
                # The fit makes up for as much of an example as the others can rebuild.
                shifts = pulls[members] * (1 / diagonal - self._penalty)
                predictions[members] += shifts[:, :, None] * (summed_coefficients - sums[members][:, None] @ errors)
        return predictions


def _equal_folds(folds: Tensor) -> Iterator[Tensor]:
    """The positions of every fold's members, as (folds, size) tensors of a few equally large folds."""
    members = folds.argsort(stable=True).split((folds + 1).bincount().tolist())[1:]
    for size in sorted(set(map(len, members)) - {0}):
        of_size = torch.stack([rows for rows in members if len(rows) == size])
        yield from of_size.split(max(1, _ROWS_TOGETHER // size))


class KernelRidge(Ridge):
    """The dual form, in which a row's inputs are its kernel values with the examples."""

    @cached_property
    def _inverse(self) -> Tensor:
        """It takes the factor's place, which is as large."""
        return torch.cholesky_inverse(vars(self).pop("_factor"))

    def _solve(self, targets: Tensor) -> Tensor:
        return self._inverse @ targets

    def weights(self, inputs: Tensor) -> Tensor:
        return inputs @ self._inverse

    def _errors(self, members: Tensor) -> tuple[Tensor, Tensor]:
        among_members = self._inverse[members[:, :, None], members[:, None, :]]
        return torch.linalg.solve(among_members, self.coefficients[members]), among_members.diagonal(dim1=1, dim2=2)

    def _dual_sums(self) -> Tensor:
        return self._inverse.sum(dim=1)


class PrimalRidge(Ridge):
    """The form for more examples than features, in which a row's inputs are its features."""

    def __init__(self, rows: Tensor, targets: Tensor, penalty: Tensor | float) -> None:
        self._rows = rows
        super().__init__(gram(rows.T), targets, penalty)

    def _solve(self, targets: Tensor) -> Tensor:
        return torch.cholesky_solve(self._rows.T @ targets, self._factor)

    def weights(self, inputs: Tensor) -> Tensor:
        return torch.cholesky_solve(inputs.T, self._factor).T @ self._rows.T

    def _errors(self, members: Tensor) -> tuple[Tensor, Tensor]:
        rows = self._rows[members]
        whitened = torch.linalg.solve_triangular(self._factor, rows.flatten(0, 1).T, upper=False).T.reshape(rows.shape)
        remainder = torch.eye(members.shape[1]) - whitened @ whitened.mT
        residuals = self.targets[members] - rows @ self.coefficients
        return torch.linalg.solve(remainder, residuals), remainder.diagonal(dim1=1, dim2=2) / self._penalty

    def _dual_sums(self) -> Tensor:
        return (1 - self._rows @ self._solve(self._rows.new_ones(len(self._rows), 1))[:, 0]) / self._penalty
