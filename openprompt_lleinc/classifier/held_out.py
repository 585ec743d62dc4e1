"""What the held-out examples tell: how accurate a classifier is likely to be, and which labels are suspect."""

from dataclasses import dataclass
from functools import lru_cache
from statistics import fmean
from typing import Any

import pandas as pd
from scipy.stats import binomtest
from torch import Tensor

from ..core.examples import MIN_SHOTS, one_hot
from ..core.selection import label_margins
from ..tables.values import public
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
    """The leave-one-out accuracy, overall and by class, where it is the class's recall. ``print`` it for a summary.

    With tags, an example is right only if all of its tags are, and ``micro_f1`` counts each tag by itself.
    """

    overall: Accuracy
    by_class: dict[Any, Accuracy]
    micro_f1: float | None = None

    @property
    def too_few(self) -> list[Any]:
        """The classes that have too few different examples to judge."""
        return [label for label, own in self.by_class.items() if own.accuracy is None]

    @property
    def balanced_accuracy(self) -> float | None:
        """The mean recall of the classes that can be judged."""
        recalls = [own.accuracy for own in self.by_class.values() if own.accuracy is not None]
        return fmean(recalls) if recalls else None

    @property
    def headline(self) -> str:
        if self.overall.accuracy is None:
            return (
                "There are too few examples to estimate the accuracy or to calibrate the confidences. Label at least "
                f"{MIN_SHOTS} different ones for most classes."
            )
        lines = [f"Leave-one-out accuracy, with its 95% interval: {self.overall}"]
        if self.micro_f1 is not None:
            lines.append(f"That counts a text only if all of its tags are right. The micro-F1 is {self.micro_f1:.0%}.")
        elif len(self.by_class) - len(self.too_few) > 1:
            lines.append(f"Balanced accuracy, in which every class counts equally: {self.balanced_accuracy:.0%}")
        if self.too_few:
            names = ", ".join(map(repr, self.too_few[:10])) + f" and {len(self.too_few) - 10} more" * bool(
                self.too_few[10:]
            )
            lines.append(f"This says nothing of {names}: a class needs {MIN_SHOTS} different examples to be judged.")
        return "\n".join(lines)

    def __str__(self) -> str:
        lines = [f"  {label} ({own.examples}): {own}" for label, own in self.by_class.items()]
        return "\n".join([self.headline, *(lines if self.overall.accuracy is not None else [])])


@lru_cache(maxsize=1024)  # Many classes have the same counts, and the test is slow.
def _interval(right: int, count: int) -> tuple[float, float]:
    interval = binomtest(right, count).proportion_ci(method="wilson")
    return float(interval.low), float(interval.high)


def estimate(snapshot: Snapshot) -> Estimate:
    answers, targets = snapshot.last_stage.head.judged

    def accuracy(examples: int, outcomes: Tensor) -> Accuracy:
        right, count = int(outcomes.sum()), len(outcomes)
        return Accuracy(examples) if count < MIN_SHOTS else Accuracy(examples, right / count, _interval(right, count))

    sizes = snapshot.targets.sum(dim=0).long()
    by_class = {
        snapshot.classes[n]: accuracy(int(sizes[n]), answers.chosen[targets[:, n] > 0, n])
        for n in snapshot.columns_order
    }
    if not snapshot.has_tags:  # A class's only example cannot be held out.
        return Estimate(accuracy(int(sizes[sizes > 1].sum()), answers.is_right(targets)), by_class)
    micro_f1 = (
        float(2 * targets[answers.chosen].sum() / (targets.sum() + answers.chosen.sum())) if targets.any() else None
    )
    return Estimate(accuracy(len(snapshot.targets), answers.is_right(targets)), by_class, micro_f1)


def audit(snapshot: Snapshot) -> pd.DataFrame:
    head, rows = snapshot.last_stage.head, snapshot.store.labelled.rows
    if not len(head.calibration.held_out):
        raise ValueError(f"There are too few examples to audit. Label at least {MIN_SHOTS} for most classes.")
    logits, targets = head.calibration.held_out, snapshot.targets
    if snapshot.has_tags:
        own, (rivals, theirs, _) = 1 - (targets - logits.exp()).abs().amax(dim=1), head.decide(logits.exp())
        margins = own - 0.5
    else:
        margins, rivals = label_margins(logits, snapshot.labels)
        rivals = one_hot(rivals, len(snapshot.classes)).bool()
        own, theirs = logits[targets.bool()].exp(), logits[rivals].exp()
    columns = {
        "text": [row.text for row in rows],
        "label": [public(row.label) for row in rows],
        "label_probability": own.numpy(),
        "rival": snapshot.answers(rivals),
        "rival_probability": theirs.numpy(),
        "suspect": (margins < 0).numpy(),
    }
    return pd.DataFrame(columns).iloc[margins.argsort(stable=True).numpy()].reset_index(drop=True)
