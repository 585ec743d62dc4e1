"""LLE-INC: re-embed the examples, place each query among them, and score it."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import torch
from torch import Tensor

from .examples import Views, canonical_order, equal_lengths, folds_in_order, one_hot
from .manifold import embed
from .neighbours import LocalNeighbourhood, WideNeighbourhood, blocks
from .scaling import ViewScaler
from .scorer import Scorer
from .settings import ManifoldSettings
from .votes import vote

LOCAL_REG = 1e-3  # of the local trace, as in scikit-learn and the authors' code
WIDE_REG = 1.0  # of an example's squared length, which is 1
MOST_NEIGHBORS = 100  # when n_neighbors is unset; each row costs the cube of this
_SOLVED_TOGETHER = 256  # rows


class Reembedding(Scorer):
    """A fitted LLE-INC. Inside, the examples are in canonical order; results use the caller's."""

    def __init__(
        self, views: Views, labels: Tensor, settings: ManifoldSettings, weights: Sequence[float] | None = None
    ) -> None:
        settings.check(labels)
        self.settings = settings
        order = canonical_order(views[0], labels)
        self._restore = order.argsort()
        self._labels = labels[order]
        self._members = one_hot(self._labels)
        self._wide = settings.query_neighbors is None
        # The paper works on the vectors as they are. Centring changes none of its results, but spares digits.
        self._scaler = ViewScaler(views, labels, weights) if self._wide else None
        self._centre = torch.cat([view.mean(dim=0, dtype=torch.float64) for view in views])
        self._examples = self._centre.new_empty(len(labels), len(self._centre))
        for rows in blocks(*self._examples.shape):
            self._examples[rows] = self._prepare([view[order[rows]] for view in views])
        if settings.query_neighbors:
            self._local = LocalNeighbourhood(self._examples, settings.query_neighbors, settings.reg or LOCAL_REG)
        else:
            self._neighbourhood = WideNeighbourhood(self._examples, settings.reg or WIDE_REG)
            self._directions = self._neighbourhood.directions(self._targets)

    def _prepare(self, views: Views) -> Tensor:
        return self._scaler(views) if self._scaler else torch.cat(list(views), dim=1) - self._centre

    @cached_property
    def _embedding(self) -> Tensor:
        settings = self.settings
        groups = self._labels if settings.intra_class else torch.zeros_like(self._labels)
        n_components = settings.n_components or self._members.shape[1] - 1
        reg = LOCAL_REG if self._wide else settings.reg or LOCAL_REG
        return embed(self._examples, groups, settings.n_neighbors or MOST_NEIGHBORS, n_components, reg)

    @cached_property
    def _targets(self) -> Tensor:
        """The class indicators, as far as the re-embedded space can express them."""
        n_components = self.settings.n_components or torch.inf
        if self.settings.intra_class and n_components >= self._members.shape[1] - 1:
            return self._members
        return self._embedding @ (self._embedding.T @ self._members) + self._members.mean(dim=0)

    @property
    def embedding(self) -> Tensor:
        """The examples' coordinates, (examples, n_components), with orthonormal columns."""
        return self._embedding[self._restore]

    def _blocks(self, views: Views) -> Iterator[Tensor]:
        for rows in blocks(len(views[0]), max(self._examples.shape)):
            yield self._prepare([view[rows] for view in views])

    def _weights(self, queries: Tensor) -> Tensor:
        return (self._neighbourhood if self._wide else self._local).weights(queries)

    def transform(self, views: Views) -> Tensor:
        """The rows' coordinates, (rows, n_components), by formula 10."""
        return torch.cat([self._weights(queries) @ self._embedding for queries in self._blocks(views)])

    def scores(self, views: Views) -> Tensor:
        return torch.cat([self._score(queries) for queries in self._blocks(views)])

    def _score(self, queries: Tensor) -> Tensor:
        if n_votes := self.settings.n_votes:
            # With the constraint a class's examples gather in one spot, so a class with fewer examples than
            # there are votes could never win unless its votes count against its size.
            seats = self._members.sum(dim=0).clamp(min=0 if self.settings.intra_class else n_votes, max=n_votes)
            return vote(self._weights(queries) @ self._embedding, self._embedding, self._labels, n_votes, seats)
        if self._wide:
            return queries @ self._directions * equal_lengths(self._directions.norm(dim=0))
        return self._weights(queries) @ self._targets

    def contributions(self, views: Views) -> Tensor:
        """With the default settings only."""
        gains = equal_lengths(self._directions.norm(dim=0))[self._labels]
        return (self._weights(self._prepare(views)) * gains)[:, self._restore]

    def own_logits(self, scores: Tensor) -> Tensor | None:
        return scores.clamp(min=1e-9).log() if self.settings.n_votes else None

    def held_out_scores(self) -> Tensor | None:
        """Closed form, by the Woodbury identity. One row of every class leaves together."""
        if not self._wide or self.settings.n_votes or self._targets is not self._members:
            return None
        scores = torch.full_like(self._members, torch.nan)
        residuals = self._members - self._examples @ self._directions
        for rows, maps in self._folds():
            examples = self._examples[rows]
            errors = torch.linalg.solve(torch.eye(len(rows)) - examples @ maps.T, residuals[rows])
            directions = self._directions - maps.T @ errors
            scores[rows] = examples @ directions * equal_lengths(directions.norm(dim=0))
        return scores[self._restore]

    def _folds(self) -> Iterator[tuple[Tensor, Tensor]]:
        """Each fold's rows and their maps. Small folds are solved together, since each solve reads a large matrix."""
        folds = folds_in_order(self._labels)
        each = folds.argsort(stable=True).split((folds + 1).bincount().tolist())[1:]
        together = max(1, _SOLVED_TOGETHER // self._members.shape[1])
        for start in range(0, len(each), together):
            some = each[start : start + together]
            yield from zip(some, self._neighbourhood.map(torch.cat(some)).split(list(map(len, some))))
