"""GenVerb: LM-BFF's search for label words or a template, on trimmed batches."""

import copy
from collections.abc import Callable
from typing import Any

import torch
from openprompt import LMBFFClassificationRunner
from openprompt.lm_bff_trainer import ManualTemplateWithoutParse
from openprompt.prompts import RobertaVerbalizerGenerator, VerbalizerGenerator

from ..encoding import Encoder
from ..encoding.head import vocabulary_logits
from ..verbalizers.inference import MaskStates
from .parts import Model, tokenized

# OpenPrompt scores every combination of the classes' candidate words.
_MOST_COMBINATIONS = 10_000


class _WordPieceGenerator(VerbalizerGenerator):
    def invalid_label_word(self, word: str) -> bool:
        return word.startswith("##") or word in self.tokenizer.all_special_tokens

    def post_process(self, word: str) -> str:
        return word.lstrip("▁")


def search(
    config: Any, model: Model, train: list[Any], template: Any, verbalizer: Any, judge: Callable[[Any, Any], float]
) -> dict[str, Any]:
    """The candidates that ``judge(template, verbalizer)`` scores best, as plain data for :func:`apply_choice`."""
    choice: dict[str, Any] = {}

    def keep_best(key: str, candidates: list[Any]) -> None:
        choice[key] = max(
            candidates, key=lambda each: judge(*apply_choice({**choice, key: each}, template, verbalizer))
        )

    if config.classification.auto_t:
        generator = LMBFFClassificationRunner.__new__(LMBFFClassificationRunner)  # its __init__ loads a second model
        generator.config, generator.verbalizer, generator.train_dataset = config, verbalizer, copy.deepcopy(train)
        keep_best("template", [[_without_code(part) for part in parts] for parts in generator._auto_t()])
    if config.classification.auto_v:
        chosen, _ = apply_choice(choice, template, verbalizer)
        states = MaskStates.read(Encoder(model.plm, chosen), tokenized(config, model, chosen, train))
        keep_best("label_words", _candidate_words(config.verbalizer_generator, model, states))
    return choice


def apply_choice(choice: dict[str, Any], template: Any, verbalizer: Any) -> tuple[Any, Any]:
    if "template" in choice:
        template = ManualTemplateWithoutParse(template.tokenizer, copy.deepcopy(choice["template"]))
    if "label_words" in choice:
        verbalizer = copy.deepcopy(verbalizer)
        verbalizer.label_words = choice["label_words"]
    return template, verbalizer


def _without_code(part: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in part.items() if not callable(value)}


def _candidate_words(settings: Any, model: Model, states: MaskStates) -> list[list[str]]:
    classes = len(states.labels.unique())
    per_class = min(settings.label_word_num_per_class, max(1, int(_MOST_COMBINATIONS ** (1 / classes))))
    byte_level = model.tokenizer.tokenize(" a")[0].startswith("Ġ")
    kind = RobertaVerbalizerGenerator if byte_level else _WordPieceGenerator
    generator = kind(model.plm, model.tokenizer, settings.candidate_num, per_class)
    with torch.no_grad():
        logits = [vocabulary_logits(model.plm, chunk.head_input)[:, 0].cpu() for chunk in states.chunks()]
    generator.probs_buffer = torch.cat(logits).softmax(dim=1)[:, : len(model.tokenizer)]
    generator.labels_buffer = states.labels
    return generator.generate()
