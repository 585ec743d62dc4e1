"""How many of some texts have each class, by a labelled random sample of them."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

import pandas as pd
import torch
from torch import Tensor

from ..featurizers.base import Parts
from ..messages import about, listed, note, refuse_unknown
from ..pipeline.cascade import Cascade, StageResult
from ..pipeline.provenance import Selections
from ..pipeline.scale import check_on_scale
from ..pipeline.state import FittedState
from ..pipeline.variables import note_tallies, run_together
from ..tables.values import Label, Target, Text, labels_in, number_key, text_key
from .metrics import held_out_choices
from .prevalence import (
    Shares,
    Stratum,
    difference,
    estimated_mean,
    estimated_shares,
    fitted_slope,
    most_remaining,
    widened_for_quotas,
)
from .random_samples import (
    Entry,
    Sample,
    TextScores,
    check_places,
    check_scores,
    looks_picked_by_class,
    with_votes_settled,
)


class Population(NamedTuple):
    """The rows that are counted. Each may have a group and a weight. The other groups are compared ``versus`` one."""

    texts: Sequence[Text]
    groups: Sequence[Hashable] | None = None
    weights: Sequence[float] | None = None
    versus: Hashable | None = None

    @property
    def entries(self) -> list[Entry]:
        return list(map(Entry, map(text_key, self.texts), self.groups or [None] * len(self.texts)))


class Count:
    """One variable's count. It is given the results for its ``unread`` texts, and then gives its :meth:`table`.

    A label that the classifier lacks is counted by the sample alone.
    """

    def __init__(self, cascade: Cascade, population: Population, sample: Sample, selections: Selections) -> None:
        entries = population.entries
        sample = with_votes_settled(sample, entries)
        self.cascade = cascade
        self._sample = sample
        self._selections = selections
        self._is_grouped = population.groups is not None
        self._classes = _classes(cascade.state, sample)
        self._is_weighted = population.weights is not None
        self._times = Counter(entries)
        self._versus = _reference_group(_in_order([entry.group for entry in self._times]), sample, population.versus)
        # Rows with the same text cannot be told apart, so each has their mean weight.
        self._weights = dict.fromkeys(self._times, 0.0)
        for entry, weight in zip(entries, population.weights or [1.0] * len(entries)):
            self._weights[entry] += weight / self._times[entry]
        self._known = _known_labels(cascade.state, sample)
        self._unknown = [entry for entry in entries if entry.text not in self._known]
        if not sample.is_verified:
            check_places(self._unknown, sample)

        prior = cascade.decision.class_prior
        self._entries_by_text = defaultdict(list)
        for entry in dict.fromkeys(self._unknown):
            self._entries_by_text[entry.text].append(entry)
        self._sums: dict[Hashable, Tensor] = defaultdict(lambda: torch.zeros_like(prior))
        self._drawn = {entry.text: prior for entry in [*sample.entries, *sample.unlabelled]}
        examples = {row.key for row in cascade.state.store.labelled.rows}
        self._scores = TextScores(list(self._entries_by_text), len(prior), examples)
        self.unread = [text for text in self._entries_by_text if text not in examples]
        self._add_examples([text for text in self._entries_by_text if text in examples])

    def _add_examples(self, texts: list[Parts]) -> None:
        """An example would vouch for its own label, so it is held out. One that cannot be gets the class prior."""
        decision = self.cascade.decision
        rows, choice = held_out_choices(self.cascade.judged_state, decision)
        held_out = [text for text in texts if text in rows]
        self.add(held_out, choice.probabilities[[rows[text] for text in held_out]])
        needed = [text for text in texts if text not in rows]
        self._sum(needed, decision.class_prior.expand(len(needed), -1))

    def add(self, texts: list[Parts], probabilities: Tensor) -> None:
        self._sum(texts, probabilities)
        self._scores.add(texts, probabilities)

    def _sum(self, texts: list[Parts], probabilities: Tensor) -> None:
        for text, own in zip(texts, probabilities):
            for entry in self._entries_by_text[text]:
                self._sums[entry.group] += self._times[entry] * self._weights[entry] * own
            if text in self._drawn:
                self._drawn[text] = own.clone()

    def table(self) -> pd.DataFrame:
        """A row for each class, or for each group and class."""
        sample = self._sample
        is_by_quota = False
        if not sample.is_verified:
            check_scores(self._unknown, sample, self._scores, self._selections)
            is_by_quota = looks_picked_by_class(sample)
        by_group = defaultdict(list)
        for entry in self._times.elements():
            by_group[entry.group].append(entry)
        strata = {group: self._stratum(group, by_group[group]) for group in _in_order(list(by_group))}
        slope = fitted_slope(list(strata.values()))
        figures = {group: self._figures(own, by_group[group], slope, is_by_quota) for group, own in strata.items()}

        task = self.cascade.state.task
        order = [*task.table_order, *range(len(task.classes), len(self._classes))]
        tables = []
        for group, own in figures.items():
            table = pd.DataFrame(_columns(own["share"], "share", "low", "high"))
            total = sum(map(self._weights.__getitem__, by_group[group]))
            rows = total * table["share"]
            table["rows"] = rows if self._is_weighted else rows.round().astype("Int64")
            if sample.is_of_rest:
                table = table.assign(**self._search_columns(strata[group], by_group[group]))
            if task.scale:
                table = table.assign(**_columns(own["mean"], "mean", "mean_low", "mean_high"))
            if self._is_grouped:
                table = table.assign(versus=self._versus, **_differences(own, figures[self._versus]))
            table.index = pd.MultiIndex.from_product([[group], self._classes], names=["group", "label"])
            tables.append(table.iloc[order])
        whole = pd.concat(tables)
        return whole if self._is_grouped else whole.droplevel("group")

    def _weights_of(self, entries: Sequence[Entry]) -> Tensor:
        return torch.tensor([self._weights[entry] for entry in entries], dtype=torch.float64)

    def _stratum(self, group: Hashable, entries: list[Entry]) -> Stratum:
        """Those of a group's rows that the sample was drawn from."""
        sample = self._sample
        prior = self.cascade.decision.class_prior

        def padded(probabilities: Tensor) -> Tensor:
            return torch.nn.functional.pad(probabilities, (0, len(self._classes) - len(prior)))

        def probabilities_of(own: list[Entry]) -> Tensor:
            return padded(torch.stack([prior, *(self._drawn[entry.text] for entry in own)])[1:])

        weights = self._weights_of([entry for entry in entries if entry.text not in self._known])
        labelled = [entry for entry in sample.entries if entry.group == group]
        labels = [label for entry, label in zip(sample.entries, sample.labels) if entry.group == group]
        unlabelled = [entry for entry in sample.unlabelled if entry.group == group]
        return Stratum(
            rows=len(weights),
            mean_probabilities=padded(self._sums[group] / weights.sum()),
            probabilities=probabilities_of(labelled),
            targets=_targets(labels, self._classes),
            unlabelled=probabilities_of(unlabelled),
            weights=(self._weights_of([*labelled, *unlabelled]) / weights.mean()).nan_to_num(),
            design_effect=float((weights / weights.mean()).square().mean()),
        )

    def _known_targets(self, entries: list[Entry]) -> tuple[Tensor, Tensor]:
        """The weights and the targets of those rows whose labels were known before the sample."""
        known = [entry for entry in entries if entry.text in self._known]
        return self._weights_of(known), _targets([self._known[entry.text] for entry in known], self._classes)

    def _figures(self, stratum: Stratum, entries: list[Entry], slope: float, is_by_quota: bool) -> dict[str, Shares]:
        """The classes' ``share``, and any scale's ``mean``, among all of a group's rows, the known ones included."""
        task = self.cascade.state.task
        weights, targets = self._known_targets(entries)
        total = self._weights_of(entries).sum()

        def with_known(figure: Shares, known_sum: Tensor) -> Shares:
            proportion = 1 - weights.sum() / total
            return Shares(*(known_sum / total + (proportion * own if stratum.rows else 0) for own in figure))

        shares = estimated_shares(stratum, slope, task.kind)
        if is_by_quota:
            shares = widened_for_quotas(stratum, shares)
        figures = {"share": with_known(shares, weights @ targets)}
        if task.scale:
            values = targets.new_tensor(task.scale.values)
            mean = estimated_mean(stratum, slope, shares, values, is_by_quota)
            figures["mean"] = with_known(mean, (weights @ targets @ values).expand(len(values)))
        return figures

    def _search_columns(self, stratum: Stratum, entries: list[Entry]) -> dict[str, list[int]]:
        found = stratum.targets.sum(dim=0)
        return {
            "found": (self._known_targets(entries)[1].sum(dim=0) + found).long().tolist(),
            "remaining": [_most_remaining(stratum, int(hits)) for hits in found],
        }


def counted(counts: Mapping[str, Count]) -> dict[str, pd.DataFrame]:
    """Each variable's table. The texts go through the models once for them all."""
    texts = list(dict.fromkeys(text for count in counts.values() for text in count.unread))
    cascades = {name: count.cascade for name, count in counts.items()}

    def take(name: str, result: StageResult) -> None:
        counts[name].add([texts[position] for position in result.positions], result.choice.probabilities)

    skipped = {name: set(texts).difference(count.unread) for name, count in counts.items()}
    note_tallies(cascades, run_together(cascades, texts, take, skipped))
    tables = {}
    for name, count in counts.items():
        with about(name):
            tables[name] = count.table()
    return tables


def _classes(state: FittedState, sample: Sample) -> list[Label]:
    """The classifier's, and then any others that the sample has."""
    task = state.task
    if isinstance(sample.labels[0], tuple) and not task.kind.is_multilabel:
        raise ValueError("The sample has tags, but this classifier gives a text one label. Fit it again with tags.")
    new_labels = sorted({label for answer in sample.labels for label in labels_in(answer)} - set(task.classes), key=str)
    if task.scale:
        check_on_scale(new_labels, task.table_classes)
    if new_labels:
        note(f"The classifier has no class {listed(list(map(repr, new_labels)), 5)}. The sample alone counts those.")
    return [*task.classes, *new_labels]


def _reference_group(groups: list[Hashable], sample: Sample, wanted: Hashable | None) -> Hashable:
    """By default it is the first that has a name and a sampled row."""
    sampled = {entry.group for entry in sample.entries}
    if wanted is None:
        return max(groups, key=lambda group: (group in sampled, group != ""))
    if groups == [None]:
        raise ValueError("versus names one of the groups to count by, so it needs those.")
    spelt = {number_key(str(group)): group for group in groups}
    if wanted not in groups and number_key(str(wanted)) not in spelt:
        refuse_unknown([wanted], list(map(str, groups)), "the groups")
    group = groups[groups.index(wanted)] if wanted in groups else spelt[number_key(str(wanted))]
    if group not in sampled:
        raise ValueError(f"The sample has no row of {group!r}, so nothing can be compared with it. Name another group.")
    return group


def _columns(figure: Sequence[Tensor], *names: str) -> dict[str, object]:
    return {name: values.numpy() for name, values in zip(names, figure)}


def _differences(own: dict[str, Shares], reference: dict[str, Shares]) -> dict[str, object]:
    """The reference group has none from itself."""
    columns: dict[str, object] = {}
    for figure, name in {"share": "difference", "mean": "mean_difference"}.items():
        if figure in own:
            columns |= _columns(difference(own[figure], reference[figure]), name, f"{name}_low", f"{name}_high")
    return dict.fromkeys(columns, float("nan")) if own is reference else columns


def _most_remaining(stratum: Stratum, found: int) -> int:
    """The drawn rows that have no label may all have the class."""
    unlabelled = 0 if stratum.unlabelled is None else len(stratum.unlabelled)
    return unlabelled + most_remaining(stratum.rows, len(stratum.targets) + unlabelled, found + unlabelled)


def _in_order(groups: list[Hashable]) -> list[Hashable]:
    """Each once. Numbers and ISO dates are sorted. Other values, such as months' names, stay as they first came."""
    groups = list(dict.fromkeys(groups))
    if not all(re.fullmatch(r"\d*|\d{4}-[-\d :]+", str(group)) for group in groups):
        return groups
    return sorted(groups, key=lambda group: (len(str(group)), str(group)))


def _known_labels(state: FittedState, sample: Sample) -> dict[Parts, Target]:
    """The texts that a sample of the rest could not have had, since they are examples."""
    if not sample.is_of_rest:
        return {}
    drawn = {entry.text for entry in [*sample.entries, *sample.unlabelled]}
    return {row.key: row.label for row in state.store.labelled.rows if row.key not in drawn}


def _targets(answers: Sequence[Target], classes: Sequence[Label]) -> Tensor:
    marks = [[label in labels_in(answer) for label in classes] for answer in answers]
    return torch.tensor(marks, dtype=torch.float64).view(len(answers), len(classes))
