"""Answering sure texts early, from fewer forward passes."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from ..core.examples import Features
from ..tables.values import Text
from .fitted import Fitted
from .reader import Reader
from .setups import SENTENCE
from .storage import Saved

# How far the best class's probability must lead the next one's.
SENTENCE_LEAD = 0.95  # when only sentence encoders have read the text
PROMPT_LEAD = 0.6  # afterwards, times the share of the templates that have not


class Stage(NamedTuple):
    fitted: Fitted
    lead: float = 0.0


class Answers(NamedTuple):
    """What one stage made of the texts at some positions."""

    positions: list[int]
    fitted: Fitted
    features: Features
    logits: Tensor


def early_stages(saved: Saved, reader: Reader, whole: Fitted) -> list[Stage]:
    """Classifiers on more and more blocks: the sentence encoders, then the templates from the weightiest down.

    Each is calibrated by itself, so there are none if the examples are too few for that.
    """
    if whole.plain.held_out is None:
        return []
    blocks = saved.setup.blocks
    used = [index for index, block in enumerate(blocks) if block.view == SENTENCE]
    passes: dict[tuple[int, str], list[int]] = {}
    for index, block in enumerate(blocks):
        if index not in used:
            passes.setdefault((block.model, block.template), []).append(index)
    weights, stages = whole.recipe.weights or [], []
    for done, following in enumerate(sorted(passes.values(), key=lambda own: -sum(weights[i] for i in own))):
        if used:
            fitted = Fitted(saved.corpus, reader, saved.method, saved.words, saved.adaptive, used, whole.guesses)
            stages.append(Stage(fitted, PROMPT_LEAD * (1 - done / len(passes)) if done else SENTENCE_LEAD))
        used = sorted(used + following)
    return stages


def answer(
    stages: list[Stage], reader: Reader, texts: list[Text], threshold: float, progress: bool
) -> Iterator[Answers]:
    """Each text once, from the first stage that is sure of it, or else the last. No other text has a say in that."""
    for chunk in reader.chunks(texts, progress):
        pending, states = torch.tensor(chunk.positions), dict[int, Tensor]()
        for fitted, lead in stages:
            states |= chunk.encode(pending.tolist(), [block for block in fitted.blocks if block not in states])
            features = fitted.features(reader, states)
            logits = fitted.logits(features)
            first, second = logits.exp().topk(2, dim=1).values.T
            sure = (first - second >= lead) & (first >= threshold) | (not fitted.is_early)
            if sure.any():
                yield Answers(pending[sure].tolist(), fitted, features[sure], logits[sure])
            if sure.all():
                break
            pending, states = pending[~sure], {block: own[~sure] for block, own in states.items()}
