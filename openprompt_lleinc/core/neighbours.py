"""The two ways to write a point as a weighted sum of examples: from a few neighbours, or from all."""

from collections.abc import Iterator

import torch
from torch import Tensor

_BLOCK = 2**21  # numbers in the largest temporary array


def blocks(rows: int, numbers_per_row: int) -> Iterator[slice]:
    """Slices of the rows, small enough to keep memory bounded."""
    size = max(1, _BLOCK // numbers_per_row)
    return (slice(start, start + size) for start in range(0, rows, size))


def local_weights(queries: Tensor, examples: Tensor, count: int, reg: float, own: Tensor | None = None) -> Tensor:
    """The weights that rebuild each query from its nearest examples and sum to one (formulas 3-5 and 9).

    Args:
        queries: (queries, width).
        examples: (examples, width).
        count: How many neighbours to use.
        reg: The share of the local Gram matrix's trace that is added to its diagonal.
        own: For queries that are examples, their indices, so that none is its own neighbour.

    Returns:
        (queries, examples), zero outside each query's neighbours.
    """
    lengths = examples.square().sum(dim=1)
    weights = []
    for rows in blocks(len(queries), max(len(examples), count * max(count, examples.shape[1]))):
        distances = lengths - 2 * queries[rows].detach() @ examples.T
        if own is not None:
            distances.scatter_(1, own[rows, None], torch.inf)
        nearest = distances.topk(count, largest=False).indices
        offsets = examples[nearest] - queries[rows, None]
        gram = offsets @ offsets.mT
        trace = gram.diagonal(dim1=1, dim2=2).sum(dim=1)
        gram = gram + (reg * torch.where(trace > 0, trace, 1.0))[:, None, None] * torch.eye(count)
        solved = torch.linalg.solve(gram, gram.new_ones(len(gram), count, 1))[..., 0]
        weights.append(torch.zeros_like(distances).scatter(1, nearest, solved / solved.sum(1, keepdim=True)))
    return torch.cat(weights)


class WideNeighbourhood:
    """Rebuilds a point ``q`` from all the examples ``X``, by the weights that minimise ``|q - w X|^2 + reg |w|^2``.

    Those are ``B @ q`` for one (examples, width) matrix ``B``. The smaller of the dual and primal systems is solved.
    """

    def __init__(self, examples: Tensor, reg: float) -> None:
        self._examples, self._dual = examples, len(examples) <= examples.shape[1]
        gram = examples @ examples.T if self._dual else examples.T @ examples
        gram.diagonal().add_(reg)
        self._factors = torch.linalg.lu_factor(gram)

    def _solve(self, right: Tensor) -> Tensor:
        return torch.linalg.lu_solve(*self._factors, right)

    def weights(self, queries: Tensor) -> Tensor:
        """(queries, examples)."""
        if self._dual:
            return self._solve(self._examples @ queries.T).T
        return (self._examples @ self._solve(queries.T)).T

    def directions(self, targets: Tensor) -> Tensor:
        """``B.T @ targets``, which takes a query straight to its weighted sum of the (examples, any) targets."""
        return self._examples.T @ self._solve(targets) if self._dual else self._solve(self._examples.T @ targets)

    def map(self) -> Tensor:
        """``B`` itself."""
        return self._solve(self._examples) if self._dual else self._solve(self._examples.T).T
