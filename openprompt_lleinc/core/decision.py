"""From probabilities to answers."""

from typing import NamedTuple

from torch import Tensor

from .examples import one_hot


class Decision(NamedTuple):
    """Some rows' answers.

    Attributes:
        chosen: (rows, classes), true for the classes that a row is given.
        confidence: (rows,), the probability of the answer, or of its least sure part.
        lead: (rows,), how far that is above the probability of the nearest other answer.
    """

    chosen: Tensor
    confidence: Tensor
    lead: Tensor

    def is_right(self, targets: Tensor) -> Tensor:
        return (self.chosen == targets.bool()).all(dim=1)


def likeliest_class(probabilities: Tensor) -> Decision:
    first, second = probabilities.topk(2, dim=1).values.T
    return Decision(one_hot(probabilities.argmax(dim=1), probabilities.shape[1]).bool(), first, first - second)


def likely_tags(probabilities: Tensor) -> Decision:
    confidence = probabilities.maximum(1 - probabilities).amin(dim=1)
    return Decision(probabilities >= 0.5, confidence, 2 * confidence - 1)
