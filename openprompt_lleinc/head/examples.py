"""The rows that a head is fitted to, and how they are held out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..limits import CLASSES, ROWS
from .features import Features
from .targets import NOMINAL, TargetKind, one_hot

MIN_SHOTS = 4  # With fewer, held-out answers say too little to be reported.


class Provenance(NamedTuple):
    """What some examples say of the texts that they were taken from.

    Attributes:
        counts: (rows,), how often each came, in whatever tables. The default mix follows these.
        repeats: (rows,), how many of those texts each surely stands for. Two tables may hold the very same one.
        is_judge: (rows,), which are typical enough for their held-out answers to be reported.
        is_random: Whether the judges are known to be a random sample.
        shows_mix: Whether the judges' numbers tell how common the classes are.
        has_suggestions: Whether a classifier chose some of the examples.
        has_quotas: Whether the user seems to have given a set number of each class.
        random_needed: How many random examples would judge alone.
    """

    counts: Tensor
    repeats: Tensor
    is_judge: Tensor
    is_random: bool = False
    shows_mix: bool = True
    has_suggestions: bool = False
    has_quotas: bool = False
    random_needed: int = 0


@dataclass(frozen=True)
class Examples:
    """Features with (rows, classes) targets. Rows with the same number in ``groups`` are held out together.

    Attributes:
        vote_proportions: (rows, classes), the coders' votes that the targets sum up, unless they are all unanimous.
        known_provenance: By default each row stands for one text, and is typical.
    """

    features: Features
    targets: Tensor
    groups: Tensor
    kind: TargetKind = NOMINAL
    vote_proportions: Tensor | None = None
    known_provenance: Provenance | None = None

    @classmethod
    def of(cls, features: Features, targets: Tensor, kind: TargetKind = NOMINAL) -> "Examples":
        """Examples that are each a group of their own."""
        return cls(features, targets, torch.arange(len(targets)), kind)

    def __len__(self) -> int:
        return len(self.targets)

    def __getitem__(self, rows: Tensor | slice) -> "Examples":
        provenance = self.provenance
        return Examples(
            self.features[rows],
            self.targets[rows],
            self.groups[rows],
            self.kind,
            None if self.vote_proportions is None else self.vote_proportions[rows],
            provenance._replace(
                counts=provenance.counts[rows], repeats=provenance.repeats[rows], is_judge=provenance.is_judge[rows]
            ),
        )

    @cached_property
    def provenance(self) -> Provenance:
        ones = torch.ones(len(self), dtype=torch.float64)
        return self.known_provenance or Provenance(ones, ones, ones.bool())

    @property
    def soft_targets(self) -> Tensor:
        return self.targets if self.vote_proportions is None else self.vote_proportions

    @cached_property
    def labels(self) -> Tensor:
        """Each row's class. Tags do not divide the rows, so with tags they all count as one class here."""
        return self.kind.strata(self.targets)

    @cached_property
    def sizes(self) -> Tensor:
        """(classes,), how many examples each class or tag has."""
        return self.targets.sum(dim=0)

    @property
    def repeated_sizes(self) -> Tensor:
        """(classes,), as :attr:`sizes`, but a text counts as often as it came."""
        return self.provenance.counts @ self.targets

    @cached_property
    def shots(self) -> float:
        """The geometric mean size of the classes or tags that have examples."""
        sizes = self.sizes[self.sizes > 0]
        return float(sizes.log().mean().exp()) if len(sizes) else 1.0

    def extended(self, features: Features, labels: Tensor) -> "Examples":
        """These examples, followed by more rows that each form a group of their own."""
        if not len(labels):
            return self
        new_targets = one_hot(labels, self.targets.shape[1])
        new_groups = max(self.groups.tolist(), default=0) + 1 + torch.arange(len(labels))
        return Examples(
            self.features + features,
            torch.cat([self.targets, new_targets]),
            torch.cat([self.groups, new_groups]),
            self.kind,
            vote_proportions=None if self.vote_proportions is None else torch.cat([self.vote_proportions, new_targets]),
        )

    @cached_property
    def is_scored(self) -> Tensor:
        """(classes,), those that a method scores: every tag, and every class that has an example."""
        return self.kind.is_scored(self.sizes)

    def of_scored_classes(self) -> "Examples":
        if self.is_scored.all():
            return self
        return replace(
            self,
            features=self.features.of_classes(self.is_scored),
            targets=self.targets[:, self.is_scored],
            kind=self.kind.of_classes(self.is_scored),
            vote_proportions=None if self.vote_proportions is None else self.vote_proportions[:, self.is_scored],
        )

    @cached_property
    def order(self) -> Tensor:
        return canonical_order(self.features.views[0], self.labels)

    @cached_property
    def leaders(self) -> Tensor:
        """One row of each group."""
        return self._one_of_each_group(self.order)

    @cached_property
    def judges(self) -> Tensor:
        """One typical row of each group that has any."""
        return self._one_of_each_group(self.order[self.provenance.is_judge[self.order]])

    @property
    def repeats_in_group(self) -> Tensor:
        """(rows,), how many typical texts each row's group stands for."""
        groups = self.groups.unique(return_inverse=True)[1]
        return groups.bincount(self.provenance.repeats * self.provenance.is_judge).double()[groups]

    def _one_of_each_group(self, rows: Tensor) -> Tensor:
        return rows[np.unique(self.groups[rows].numpy(), return_index=True)[1]]

    @cached_property
    def folds(self) -> Tensor:
        """Each row's fold. A fold has one group of every class, and a group that a class cannot spare is in fold -1.

        A row that left alone would be judged by a fit in which its own class is the smallest, which is badly
        pessimistic at few shots.
        """
        if not len(self):
            return self.labels
        labels = self.labels[self.order]
        _, firsts, group_of_row = np.unique(self.groups[self.order].numpy(), return_index=True, return_inverse=True)
        leaders = torch.from_numpy(firsts[group_of_row])
        is_leader = leaders == torch.arange(len(labels))
        folds = torch.zeros_like(labels).masked_scatter(is_leader, rank_in_class(labels[is_leader]))[leaders]
        is_needed = (_count_by_class(folds, labels) == 1)[labels]
        return folds.masked_fill(torch.isin(leaders, leaders[is_needed]), -1)[self.order.argsort()]

    @cached_property
    def can_hold_out(self) -> bool:
        """Whether most examples are of classes with groups enough for held-out answers to be reported."""
        if not len(self):
            return False
        group_counts = _count_by_class(self.groups, self.labels)
        return 2 * int(group_counts[group_counts >= MIN_SHOTS].sum()) > int(group_counts.sum())


def _count_by_class(values: Tensor, labels: Tensor) -> Tensor:
    """How many different values each class's rows have."""
    classes = int(labels.max()) + 1
    return ((values * classes + labels).unique() % classes).bincount()


def check_classes(labels: Tensor, names: Sequence[object]) -> None:
    """Raise a ``ValueError`` unless there are two classes or more, each with an example, within the limits."""
    ROWS.check(len(labels), "The training set")
    CLASSES.check(len(names), "The training set")
    counts = torch.bincount(labels, minlength=len(names)).tolist()
    present = [name for name, count in zip(names, counts) if count]
    if len(present) == 1:
        raise ValueError(
            f"All examples have the label {present[0]!r}, so there is only one class. Add examples of another class."
        )
    missing = [name for name, count in zip(names, counts) if not count]
    if missing:
        raise ValueError(
            f"No example has the label {', '.join(map(repr, missing))}. Give every class an example, or "
            "leave that class out."
        )


def canonical_order(rows: Tensor, labels: Tensor) -> Tensor:
    """An order of the rows that depends only on their contents, so that ties always fall the same way."""
    key = (rows.numpy() * np.cos(np.arange(rows.shape[1]))).sum(axis=1)
    classes, places = np.unique(labels.numpy(), return_inverse=True)
    class_key = np.array([np.sort(key[places == place]).mean() for place in range(len(classes))])
    return torch.from_numpy(np.lexsort((class_key[places], key)))


def balanced_weights(labels: Tensor) -> Tensor:
    """A weight for each row such that the weights sum to 1 and every class has the same total."""
    counts = torch.bincount(labels).double()
    return 1 / (counts[labels] * counts.count_nonzero())


def rank_in_class(labels: Tensor) -> Tensor:
    """0 for each class's first row, 1 for its second, and so on."""
    order = labels.argsort(stable=True)
    ranks = torch.arange(len(labels)) - torch.searchsorted(labels[order], labels[order])
    return ranks[order.argsort()]
