"""Exact ways to do less work in a forward pass."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor

_BERT_FAMILY = ("bert", "camembert", "electra", "roberta", "xlm-roberta")
# The parts of a layer that serve only their own position. Keys and values serve all.
_OWN_POSITION = ("attention.self.query", "attention.output.dense", "intermediate", "output.dense")


@contextmanager
def last_layer_only_at(plm: Any, positions: Tensor) -> Iterator[None]:
    """Within this block, a BERT-like model's last layer is right only at the (batch, length) positions."""
    with ExitStack() as hooks:
        if plm.config.model_type in _BERT_FAMILY and not plm.config.chunk_size_feed_forward:
            for name in _OWN_POSITION:
                _restrict(plm.base_model.encoder.layer[-1].get_submodule(name), positions, hooks)
        yield


def _restrict(module: torch.nn.Module, positions: Tensor, hooks: ExitStack) -> None:
    owner = threading.get_ident()  # other threads may be using the same model
    rows, columns = positions.nonzero().T
    columns = columns - positions.shape[1]  # from the end, since a soft prefix lengthens the front
    shapes = []

    def pick(_: Any, inputs: tuple[Tensor]) -> Tensor | None:
        if threading.get_ident() != owner:
            return None
        shapes.append(inputs[0].shape[:2])
        return inputs[0][rows, columns]

    def spread(_: Any, __: Any, output: Tensor) -> Tensor | None:
        if threading.get_ident() != owner:
            return None
        return output.new_zeros(*shapes.pop(), output.shape[1]).index_put_((rows, columns), output)

    hooks.enter_context(module.register_forward_pre_hook(pick))
    hooks.enter_context(module.register_forward_hook(spread))


def keep_freed_memory() -> None:
    """Stop glibc from returning the activations to the system after each layer, only to fault them in again.

    It keeps twice the largest block up to 32 MiB that it has seen freed, so show it one of that size.
    """
    torch.empty(2**25 - 2**16, dtype=torch.uint8)
