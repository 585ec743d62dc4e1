"""The two ways to write a point as a weighted sum of examples: from a few neighbours, or from all."""

from collections.abc import Iterator

import torch
from torch import Tensor

_BLOCK = 2**21  # numbers in the largest temporary array
_ROWS = 128  # enough for a fast matrix product, and few enough to stay in the processor's cache
_MOST_TABULATED = 4096  # examples whose inner products are all kept


def blocks(rows: int, numbers_per_row: int) -> Iterator[slice]:
    """Slices of the rows, small enough to keep memory bounded."""
    size = max(1, min(_ROWS, _BLOCK // numbers_per_row))
    return (slice(start, start + size) for start in range(0, rows, size))


class LocalNeighbourhood:
    """Rebuilds a point from its nearest examples, by weights that sum to one (formulas 3-5 and 9).

    Args:
        examples: (examples, width), near the origin.
        count: How many neighbours to use.
        reg: The share of the local Gram matrix's trace that is added to its diagonal.
    """

    def __init__(self, examples: Tensor, count: int, reg: float) -> None:
        self._examples, self._count, self._reg = examples, count, reg
        self._lengths = examples.square().sum(dim=1)
        self._products = examples @ examples.T if len(examples) <= _MOST_TABULATED else None

    def weights(self, queries: Tensor, own: Tensor | None = None) -> Tensor:
        """(queries, examples), zero outside each query's neighbours, which exclude the query's ``own`` index."""
        count, width = self._count, self._examples.shape[1]
        parts = blocks(len(queries), max(len(self._examples), count * max(count, width)))
        return torch.cat([self._solve(queries[rows], None if own is None else own[rows]) for rows in parts])

    def _solve(self, queries: Tensor, own: Tensor | None) -> Tensor:
        products, squares = queries @ self._examples.T, queries.square().sum(dim=1)
        distances = torch.add(self._lengths, products.detach(), alpha=-2)
        if own is not None:
            distances.scatter_(1, own[:, None], torch.inf)
        nearest = distances.topk(self._count, largest=False).indices
        if self._products is None:
            among = (neighbours := self._examples[nearest]) @ neighbours.mT
        else:
            among = self._products[nearest[:, :, None], nearest[:, None]]
        across = products.gather(1, nearest)
        gram = among - across[:, :, None] - across[:, None] + squares[:, None, None]
        trace = gram.diagonal(dim1=1, dim2=2).sum(dim=1)
        # Neighbours that all coincide with the query leave only rounding errors, and share equally.
        apart = trace > 1e-10 * squares
        gram = gram * apart[:, None, None] + torch.where(apart, self._reg * trace, 1.0)[:, None, None] * torch.eye(
            self._count
        )
        solved = torch.linalg.solve(gram, gram.new_ones(len(gram), self._count, 1))[..., 0]
        return torch.zeros_like(distances).scatter_(1, nearest, solved / solved.sum(1, keepdim=True))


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

    def map(self, rows: Tensor) -> Tensor:
        """These rows of ``B``."""
        if self._dual:
            chosen = torch.nn.functional.one_hot(rows, len(self._examples)).to(self._examples)
            return self.directions(chosen.T).T
        return self._solve(self._examples[rows].T).T
