"""The re-embedding of the examples (formulas 6-8), with one fixed choice wherever the paper leaves many."""

import torch
from torch import Tensor

from ..targets import one_hot
from .neighbours import LocalNeighbourhood


def embed(examples: Tensor, groups: Tensor, n_neighbors: int, n_components: int, reg: float) -> Tensor:
    """The bottom eigenvectors of ``M = (I - W)'(I - W)`` but the constant one, as (examples, n_components).

    Neighbours come from a row's own group: its class, or one group for plain LLE. So ``M`` is block
    diagonal and its null space holds the groups' indicators. That part is built directly, and the rest is
    solved block by block.

    Args:
        examples: (examples, width), centred, in canonical order.
        groups: (examples,) group indices.
        n_neighbors: Neighbours for each row; a smaller group uses all that it has.
        n_components: How many vectors to return.
        reg: See :class:`LocalNeighbourhood`.
    """
    indicators = one_hot(groups)
    first_rows = indicators.argmax(dim=0)
    indicators = indicators[:, first_rows.argsort()]
    sizes = indicators.sum(dim=0).sqrt()
    basis = _principal(indicators / sizes @ _complement(sizes), examples)
    if n_components > basis.shape[1]:
        members = [column.nonzero()[:, 0] for column in indicators.T]
        within = _within_groups(examples, members, n_neighbors, n_components - basis.shape[1], reg)
        basis = torch.cat([basis, within], dim=1)
    return _fix_signs(basis[:, :n_components])


def _within_groups(examples: Tensor, members: list[Tensor], n_neighbors: int, count: int, reg: float) -> Tensor:
    """At least ``count`` eigenvectors that sum to zero in every group, by rising eigenvalue."""
    candidates: list[tuple[float, Tensor, Tensor]] = []
    for rows in members:
        size = len(rows)
        if size == 1:
            continue
        points = examples[rows] - examples[rows].mean(dim=0)
        weights = LocalNeighbourhood(points, min(n_neighbors, size - 1), reg).weights(points, selves=torch.arange(size))
        centred = _complement(points.new_ones(size))
        # The singular values of I - W resolve small eigenvalues of M that forming M would round away.
        _, values, vectors = torch.linalg.svd(centred - weights @ centred, full_matrices=False)
        candidates += [(value, rows, vector) for value, vector in zip(values.tolist(), vectors @ centred.T)]
    candidates.sort(key=lambda candidate: candidate[0])

    spaces: list[list[Tensor]] = []
    previous = -1.0
    for index, (value, rows, vector) in enumerate(candidates):
        if value - previous > 1e-10:
            if index >= count:
                break
            spaces.append([])
        spaces[-1].append(examples.new_zeros(len(examples)).index_copy(0, rows, vector))
        previous = value
    return torch.cat([_principal(torch.stack(space, dim=1), examples) for space in spaces], dim=1)


def _complement(vector: Tensor) -> Tensor:
    """Orthonormal columns that span everything perpendicular to the vector."""
    return torch.linalg.qr(vector[:, None], mode="complete").Q[:, 1:]


def _principal(basis: Tensor, examples: Tensor) -> Tensor:
    """Turn an eigenspace's arbitrary basis so that its columns explain ever less of the examples' variance."""
    explained = basis.T @ examples
    gram = explained @ explained.T
    # Where the variances tie too, as with fewer features than classes, the order of the rows decides.
    position = torch.arange(1, len(basis) + 1, dtype=basis.dtype).sqrt() / len(basis) ** 0.5
    gram = gram + 1e-8 * (gram.trace() or 1.0) * (basis.T * position) @ basis
    return basis @ torch.linalg.eigh(gram).eigenvectors.flip(1)


def _fix_signs(basis: Tensor) -> Tensor:
    first_large = (basis.abs() > 0.3 * basis.abs().amax(dim=0)).byte().argmax(dim=0)
    return basis * basis.gather(0, first_large[None]).sign()
