"""Teaching a student to give some texts their target probabilities."""

import math
from collections.abc import Iterator, Sequence
from itertools import islice

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy
from tqdm.auto import tqdm
from transformers import get_linear_schedule_with_warmup

from ..backbone.batching import Prompt
from ..backbone.devices import keep_freed_memory, multiplies_bfloat16
from ..compat.loading import seeded
from ..head.calibration import Calibration
from ..head.examples import Examples
from ..head.features import Features
from ..head.hyperparameters import HYPERPARAMETERS
from ..head.ridge import PrimalRidge
from ..head.targets import TargetKind
from .student import Student

EPOCHS = 6
BATCH_SIZE = 32
LEAST_STEPS = 100
RATE = 0.04  # This is divided by the model's width, since a wider model needs a lower rate.
_LEAST_TARGET = 1e-6  # A class that no text has keeps a finite logit.
_SORTED_BATCHES = 8  # So many batches at a time are sorted by length, which spares them most padding.


def train(student: Student, rows: Sequence[Prompt], targets: Tensor, progress: bool) -> None:
    """``targets`` are (rows, classes) probabilities. The global random state is left alone."""
    model = student.model
    targets = targets.float()
    start_head(student, rows, targets)
    model.get_input_embeddings().requires_grad_(False)  # Most tokens never occur in so few texts.
    weights = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(weights, RATE / model.config.hidden_size, fused=True)
    steps = max(LEAST_STEPS, EPOCHS * math.ceil(len(rows) / BATCH_SIZE))
    schedule = get_linear_schedule_with_warmup(optimizer, steps // 10, steps)
    model.train()
    keep_freed_memory()
    with seeded(model.device):
        for indices in tqdm(islice(_batches(rows), steps), "training", steps, delay=1, disable=not progress):
            with torch.autocast(model.device.type, torch.bfloat16, multiplies_bfloat16(model.device)):
                logits = student.logits(student.batch([rows[index] for index in indices]))
            _loss(student, logits, targets[indices].to(model.device)).backward()
            nn.utils.clip_grad_norm_(weights, 1.0)
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
    model.eval()


def _loss(student: Student, logits: Tensor, targets: Tensor) -> Tensor:
    if student.kind.is_multilabel:
        return binary_cross_entropy_with_logits(logits, targets, reduction="sum") / len(targets)
    return cross_entropy(logits, targets)


def _batches(rows: Sequence[Prompt]) -> Iterator[list[int]]:
    lengths = torch.tensor([len(row["input_ids"]) for row in rows])
    while True:
        pools = torch.randperm(len(rows)).split(BATCH_SIZE * _SORTED_BATCHES)
        batches = [batch for pool in pools for batch in pool[lengths[pool].argsort(stable=True)].split(BATCH_SIZE)]
        yield from (batches[index].tolist() for index in torch.randperm(len(batches)))


def start_head(student: Student, rows: Sequence[Prompt], targets: Tensor) -> None:
    """Make the last layer LLE-INC's ridge on the student's own states, so that training starts from a good guess."""
    layers = {name: layer for name, layer in student.model.named_modules() if isinstance(layer, nn.Linear)}
    *others, (_, last) = layers.items()
    for name, layer in others:  # An untrained layer before the last would only distort the states.
        if "pooler" in name or f"{name}.weight" in student.model.random_parameters:
            nn.init.eye_(layer.weight)
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)
    seen: list[Tensor] = []

    def last_input(batch: Prompt) -> Tensor:
        student.logits(batch)
        return seen.pop()

    with last.register_forward_pre_hook(lambda _, given: seen.append(given[0])):
        states = student.each(rows, last_input).double()
    centre = states.mean(dim=0)
    spread = states.var(dim=0)
    scale = ((spread + spread.mean()) * len(spread) / 2).sqrt() + 1e-9
    units = (states - centre) / scale
    coefficients = PrimalRidge(units, (targets - targets.mean(dim=0)).double(), penalty=1.0).coefficients
    logit_scale, bias = _calibration(units @ coefficients, targets, student.kind)
    weight = logit_scale * coefficients.T / scale
    last.load_state_dict({"weight": weight, "bias": bias - weight @ centre})


def _calibration(scores: Tensor, targets: Tensor, kind: TargetKind) -> tuple[Tensor, Tensor]:
    """The factor and the classes' offsets that turn scores into logits for the targets' own mix."""
    targets = targets.double().clamp(_LEAST_TARGET, 1 - _LEAST_TARGET)
    examples = Examples.of(Features([scores]), targets, kind)
    calibration = Calibration.prior(examples, (), HYPERPARAMETERS).fitted(examples, scores, HYPERPARAMETERS)
    return calibration.logit_scale, calibration.bias + kind.prior_logits(targets.mean(dim=0))
