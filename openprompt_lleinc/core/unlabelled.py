"""Guessing the labels of the surest unlabelled rows."""

import torch
from torch import Tensor

from .examples import canonical_order
from .features import Features
from .head import NO_GUESSES, Head, HeadSettings
from .partial_head import AnyHead, PartialHead
from .settings import ManifoldSettings

SHARES = (0.3, 0.5, 0.7)  # Round by round, a class takes these shares of the rows that it wins.
MIN_ODDS = 4.0  # A held-out example must get its own class this many times as often as any given other.
MOST_ROWS = 3000  # Each round costs the cube of this.
NAMED_SHARE = 0.5  # Label words alone make more mistakes, which further rounds would entrench, so they get one round.
BIAS_SHARE = 0.5  # So much of the words' leaning toward a class is taken for bias. The rest may be the true mix.
NONE_GUESSED = "No unlabelled text joined the fit: there are too few, or the examples are too often mistaken."
MOST_NOVELTY = 0.75  # Rows from the examples' own source have a mean novelty of about a half, or less.
MOST_LEAD = 0.4  # How far one class's share of the rows may go, from an even share toward all of them.
SAFE_ACCURACY = 0.95  # Examples that are this often right when held out can guess among lopsided rows too.
_LEAST_TO_CHECK = 50


def objection(head: AnyHead, unlabelled: Features) -> str | None:
    """Why guesses at these rows would probably do harm, if they would."""
    if not head.settings.checks_unlabelled or isinstance(head, PartialHead) or len(unlabelled) < _LEAST_TO_CHECK:
        return None
    rows, (held_out, targets) = unlabelled[_offered(unlabelled)], head.judged
    probabilities, even = head.logits(rows).exp(), 1 / targets.shape[1]
    if head.novelty(rows, probabilities).mean() > MOST_NOVELTY:
        return "The unlabelled texts were set aside, since they are unlike the examples."
    is_safe = len(targets) and held_out.is_right(targets).double().mean() >= SAFE_ACCURACY
    if not is_safe and probabilities.argmax(dim=1).bincount().max() / len(rows) > even + MOST_LEAD * (1 - even):
        return (
            "The unlabelled texts were set aside. Most seem to be of one class, so the guesses for the other classes "
            "would often be wrong."
        )
    return None


def _offered(unlabelled: Features) -> Tensor:
    order = canonical_order(unlabelled.views[0], torch.zeros(len(unlabelled), dtype=torch.long))
    return order[torch.linspace(0, len(order) - 1, min(len(order), MOST_ROWS)).round().long()]


def guess(head: AnyHead, unlabelled: Features) -> Tensor:
    """(guessed, 2), the surest rows and their labels. There are none if the examples do not support guessing.

    The default LLE-INC guesses, whatever the head's method. A class takes a share of the rows that it wins,
    however many those are, so nothing assumes even classes.
    """
    if objection(head, unlabelled):
        return NO_GUESSES
    offered = _offered(unlabelled)
    examples, candidates = head.examples, unlabelled[offered]
    default = HeadSettings(word_sharpness=head.settings.word_sharpness, trusts_words=head.settings.trusts_words)
    if not isinstance(head, Head):
        if isinstance(head, PartialHead):
            logits = head.logits(candidates, BIAS_SHARE * head.named(candidates).mean(dim=0))
        else:
            logits = head.logits(candidates)
        rows, labels = _surest(logits, NAMED_SHARE)
        return torch.stack([offered[rows], labels], dim=1)[head.guessable[labels]]
    if head.settings.method != default.method or head.settings.options not in (None, ManifoldSettings()):
        head = Head(examples, default, head.recipe)
    if not _is_reliable(head):
        return NO_GUESSES
    for share in SHARES:
        rows, labels = _surest(head.scores(candidates), share)
        if share != SHARES[-1]:
            head = Head(examples.extended(candidates[rows], labels), default, head.recipe)
    return torch.stack([offered[rows], labels], dim=1)


def _is_reliable(head: Head) -> bool:
    """Where mistakes are common, a large class's mistakes would swamp a small class's guesses."""
    if head.held_out_scores is None:
        return True
    right = (head.held_out_scores.argmax(dim=1) == head.examples.labels)[head.examples.folds >= 0]
    return bool(right.sum() * head.examples.labels.max() >= MIN_ODDS * (~right).sum())


def _surest(scores: Tensor, share: float) -> tuple[Tensor, Tensor]:
    best = scores.topk(2, dim=1)
    order = (best.values[:, 0] - best.values[:, 1]).argsort(descending=True, stable=True)
    winners = best.indices[:, 0]
    won = (order[winners[order] == label] for label in range(scores.shape[1]))
    rows = torch.cat([own[: int(share * len(own))] for own in won])
    return rows, winners[rows]
