"""Putting the scores of different sources on one scale, so that they can be added."""

import torch
from torch import Tensor

from .examples import balanced_weights

WORD_WEIGHT = 0.4


def check_scaling(scaling: str, classes: int) -> None:
    if scaling not in ("fit", "row"):
        raise ValueError(f"scaling must be 'fit' or 'row', not {scaling!r}.")
    if scaling == "row" and classes < 3:
        raise ValueError(
            "scaling='row' needs three classes or more: with two, it turns every disagreement into a tie. "
            "Use scaling='fit'."
        )


def standardise_rows(scores: Tensor) -> Tensor:
    """The ProtoVerb paper's rule: each row less its mean, over its standard deviation."""
    return _centre_rows(scores) / scores.std(dim=1, keepdim=True).clamp(min=1e-12)


def _centre_rows(scores: Tensor) -> Tensor:
    return scores - scores.mean(dim=1, keepdim=True)


class ScoreScale:
    """Standardises a source's scores by what it said of the examples.

    Args:
        scores: (examples, classes).
        labels: (examples,).
        centre: Whether to remove the source's bias toward each class, as label words need.
    """

    def __init__(self, scores: Tensor, labels: Tensor, centre: bool = True) -> None:
        weights, scores = balanced_weights(labels), _centre_rows(scores)
        self.bias = weights @ scores * centre
        spread = float(weights @ (scores - self.bias).square().mean(dim=1)) ** 0.5
        # A source that says the same of every example says nothing.
        self.gain = 1 / spread if spread > 1e-6 else 0.0

    def __call__(self, scores: Tensor) -> Tensor:
        return (_centre_rows(scores) - self.bias) * self.gain


class WordScale:
    """Standardises label words' scores, which may come from several models, into one (rows, classes) tensor.

    Args:
        words: (examples, sources * classes). A source counts by the square of its fit to the labels.
        labels: (examples,).

    Attributes:
        weight: The result's weight beside LLE-INC: less for words that fit badly, and for many examples.
    """

    def __init__(self, words: Tensor, labels: Tensor) -> None:
        self._classes = int(labels.max()) + 1
        sources = words.split(self._classes, dim=1)
        self._scales = [ScoreScale(source, labels) for source in sources]
        fits = [_correlation(scale(source), labels) ** 2 + 1e-6 for scale, source in zip(self._scales, sources)]
        self._shares = [fit / sum(fits) for fit in fits]
        self._whole = ScoreScale(self._mix(words), labels)
        shots = float(labels.bincount().double().quantile(0.5))
        self.weight = WORD_WEIGHT * _correlation(self(words), labels) / shots**0.5

    def _mix(self, words: Tensor) -> Tensor:
        parts = zip(self._shares, self._scales, words.split(self._classes, dim=1))
        return torch.stack([share * scale(source) for share, scale, source in parts]).sum(dim=0)

    def __call__(self, words: Tensor) -> Tensor:
        return self._whole(self._mix(words))


def _correlation(standard_scores: Tensor, labels: Tensor) -> float:
    """Of standardised scores with the labels, or 0 if it is negative."""
    own_scores = standard_scores.gather(1, labels[:, None])[:, 0]
    return max(float(balanced_weights(labels) @ own_scores) / (standard_scores.shape[1] - 1) ** 0.5, 0.0)
