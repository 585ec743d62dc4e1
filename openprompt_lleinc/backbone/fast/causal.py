"""A causal model's own layers, run on prompts laid end to end. The start that they share is run once."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad, scaled_dot_product_attention
from transformers import PreTrainedModel

from ...quantization import INT8, dtype_of
from ..batching import Prompt
from .packing import attend, is_stock, packed

_BODIES = ("LlamaModel", "Qwen2Model", "Qwen3Model", "SmolLM3Model")


class _Pass(NamedTuple):
    """Some tokens' ``hidden_states``, and their keys and values in each layer. Each is (tokens, width)."""

    layers: list[Tensor]
    keys: list[Tensor]
    values: list[Tensor]
    places: Tensor


@dataclass(eq=False)
class Start:
    """The ``tokens`` that prompts begin with. They are run when first needed, so the weights must not change.

    Attributes:
        precision: That in which the prompts attend to them and to their own tokens, in place of the model's.
    """

    plm: PreTrainedModel
    tokens: Tensor
    precision: torch.dtype | None = None

    @cached_property
    def passed(self) -> _Pass | None:
        if not len(self.tokens):
            return None
        nothing = Start(self.plm, self.tokens[:0], self.precision)
        return _run_after(nothing, self.tokens[None], torch.ones(1, len(self.tokens), dtype=torch.bool))


def can_share(plm: PreTrainedModel) -> bool:
    """Only on a CPU: attention takes one call for each length, which would leave a GPU idle."""
    body = getattr(plm, "base_model", None)
    return (
        type(body).__name__ in _BODIES
        and getattr(plm.config, "is_causal", True)
        and "sliding_attention" not in (getattr(plm.config, "layer_types", None) or ())
        and not (plm.training or hasattr(plm, "hf_device_map"))
        and plm.device.type == "cpu"
        and all(map(is_stock, plm.base_model.modules()))
    )


def shared_length(prompts: Sequence[Tensor]) -> int:
    """How many tokens all these prompts start with, short of the last token of any."""
    shortest = min(map(len, prompts), default=0)
    if not shortest:
        return 0
    starts = torch.stack([tokens[: shortest - 1] for tokens in prompts])
    return int((starts == starts[0]).all(dim=0).cumprod(dim=0).sum())


def shared_layers(plm: PreTrainedModel, inputs: Prompt, start: Start | None = None) -> tuple[list[Tensor], Tensor]:
    """As ``packed_layers``, for prompts that are padded on the right. A ``start`` is used if they all have it."""
    tokens = inputs["input_ids"]
    real = inputs["attention_mask"] > 0
    shared = tokens[0, : shared_length([row[is_real] for row, is_real in zip(tokens, real)])]
    if start is None or not shared[: len(start.tokens)].equal(start.tokens):
        # Where this start ends depends on the batch, and so does float32's rounding, which int8 would magnify.
        start = Start(plm, shared, torch.float64 if dtype_of(plm) == INT8 else None)
    length = len(start.tokens)
    own = _run_after(start, tokens[:, length:], real[:, length:])
    if start.passed is None:
        return own.layers, own.places
    layers = [torch.cat([before[:length], after]) for before, after in zip(start.passed.layers, own.layers)]
    return layers, torch.cat([torch.arange(length).expand(len(tokens), -1), length + own.places], dim=1)


def _run_after(start: Start, tokens: Tensor, real: Tensor) -> _Pass:
    """The ``real`` ones of (batch, length) tokens, each row of which follows the start."""
    body = start.plm.base_model
    states, places, runs = packed(body.embed_tokens(tokens), real)
    positions = len(start.tokens) + real.nonzero()[:, 1]
    turns = body.rotary_emb(states, pad(positions, (0, len(states) - len(positions)))[None])
    found = _Pass([states], [], [], places)
    for index, layer in enumerate(body.layers):
        query, key, value = _projections(layer.self_attn, layer.input_layernorm(states), *turns)
        attention = partial(_attention, start, index)
        context = attend([query, key, value], runs, body.config.num_key_value_heads, attention)
        states = states + layer.self_attn.o_proj(context)
        states = states + layer.mlp(layer.post_attention_layernorm(states))
        found.layers.append(states)
        found.keys.append(key)
        found.values.append(value)
    return found._replace(layers=[*found.layers[:-1], body.norm(states)])


def _projections(heads: Any, states: Tensor, cosines: Tensor, sines: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The queries, keys and values. Qwen3 normalises the first two, and some of SmolLM3's layers do not turn them."""

    def turned(projection: Tensor, norm: Any) -> Tensor:
        by_head = projection.unflatten(1, (-1, heads.head_dim))
        by_head = by_head if norm is None else norm(by_head)
        if getattr(heads, "use_rope", True):
            first, second = by_head.chunk(2, dim=2)
            by_head = by_head * cosines[0, :, None] + torch.cat([-second, first], dim=2) * sines[0, :, None]
        return by_head.flatten(1)

    query = turned(heads.q_proj(states), getattr(heads, "q_norm", None))
    key = turned(heads.k_proj(states), getattr(heads, "k_norm", None))
    return query, key, heads.v_proj(states)


def _attention(start: Start, layer: int, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    """Each is split by the keys' heads. The several queries that a token has for one of those become rows."""
    prompts, heads, length, width = key.shape
    earlier = len(start.tokens)

    def after(known: Tensor, own: Tensor) -> Tensor:
        by_head = known[:earlier].view(earlier, heads, width).transpose(0, 1)
        return torch.cat([by_head.expand(prompts, -1, -1, -1), own], dim=2)

    if start.passed is not None:
        key = after(start.passed.keys[layer], key)
        value = after(start.passed.values[layer], value)
    rows = query.reshape(prompts, heads, -1, width)
    is_seen = torch.ones(length, earlier + length, dtype=torch.bool).tril(earlier)
    rows, key, value = (part.to(start.precision or part.dtype) for part in (rows, key, value))
    context = scaled_dot_product_attention(rows, key, value, is_seen.repeat_interleave(query.shape[-1] // width, dim=0))
    return context.to(query.dtype).reshape(query.shape)
