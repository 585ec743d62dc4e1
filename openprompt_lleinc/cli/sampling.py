"""The order in which a table's rows are offered, for ``suggest``, ``label`` and ``count``."""

from collections import Counter, defaultdict, deque
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import xxhash

from ..tables.selection import ALL, DRAWN_FROM, REST, SEARCH, USEFUL, Selection, text_digest
from ..tables.values import Text, text_key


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
    def kind(self) -> str:
        if self.is_random:
            return REST if self.is_rest else ALL
        return USEFUL if self.find is None else SEARCH


def flags_for(kind: str) -> str:
    """The flags that draw a sample of this kind."""
    return "--random --rest" if kind == REST else "--random"


def unknown_positions(texts: Sequence[Text | None], known: Collection[Text]) -> list[int]:
    """The positions of the rows that have a text, which is not among the ``known`` ones."""
    keys = set(map(text_key, known))
    return [position for position, text in enumerate(texts) if text and text_key(text) not in keys]


def sample_selection(selections: Sequence[Selection], path: Path) -> Selection:
    """What the rows of one sample say of their draw. If it has been extended, that is the largest of their tables."""
    draws = {(selection.kind, selection.seed) for selection in selections}
    if len(draws) > 1 or any(selection.kind and not selection.is_sample for selection in selections):
        raise ValueError(
            f"{path} is not one random sample, as its column {DRAWN_FROM!r} shows. Draw one with lleinc suggest "
            "--random."
        )
    return max(selections, default=Selection())


class Draw:
    """A table's rows in a random order, of which every start is a random sample.

    A row's rank depends only on its text and the seed. So the order can be found again from a sample, even after the
    table was sorted or changed, and the rows that the sample then lacks are known.

    Args:
        texts: Each row's text, or ``None``.
        examples: The classifier's, which a sample of the ``REST`` leaves out unless they are in it already.
        earlier: What a sample of these rows says of its draw, and its texts.

    Attributes:
        order: The positions of the rows that can be drawn.
        places: For each of the earlier sample's rows, its place in that order, or ``None`` if the table lacks it.
    """

    def __init__(
        self,
        texts: Sequence[Text | None],
        kind: str,
        examples: Collection[Text],
        earlier: tuple[Selection, Sequence[Text | None]] | None = None,
    ) -> None:
        digests = [text and text_digest(text) for text in texts]
        sampled = [text and text_digest(text) for text in earlier[1]] if earlier else []
        left_out = {text_digest(text) for text in examples} - set(sampled) if kind == REST else set()
        seed = earlier[0].seed if earlier else xxhash.xxh32_hexdigest(" ".join(filter(None, digests)).encode())

        times = Counter[str]()
        ranks = {}
        for position, digest in enumerate(digests):
            if digest and digest not in left_out:
                times[digest] += 1
                ranks[position] = xxhash.xxh3_64_intdigest(f"{seed} {digest} {times[digest]}".encode())
        self.order = sorted(ranks, key=ranks.__getitem__)
        self._selection = Selection(kind, len(self.order), seed)
        self._rows = len(texts)

        wanted = set(sampled)
        free: dict[object, deque[int]] = defaultdict(deque)
        for place, position in enumerate(self.order):
            if digests[position] in wanted:
                free[digests[position]].append(place)
        self.places = [free[digest].popleft() if free[digest] else None for digest in sampled]

    @classmethod
    def going_on(
        cls,
        texts: Sequence[Text | None],
        kind: str,
        examples: Collection[Text],
        selections: Sequence[Selection],
        sampled: Sequence[Text | None],
        path: Path,
    ) -> "Draw":
        """The draw that the sample in a file has begun. Rows with one text and one place are several coders' votes."""
        selection = sample_selection(selections, path)
        if selection.kind != kind or not selection.seed:
            flags = flags_for(kind)
            raise ValueError(
                f"The column {DRAWN_FROM!r} of {path} names no draw by {flags}, so it cannot go on. Begin a new sample."
            )
        marks = [own.place or -number for number, own in enumerate(selections)]
        rows = [(text and text_digest(text), mark) for text, mark in zip(sampled, marks)]
        drawn = dict(zip(rows, sampled))
        draw = cls(texts, kind, examples, (selection, list(drawn.values())))
        places = dict(zip(drawn, draw.places))
        draw.places = [places[row] for row in rows]
        if all(place is None for place in draw.places):
            raise ValueError(f"{path} was drawn from another table. Name a new file.")
        return draw

    def selection(self, place: int | None) -> Selection:
        """What is recorded of the row at this place in the order, or of one that is not in it."""
        return self._selection._replace(place=0 if place is None else place + 1)

    @property
    def selections(self) -> list[Selection]:
        """That for each of the table's rows."""
        places = {position: place for place, position in enumerate(self.order)}
        return [self.selection(places.get(position)) for position in range(self._rows)]

    @property
    def reach(self) -> int:
        """The size of the smallest sample that has all of the earlier one's rows."""
        return max((place + 1 for place in self.places if place is not None), default=0)

    def still_to_draw(self, size: int) -> list[int]:
        """The positions of the rows that a sample of this size has beside the earlier one's."""
        taken = set(self.places)
        return [position for place, position in enumerate(self.order[:size]) if place not in taken]
