"""How the held-out score grows with the examples, and what a user had best do next."""

import math
from dataclasses import replace
from statistics import fmean
from typing import NamedTuple

from sklearn.metrics import f1_score, recall_score
from torch import Tensor

from ..featurizers.runtime import Runtime
from ..head.examples import MIN_SHOTS
from ..head.fit import fit_head
from ..head.targets import TargetKind
from ..messages import listed
from ..pipeline.cascade import Cascade
from ..pipeline.decision import DecisionSettings
from ..pipeline.state import FittedState
from .held_out import estimate, how_to_judge

_PARTS = (8, 4, 2)  # The curve's earlier points are fitted to these fractions of the examples.
_REPEATS = 4  # Each is the mean over up to so many different parts.
_MOST_JUDGED = 3000  # So many rows judge a part well enough, and a larger table needs no repeats.
_GOOD_ENOUGH = 0.95
_WORTHWHILE_GAIN = 0.02  # This is the gain for twice the examples.
_FEW_EXAMPLES = 16  # With more examples a class, descriptions add little.
_SMALL_PRESETS = ("fast", "balanced")


class Point(NamedTuple):
    examples: int
    score: float


class Learning(NamedTuple):
    """The ``curve`` of a ``measure``, whose last point has all the examples. It is empty while they are too few."""

    measure: str
    curve: list[Point]
    advice: str

    def __str__(self) -> str:
        if not self.curve:
            return self.advice
        points = ", ".join(f"{point.score:.0%} with {point.examples}" for point in self.curve)
        return f"The {self.measure} by the number of examples in all: {points}.\n{self.advice}"


def learning_curve(cascade: Cascade) -> Learning:
    state = cascade.state
    curve = (
        _curve(state, cascade.settings, cascade.runtime)
        if len(state.head.held_out) and not _lacks_judges(state)
        else []
    )
    measure = "micro-F1" if state.task.kind.is_multilabel else "balanced accuracy"
    return Learning(measure, curve, f"Next: {_advice(cascade, curve)}")


def _lacks_judges(state: FittedState) -> bool:
    """Suggestions suit the examples that were there before them, so only a random sample shows what they add."""
    provenance = state.head.labelled.provenance
    return provenance.has_suggestions and not provenance.is_random


def _curve(state: FittedState, settings: DecisionSettings, runtime: Runtime) -> list[Point]:
    """A part takes whole folds, so it has the classes in their mix, and is judged on the other folds' typical rows."""
    head = state.head
    task = state.task
    examples, head_settings = replace(state.stages.fitter, misspelt=()).inputs(state.stages.last.positions, runtime)
    is_judge = examples.provenance.is_judge
    is_judged = examples.targets[is_judge].sum(dim=0) >= MIN_SHOTS
    if not is_judged.any():
        return []
    fewest_folds = len(examples) if task.kind.is_multilabel else int(examples.sizes[is_judged].median())

    by_fold = examples.folds.argsort(stable=True)
    repeats = min(_REPEATS, math.ceil(_MOST_JUDGED / len(examples)))

    def score_of(parts: int, part: int) -> float:
        """A head may be large, so each is let go before the next is fitted."""
        is_fitted = (examples.folds % parts == part) | (examples.folds < 0)
        others = examples[by_fold[(is_judge & ~is_fitted)[by_fold]][:_MOST_JUDGED]]
        smaller = fit_head(examples[is_fitted], head_settings)
        chosen = settings.answering_all.decision(smaller, task.classes).choose(smaller.logits(others.features))
        return _score(chosen.chosen, others.targets, is_judged, task.kind)

    curve = []
    for parts in (parts for parts in _PARTS if parts <= fewest_folds):
        scores = [score_of(parts, part) for part in range(min(parts, repeats))]
        curve.append(Point(round(len(examples) / parts), fmean(scores)))
    answers = settings.held_out_answers(head, settings.answering_all.decision(head, task.classes))
    return [*curve, Point(len(examples), _score(answers.choice.chosen, answers.targets, is_judged, task.kind))]


def _score(chosen: Tensor, targets: Tensor, is_judged: Tensor, kind: TargetKind) -> float:
    if kind.is_multilabel:
        return float(f1_score(targets.numpy(), chosen.numpy(), average="micro", zero_division=0))
    classes = (is_judged & targets.any(dim=0)).nonzero()[:, 0].numpy()
    return float(recall_score(targets.numpy(), chosen.numpy(), labels=classes, average="macro"))


def _advice(cascade: Cascade, curve: list[Point]) -> str:
    state = cascade.state
    task = state.task
    figures = estimate(cascade)
    too_few = figures.too_few
    if curve and curve[-1].score >= _GOOD_ENOUGH and not too_few:
        return "more labels would add little. Check the classifier on texts that it has not seen."
    is_described = any(task.declared.values()) or state.arguments.label_words is not None
    if not is_described and state.head.labelled.shots <= _FEW_EXAMPLES:
        return "describe each class in a sentence, and give the table of those as --codebook."
    if _lacks_judges(state):
        remedy = how_to_judge(state.head.labelled.provenance)
        return f"suggested examples cannot show how much more labels would help. {remedy}"
    if too_few and state.head.labelled.provenance.is_random:
        return f"label more examples at random. There are too few of {listed(list(map(repr, too_few)), 3)} so far."
    if too_few:
        return f"label more examples, first of {listed(list(map(repr, too_few)), 3)}."
    if not _has_levelled_off(curve, int(state.head.labelled.provenance.is_judge.sum())):
        products = {
            label: (recall.accuracy or 0) * (figures.precision[label].accuracy or 0)
            for label, recall in figures.by_class.items()
        }
        return f"label more examples, above all of {min(products, key=products.__getitem__)!r}, which fares worst."
    if state.arguments.preset in _SMALL_PRESETS:
        return "try a larger preset, since more labels have stopped helping this one."
    return "more labels have stopped helping. Look for wrong ones with lleinc audit."


def _has_levelled_off(curve: list[Point], judges: int) -> bool:
    """Whether the last two doublings gained little, even if chance has hidden a standard error of their gain."""
    if len(curve) < 3:
        return False
    last = curve[-1]
    error = math.sqrt(last.score * (1 - last.score) / judges)
    return (last.score + error - curve[-3].score) / 2 < _WORTHWHILE_GAIN
