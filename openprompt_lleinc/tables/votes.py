"""The label that a sampled row counts as, when several coders have given it one."""

from collections.abc import Sequence
from statistics import multimode

from ..messages import note
from .selection import key_digest
from .values import Target, labels_in, number_key


def leading_votes(text: Sequence[str], votes: Sequence[Target]) -> list[Target]:
    """The labels with the most votes, of which the first counts.

    A tie is settled by lot, so that no coder or class is favoured. The lot depends only on the text and the labels.
    """
    keys = [tuple(sorted(set(map(number_key, labels_in(vote))))) for vote in votes]
    winners = sorted(multimode(keys), key=lambda key: key_digest([*text, *key]))
    return [votes[keys.index(key)] for key in winners]


def note_ties(leaders: Sequence[Sequence[Target]]) -> None:
    ties = sum(len(own) > 1 for own in leaders)
    if ties:
        note(f"{ties} rows of the sample have a tied vote. Each counts as one of its coders' labels, drawn by lot.")
