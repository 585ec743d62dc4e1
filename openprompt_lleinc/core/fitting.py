"""The one function through which every door fits."""

import torch
from torch import Tensor

from . import prototypes, reembedding  # noqa: F401 (Importing a method registers it.)
from .examples import Examples
from .features import Features
from .head import Head, HeadSettings
from .recipe import Recipe, adapt
from .unlabelled import guess


def fit_head(
    features: Features,
    targets: Tensor,
    settings: HeadSettings,
    unlabelled: Features | None = None,
    groups: Tensor | None = None,
    guesses: Tensor | None = None,
) -> Head:
    """Weigh the views, fit the method, add the label words, calibrate, and learn from unlabelled rows.

    Args:
        features: The examples.
        targets: (examples, classes), 1 where an example has a class and 0 elsewhere.
        unlabelled: Further rows, the surest of which join the examples with guessed labels.
        groups: (examples,) numbers. Examples that share one, such as near copies, are held out together.
        guesses: Another head's guesses at the same unlabelled rows, to use in place of new ones.
    """
    features = Features(features.views) if settings.fusion == "none" else features
    examples = Examples(features, targets, torch.arange(len(targets)) if groups is None else groups)
    recipe = adapt(examples, settings.view_weights) if settings.adaptive else Recipe(settings.view_weights)
    plain = Head(examples, settings, recipe)
    if unlabelled is None:
        return plain
    guesses = guess(plain, unlabelled) if guesses is None else guesses
    if not len(guesses):
        return plain
    head = Head(examples.extended(unlabelled[guesses[:, 0]], guesses[:, 1]), settings, recipe, guesses)
    # A guessed label always looks right, so it cannot calibrate. The new logits get the spread that the plain
    # ones have on the unlabelled rows.
    before, after = (float(each.scores(unlabelled).var(dim=1).mean()) for each in (plain, head))
    sharpness = plain.calibration.sharpness * ((before / after) ** 0.5 if after else 1)
    head.calibration = plain.calibration._replace(sharpness=sharpness)
    return head


def restore_head(
    features: Features, targets: Tensor, settings: HeadSettings, unlabelled: Features, saved: dict[str, Tensor]
) -> Head:
    """The head whose ``tensors()`` were saved. Nothing is fitted, so it answers as it did then."""
    examples, guesses = Examples(features, targets, torch.arange(len(targets))), saved["guesses"]
    if len(guesses):
        examples = examples.extended(unlabelled[guesses[:, 0]], guesses[:, 1])
    return Head(examples, settings, Recipe(saved["view_weights"].tolist(), bool(saved["exponential"])), guesses, saved)
