"""The kinds of target: one class, one level of a scale, or any number of tags. Each has its own arithmetic."""

import math
from dataclasses import dataclass
from itertools import compress
from typing import TypeVar

import torch
from torch import Tensor

Name = TypeVar("Name")
_NEIGHBOUR_WEIGHT = 0.6  # It falls with the square of the distance, as a Gaussian does.


def one_hot(labels: Tensor, classes: int = -1) -> Tensor:
    return torch.nn.functional.one_hot(labels, classes).double()


@dataclass(frozen=True)
class Nominal:
    """A text has one class, so the classes compete. Tensors are (rows, classes) or (classes,)."""

    is_multilabel = False

    def target(self, names: list[Name]) -> Name | list[Name]:
        """The classes that a text has, as users get them."""
        return names[0]

    def probabilities(self, logits: Tensor) -> Tensor:
        return logits.softmax(dim=1)

    def prior_logits(self, class_prior: Tensor) -> Tensor:
        """What turns logits for even classes into logits for this prior."""
        return class_prior.log()

    def size_logits(self, sizes: Tensor, rows: int) -> Tensor:
        """The same for the prior of so many rows, in which the classes have these sizes."""
        return sizes.log()

    def even_share(self, classes: int) -> float:
        return 1 / classes

    def normalised(self, shares: Tensor) -> Tensor:
        return shares / shares.sum()

    def centred(self, scores: Tensor) -> Tensor:
        """The scores without any part that changes no probability."""
        return scores - scores.mean(dim=1, keepdim=True)

    def preferred(self, preferences: Tensor) -> Tensor:
        return one_hot(preferences.argmax(dim=1), preferences.shape[1]).bool()

    def confidence(self, probabilities: Tensor, chosen: Tensor) -> Tensor:
        """(rows,), the probability of each prediction."""
        return probabilities[chosen]

    def margin(self, preferences: Tensor) -> Tensor:
        """(rows,), how far each prediction leads the nearest other."""
        first, second = preferences.topk(2, dim=1).values.T
        return first - second

    def rivals(self, logits: Tensor, has_class: Tensor) -> tuple[Tensor, Tensor]:
        """Each row's likeliest other target, and its own one's lead under the kindest of (priors, rows, classes)."""
        leads = (logits[:, has_class][:, :, None] - logits).amax(dim=0).masked_fill(has_class, torch.inf)
        return self.preferred(-leads), leads.amin(dim=1)

    def strata(self, scores: Tensor) -> Tensor:
        """(rows,), the numbers by which rows are balanced and held out."""
        return scores.argmax(dim=1)

    def stratum_count(self, classes: int) -> int:
        return classes

    def target_numbers(self, targets: Tensor) -> Tensor:
        """(rows,), a number that the rows with the same target share."""
        return targets.argmax(dim=1)

    def is_scored(self, sizes: Tensor) -> Tensor:
        """The classes that a method scores."""
        return sizes > 0

    def of_classes(self, kept: Tensor) -> "Nominal":
        return self

    def covariance(self, terms: Tensor, probabilities: Tensor, row_weights: Tensor) -> Tensor:
        """(terms, terms), that of the target's (terms, rows, classes) scores, summed over the rows."""
        products = torch.stack([torch.tensordot(terms, term * probabilities * row_weights, 2) for term in terms])
        means = torch.stack([(term * probabilities).sum(dim=1) for term in terms])
        return products - (means * row_weights.T) @ means.T

    def shared(self, targets: Tensor) -> Tensor:
        """What rows with these targets teach each class."""
        return targets


@dataclass(frozen=True)
class Ordinal(Nominal):
    """The classes are the levels of a scale. Each has a place on it, from 0, and a value that means are taken of."""

    places: tuple[int, ...]
    values: tuple[float, ...]

    def of_classes(self, kept: Tensor) -> "Ordinal":
        return Ordinal(tuple(compress(self.places, kept)), tuple(compress(self.values, kept)))

    def shared(self, targets: Tensor) -> Tensor:
        """A level teaches its neighbours too. The ends have fewer, so each weight is divided by both levels' totals.

        The result tells the levels apart as much in all as the targets do, so a scale of two levels shares nothing.
        """
        places = targets.new_tensor(self.places)
        weights = _NEIGHBOUR_WEIGHT ** (places[:, None] - places).square()
        totals = weights.sum(dim=0).sqrt()
        contrasts = self.centred(weights / totals / totals[:, None])
        gain = math.sqrt(len(places) - 1) / contrasts.norm() if len(places) > 1 else 0
        return targets @ (gain * contrasts + 1 / len(places))

    def expected(self, probabilities: Tensor) -> Tensor:
        return probabilities @ probabilities.new_tensor(self.values)


@dataclass(frozen=True)
class Tags:
    """Each tag is a choice between the texts that have it and the rest. The methods are as for ``Nominal``."""

    is_multilabel = True

    def target(self, names: list[Name]) -> Name | list[Name]:
        return names

    def probabilities(self, logits: Tensor) -> Tensor:
        return logits.sigmoid()

    def prior_logits(self, class_prior: Tensor) -> Tensor:
        return class_prior.logit()

    def size_logits(self, sizes: Tensor, rows: int) -> Tensor:
        return ((sizes + 0.5) / (rows + 1)).logit()

    def even_share(self, classes: int) -> float:
        return 0.5

    def normalised(self, shares: Tensor) -> Tensor:
        return shares

    def centred(self, scores: Tensor) -> Tensor:
        return scores

    def preferred(self, preferences: Tensor) -> Tensor:
        return preferences >= 0.5

    def confidence(self, probabilities: Tensor, chosen: Tensor) -> Tensor:
        """That of the least sure tag, whether it is given or not."""
        return probabilities.where(chosen, 1 - probabilities).amin(dim=1)

    def margin(self, preferences: Tensor) -> Tensor:
        return (2 * preferences - 1).abs().amin(dim=1)

    def rivals(self, logits: Tensor, has_class: Tensor) -> tuple[Tensor, Tensor]:
        leads = logits.where(has_class, -logits).amax(dim=0)
        return has_class ^ (leads < 0), leads.amin(dim=1)

    def strata(self, scores: Tensor) -> Tensor:
        """Tags do not divide the rows."""
        return torch.zeros(len(scores), dtype=torch.long)

    def stratum_count(self, classes: int) -> int:
        return 1

    def target_numbers(self, targets: Tensor) -> Tensor:
        return targets.unique(dim=0, return_inverse=True)[1] if len(targets) else self.strata(targets)

    def is_scored(self, sizes: Tensor) -> Tensor:
        return torch.ones_like(sizes, dtype=torch.bool)

    def of_classes(self, kept: Tensor) -> "Tags":
        return self

    def covariance(self, terms: Tensor, probabilities: Tensor, row_weights: Tensor) -> Tensor:
        variances = probabilities * (1 - probabilities)
        return torch.stack([torch.tensordot(terms, term * variances * row_weights, 2) for term in terms])

    def shared(self, targets: Tensor) -> Tensor:
        return targets


TargetKind = Nominal | Tags
NOMINAL = Nominal()
TAGS = Tags()
