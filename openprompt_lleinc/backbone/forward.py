"""One forward pass, without the vocabulary head."""

import inspect
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

import torch
from torch import nn
from transformers import PreTrainedModel, PreTrainedTokenizerBase
from transformers.utils import ModelOutput

from ..compat.loading import body_of
from ..compat.streams import with_one_stream
from .batching import Prompt, TokenRow
from .devices import device_of, is_out_of_memory
from .fast.causal import Start, can_share, shared_layers
from .fast.packing import can_pack, packed_layers
from .fast.t5 import can_fold, folded_layers, is_plain_t5, packed_encoder_layers
from .views import Stack, View, pool
from .vocabulary import language_model

if TYPE_CHECKING:
    from openprompt import Template


def encode_views(
    plm: PreTrainedModel, template: "Template", batch: Prompt, views: Sequence[View]
) -> list[torch.Tensor]:
    """Run a trimmed batch through the template and the backbone, in the caller's mode and with gradients."""
    stacks = run_stacks(plm, template, batch)
    return [pooled(view, stacks) for view in views]


def pooled(view: View, stacks: tuple[Stack, Stack]) -> torch.Tensor:
    at_tokens, at_masks = stacks
    return pool(view, at_masks if view.pooling == "mask" else at_tokens)


def run_stacks(
    plm: PreTrainedModel, template: "Template", batch: Prompt, encoded: Stack | None = None, start: Start | None = None
) -> tuple[Stack, Stack]:
    """The states at the tokens and at the masks.

    T5 can reuse ``encoded``, which is the first of an earlier pass. A causal model can reuse the prompts' ``start``.
    """
    batch = {key: values.to(device_of(plm)) for key, values in batch.items()}
    tokens = batch["attention_mask"] > 0
    masks = batch["loss_ids"] > 0
    inputs = template.process_batch(dict(batch))
    if language_model(plm) is not plm:
        # A wrapper, such as PEFT's, may add tokens or switch adapters, so it is called as OpenPrompt calls it.
        outputs = _call(plm, inputs)
        is_two_stacks = plm.config.is_encoder_decoder
        token_layers = outputs.encoder_hidden_states if is_two_stacks else outputs.hidden_states
        mask_layers = outputs.decoder_hidden_states if is_two_stacks else outputs.hidden_states
        if token_layers[-1].ndim > 3:
            raise ValueError(
                f"Within {type(plm).__name__}, a {plm.config.model_type!r} model does not give the states that its "
                "head reads. Load the model with load_plm, and then wrap it."
            )
        at_tokens = Stack(token_layers, token_layers[-1], tokens)
        at_masks = Stack(mask_layers, mask_layers[-1], masks)
    elif "decoder_input_ids" in inputs:
        at_tokens = encoded or _encoded(plm, inputs, tokens)
        at_masks = Stack(*_decoded(plm, inputs, at_tokens.padded(at_tokens.output)), masks)
    elif plm.config.is_encoder_decoder:
        # BART feeds its decoder from the prompt by itself.
        outputs = _call(plm.base_model, inputs)
        at_tokens = Stack(outputs.encoder_hidden_states, outputs.encoder_last_hidden_state, tokens)
        at_masks = Stack(outputs.decoder_hidden_states, outputs.last_hidden_state, masks)
    elif unpadded := _unpadded(plm, inputs, start):
        layers, places = unpadded
        at_tokens, at_masks = (Stack(layers, layers[-1], positions, places) for positions in (tokens, masks))
    else:
        outputs = with_one_stream(plm, _call(body_of(plm), inputs))
        at_tokens = Stack(outputs.hidden_states, outputs.last_hidden_state, tokens)
        at_masks = Stack(outputs.hidden_states, outputs.last_hidden_state, masks)
    return at_tokens, at_masks


def _unpadded(
    plm: PreTrainedModel, inputs: Prompt, start: Start | None
) -> tuple[Sequence[torch.Tensor], torch.Tensor] | None:
    """The layers and the tokens' places in them, if the model has a way to leave out the padding."""
    if can_pack(plm):
        return packed_layers(plm, inputs)
    if inputs.get("input_ids") is not None and can_share(plm):  # A soft template gives embeddings instead.
        return shared_layers(plm, inputs, start)
    return None


def _encoded(plm: PreTrainedModel, inputs: Prompt, tokens: torch.Tensor) -> Stack:
    encoder = plm.get_encoder()
    if is_plain_t5(plm, encoder):
        layers, places = packed_encoder_layers(encoder, inputs)
        return Stack(layers, layers[-1], tokens, places)
    outputs = _call(encoder, inputs)
    return Stack(outputs.hidden_states, outputs.last_hidden_state, tokens)


def _decoded(
    plm: PreTrainedModel, inputs: Prompt, encoded: torch.Tensor
) -> tuple[Sequence[torch.Tensor], torch.Tensor]:
    """The decoder's layers and its output."""
    tokens = inputs["decoder_input_ids"]
    attended = inputs["attention_mask"]
    if can_fold(plm, tokens.shape[1]):
        layers = folded_layers(plm.get_decoder(), tokens, encoded, attended > 0)
        return layers, layers[-1]
    given = {"input_ids": tokens, "encoder_hidden_states": encoded, "encoder_attention_mask": attended}
    outputs = _call(plm.get_decoder(), given)
    return outputs.hidden_states, outputs.last_hidden_state


def longest_prompt(plm: PreTrainedModel, tokenizer: PreTrainedTokenizerBase) -> int:
    positions = getattr(plm.config.get_text_config(), "max_position_embeddings", None) or 0
    # RoBERTa and its kin reserve two positions. XLNet has no limit, which it states as -1.
    return min(tokenizer.model_max_length, positions - 2 if positions > 0 else tokenizer.model_max_length)


@contextmanager
def explaining_length(plm: PreTrainedModel, template: "Template", batch: TokenRow) -> Iterator[None]:
    """Name a prompt's length as the cause of a failure. A model with relative positions reads past its stated one."""
    try:
        yield
    except (RuntimeError, IndexError) as error:
        if is_out_of_memory(error) or "attention_mask" not in batch:
            raise
        length = batch["attention_mask"].shape[-1]
        most = longest_prompt(plm, template.tokenizer)
        prefix = getattr(template, "num_tokens", 0)
        if length + prefix <= most:
            raise
        soft = f" after {prefix} soft ones" if prefix else ""
        raise ValueError(
            f"A prompt has {length} tokens{soft}, and this model reads {most}. "
            f"Set max_seq_length to {most - prefix} or less."
        ) from error


def _call(stack: nn.Module, inputs: Prompt) -> ModelOutput:
    accepted = inspect.signature(stack.forward).parameters
    arguments = {key: value for key, value in {**inputs, "use_cache": False}.items() if key in accepted}
    return stack(**arguments, output_hidden_states=True)


@contextmanager
def evaluating(*models: nn.Module) -> Iterator[None]:
    """No dropout and no gradients; afterwards every submodule is back in the mode that it had."""
    modes = [(module, module.training) for model in models for module in model.modules()]
    for model in models:
        model.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        for module, training in modes:
            module.training = training
