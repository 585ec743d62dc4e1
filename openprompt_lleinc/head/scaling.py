"""Putting views on one scale, and how much each then counts."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize

from .examples import Examples, balanced_weights
from .features import Views, gram
from .hyperparameters import HYPERPARAMETERS, Hyperparameters


class ViewScaler(NamedTuple):
    """Standardises each feature, and joins the views so that an inner product is the mean of their cosines."""

    centres: Tensor
    scales: Tensor
    lengths: Tensor

    @classmethod
    def fit(
        cls,
        views: Views,
        labels: Tensor,
        weights: Tensor | None = None,
        hyperparameters: Hyperparameters = HYPERPARAMETERS,
    ) -> "ViewScaler":
        """Every class counts equally, and so does every view unless there are ``weights``."""
        shares = torch.ones(len(views), dtype=torch.float64) if weights is None else weights
        balance = balanced_weights(labels)
        centres = [balance @ view.double() for view in views]
        scales = []
        for view, centre in zip(views, centres):
            variance = balance @ (view - centre).square_()
            # Rounding leaves a constant view a tiny variance, which must not be blown up.
            floor = 1e-20 * centre.square().mean() + 1e-300
            # A few examples estimate a variance badly, so each is pulled toward the mean one.
            scales.append((variance + variance.mean() * hyperparameters.variance_prior / len(view) + floor).sqrt())
        return cls(torch.cat(centres), torch.cat(scales), (shares / shares.sum()).sqrt())

    def __call__(self, views: Views) -> Tensor:
        widths = [view.shape[1] for view in views]
        parts = zip(views, self.centres.split(widths), self.scales.split(widths), self.lengths)
        units = [normalize((view - centre).div_(scale), eps=1e-4) * length for view, centre, scale, length in parts]
        return torch.cat(units, dim=1)


def weigh_views(examples: Examples, view_models: Sequence[int], hyperparameters: Hyperparameters) -> Tensor:
    """(views,) weights that sum to 1. A view gains if it makes the examples of a class more alike than others.

    One model's views say much the same, so each of them starts with less. With few classes an example tells little
    about a view, so the weights stay nearer their start.
    """
    views = examples.features.views
    models = list(view_models) or [0] * len(views)
    counts = torch.tensor([models.count(model) for model in models], dtype=torch.float64)
    weights = counts.rsqrt()
    if len(views) > 1 and len(examples) > 1:
        row_weights = balanced_weights(examples.labels)
        alignments = counts.new_tensor([_alignment(view, examples, row_weights, hyperparameters) for view in views])
        chance = row_weights.square().sum()  # This is about the alignment that noise would show.
        power = hyperparameters.view_selection * math.log(examples.targets.shape[1]) ** 2
        weights = weights * (alignments.clamp(min=0) + chance) ** power
    return weights / weights.sum()


@torch.no_grad()
def _alignment(view: Tensor, examples: Examples, row_weights: Tensor, hyperparameters: Hyperparameters) -> float:
    """The correlation, over all pairs of different examples, of their cosine with the product of their targets.

    Each sum over the pairs is taken over all of them, and an example's pair with itself is then taken off.
    """
    rows = ViewScaler.fit([view], examples.labels, hyperparameters=hyperparameters)([view])
    targets = examples.targets - row_weights @ examples.targets
    self_weights = row_weights.square()
    self_cosines = rows.square().sum(dim=1)
    self_products = targets.square().sum(dim=1)
    total = 1 - self_weights.sum()

    mean_cosine = ((row_weights @ rows).square().sum() - self_weights @ self_cosines) / total
    mean_product = -(self_weights @ self_products) / total
    cross = (rows.T @ (row_weights[:, None] * targets)).square().sum()
    covariance = (cross - self_weights @ (self_cosines * self_products)) / total - mean_cosine * mean_product

    rows *= row_weights.sqrt()[:, None]
    products = gram(rows if len(rows) < rows.shape[1] else rows.T)
    cosine_variance = (products.square().sum() - self_weights @ self_cosines.square()) / total - mean_cosine**2
    product_variance = (row_weights @ targets.square()).square().sum()  # This takes the classes as uncorrelated.
    return float(covariance / (cosine_variance * product_variance).clamp(min=1e-12).sqrt())
