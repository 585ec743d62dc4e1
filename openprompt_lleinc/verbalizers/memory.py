"""The examples that a verbalizer has learned from."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..encoding.batching import trim
from ..encoding.cache import prompt_digest


class Examples(NamedTuple):
    """Parallel CPU tensors with one row for each example."""

    keys: Tensor  # (rows,), a digest of the prompt's tokens
    labels: Tensor  # (rows,)
    states: Tensor  # (rows, masks * width)
    scores: Tensor  # (rows, any), what label words or other verbalizers said

    def select(self, rows: Tensor) -> "Examples":
        return Examples(*(part[rows] for part in self))


class Memory:
    """A changing set of examples. One seen twice with the same label counts once, by its newest state.

    It is a plain object, not a set of buffers, so ``DataParallel``'s replicas share it and ``model.half()``
    leaves it alone.

    Attributes:
        unlabelled: The states and scores of further rows, which have no label.
        fitted: Whatever the owner derived from the examples; ``None`` again after each change.
    """

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self._batches: list[Examples] = []
        self._merged = True
        self.unlabelled: dict[str, Tensor] = {}
        self.fitted: Any = None

    def add(self, examples: Examples) -> None:
        self._batches.append(Examples(*(part.detach().cpu().clone() for part in examples)))
        self._merged, self.fitted = False, None

    @property
    def examples(self) -> Examples:
        if not self._batches:
            nothing = torch.zeros(0, dtype=torch.long)
            return Examples(nothing, nothing.clone(), torch.zeros(0, 0), torch.zeros(0, 0))
        if not self._merged:
            joined = Examples(*map(torch.cat, zip(*self._batches)))
            newest = {pair: row for row, pair in enumerate(zip(joined.keys.tolist(), joined.labels.tolist()))}
            self._batches, self._merged = [joined.select(torch.tensor(list(newest.values())))], True
        return self._batches[0]


def row_key(row: Mapping[str, Any]) -> int:
    """Identifies a prompt by its tokens, since ``guid`` is optional and need not be unique."""
    return int.from_bytes(prompt_digest(trim(row))[:8], "little", signed=True)


def batch_keys(batch: Mapping[str, Any]) -> Tensor:
    columns = {key: values.cpu() for key, values in trim(batch).items()}
    return torch.tensor([row_key(dict(zip(columns, row))) for row in zip(*columns.values())])
