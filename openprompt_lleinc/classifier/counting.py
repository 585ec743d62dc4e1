"""How many of some texts have each class, by a labelled random sample of them."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import NamedTuple

import pandas as pd
import torch
from torch import Tensor

from ..core.decision import Decision
from ..core.prevalence import Shares, Stratum, estimated_shares, fitted_slope, most_remaining
from ..features.chunks import Parts
from ..messages import listed, note
from ..tables.values import Answer, Label, labels_in
from .cascade import StageResult
from .snapshot import Snapshot


class Entry(NamedTuple):
    """A row that is counted, and the group that it is counted in."""

    text: Parts
    group: Hashable


class Sample(NamedTuple):
    """``is_of_rest`` says that it was drawn only from the texts that were not examples."""

    entries: list[Entry]
    labels: list[Answer]
    is_of_rest: bool


def grouped_sample(sample: Sequence[Parts], groups: Sequence[Hashable] | None, entries: Sequence[Entry]) -> list[Entry]:
    """The sample's entries, which must be among all the ``entries``. Without its own groups, it takes theirs."""
    if not sample:
        raise ValueError("There is no count without a sample. Label some of the texts, chosen at random.")
    groups_of = defaultdict(set)
    wanted = set(sample)
    for entry in entries:
        if entry.text in wanted:
            groups_of[entry.text].add(entry.group)
    if groups is None:
        for text, text_groups in groups_of.items():
            if len(text_groups) > 1:
                raise ValueError(f"The text {text[0]!r:.60} is in several groups. Give the sample's groups too.")
        groups = [next(iter(groups_of[text]), None) for text in sample]
    sampled = list(map(Entry, sample, groups))
    strangers = Counter(sampled) - Counter(entry for entry in entries if entry.text in wanted)
    if strangers:
        raise ValueError(
            f"{strangers.total()} rows of the sample are not among the texts, or not as often or in the same group, "
            f"such as {next(iter(strangers)).text[0]!r:.60}. The sample must be drawn from the texts that are counted."
        )
    return sampled


def count(
    snapshot: Snapshot,
    decision: Decision,
    answer: Callable[[Sequence[Parts]], Iterable[StageResult]],
    entries: Sequence[Entry],
    sample: Sample,
) -> pd.DataFrame:
    """A row for each group and class. A label that the classifier lacks is counted by the sample alone."""
    task = snapshot.task
    if isinstance(sample.labels[0], tuple) and not task.has_tags:
        raise ValueError("The sample has tags, but this classifier gives a text one label. Fit it again with tags.")
    new_labels = sorted({label for answer in sample.labels for label in labels_in(answer)} - set(task.classes), key=str)
    if new_labels:
        note(f"The classifier has no class {listed(list(map(repr, new_labels)), 5)}. The sample alone counts those.")
    classes = [*task.classes, *new_labels]
    known = _known_entries(snapshot, entries, sample)
    unknown = Counter(entries) - Counter(entry for entry, _ in known)
    sums, sampled_probabilities = _summed_probabilities(snapshot, decision, answer, unknown, sample.entries)
    sampled_probabilities = torch.nn.functional.pad(sampled_probabilities, (0, len(new_labels)))
    sampled_targets = _targets(sample.labels, classes)

    sizes = Counter(entry.group for entry in entries)
    known_labels = defaultdict(list)
    for entry, label in known:
        known_labels[entry.group].append(label)
    strata = {}
    for group in _in_order(list(sizes)):
        rows = sizes[group] - len(known_labels[group])
        is_sampled = torch.tensor([entry.group == group for entry in sample.entries])
        means = torch.nn.functional.pad(sums[group] / max(rows, 1), (0, len(new_labels)))
        strata[group] = Stratum(rows, means, sampled_probabilities[is_sampled], sampled_targets[is_sampled])
    slope = fitted_slope(list(strata.values()))

    order = [*task.table_order, *range(len(task.classes), len(classes))]
    tables = []
    for group, stratum in strata.items():
        known_counts = _targets(known_labels[group], classes).sum(dim=0)
        table = _table(stratum, estimated_shares(stratum, slope, task.has_tags), known_counts, sizes[group])
        if sample.is_of_rest:
            found = stratum.targets.sum(dim=0)
            table["found"] = (known_counts + found).long().tolist()
            table["remaining"] = [most_remaining(stratum.rows, len(stratum.targets), int(hits)) for hits in found]
        table.index = pd.MultiIndex.from_product([[group], classes], names=["group", "label"])
        tables.append(table.iloc[order])
    return pd.concat(tables)


def _in_order(groups: list[Hashable]) -> list[Hashable]:
    """Numbers and ISO dates are sorted. Other values, such as the names of months, stay as they first came."""
    if not all(re.fullmatch(r"\d*|\d{4}-[-\d :]+", str(group)) for group in groups):
        return groups
    return sorted(groups, key=lambda group: (len(str(group)), str(group)))


def _known_entries(snapshot: Snapshot, entries: Sequence[Entry], sample: Sample) -> list[tuple[Entry, Answer]]:
    """The rows that a sample of the rest could not have had, since they are examples, with their labels."""
    if not sample.is_of_rest:
        return []
    labels = {row.key: row.label for row in snapshot.store.labelled.rows}
    sampled = {entry.text for entry in sample.entries}
    return [(entry, labels[entry.text]) for entry in entries if entry.text in labels and entry.text not in sampled]


def _summed_probabilities(
    snapshot: Snapshot,
    decision: Decision,
    answer: Callable[[Sequence[Parts]], Iterable[StageResult]],
    entries: Counter[Entry],
    sampled: Sequence[Entry],
) -> tuple[dict[Hashable, Tensor], Tensor]:
    """Each group's summed probabilities, and those of each sampled row. A text is read once, and no other is kept."""
    repeats = defaultdict(list)
    for entry, times in entries.items():
        repeats[entry.text].append((entry.group, times))
    sums: dict[Hashable, Tensor] = defaultdict(lambda: torch.zeros_like(decision.mix))
    kept = {entry.text: decision.mix for entry in sampled}

    def add(text: Parts, probabilities: Tensor) -> None:
        for group, times in repeats[text]:
            sums[group] += times * probabilities
        if text in kept:
            kept[text] = probabilities.clone()

    held_out = _held_out_probabilities(snapshot, decision)
    unread = [text for text in repeats if text not in held_out]
    for text in repeats.keys() & held_out.keys():
        add(text, held_out[text])
    for result in answer(unread):
        for position, probabilities in zip(result.positions, result.choice.probabilities):
            add(unread[position], probabilities)
    return sums, torch.stack([kept[entry.text] for entry in sampled])


def _held_out_probabilities(snapshot: Snapshot, decision: Decision) -> dict[Parts, Tensor]:
    """An example would vouch for its own label. One that cannot be held out gets the mix, which says nothing of it."""
    head = snapshot.head
    probabilities = decision.mix.expand(len(head.labelled), -1)
    if len(head.held_out):
        can_leave = head.labelled.folds[:, None] >= 0
        probabilities = decision.choose(head.held_out).probabilities.where(can_leave, probabilities)
    return dict(zip((row.key for row in snapshot.store.labelled.rows), probabilities))


def _targets(answers: Sequence[Answer], classes: Sequence[Label]) -> Tensor:
    marks = [[label in labels_in(answer) for label in classes] for answer in answers]
    return torch.tensor(marks, dtype=torch.float64).view(len(answers), len(classes))


def _table(stratum: Stratum, shares: Shares, known_counts: Tensor, size: int) -> pd.DataFrame:
    """The shares among all of a group's rows, the known ones included."""
    counts = {
        name: known_counts + (stratum.rows * values if stratum.rows else 0) for name, values in shares._asdict().items()
    }
    table = pd.DataFrame({name: (values / size).numpy() for name, values in counts.items()})
    return table.assign(rows=pd.Series(counts["share"].round().numpy()).astype("Int64"))
