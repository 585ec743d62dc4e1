"""The one function through which every door fits."""

from typing import Any

import torch
from torch import Tensor

from . import prototypes, reembedding  # noqa: F401 (Importing a method registers it.)
from .examples import Examples
from .features import Features
from .head import Head, HeadSettings
from .partial_head import AnyHead, PartialHead
from .recipe import MOST_FOR_KERNEL, Recipe, adapt
from .tag_head import TagHead
from .uneven_head import head_for
from .unlabelled import guess


def fit_head(
    features: Features,
    targets: Tensor,
    settings: HeadSettings,
    unlabelled: Features | None = None,
    groups: Tensor | None = None,
    guesses: Tensor | None = None,
) -> Any:
    """Weigh the views, fit the method, add the label words, calibrate, and learn from unlabelled rows.

    Args:
        features: The examples.
        targets: (examples, classes), 1 where an example has a class and 0 elsewhere. A class that has no example
            needs label words and ``settings.word_sharpness``, and may make the result a ``PartialHead``.
        unlabelled: Further rows, the surest of which join the examples with guessed labels. Tags make no use of them.
        groups: (examples,) numbers. Examples that share one, such as near copies, are held out together.
        guesses: Another head's guesses at the same unlabelled rows, to use in place of new ones.
    """
    features = Features(features.views) if settings.fusion == "none" else features
    examples = Examples(features, targets, torch.arange(len(targets)) if groups is None else groups)
    if settings.tags:
        return TagHead(examples, settings, Recipe(settings.view_weights, len(targets) <= MOST_FOR_KERNEL))
    can_adapt = settings.adaptive and targets.any(dim=0).sum() > 1
    recipe = adapt(examples.of_present_classes(), settings.view_weights) if can_adapt else Recipe(settings.view_weights)
    plain = _head(examples, settings, recipe)
    if unlabelled is None:
        return plain
    guesses = guess(plain, unlabelled) if guesses is None else guesses
    if not len(guesses):
        return plain
    head = _head(examples.extended(unlabelled[guesses[:, 0]], guesses[:, 1]), settings, recipe, guesses)
    # A guessed label always looks right, so it cannot calibrate. The new logits get the spread that the plain
    # ones have on the unlabelled rows, if those were calibrated.
    sharpness = torch.tensor(head.default_sharpness, dtype=torch.float64)
    if isinstance(plain, Head) and isinstance(head, Head):
        before, after = (float(each.scores(unlabelled).var(dim=1).mean()) for each in (plain, head))
        sharpness = plain.calibration.sharpness * ((before / after) ** 0.5 if after else 1)
    head.recalibrate(plain.calibration._replace(sharpness=sharpness))
    return head


def _head(examples: Examples, *arguments: Any) -> AnyHead:
    return (head_for if examples.targets.any(dim=0).all() else PartialHead)(examples, *arguments)


def restore_head(
    features: Features, targets: Tensor, settings: HeadSettings, unlabelled: Features, saved: dict[str, Tensor]
) -> Any:
    """The head whose ``tensors()`` were saved. Nothing is fitted, so it answers as it did then."""
    examples, guesses = Examples(features, targets, saved["groups"]), saved["guesses"]
    if len(guesses):
        examples = examples.extended(unlabelled[guesses[:, 0]], guesses[:, 1])
    kind = TagHead if settings.tags else _head
    return kind(examples, settings, Recipe(saved["view_weights"].tolist(), bool(saved["exponential"])), guesses, saved)
