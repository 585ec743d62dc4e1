"""From a head's logits, which are for even classes, to probabilities and answers in a given mix."""

from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor

from .targets import NOMINAL, TargetKind

DEFAULT_BALANCE = 0.5


class Choice(NamedTuple):
    """What some rows' logits come to.

    Attributes:
        probabilities: (rows, classes), which are true for texts in the decision's mix.
        preferences: (rows, classes), the probabilities with rare classes raised by the balance. They choose.
        chosen: (rows, classes), true for the classes that a row is given.
        confidence: (rows,), the probability of the answer, or of its least sure tag, whether given or not.
        margin: (rows,), how far the answer's preference is above that of the nearest other answer.
    """

    probabilities: Tensor
    preferences: Tensor
    chosen: Tensor
    confidence: Tensor
    margin: Tensor

    def of_rows(self, rows: Tensor | list[int]) -> "Choice":
        return Choice(*(values[rows] for values in self))

    def is_right(self, targets: Tensor) -> Tensor:
        return (self.chosen == targets.bool()).all(dim=1)


@dataclass(frozen=True)
class Decision:
    """Answers the class with the largest probability divided by its share to the power ``balance``.

    Attributes:
        class_prior: (classes,), each class's or tag's share of the texts.
        balance_prior: (classes,), what the balance divides by. They are the mix, or a smoother one.
        needs_tag: Whether a row that reaches no tag gets the nearest.
        least_confidence: An answer whose confidence is lower is withheld.
        least_probabilities: (classes,). An answer is withheld if it gives a class at a lower probability.
        max_novelty: The answer for a stranger text is withheld.
    """

    class_prior: Tensor
    balance_prior: Tensor
    kind: TargetKind = NOMINAL
    needs_tag: bool = False
    balance: float = DEFAULT_BALANCE
    least_confidence: float = 0.0
    least_probabilities: Tensor | float = 0.0
    max_novelty: float = 1.0

    @property
    def leaning(self) -> Tensor:
        """(classes,), what the mix and the balance add to the logits before the largest is chosen."""
        return self.kind.prior_logits(self.class_prior) - self.balance * self.kind.prior_logits(self.balance_prior)

    def choose(self, logits: Tensor) -> Choice:
        kind = self.kind
        probabilities = kind.probabilities(logits + kind.prior_logits(self.class_prior))
        preferences = kind.probabilities(logits + self.leaning)
        if self.needs_tag:
            nearest = preferences.argmax(dim=1, keepdim=True)
            preferences = preferences.scatter(1, nearest, preferences.gather(1, nearest).clamp(min=0.5))
        chosen = kind.preferred(preferences)
        confidence = kind.confidence(probabilities, chosen)
        return Choice(probabilities, preferences, chosen, confidence, kind.margin(preferences))

    def is_doubtful(self, choice: Choice) -> Tensor:
        """(rows,), the answers that are withheld whatever their novelty."""
        is_too_unlikely = choice.chosen & (choice.probabilities < self.least_probabilities)
        return (choice.confidence < self.least_confidence) | is_too_unlikely.any(dim=1)
