"""Putting views on one scale."""

from collections.abc import Sequence

import torch
from torch import Tensor

from .examples import Views, balanced_weights

# A few examples estimate a variance badly, so each is pulled toward the mean variance, as if this many
# further examples had shown it.
PRIOR_EXAMPLES = 4.0


class ViewScaler:
    """Centres and scales each feature on the examples, and joins the views at unit length.

    The inner product of two results is the mean of their views' cosines, by ``weights`` if given. Every class
    counts equally.
    """

    def __init__(self, views: Views, labels: Tensor, weights: Sequence[float] | None = None) -> None:
        weights = weights or [1.0] * len(views)
        self.lengths = [(weight / sum(weights)) ** 0.5 for weight in weights]
        balance = balanced_weights(labels)
        self.centres = [balance @ view.double() for view in views]
        self.scales = []
        for view, centre in zip(views, self.centres):
            variance = balance @ (view - centre).square_()
            # Rounding leaves a constant view a tiny variance, which must not be blown up.
            floor = 1e-20 * centre.square().mean() + 1e-300
            self.scales.append((variance + variance.mean() * PRIOR_EXAMPLES / len(view) + floor).sqrt())

    def __call__(self, views: Views) -> Tensor:
        units = [
            torch.nn.functional.normalize((view - centre).div_(scale), dim=1, eps=1e-4) * length
            for view, centre, scale, length in zip(views, self.centres, self.scales, self.lengths)
        ]
        return torch.cat(units, dim=1)
