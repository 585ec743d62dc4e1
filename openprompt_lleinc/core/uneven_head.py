"""A head for classes of very different sizes."""

import math
from functools import cached_property

import torch
from torch import Tensor

from .examples import Examples, rank_in_class
from .features import Features
from .head import NO_GUESSES, BaseHead, Calibration, Head, HeadSettings, section
from .recipe import Recipe

UNEVEN_RATIO = 4  # The smallest class is judged apart if the largest has this many times its examples.
ENOUGH_EXAMPLES = 64  # A class of this size is never judged apart.
MOST_DRAWS = 10


class UnevenHead(BaseHead):
    """The small classes are compared with the others on even draws. The others then compete with all their examples.

    In a single fit, a large class rebuilds almost any row better than a small class can, and so nearly always wins.
    """

    def __post_init__(self) -> None:
        examples, settings, recipe, saved = self.examples, self.settings, self.recipe, self.saved
        self._is_small = saved["is_small"] if saved else small_classes(self.labelled)
        self._members = saved["draws"] if saved else self._even_draws()
        self._draws = [
            Head(examples[rows], settings, recipe, NO_GUESSES, saved and section(saved, f"draw{number}"))
            for number, rows in enumerate(self._members)
        ]
        self._is_large_row, self._rest = ~self._is_small[examples.labels], None
        if (~self._is_small).sum() > 1:
            larger = examples[self._is_large_row].of_present_classes()
            self._rest = head_for(larger, settings, recipe, self.guesses, saved and section(saved, "rest"))
        if saved:
            self.calibration = Calibration(saved["sharpness"], saved["held_out"])

    def _even_draws(self) -> Tensor:
        """(draws, rows). Each has all of the small classes, and the next few examples of every other class."""
        order = self.labelled.order
        labels = self.labelled.labels[order]
        sizes, ranks = labels.bincount(), rank_in_class(labels)
        most = int(sizes[self._is_small].max())
        count = min(MOST_DRAWS, math.ceil(sizes.max() / most))
        return torch.stack([order[(ranks - draw * most) % sizes[labels] < most] for draw in range(count)])

    @property
    def guessable(self) -> Tensor:
        """Which classes can learn from guessed rows. Those on even draws cannot."""
        classes = torch.zeros_like(self._is_small)
        classes[~self._is_small] = self._rest.guessable if isinstance(self._rest, UnevenHead) else bool(self._rest)
        return classes

    def _joined(self, even: Tensor, larger: Tensor) -> Tensor:
        """The best of the larger classes keeps the standing that the best of them has on the even draws."""
        logits = even.clone()
        logits[:, ~self._is_small] = larger - larger.amax(1, True) + even[:, ~self._is_small].amax(1, True)
        return logits.log_softmax(dim=1)

    def _among_larger(self, rows: Features) -> Tensor:
        if self._rest is None:
            return torch.zeros(len(rows), 1, dtype=torch.float64)
        return self._rest.logits(rows.of_classes(~self._is_small))

    def logits(self, rows: Features) -> Tensor:
        even = torch.stack([head.logits(rows) for head in self._draws]).mean(dim=0)
        return self._joined(even, self._among_larger(rows))

    def example_logits(self) -> Tensor:
        return self.calibration.held_out if len(self.calibration.held_out) else self.logits(self.labelled.features)

    def parts(self, rows: Features) -> tuple[Tensor, Tensor] | None:
        """As for a head. A class's score comes from the fits in which it has all of its examples."""
        amounts = torch.zeros(len(rows), len(self.examples.targets), dtype=torch.float64)
        words = torch.zeros(len(rows), len(self._is_small), dtype=torch.float64)
        for head, members in zip(self._draws, self._members):
            if (parts := head.parts(rows)) is None:
                return None
            amounts[:, members] += parts[0] / len(self._draws)
            words += parts[1] / len(self._draws)
        if self._rest and (parts := self._rest.parts(rows.of_classes(~self._is_small))):
            amounts[:, self._is_large_row], words[:, ~self._is_small] = parts
        return amounts, words

    @property
    def default_sharpness(self) -> float:
        return self._rest.default_sharpness if self._rest else 1.0

    @cached_property
    def calibration(self) -> Calibration:
        """An example is judged by the draws that lack its group. If there are none, each draw leaves it out."""
        examples, larger = self.labelled, self._among_larger(self.labelled.features)
        sharpness = self._rest.calibration.sharpness if self._rest else torch.ones((), dtype=torch.float64)
        if self._rest:
            if not len(held_out := self._rest.calibration.held_out):
                return self._rest.calibration
            larger[self._is_large_row] = held_out
        logits, weights = [], []
        for head, members in zip(self._draws, self._members):
            logits.append(head.logits(examples.features))
            if (scores := head.left_out_scores()) is not None:
                logits[-1][members] = head.calibrated(scores)
            weights.append(torch.where(torch.isin(examples.groups, examples.groups[members]), 1e-9, 1.0).double())
        shares = torch.stack(weights) / torch.stack(weights).sum(dim=0)
        return Calibration(sharpness, self._joined((torch.stack(logits) * shares[:, :, None]).sum(dim=0), larger))

    def recalibrate(self, calibration: Calibration) -> None:
        self.calibration = calibration
        if self._rest:
            self._rest.recalibrate(calibration)

    def scoring_tensors(self) -> dict[str, Tensor]:
        tensors = {"is_small": self._is_small, "draws": self._members}
        heads = {f"draw{number}": head for number, head in enumerate(self._draws)} | {"rest": self._rest}
        for name, head in heads.items():
            if head:
                own = head.scoring_tensors() | head.calibration._replace(held_out=torch.zeros(0))._asdict()
                tensors |= {f"{name}.{key}": tensor for key, tensor in own.items()}
        return tensors


def small_classes(examples: Examples) -> Tensor:
    """Which classes are judged apart: the smallest and those of up to twice its size, or none.

    A class of one never is, since it is often a misspelt label, which would then take many rows from the real classes.
    """
    sizes = examples.labels.bincount(minlength=examples.targets.shape[1])
    least = min(sizes[sizes != 1].tolist(), default=0)
    is_uneven = 0 < least < ENOUGH_EXAMPLES and UNEVEN_RATIO * least <= int(sizes.max())
    return (sizes > 1) & (sizes <= 2 * least) & is_uneven


def head_for(
    examples: Examples,
    settings: HeadSettings,
    recipe: Recipe,
    guesses: Tensor = NO_GUESSES,
    saved: dict[str, Tensor] | None = None,
) -> Head | UnevenHead:
    """The kind of head that suits these examples, among which every class has some."""
    labelled = examples[: len(examples.targets) - len(guesses)]
    is_uneven = "is_small" in saved if saved else settings.evens_classes and bool(small_classes(labelled).any())
    return (UnevenHead if is_uneven else Head)(examples, settings, recipe, guesses, saved)
