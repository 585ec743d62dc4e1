"""Where a model runs, and the memory there."""

import os
from typing import Any

import torch
from transformers import PreTrainedModel


def best_device() -> torch.device:
    """A CUDA GPU, one for each process of a machine; or else Apple silicon; or else the CPU."""
    if torch.cuda.is_available():
        return torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)) % torch.cuda.device_count())
    return torch.device("mps" if torch.backends.mps.is_available() else "cpu")


def device_of(plm: PreTrainedModel) -> torch.device:
    """Where a model's inputs go. The weights that Accelerate has offloaded are on no device."""
    return torch.device("cpu") if plm.device.type == "meta" else plm.device


def multiplies_bfloat16(device: torch.device) -> bool:
    """Whether the hardware has instructions for it. Emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and (cpu_has("avx512_bf16") or cpu_has("amx_bf16"))


def cpu_has(instructions: str) -> bool:
    found: dict[str, Any] = getattr(torch.cpu, "get_capabilities", dict)()  # An older torch cannot tell.
    return bool(found.get(instructions))


def is_out_of_memory(error: Exception) -> bool:
    """Only CUDA has a class for it. The last wording is that of the CPU's allocator on Windows."""
    return any(words in str(error) for words in ("out of memory", "can't allocate memory", "not enough memory"))


def keep_freed_memory() -> None:
    """Stop glibc from returning the activations to the system after each layer, only to fault them in again.

    It keeps twice the largest block up to 32 MiB that it has seen freed, so show it one of that size.
    """
    torch.empty(2**25 - 2**16, dtype=torch.uint8)
