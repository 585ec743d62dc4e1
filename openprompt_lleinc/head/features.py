"""What a featurizer gives and a head takes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

Views = Sequence[Tensor]
"""The same rows seen several ways: tensors of shape (rows, width), each with its own width.

They may be in float32, to save memory. Whatever computes on them widens them to float64.
"""
ANSWERS = "answers"  # Zero-shot scores of this kind are positive for the classes that an answer names.
_BATCH_NUMBERS = 2**21  # The largest temporary array holds this many numbers.
_ROWS = 128  # These are enough for a fast matrix product, and few enough to stay in the processor's cache.


@dataclass(frozen=True)
class Features:
    """Some rows' views, and their label words' scores as (rows, sources * classes) if there are any."""

    views: Views
    zero_shot_scores: Tensor | None = None

    @classmethod
    def of(cls, views: Views, zero_shot_scores: Tensor | None = None) -> "Features":
        """Features that are on the CPU and finite. Words without a column count as none."""
        return cls(
            list(map(finite, views)),
            finite(zero_shot_scores).double() if zero_shot_scores is not None and zero_shot_scores.shape[1] else None,
        )

    @classmethod
    def concatenated(cls, parts: Sequence["Features"]) -> "Features":
        """The parts' rows in turn. It has zero-shot scores only if all of them have."""
        scores = [part.zero_shot_scores for part in parts if part.zero_shot_scores is not None]
        views = [torch.cat(same_view) for same_view in zip(*(part.views for part in parts))]
        return cls(views, torch.cat(scores) if len(scores) == len(parts) else None)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """In a prompt model that release 0.5.0 saved whole, the scores are called ``words``."""
        vars(self).update(views=state["views"], zero_shot_scores=state.get("zero_shot_scores", state.get("words")))

    def __len__(self) -> int:
        return len(self.views[0])

    def map(self, change: Callable[[Tensor], Tensor]) -> "Features":
        return Features(
            list(map(change, self.views)), None if self.zero_shot_scores is None else change(self.zero_shot_scores)
        )

    def __getitem__(self, rows: slice | list[int] | Tensor) -> "Features":
        return self.map(lambda tensor: tensor[rows])

    def of_classes(self, kept: Tensor) -> "Features":
        """With the label words of only the classes that are true in ``kept``."""
        zero_shot_scores = (
            None
            if self.zero_shot_scores is None
            else self.zero_shot_scores.unflatten(1, (-1, len(kept)))[:, :, kept].flatten(1)
        )
        return Features(self.views, zero_shot_scores)

    def __add__(self, other: "Features") -> "Features":
        return Features.concatenated([self, other]) if len(self) else other


def finite(vectors: Tensor) -> Tensor:
    """The vectors on the CPU, with their gradients. NaN and infinity are refused."""
    if not vectors.isfinite().all():
        raise ValueError(
            "The vectors contain NaN or infinity. If they come from a model in float16, load it in bfloat16 or float32."
        )
    return vectors.cpu()


def row_batches(rows: int, numbers_per_row: int) -> Iterator[slice]:
    """Slices of the rows, small enough to keep memory bounded."""
    size = max(1, min(_ROWS, _BATCH_NUMBERS // numbers_per_row))
    return (slice(start, start + size) for start in range(0, rows, size))


def side_by_side(views: Views) -> Tensor:
    return torch.cat(list(views), dim=1).double()


def gram(rows: Tensor) -> Tensor:
    """Each row's product with each. BLAS computes only half of those, but torch does not ask it to."""
    if rows.requires_grad or rows.numel() < _BATCH_NUMBERS:  # For so few, waking NumPy's threads would cost more.
        return rows @ rows.T
    return torch.from_numpy(rows.numpy() @ rows.numpy().T)
