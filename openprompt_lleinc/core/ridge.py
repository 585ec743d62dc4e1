"""Ridge regression on a matrix of targets, with held-out scores in closed form."""

import math
from abc import ABC, abstractmethod

import torch
from torch import Tensor

LINEAR_REG = 1.0  # This is a share of an example's squared length, which is 1.
EXPONENTIAL_REG = 0.1
_ROWS_TOGETHER = 256  # Small folds are handled together, since each product reads a large matrix.


def exponential_kernel(cosines: Tensor) -> Tensor:
    """A kernel that, like the cosine, is 0 for unrelated rows and 1 for equal ones, but favours near ones."""
    return cosines.expm1() / math.expm1(1)


class Ridge(ABC):
    """A query's scores are its inputs times ``coefficients``, times the :meth:`gains`."""

    coefficients: Tensor
    residuals: Tensor

    def __init__(self, gram: Tensor, targets: Tensor, reg: float) -> None:
        self.targets, self.reg = targets, reg
        gram.diagonal().add_(reg)
        self.inverse = torch.cholesky_inverse(torch.linalg.cholesky(gram, out=gram))

    @abstractmethod
    def influence(self, rows: Tensor) -> Tensor:
        """(inputs, rows): how the coefficients move with each of these examples' targets."""

    @abstractmethod
    def _unexplained(self, rows: Tensor, influence: Tensor) -> Tensor:
        """The identity less the hat matrix, among these examples."""

    @abstractmethod
    def _lengths(self, coefficients: Tensor) -> Tensor:
        """The length of each class's weight vector."""

    def gains(self, coefficients: Tensor) -> Tensor:
        """Factors that give the classes' weight vectors one length. A small class's is short, and would never win."""
        lengths = self._lengths(coefficients)
        return lengths.mean() / lengths.clamp(min=1e-9)

    def held_out(self, folds: Tensor, equalised: bool = True) -> Tensor:
        """Each example's scores from a fit without its fold, by the Woodbury identity. Fold -1 gets NaN.

        They are ``equalised`` by that fit's :meth:`gains`, unless this is false.
        """
        scores = torch.full_like(self.targets, torch.nan)
        members = folds.argsort(stable=True).split((folds + 1).bincount().tolist())[1:]
        together = max(1, _ROWS_TOGETHER // self.targets.shape[1])
        for start in range(0, len(members), together):
            some = members[start : start + together]
            for rows, influence in zip(some, self.influence(torch.cat(some)).split(list(map(len, some)), dim=1)):
                errors = torch.linalg.solve(self._unexplained(rows, influence), self.residuals[rows])
                gains = self.gains(self.coefficients - influence @ errors) if equalised else 1
                scores[rows] = (self.targets[rows] - errors) * gains
        return scores


class KernelRidge(Ridge):
    """The dual form, in which a row's inputs are its kernel values with the examples."""

    def __init__(self, kernel: Tensor, targets: Tensor, reg: float) -> None:
        super().__init__(kernel.clone(), targets, reg)
        self.coefficients = self.inverse @ targets
        self.residuals = reg * self.coefficients

    def influence(self, rows: Tensor) -> Tensor:
        return self.inverse[:, rows]

    def _unexplained(self, rows: Tensor, influence: Tensor) -> Tensor:
        return self.reg * influence[rows]

    def _lengths(self, coefficients: Tensor) -> Tensor:
        return (coefficients * (self.targets - self.reg * coefficients)).sum(dim=0).clamp(min=0).sqrt()


class PrimalRidge(Ridge):
    """The form for more examples than features, in which a row's inputs are its features."""

    def __init__(self, examples: Tensor, targets: Tensor, reg: float) -> None:
        super().__init__(examples.T @ examples, targets, reg)
        self.examples, self.coefficients = examples, self.inverse @ (examples.T @ targets)
        self.residuals = targets - examples @ self.coefficients

    def influence(self, rows: Tensor) -> Tensor:
        return (self.examples[rows] @ self.inverse).T

    def _unexplained(self, rows: Tensor, influence: Tensor) -> Tensor:
        return torch.eye(len(rows)) - self.examples[rows] @ influence

    def _lengths(self, coefficients: Tensor) -> Tensor:
        return coefficients.norm(dim=0)
