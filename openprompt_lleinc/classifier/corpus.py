"""The texts that a classifier holds, with their labels and states."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor

from ..messages import note
from ..tables.values import Label, Text, text_key


class Row(NamedTuple):
    text: Text
    label: Label | None  # None for an unlabelled row


@dataclass(frozen=True)
class Corpus:
    """Rows, and for each block a (rows, width) tensor of their states."""

    rows: list[Row] = field(default_factory=list)
    states: list[Tensor] = field(default_factory=list)

    @property
    def texts(self) -> list[Text]:
        return [row.text for row in self.rows]

    def where(self, wanted: Callable[[Row], bool]) -> "Corpus":
        kept = [index for index, row in enumerate(self.rows) if wanted(row)]
        if len(kept) == len(self.rows):
            return self
        return Corpus([self.rows[index] for index in kept], [block[kept] for block in self.states])

    def with_rows(self, rows: Sequence[Row], encode: Callable[[list[Text]], list[Tensor]]) -> "Corpus":
        """A corpus of exactly these rows, for which only texts that this one lacks are encoded."""
        positions = {text_key(row.text): index for index, row in enumerate(self.rows)}
        new = {key: row.text for row in rows if (key := text_key(row.text)) not in positions}
        positions.update({key: len(self.rows) + index for index, key in enumerate(new)})
        states = self.states
        if new:
            fresh = encode(list(new.values()))
            states = [torch.cat(pair) for pair in zip(states, fresh)] if states else fresh
        order = [positions[text_key(row.text)] for row in rows]
        return Corpus(list(rows), [block[order] for block in states])


def distinct(rows: Sequence[Row]) -> list[Row]:
    """Each text once for each of its labels, and unlabelled only if it has none. Conflicts get a note."""
    labels: dict[tuple[str, ...], dict[Label | None, Row]] = defaultdict(dict)
    for row in rows:
        labels[text_key(row.text)].setdefault(row.label, row)
    kept, conflicts = [], []
    for own in labels.values():
        labelled = [row for label, row in own.items() if label is not None]
        kept += labelled or [own[None]]
        if len(labelled) > 1:
            conflicts.append(f"{labelled[0].text!r:.60} ({', '.join(repr(row.label) for row in labelled)})")
    if conflicts:
        more = f", and {len(conflicts) - 3} more" * (len(conflicts) > 3)
        note(f"The same text has conflicting labels, and counts under each: {'; '.join(conflicts[:3])}{more}.")
    return kept
