"""ProtoVerb: a linear encoder and one prototype for each class, learned by contrast."""

from collections.abc import Sequence

import torch
from torch import Tensor

from .examples import Views, balanced_folds, canonical_order, one_hot, side_by_side
from .losses import cosine, instance_loss, prototype_loss
from .scaling import ViewScaler
from .scorer import Scorer
from .settings import PrototypeSettings

MOST_EXAMPLES = 10_000  # the instance loss compares every pair


class Prototypes(Scorer):
    """A fitted ProtoVerb. The same examples and settings always give the same one.

    Attributes:
        encoder: (mid_dim, width), the ``W`` of formula 3; ``None`` for the instance mean.
        prototypes: (classes, mid_dim), or (classes, width) for the instance mean.
    """

    def __init__(self, views: Views, labels: Tensor, settings: PrototypeSettings) -> None:
        order = canonical_order(views[0], labels)
        examples, labels = side_by_side(views)[order], labels[order]
        members = one_hot(labels)
        self.encoder: Tensor | None = None
        self.prototypes = members.T @ examples / members.sum(dim=0)[:, None]
        if not settings.instance_mean:
            # The caller may be in no_grad or in inference mode.
            with torch.inference_mode(False), torch.enable_grad():
                self.encoder, self.prototypes = _train(examples.clone(), labels.clone(), self.prototypes, settings)

    def scores(self, views: Views) -> Tensor:
        rows = side_by_side(views)
        return cosine(rows if self.encoder is None else rows @ self.encoder.T, self.prototypes)

    def own_logits(self, scores: Tensor) -> Tensor:
        return scores


class CrossFittedPrototypes(Scorer):
    """ProtoVerb on scaled views, with held-out scores from real refits, so that it can be calibrated."""

    _FOLDS = 8

    def __init__(self, views: Views, labels: Tensor, weights: Sequence[float] | None = None) -> None:
        self._scaler = ViewScaler(views, labels, weights)
        self._examples, self._labels = self._scaler(views), labels
        self._fitted = Prototypes([self._examples], labels, PrototypeSettings())

    def scores(self, views: Views) -> Tensor:
        return self._fitted.scores([self._scaler(views)]) / 2  # cosines span twice the range of ridge scores

    def held_out_scores(self) -> Tensor:
        labels = self._labels
        folds = balanced_folds(self._examples, labels).fmod(self._FOLDS)
        scores = torch.full_like(one_hot(labels), torch.nan)
        for fold in range(int(folds.max()) + 1):
            out = folds == fold
            refit = Prototypes([self._examples[~out]], labels[~out], PrototypeSettings())
            scores[out] = refit.scores([self._examples[out]]) / 2
        return scores


def _train(examples: Tensor, labels: Tensor, means: Tensor, settings: PrototypeSettings) -> tuple[Tensor, Tensor]:
    count, width = examples.shape
    if settings.instance_loss and count > MOST_EXAMPLES:
        raise ValueError(
            f"ProtoVerb's instance loss takes at most {MOST_EXAMPLES:,} examples, and there are {count:,}. Set "
            "instance_loss=False, or use LLE-INC."
        )
    random = torch.Generator().manual_seed(settings.seed)
    encoder = (2 * torch.rand(settings.mid_dim, width, generator=random, dtype=examples.dtype) - 1) / width**0.5
    prototypes = torch.nn.init.xavier_uniform_(means.new_empty(len(means), settings.mid_dim), generator=random)
    # Dealt out by the classes' contents, not their numbers, so that the order of the classes does not matter.
    prototypes = prototypes[canonical_order(means, torch.arange(len(means))).argsort()]
    optimizer = torch.optim.Adam([encoder.requires_grad_(), prototypes.requires_grad_()], lr=settings.lr)
    for _ in range(settings.epochs):
        vectors = examples @ encoder.T
        loss = prototype_loss(vectors, prototypes, labels)
        if settings.instance_loss:
            loss = loss + instance_loss(vectors, labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    return encoder.detach(), prototypes.detach()
