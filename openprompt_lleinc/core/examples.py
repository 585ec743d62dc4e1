"""The rows that a head is fitted to, and how they are held out."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..limits import CLASSES, ROWS
from .features import Features

MIN_SHOTS = 4  # With fewer, held-out scores say more about the holding out than about the classifier.


@dataclass(frozen=True)
class Examples:
    """Features with (rows, classes) targets. Rows with the same number in ``groups`` are held out together."""

    features: Features
    targets: Tensor
    groups: Tensor

    @cached_property
    def labels(self) -> Tensor:
        return self.targets.argmax(dim=1)

    def __getitem__(self, rows: Tensor | slice) -> "Examples":
        return Examples(self.features[rows], self.targets[rows], self.groups[rows])

    def extended(self, features: Features, labels: Tensor) -> "Examples":
        """These examples, followed by more rows that each form a group of their own."""
        targets = torch.cat([self.targets, one_hot(labels, self.targets.shape[1])])
        groups = torch.cat([self.groups, max(self.groups.tolist(), default=0) + 1 + torch.arange(len(labels))])
        return Examples(self.features + features, targets, groups)

    def of_present_classes(self) -> "Examples":
        present = self.targets.any(dim=0)
        return Examples(self.features.of_classes(present), self.targets[:, present], self.groups)

    @cached_property
    def order(self) -> Tensor:
        return canonical_order(self.features.views[0], self.labels)

    @cached_property
    def leaders(self) -> Tensor:
        """One row of each group."""
        return self.order[np.unique(self.groups[self.order].numpy(), return_index=True)[1]]

    @cached_property
    def folds(self) -> Tensor:
        """Each row's fold. A fold has one group of every class, and a group that a class cannot spare is in fold -1.

        A row that left alone would be judged by a fit in which its own class is the smallest, which is badly
        pessimistic at few shots.
        """
        labels = self.labels[self.order]
        _, firsts, members = np.unique(self.groups[self.order].numpy(), return_index=True, return_inverse=True)
        leaders, is_leader = torch.from_numpy(firsts[members]), torch.from_numpy(np.isin(range(len(labels)), firsts))
        folds = torch.zeros_like(labels).masked_scatter(is_leader, rank_in_class(labels[is_leader]))[leaders]
        needed = (_count_by_class(folds, labels) == 1)[labels]
        return folds.masked_fill(torch.isin(leaders, leaders[needed]), -1)[self.order.argsort()]

    @cached_property
    def can_hold_out(self) -> bool:
        """Whether the typical class has groups enough for held-out scores to be believed."""
        return float(_count_by_class(self.groups, self.labels).double().quantile(0.5)) >= MIN_SHOTS


def _count_by_class(values: Tensor, labels: Tensor) -> Tensor:
    """How many different values each class's rows have."""
    classes = int(labels.max()) + 1
    return ((values * classes + labels).unique() % classes).bincount()


def check_classes(labels: Tensor, names: Sequence[Any]) -> None:
    """Raise a ``ValueError`` unless there are two classes or more, each with an example, within the limits."""
    ROWS.check(len(labels), "The training set")
    CLASSES.check(len(names), "The training set")
    counts = torch.bincount(labels, minlength=len(names)).tolist()
    present = [name for name, count in zip(names, counts) if count]
    if len(present) == 1:
        raise ValueError(
            f"All examples have the label {present[0]!r}, so there is only one class. Add examples of another class."
        )
    if missing := [name for name, count in zip(names, counts) if not count]:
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


def one_hot(labels: Tensor, classes: int = -1) -> Tensor:
    return torch.nn.functional.one_hot(labels, classes).double()


def balanced_weights(labels: Tensor) -> Tensor:
    """A weight for each row such that the weights sum to 1 and every class has the same total."""
    counts = torch.bincount(labels).double()
    return 1 / (counts[labels] * counts.count_nonzero())


def rank_in_class(labels: Tensor) -> Tensor:
    """0 for each class's first row, 1 for its second, and so on."""
    order = labels.argsort(stable=True)
    ranks = torch.arange(len(labels)) - torch.searchsorted(labels[order], labels[order])
    return ranks[order.argsort()]
