"""The mix of classes that the examples suggest."""

from collections.abc import Sequence

import torch
from torch import Tensor

from .examples import Examples
from .hyperparameters import Hyperparameters


def default_prior(examples: Examples, hyperparameters: Hyperparameters, misspelt: Sequence[int] = ()) -> Tensor:
    """(classes,), the examples' shares, pulled toward even ones.

    A class may be small because it is rare, or because nobody has labelled it yet. Sizes that are mostly alike
    suggest the second, so they are pulled harder. If they vary no more than a draw from even classes, the mix is even.
    The ``misspelt`` classes are not pulled at all.
    """
    sizes = examples.repeated_sizes
    if examples.kind.is_multilabel:
        texts = examples.provenance.counts.sum()
        # A tag gets one more example out of two. Without any examples, a text is expected to have one tag.
        prior = (texts + 2 / len(sizes)) / (texts + 1)
        return (sizes + prior) / (texts + 2)
    variation = (sizes.var(correction=0) - sizes.mean()).clamp(min=0).sqrt() / (sizes.mean() + 1)
    trust = variation**hyperparameters.prior_smoothing_power if variation else variation
    counts = trust * sizes + hyperparameters.prior_smoothing
    is_misspelt = torch.isin(torch.arange(len(sizes)), torch.tensor(misspelt, dtype=torch.long))
    counts = torch.where(is_misspelt, sizes / sizes.sum().clamp(min=1) * counts.sum(), counts)
    return counts / counts.sum()


def balance_prior(examples: Examples, class_prior: Tensor, hyperparameters: Hyperparameters) -> Tensor:
    """(classes,), the shares by which ``balance`` divides.

    A text lacks most tags, and every tag's false alarms add up. So the more tags there are, the more their shares are
    smoothed.
    """
    if not examples.kind.is_multilabel:
        return class_prior
    prior = hyperparameters.tag_caution * len(examples.sizes)
    return (examples.repeated_sizes + prior) / (examples.provenance.counts.sum() + 2 * prior)
