"""Labels with very few examples that are a slip of the keys away from a common one."""

import difflib
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from ..core.examples import MIN_SHOTS
from ..core.store import Row
from ..tables.values import label_key, labels_in
from .task import Task

_RARITY = 5  # A label may be a misspelling of one that has this many times its examples.
_LIKENESS = 0.8


class Misspelling(NamedTuple):
    label: str
    examples: int
    meant: str
    meant_examples: int

    def __str__(self) -> str:
        return f"{self.label!r} ({self.examples}) for {self.meant!r} ({self.meant_examples})"


def misspellings(task: Task, examples: Sequence[Row]) -> list[Misspelling]:
    """A declared class is never one."""
    sizes = Counter(label for row in examples for label in labels_in(row.label) if isinstance(label, str))
    common = [label for label in sizes if sizes[label] >= _RARITY]
    rare = [label for label in sizes if sizes[label] < MIN_SHOTS and label not in task.declared]
    return [
        Misspelling(label, sizes[label], meant, sizes[meant])
        for label in rare
        for meant in common
        if sizes[meant] >= _RARITY * sizes[label] and _is_slip(label, meant)
    ]


def _is_slip(label: str, other: str) -> bool:
    """Labels that differ in a number, or by a whole prefix such as "ir", are meant to differ."""
    if abs(len(label) - len(other)) > 1 or re.findall(r"\d", label) != re.findall(r"\d", other):
        return False
    return bool(difflib.get_close_matches(label_key(label), [label_key(other)], cutoff=_LIKENESS))
