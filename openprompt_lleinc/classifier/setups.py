"""Which models read a text, under which templates: the presets, and the blocks that follow from a user's choices."""

from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import Any

from ..encoding.backbone import longest_prompt
from ..encoding.templates import is_causal
from ..encoding.views import ALL_VIEWS, View
from ..limits import BLOCKS, TOKENS
from ..messages import refuse_unknown
from ..tables.values import Text
from . import prompts
from .models import Checkpoint, LanguageModel, load_model

SENTENCE = View(pooling="mean")
DEFAULT_PRESET = "best"
# By language: a prompted model, and a sentence encoder to join it.
PRESETS = {
    "fast": {
        "en": ["distilbert/distilroberta-base", "sentence-transformers/all-MiniLM-L6-v2"],
        "zh": ["google-bert/bert-base-chinese"],
    },
    "balanced": {
        "en": ["FacebookAI/roberta-base", "sentence-transformers/all-mpnet-base-v2"],
        "zh": ["google-bert/bert-base-chinese"],
    },
    "best": {
        "en": ["FacebookAI/roberta-large", "sentence-transformers/all-mpnet-base-v2"],
        "zh": ["google-bert/bert-base-chinese", "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"],
    },
}


@dataclass(frozen=True)
class Block:
    """One view of a text, in one of the setup's models and under one template."""

    model: int
    template: str
    view: View


@dataclass(frozen=True)
class Setup:
    """All that decides a text's states."""

    models: tuple[Checkpoint, ...]
    blocks: tuple[Block, ...]
    max_length: int

    def __post_init__(self) -> None:
        TOKENS.check(self.max_length, "A prompt")
        BLOCKS.check(len(self.blocks), "The classifier")

    @property
    def names(self) -> str:
        return " and ".join(model.name for model in self.models)

    def weights(self, blocks: list[int]) -> list[float]:
        """These blocks' starting weights: every model counts the same, however many of them it has."""
        models = [self.blocks[index].model for index in blocks]
        return [1 / models.count(model) for model in models]

    def arguments(self) -> dict[str, Any]:
        """The arguments with which a ``PromptClassifier`` would choose this setup."""
        names = [model.name for model in self.models]
        prompted = [block for block in self.blocks if block.view != SENTENCE] or self.blocks
        each = {tuple(dict.fromkeys(b.template for b in prompted if b.model == block.model)) for block in prompted}
        dtypes = {model.dtype for model in self.models}
        return {
            "model": names if names[1:] else names[0],
            "templates": list(each.pop()) if len(each) == 1 else None,  # only the defaults differ by model
            "max_length": self.max_length,
            "dtype": dtypes.pop() if len(dtypes) == 1 else "auto",
        }


def model_names(model: Any) -> list[str]:
    names = [model] if isinstance(model, str | Path) else model
    if not isinstance(names, list | tuple) or not all(isinstance(name, str | Path) and name for name in names):
        raise ValueError(f"model must be a hub name, a folder or a list of them, not {model!r}.")
    return list(dict.fromkeys(map(str, names)))


def choose(options: Any, examples: list[Text]) -> tuple[Setup, list[LanguageModel]]:
    """The setup that a ``PromptClassifier``'s arguments ask for, with its models loaded."""
    model, preset, templates, max_length = options.model, options.preset, options.templates, options.max_length
    if not isinstance(max_length, Integral) or max_length < 8:
        raise ValueError(f"max_length must be a whole number of at least 8, not {max_length!r}.")
    if model and preset:
        raise ValueError("A preset chooses the models. Give a model or a preset, but not both.")
    refuse_unknown([preset or DEFAULT_PRESET], list(PRESETS), "the presets")
    pairs = not isinstance(examples[0], str)
    templates = list(dict.fromkeys([templates] if isinstance(templates, str) else templates or []))
    for template in templates:
        prompts.check_literal(template, pairs)
    # A sentence encoder says little about how two texts relate.
    names = model or PRESETS[preset or DEFAULT_PRESET][prompts.language(examples)][: 1 if pairs else None]
    models = [load_model(Checkpoint(name, None, options.dtype), options.device_map) for name in model_names(names)]
    prompted = not all(each.is_sentence_encoder for each in models)

    blocks = []
    for index, each in enumerate(models):
        if each.is_sentence_encoder:
            own = templates if templates and not prompted else ["{text} {text_b}" if pairs else "{text}"]
        else:
            own = templates or prompts.default_templates(examples, is_causal(each.wrapper))
        views = [SENTENCE] if each.is_sentence_encoder else ALL_VIEWS
        blocks += [Block(index, template, view) for template in own for view in views]
    length = min(int(max_length), *(longest_prompt(each.plm, each.tokenizer) for each in models))
    return Setup(tuple(each.checkpoint for each in models), tuple(blocks), length), models
