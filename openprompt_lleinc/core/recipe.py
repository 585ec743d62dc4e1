"""What the held-out examples choose: how much each view counts, and whether the kernel is curved."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from .calibration import MIN_SHOTS, enough_to_hold_out
from .curved import CURVED_REG, CurvedReembedding, KernelRidge, curve
from .decision import Decision
from .examples import Features, Views, balanced_folds, balanced_weights, one_hot
from .lleinc import WIDE_REG, Reembedding
from .scaling import ViewScaler
from .scorer import Scorer
from .settings import ManifoldSettings

MOST_CURVED = 4000  # examples; the curved kernel costs the cube of this
_MANY = 400  # examples
_MOST_JUDGES = 1500  # examples that the choices are made on


@dataclass(frozen=True)
class Recipe:
    """By default, equal views and no curve."""

    weights: Sequence[float] | None = None
    curved: bool = False

    def scorer(self, views: Views, labels: Tensor) -> Scorer:
        if self.curved:
            return CurvedReembedding(views, labels, self.weights)
        return Reembedding(views, labels, ManifoldSettings(), self.weights)

    def decide(self, examples: Features, labels: Tensor) -> Decision:
        """The default LLE-INC under this recipe."""
        return Decision(self.scorer(examples.views, labels), examples, labels)


def adapt(views: Views, labels: Tensor, weights: Sequence[float] | None = None) -> Recipe:
    """The recipe for these examples, starting from ``weights``. Too few examples change nothing."""
    if not enough_to_hold_out(labels):
        return Recipe(weights)
    may_curve, classes = len(labels) <= MOST_CURVED, int(labels.max()) + 1
    folds = balanced_folds(views[0], labels)
    kept = folds < max(MIN_SHOTS, _MOST_JUDGES // classes)
    labels, folds = labels[kept], folds[kept]
    kernels = [_cosines(view[kept], labels) for view in views]
    errors = torch.stack([_error(KernelRidge(each, labels, WIDE_REG).held_out(folds), labels) for each in kernels])
    # With two classes an example tells little about a view, so the weights stay near their start.
    merits = (errors.min() / errors) ** min(2 * (classes - 1), 8) * errors.new_tensor(weights or 1.0)
    shares = (merits / merits.sum()).tolist()
    kernel = torch.stack([share * each for share, each in zip(shares, kernels)]).sum(dim=0)
    return Recipe(shares, may_curve and _curve_wins(kernel, labels, folds))


def _cosines(view: Tensor, labels: Tensor) -> Tensor:
    rows = ViewScaler([view], labels)([view]).float()  # precise enough to choose by, and twice as fast
    return (rows @ rows.T).double()


def _error(held_out: Tensor, labels: Tensor) -> Tensor:
    """The mean squared error, apart from a constant in each row. Every class counts equally."""
    return balanced_weights(labels) @ (held_out - one_hot(labels)).var(dim=1).nan_to_num() + 1e-12


def _curve_wins(kernel: Tensor, labels: Tensor, folds: Tensor) -> bool:
    """A sign test, since on most tasks the curve does a little harm. With many examples, a false win costs less."""
    flat, curved = (
        KernelRidge(own, labels, reg).held_out(folds).argmax(dim=1) == labels
        for own, reg in ((kernel, WIDE_REG), (curve(kernel), CURVED_REG))
    )
    wins, losses = int((curved & ~flat).sum()), int((flat & ~curved).sum())
    return wins - losses > (2 if len(labels) < _MANY else 1) * (wins + losses) ** 0.5
