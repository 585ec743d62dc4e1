"""A sequence classifier and its tokenizer, used as transformers' pipeline would use them."""

import json
import os
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import torch
import yaml
from huggingface_hub import metadata_load
from torch import Tensor
from transformers import AutoModelForSequenceClassification, AutoTokenizer, PreTrainedModel, PreTrainedTokenizerBase

from ..backbone.batching import Prompt, by_length, collate
from ..backbone.forward import evaluating, longest_prompt
from ..backbone.models import loading
from ..compat.hub import source_of
from ..compat.loading import missing_body, refuse_random, seeded
from ..featurizers.templates import clipped
from ..files import write_json
from ..head.targets import NOMINAL, TAGS, TargetKind

_BATCH_TOKENS = 1024
_TAGS = "multi_label_classification"


class Student(NamedTuple):
    model: PreTrainedModel
    tokenizer: PreTrainedTokenizerBase

    @classmethod
    def load(
        cls, name: str, classes: Sequence[object], kind: TargetKind, max_length: int, device: torch.device
    ) -> "Student":
        """A pretrained model with a new, random classification layer."""
        names = list(map(str, classes))
        labels = {"id2label": dict(enumerate(names)), "label2id": {label: index for index, label in enumerate(names)}}
        with loading(name), seeded():
            source = source_of(os.path.expanduser(name))
            model, report = AutoModelForSequenceClassification.from_pretrained(
                source,
                problem_type=_TAGS if kind.is_multilabel else "single_label_classification",
                dtype=torch.float32,
                ignore_mismatched_sizes=True,
                output_loading_info=True,
                trust_remote_code=False,
                **labels,
            )
            model.random_parameters = sorted(report["missing_keys"])
            refuse_random(name, missing_body(model))
            tokenizer = AutoTokenizer.from_pretrained(source, trust_remote_code=False)
        if model.config.is_encoder_decoder or not tokenizer.cls_token:
            raise ValueError(f"{name} cannot be a student. Choose an encoder such as BERT, RoBERTa or MiniLM.")
        tokenizer.model_max_length = min(max_length, longest_prompt(model, tokenizer))
        return cls(model.to(device), tokenizer)

    @property
    def kind(self) -> TargetKind:
        """A standard model knows of no order."""
        return TAGS if self.model.config.problem_type == _TAGS else NOMINAL

    def tokenized(self, texts: Sequence[Sequence[str]]) -> list[Prompt]:
        """A text has one or two parts."""
        most = self.tokenizer.model_max_length
        parts = ([clipped(part, most) for part in column] for column in zip(*texts))
        columns = self.tokenizer(*parts, truncation=True)
        return [dict(zip(columns, map(torch.tensor, row))) for row in zip(*columns.values())]

    def batch(self, rows: Sequence[Prompt]) -> Prompt:
        return {key: values.to(self.model.device) for key, values in collate(rows, self.tokenizer.pad_token_id).items()}

    def logits(self, batch: Prompt) -> Tensor:
        return self.model(**batch).logits.float()

    def each(self, rows: Sequence[Prompt], read: Callable[[Prompt], Tensor]) -> Tensor:
        """What ``read`` makes of the rows, in their order. It gets them in batches of similar length."""
        batches = list(by_length([len(row["input_ids"]) for row in rows], _BATCH_TOKENS))
        with evaluating(self.model):
            found = torch.cat([read(self.batch([rows[index] for index in batch])).cpu() for batch in batches])
        return found[torch.tensor([index for batch in batches for index in batch]).argsort()]

    def probabilities(self, texts: Sequence[Sequence[str]], read: Callable[[Prompt], Tensor] | None = None) -> Tensor:
        """(texts, classes). ``read`` may stand in for :meth:`logits`, as an exported copy does."""
        logits = self.each(self.tokenized(texts), read or self.logits)
        return self.kind.probabilities(logits)

    def save(self, folder: Path) -> None:
        self.model.save_pretrained(folder)
        self.tokenizer.save_pretrained(folder)
        for weights in folder.glob("*.safetensors"):  # Only their owner could read them, and a server may not be that.
            shutil.copymode(folder / "config.json", weights)
        # transformers 4 knows a plain tokenizer only by its older name, which 5 knows too.
        settings = json.loads((folder / "tokenizer_config.json").read_bytes())
        if settings.get("tokenizer_class") == "TokenizersBackend":
            write_json(folder / "tokenizer_config.json", settings | {"tokenizer_class": "PreTrainedTokenizerFast"})

    @property
    def licence(self) -> str | list[str]:
        """That of the model that it started from, as its card gives it."""
        try:
            card = metadata_load(Path(self.model.name_or_path) / "README.md") or {}
        except (OSError, ValueError, yaml.YAMLError):
            card = {}
        return card.get("license") or "unknown"
