"""When a classifier answers "unsure"."""

import math
from numbers import Real
from typing import Any, NamedTuple

from scipy.stats import binom

from ..core.calibration import threshold_for
from ..core.head import BaseHead
from ..messages import Unfamiliar, note
from ..tables.values import UNSURE

HIGH_NOVELTY = 0.95


class Caution(NamedTuple):
    """The classifier's arguments of these names."""

    threshold: float | None = None
    max_novelty: float | None = None
    precision: float | None = None

    @classmethod
    def of(cls, classifier: Any) -> "Caution":
        return cls(classifier.threshold, classifier.max_novelty, classifier.precision)

    def check(self, classes: list[Any]) -> None:
        for name, value in self._asdict().items():
            if value is not None and not (isinstance(value, Real) and 0 <= float(value) <= 1):
                raise ValueError(f"{name} must be between 0 and 1, or None, not {value!r}.")
            if value is not None and UNSURE in classes:
                raise ValueError(f"With a {name}, no class may be called {UNSURE!r}. Rename that class.")

    def least_confidence(self, head: BaseHead) -> float:
        """The stricter of the threshold and of what ``precision`` needs, which is infinite if nothing is enough."""
        if not self.precision:
            return self.threshold or 0.0
        answers, targets = head.judged
        return max(self.threshold or 0.0, threshold_for(self.precision, answers.confidence, answers.is_right(targets)))

    def note_limits(self, head: BaseHead) -> None:
        if self.max_novelty is not None and not len(head.usual_residuals):
            note("max_novelty has no effect yet: the examples are too few to tell what is usual. Label some more.")
        if self.least_confidence(head) == math.inf:
            note(
                f"The examples are too few, or too often mistaken, to promise a precision of {self.precision}, so "
                f"every answer is {UNSURE!r}. Label more examples, or lower the precision."
            )


def note_unfamiliar(count: int, total: int) -> None:
    """Tell of ``count`` texts with a high novelty, if they are clearly over a fifth of all."""
    if binom.sf(count - 1, total, 0.2) < 0.001:
        note(Unfamiliar(count, total))
