"""OpenPrompt's runners without the padding, and one more for contrastive tuning."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from openprompt import ClassificationRunner, PromptDataLoader, ProtoVerbClassificationRunner
from openprompt.data_utils import InputFeatures
from openprompt.prompts import ManualVerbalizer
from openprompt.trainer import BaseRunner
from openprompt.utils.logging import logger
from torch import Tensor
from torch.utils.data import DataLoader

from ..backbone.batching import trim
from ..backbone.devices import multiplies_bfloat16
from ..featurizers import States, View, evaluating
from ..featurizers.prompted import featurizer_of
from ..files import replacing
from ..head.papers.losses import contrastive_loss
from ..head.targets import one_hot
from ..verbalizers import LLEINCVerbalizer
from ..verbalizers.inference import encode_loader, logits_of, outputs_for, predict_logits, tokens_read, views_needed
from .metrics import measure
from .own_code import is_foreign


class TrimmedRunner(ClassificationRunner):
    """``ClassificationRunner`` on batches without padding, with or without a validation split."""

    def wrap_model(self) -> None:
        """The model is already on its one device."""

    def set_stop_criterion(self) -> None:
        if not self.steps_per_epoch:
            raise ValueError(
                f"train.gradient_accumulation_steps is more than the {len(self.train_dataloader)} batches of an "
                "epoch. Lower it, or lower train.batch_size."
            )
        # Longer epochs cost less than more of them, since each ends with a checkpoint and perhaps a refit.
        passes = math.ceil(self.config.train.min_epoch_steps / self.steps_per_epoch)
        if passes > 1:
            self.train_dataloader.dataloader = Repeated(self.train_dataloader.dataloader, passes)
        super().set_stop_criterion()

    def configure_optimizers(self) -> None:
        """A warm-up that the config leaves blank takes a tenth of the steps."""
        for part in ("plm", self.config.template, self.config.verbalizer):
            schedule = (self.config[part].get("optimize") or {}).get("scheduler")
            if schedule is not None and schedule.get("num_warmup_steps") is None:
                schedule["num_warmup_steps"] = self.num_training_steps // 10
        if self.config.plm.optimize.freeze_embeddings:
            self.model.plm.get_input_embeddings().requires_grad_(False)
        super().configure_optimizers()

    def encode(self, batch: InputFeatures, views: Sequence[View] = ()) -> States:
        """A training batch's states. Only the backbone runs in mixed precision."""
        device = self.model.plm.device
        wanted = self.config.train.mixed_precision
        mixed = multiplies_bfloat16(device) if wanted is None else wanted
        with torch.autocast(device.type, torch.bfloat16) if mixed else nullcontext():
            return featurizer_of(self.model).of_batch(batch, views)

    def training_step(self, batch: InputFeatures, batch_idx: int) -> Tensor:
        verbalizer = self.model.verbalizer
        if is_foreign(type(verbalizer)):
            logits = self.model({**batch, **trim(batch)})
            logits = logits + logits.new_zeros((), requires_grad=True)  # It may learn without any gradient.
        else:
            outputs = outputs_for(verbalizer, self.encode(batch, views_needed(verbalizer)))
            logits = verbalizer.process_outputs(outputs, batch=batch)
        return self.loss_function(logits, batch["label"])

    def logits(self, loader: PromptDataLoader) -> Tensor:
        """(rows, classes), in the order of the loader's dataset."""
        if not is_foreign(type(self.model.verbalizer)):
            return predict_logits(self.model, loader)
        parts = []
        with evaluating(self.model):
            for batch in DataLoader(loader.tensor_dataset, loader.batch_size, collate_fn=InputFeatures.collate_fct):
                inputs = batch.to(self.model.device).to_dict()
                del inputs["label"]
                parts.append(self.model({**inputs, **trim(inputs)}))
        return torch.cat(parts).float().cpu()

    def validation_logits(self) -> Tensor:
        return self.logits(self.valid_dataloader)

    def inference_epoch(self, split: str) -> float:
        """The score on the validation split. With nothing to choose by, the latest epoch counts as the best."""
        if self.valid_dataloader is None:
            return self.global_step if self.config.checkpoint.higher_better else -self.global_step
        logits = self.validation_logits()
        predictions = logits.argmax(dim=1).tolist()
        labels = [row.label for row in self.valid_dataloader.raw_dataset]
        self.save_results(split, {"preds": predictions, "labels": labels})
        metrics = measure(self.config, self.model.verbalizer.classes or [], predictions, labels)
        logger.info("%s Performance: %s", split, dict(metrics))
        for name, value in metrics.items():
            self.log(f"{split}/{name}", value, self.cur_epoch)
        return self.validation_score(logits, labels, metrics)

    def validation_score(self, logits: Tensor, labels: list[int], metrics: Mapping[str, float]) -> float:
        return next(iter(metrics.values()))

    def load_best(self, even_if_clean: bool = False) -> None:
        """A run without any epoch has no checkpoint."""
        if (even_if_clean or not self.clean) and Path(self.checkpoint_path("best")).is_file():
            self.load_checkpoint("best", load_state=False)

    def save_checkpoint(self, ckpt: str, save_state: bool = True, extra: Any = (), copy: str | None = None) -> None:
        """As the upstream method, but a kill cannot leave half a checkpoint in place of a whole one."""
        for name, with_state in ((copy, False), (ckpt, save_state)):
            if name and not self.clean and (name == "best" or self.config.checkpoint.resumable):
                with replacing(Path(self.checkpoint_path(name))) as draft:
                    super().save_checkpoint(draft.name, with_state, dict(extra))
                    Path(self.checkpoint_path(draft.name)).replace(draft)


class TrimmedProtoRunner(TrimmedRunner, ProtoVerbClassificationRunner):
    """The same changes to ``ProtoVerbClassificationRunner``."""

    fit = ProtoVerbClassificationRunner.fit
    on_fit_start = ProtoVerbClassificationRunner.on_fit_start

    def load_best(self, even_if_clean: bool = False) -> None:
        """The upstream runner trains ``post`` after its last checkpoint, which would undo that. Ours are saved anew."""
        super().load_best(even_if_clean)
        if self.config.train.train_verblizer == "post" and is_foreign(type(self.model.verbalizer)):
            self.model.verbalizer.train_proto(self.model, self.train_dataloader, self.config.environment.local_rank)


class ContrastiveRunner(TrimmedRunner):
    """Tunes by LLE-INC's formula 13. The verbalizer only reads the result.

    The default LLE-INC judges the epochs, whatever the verbalizer is, so that several can share one tuned model.

    Args:
        guide: Label words whose cross-entropy is added. By the contrastive loss alone, a model may part the classes by
            whatever its few examples happen to share.
    """

    def __init__(self, *args: Any, guide: ManualVerbalizer | None = None) -> None:
        super().__init__(*args)
        self.guide = guide
        self.train_dataloader.dataloader = BalancedBatches(self.train_dataloader)

    def on_fit_start(self) -> None:
        """The untuned model competes with the epochs, so that tuning must show a gain."""
        super().on_fit_start()
        if self.valid_dataloader is not None:
            self.best_score = self.inference_epoch("validation")
            self.save_checkpoint("best", save_state=False, extra={"validation_metric": self.best_score})

    def training_epoch(self, epoch: int) -> int:
        """The verbalizer is not fitted after each epoch, since it reads its examples again when it is needed."""
        return BaseRunner.training_epoch(self, epoch)

    def validation_logits(self) -> Tensor:
        judge = LLEINCVerbalizer(self.model.tokenizer, num_classes=self.model.verbalizer.num_classes)
        judge.learn(encode_loader(self.model, self.train_dataloader, verbalizer=judge))
        return logits_of(judge, encode_loader(self.model, self.valid_dataloader, verbalizer=judge))

    def validation_score(self, logits: Tensor, labels: list[int], metrics: Mapping[str, float]) -> float:
        """The Brier score. A model that has memorised its examples can win a few rows by luck, but is too sure."""
        truth = one_hot(torch.tensor(labels), logits.shape[1])
        error = float((logits.softmax(dim=1) - truth).square().sum(dim=1).mean())
        return -error if self.config.checkpoint.higher_better else error

    def training_step(self, batch: InputFeatures, batch_idx: int) -> Tensor:
        states = self.encode(batch)
        labels = batch["label"]
        temperature = self.config.contrastive.temperature
        if self.guide is None:
            return contrastive_loss(states.last.flatten(1), labels, temperature)
        logits = self.guide.process_logits(states.logits(tokens_read(self.guide))[:, 0])
        # The printed loss goes on falling after the classes have parted, and would drown the other.
        parting = contrastive_loss(states.last.flatten(1), labels, temperature, with_positive=True)
        return self.loss_function(logits, labels) + parting


@dataclass
class Repeated:
    """Several passes over some batches, as one epoch."""

    batches: "DataLoader[InputFeatures] | BalancedBatches"
    passes: int

    def __len__(self) -> int:
        return self.passes * len(self.batches)

    def __iter__(self) -> Iterator[InputFeatures]:
        return (batch for _ in range(self.passes) for batch in self.batches)


class BalancedBatches:
    """Batches with as many examples of each class, at least two, until the loader's rows are covered once.

    A small class goes round again. A class of one pairs its example with itself, under different dropout.
    """

    def __init__(self, loader: PromptDataLoader) -> None:
        self._count = len(loader.tensor_dataset)
        self._classes: dict[int, list[InputFeatures]] = {}
        for row in loader.tensor_dataset:
            self._classes.setdefault(int(row["label"]), []).append(row)
        self._each = max(2, loader.batch_size // len(self._classes))

    def __len__(self) -> int:
        return math.ceil(self._count / (self._each * len(self._classes)))

    def __iter__(self) -> Iterator[InputFeatures]:
        shuffled = [[rows[index] for index in torch.randperm(len(rows))] for rows in self._classes.values()]
        for step in range(len(self)):
            yield InputFeatures.collate_fct(
                [rows[(self._each * step + n) % len(rows)] for rows in shuffled for n in range(self._each)]
            )
