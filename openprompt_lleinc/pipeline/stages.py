"""The plan of a cascade: heads over more and more of the featurizers, in the order of their cost."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from ..featurizers.prompt_fields import MOST_OPTIONS
from ..featurizers.runtime import Runtime
from ..featurizers.union import FeaturizerUnion
from ..featurizers.zero_shot import family_numbers, head_features, measure_name_biases, score_kinds
from ..head.examples import Examples
from ..head.features import Features
from ..head.fit import HeadSettings, fit_head
from ..head.head import Head
from ..head.store import ExampleStore
from .provenance import provenance_of, vote_proportions
from .task import Task

# An early stage answers when its best class leads by more than the later featurizers usually move a lead.
_MOVES = 1.1  # The least margin is so many usual moves,
_MOVES_A_FEATURIZER = 0.2  # and so many more for each featurizer that is still to come.
_PRIOR_MOVE = 0.4  # Beside the held-out examples' own moves, this one counts
_PRIOR_EXAMPLES = 4  # as much as so many.
_NEVER = 2.0  # No class leads by so much. A stage from format 4 may have it, and then only searches long texts.


class Stage(NamedTuple):
    """A head over the featurizers at these ``positions`` in the union.

    Attributes:
        least_margin: The least by which the best class must lead for an early answer.
        search_novelty: In the first stage, a text that is stranger than this is searched for familiar passages.
        ranks_passages: Whether that search prefers whole statements that are like the examples, or goes by novelty.
    """

    positions: list[int]
    head: Head
    least_margin: float = 0.0
    search_novelty: float = 0.8
    ranks_passages: bool = True

    @property
    def may_answer(self) -> bool:
        return self.least_margin < _NEVER


@dataclass(frozen=True)
class StageFitter:
    """``groups`` has a number for each example, which its near copies share. ``misspelt`` goes to the heads."""

    task: Task
    featurizer: FeaturizerUnion
    store: ExampleStore
    method: str
    groups: Tensor
    misspelt: Sequence[int] = ()

    def examples(self, features: Features) -> Examples:
        """The store's examples, with these features."""
        task = self.task
        targets = task.targets(self.store.labelled.rows)
        votes = vote_proportions(task, self.store)
        return Examples(features, targets, self.groups, task.kind, votes, provenance_of(self.store.rows))

    def inputs(self, positions: list[int], runtime: Runtime) -> tuple[Examples, HeadSettings]:
        """What a head over these featurizers is fitted to, but for any unlabelled rows."""
        union = self.featurizer
        examples = self.examples(self._features(self.store.labelled, positions, runtime))
        families = family_numbers(union)
        needs_name_biases = self.task.class_texts and not examples.sizes.all()
        settings = HeadSettings(
            self.method,
            view_models=[families[position] for position in _view_owners(union, positions)],
            score_kinds=score_kinds(union, positions, runtime),
            name_biases=measure_name_biases(union, positions, runtime) if needs_name_biases else None,
            misspelt=self.misspelt,
        )
        return examples, settings

    def _features(self, store: ExampleStore, positions: list[int], runtime: Runtime) -> Features:
        return head_features(self.featurizer, self.featurizer.unpack(store.features, positions), runtime)

    def stage(self, positions: list[int], runtime: Runtime, last: Head | None = None) -> Stage:
        """It takes the pseudo-labels of any ``last`` head."""
        examples, settings = self.inputs(positions, runtime)
        unlabelled = self.store.unlabelled
        further = self._features(unlabelled, positions, runtime) if unlabelled.rows else None
        return Stage(positions, fit_head(examples, settings, further, last.pseudo_labels if last else None))

    def early_stages(self, last_stage: Stage, runtime: Runtime) -> list[Stage]:
        union = self.featurizer
        last = last_stage.head
        stages = []
        for positions in _plan(union, last_stage, runtime):
            stage = self.stage(positions, runtime, last)
            moves = _MOVES + _MOVES_A_FEATURIZER * (len(last_stage.positions) - len(positions))
            stages.append(stage._replace(least_margin=moves * _usual_move(stage.head, last)))
        # Where a prompt cannot list the classes, it adds less, and the examples are enough to tell how much.
        is_unlisted = union.takes_options and len(self.task.classes) > MOST_OPTIONS
        if is_unlisted and last.is_calibrated and not self.task.kind.is_multilabel:
            return [_relaxed(stage, last) for stage in stages]
        return stages


@dataclass
class Stages:
    """The ``last`` stage has every featurizer. The others are fitted when first needed, which labelling never does."""

    fitter: StageFitter
    last: Stage
    fitted_early: list[Stage] | None = None

    def in_order(self, runtime: Runtime) -> list[Stage]:
        if self.fitted_early is None:
            self.fitted_early = self.fitter.early_stages(self.last, runtime)
        return [*self.fitted_early, self.last]


def _view_owners(union: FeaturizerUnion, positions: Sequence[int]) -> list[int]:
    """For each view of a head over these featurizers, the position of the one that gives it."""
    return [position for position in positions for _ in range(union.members[position].view_count)]


def _plan(union: FeaturizerUnion, last: Stage, runtime: Runtime) -> Iterator[list[int]]:
    """Each early stage's featurizers.

    Those without a cost come first, and each stage adds the cheapest of the others. Among equals, such as one model's
    templates, that is the one whose views weigh most.
    """
    costs = [member.cost(runtime) for member in union.members]
    weights = [0.0] * len(costs)
    for position, weight in zip(_view_owners(union, last.positions), last.head.view_weights.tolist()):
        weights[position] += weight
    used = [position for position in last.positions if not costs[position]]
    unused = [position for position in last.positions if costs[position]]
    unused.sort(key=lambda position: (costs[position], -weights[position]))
    for following in unused:
        if any(union.members[position].answers_alone for position in used):
            yield used
        used = sorted([*used, following])


def _usual_move(early: Head, last: Head) -> float:
    """The root mean square of how far the last head moves a lead on the held-out examples. No label enters it."""
    rows = len(last.held_out) if last.is_calibrated else 0
    before, after = (head.decision().choose(head.held_out[:rows]).preferences for head in (early, last))
    moves = 2 * (after - before).abs().amax(dim=1)
    return math.sqrt((float(moves.square().sum()) + _PRIOR_EXAMPLES * _PRIOR_MOVE**2) / (rows + _PRIOR_EXAMPLES))


def _relaxed(stage: Stage, last: Head) -> Stage:
    """The stage with the least margin above which the last head is not clearly better on the held-out examples."""
    decision = last.decision()
    early_choice = decision.choose(stage.head.held_out)
    is_early_right = early_choice.is_right(last.labelled.targets)
    is_last_right = decision.choose(last.held_out).is_right(last.labelled.targets)
    for margin in torch.linspace(0, stage.least_margin, 20).tolist():
        is_sure = early_choice.margin >= margin
        wins = int((is_last_right & ~is_early_right)[is_sure].sum())
        losses = int((is_early_right & ~is_last_right)[is_sure].sum())
        if wins - losses <= 2 * (wins + losses) ** 0.5:  # This is a sign test at two standard deviations.
            return stage._replace(least_margin=margin)
    return stage
