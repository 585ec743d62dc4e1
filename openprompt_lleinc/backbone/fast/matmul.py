"""The library that multiplies a frozen model's matrices on a CPU."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch.nn.functional import linear
from torch.overrides import TorchFunctionMode

from ...quantization import cpu_has


def fastest_products(device: torch.device) -> AbstractContextManager[object]:
    """A block for work without gradients."""
    wins = device.type == "cpu" and not torch.is_autocast_enabled("cpu") and _onednn_wins()
    return _OneDnnLinear() if wins else nullcontext()


def _onednn_wins() -> bool:
    """torch's default, MKL, is slow on AMD processors with AVX-512. Only AMD's have SSE4a."""
    usable = torch.backends.mkldnn.is_available() and torch.backends.mkldnn.enabled
    return bool(usable and cpu_has("sse4a") and cpu_has("avx512_f"))


class _OneDnnLinear(TorchFunctionMode):
    """Leaves the weights as they are. Quantised ones are subclasses of ``Parameter``, and keep their own product."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if func is linear and not kwargs and all(map(_is_plain, args)):
            return _onednn_linear(*args)
        return func(*args, **(kwargs or {}))


def _onednn_linear(inputs: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None = None) -> torch.Tensor:
    """``to_mkldnn`` would copy the inputs and the products, which takes longer than a small multiplication."""
    multiply = torch.ops.mkldnn._linear_pointwise  # noqa: SLF001
    return multiply(inputs, weight, bias, attr="none", scalars=[], algorithm="")


def _is_plain(values: torch.Tensor | None) -> bool:
    return values is None or (
        type(values) in (torch.Tensor, torch.nn.Parameter) and values.is_cpu and values.dtype == torch.float32
    )
