"""Answering sure texts early, from fewer forward passes."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ..core.features import Features
from ..core.head import Head
from ..core.recipe import is_better
from ..features.chunks import in_chunks
from ..features.joined import JoinedFeaturizer, Parts
from ..features.word_scores import with_word_scores
from ..features.wording import MOST_OPTIONS
from .caution import HIGH_NOVELTY, Caution, note_unfamiliar
from .long_texts import PassageReader

# An early stage answers when its best class leads the next by this much in probability.
SENTENCE_MARGIN = 0.95  # This margin holds while only sentence encoders have read the text.
PROMPT_MARGIN = 0.6  # Afterwards, this one is multiplied by the share of the templates that have not read it.


class Stage(NamedTuple):
    """A head over some of the featurizer's blocks."""

    blocks: list[int]
    head: Head
    margin: float = 0.0


class Answers(NamedTuple):
    """What one stage made of the texts at some positions. ``texts`` is what it read of them."""

    positions: list[int]
    texts: list[Parts]
    stage: Stage
    features: Features
    probabilities: Tensor
    novelty: Tensor
    unsure: Tensor
    early: bool


def early_blocks(featurizer: JoinedFeaturizer, weights: Sequence[float]) -> Iterator[tuple[list[int], float]]:
    """Each early stage's blocks and margin: sentence encoders first, then the templates from the weightiest down."""
    used = [index for index, block in enumerate(featurizer.blocks) if block.is_sentence]
    passes = featurizer.passes([index for index in range(len(featurizer.blocks)) if index not in used]).values()
    for done, following in enumerate(
        sorted(passes, key=lambda own: -sum(weights[index] for index in featurizer.views_among(own)))
    ):
        if used:
            yield used, PROMPT_MARGIN * (1 - done / len(passes)) if done else SENTENCE_MARGIN
        used = sorted(used + following)


def relaxed(stage: Stage, last: Head, labels: Tensor) -> Stage:
    """The stage with the least margin above which the last head is not clearly better on the held-out examples.

    Only with many classes, where the examples are enough to tell, and a prompt cannot list the classes.
    """
    own, whole = stage.head.calibration.held_out, last.calibration.held_out
    if own.shape[1] <= MOST_OPTIONS:
        return stage
    leads = stage.head.decide(own.exp()).lead
    for margin in torch.linspace(0, stage.margin, 20).tolist():
        sure = leads >= margin
        if not is_better((whole.argmax(dim=1) == labels)[sure], (own.argmax(dim=1) == labels)[sure], 2):
            return stage._replace(margin=margin)
    return stage


def answer(
    stages: Sequence[Stage],
    reader: PassageReader,
    texts: Sequence[Parts],
    caution: Caution,
    progress: bool,
) -> Iterator[Answers]:
    """Each text once, from the first stage that is sure of it, or else the last. No other text has a say in that."""
    featurizer = reader.featurizer
    caution.note_limits(stages[-1].head)
    # No stage may promise a precision that the whole classifier cannot.
    is_possible = caution.least_confidence(stages[-1].head) <= 1
    thresholds = [caution.least_confidence(stage.head) if is_possible else torch.inf for stage in stages]
    max_novelty, unfamiliar = 1 if caution.max_novelty is None else caution.max_novelty, 0
    for chunk in in_chunks(len(texts), progress):
        pending, states = torch.tensor(chunk.positions), dict[int, Tensor]()
        read = {own: reader.focused(texts[own], stages[0].blocks, stages[0].head, chunk) for own in chunk.positions}
        for stage, threshold in zip(stages, thresholds):
            unread = [block for block in stage.blocks if block not in states]
            states |= featurizer.encode([read[position] for position in pending.tolist()], unread, chunk)
            features, early = with_word_scores(featurizer, states, reader.words), stage is not stages[-1]
            probabilities = stage.head.logits(features).exp()
            decision = stage.head.decide(probabilities)
            unsure = decision.confidence < threshold
            done = (decision.lead >= stage.margin) & ~unsure | (not early)
            if done.any():
                novelty = stage.head.novelty(own := features[done], probabilities[done])
                unsure = unsure[done] | (novelty > max_novelty)
                unfamiliar += int((novelty > HIGH_NOVELTY).sum())
                positions = pending[done].tolist()
                seen = [read[each] for each in positions]
                yield Answers(positions, seen, stage, own, probabilities[done], novelty, unsure, early)
            if done.all():
                break
            pending, states = pending[~done], {block: state[~done] for block, state in states.items()}
    if caution.max_novelty is None:
        note_unfamiliar(unfamiliar, len(texts))


def collected(answers: Iterable[Answers], texts: int, classes: int) -> tuple[Tensor, Tensor]:
    """The (texts, classes) probabilities, and which texts are unsure."""
    probabilities, unsure = torch.zeros(texts, classes, dtype=torch.float64), torch.zeros(texts, dtype=torch.bool)
    for some in answers:
        probabilities[some.positions], unsure[some.positions] = some.probabilities, some.unsure
    return probabilities, unsure
