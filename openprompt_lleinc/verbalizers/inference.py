"""Feeding any verbalizer from the fast encoder."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from openprompt.prompts import AutomaticVerbalizer, ManualVerbalizer, SoftVerbalizer
from torch import Tensor
from transformers.modeling_outputs import MaskedLMOutput

from ..encoding import Encoder, View
from ..encoding.backbone import evaluating
from ..encoding.head import vocabulary_logits
from ..encoding.views import HEAD_INPUT
from .memory import row_key

VIEWS = (View(), HEAD_INPUT)
NO_TOKENS = torch.zeros(0, dtype=torch.long)


@dataclass
class MaskStates:
    """All that a verbalizer reads of some prompts, without their vocabulary logits.

    Attributes:
        plm: The model, for its vocabulary head.
        last: (rows, masks, width), the last layer.
        head_input: (rows, masks, width), what the head reads.
        rows: The loader's rows.
    """

    plm: Any
    last: Tensor
    head_input: Tensor
    rows: Sequence[Mapping[str, Any]]

    @classmethod
    def read(cls, encoder: Encoder, rows: Sequence[Mapping[str, Any]]) -> "MaskStates":
        masks = int((rows[0]["loss_ids"] > 0).sum())
        last, head_input = (view.unflatten(1, (masks, -1)) for view in encoder.encode(rows, VIEWS))
        return cls(encoder.plm, last, head_input, rows)

    @cached_property
    def keys(self) -> Tensor:
        return torch.tensor([row_key(row) for row in self.rows])

    @property
    def labels(self) -> Tensor:
        for index, row in enumerate(self.rows):
            if "label" not in row:
                raise ValueError(f"Example {index} has no label. Give each InputExample its class's index.")
        return torch.stack([row["label"] for row in self.rows])

    def select(self, indices: Sequence[int]) -> "MaskStates":
        chosen = list(indices)
        return MaskStates(self.plm, self.last[chosen], self.head_input[chosen], [self.rows[i] for i in chosen])

    def chunks(self) -> Iterator["MaskStates"]:
        """Parts whose logits over a whole vocabulary fit in memory."""
        return (self.select(part.tolist()) for part in torch.arange(len(self.last)).split(128))

    def outputs(self, verbalizer: Any) -> Any:
        """What ``PromptForClassification`` would pass to the verbalizer's ``process_outputs``."""
        tokens = tokens_read(verbalizer)
        needed = tokens is None or len(tokens) > 0
        logits = vocabulary_logits(self.plm, self.head_input, tokens) if needed else None
        states = self.last.to(self.plm.device, self.plm.dtype)
        gathered = verbalizer.gather_outputs(MaskedLMOutput(logits=logits, hidden_states=(states,)))
        return [part.squeeze(1) for part in gathered] if isinstance(gathered, tuple) else gathered.squeeze(1)

    def logits(self, verbalizer: Any) -> Tensor:
        """The verbalizer's (rows, classes) answer, on the CPU. It sees no label."""
        with evaluating(verbalizer, self.plm):
            parts = [verbalizer.process_outputs(chunk.outputs(verbalizer), batch={}) for chunk in self.chunks()]
        return torch.cat(parts).float().cpu()


def last_layer(outputs: Any) -> Tensor:
    """The (batch, length, width) states that line up with ``loss_ids``."""
    return (getattr(outputs, "decoder_hidden_states", None) or outputs.hidden_states)[-1]


def tokens_read(verbalizer: Any) -> Tensor | None:
    """The ids of the tokens whose logits a verbalizer reads, or ``None`` if it may read any."""
    if hasattr(verbalizer, "tokens_read"):
        return verbalizer.tokens_read()
    if isinstance(verbalizer, SoftVerbalizer):
        return NO_TOKENS
    if type(verbalizer) is ManualVerbalizer or (type(verbalizer) is AutomaticVerbalizer and not verbalizer.accumulate):
        return verbalizer.label_words_ids.flatten().cpu()
    return None


def read_loader(model: Any, loader: Any, progress: bool = True) -> MaskStates:
    if not hasattr(loader, "tensor_dataset"):
        raise TypeError(f"Expected a PromptDataLoader, not {type(loader).__name__}.")
    model = getattr(model, "module", model)
    return MaskStates.read(Encoder(model.plm, model.template, progress=progress), loader.tensor_dataset)


def predict_logits(model: Any, loader: Any, *, progress: bool = True) -> Tensor:
    """What an evaluation loop over ``model(batch)`` gives, through the fast encoder.

    Args:
        model: A ``PromptForClassification``. Its verbalizer may be any that reads the logits or the last
            layer at the mask, as all of OpenPrompt's classification verbalizers do.
        loader: A ``PromptDataLoader``. Its labels, batch size and shuffling are ignored.
        progress: Whether to show a progress bar once the work has taken a second.

    Returns:
        (rows, classes) float32 logits on the CPU, in the order of the loader's dataset.

    Raises:
        NotFittedError: If the verbalizer has not learned yet.
    """
    return read_loader(model, loader, progress).logits(getattr(model, "module", model).verbalizer)
