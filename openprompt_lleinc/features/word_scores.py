"""The label words' scores from each of several joined models."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import torch
from torch import Tensor

from ..core.features import Features
from ..encoding.views import SCORES
from .featurizer import Featurizer
from .joined import JoinedFeaturizer

_BARE_ANSWERS = {"yes", "no", "maybe", "true", "false"}


@torch.no_grad()
def with_word_scores(joined: JoinedFeaturizer, states: Mapping[int, Tensor], words: list[list[str]] | None) -> Features:
    """Some blocks' states, with each of their models' label-word scores.

    A class that has no words gets the mean of the others' scores, which speaks neither for it nor against it.
    """
    sources, worded = [], torch.tensor([bool(own) for own in words or []])
    for featurizer, blocks, is_scored in _sources(joined, states) if words and len(states[min(states)]) else []:
        if is_scored:
            scores = torch.stack([states[block] for block in blocks]).mean(dim=0)
        else:
            vectors = {template: states[own[0]] for (_, template), own in joined.passes(blocks).items()}
            scores = featurizer.word_scores(vectors, list(filter(None, words or [])), joined.max_length)
        sources.append(scores.mean(dim=1, keepdim=True).repeat(1, len(worded)).masked_scatter(worded, scores))
    views = [states[block] for block in joined.views_among(states)]
    return Features.of(views, torch.cat(sources, dim=1) if sources else None)


def scored_states(
    joined: JoinedFeaturizer, states: Features, words: list[list[str]] | None, blocks: Sequence[int] = ()
) -> Features:
    """Stored states in these blocks, or in all, with their label words' scores."""
    blocks = blocks or range(len(states.views))
    return with_word_scores(joined, {block: states.views[block] for block in blocks}, words)


def word_kinds(joined: JoinedFeaturizer, blocks: Iterable[int]) -> list[str | None]:
    """The kind of each source of label-word scores, by which the recipe scales it; ``None`` if it means nothing."""
    answers = {answer.lower() for answer in joined.wording.answers}
    kinds: list[str | None] = []
    for featurizer, _, is_scored in _sources(joined, blocks):
        if is_scored:
            kinds.append(featurizer.SCORES_KIND)
        elif answers and answers <= _BARE_ANSWERS and not featurizer.IS_PROMPTED:
            kinds.append(None)  # Yes and no mean nothing to a model that has not read the question.
        else:
            kinds.append(featurizer.WORD_KIND)
    return kinds


def drops_descriptions(joined: JoinedFeaturizer, words: Sequence[Sequence[str]] | None) -> bool:
    """Whether the options were too long for all their words, and no other model reads those."""
    is_cut = any(own[1:] for own in words or []) and not any(each.endswith(")") for each in joined.wording.answers)
    return is_cut and bool(joined.wording.answers) and all(SCORES in own.VIEWS for own in joined.featurizers)


def _sources(joined: JoinedFeaturizer, blocks: Iterable[int]) -> Iterator[tuple[Featurizer, list[int], bool]]:
    """Each model, the blocks that give its label-word scores, and whether they hold those scores as they are."""
    for model, featurizer in enumerate(joined.featurizers):
        is_scored = SCORES in featurizer.VIEWS and bool(joined.wording.answers)
        view = SCORES if is_scored else featurizer.VIEWS[0]
        if own := [
            index for index in blocks if (joined.blocks[index].model, joined.blocks[index].view) == (model, view)
        ]:
            yield featurizer, own, is_scored
