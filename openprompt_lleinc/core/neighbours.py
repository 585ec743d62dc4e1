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


def wide_map(examples: Tensor, reg: float) -> Tensor:
    """The (examples, width) matrix ``B`` for which ``B @ q`` rebuilds ``q`` from all the examples.

    The weights ``w`` minimise ``|q - w X|^2 + reg |w|^2``. The smaller of the dual and primal systems is solved.
    """
    count, width = examples.shape
    if count <= width:
        return torch.linalg.solve(examples @ examples.T + reg * torch.eye(count, dtype=examples.dtype), examples)
    return torch.linalg.solve(examples.T @ examples + reg * torch.eye(width, dtype=examples.dtype), examples.T).T
