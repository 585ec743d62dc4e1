"""Which unlabelled texts to label next."""

import random
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from numbers import Integral

import torch
from torch import Tensor

from ..core.decision import Choice, Decision
from ..core.selection import most_informative
from ..core.store import ExampleStore, Row
from ..features.chunks import Parts, in_chunks
from ..features.word_scores import scored_states
from ..messages import note
from ..tables.values import Label, Text
from .cascade import StageResult
from .inputs import rows_of
from .snapshot import Snapshot

_MOST_CANDIDATES = 5000  # Every pair of candidates is compared.


def unlabelled_rows(snapshot: Snapshot, texts: list[Text], count: int) -> list[Row]:
    """The different texts among which ``count`` are to be chosen."""
    if not isinstance(count, Integral) or count < 1:
        raise ValueError(f"count must be a positive whole number, not {count!r}.")
    labelled = {row.key for row in snapshot.store.labelled.rows}
    rows = list({row.key: row for row in rows_of(texts) if row.key not in labelled}.values())
    if not rows:
        raise ValueError("There is no unlabelled text to choose from. Pass some that is not among the examples.")
    return rows


def likeliest(
    snapshot: Snapshot,
    answer: Callable[[Sequence[Parts]], Iterable[StageResult]],
    rows: list[Row],
    count: int,
    label: Label,
) -> list[Text]:
    """Every row is read, since the wanted ones may be few."""
    column = snapshot.task.column_of(label)
    probabilities = torch.zeros(len(rows), dtype=torch.float64)
    for result in answer([row.key for row in rows]):
        probabilities[result.positions] = result.choice.probabilities[:, column]
    return [rows[index].text for index in _largest(probabilities, count)]


def _largest(values: Tensor, count: int) -> list[int]:
    return values.argsort(descending=True, stable=True)[:count].tolist()


def most_useful(snapshot: Snapshot, decision: Decision, rows: list[Row], count: int, progress: bool) -> list[Text]:
    if len(rows) > _MOST_CANDIDATES:
        note(f"Choosing among a random {_MOST_CANDIDATES:,} of the {len(rows):,} unlabelled texts.")
        rows = random.Random(0).sample(rows, _MOST_CANDIDATES)
    candidates = encoded(snapshot, decision, rows, snapshot.store, progress, excerpts={})
    best, _ = ranked(snapshot, decision, candidates, count)
    return [candidates.rows[index].text for index in best]


def encoded(
    snapshot: Snapshot,
    decision: Decision,
    rows: list[Row],
    known: ExampleStore,
    progress: bool,
    excerpts: dict[Parts, Parts],
) -> ExampleStore:
    """The rows as a prediction would read them. ``excerpts`` keeps what is read of long texts, for a later call."""
    reader = snapshot.reader
    unsearched = [row.key for row in rows if row.key not in excerpts]
    unsearched = [text for text in unsearched if reader.may_hide_passage(text, snapshot.last_stage)]
    for chunk in in_chunks(len(unsearched), progress=False):
        texts = [unsearched[position] for position in chunk.positions]
        found = reader.focus(texts, snapshot.stages(early=True)[0], decision, chunk)
        excerpts.update((text, excerpt.text) for text, excerpt in zip(texts, found))
    rows = [row._replace(key=excerpts.get(row.key, row.key)) for row in rows]
    return known.with_rows(rows, partial(snapshot.featurizer.states, progress=progress))


def ranked(
    snapshot: Snapshot, decision: Decision, candidates: ExampleStore, count: int, find: Label | None = None
) -> tuple[list[int], Choice]:
    """The positions of the most useful candidates, or of the likeliest of a class; and the answers for all."""
    features = scored_states(snapshot.featurizer, candidates.features, snapshot.task.words)
    choice = decision.choose(snapshot.head.logits(features))
    if find is None:
        return most_informative(choice.lead, features.views, count), choice
    return _largest(choice.probabilities[:, snapshot.task.column_of(find)], count), choice
