"""How accurate a classifier is likely to be, from its held-out examples."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from scipy.stats import binomtest
from torch import Tensor

from ..core.calibration import MIN_SHOTS


@dataclass(frozen=True)
class Accuracy:
    """The share of held-out examples that were right, with its 95% Wilson interval; ``None`` if they are too few."""

    examples: int
    accuracy: float | None = None
    interval: tuple[float, float] | None = None

    def __str__(self) -> str:
        if self.accuracy is None or self.interval is None:
            return "too few examples for an estimate"
        return f"{self.accuracy:.0%} ({self.interval[0]:.0%} to {self.interval[1]:.0%})"


@dataclass(frozen=True)
class Estimate:
    """The leave-one-out accuracy, overall and by class. ``print`` it for a summary."""

    overall: Accuracy
    by_class: dict[Any, Accuracy]

    @property
    def headline(self) -> str:
        if self.overall.accuracy is None:
            return f"There are too few examples to estimate the accuracy. Label at least {MIN_SHOTS} for most classes."
        return f"Leave-one-out accuracy, with its 95% interval: {self.overall}"

    def __str__(self) -> str:
        lines = [f"  {label} ({own.examples}): {own}" for label, own in self.by_class.items()]
        return "\n".join([self.headline, *(lines if self.overall.accuracy is not None else [])])


@lru_cache(maxsize=1024)  # many classes have the same counts, and the test is slow
def _accuracy(right: int, count: int) -> Accuracy:
    interval = binomtest(right, count).proportion_ci(method="wilson")
    return Accuracy(count, right / count, (float(interval.low), float(interval.high)))


def estimate(classes: list[Any], labels: Tensor, held_out: Tensor | None) -> Estimate:
    """``held_out`` is each example's class as predicted without it, or ``None`` if the examples are too few."""

    def accuracy(rows: Tensor) -> Accuracy:
        count = int(rows.sum())
        if held_out is None or count < MIN_SHOTS:
            return Accuracy(count)
        return _accuracy(int((held_out == labels)[rows].sum()), count)

    # A class's only example cannot be held out.
    overall = accuracy(labels.bincount()[labels] > 1)
    return Estimate(overall, {label: accuracy(labels == index) for index, label in enumerate(classes)})
