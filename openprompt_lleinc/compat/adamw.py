"""The optimiser that transformers used to ship."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch.optim.adamw import adamw


class AdamW(torch.optim.Optimizer):
    """AdamW with the defaults and the update rule of transformers 4.24.

    ``torch.optim.AdamW`` is no substitute: it adds ``eps`` after the bias correction rather than before,
    which more than doubles the early steps of parameters with small gradients.
    """

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-6,
        weight_decay: float = 0.0,
        correct_bias: bool = True,
        no_deprecation_warning: bool = False,
    ) -> None:
        defaults = {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay}
        super().__init__(params, {**defaults, "correct_bias": correct_bias})

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = closure() if closure else None
        for group in self.param_groups:
            for parameter in group["params"]:
                if parameter.grad is not None:
                    self._update(parameter, parameter.grad, group)
        return loss

    @torch.no_grad()
    def _update(self, parameter: torch.Tensor, gradient: torch.Tensor, group: dict[str, Any]) -> None:
        state = self.state[parameter]
        if not state:
            state.update(step=0, exp_avg=torch.zeros_like(gradient), exp_avg_sq=torch.zeros_like(gradient))
        state["step"] += 1
        first, second = group["betas"]
        correction = math.sqrt(1 - second ** state["step"])
        decay = group["lr"] * group["weight_decay"]
        # The old rule, in the terms of torch's kernel, which makes one pass over the memory instead of six.
        # The old decay came after the step, and so shrank the step too.
        rate = group["lr"] * (1 - decay) * (1 if group["correct_bias"] else (1 - first ** state["step"]) / correction)
        adamw(
            [parameter],
            [gradient],
            [state["exp_avg"]],
            [state["exp_avg_sq"]],
            [],
            [torch.tensor(state["step"] - 1.0, device=parameter.device)],
            fused=parameter.device.type in ("cpu", "cuda") and parameter.is_contiguous() and gradient.is_contiguous(),
            amsgrad=False,
            beta1=first,
            beta2=second,
            lr=rate,
            weight_decay=decay / rate if rate else 0.0,
            eps=group["eps"] / correction,
            maximize=False,
        )
