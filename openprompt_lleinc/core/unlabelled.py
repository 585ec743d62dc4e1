"""Learning from unlabelled rows, by adding the surest of them as examples."""

from typing import NamedTuple

import torch
from torch import Tensor

from .decision import Decision, Method
from .examples import Features, canonical_order
from .recipe import Recipe

SHARES = (0.3, 0.5, 0.7)  # of the rows that each class wins, round by round
MIN_ODDS = 4.0  # of a held-out example getting its own class rather than any given other
MOST_ROWS = 3000  # each round costs the cube of this
NONE_GUESSED = "No unlabelled text joined the fit: there are too few, or the examples are too often mistaken."


class Guesses(NamedTuple):
    rows: Tensor  # indices into the unlabelled rows
    labels: Tensor


def learn_from(
    unlabelled: Features, plain: Decision, method: Method, recipe: Recipe, guesses: Guesses | None = None
) -> tuple[Decision, Guesses]:
    """``method`` on the examples of its fit ``plain``, followed by guessed rows; by default the recipe's guesses.

    A guessed label always looks right, so it cannot calibrate. The new logits get the spread that the plain
    ones have on the unlabelled rows.
    """
    if guesses is None:
        start = plain if method == recipe.decide else recipe.decide(plain.examples, plain.labels)
        guesses = guess(start, unlabelled, recipe)
    if not len(guesses.rows):
        return plain, guesses
    decision = method(plain.examples + unlabelled[guesses.rows], torch.cat([plain.labels, guesses.labels]))
    before, after = (float(each.scores(unlabelled).var(dim=1).mean()) for each in (plain, decision))
    decision.sharpness = plain.sharpness * (before / after) ** 0.5 if after else plain.sharpness
    return decision, guesses


def guess(decision: Decision, unlabelled: Features, recipe: Recipe) -> Guesses:
    """Labels for the surest rows, starting from the recipe's fit; none if the examples do not support guessing.

    A class takes a share of the rows that it wins, however many those are, so nothing assumes even classes.
    """
    examples, labels = decision.examples, decision.labels
    if not _reliable(decision, labels):
        return Guesses(labels[:0], labels[:0])
    order = canonical_order(unlabelled.views[0], labels.new_zeros(len(unlabelled)))
    offered = order[torch.linspace(0, len(order) - 1, min(len(order), MOST_ROWS)).round().long()]
    candidates = unlabelled[offered]
    for share in SHARES:
        rows, guessed = _surest(decision.scores(candidates), share)
        if share != SHARES[-1]:
            decision = recipe.decide(examples + candidates[rows], torch.cat([labels, guessed]))
    return Guesses(offered[rows], guessed)


def _reliable(decision: Decision, labels: Tensor) -> bool:
    """Where mistakes are common, a large class's mistakes would swamp a small class's guesses."""
    if decision.held_out is None:
        return True
    right = (decision.example_scores.argmax(dim=1) == labels)[labels.bincount()[labels] > 1]
    return bool(right.sum() * labels.max() >= MIN_ODDS * (~right).sum())


def _surest(scores: Tensor, share: float) -> Guesses:
    best = scores.topk(2, dim=1)
    order = (best.values[:, 0] - best.values[:, 1]).argsort(descending=True, stable=True)
    winners = best.indices[:, 0]
    won = (order[winners[order] == label] for label in range(scores.shape[1]))
    rows = torch.cat([own[: int(share * len(own))] for own in won])
    return Guesses(rows, winners[rows])
