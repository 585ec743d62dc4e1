"""A measured share with its interval."""

from dataclasses import dataclass, field
from functools import lru_cache
from statistics import fmean

import torch
from scipy.stats import binomtest
from sklearn.metrics import f1_score
from torch import Tensor

from ..head.examples import MIN_SHOTS, Provenance
from ..head.precision import heaviest_of, share_interval
from ..llm.answers import llm_answer_of
from ..messages import listed
from ..pipeline.cascade import Cascade
from ..pipeline.decision import DecisionSettings, HeldOutAnswers
from ..pipeline.llm import llm_predictions
from ..pipeline.state import FittedState
from ..tables.values import UNSURE, Label, public

Interval = tuple[float, float]


@dataclass(frozen=True)
class Accuracy:
    """The share of some ``examples`` that were right, with its 95% interval; ``None`` if they cannot tell."""

    examples: int
    accuracy: float | None = None
    interval: Interval | None = None

    def __str__(self) -> str:
        if self.accuracy is None or self.interval is None:
            return "too few examples for an estimate"
        return f"{self.accuracy:.0%} ({self.interval[0]:.0%} to {self.interval[1]:.0%})"


@lru_cache(maxsize=1024)  # Many classes have the same counts, and the test is slow.
def wilson_interval(right: int, count: int) -> Interval:
    """The 95% interval of a share. With nothing counted, it spans all."""
    if not count:
        return 0.0, 1.0
    interval = binomtest(right, count).proportion_ci(method="wilson")
    return float(interval.low), float(interval.high)


_MOST_NAMED = 5
_SAME_MIX = 0.1  # Up to this difference in every share, two mixes give much the same confidences.


@dataclass(frozen=True)
class Estimate:
    """What the held-out examples show, for texts like them in the stated ``mix``. ``print`` it for a summary.

    Attributes:
        overall: The accuracy, before any answer is withheld. With tags, all of an example's tags must be right.
        by_class: Each class's recall.
        precision: For each class, the share of its answers that were right.
        baseline: The accuracy of always giving the commonest answer.
        answered: The share of the texts that will not be "unsure", if any setting withholds answers.
        micro_f1: With tags, the F1 in which each tag counts by itself.
        mix: Each class's share of the texts for which the figures hold. Only the recalls hold in any mix.
        basis: A sentence on which examples the figures rest on, or on why there are none.
        llm: The accuracy of the large model's own answers on the same examples. One that names no class is wrong.
    """

    overall: Accuracy
    by_class: dict[Label, Accuracy]
    precision: dict[Label, Accuracy] = field(default_factory=dict)
    baseline: float | None = None
    answered: float | None = None
    micro_f1: float | None = None
    mix: dict[Label, float] = field(default_factory=dict)
    basis: str = ""
    llm: Accuracy | None = None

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
            return self.basis
        lines = [
            f"Estimated accuracy on new texts, with its 95% interval: {self.overall}",
            f"Always giving the commonest answer would score {self.baseline:.0%}.",
        ]
        if self.micro_f1 is not None:
            lines = [f"Estimated micro-F1, which counts each tag: {self.micro_f1:.0%}", *lines]
            lines.append("Those two count a text only if all of its tags are right.")
        elif len(self.by_class) - len(self.too_few) > 1:
            lines.append(f"Balanced accuracy, in which every class counts equally: {self.balanced_accuracy:.0%}")
        if self.llm is not None:
            lines.append(f"The large model's own answers score {self.llm}.")
        if self.answered is not None:
            lines.append(f"It expects to answer about {self.answered:.0%} of the texts, and the rest {UNSURE!r}.")
        lines.append(self.basis)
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


def estimate(cascade: Cascade) -> Estimate:
    state = cascade.judged_state
    settings = cascade.settings
    task = state.task
    head = state.head
    provenance = head.labelled.provenance
    decision = cascade.decision
    answers = settings.held_out_answers(head, decision)
    choice, targets, weights = answers.choice, answers.targets, answers.weights
    sizes = (provenance.repeats @ head.labelled.targets).long()
    # After suggestions a classifier leans as the texts do, so its accuracy among even classes would mislead.
    lacks_mix = provenance.has_suggestions and settings.lacks_mix(provenance)

    recalls = {}
    precisions = {}
    for column in task.table_order:
        label = task.classes[column]
        has_class = targets[:, column] > 0
        is_answered = choice.chosen[:, column]
        recalls[label] = Accuracy(int(sizes[column]))
        precisions[label] = Accuracy(int(is_answered.sum()))
        if has_class.sum() >= MIN_SHOTS:
            recalls[label] = _recall(int(sizes[column]), answers, has_class, is_answered)
            if not lacks_mix:
                precisions[label] = _precision(answers, has_class, is_answered)

    # A class's only example cannot be held out.
    is_alone = head.labelled.targets[:, head.labelled.sizes == 1].any(dim=1) & (not task.kind.is_multilabel)
    examples = int(provenance.repeats[provenance.is_judge & ~is_alone].sum())
    if len(targets) < MIN_SHOTS or lacks_mix:
        return Estimate(Accuracy(examples), recalls, precisions, basis=_why_none(state, len(targets)))
    answered = None
    withholds = settings.threshold or settings.precision or settings.max_novelty is not None
    if withholds and not (settings.precision and settings.lacks_mix(provenance)):
        answered = float(weights[~decision.is_doubtful(choice)].sum() / weights.sum()) * decision.max_novelty
    micro_f1 = None
    if task.kind.is_multilabel and targets.any():
        micro_f1 = float(
            f1_score(targets.numpy(), choice.chosen.numpy(), average="micro", sample_weight=weights.numpy())
        )
    class_prior = {task.classes[column]: float(answers.class_prior[column]) for column in task.table_order}
    return Estimate(
        overall=_overall(examples, answers, choice.is_right(targets)),
        by_class=recalls,
        precision=precisions,
        baseline=float(task.kind.target_numbers(targets).bincount(weights).max() / weights.sum()),
        answered=answered,
        micro_f1=micro_f1,
        mix=class_prior,
        basis=_basis(state, settings, class_prior),
        llm=_llm_accuracy(state, examples, answers),
    )


def _overall(examples: int, answers: HeldOutAnswers, is_right: Tensor) -> Accuracy:
    every_row = torch.ones(len(answers.targets), dtype=torch.bool)
    share, low, high = _share(answers, every_row, is_right, every_row, every_row)
    judged = 1 - answers.unjudged  # The other classes' texts may all be answered rightly, or all wrongly.
    return Accuracy(examples, share, (low * judged, 1 - (1 - high) * judged))


def _llm_accuracy(state: FittedState, examples: int, answers: HeldOutAnswers) -> Accuracy | None:
    if not state.arguments.has_llm:
        return None
    rows = [state.store.labelled.rows[row] for row in answers.rows.tolist()]
    predictions = llm_predictions(state, [row.key for row in rows])
    is_right = [prediction == public(row.label) for prediction, row in zip(predictions, rows)]
    was_asked = torch.tensor([llm_answer_of(row.key) is not None for row in rows])
    if was_asked.all():
        return _overall(examples, answers, torch.tensor(is_right))
    asked = int(was_asked.sum())
    if asked < MIN_SHOTS:
        return None
    accuracy, low, high = _share(answers, was_asked, torch.tensor(is_right), was_asked, was_asked)
    return Accuracy(asked, accuracy, (low, high))


def _recall(examples: int, answers: HeldOutAnswers, has_class: Tensor, is_answered: Tensor) -> Accuracy:
    share, low, high = _share(answers, has_class, is_answered, has_class, has_class)
    return Accuracy(examples, share, (low, high))


def _precision(answers: HeldOutAnswers, has_class: Tensor, is_answered: Tensor) -> Accuracy:
    if not is_answered.any():
        return Accuracy(0)
    share, low, high = _share(answers, is_answered, has_class, has_class, ~has_class)
    return Accuracy(int(is_answered.sum()), share, (low, high))


def _share(
    answers: HeldOutAnswers, rows: Tensor, is_right: Tensor, could_be_right: Tensor, could_be_wrong: Tensor
) -> tuple[float, float, float]:
    """The weighted share of these ``rows`` that is right, and its interval.

    A text is held out with all of its rows and near copies. If such texts go on coming, the next one will find its
    label among the examples, so the interval reaches up to what that would give.
    """
    weights = answers.weights
    right, wrong = weights[rows & is_right], weights[rows & ~is_right]
    low, high = share_interval(right, wrong, heaviest_of(weights[could_be_right]), heaviest_of(weights[could_be_wrong]))
    if (answers.repeats > 1).any():
        is_known = could_be_right & (answers.repeats > 1)
        is_new = rows & (answers.repeats == 1)
        each = answers.row_weights
        counts = answers.repeats.long()
        known = each[is_known].repeat_interleave(counts[is_known])
        right_rows = torch.cat([each[is_new & is_right], known])
        high = max(high, share_interval(right_rows, each[is_new & ~is_right], heaviest_of(each), heaviest_of(each))[1])
    return float(right.sum() / weights[rows].sum()), low, high


def how_to_judge(provenance: Provenance) -> str:
    return f"Label {provenance.random_needed} or more that are drawn at random, as by lleinc suggest --random."


def _why_none(state: FittedState, judged: int) -> str:
    provenance = state.head.labelled.provenance
    if not (provenance.has_suggestions and len(state.head.held_out)):
        return (
            "There are too few examples to estimate the accuracy or to check the confidences. Label at least "
            f"{MIN_SHOTS} different ones of each class."
        )
    others = "are too few" if judged < MIN_SHOTS else "do not show how common each class is"
    return (
        "There is no estimate of the accuracy. Suggested examples are not typical of your texts, and the others "
        f"{others}. {how_to_judge(provenance)}"
    )


def _basis(state: FittedState, settings: DecisionSettings, class_prior: dict[Label, float]) -> str:
    provenance = state.head.labelled.provenance
    judges = int(provenance.is_judge.sum())
    examples = "the examples"
    if provenance.is_random:
        examples = f"the {judges} examples that were drawn at random"
    elif provenance.has_suggestions:
        examples = f"the {judges} examples that were not suggested"

    shares = sorted(class_prior.items(), key=lambda item: -item[1])
    if state.task.kind.is_multilabel or shares[0][1] - shares[-1][1] > 1e-9:
        named = listed([f"{share:.0%} {label!r}" for label, share in shares], _MOST_NAMED)
    else:
        named = "equally common classes"
    basis = f"These figures are for texts like {examples}, in this mix: {named}."
    if settings.lacks_mix(provenance):
        return f"{basis} If some classes are rarer among your texts, say so with --class-mix, or the figures are off."
    own_prior = dict(zip(state.task.classes, state.head.class_prior.tolist()))
    is_other_mix = any(abs(share - own_prior[label]) > _SAME_MIX for label, share in class_prior.items())
    if provenance.has_quotas and settings.class_mix is None and is_other_mix:
        return f"{basis} The confidences assume the mix of all the examples. Give this one as --class-mix instead."
    return basis
