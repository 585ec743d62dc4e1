"""A frozen model's linear layers in int8, which an x86 processor multiplies faster than float32."""

import ctypes
import math
import mmap
import sys
from collections import Counter
from typing import Any

import torch
import xxhash
from scipy.linalg import hadamard
from torch import Tensor, nn
from torch.nn.functional import linear

INT8 = "int8"
# Another architecture may have outliers that ruin it, or read its weights directly.
INT8_MODEL_TYPES = ("bert", "deberta-v2", "llama", "mpnet", "roberta", "smollm3", "t5", "xlm-roberta")
_ROTATED_TOGETHER = 64
_ROWS_IN_CACHE = 256
_ZERO_POINT = 128  # oneDNN is fast only for unsigned inputs.


def cpu_has(instructions: str) -> bool:
    found: dict[str, Any] = getattr(torch.cpu, "get_capabilities", dict)()  # An older torch cannot tell.
    return bool(found.get(instructions))


def multiplies_int8(device: torch.device) -> bool:
    is_x86 = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
    return device.type == "cpu" and is_x86 and torch.backends.mkldnn.is_available()


def quantize(model: nn.Module) -> None:
    """Put the layers of a model, or of its encoder, into int8 one by one. All else becomes float32.

    The weights that they had are destroyed, so no other model may share them.

    Raises:
        ValueError: For an architecture that is not known to bear it.
    """
    transformer: Any = next(module for module in model.modules() if hasattr(module, "base_model_prefix"))
    config = transformer.config
    if config.model_type not in INT8_MODEL_TYPES:
        known = ", ".join(INT8_MODEL_TYPES)
        raise ValueError(f"int8 is for models of the types {known}, not {config.model_type}.")
    # A decoder takes only a step or a few, so it would gain little.
    stack = transformer.get_encoder() if config.is_encoder_decoder else transformer.base_model
    layers = next(module for module in stack.modules() if isinstance(module, nn.ModuleList))
    uses = Counter(weights.data_ptr() for _, weights in model.named_parameters(remove_duplicate=False))
    for name in [name for name, module in layers.named_modules() if type(module) is nn.Linear]:
        layer: Any = layers.get_submodule(name)
        layers.set_submodule(name, Int8Linear(layer))
        if uses[layer.weight.data_ptr()] == 1:
            _release(layer.weight)
    model.float()


def _release(weights: Tensor) -> None:
    """Weights are views of a mapped file, whose pages would count as this process's until the last view is gone."""
    if sys.platform == "linux":
        first = -(-weights.data_ptr() // mmap.PAGESIZE) * mmap.PAGESIZE
        whole_pages = max(0, weights.data_ptr() + weights.nbytes - first) // mmap.PAGESIZE * mmap.PAGESIZE
        ctypes.CDLL(None).madvise(ctypes.c_void_p(first), ctypes.c_size_t(whole_pages), mmap.MADV_DONTNEED)


def dtype_of(model: nn.Module) -> str:
    """The name of the precision in which it multiplies."""
    is_quantized = any(isinstance(module, Int8Linear) for module in model.modules())
    return INT8 if is_quantized else str(model.dtype).removeprefix("torch.")


class Int8Linear(nn.Module):
    """It has a scale for each output channel and for each token, so that no text's result depends on its batch.

    The inputs and the weights are first rotated alike. That keeps their product, and spreads the few large inputs
    that would leave no precision for the rest.
    """

    rotation: Tensor
    scales: Tensor

    def __init__(self, layer: Any) -> None:
        super().__init__()
        self.in_features = layer.in_features
        self.out_features = layer.out_features
        size = math.gcd(layer.in_features, _ROTATED_TOGETHER)
        self.register_buffer("rotation", torch.tensor(hadamard(size) / size**0.5).float(), persistent=False)
        integers, scales = map(torch.cat, zip(*map(self._rounded, layer.weight.detach().split(_ROWS_IN_CACHE))))
        self.weight = torch.ops.onednn.qlinear_prepack(integers, None)
        self.register_buffer("scales", scales.flatten())
        self.bias = layer.bias
        # The packed weights are in no state_dict, by which a cache knows a model.
        self.register_buffer("digest", torch.tensor(list(xxhash.xxh3_64_digest(integers.numpy().data))))

    def _rounded(self, weights: Tensor) -> tuple[Tensor, Tensor]:
        rotated = self._rotated(weights.float())
        # Without VNNI, two products are added in 16 bits, which the largest weights would overflow.
        scales = _scales(rotated, 127 if cpu_has("avx512_vnni") or cpu_has("avx_vnni") else 63)
        return rotated.div_(scales).round_().to(torch.int8), scales

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"weight": self.weight.to_dense().T.contiguous()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state | {"weight": torch.ops.onednn.qlinear_prepack(state["weight"], None)})

    def _rotated(self, rows: Tensor) -> Tensor:
        return linear(rows.reshape(-1, len(self.rotation)), self.rotation).view(-1, self.in_features)

    def forward(self, inputs: Tensor) -> Tensor:
        if inputs.requires_grad:
            raise ValueError("No gradient passes through a model in int8. Freeze it and its template, or use float32.")
        tokens = self._rotated(inputs)
        scales = _scales(tokens, 127)
        integers = tokens.div_(scales).add_(_ZERO_POINT + 0.5).to(torch.uint8)
        products = torch.ops.onednn.qlinear_pointwise(
            qx=integers,
            x_scale=1.0,
            x_zero_point=_ZERO_POINT,
            qw=self.weight,
            w_scale=self.scales,
            w_zero_point=torch.zeros(self.out_features, dtype=torch.long),
            bias=None,
            output_scale=1.0,
            output_zero_point=0,
            output_dtype=torch.float32,
            post_op_name="none",
            post_op_args=[],
            post_op_algorithm="",
        ).mul_(scales)
        if self.bias is not None:
            products += self.bias
        return products.view(*inputs.shape[:-1], -1)


def _scales(rows: Tensor, largest: int) -> Tensor:
    """(rows, 1), the steps in which each row's values reach the ``largest`` integer."""
    extremes = torch.maximum(rows.amax(dim=1, keepdim=True), -rows.amin(dim=1, keepdim=True))  # abs would copy them.
    return (extremes / largest).clamp(min=torch.finfo(torch.float32).tiny)
