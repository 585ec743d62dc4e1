"""A fitted classifier of features, as plain numbers."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from .calibration import Calibration
from .decision import Choice, Decision
from .examples import Examples
from .features import Features
from .novelty import Novelty
from .scorer import Scorer

NO_PSEUDO_LABELS = torch.zeros(0, 2, dtype=torch.long)
# A saved head has these names for the fields of its calibration.
_CALIBRATION_KEYS = ("sharpness", "word_weights", "word_offsets", "bias", "row_share")


class Reasons(NamedTuple):
    """What makes up the score of each row's answer.

    Attributes:
        amounts: (rows, examples), what each example adds.
        zero_shot_scores: (rows,), what the label words add.
        by_source: (rows, sources), each source's part of that, but for any offset.
        agrees: (rows, examples), which examples share the answer.
    """

    amounts: Tensor
    zero_shot_scores: Tensor
    by_source: Tensor
    agrees: Tensor


@dataclass(frozen=True, eq=False)
class Head:
    """It scores and explains. ``fit_head`` makes one, and it holds all that it needs, so no later release changes it.

    Attributes:
        labelled: The examples whose labels were given.
        pseudo_labels: (rows, 2), each one's index among the unlabelled rows, and its label.
        examples: The labelled rows, followed by those with pseudo-labels.
        scorer: The method, fitted to the classes that have examples; or ``None`` if there is no example.
        class_prior: (classes,), the labelled examples' shares, smoothed.
        balance_prior: (classes,), what ``balance`` divides by, unless another mix is stated.
        needs_tag: Whether every text gets a tag, since every example has one.
        held_out: (labelled, classes), their logits from fits without them. It has no rows if they are too few.
    """

    labelled: Examples
    pseudo_labels: Tensor
    examples: Examples
    scorer: Scorer | None
    calibration: Calibration
    class_prior: Tensor
    balance_prior: Tensor
    needs_tag: bool
    held_out: Tensor
    novelty: Novelty

    @property
    def view_weights(self) -> Tensor:
        return self.novelty.reconstruction.view_weights

    @property
    def is_calibrated(self) -> bool:
        """Whether held-out examples have checked every class's confidences."""
        return bool(len(self.held_out) and self.labelled.sizes.all())

    def decision(self) -> Decision:
        """The decision under the default settings."""
        return Decision(self.class_prior, self.balance_prior, self.labelled.kind, self.needs_tag)

    @property
    def judged(self) -> tuple[Tensor, Tensor]:
        """The held-out logits and the targets of one example from each group that could be held out."""
        if not len(self.held_out):
            return self.held_out, self.labelled.targets[:0]
        leaders = self.labelled.leaders
        rows = leaders[self.labelled.folds[leaders] >= 0]
        return self.held_out[rows], self.labelled.targets[rows]

    def logits(self, rows: Features) -> Tensor:
        """(rows, classes), as if the classes were equally common, or as if half of all texts had each tag."""
        method_scores = torch.zeros(len(rows), len(self.class_prior), dtype=torch.float64)
        if self.scorer is not None:
            own_logits = self.scorer.own_logits(rows)
            if own_logits is not None:
                return own_logits
            method_scores[:, self.examples.is_scored] = self.scorer.scores(rows.views)
        return self.calibration.logits(method_scores, rows.zero_shot_scores)

    def reasons(self, rows: Features, choice: Choice, decision: Decision) -> Reasons | None:
        """``None`` if the method's scores are not sums over its examples.

        With tags, the score is how far the chosen tags' logits rose, or else how far the likeliest one's fell.
        """
        targets = self.examples.targets
        is_unanswered = ~choice.chosen.any(dim=1, keepdim=True)
        favourites = choice.preferences.argmax(dim=1, keepdim=True)
        signs = choice.chosen.double().scatter(1, favourites, torch.where(is_unanswered, -1.0, 1.0).double())
        agrees = (signs.abs() @ targets.T > 0) ^ is_unanswered
        amounts = torch.zeros(len(rows), 0, dtype=torch.float64)
        if self.scorer is not None:
            contributions = self.scorer.contributions(rows.views, signs[:, self.examples.is_scored])
            if contributions is None:
                return None
            amounts = contributions
        zero_shot_scores = (self.calibration.zero_shot_term(rows.zero_shot_scores) * signs).sum(dim=1)
        by_source = (self.calibration.source_terms(rows.zero_shot_scores) * signs).sum(dim=2).T
        if self.examples.kind.is_multilabel:
            return Reasons(amounts, zero_shot_scores, by_source, agrees)

        # A class may win by being common. Its examples show that, and share it; without any, its words have it.
        # A rare class wins in spite of being rare, so that is no part of its reasons.
        standing = self.calibration.bias + decision.leaning
        gains = (signs @ (standing - standing.mean())).clamp(min=0) / self.calibration.logit_scale
        counts = agrees.sum(dim=1)
        amounts = amounts + agrees * (gains / counts.clamp(min=1))[:, None]
        return Reasons(amounts, zero_shot_scores + gains.where(counts == 0, 0), by_source, agrees)

    def tensors(self) -> dict[str, Tensor]:
        """All that was fitted, by name."""
        return {
            "groups": self.labelled.groups,
            "guesses": self.pseudo_labels,
            "mix": self.class_prior,
            "shares": self.balance_prior,
            "needs_tag": torch.tensor(self.needs_tag),
            "held_out": self.held_out,
            **prefixed(self.scorer.tensors if self.scorer else {}, "method"),
            **prefixed(dict(zip(_CALIBRATION_KEYS, self.calibration)), "calibration"),
            **prefixed(self.novelty.tensors(), "novelty"),
        }

    @classmethod
    def from_tensors(
        cls, tensors: dict[str, Tensor], method: type[Scorer], labelled: Examples, unlabelled: Features
    ) -> "Head":
        """The head whose :meth:`tensors` these are. Nothing is fitted."""
        pseudo_labels = tensors["guesses"]
        examples = labelled.extended(unlabelled[pseudo_labels[:, 0]], pseudo_labels[:, 1])
        return cls(
            labelled=labelled,
            pseudo_labels=pseudo_labels,
            examples=examples,
            scorer=method(examples.of_scored_classes(), None, section(tensors, "method")) if len(examples) else None,
            calibration=Calibration(*(tensors[f"calibration.{key}"] for key in _CALIBRATION_KEYS)),
            class_prior=tensors["mix"],
            balance_prior=tensors["shares"],
            needs_tag=bool(tensors["needs_tag"]),
            held_out=tensors["held_out"],
            novelty=Novelty.from_tensors(section(tensors, "novelty"), labelled),
        )


def prefixed(tensors: dict[str, Tensor], name: str) -> dict[str, Tensor]:
    return {f"{name}.{key}": tensor for key, tensor in tensors.items()}


def section(tensors: dict[str, Tensor], name: str) -> dict[str, Tensor]:
    """The tensors that are called ``name.key``, by their keys."""
    return {key.removeprefix(f"{name}."): value for key, value in tensors.items() if key.startswith(f"{name}.")}
