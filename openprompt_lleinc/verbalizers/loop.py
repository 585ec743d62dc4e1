"""Telling training from evaluation in someone else's loop.

Scripts evaluate in training mode, with labels and with gradients on. They also train in evaluation mode, or keep the
labels out of the batch. So a call is judged by what the loop has done before.
"""

from collections import Counter
from collections.abc import Container, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import torch
from openprompt import PromptDataLoader
from torch import Tensor
from torch.optim.optimizer import register_optimizer_step_post_hook

from ..core.features import Features
from ..features import Prompt
from ..features.states import key_of, prompts_of

_events: Counter[str] = Counter()  # It counts the "passes" over any loader and the "steps" of any optimiser.
_STOCK_ITER = PromptDataLoader.__iter__


def install() -> None:
    PromptDataLoader.__iter__ = _start_pass
    register_optimizer_step_post_hook(lambda *_: _events.update(["steps"]))


def _start_pass(loader: PromptDataLoader) -> Any:
    _events["passes"] += 1
    return _STOCK_ITER(loader)


class Manner(NamedTuple):
    """How a loop calls the model."""

    in_training_mode: bool
    has_labels: bool


USUAL_TRAINING = Manner(in_training_mode=True, has_labels=True)


@dataclass
class Call:
    """One batch on its way through a verbalizer. A call is an evaluation until :meth:`Loop.judge` says otherwise.

    Attributes:
        may_train: Whether the loop trains in this manner, so that an example must not vote for itself.
        may_evaluate: Whether the answer must be the one that ``fit`` would give now.
        is_evaluation: Whether that is so likely that the user should hear of anything amiss.
    """

    batch: Mapping[str, Any]
    manner: Manner
    may_train: bool = False
    may_evaluate: bool = True
    is_evaluation: bool = True

    @property
    def has_prompts(self) -> bool:
        return "attention_mask" in self.batch and "loss_ids" in self.batch

    @cached_property
    def prompts(self) -> list[Prompt]:
        return prompts_of(self.batch)

    @cached_property
    def keys(self) -> list[int]:
        return list(map(key_of, self.prompts))


class Lesson(NamedTuple):
    """A batch through which a loss has been back-propagated."""

    manner: Manner
    keys: list[int]
    prompts: list[Prompt]
    labels: Tensor | None
    features: Features


class Loop:
    """What one verbalizer has seen of the loop that calls it."""

    def __init__(self) -> None:
        self._training_manners = {USUAL_TRAINING}
        self._passes_at_backward = 0
        self._calls_without_backward = 0
        self._unconfirmed: list[Lesson] = []
        self._steps_before = 0
        self._weights_before: int | None = None

    def judge(self, call: Call, examples: Container[int], is_replica: bool) -> None:
        """``examples`` are the keys of the rows that have been learned. Replicas share one ``backward()``."""
        has_gradients = torch.is_grad_enabled()
        is_new_pass = _events["passes"] != self._passes_at_backward
        if call.has_prompts and (call.manner == USUAL_TRAINING or is_new_pass):
            self._unconfirmed.clear()
        if not call.has_prompts or call.manner not in self._training_manners:
            return
        call.may_train = has_gradients or call.manner == USUAL_TRAINING
        if has_gradients:
            has_new_rows = any(key not in examples for key in call.keys)
            call.is_evaluation = has_new_rows and self._calls_without_backward > 0 and not is_replica
            call.may_evaluate = call.is_evaluation or (has_new_rows and is_new_pass)
            self._calls_without_backward += 1

    def note_backward(self) -> None:
        self._passes_at_backward = _events["passes"]
        self._calls_without_backward = 0

    def hold_back(self, lesson: Lesson, weights: int | None) -> None:
        """A ``backward()`` in an unusual manner may only probe the model, as for a saliency map.

        ``weights`` is their digest, or ``None`` if this ``backward()`` reaches none and so cannot be a probe.
        """
        self._unconfirmed.append(lesson)
        self._steps_before = _events["steps"]
        self._weights_before = weights

    @property
    def has_stepped(self) -> bool:
        """Whether an optimiser has stepped since a lesson was held back."""
        return bool(self._unconfirmed) and _events["steps"] > self._steps_before

    def confirmed(self, weights: int) -> list[Lesson]:
        """The lessons that were held back, if that step moved the model's weights. Then they were training."""
        lessons = self._unconfirmed if weights != self._weights_before else []
        self._unconfirmed = []
        self._training_manners.update(lesson.manner for lesson in lessons)
        return lessons
