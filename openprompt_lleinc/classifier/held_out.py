"""What the held-out examples tell: how accurate a classifier is likely to be, and which labels are suspect."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import pandas as pd
from scipy.stats import binomtest
from torch import Tensor

from ..core.examples import MIN_SHOTS
from ..core.selection import label_margins
from .snapshot import Snapshot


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
            return (
                "There are too few examples to estimate the accuracy or to calibrate the confidences. Label at least "
                f"{MIN_SHOTS} for most classes."
            )
        return f"Leave-one-out accuracy, with its 95% interval: {self.overall}"

    def __str__(self) -> str:
        lines = [f"  {label} ({own.examples}): {own}" for label, own in self.by_class.items()]
        return "\n".join([self.headline, *(lines if self.overall.accuracy is not None else [])])


@lru_cache(maxsize=1024)  # Many classes have the same counts, and the test is slow.
def _accuracy(right: int, count: int) -> Accuracy:
    interval = binomtest(right, count).proportion_ci(method="wilson")
    return Accuracy(count, right / count, (float(interval.low), float(interval.high)))


def estimate(snapshot: Snapshot) -> Estimate:
    labels, held_out = snapshot.labels, snapshot.last_stage.head.calibration.held_out
    right = held_out.argmax(dim=1) == labels if len(held_out) else None

    def accuracy(rows: Tensor) -> Accuracy:
        count = int(rows.sum())
        return Accuracy(count) if right is None or count < MIN_SHOTS else _accuracy(int(right[rows].sum()), count)

    overall = accuracy(labels.bincount()[labels] > 1)  # A class's only example cannot be held out.
    return Estimate(overall, {label: accuracy(labels == index) for index, label in enumerate(snapshot.classes)})


def audit(snapshot: Snapshot) -> pd.DataFrame:
    head, rows = snapshot.last_stage.head, snapshot.store.labelled.rows
    if not len(head.calibration.held_out):
        raise ValueError(f"There are too few examples to audit. Label at least {MIN_SHOTS} for most classes.")
    logits, labels = head.calibration.held_out, snapshot.labels
    margins, rivals = label_margins(logits, labels)
    columns = {
        "text": [row.text for row in rows],
        "label": [row.label for row in rows],
        "label_probability": logits.gather(1, labels[:, None])[:, 0].exp().numpy(),
        "rival": [snapshot.classes[index] for index in rivals],
        "rival_probability": logits.gather(1, rivals[:, None])[:, 0].exp().numpy(),
        "suspect": (margins < 0).numpy(),
    }
    return pd.DataFrame(columns).iloc[margins.argsort(stable=True).numpy()].reset_index(drop=True)
