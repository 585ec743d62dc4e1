"""The default method: a row is rebuilt from all the examples, and takes on their classes by the same weights."""

import math
from collections.abc import Iterator
from functools import cached_property

import torch
from torch import Tensor

from .examples import balanced_weights
from .features import Views, gram, row_batches
from .ridge import KernelRidge, PrimalRidge, Ridge
from .scorer import Scorer

# A curved kernel costs the cube of the examples, so its curvature fades to none as they near this number.
MOST_FOR_CURVATURE = 5000
_MOST_CURVATURE = 4  # It levels off toward this, so that the kernel's values stay within a few orders of magnitude.


def curved(cosines: Tensor, curvature: Tensor) -> Tensor:
    """The exponential kernel, which gives near examples more say. As the curvature nears 0, it becomes the cosine."""
    return (curvature * cosines).expm1() / curvature if curvature else cosines


class KernelScorer(Scorer):
    """Kernel ridge regression on the scaled views.

    Besides the scaling, its tensors are the kernel's ``curvature``, the ridge's ``penalty``, the ``values`` that
    each example adds to the scores for a unit of weight, and the ``coefficients`` that follow from those.

    Attributes:
        precision: That in which new rows are compared with the examples. float32 takes half the time.
    """

    precision = torch.float64

    def fit(self) -> None:
        self.fit_scaler()
        self.tensors["curvature"] = self._curvature()
        self.tensors["penalty"] = self.penalty()
        self.tensors["values"] = self.values()
        self._keep_coefficients()

    def weigh_examples(self, factors: Tensor) -> None:
        """Multiply what each example adds to the scores by its factor."""
        self.tensors["values"] = self.tensors["values"] * factors[:, None]
        self._ridge.set_targets(self.tensors["values"])
        self._keep_coefficients()

    def _keep_coefficients(self) -> None:
        coefficients = self._ridge.coefficients
        if isinstance(self._ridge, KernelRidge) and not self.tensors["curvature"]:
            coefficients = self.rows.T @ coefficients  # Without curvature, a prediction needs no example.
        self.tensors["coefficients"] = coefficients
        vars(self).pop("_in_precision", None)

    def _curvature(self) -> Tensor:
        """Many examples can afford a kernel that is more local."""
        hyperparameters = self.start.hyperparameters
        amount = self.examples.sizes.new_tensor(len(self.examples.sizes) * self.examples.shots)
        curvature = hyperparameters.curvature * amount**hyperparameters.curvature_power
        fading = max(0.0, 1 - (len(self.examples) / MOST_FOR_CURVATURE) ** 8)
        return fading * curvature / (1 + curvature / _MOST_CURVATURE)

    def penalty(self) -> Tensor:
        hyperparameters = self.start.hyperparameters
        penalty = hyperparameters.tag_penalty if self.examples.kind.is_multilabel else hyperparameters.penalty
        return penalty * self.examples.sizes.new_tensor(self.examples.shots) ** hyperparameters.penalty_power

    @property
    def _relative_sizes(self) -> Tensor:
        return (self.examples.sizes + 1) / (self.examples.shots + 1)

    def values(self) -> Tensor:
        """The targets, in which a small class's examples each count more.

        A tag has no rival, so an example teaches only what its tag's share and its label words do not already say.
        """
        hyperparameters = self.start.hyperparameters
        targets = self.examples.kind.shared(self.examples.soft_targets)
        if not self.examples.kind.is_multilabel:
            # The gain is that of a row's own class, or a few stray votes for a small class would outweigh its examples.
            return targets * (self.examples.targets @ self._relative_sizes**-hyperparameters.size_gain)[:, None]
        surprises = (targets - targets.mean(dim=0)) * self._relative_sizes**-hyperparameters.tag_size_gain
        return surprises - hyperparameters.tag_overlap * self.start.zero_shot_term

    def bias(self) -> Tensor:
        hyperparameters = self.start.hyperparameters
        if self.examples.kind.is_multilabel:
            typical_odds = (self.examples.shots + 1) / (len(self.examples) - self.examples.shots + 1)
            return (
                hyperparameters.tag_bias * math.log(typical_odds)
                - hyperparameters.tag_size_bias * self._relative_sizes.log()
            )
        return -hyperparameters.size_bias * self._relative_sizes.log()

    def logit_scale_gain(self) -> Tensor:
        """How many times sharper the logits start than for classes of one size, whose scores vary more."""
        sizes = self.examples.labels.bincount().double()
        mean_over_shots = (sizes.mean() / sizes).log().mean().exp()
        return mean_over_shots**self.start.hyperparameters.size_logit_scale

    def prepared(self, views: Views) -> Tensor:
        return self.scaled(views)

    def row_batches(self, views: Views) -> Iterator[Tensor]:
        """The prepared rows, a few at a time."""
        for rows in row_batches(len(views[0]), max(len(self.examples), len(self.tensors["centres"]))):
            yield self.prepared([view[rows] for view in views])

    @cached_property
    def rows(self) -> Tensor:
        """The prepared examples. They are filled in block by block, so that no second copy is ever held."""
        rows = torch.empty(len(self.examples), len(self.tensors["centres"]), dtype=torch.float64)
        start = 0
        for block in self.row_batches(self.examples.features.views):
            end = start + len(block)
            rows[start:end] = block
            start = end
        return rows

    def _kernel(self, queries: Tensor) -> Tensor:
        return curved(queries @ self.rows.T, self.tensors["curvature"])

    @cached_property
    def _ridge(self) -> Ridge:
        count, width = self.rows.shape
        if self.tensors["curvature"] or count <= width:
            kernel = curved(gram(self.rows), self.tensors["curvature"])
            return KernelRidge(kernel, self.tensors["values"], self.tensors["penalty"])
        return PrimalRidge(self.rows, self.tensors["values"], self.tensors["penalty"])

    def weights(self, queries: Tensor) -> Tensor:
        """(queries, examples): how much of each example goes into rebuilding each prepared query."""
        return self._ridge.weights(self._kernel(queries) if isinstance(self._ridge, KernelRidge) else queries)

    def score(self, queries: Tensor) -> Tensor:
        if not self.tensors["curvature"]:
            return queries @ self.tensors["coefficients"]
        rows, coefficients = self._in_precision
        return (curved(queries.to(rows) @ rows.T, self.tensors["curvature"]) @ coefficients).double()

    @cached_property
    def _in_precision(self) -> tuple[Tensor, Tensor]:
        return self.rows.to(self.precision), self.tensors["coefficients"].to(self.precision)

    def scores(self, views: Views) -> Tensor:
        return torch.cat([self.score(queries) for queries in self.row_batches(views)])

    def contributions(self, views: Views, signs: Tensor) -> Tensor | None:
        return self.weights(self.prepared(views)) * (signs @ self.tensors["values"].T)

    def held_out_scores(self) -> Tensor | None:
        return self._ridge.held_out(self.examples.folds, self._pulls())

    def _pulls(self) -> Tensor | None:
        """Each example's share in the centre, with its near copies, as far as that favours some classes.

        A held-out example is still part of the centre, which pushes the others away from it. Where the classes are
        of one size, that lowers all their scores alike. Otherwise it mostly lowers the large classes' scores for a
        small class's examples, which then look easier to tell apart than new rows are.
        """
        weights = balanced_weights(self.examples.labels)
        sizes = self.examples.labels.bincount().double()
        inequality = (1 - 1 / (sizes.mean() / sizes).mean()).clamp(min=0).sqrt()
        if not inequality:
            return None
        groups = self.examples.groups.unique(return_inverse=True)[1]
        own_kernel = curved(weights.new_ones(()), self.tensors["curvature"])
        return inequality * groups.bincount(weights)[groups] / own_kernel
