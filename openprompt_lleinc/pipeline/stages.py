"""The plan of a cascade: heads over more and more of the featurizers, in the order of their cost."""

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

# An early stage answers when its best class leads the next by this much.
FIRST_MARGIN = 0.95  # This is for the featurizers that cost next to nothing, such as sentence encoders.
LATER_MARGIN = 0.6  # Afterwards, this one is multiplied by the proportion of the work that is still to be done.
_NEVER = 2.0  # No class leads by so much.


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

    def stage(self, positions: list[int], runtime: Runtime, margin: float = 0.0, last: Head | None = None) -> Stage:
        """It takes the pseudo-labels of any ``last`` head."""
        examples, settings = self.inputs(positions, runtime)
        unlabelled = self.store.unlabelled
        further = self._features(unlabelled, positions, runtime) if unlabelled.rows else None
        return Stage(positions, fit_head(examples, settings, further, last.pseudo_labels if last else None), margin)

    def early_stages(self, last_stage: Stage, runtime: Runtime) -> list[Stage]:
        """With tags, or too few examples to tell how sure a stage may be, none answers early.

        The cheapest featurizers then still get a stage, which searches long texts, so that no larger model has to.
        """
        union = self.featurizer
        last = last_stage.head
        plan = list(_plan(union, last_stage, runtime))
        if self.task.kind.is_multilabel or not last.is_calibrated:
            can_search = plan and not _cost(union, plan[0][0], runtime) and len(last.novelty.usual)
            return [self.stage(plan[0][0], runtime, _NEVER, last)] if can_search else []
        stages = [self.stage(positions, runtime, margin, last) for positions, margin in plan]
        # Where a prompt cannot list the classes, it adds less, and the examples are enough to tell how much.
        if union.takes_options and len(self.task.classes) > MOST_OPTIONS:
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


def _cost(union: FeaturizerUnion, positions: Sequence[int], runtime: Runtime) -> float:
    return sum(union.members[position].cost(runtime) for position in positions)


def _plan(union: FeaturizerUnion, last: Stage, runtime: Runtime) -> Iterator[tuple[list[int], float]]:
    """Each early stage's featurizers and margin.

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
    for done, following in enumerate(unused):
        if any(union.members[position].answers_alone for position in used):
            still_to_do = sum(costs[position] for position in unused[done:]) / sum(costs)
            yield used, LATER_MARGIN * still_to_do if done else FIRST_MARGIN
        used = sorted([*used, following])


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
