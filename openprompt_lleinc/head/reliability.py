"""How much a source of plain answers, such as a large language model, should count.

With some probability, its reliability, the source knows a text's class. Otherwise it answers as it does on average.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from .examples import Examples
from .hyperparameters import Hyperparameters

_RELIABILITIES = torch.linspace(0, 0.98, 50, dtype=torch.float64)


class Reliance(NamedTuple):
    """The mean ``reliability`` that the examples allow, and the mean logits for a unit of an answer's scores."""

    reliability: Tensor
    weight: Tensor


def reliance_on(examples: Examples, answers: Tensor, hyperparameters: Hyperparameters) -> Reliance:
    """``answers`` is (examples, classes)."""
    reliability = _RELIABILITIES
    posterior = (_log_prior(hyperparameters) + _log_likelihood(examples, answers)).softmax(dim=0)
    odds = reliability / (1 - reliability)
    # An answer moves a class's score by 1 and the others' by -1. A tag has no rival, so it takes both moves.
    moves = 1 if examples.kind.is_multilabel else 2
    log_ratios = (odds / examples.kind.even_share(answers.shape[1])).log1p() / moves
    return Reliance(posterior @ reliability, posterior @ log_ratios)


def _log_prior(hyperparameters: Hyperparameters) -> Tensor:
    """Most sources are good, in proportion to a power of their reliability, and some are useless."""
    density = _RELIABILITIES**hyperparameters.answer_power * (1 - _RELIABILITIES)
    useless = hyperparameters.answer_uselessness
    return ((1 - useless) * density / density.sum() + useless * (_RELIABILITIES == 0)).log()


def _log_likelihood(examples: Examples, answers: Tensor) -> Tensor:
    """For each reliability. Near copies count once, and a row without an answer does not count."""
    rows = examples.leaders[answers[examples.leaders].any(dim=1)]
    is_named = answers[rows] > 0
    is_true = examples.targets[rows] > 0
    usual = (is_named.sum(dim=0) + 1) / (len(rows) + 1 / examples.kind.even_share(answers.shape[1]))
    if examples.kind.is_multilabel:
        by_chance = usual.where(is_named, 1 - usual).flatten()
        is_right = (is_named == is_true).flatten()
    else:
        by_chance = (usual * is_named).sum(dim=1)
        is_right = (is_named & is_true).any(dim=1)
    reliability = _RELIABILITIES[:, None]
    return (reliability * is_right + (1 - reliability) * by_chance).log().sum(dim=1)
