"""Telling the user when many texts are unlike the examples."""

from scipy.stats import binom

from ..messages import Unfamiliar, note

HIGH_NOVELTY = 0.95


def note_unfamiliar(count: int, total: int) -> None:
    """Tell of ``count`` texts with a high novelty, if they are clearly over a fifth of all."""
    if binom.sf(count - 1, total, 0.2) < 0.001:
        note(Unfamiliar(count, total))
