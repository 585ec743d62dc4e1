"""How well a classifier is likely to do, by its held-out examples."""

from dataclasses import dataclass, field
from statistics import fmean

from sklearn.metrics import f1_score
from torch import Tensor

from ..core.examples import MIN_SHOTS
from ..messages import listed
from ..tables.values import UNSURE, Label
from .decision_settings import DecisionSettings
from .shares import Accuracy, wilson_interval
from .snapshot import Snapshot


@dataclass(frozen=True)
class Estimate:
    """What the held-out examples show, for texts in the classifier's ``class_mix``. ``print`` it for a summary.

    Attributes:
        overall: The accuracy, before any answer is withheld. With tags, all of an example's tags must be right.
        by_class: Each class's recall.
        precision: For each class, the share of its answers that were right.
        baseline: The accuracy of always giving the commonest answer.
        answered: The share of the texts that will not be "unsure", if any setting withholds answers.
        micro_f1: With tags, the F1 in which each tag counts by itself.
    """

    overall: Accuracy
    by_class: dict[Label, Accuracy]
    precision: dict[Label, Accuracy] = field(default_factory=dict)
    baseline: float | None = None
    answered: float | None = None
    micro_f1: float | None = None

    @property
    def too_few(self) -> list[Label]:
        """The classes that have too few different examples to judge."""
        return [label for label, recall in self.by_class.items() if recall.accuracy is None]

    @property
    def balanced_accuracy(self) -> float | None:
        """The mean recall of the classes that can be judged."""
        recalls = [recall.accuracy for recall in self.by_class.values() if recall.accuracy is not None]
        return fmean(recalls) if recalls else None

    @property
    def headline(self) -> str:
        if self.overall.accuracy is None:
            return (
                "There are too few examples to estimate the accuracy or to check the confidences. Label at least "
                f"{MIN_SHOTS} different ones for most classes."
            )
        lines = [
            f"Held-out accuracy, with its 95% interval: {self.overall}",
            f"Always giving the commonest answer would score {self.baseline:.0%}.",
        ]
        if self.micro_f1 is not None:
            lines = [f"Held-out micro-F1: {self.micro_f1:.0%}", *lines]
            lines.append("Those two count a text only if all of its tags are right.")
        elif len(self.by_class) - len(self.too_few) > 1:
            lines.append(f"Balanced accuracy, in which every class counts equally: {self.balanced_accuracy:.0%}")
        if self.answered is not None:
            lines.append(f"It expects to answer about {self.answered:.0%} of the texts, and the rest {UNSURE!r}.")
        if self.too_few:
            names = listed(list(map(repr, self.too_few)), 10)
            lines.append(f"This says nothing of {names}: a class needs {MIN_SHOTS} different examples to be judged.")
        return "\n".join(lines)

    def __str__(self) -> str:
        lines = [self.headline]
        if self.overall.accuracy is not None:
            for label, recall in self.by_class.items():
                figures = recall if recall.accuracy is None else f"recall {recall}, precision {self.precision[label]}"
                lines.append(f"  {label} ({recall.examples}): {figures}")
        return "\n".join(lines)


def estimate(snapshot: Snapshot, settings: DecisionSettings) -> Estimate:
    task = snapshot.task
    head = snapshot.head
    decision = settings.decision(head, task.classes)
    choice, targets, weights = settings.held_out_answers(head, decision)
    sizes = head.labelled.sizes.long()

    recalls = {}
    precisions = {}
    for column in task.table_order:
        label = task.classes[column]
        has_class = targets[:, column] > 0
        is_answered = choice.chosen[:, column]
        recalls[label] = Accuracy(int(sizes[column]))
        precisions[label] = Accuracy(int(is_answered.sum()))
        if has_class.sum() >= MIN_SHOTS:
            recalls[label] = _share(int(sizes[column]), is_answered[has_class], weights[has_class])
            precisions[label] = _share(int(is_answered.sum()), has_class[is_answered], weights[is_answered])

    # A class's only example cannot be held out.
    examples = len(head.labelled) if task.has_tags else int(sizes[sizes > 1].sum())
    if len(targets) < MIN_SHOTS:
        return Estimate(Accuracy(examples), recalls, precisions)
    answered = None
    if settings.threshold or settings.precision or settings.max_novelty is not None:
        answered = float(weights[~decision.is_doubtful(choice)].sum() / weights.sum()) * decision.max_novelty
    micro_f1 = None
    if task.has_tags and targets.any():
        micro_f1 = float(
            f1_score(targets.numpy(), choice.chosen.numpy(), average="micro", sample_weight=weights.numpy())
        )
    answers = targets.unique(dim=0, return_inverse=True)[1] if task.has_tags else targets.argmax(dim=1)
    return Estimate(
        overall=_share(examples, choice.is_right(targets), weights),
        by_class=recalls,
        precision=precisions,
        baseline=float(answers.bincount(weights).max() / weights.sum()),
        answered=answered,
        micro_f1=micro_f1,
    )


def _share(examples: int, is_right: Tensor, weights: Tensor) -> Accuracy:
    """Unequal weights widen the interval, to that of Kish's effective sample size."""
    if not len(is_right):
        return Accuracy(examples)
    share = float(weights[is_right].sum() / weights.sum())
    count = round(float(weights.sum() ** 2 / weights.square().sum()))
    return Accuracy(examples, share, wilson_interval(round(share * count), count))
