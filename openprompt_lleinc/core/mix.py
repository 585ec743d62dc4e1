"""The mix of classes that the examples suggest."""

import torch
from torch import Tensor

from .examples import Examples
from .recipe import Recipe


def default_mix(examples: Examples, recipe: Recipe) -> Tensor:
    """(classes,), the examples' shares, pulled toward even ones.

    A class may be small because it is rare, or because nobody has labelled it yet. Sizes that are mostly alike
    suggest the second, so they are pulled harder. If they vary no more than a draw from even classes, the mix is even.
    """
    sizes = examples.sizes
    if examples.has_tags:
        return (sizes + 1) / (len(examples) + 2)
    variation = (sizes.var(correction=0) - sizes.mean()).clamp(min=0).sqrt() / (sizes.mean() + 1)
    trust = variation**recipe.mix_power if variation else variation
    counts = trust * sizes + recipe.mix_prior
    return counts / counts.sum()


def default_shares(examples: Examples, recipe: Recipe) -> Tensor:
    """(classes,), the shares by which ``balance`` divides. For classes they are the mix.

    A text lacks most tags, and every tag's false alarms add up. So the more tags there are, the more their shares are
    smoothed.
    """
    if not examples.has_tags:
        return default_mix(examples, recipe)
    prior = torch.tensor(recipe.tag_caution * len(examples.sizes))
    return (examples.sizes + prior) / (len(examples) + 2 * prior)
