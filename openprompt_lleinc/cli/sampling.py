"""The order in which a table's rows are offered, for ``suggest``, ``label`` and ``count``."""

import random
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import pandas as pd

from ..tables.columns import Columns
from ..tables.values import Text, text_key
from ..tables.writing import escaped

# A sample of the rows that were not examples says so in a column, since it must be counted differently.
DRAWN_FROM = "drawn_from"
REST = "rest"


@dataclass(frozen=True)
class Order:
    """Which rows come first: the most useful, the likeliest of a class to ``find``, or random ones."""

    find: str | None = None
    is_random: bool = False
    is_rest: bool = False

    def __post_init__(self) -> None:
        if self.find is not None and self.is_random:
            raise ValueError("--find takes the likeliest rows, and --random takes any. Give one of them.")
        if self.is_rest and not self.is_random:
            raise ValueError("--rest says where a random sample is drawn from, so it needs --random.")

    def marked(self, table: pd.DataFrame) -> pd.DataFrame:
        return table.assign(**{DRAWN_FROM: REST}) if self.is_rest else table


def texts_as_written(table: pd.DataFrame, columns: Columns) -> list[Text | None]:
    """The rows' texts as they come back from a CSV file that a command has written, with any escapes."""
    return columns.texts(table[columns.names["text"]].astype(object).map(escaped))


def unknown_positions(table: pd.DataFrame, columns: Columns, known: Collection[Text]) -> list[int]:
    """The positions of the rows that have a text, which is not among the ``known`` ones, with or without an escape."""
    keys = set(map(text_key, known))
    spellings = zip(columns.texts(table), texts_as_written(table, columns))
    return [
        position
        for position, (text, written) in enumerate(spellings)
        if text and written and text_key(text) not in keys and text_key(written) not in keys
    ]


def in_random_order(table: pd.DataFrame, positions: Collection[int]) -> list[int]:
    """A table always has the same order, so a larger sample begins with a smaller one."""
    wanted = set(positions)
    order = random.Random(1).sample(range(len(table)), len(table))
    return [position for position in order if position in wanted]


def still_to_sample(order: Sequence[int], texts: Sequence[Text | None], sampled: Sequence[Text]) -> list[int] | None:
    """That order without the rows that a sample has already; or ``None`` if it cannot have been drawn in that order."""
    unmatched = Counter(map(text_key, sampled))
    remaining = []
    for place, position in enumerate(order):
        key = text_key(texts[position] or "")
        if unmatched[key] and place < 2 * len(sampled):  # Up to half of the rows may have been skipped.
            unmatched[key] -= 1
        else:
            remaining.append(position)
    return None if unmatched.total() else remaining


def is_of_rest(sample: pd.DataFrame) -> bool:
    return DRAWN_FROM in sample.columns and REST in sample[DRAWN_FROM].tolist()
