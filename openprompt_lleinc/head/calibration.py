"""Turning a method's scores and the label words' into logits that mean what they say."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .examples import Examples, balanced_weights
from .features import ANSWERS
from .hyperparameters import Hyperparameters
from .reliability import reliance_on

_STEPS = 8  # A fixed number of Newton steps makes the result a smooth function of the examples.


class Calibration(NamedTuple):
    """A class's logit is ``logit_scale * (method's score + weighted zero-shot scores - offset) + bias``.

    ``zero_shot_weights`` is (sources of zero-shot scores, classes), and the next two have a number for each class.
    ``row_mean_weight`` of a row's mean zero-shot score is first taken off each of them.
    """

    logit_scale: Tensor
    zero_shot_weights: Tensor
    zero_shot_offsets: Tensor
    bias: Tensor
    row_mean_weight: Tensor

    @classmethod
    def prior(
        cls,
        examples: Examples,
        score_kinds: Sequence[str | None],
        hyperparameters: Hyperparameters,
        name_biases: Tensor | None = None,
    ) -> "Calibration":
        """What the hyperparameters expect. Only a source of plain answers is already weighed by the labels."""
        zeros = torch.zeros_like(examples.sizes)
        one = zeros.new_ones(1)
        logit_scale = one[0] * hyperparameters.logit_scale * (len(zeros) / 2) ** hyperparameters.class_power
        reliances = {
            source: reliance_on(examples, answers, hyperparameters)
            for source, answers in _answers(examples, score_kinds).items()
        }
        # A good source knows much of what the others could add. Until examples have checked those, assume that of all.
        overlap = (len(examples) * hyperparameters.answer_overlap + 1) / (len(examples) + 1)
        for reliance in reliances.values():
            logit_scale = logit_scale * (1 - overlap * reliance.reliability)
        by_kind: list[Any] = [
            hyperparameters.zero_shot_weights.get(kind, 1 / logit_scale) if kind else 0 for kind in score_kinds
        ]
        for source, reliance in reliances.items():
            by_kind[source] = reliance.weight / logit_scale
        weights = torch.cat([one[:0], *(one * weight for weight in by_kind)])
        zero_shot_weights = weights[:, None].expand(-1, len(zeros))
        # Classes compete, so only the differences among a row's scores count. A tag is compared with its scores for
        # the examples, and the row's mean score stands in as one more of those.
        row_mean_weight = one[0] / (len(examples) + 1) if examples.kind.is_multilabel else one[0]
        centres = _zero_shot_centres(examples, len(weights), name_biases)
        return cls(logit_scale, zero_shot_weights, weights @ centres, zeros, row_mean_weight)

    def zero_shot_term(self, zero_shot_scores: Tensor | None) -> Tensor:
        """What the label words add to the method's scores, as (rows, classes); or (classes,) zeros without any."""
        if zero_shot_scores is None or not len(self.zero_shot_weights):
            return torch.zeros_like(self.bias)
        return self.source_terms(zero_shot_scores).sum(dim=0) - self.zero_shot_offsets

    def source_terms(self, zero_shot_scores: Tensor | None) -> Tensor:
        """(sources, rows, classes), what each source adds before the offsets are taken off."""
        if zero_shot_scores is None or not len(self.zero_shot_weights):
            return self.bias.new_zeros(0, 1, len(self.bias))
        return self.zero_shot_weights[:, None] * self._by_source(zero_shot_scores)

    def _by_source(self, zero_shot_scores: Tensor) -> Tensor:
        """(sources, rows, classes)."""
        sources = zero_shot_scores.unflatten(1, (-1, len(self.bias))).transpose(0, 1)
        return sources - self.row_mean_weight * sources.mean(dim=2, keepdim=True)

    def logits(self, method_scores: Tensor, zero_shot_scores: Tensor | None) -> Tensor:
        return self.logit_scale * (method_scores + self.zero_shot_term(zero_shot_scores)) + self.bias

    def with_zero_shot_of(self, other: "Calibration", multiple: float) -> "Calibration":
        """This calibration, with a multiple of what the label words add to the other's logits added to its own."""
        factor = multiple * other.logit_scale / self.logit_scale
        return self._replace(
            zero_shot_weights=self.zero_shot_weights + factor * other.zero_shot_weights,
            zero_shot_offsets=self.zero_shot_offsets + factor * other.zero_shot_offsets,
        )

    def fitted(
        self,
        examples: Examples,
        held_out_scores: Tensor,
        hyperparameters: Hyperparameters,
        name_biases: Tensor | None = None,
    ) -> "Calibration":
        """This calibration, moved to explain the examples' labels by their held-out scores and their label words."""
        centres = _zero_shot_centres(examples, len(self.zero_shot_weights), name_biases)
        terms = held_out_scores[None]
        if examples.features.zero_shot_scores is not None:
            sources = self._by_source(examples.features.zero_shot_scores) - centres[:, None]
            terms = torch.cat([terms, sources])
        start = self.logit_scale * torch.cat([self.bias.new_ones(1), self.zero_shot_weights[:, 0]])
        weights, bias = _most_probable(terms, start, self.bias, examples, hyperparameters)
        logit_scale = weights[0]
        zero_shot_weights = weights[1:, None].expand_as(self.zero_shot_weights)
        if not examples.is_scored.all():
            # A class without examples has only its label words, so they get the weight that they earn alone. It
            # wins a text to which no other class gives half the score that it gives its own examples.
            if len(zero_shot_weights):
                alone, _ = _most_probable(terms[1:], start[1:], torch.zeros_like(bias), examples, hyperparameters)
                zero_shot_weights = zero_shot_weights.where(examples.is_scored, alone[:, None])
            own_score = balanced_weights(examples.labels) @ (held_out_scores * examples.targets).sum(dim=1)
            bias = bias.where(examples.is_scored, logit_scale * own_score.clamp(min=0) / 2)
        zero_shot_weights = zero_shot_weights / logit_scale
        return Calibration(
            logit_scale, zero_shot_weights, (zero_shot_weights * centres).sum(dim=0), bias, self.row_mean_weight
        )


def _answers(examples: Examples, score_kinds: Sequence[str | None]) -> dict[int, Tensor]:
    """The examples' (rows, classes) scores from each source of plain answers."""
    shape = len(examples), len(score_kinds), examples.targets.shape[1]
    scores = examples.features.zero_shot_scores
    by_source = examples.targets.new_zeros(shape) if scores is None else scores.reshape(shape)
    return {source: by_source[:, source] for source, kind in enumerate(score_kinds) if kind == ANSWERS}


def _zero_shot_centres(examples: Examples, sources: int, name_biases: Tensor | None) -> Tensor:
    """(sources, classes), the scores that say nothing. A tag's are its mean over the examples and one usual text."""
    centres = examples.targets.new_zeros(sources, examples.targets.shape[1])
    if name_biases is not None and not examples.sizes.all():  # Once every class has an example, those show the bias.
        centres = name_biases.view_as(centres).to(centres)
    zero_shot_scores = examples.features.zero_shot_scores
    if examples.kind.is_multilabel and zero_shot_scores is not None:
        return (zero_shot_scores.sum(dim=0).view_as(centres) + centres) / (len(zero_shot_scores) + 1)
    return centres


def _most_probable(
    terms: Tensor, start: Tensor, start_bias: Tensor, examples: Examples, hyperparameters: Hyperparameters
) -> tuple[Tensor, Tensor]:
    """The weights of (terms, rows, classes) scores and each class's bias, by logistic regression under normal priors.

    The weights' logarithms and the biases take Newton steps by turns. The examples' own mix is part of the
    likelihood, so the result holds for even classes.
    """
    kind = examples.kind
    _, group_of_row, group_sizes = examples.groups.unique(return_inverse=True, return_counts=True)
    row_weights = 1 / group_sizes[group_of_row, None].double()  # Near copies count once.
    sizes = (row_weights * examples.targets).sum(dim=0)
    own_prior = kind.size_logits(sizes, len(group_sizes))
    weight_precision = hyperparameters.weight_spread**-2
    bias_precision = hyperparameters.bias_spread**-2

    log_factors = torch.zeros_like(start)
    bias = start_bias
    scores = torch.tensordot(start, terms, 1)
    for _ in range(_STEPS):
        weights = start * log_factors.exp()
        probabilities = kind.probabilities(scores + bias + own_prior)
        slope = weights * torch.tensordot(terms, row_weights * (examples.targets - probabilities), 2)
        information = weights[:, None] * kind.covariance(terms, probabilities, row_weights) * weights
        information = information + weight_precision * torch.eye(len(start))
        # Far from the optimum a step may be wild, so tanh bounds it.
        log_factors = log_factors + torch.linalg.solve(information, slope - weight_precision * log_factors).tanh()
        scores = torch.tensordot(start * log_factors.exp(), terms, 1)

        probabilities = kind.probabilities(scores + bias + own_prior)
        slope = sizes - (row_weights * probabilities).sum(dim=0) - bias_precision * (bias - start_bias)
        variances = (row_weights * probabilities * (1 - probabilities)).sum(dim=0)
        # Competing classes move at once, so each takes half a step.
        bias = bias + (slope / (variances * (1 if kind.is_multilabel else 2) + bias_precision)).tanh()
    return start * log_factors.exp(), bias
