"""What a fitted method offers."""

from abc import ABC, abstractmethod

from torch import Tensor

from .examples import Views


class Scorer(ABC):
    """Scores rows by class."""

    @abstractmethod
    def scores(self, views: Views) -> Tensor:
        """(rows, classes); the largest is the prediction."""

    def held_out_scores(self) -> Tensor | None:
        """Each example's scores from a fit without it, as (examples, classes), where that comes cheaply.

        The only example of a class cannot be held out, and its row is NaN.
        """
        return None

    def contributions(self, views: Views) -> Tensor | None:
        """(rows, examples): what each example adds to its own class's score, if the score is such a sum."""
        return None

    def own_logits(self, scores: Tensor) -> Tensor | None:
        """Logits by the method's own formula, or ``None`` if its scores need calibrating."""
        return None
