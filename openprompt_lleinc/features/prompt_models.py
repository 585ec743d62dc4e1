"""The featurizer behind one of OpenPrompt's prompt models."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import torch

from ..encoding.views import View
from .featurizer import Featurizer
from .models import LanguageModel

if TYPE_CHECKING:
    from openprompt import PromptDataLoader, PromptForClassification


def featurizer_of(
    model: "PromptForClassification", loader: "PromptDataLoader | None" = None, progress: bool = False
) -> Featurizer:
    """The featurizer for a ``PromptForClassification``'s model and template."""
    if loader is not None and not hasattr(loader, "tensor_dataset"):
        raise TypeError(f"Expected a PromptDataLoader, not {type(loader).__name__}.")
    model = getattr(model, "module", model)
    wrapper = None if loader is None else type(loader.tokenizer_wrapper)
    language_model = LanguageModel(model.plm, model.template.tokenizer, wrapper)
    return Featurizer.of(language_model, [model.template], progress=progress)


def encode(
    model: "PromptForClassification",
    loader: "PromptDataLoader",
    views: Sequence[View] = (View(),),
    *,
    max_tokens: int | None = None,
    progress: bool = True,
) -> list[torch.Tensor]:
    """Read hidden states for every row of a loader, without padding, dropout or the vocabulary head.

    Args:
        model: A ``PromptForClassification`` or ``PromptModel``, on any device.
        loader: A ``PromptDataLoader``. Its batch size and shuffling are ignored.
        views: What to read; by default the last layer's state at the mask.
        max_tokens: Padded tokens in one batch; by default 512 on a CPU and 16,384 elsewhere.
        progress: Whether to show a progress bar once the work has taken a second.

    Returns:
        One float32 CPU tensor of shape (rows, width) for each view, in the order of the loader's dataset.

    Raises:
        ValueError: If a prompt has no mask for a view that needs one or is too long, or a layer is out of range.
    """
    return featurizer_of(model, loader, progress).encoders[0].encode(loader.tensor_dataset, views, max_tokens)
