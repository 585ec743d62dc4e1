"""Putting views on one scale."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize

from .examples import balanced_weights
from .features import Views

# A few examples estimate a variance badly, so each is pulled toward the mean variance, as if this many
# further examples had shown it.
PRIOR_EXAMPLES = 4.0


class ViewScaler(NamedTuple):
    """Standardises each feature, and joins the views so that an inner product is the mean of their cosines."""

    centres: Tensor
    scales: Tensor
    lengths: Tensor

    @classmethod
    def fit(cls, views: Views, labels: Tensor, weights: Sequence[float] | None = None) -> "ViewScaler":
        """Every class counts equally, and so does every view unless there are ``weights``."""
        shares = normalize(torch.tensor(weights or [1.0] * len(views), dtype=torch.float64), p=1, dim=0)
        balance = balanced_weights(labels)
        centres, scales = [balance @ view.double() for view in views], []
        for view, centre in zip(views, centres):
            variance = balance @ (view - centre).square_()
            # Rounding leaves a constant view a tiny variance, which must not be blown up.
            floor = 1e-20 * centre.square().mean() + 1e-300
            scales.append((variance + variance.mean() * PRIOR_EXAMPLES / len(view) + floor).sqrt())
        return cls(torch.cat(centres), torch.cat(scales), shares.sqrt())

    def __call__(self, views: Views) -> Tensor:
        widths = [view.shape[1] for view in views]
        parts = zip(views, self.centres.split(widths), self.scales.split(widths), self.lengths)
        units = [normalize((view - centre).div_(scale), eps=1e-4) * length for view, centre, scale, length in parts]
        return torch.cat(units, dim=1)
