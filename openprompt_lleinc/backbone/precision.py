"""The precision that suits a model on a device, and whether its weights fit there."""

import re
from pathlib import Path
from typing import NamedTuple

import torch

from ..compat.hub import body_settings, weight_shapes
from ..messages import note
from ..quantization import INT8, INT8_MODEL_TYPES, multiplies_int8
from .devices import memory_of, multiplies_bfloat16

_HALVES = ("bfloat16", "float16")
_ENCODING_LAYER = re.compile(r"(?!decoder\.).*\.\d+\.")
_USABLE_PROPORTION = 2 / 3  # The rest of the memory is left for the activations and for other programs.


class Weights(NamedTuple):
    """A checkpoint's size, and the precision that it was published in. Quantised weights keep their own size.

    Attributes:
        roundable: How many of the ``floats`` int8 would round, which is none for a model that cannot have it.
    """

    floats: int
    quantised_bytes: int
    dtype: str
    roundable: int = 0

    @classmethod
    def of(cls, folder: Path) -> "Weights":
        by_name = weight_shapes(folder)
        tensors = by_name.values()
        floats = [tensor for tensor in tensors if tensor.is_floating_point()]
        quantised_bytes = sum(tensor.nbytes for tensor in tensors if not tensor.is_floating_point())
        settings = body_settings(folder)
        # This is the order in which transformers finds the precision "auto".
        stored = str(floats[0].dtype).removeprefix("torch.") if floats else None
        dtype = settings.get("dtype") or settings.get("torch_dtype") or stored
        in_layers = sum(tensor.numel() for name, tensor in by_name.items() if _ENCODING_LAYER.match(name))
        return cls(
            floats=sum(map(torch.numel, floats)),
            quantised_bytes=quantised_bytes,
            dtype=dtype if dtype in _HALVES else "float32",
            roundable=in_layers if settings.get("model_type") in INT8_MODEL_TYPES else 0,
        )

    def bytes_in(self, dtype: str) -> int:
        if dtype == INT8:
            return self.bytes_in("float32") - 3 * self.roundable
        is_half = (self.dtype if dtype == "auto" else dtype) in _HALVES
        return self.floats * (2 if is_half else 4) + self.quantised_bytes


def default_dtype(name: str, weights: Weights, device: torch.device) -> str:
    """Half precision is safe only for a model that was published in it. It is taken if it is faster, or has to be."""
    is_faster = device.type == "cuda" and (weights.dtype == "float16" or multiplies_bfloat16(device))
    if is_faster or weights.dtype == "float32":
        return weights.dtype
    needed = weights.bytes_in("float32")
    memory = min(memory_of(device), memory_of(torch.device("cpu")))  # The weights are converted on the CPU.
    if needed <= _USABLE_PROPORTION * memory:
        return "float32"
    if weights.bytes_in(weights.dtype) <= memory_of(device):
        note(
            f"{name} would take {needed / 1e9:.1f} of the {memory / 1e9:.1f} GB of memory in float32, so it runs in "
            f"{weights.dtype}, which may be slower here. Set dtype to choose."
        )
    return weights.dtype


def check_memory(weights: Weights, dtype: str, device: torch.device) -> None:
    """Raise a ``ValueError`` if the weights cannot fit. The system might end the process without a word."""
    needed = weights.bytes_in(dtype)
    memory = memory_of(device)
    if needed > memory:
        smaller = ["bfloat16", INT8] if multiplies_int8(device) else ["bfloat16"]
        fitting = " or ".join(repr(own) for own in smaller if weights.bytes_in(own) <= memory)
        advice = f"Set dtype to {fitting}, choose" if fitting else "Choose"
        raise ValueError(
            f"its weights take {needed / 1e9:.1f} GB in {weights.dtype if dtype == 'auto' else dtype}, and the "
            f"{'GPU' if device.type == 'cuda' else 'machine'} has {memory / 1e9:.1f} GB of memory. {advice} a "
            "smaller model, or set device_map to 'auto'."
        )
