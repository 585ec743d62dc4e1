"""Feeding any verbalizer from the fast encoder."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import torch
from openprompt.prompts import AutomaticVerbalizer, ManualVerbalizer, SoftVerbalizer
from torch import Tensor
from transformers.modeling_outputs import MaskedLMOutput

from ..encoding import Encoder, View
from ..encoding.backbone import evaluating, read_views
from ..encoding.batching import trim
from ..encoding.devices import device_of
from ..encoding.head import vocabulary_logits
from ..encoding.views import HEAD_INPUT
from ..messages import note_shortened
from .memory import row_key

NO_TOKENS = torch.zeros(0, dtype=torch.long)
_ALWAYS_READ = (View(), HEAD_INPUT)
Read = Callable[[list[View]], list[Tensor]]


@dataclass
class ViewedOutput(MaskedLMOutput):
    """A model's output at the masks, with the views of :attr:`MaskStates.templates`."""

    templates: Any = None


@dataclass
class MaskStates:
    """All that a verbalizer reads of some prompts, without their vocabulary logits.

    Attributes:
        plm: The model, for its vocabulary head.
        templates: Under each template, each view as (rows, masks, width). A token mean has one "mask".
        rows: The loader's rows, under the first template.
    """

    plm: Any
    templates: list[dict[View, Tensor]]
    rows: Sequence[Mapping[str, Any]]

    @classmethod
    def read(cls, encoder: Encoder, rows: Sequence[Mapping[str, Any]], views: Sequence[View] = ()) -> "MaskStates":
        return cls.of_rows(encoder.plm, partial(encoder.encode, rows), rows, views)

    @classmethod
    def of_rows(cls, plm: Any, read: Read, rows: Sequence[Mapping[str, Any]], views: Sequence[View]) -> "MaskStates":
        return cls(plm, [_by_view(read, views, rows[0]["loss_ids"])], rows)

    @classmethod
    def of_batch(cls, model: Any, batch: Any) -> "MaskStates":
        """In the model's mode, with gradients."""
        read = partial(read_views, model.plm, model.template, trim(batch))
        return cls(model.plm, [_by_view(read, views_read(model.verbalizer), batch["loss_ids"][0])], [])

    @property
    def last(self) -> Tensor:
        return self.templates[0][View()]

    @property
    def head_input(self) -> Tensor:
        return self.templates[0][HEAD_INPUT]

    @cached_property
    def keys(self) -> Tensor:
        return torch.tensor([row_key(row) for row in self.rows])

    @property
    def labels(self) -> Tensor:
        for index, row in enumerate(self.rows):
            if "label" not in row:
                raise ValueError(f"Example {index} has no label. Give each InputExample its class's index.")
            if row["label"].ndim:
                raise ValueError(f"Example {index} has a list of labels. Multi-label data is not supported.")
        return torch.stack([row["label"] for row in self.rows])

    def select(self, indices: Sequence[int]) -> "MaskStates":
        chosen = list(indices)
        templates = [{view: states[chosen] for view, states in own.items()} for own in self.templates]
        return MaskStates(self.plm, templates, [self.rows[index] for index in chosen])

    def chunks(self) -> Iterator["MaskStates"]:
        """Parts whose logits over a whole vocabulary fit in memory."""
        return (self.select(part.tolist()) for part in torch.arange(len(self.last)).split(128))

    def outputs(self, verbalizer: Any) -> Any:
        """What ``PromptForClassification`` would pass to the verbalizer's ``process_outputs``."""
        tokens, logits = tokens_read(verbalizer), None
        if tokens is None or len(tokens):
            each = [vocabulary_logits(self.plm, own[HEAD_INPUT], tokens) for own in self.templates]
            logits = each[0] if len(each) == 1 else sum(own[:, :1] for own in each) / len(each)
        place = device_of(self.plm), self.plm.dtype
        templates = [{view: states.to(*place) for view, states in own.items()} for own in self.templates]
        outputs = ViewedOutput(logits=logits, hidden_states=(templates[0][View()],), templates=templates)
        gathered = verbalizer.gather_outputs(outputs)
        return [part.squeeze(1) for part in gathered] if isinstance(gathered, tuple) else gathered.squeeze(1)

    def logits(self, verbalizer: Any) -> Tensor:
        """The verbalizer's (rows, classes) answer, on the CPU. It sees no label."""
        if self.last.shape[1] > 1 and type(verbalizer) is ManualVerbalizer:
            raise ValueError("ManualVerbalizer takes one mask. Remove the others, or use LLEINCVerbalizer.")
        with evaluating(verbalizer, self.plm):
            parts = [verbalizer.process_outputs(chunk.outputs(verbalizer), batch={}) for chunk in self.chunks()]
        return torch.cat(parts).float().cpu()


def _by_view(read: Read, views: Sequence[View], loss_ids: Tensor) -> dict[View, Tensor]:
    wanted, masks = list(dict.fromkeys([*_ALWAYS_READ, *views])), int((loss_ids > 0).sum())
    return {
        view: states.unflatten(1, (masks if view.pooling == "mask" else 1, -1))
        for view, states in zip(wanted, read(wanted))
    }


def forward_trimmed(model: Any, batch: Any) -> Tensor:
    """``model(batch)`` and its gradients, from a batch cut to its longest row and a head run only at the mask."""
    return model.verbalizer.process_outputs(MaskStates.of_batch(model, batch).outputs(model.verbalizer), batch=batch)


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


def views_read(verbalizer: Any) -> Sequence[View]:
    """The views that a verbalizer was asked to read, in place of the last layer at the mask."""
    return verbalizer.views_read() if hasattr(verbalizer, "views_read") else ()


def check_loader(loader: Any) -> None:
    if not hasattr(loader, "tensor_dataset"):
        raise TypeError(f"Expected a PromptDataLoader, not {type(loader).__name__}.")


def read_loader(model: Any, loader: Any, progress: bool = True, verbalizer: Any = None) -> MaskStates:
    """What the verbalizer, by default the model's own, needs of a loader's rows."""
    check_loader(loader)
    note_shortened(getattr(loader.tokenizer_wrapper, "num_truncated_sentences", 0), len(loader.tensor_dataset))
    model = getattr(model, "module", model)
    encoder = Encoder(model.plm, model.template, progress=progress)
    return MaskStates.read(encoder, loader.tensor_dataset, views_read(verbalizer or model.verbalizer))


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
        ValueError: If a prompt is longer than the model reads, or the masks differ from the examples'.
    """
    return read_loader(model, loader, progress).logits(getattr(model, "module", model).verbalizer)
