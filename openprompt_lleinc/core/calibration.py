"""Turning scores into probabilities that mean what they say."""

import math

import torch
from scipy.optimize import minimize_scalar
from scipy.stats import beta
from torch import Tensor

_RISK = 0.05  # The true precision above a threshold may be below the wanted one with this probability.


def default_sharpness(classes: int, word_weight: float) -> float:
    """The factor from scores on a 0-to-1 scale to logits, where there is nothing to fit one to.

    The constants approximate the best factors on tasks of 2 to 44 classes at one and four shots.
    """
    return (7 + 1.2 * math.log2(classes)) / (1 + 5 * word_weight)


def fit_sharpness(held_out: Tensor, labels: Tensor, default: float) -> float:
    """The inverse temperature under which held-out scores best explain the labels.

    A weak prior around the default keeps it finite when every example is right.
    """
    centre = math.log(default)

    def loss(log_sharpness: float) -> float:
        misfit = torch.nn.functional.cross_entropy(held_out * math.exp(log_sharpness), labels, reduction="sum")
        return float(misfit) + (log_sharpness - centre) ** 2

    return math.exp(minimize_scalar(loss, bounds=(centre - 5, centre + 5), options={"xatol": 1e-9}).x)


def threshold_for(precision: float, confidences: Tensor, is_right: Tensor) -> float:
    """The least confidence from which the held-out answers show this precision, or infinity if they never do.

    They show it if the lower end of their Clopper-Pearson interval reaches it.
    """
    confidences, order = confidences.sort(descending=True, stable=True)
    right, answered = is_right[order].cumsum(dim=0), torch.arange(1, len(order) + 1)
    bounds = torch.from_numpy(beta.ppf(_RISK, right.numpy(), (answered - right + 1).numpy()))
    shown = confidences[bounds >= precision]
    return float(shown[-1]) if len(shown) else math.inf
