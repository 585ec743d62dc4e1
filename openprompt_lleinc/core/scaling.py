"""Putting views on one scale."""

import torch
from torch import Tensor

from .examples import Views, balanced_weights

# A few examples estimate a variance badly, so each is pulled toward the mean variance, as if this many
# further examples had shown it.
PRIOR_EXAMPLES = 4.0


class ViewScaler:
    """Centres and scales each feature on the examples, and joins the views at unit length.

    The inner product of two results is the mean of their views' cosines. Every class counts equally.
    """

    def __init__(self, views: Views, labels: Tensor) -> None:
        weights = balanced_weights(labels)
        self.centres = [weights @ view for view in views]
        self.scales = []
        for view, centre in zip(views, self.centres):
            variance = weights @ (view - centre).square()
            # Rounding leaves a constant view a tiny variance, which must not be blown up.
            floor = 1e-20 * centre.square().mean() + 1e-300
            self.scales.append((variance + variance.mean() * PRIOR_EXAMPLES / len(view) + floor).sqrt())

    def __call__(self, views: Views) -> Tensor:
        units = [
            torch.nn.functional.normalize((view - centre) / scale, dim=1, eps=1e-4)
            for view, centre, scale in zip(views, self.centres, self.scales)
        ]
        return torch.cat(units, dim=1) / len(units) ** 0.5
