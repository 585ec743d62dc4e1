"""LLE-INC: re-embed the examples, place each query among them, and score it."""

from collections.abc import Iterator
from functools import cached_property

import torch
from torch import Tensor

from .features import Views
from .manifold import embed
from .neighbours import LocalNeighbourhood, blocks
from .ridge import EXPONENTIAL_REG, LINEAR_REG, KernelRidge, PrimalRidge, Ridge, exponential_kernel
from .scorer import Scorer
from .settings import ManifoldSettings
from .votes import vote

LOCAL_REG = 1e-3  # This is a share of the local trace, as in scikit-learn and the authors' code.
MOST_NEIGHBORS = 100  # This bounds an unset n_neighbors, since each row costs the cube of it.


class Reembedding(Scorer, name="lleinc"):
    """A query is rebuilt from ``query_neighbors`` examples, or else from all of them, which is ridge regression.

    Settings that ask for more than the examples allow are lowered.
    """

    @cached_property
    def settings(self) -> ManifoldSettings:
        return (self.options or ManifoldSettings()).within(self.examples.labels)

    @cached_property
    def _sums_by_class(self) -> bool:
        """Whether a class scores the sum of its examples' ridge weights, as it does by default."""
        return self._spans_classes and not (self.settings.query_neighbors or self.settings.n_votes)

    @cached_property
    def _spans_classes(self) -> bool:
        enough = (self.settings.n_components or torch.inf) >= self.examples.targets.shape[1] - 1
        return self.settings.intra_class and enough

    @cached_property
    def _is_exponential(self) -> bool:
        """The recipe chose its kernel for the default scores, so settings that give other scores stay linear."""
        return self.recipe.exponential and self._sums_by_class and self.settings.reg in (None, LINEAR_REG)

    def fit(self) -> None:
        if self.settings.query_neighbors:
            # The paper works on the vectors as they are. Centring changes none of its results, but spares digits.
            views = self.examples.features.views
            self.tensors["centres"] = torch.cat([view.mean(dim=0, dtype=torch.float64) for view in views])
            return
        self.fit_scaler()
        coefficients = self._ridge.coefficients
        self.tensors["gains"] = self._ridge.gains(coefficients)
        is_linear_dual = isinstance(self._ridge, KernelRidge) and not self._is_exponential
        self.tensors["coefficients"] = self._rows.T @ coefficients if is_linear_dual else coefficients

    def _blocks(self, views: Views) -> Iterator[Tensor]:
        for rows in blocks(len(views[0]), max(len(self.examples.targets), len(self.tensors["centres"]))):
            own = [view[rows] for view in views]
            yield torch.cat(own, dim=1) - self.tensors["centres"] if self.settings.query_neighbors else self.scaled(own)

    @cached_property
    def _rows(self) -> Tensor:
        """The scaled examples. They are filled in block by block, so that no second copy is ever held."""
        rows, start = self.tensors["centres"].new_empty(len(self.examples.targets), len(self.tensors["centres"])), 0
        for block in self._blocks(self.examples.features.views):
            rows[start : (start := start + len(block))] = block
        return rows

    def _kernel(self, queries: Tensor) -> Tensor:
        return exponential_kernel(queries @ self._rows.T) if self._is_exponential else queries @ self._rows.T

    @cached_property
    def _ridge(self) -> Ridge:
        reg = EXPONENTIAL_REG if self._is_exponential else self.settings.reg or LINEAR_REG
        if self._is_exponential or len(self._rows) <= self._rows.shape[1]:
            return KernelRidge(self._kernel(self._rows), self._targets, reg)
        return PrimalRidge(self._rows, self._targets, reg)

    @cached_property
    def _neighbourhood(self) -> LocalNeighbourhood:
        count, reg = self.settings.query_neighbors or 0, self.settings.reg or LOCAL_REG
        return LocalNeighbourhood(self._rows[self.examples.order], count, reg)

    def _weights(self, queries: Tensor) -> Tensor:
        """(queries, examples): how much of each example goes into rebuilding each query."""
        if self.settings.query_neighbors:
            weights = self._neighbourhood.weights(queries)
            return torch.empty_like(weights).index_copy_(1, self.examples.order, weights)
        if isinstance(self._ridge, KernelRidge):
            return self._kernel(queries) @ self._ridge.inverse
        return queries @ self._ridge.inverse @ self._rows.T

    @cached_property
    def embedding(self) -> Tensor:
        """The examples' coordinates, (examples, n_components), with orthonormal columns."""
        settings, order = self.settings, self.examples.order
        groups = self.examples.labels[order] * settings.intra_class
        n_components = settings.n_components or self.examples.targets.shape[1] - 1
        reg = settings.reg if settings.query_neighbors and settings.reg else LOCAL_REG
        n_neighbors = settings.n_neighbors or MOST_NEIGHBORS
        return embed(self._rows[order], groups, n_neighbors, n_components, reg)[order.argsort()]

    @cached_property
    def _targets(self) -> Tensor:
        """The targets, as far as the re-embedded space can express them."""
        targets = self.examples.targets
        return targets if self._spans_classes else self.embedding @ (self.embedding.T @ targets) + targets.mean(dim=0)

    def transform(self, views: Views) -> Tensor:
        """The rows' coordinates, (rows, n_components), by formula 10."""
        return torch.cat([self._weights(queries) @ self.embedding for queries in self._blocks(views)])

    def scores(self, views: Views) -> Tensor:
        return torch.cat([self._score(queries) for queries in self._blocks(views)])

    def _score(self, queries: Tensor) -> Tensor:
        if n_votes := self.settings.n_votes:
            # With the constraint a class's examples gather in one spot, so a class with fewer examples than
            # there are votes could never win unless its votes count against its size.
            seats = self.examples.targets.sum(dim=0).clamp(min=0 if self.settings.intra_class else n_votes, max=n_votes)
            return vote(self._weights(queries) @ self.embedding, self.embedding, self.examples.labels, n_votes, seats)
        if self.settings.query_neighbors:
            return self._weights(queries) @ self._targets
        inputs = self._kernel(queries) if self._is_exponential else queries
        return inputs @ self.tensors["coefficients"] * self.tensors["gains"]

    def contributions(self, views: Views) -> Tensor | None:
        if not self._sums_by_class:
            return None
        return self._weights(self.scaled(views)) * self.tensors["gains"][self.examples.labels]

    def own_logits(self, scores: Tensor) -> Tensor | None:
        return scores.clamp(min=1e-9).log() if self.settings.n_votes else None

    def held_out_scores(self) -> Tensor | None:
        return self._ridge.held_out(self.examples.folds) if self._sums_by_class else None
