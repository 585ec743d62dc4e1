"""Ridge regression with held-out predictions in closed form."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

import torch
from torch import Tensor

_ROWS_TOGETHER = 512  # Small folds are solved together, since each product reads a large matrix.


class Ridge(ABC):
    """Predicts (examples, outputs) ``targets``.

    Attributes:
        coefficients: (inputs, outputs). A row's predictions are its inputs times these.
    """

    coefficients: Tensor

    def __init__(self, gram: Tensor, targets: Tensor, penalty: Tensor | float) -> None:
        """``gram`` is changed, since it may be too large to copy."""
        self.targets = targets
        gram.diagonal().add_(penalty)
        self._inverse = torch.cholesky_inverse(torch.linalg.cholesky(gram))

    @abstractmethod
    def weights(self, inputs: Tensor) -> Tensor:
        """(rows, examples): a row's predictions are the examples' targets, summed with these weights."""

    @abstractmethod
    def _errors(self, members: Tensor) -> Tensor:
        """(folds, size, outputs), the held-out errors of the examples at these (folds, size) positions."""

    def held_out(self, folds: Tensor) -> Tensor:
        """Each example's predictions from a fit without its fold, by the Woodbury identity. Fold -1 gets 0."""
        predictions = torch.zeros_like(self.targets)
        for members in _equal_folds(folds):
            predictions[members] = self.targets[members] - self._errors(members)
        return predictions


def _equal_folds(folds: Tensor) -> Iterator[Tensor]:
    """The positions of every fold's members, as (folds, size) tensors of a few equally large folds."""
    members = folds.argsort(stable=True).split((folds + 1).bincount().tolist())[1:]
    for size in sorted(set(map(len, members)) - {0}):
        of_size = torch.stack([rows for rows in members if len(rows) == size])
        yield from of_size.split(max(1, _ROWS_TOGETHER // size))


class KernelRidge(Ridge):
    """The dual form, in which a row's inputs are its kernel values with the examples."""

    def __init__(self, kernel: Tensor, targets: Tensor, penalty: Tensor | float) -> None:
        super().__init__(kernel, targets, penalty)
        self.coefficients = self._inverse @ targets

    def weights(self, inputs: Tensor) -> Tensor:
        return inputs @ self._inverse

    def _errors(self, members: Tensor) -> Tensor:
        among_members = self._inverse[members[:, :, None], members[:, None, :]]
        return torch.linalg.solve(among_members, self.coefficients[members])


class PrimalRidge(Ridge):
    """The form for more examples than features, in which a row's inputs are its features."""

    def __init__(self, rows: Tensor, targets: Tensor, penalty: Tensor | float) -> None:
        super().__init__(rows.T @ rows, targets, penalty)
        self._rows = rows
        self.coefficients = self._inverse @ (rows.T @ targets)

    def weights(self, inputs: Tensor) -> Tensor:
        return inputs @ self._inverse @ self._rows.T

    def _errors(self, members: Tensor) -> Tensor:
        rows = self._rows[members]
        leverage = rows @ self._inverse @ rows.mT
        residuals = self.targets[members] - rows @ self.coefficients
        return torch.linalg.solve(torch.eye(members.shape[1]) - leverage, residuals)
