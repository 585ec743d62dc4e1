"""The confidence from which held-out answers show a wanted precision."""

import math
from collections.abc import Mapping

import torch
from scipy.special import betainc
from torch import Tensor

from .decision import Choice

_RISK = 0.05  # The true precision above a threshold may be below the wanted one with this probability.


def threshold_for(precision: float, confidences: Tensor, is_right: Tensor, weights: Tensor) -> float:
    """The least confidence from which these answers show the precision, or infinity if they never do.

    They show it if the lower end of their Clopper-Pearson interval reaches it. Unequal ``weights`` count as
    fewer answers, by Kish's effective sample size.
    """
    confidences, order = confidences.sort(descending=True, stable=True)
    weights = weights[order]
    answered = weights.cumsum(dim=0)
    right = (weights * is_right[order]).cumsum(dim=0)
    count = torch.minimum(answered**2 / weights.square().cumsum(dim=0), answered)
    share_right = right / answered
    risks = betainc((count * share_right).numpy(), (count * (1 - share_right) + 1).numpy(), precision)
    shown = confidences[torch.from_numpy(risks <= _RISK) & (right > 0)]
    return float(shown[-1]) if len(shown) else math.inf


def pooled_thresholds(precision: float, held_out: Choice, targets: Tensor, weights: Tensor, mix: Tensor) -> Tensor:
    """(classes,), each class's threshold, by its own answers and those of classes that are about as common.

    Even classes so share all their evidence, while a common class's right answers cannot vouch for a rare one.
    """
    answered_shares = mix.expand_as(held_out.chosen)[held_out.chosen]
    is_right = held_out.is_right(targets)
    thresholds = torch.empty_like(mix)
    for share in mix.unique():
        likeness = (torch.minimum(answered_shares, share) / torch.maximum(answered_shares, share)) ** 2
        thresholds[mix == share] = threshold_for(precision, held_out.confidence, is_right, weights * likeness)
    return thresholds


def separate_thresholds(precisions: Mapping[int, float], held_out: Choice, targets: Tensor, weights: Tensor) -> Tensor:
    """(classes,), the threshold of each class or tag that has a precision, by its own answers alone. Others get 0."""
    thresholds = torch.zeros(targets.shape[1], dtype=torch.float64)
    for column, precision in precisions.items():
        rows = held_out.chosen[:, column]
        probabilities = held_out.probabilities[rows, column]
        thresholds[column] = threshold_for(precision, probabilities, targets[rows, column] > 0, weights[rows])
    return thresholds
