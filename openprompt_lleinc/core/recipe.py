"""What the held-out examples choose: how much each view counts, and whether the kernel is exponential."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from .examples import MIN_SHOTS, Examples, balanced_weights
from .ridge import EXPONENTIAL_REG, LINEAR_REG, KernelRidge, exponential_kernel
from .scaling import ViewScaler

MOST_FOR_KERNEL = 4000  # The exponential kernel costs the cube of this many examples.
_MOST_JUDGES = 1500  # The choices are made on at most this many examples.
_MANY_EXAMPLES = 400


class Recipe(NamedTuple):
    """By default, the views count equally and the kernel is linear."""

    weights: Sequence[float] | None = None
    exponential: bool = False

    def tensors(self) -> dict[str, Tensor]:
        weights = torch.tensor(self.weights or [], dtype=torch.float64)
        return {"view_weights": weights, "exponential": torch.tensor(self.exponential)}


def adapt(examples: Examples, weights: Sequence[float] | None = None) -> Recipe:
    """The recipe for these examples, starting from ``weights``. Too few examples change nothing."""
    if not examples.can_hold_out:
        return Recipe(weights)
    count, classes = examples.targets.shape
    kept = examples.folds < max(MIN_SHOTS, _MOST_JUDGES // classes)
    targets, labels, folds = examples.targets[kept], examples.labels[kept], examples.folds[kept]

    def error(kernel: Tensor) -> Tensor:
        """The mean squared error, apart from a constant in each row. Every class counts equally."""
        misfit = KernelRidge(kernel, targets, LINEAR_REG).held_out(folds) - targets
        return balanced_weights(labels) @ misfit.var(dim=1).nan_to_num() + 1e-12

    def is_right(kernel: Tensor, reg: float) -> Tensor:
        return KernelRidge(kernel, targets, reg).held_out(folds).argmax(dim=1) == labels

    kernels = [_cosines(view[kept], labels) for view in examples.features.views]
    errors = torch.stack(list(map(error, kernels)))
    # With two classes an example tells little about a view, so the weights stay near their start.
    merits = (errors.min() / errors) ** min(2 * (classes - 1), 8) * errors.new_tensor(weights or 1.0)
    shares = (merits / merits.sum()).tolist()
    if count > MOST_FOR_KERNEL:
        return Recipe(shares)
    kernel = torch.stack([share * each for share, each in zip(shares, kernels)]).sum(dim=0)
    linear, exponential = is_right(kernel, LINEAR_REG), is_right(exponential_kernel(kernel), EXPONENTIAL_REG)
    # On most tasks the exponential kernel does a little harm, so it must pass a sign test. With many examples,
    # a false win costs less.
    return Recipe(shares, is_better(exponential, linear, 2 if len(labels) < _MANY_EXAMPLES else 1))


def bytes_to_fit(examples: int, classes: int) -> int:
    """Roughly the peak memory that many classes take. The factors count the copies of each kind of matrix."""
    judged = min(examples, max(MIN_SHOTS * classes, _MOST_JUDGES)) if examples >= MIN_SHOTS * classes / 2 else 0
    return 8 * (5 * judged**2 + 8 * examples * classes)


def is_better(is_right: Tensor, rival_is_right: Tensor, deviations: float) -> bool:
    """Whether one classifier beats another on the same rows by that many standard deviations of a sign test."""
    wins, losses = int((is_right & ~rival_is_right).sum()), int((rival_is_right & ~is_right).sum())
    return wins - losses > deviations * (wins + losses) ** 0.5


def _cosines(view: Tensor, labels: Tensor) -> Tensor:
    rows = ViewScaler.fit([view], labels)([view]).float()  # float32 is precise enough to choose by, and twice as fast.
    return (rows @ rows.T).double()
