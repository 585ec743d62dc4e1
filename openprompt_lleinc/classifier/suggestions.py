"""Which unlabelled texts to label next."""

import random
from functools import partial
from numbers import Integral
from typing import Any

from torch import Tensor

from ..core.selection import most_informative
from ..core.store import ExampleStore, Row
from ..messages import note
from ..tables.values import Text
from .inputs import rows_of
from .snapshot import Snapshot

_MOST_CANDIDATES = 5000  # Every pair of candidates is compared.


def suggest(snapshot: Snapshot, texts: list[Text], count: int, progress: bool) -> list[Text]:
    if not isinstance(count, Integral) or count < 1:
        raise ValueError(f"count must be a positive whole number, not {count!r}.")
    labelled = {row.key for row in snapshot.store.labelled.rows}
    rows = list({row.key: row for row in rows_of(texts) if row.key not in labelled}.values())
    if not rows:
        raise ValueError("There is no unlabelled text to choose from. Pass some that is not among the examples.")
    if len(rows) > _MOST_CANDIDATES:
        note(f"Choosing among a random {_MOST_CANDIDATES:,} of the {len(rows):,} unlabelled texts.")
        rows = random.Random(0).sample(rows, _MOST_CANDIDATES)
    candidates = encoded(snapshot, rows, snapshot.store, progress, {})
    return [candidates.rows[index].text for index in ranked(snapshot, candidates, count)[0]]


def encoded(
    snapshot: Snapshot, rows: list[Row], known: ExampleStore, progress: bool, excerpts: dict[Any, Any]
) -> ExampleStore:
    """The rows as a prediction would read them. ``excerpts`` keeps what is read of long texts, for a later call."""
    for key in (row.key for row in rows if row.key not in excerpts and snapshot.featurizer.windows.is_long(row.key[0])):
        first = [*snapshot.early_stages, snapshot.last_stage][0]
        if (excerpt := snapshot.reader.focused(key, first.blocks, first.head)) != key:
            excerpts[key] = excerpt
    rows = [row._replace(key=excerpts.get(row.key, row.key)) for row in rows]
    return known.with_rows(rows, partial(snapshot.featurizer.states, progress=progress))


def ranked(snapshot: Snapshot, candidates: ExampleStore, count: int) -> tuple[list[int], Tensor]:
    """The positions of the most useful candidates, and the probabilities of all."""
    features, head = snapshot.features(candidates.features), snapshot.last_stage.head
    probabilities = head.logits(features).exp()
    return most_informative(head.decide(probabilities).lead, features.views, count), probabilities
