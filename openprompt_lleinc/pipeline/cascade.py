"""A fitted classifier at work: each text goes through the stages until one is sure of it."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from numbers import Real
from typing import NamedTuple

import torch
from torch import Tensor

from ..featurizers.base import Chunk, Parts, in_chunks
from ..featurizers.runtime import Runtime
from ..featurizers.union import ByMember
from ..featurizers.zero_shot import head_features, score_kinds
from ..head.decision import Choice, Decision
from ..head.features import ANSWERS, Features
from ..messages import note
from .decision import DecisionSettings
from .llm import answered, llm_predictions
from .passages import Excerpt, PassageFinder
from .stages import Stage
from .state import FittedState
from .tally import HIGH_NOVELTY, Tally


class Basis(NamedTuple):
    """What a stage went by, from which its answers can be explained.

    Attributes:
        excerpts: What it read of the texts.
        llm_sources: The positions among the zero-shot sources of a large model's answers.
        deciding: Gives the passage of an excerpt that spoke most for some classes, if it was read in several.
    """

    stage: Stage
    decision: Decision
    features: Features
    excerpts: list[Excerpt]
    llm_sources: list[int]
    deciding: Callable[[Excerpt, Tensor], str | None]


class StageResult(NamedTuple):
    """What one stage made of the texts at some ``positions``. The answer for an empty text has no ``basis``."""

    positions: list[int]
    choice: Choice
    novelty: Tensor
    is_unsure: Tensor
    is_early: bool
    basis: Basis | None


class Collected(NamedTuple):
    """The fields of a ``Choice`` for all the texts, and which of them are unsure."""

    probabilities: Tensor
    preferences: Tensor
    chosen: Tensor
    is_unsure: Tensor


def check_llm_share(share: object) -> None:
    if not (isinstance(share, Real) and 0 <= float(share) <= 1):
        raise ValueError(f"llm_share must be between 0 and 1, not {share!r}.")


@dataclass(frozen=True)
class Cascade:
    """A fitted state, with all else that one call needs. Unless it answers ``early``, it has only the last stage.

    With a large model, the ``llm_share`` of the texts that the local models are least sure of get its answer too.
    One decision then holds for the texts with and without an answer, so the local models' cascade is given it.
    Below ``least_early_margin``, only their last stage can tell whether a text is among the least sure.
    """

    state: FittedState
    runtime: Runtime
    settings: DecisionSettings
    early: bool
    llm_share: float = 1.0
    given_decision: Decision | None = None
    least_early_margin: float = 0.0

    def __post_init__(self) -> None:
        check_llm_share(self.llm_share)
        self.settings.check(self.state.task.classes, self.state.task.kind)

    @cached_property
    def decision(self) -> Decision:
        """That of the last stage."""
        return self.given_decision or self.settings.decision(self.judged_state.head, self.state.task.classes)

    @cached_property
    def local(self) -> "Cascade":
        """The same without any large model."""
        state = self.state
        if state.local is None:
            return self
        return replace(
            self,
            state=replace(state, stages=state.local, local=None),
            given_decision=self.decision,
            least_early_margin=self._least_sure_margin if self.llm_share < 1 else 0.0,
        )

    def _margins(self, stage: Stage, logits: Tensor) -> Tensor:
        return self.settings.answering_all.decision(stage.head, self.state.task.classes).choose(logits).margin

    @cached_property
    def _least_sure_margin(self) -> float:
        """The local models' margin under which the ``llm_share`` of the texts lie.

        The held-out examples show it, or else the unlabelled texts. Without either, margins count as evenly spread.
        """
        if self.llm_share in (0, 1):
            return math.inf if self.llm_share else 0.0
        stage = (self.state.local or self.state.stages).last
        unlabelled = self.state.store.unlabelled
        logits = stage.head.held_out
        if not len(logits) and unlabelled.rows:
            union = self.state.featurizer
            logits = stage.head.logits(
                head_features(union, union.unpack(unlabelled.features, stage.positions), self.runtime)
            )
        if not len(logits):
            note(
                "Nothing shows yet which texts are the least sure, so far more or fewer than llm_share of them may be "
                "put to the large model. Fit with some unlabelled texts, or with more examples."
            )
            return self.llm_share
        return float(self._margins(stage, logits).quantile(float(self.llm_share)))

    @cached_property
    def judged_state(self) -> FittedState:
        """The state, in which an example's held-out logits are the local models' wherever a new text's would be."""
        state = self.state
        if state.local is None or not len(state.head.held_out):
            return state
        local_logits = state.local.last.head.held_out
        examples = [row.key for row in state.store.labelled.rows]
        is_usable = torch.tensor([label is not None for label in llm_predictions(state, examples)])
        is_joined = is_usable & (self._margins(state.local.last, local_logits) < self._least_sure_margin)
        head = replace(state.head, held_out=state.head.held_out.where(is_joined[:, None], local_logits))
        return replace(state, stages=replace(state.stages, last=state.stages.last._replace(head=head)))

    @cached_property
    def stages(self) -> list[Stage]:
        return self.state.stages.in_order(self.runtime) if self.early else [self.state.stages.last]

    @cached_property
    def _decisions(self) -> list[Decision]:
        """Each stage's. None may promise a precision for a class for which the whole classifier cannot."""
        is_withheld = torch.as_tensor(self.decision.least_probabilities).isinf()
        early = [self.settings.decision(stage.head, self.state.task.classes) for stage in self.stages[:-1]]
        bounded = [
            replace(decision, least_probabilities=torch.where(is_withheld, torch.inf, decision.least_probabilities))
            for decision in early
        ]
        return [*bounded, self.decision]

    @cached_property
    def passages(self) -> PassageFinder:
        return PassageFinder(self.state, self.runtime, self.stages[0], self._decisions[0])

    def run(self, texts: Sequence[Parts], tally: Tally | None = None) -> Iterator[StageResult]:
        """Each text once, from the first stage that is sure of it, or else the last. No other text has a say in that.

        What there is to tell of the texts is added to the ``tally``. Without one, it is told at the end.
        """
        self.settings.note_limits(self.state.head, self.decision, self.state.task.classes)
        counted = Tally(texts=len(texts))
        for chunk in in_chunks(len(texts), self.runtime.progress):
            empty = [position for position in chunk.positions if not any(texts[position])]
            if empty:
                yield self._by_prior(empty)
            others = {position: texts[position] for position in chunk.positions if any(texts[position])}
            for result in (
                self._with_llm(others, chunk, counted) if self.state.local else self.through_stages(others, chunk)
            ):
                counted.unfamiliar += int((result.novelty > HIGH_NOVELTY).sum())
                yield result
            counted.shortened += chunk.shortened + chunk.cut
        if tally is None:
            counted.note(self.settings.max_novelty)
        else:
            tally.add(counted)

    def _by_prior(self, positions: list[int]) -> StageResult:
        """An empty text speaks for no class, and is unlike every example."""
        choice = self.decision.choose(torch.zeros(len(positions), len(self.state.task.classes), dtype=torch.float64))
        novelty = torch.ones(len(positions), dtype=torch.float64)
        is_unsure = self.decision.is_doubtful(choice) | (novelty > self.decision.max_novelty)
        return StageResult(positions, choice, novelty, is_unsure, is_early=False, basis=None)

    def _with_llm(self, texts: dict[int, Parts], chunk: Chunk, tally: Tally) -> Iterator[StageResult]:
        """A text that the large model has no answer for is left to the local models."""
        unsure = list(texts)
        if self.llm_share < 1:
            # The chunk keeps what the models make of the texts, so this first look costs little.
            first_look = self.local.through_stages(texts, chunk)
            margins = [pair for result in first_look for pair in zip(result.positions, result.choice.margin.tolist())]
            unsure = [position for position, margin in margins if margin < self._least_sure_margin]
            chunk.cut = 0
        asked = answered(self.state, [texts[position] for position in unsure], self.runtime, tally)
        labels = llm_predictions(self.state, asked)
        usable = {position: text for position, text, label in zip(unsure, asked, labels) if label is not None}
        tally.llm_answers += len(asked)
        tally.unusable_answers += len(asked) - len(usable)
        yield from self.through_stages(usable, chunk)
        others = {position: text for position, text in texts.items() if position not in usable}
        yield from self.local.through_stages(others, chunk)

    def through_stages(self, texts: dict[int, Parts], chunk: Chunk) -> Iterator[StageResult]:
        """The texts at some positions of one chunk."""
        if not texts:
            return
        union = self.state.featurizer
        excerpts = dict(zip(texts, self.passages.focus(list(texts.values()), chunk)))
        deciding = partial(self.passages.deciding, chunk)
        pending = torch.tensor(list(texts))
        found: ByMember = {}
        for stage, decision in zip(self.stages, self._decisions):
            if not len(pending):
                return
            further = [member for member in stage.positions if member not in found]
            pending_texts = [excerpts[position].text for position in pending.tolist()]
            found |= union.transform(pending_texts, further, self.runtime, chunk)
            features = head_features(union, found, self.runtime)
            logits = stage.head.logits(features)
            choice = decision.choose(logits)
            is_doubtful = decision.is_doubtful(choice)
            is_last_stage = stage is self.stages[-1]
            is_sure = choice.margin >= max(stage.least_margin, self.least_early_margin)
            done = (is_sure & ~is_doubtful) | is_last_stage
            if done.any():
                positions = pending[done].tolist()
                read = [excerpts[position] for position in positions]
                kinds = score_kinds(union, stage.positions, self.runtime)
                llm_sources = [source for source, kind in enumerate(kinds) if kind == ANSWERS]
                basis = Basis(stage, decision, features[done], read, llm_sources, deciding)
                novelty = stage.head.novelty.of(basis.features.views, logits[done])
                is_unsure = is_doubtful[done] | (novelty > decision.max_novelty)
                yield StageResult(positions, choice.of_rows(done), novelty, is_unsure, not is_last_stage, basis)
            pending = pending[~done]
            found = {member: own[~done] for member, own in found.items()}

    def collect(self, texts: Sequence[Parts]) -> Collected:
        """The results as arrays, without a record for each text."""
        shape = len(texts), len(self.state.task.classes)
        whole = Collected(
            probabilities=torch.zeros(shape, dtype=torch.float64),
            preferences=torch.zeros(shape, dtype=torch.float64),
            chosen=torch.zeros(shape, dtype=torch.bool),
            is_unsure=torch.zeros(len(texts), dtype=torch.bool),
        )
        for result in self.run(texts):
            whole.probabilities[result.positions] = result.choice.probabilities
            whole.preferences[result.positions] = result.choice.preferences
            whole.chosen[result.positions] = result.choice.chosen
            whole.is_unsure[result.positions] = result.is_unsure
        return whole
