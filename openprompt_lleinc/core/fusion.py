"""Putting the scores of different sources on one scale, so that they can be added."""

from torch import Tensor

from .examples import balanced_weights, one_hot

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


def word_weight(standard_scores: Tensor, labels: Tensor) -> float:
    """The weight of label words beside LLE-INC: less for words that fit badly, and for many examples."""
    members = one_hot(labels)
    classes = members.shape[1]
    own_scores = (standard_scores * members).sum(dim=1)
    correlation = float(balanced_weights(labels) @ own_scores) / (classes - 1) ** 0.5
    shots = float(members.sum(dim=0).quantile(0.5))
    return WORD_WEIGHT * max(correlation, 0.0) / shots**0.5
