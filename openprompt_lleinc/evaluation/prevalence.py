"""Each class's share of some rows, from a labelled random sample of them and every row's probabilities.

This is prediction-powered inference with a fitted slope. The sample alone decides what is true. The probabilities
only correct for the luck of its draw, so the intervals hold under a poor classifier too.
"""

import math
from bisect import bisect_left
from typing import NamedTuple

import torch
from scipy.stats import hypergeom, norm
from torch import Tensor

from ..head.targets import TAGS, TargetKind

_RISK = 0.05
_SLOPE_PENALTY = 0.1  # Probabilities that hardly vary would get a steep slope by chance.
_Z = float(norm.ppf(1 - _RISK / 2))


class Shares(NamedTuple):
    """Each is (classes,).

    Attributes:
        low, high: The ends of the 95% interval.
        least, most: How far the share could move for other reasons than the luck of the draw, such as missing labels.
    """

    share: Tensor
    low: Tensor
    high: Tensor
    least: Tensor
    most: Tensor


class Stratum(NamedTuple):
    """Some ``rows``, their (classes,) mean probabilities, and their sample's (sampled, classes) scores and labels.

    Attributes:
        unlabelled: The scores of any further rows that were drawn, and that nobody labelled.
        weights: Those of the labelled rows and then of the unlabelled, over the mean weight of all the rows.
        design_effect: Kish's, which is the mean square of such weights over all the rows.
    """

    rows: int
    mean_probabilities: Tensor
    probabilities: Tensor
    targets: Tensor
    unlabelled: Tensor | None = None
    weights: Tensor | None = None
    design_effect: float = 1.0


def fitted_slope(strata: list[Stratum]) -> float:
    """How far the labels follow the probabilities. A rare class could not fit one of its own, so all share it."""
    probabilities = torch.cat([_centred(stratum.probabilities) for stratum in strata])
    targets = torch.cat([_centred(stratum.targets) for stratum in strata])
    return max(0.0, float((probabilities * targets).sum() / (probabilities.square().sum() + _SLOPE_PENALTY)))


def estimated_shares(stratum: Stratum, slope: float, kind: TargetKind) -> Shares:
    """Rows are not left unlabelled at random, so an interval spans from none of those having the class to all."""
    share, low, high = _shares_of_labelled(stratum, slope, kind)
    if stratum.unlabelled is None or not len(stratum.unlabelled):
        return Shares(share, low, high, share, share)
    probabilities = torch.cat([stratum.probabilities, stratum.unlabelled])
    (least, low, _), (most, _, high) = (
        _shares_of_labelled(
            stratum._replace(probabilities=probabilities, targets=torch.cat([stratum.targets, marks])), slope, TAGS
        )
        for marks in (torch.zeros_like(stratum.unlabelled), torch.ones_like(stratum.unlabelled))
    )
    return Shares(share, low.fmin(share), high.fmax(share), least.minimum(share), most.maximum(share))


def _shares_of_labelled(stratum: Stratum, slope: float, kind: TargetKind) -> tuple[Tensor, Tensor, Tensor]:
    """The interval is Wilson's, for the plain sample that would be as precise. Without a sample, the share is NaN."""
    sampled = len(stratum.targets)
    weights = stratum.targets.new_ones(sampled) if stratum.weights is None else stratum.weights[:sampled]
    plain = weights @ stratum.targets / weights.sum()
    if not weights.any():
        return plain, torch.zeros_like(plain), torch.ones_like(plain)
    if sampled == stratum.rows:
        return plain, plain, plain

    # What the sample has shown is certain, whatever the other rows hold.
    least = weights @ stratum.targets / stratum.rows
    most = least + (1 - weights.sum() / stratum.rows).clamp(min=0)
    residuals = stratum.targets - slope * stratum.probabilities
    mean_residual = weights @ residuals / weights.sum()
    share = kind.normalised((mean_residual + slope * stratum.mean_probabilities).clamp(least, most))
    # A sample may have missed the heaviest rows, so the design effect is at least that of all of them.
    size = sampled / max(stratum.design_effect, float(weights.square().mean() / weights.mean() ** 2))
    variation = size * plain * (1 - plain)
    unexplained = size * weights.square() @ (residuals - mean_residual).square() / weights.square().sum()
    # A class that the sample hardly has shows no gain, hence the 1 on both sides.
    effective_size = size * (variation + 1) / (unexplained + 1) / (1 - sampled / stratum.rows)
    pull = _Z**2 / effective_size
    centre = (share + pull / 2) / (1 + pull)
    radius = (pull * share * (1 - share) + pull**2 / 4).sqrt() / (1 + pull)
    low = (centre - radius).clamp(least, most).minimum(share)
    high = (centre + radius).clamp(least, most).maximum(share)
    # The probabilities alone cannot show that a class occurs at all.
    has_class, lacks_class = (weights @ marks > 0 for marks in (stratum.targets, 1 - stratum.targets))
    return share, low.where(has_class, least), high.where(lacks_class, most)


def estimated_mean(stratum: Stratum, slope: float, shares: Shares, values: Tensor, is_by_quota: bool) -> Shares:
    """The mean of a scale whose levels have these shares and values. Stretched from 0 to 1, a scale is like a class."""
    mean = (shares.share @ values)[None]
    start, length = values.min(), values.max() - values.min()
    if is_by_quota and len(stratum.targets) < stratum.rows:  # No variance holds, so only the shares' ends bound it.
        lowest = (start + shares.low @ (values - start))[None]
        highest = (start + length - shares.low @ (start + length - values))[None]
        return Shares(mean, lowest, highest, lowest, highest)
    stretched = ((values - start) / length).nan_to_num()[:, None]
    as_class = stratum._replace(
        mean_probabilities=stratum.mean_probabilities @ stretched,
        probabilities=stratum.probabilities @ stretched,
        targets=stratum.targets @ stretched,
        unlabelled=None if stratum.unlabelled is None else stratum.unlabelled @ stretched,
    )
    _, low, high, least, most = (start + length * own for own in estimated_shares(as_class, slope, TAGS))
    return Shares(mean, low.fmin(mean), high.fmax(mean), least.minimum(mean), most.maximum(mean))


def difference(first: Shares, second: Shares) -> tuple[Tensor, Tensor, Tensor]:
    """The first group's figures less the second's, and the ends of Newcombe's interval for that."""
    low = first.least - second.most - (first.least - first.low).hypot(second.high - second.most)
    high = first.most - second.least + (first.high - first.most).hypot(second.least - second.low)
    return first.share - second.share, low, high


def widened_for_quotas(stratum: Stratum, shares: Shares) -> Shares:
    """The intervals, so that they also hold if the sample took a set number of rows of each class.

    Such a sample still shows how a class's rows and the others are scored. A share is possible if it blends those two
    into the mean score of all rows, which is Fieller's interval for an adjusted count.
    """
    if len(stratum.targets) == stratum.rows:
        return shares
    candidates = torch.linspace(0, 1, 1001, dtype=torch.float64)[:, None]
    blend = variance = torch.zeros(())
    for share, marks in ((candidates, stratum.targets), (1 - candidates, 1 - stratum.targets)):
        count = marks.sum(dim=0)
        mean = (marks * stratum.probabilities).sum(dim=0) / count
        spread = (marks * (stratum.probabilities - mean).square()).sum(dim=0) / (count - 1)
        blend = blend + share * mean
        variance = variance + share**2 * spread / count
    misfits = ((blend - stratum.mean_probabilities).abs() / variance.sqrt()).nan_to_num(0.0)
    is_possible = misfits <= misfits.amin(dim=0) + _Z
    low = candidates.where(is_possible, 1).amin(dim=0).minimum(shares.low)
    high = candidates.where(is_possible, 0).amax(dim=0).maximum(shares.high)
    return Shares(shares.share, low, high, low, high)


def _centred(values: Tensor) -> Tensor:
    return values - values.mean(dim=0)


def labels_to_halve(sampled: int, rows: int) -> int:
    """How many more rows a sample needs for intervals that are half as wide."""
    return math.ceil(4 * sampled * rows / (rows + 3 * sampled)) - sampled


def most_remaining(rows: int, sampled: int, found: int) -> int:
    """The exact 95% bound on a class's rows outside a random sample in which so many were ``found``."""

    def is_ruled_out(remaining: int) -> bool:
        return bool(hypergeom.cdf(found, rows, found + remaining, sampled) <= _RISK)

    return bisect_left(range(rows - sampled + 1), True, key=is_ruled_out) - 1 if rows else 0
