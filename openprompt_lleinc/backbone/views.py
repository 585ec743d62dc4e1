"""What to read from a forward pass."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import torch


@dataclass(frozen=True)
class View:
    """One vector for each prompt.

    Args:
        layers: Indices into the model's ``hidden_states``, where 0 is the embeddings and -1 (the default)
            the last layer. Several layers are averaged. ``"upper"`` is the upper half of the layers, and
            ``"output"`` is what the vocabulary head reads, which for most models equals the last layer.
        pooling: ``"mask"`` (the default) is the state at the mask; the states of several masks are joined
            end to end. ``"mean"`` is the mean over the prompt's tokens and needs no mask. An
            encoder-decoder model gives the first from its decoder and the second from its encoder.

    Raises:
        ValueError: For any other value.
    """

    layers: tuple[int, ...] | Literal["upper", "output"] = (-1,)
    pooling: Literal["mask", "mean"] = "mask"

    def __post_init__(self) -> None:
        if self.pooling not in ("mask", "mean"):
            raise ValueError(f"pooling must be 'mask' or 'mean', not {self.pooling!r}.")
        if self.layers in ("upper", "output"):
            return
        if not isinstance(self.layers, tuple | list) or {type(layer) for layer in self.layers} != {int}:
            raise ValueError(f"layers must be a tuple of indices, 'upper' or 'output', not {self.layers!r}.")
        object.__setattr__(self, "layers", tuple(self.layers))


class Output(NamedTuple):
    """What a model computes beyond its hidden states. ``detail`` holds all else that the values depend on."""

    name: str
    detail: tuple[Any, ...] = ()


EMBEDDING = Output("embedding")
SCORES = Output("scores")  # These are the listed options' log-probabilities, which are zero-shot scores.
TEXT_MEAN = Output("text mean")  # This is the upper layers' mean over the tokens that follow an instruction.
OUTPUTS = {output.name: output for output in (EMBEDDING, SCORES, TEXT_MEAN)}
HEAD_INPUT = View("output")
ALL_VIEWS = (HEAD_INPUT, View("upper"), View("upper", "mean"))


@dataclass
class Stack:
    """The states of one transformer stack, each (batch, length, width), and the positions to pool.

    With ``places``, a (batch, length) index into their rows, the states are (tokens, width).
    """

    layers: Sequence[torch.Tensor]
    output: torch.Tensor
    positions: torch.Tensor
    places: torch.Tensor | None = None

    def padded(self, states: torch.Tensor) -> torch.Tensor:
        """One of its layers as (batch, length, width)."""
        return states if self.places is None else states[self.places]

    def at_positions(self, states: torch.Tensor) -> torch.Tensor:
        """One of its layers as (positions, width), prompt by prompt."""
        if self.places is not None:
            return states[self.places[:, -self.positions.shape[1] :][self.positions]]
        # A soft prefix lengthens the states at the front.
        return states[:, -self.positions.shape[1] :][self.positions.to(states.device)]


def pool(view: View, stack: Stack) -> torch.Tensor:
    """Pool a stack into float32 vectors of shape (batch, masks * width), or (batch, width) for a mean."""
    counts = stack.positions.sum(dim=1)
    if view.pooling == "mask" and (counts.min() == 0 or counts.min() != counts.max()):
        raise ValueError(
            "A prompt has lost its mask. Check that the template has one; for T5, raise decoder_max_length."
        )
    pooled = []
    for states in _layers(view, stack):
        chosen = stack.at_positions(states).float()
        if view.pooling == "mask":
            pooled.append(chosen.reshape(len(counts), -1))
        else:
            sizes = counts.to(chosen.device)
            sums = chosen.new_zeros(len(sizes), chosen.shape[1]).index_add(0, torch.repeat_interleave(sizes), chosen)
            pooled.append(sums / sizes[:, None])
    return torch.stack([vectors.to(pooled[-1].device) for vectors in pooled]).mean(dim=0)


def _layers(view: View, stack: Stack) -> Sequence[torch.Tensor]:
    count = len(stack.layers)
    if view.layers == "output":
        return [stack.output]
    if view.layers == "upper":
        upper = stack.layers[(count + 1) // 2 :]
        return [states for states in upper if states.shape == upper[0].shape]  # OPT may project its last layer
    if not all(-count <= layer < count for layer in view.layers):
        raise ValueError(f"layers={view.layers} is out of range: this model's run from 0 to {count - 1}.")
    return [stack.layers[layer] for layer in view.layers]
