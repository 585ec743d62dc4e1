"""The arguments that may change after fitting, and the decision that they make of a head."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import compress
from numbers import Real
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..head.decision import DEFAULT_BALANCE, Choice, Decision
from ..head.examples import Provenance
from ..head.head import Head
from ..head.precision import heaviest_of, pooled_thresholds, separate_thresholds, threshold_for
from ..head.targets import TargetKind
from ..messages import listed, note, refuse_unknown
from ..tables.values import UNSURE, Label, label_key

_ROUNDING = 1e-3
_NEEDS_MIX = (
    "To promise a precision, the classifier must know how common each class is, which about equal numbers of examples "
    "do not show. State it as class_mix: --class-mix LABEL=SHARE for a class that is rare among your texts, or "
    "--class-mix even."
)


class HeldOutAnswers(NamedTuple):
    """The answers that the typical examples get from fits without them.

    Attributes:
        weights: (rows,), which put them in the ``class_prior``.
        repeats: (rows,), how often each text, or a near copy of it, came.
        row_weights: (rows,), the weight that each of those times would have in the ``class_prior``.
        class_prior: (classes,), the stated one, or else that of those examples.
        unjudged: The share in it of the classes that have no such answer.
        rows: (rows,), their positions among the examples.
    """

    choice: Choice
    targets: Tensor
    weights: Tensor
    repeats: Tensor
    row_weights: Tensor
    class_prior: Tensor
    unjudged: float
    rows: Tensor


class DecisionSettings(NamedTuple):
    """The classifier's arguments of these names."""

    class_mix: str | Mapping[Any, float] | None = None
    balance: float = DEFAULT_BALANCE
    threshold: float | None = None
    max_novelty: float | None = None
    precision: float | Mapping[Any, float] | None = None

    @property
    def answering_all(self) -> "DecisionSettings":
        return self._replace(threshold=None, max_novelty=None, precision=None)

    def check(self, classes: Sequence[Label], kind: TargetKind) -> None:
        """Raise a ``ValueError`` unless the settings are valid for these classes."""
        if not _is_share(self.balance):
            raise ValueError(f"balance must be between 0 and 1, not {self.balance!r}.")
        for name in ("threshold", "max_novelty", "precision"):
            value = getattr(self, name)
            if value is None:
                continue
            is_by_label = name == "precision" and isinstance(value, Mapping)
            shares = _by_column(value, classes, name).values() if is_by_label else [value]
            if not all(map(_is_share, shares)):
                raise ValueError(f"{name} must be between 0 and 1, or None, not {value!r}.")
            if UNSURE in classes:
                raise ValueError(f"With a {name}, no class may be called {UNSURE!r}. Rename that class.")
        self._mix(classes, torch.ones(len(classes), dtype=torch.float64), kind)

    def _mix(self, classes: Sequence[Label], usual: Tensor, kind: TargetKind) -> Tensor:
        """Classes that are given no share divide what is left, in the proportions of their ``usual`` shares.

        If nothing is left, as when a class is added to a whole mix, they keep those shares.
        """
        if self.class_mix is None:
            return usual
        if isinstance(self.class_mix, str) and self.class_mix == "even":
            return torch.full_like(usual, kind.even_share(len(classes)))
        if not isinstance(self.class_mix, Mapping):
            raise ValueError(
                f"class_mix must be None, 'even' or a map from labels to shares, not {self.class_mix!r:.60}."
            )
        shares = _by_column(self.class_mix, classes, "class_mix")
        class_prior = usual.clone()
        for column, share in shares.items():
            if not (_is_share(share) and 0 < share < 1):
                raise ValueError(f"class_mix gives {classes[column]!r} {share!r}, but a share is above 0 and below 1.")
            class_prior[column] = float(share)
        if kind.is_multilabel:
            return class_prior
        others = [column for column in range(len(classes)) if column not in shares]
        remainder = 1 - sum(shares.values())
        if others and remainder < -_ROUNDING:
            raise ValueError(f"The shares in class_mix add up to {1 - remainder:.3g}. Lower them to 1 or less.")
        if remainder > _ROUNDING:
            class_prior[others] *= remainder / class_prior[others].sum()
        return class_prior / class_prior.sum()

    def decision(self, head: Head, classes: Sequence[Label]) -> Decision:
        kind = head.labelled.kind
        decision = Decision(
            class_prior=self._mix(classes, head.class_prior, kind),
            balance_prior=self._mix(classes, head.balance_prior, kind),
            kind=kind,
            needs_tag=head.needs_tag,
            balance=self.balance,
            least_confidence=self.threshold or 0.0,
            max_novelty=1.0 if self.max_novelty is None else self.max_novelty,
        )
        if not self.precision:
            return decision
        choice, targets, weights, *_ = self.held_out_answers(head, decision)
        if isinstance(self.precision, Mapping):
            precisions = _by_column(self.precision, classes, "precision")
            return replace(decision, least_probabilities=separate_thresholds(precisions, choice, targets, weights))
        if kind.is_multilabel:  # An answer is the whole set of tags.
            needed = threshold_for(
                self.precision, choice.confidence, choice.is_right(targets), weights, heaviest_of(weights)
            )
            return replace(decision, least_confidence=max(needed, decision.least_confidence))
        thresholds = pooled_thresholds(self.precision, choice, targets, weights, decision.class_prior)
        return replace(decision, least_probabilities=thresholds.masked_fill(~targets.any(dim=0), math.inf))

    def held_out_answers(self, head: Head, decision: Decision) -> HeldOutAnswers:
        examples = head.labelled
        judges = examples.judges if len(head.held_out) else torch.zeros(0, dtype=torch.long)
        rows = judges[examples.folds[judges] >= 0]
        targets = examples.targets[rows]
        all_repeats = examples.repeats_in_group
        repeats = all_repeats[rows]
        own_prior = all_repeats[judges] @ examples.targets[judges] / all_repeats[judges].sum()
        class_prior = own_prior if self.class_mix is None else decision.class_prior
        if decision.kind.is_multilabel:
            is_stated = decision.class_prior != head.class_prior
            class_prior = class_prior.where(is_stated, own_prior)
            ratios = torch.where(targets > 0, class_prior / own_prior, (1 - class_prior) / (1 - own_prior))
            row_weights = ratios[:, is_stated].prod(dim=1)
            unjudged = 0.0
        else:
            row_weights = targets @ (class_prior / (repeats @ targets).clamp(min=1))
            unjudged = float(class_prior[~targets.any(dim=0)].sum())
        # A repeated text makes its class common, but is only one answer on how well that class is told.
        numbers = decision.kind.target_numbers(targets)
        weights = row_weights * (numbers.bincount(repeats) / numbers.bincount())[numbers]
        choice = decision.choose(head.held_out[rows])
        return HeldOutAnswers(
            choice, targets, weights / weights.mean(), repeats, row_weights, class_prior, unjudged, rows
        )

    def lacks_mix(self, provenance: Provenance) -> bool:
        """Whether neither the user nor the examples tell how common the classes are."""
        return self.class_mix is None and not provenance.shows_mix

    def check_promise(self, provenance: Provenance) -> None:
        if self.precision and self.lacks_mix(provenance):
            raise ValueError(_NEEDS_MIX)

    def note_limits(self, head: Head, decision: Decision, classes: Sequence[Label]) -> None:
        if self.max_novelty is not None and not len(head.novelty.usual):
            note("max_novelty has no effect yet: the examples are too few to tell what is usual. Label some more.")
        is_withheld = torch.as_tensor(decision.least_probabilities).isinf().expand(len(classes))
        reason = f"The examples are too few, or too often mistaken, to promise a precision of {self.precision}"
        remedy = "Label more examples, or lower the precision."
        if head.labelled.provenance.has_suggestions:
            remedy = "Suggested examples do not count. Label more that are drawn at random, or lower the precision."
        if decision.least_confidence == math.inf or is_withheld.all():
            note(f"{reason}, so every answer is {UNSURE!r}. {remedy}")
        elif is_withheld.any():
            names = listed(list(map(repr, compress(classes, is_withheld))), 10)
            note(f"{reason} for {names}, so those answers are {UNSURE!r}. {remedy}")


def _is_share(value: object) -> bool:
    return isinstance(value, Real) and 0 <= float(value) <= 1


def _by_column(values: Mapping[Any, float], classes: Sequence[Label], setting: str) -> dict[int, float]:
    """A map's values by their classes' positions. Labels match by their spelling, so a flag's "1" is the class 1."""
    columns = {label_key(label): column for column, label in enumerate(classes)}
    unknown = [label for label in values if label_key(label) not in columns]
    try:
        refuse_unknown(unknown, list(map(str, classes)), "the classes")
    except ValueError as error:
        raise ValueError(f"{setting} cannot be used. {error}") from None
    return {columns[label_key(label)]: value for label, value in values.items()}
