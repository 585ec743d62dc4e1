"""Where the examples came from: their votes, how they were chosen, and which of them may judge the classifier."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from statistics import median_low

import torch
from torch import Tensor

from ..featurizers.base import Parts
from ..head.examples import Provenance
from ..head.store import ExampleStore, Row
from ..llm.answers import llm_answer_of
from ..tables.selection import Selection, key_digest
from ..tables.values import labels_in
from .task import Task

Selections = Mapping[str, Selection]
"""How texts were chosen, by their ``key_digest``."""
# Random examples judge alone if there are so many, and this share of any given ones that look like a sample too.
_LEAST_RANDOM = 20
_LEAST_RANDOM_SHARE = 0.25
_ABOUT_EQUAL = 0.8


def with_selections(rows: Sequence[Row], selections: Selections) -> list[Row]:
    """The rows, of which the examples say how their texts were chosen."""
    if not selections:
        return list(rows)

    def marked(row: Row) -> Row:
        known = selections.get(key_digest(row.key), Selection())
        return row._replace(drawn_from=str(known)) if known.rank > Selection.parse(row.drawn_from).rank else row

    return [row if row.label is None else marked(row) for row in rows]


def are_suggested(keys: Collection[Parts], selections: Selections) -> list[bool]:
    if not selections:  # No text need be hashed.
        return [False] * len(keys)
    return [selections.get(key_digest(key), Selection()).is_suggested for key in keys]


def selections_of(rows: Sequence[Row]) -> dict[str, Selection]:
    return {key_digest(row.key): Selection.parse(row.drawn_from) for row in rows if row.drawn_from}


def merged(*sources: Selections) -> dict[str, Selection]:
    found: dict[str, Selection] = {}
    for source in sources:
        found |= {digest: own for digest, own in source.items() if own.rank > found.get(digest, Selection()).rank}
    return found


def with_table(held: Sequence[Row], table: Sequence[Row]) -> list[Row]:
    """The held rows, and those of a further table with a vote each.

    A table that only repeats rows of an earlier one brings no vote. One that has all of an earlier table's rows is
    that table, grown, and takes its place.
    """
    earlier: dict[int, Counter[object]] = defaultdict(Counter)
    for row in held:
        for number in row.votes if row.label is not None else ():
            earlier[number][row.key, row.label] += 1
    votes = Counter[object]((row.key, row.label) for row in table)
    if any(not votes - own for own in earlier.values()):
        return [*held, *(row._replace(votes=()) for row in table)]
    replaced = {number for number, own in earlier.items() if own <= votes}
    kept = [row._replace(votes=tuple(number for number in row.votes if number not in replaced)) for row in held]
    number = max(earlier, default=0) + 1
    return [*kept, *(row._replace(votes=(number,)) for row in table)]


def tallied(rows: Sequence[Row]) -> list[Row]:
    """One row for each text and label, with all of its votes, which says whether another label has outvoted it."""
    answers = [(row.key, answer) for row in rows if (answer := llm_answer_of(row.key))]
    answered = {key: key for key, _ in sorted(answers, key=lambda pair: bool(pair[1].text))}
    by_label: dict[object, list[Row]] = defaultdict(list)
    for row in rows:
        row = row._replace(key=answered.get(row.key, row.key))  # A text keeps its last answer that is not blank.
        by_label[row.key, row.label].append(row)
    joined = [
        same[-1]._replace(votes=() if same[0].label is None else tuple(vote for row in same for vote in row.votes))
        for same in by_label.values()
    ]
    drawn = [row for row in rows if row.drawn_from]
    drawn_from = {
        row.key: row.drawn_from for row in sorted(drawn, key=lambda row: Selection.parse(row.drawn_from).rank)
    }
    winners = {(row.key, row.label) for rivals in _by_text(joined).values() for row in _winners(rivals)}
    return [
        row
        if row.label is None
        else row._replace(drawn_from=drawn_from.get(row.key, ""), is_outvoted=(row.key, row.label) not in winners)
        for row in joined
    ]


def _by_text(rows: Sequence[Row]) -> dict[object, list[Row]]:
    by_text = defaultdict(list)
    for row in rows:
        if row.label is not None:
            by_text[row.key].append(row)
    return by_text


def _winners(rivals: list[Row]) -> list[Row]:
    """The labels with the most votes; or the sets of tags from which the votes differ by the fewest tags."""
    total = sum(len(row.votes) for row in rivals)
    support = Counter(label for row in rivals for _ in row.votes for label in labels_in(row.label))
    # Giving a label disagrees with the votes that lack it, and no longer with those that have it.
    dissents = [sum(total - 2 * support[label] for label in labels_in(row.label)) for row in rivals]
    least = min(dissents)
    return [row for row, dissent in zip(rivals, dissents) if dissent == least]


def usual_votes(counts: Collection[int]) -> int:
    """A typical text's number of rows, which is taken for the number of coders. More than that are repeats."""
    return median_low(counts) if counts else 1


def vote_proportions(task: Task, store: ExampleStore) -> Tensor | None:
    """(examples, classes), each class's share of the votes on an example's text; ``None`` if all are unanimous."""
    shares_of = {}
    for rivals in store.conflicts:
        votes = torch.tensor([len(row.votes) for row in rivals], dtype=torch.float64)
        shares_of[rivals[0].key] = votes @ task.targets(rivals) / votes.sum()
    if not shares_of:
        return None
    examples = store.labelled.rows
    return torch.stack([shares_of.get(row.key, own) for row, own in zip(examples, task.targets(examples))])


def provenance_of(rows: Sequence[Row]) -> Provenance:
    """That of the examples among these tallied rows."""
    votes = {key: Counter(vote for row in rivals for vote in row.votes) for key, rivals in _by_text(rows).items()}
    usual = usual_votes([by_table.total() for by_table in votes.values()])
    usual_in_table = usual_votes([count for by_table in votes.values() for count in by_table.values()])
    examples = [row for row in rows if row.is_example]
    counts = [max(1, votes[row.key].total() // usual) for row in examples]
    repeats = [1 + sum(max(0, count // usual_in_table - 1) for count in votes[row.key].values()) for row in examples]
    winners = Counter(row.key for row in examples)
    repeats = [max(1, times // winners[row.key]) for row, times in zip(examples, repeats)]  # Tied labels share them.
    selections = [Selection.parse(row.drawn_from) for row in examples]

    sizes = Counter[object]()
    given = [(row, times) for row, times, selection in zip(examples, repeats, selections) if not selection.rank]
    for row, times in given:
        sizes.update(dict.fromkeys(labels_in(row.label), times))
    has_quotas = _are_mostly_equal(sizes.values())
    needed = _LEAST_RANDOM if has_quotas else max(_LEAST_RANDOM, math.ceil(_LEAST_RANDOM_SHARE * len(given)))
    is_random = sum(selection.is_random for selection in selections) >= (needed if given else 1)
    # A text whose vote is tied has no true label to judge by.
    is_judge = [
        winners[row.key] == 1 and (selection.is_random if is_random else not selection.is_suggested)
        for row, selection in zip(examples, selections)
    ]
    return Provenance(
        counts=torch.tensor(counts, dtype=torch.float64),
        repeats=torch.tensor(repeats, dtype=torch.float64),
        is_judge=torch.tensor(is_judge, dtype=torch.bool),
        is_random=is_random,
        shows_mix=is_random or not has_quotas,
        has_suggestions=any(selection.is_suggested for selection in selections),
        has_quotas=has_quotas,
        random_needed=needed,
    )


def _are_mostly_equal(sizes: Collection[int]) -> bool:
    """Whether most classes have about the largest number, or two have just that, as when so many were picked."""
    largest = max(sizes, default=0)
    return list(sizes).count(largest) > 1 or 2 * sum(size >= _ABOUT_EQUAL * largest for size in sizes) > len(sizes)
