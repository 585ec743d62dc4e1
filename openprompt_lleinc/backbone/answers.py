"""How likely an instruction-tuned model is to give each of some answers, of any number of tokens."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import torch
from torch import Tensor
from torch.nn.functional import pad
from transformers import PreTrainedModel

from .batching import Prompt
from .fast.causal import Start
from .forward import pooled, run_stacks
from .views import HEAD_INPUT, TEXT_MEAN, Output, View, pool
from .vocabulary import vocabulary_logits

if TYPE_CHECKING:
    from openprompt import Template

Tokens = tuple[int, ...]


def encode_with_options(
    plm: PreTrainedModel, template: "Template", batch: Prompt, views: Sequence[View | Output], start: Start | None
) -> list[Tensor]:
    """As ``encode_views``. An ``Output`` whose ``detail`` holds some answers' tokens gives their log-probabilities.

    The model may give only those answers, so it is asked only where they part. Answers with different first tokens
    need no further pass. ``TEXT_MEAN`` leaves out the prompts' ``start``.
    """
    stacks = run_stacks(plm, template, batch, start=start)

    def scores(answers: Sequence[Tokens]) -> Tensor:
        forks = _forks(answers)
        states: dict[Tokens, Tensor] = {(): pooled(HEAD_INPUT, stacks)}
        totals = states[()].new_zeros(len(states[()]), len(answers))
        for stem in sorted(forks, key=len, reverse=True):
            if stem not in states:
                further = run_stacks(plm, template, _followed_by(batch, stem), stacks[0], start)
                steps = pooled(HEAD_INPUT, further).chunk(len(stem), dim=1)
                states |= {stem[: count + 1]: step for count, step in enumerate(steps)}
            tokens = torch.tensor(forks[stem])
            chances = vocabulary_logits(plm, states[stem][:, None], tokens)[:, 0, tokens].log_softmax(dim=1)
            for index, answer in enumerate(answers):
                if answer[: len(stem)] == stem:
                    totals[:, index] += chances[:, forks[stem].index(answer[len(stem)])].to(totals.device)
        return totals

    def text_mean() -> Tensor:
        positions = stacks[0].positions.clone()
        positions[:, : len(start.tokens) if start else 0] = False
        return pool(View("upper", "mean"), replace(stacks[0], positions=positions))

    def vectors(view: View | Output) -> Tensor:
        if isinstance(view, View):
            return pooled(view, stacks)
        return text_mean() if view.name == TEXT_MEAN.name else scores(view.detail)

    return list(map(vectors, views))


def _forks(answers: Sequence[Tokens]) -> dict[Tokens, list[int]]:
    """Each stem after which the answers part, with the tokens that may come next."""
    following = defaultdict(set)
    for answer in answers:
        for count, token in enumerate(answer):
            following[answer[:count]].add(token)
    return {stem: sorted(tokens) for stem, tokens in following.items() if len(tokens) > 1}


def _followed_by(batch: Prompt, stem: Tokens) -> Prompt:
    """The batch with the stem of an answer after each prompt, and a mask on each of that stem's tokens."""
    tokens = torch.tensor(stem).expand(len(batch["input_ids"]), -1)
    places = batch["loss_ids"].argmax(dim=1, keepdim=True) + 1 + torch.arange(len(stem))

    def extended(values: Tensor, new: Tensor) -> Tensor:
        return pad(values, (0, len(stem))).scatter(1, places, new)

    masks = extended(torch.zeros_like(batch["loss_ids"]), torch.ones_like(tokens))
    if "decoder_input_ids" in batch:
        return {**batch, "decoder_input_ids": extended(batch["decoder_input_ids"], tokens), "loss_ids": masks}
    attended = extended(batch["attention_mask"], torch.ones_like(tokens))
    return {"input_ids": extended(batch["input_ids"], tokens), "attention_mask": attended, "loss_ids": masks}
