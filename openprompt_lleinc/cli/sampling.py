"""The order in which a table's rows are offered, for ``suggest``, ``label`` and ``count``."""

import random
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import pandas as pd

from ..tables.columns import DRAWN_FROM, Columns
from ..tables.values import Text, is_missing, text_key
from ..tables.writing import escaped

# The column DRAWN_FROM holds one of these. Only a random sample may be counted, and one of the rest in another way.
ALL = "all"
REST = "rest"
_SEARCH = "search"
_USEFUL = "most useful"
_MOST_EARLY_SKIPS = 50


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

    @property
    def source(self) -> str:
        """What the column ``DRAWN_FROM`` says of these rows."""
        if self.is_random:
            return REST if self.is_rest else ALL
        return _USEFUL if self.find is None else _SEARCH

    def marked(self, table: pd.DataFrame) -> pd.DataFrame:
        return table.assign(**{DRAWN_FROM: self.source})

    def can_join(self, earlier: pd.DataFrame) -> bool:
        """Whether these rows may be added to earlier ones. A random sample takes no others, and joins none."""
        sources = {self.source, *drawn_from(earlier)}
        return len(sources) == 1 or sources.isdisjoint({ALL, REST})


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
        if unmatched[key] and place < 2 * len(sampled) + _MOST_EARLY_SKIPS:  # Some rows may have been skipped.
            unmatched[key] -= 1
        else:
            remaining.append(position)
    return None if unmatched.total() else remaining


def drawn_from(table: pd.DataFrame) -> set[str]:
    """What a table's rows say of how they were chosen. An empty string stands for those that do not."""
    cells = table[DRAWN_FROM].tolist() if DRAWN_FROM in table.columns else [""] * len(table)
    return {"" if is_missing(cell) else str(cell).strip() for cell in cells}
