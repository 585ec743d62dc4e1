"""Which models read a text, under which templates: the presets, and what follows from a user's arguments."""

import re
from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Any

from ..encoding.backbone import longest_prompt
from ..messages import note, refuse_unknown
from .featurizer import Featurizer
from .joined import Block, JoinedFeaturizer, Parts
from .language import SEVERAL, detect_language, script_language
from .models import Checkpoint, shared_model
from .sentence import SENTENCE
from .templates import check_literal

DEFAULT_PRESET = "best"
_MULTILINGUAL = ["FacebookAI/xlm-roberta-base", "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"]
# For each language, a preset has a prompted model and perhaps a sentence encoder to join it.
PRESETS = {
    "fast": {
        "en": ["distilbert/distilroberta-base", "sentence-transformers/all-MiniLM-L6-v2"],
        "zh": ["google-bert/bert-base-chinese"],
        SEVERAL: _MULTILINGUAL[1:],
    },
    "balanced": {
        "en": ["FacebookAI/roberta-base", "sentence-transformers/all-mpnet-base-v2"],
        "zh": ["google-bert/bert-base-chinese"],
        SEVERAL: _MULTILINGUAL,
    },
    "best": {
        "en": ["FacebookAI/roberta-large", "sentence-transformers/all-mpnet-base-v2"],
        "zh": ["google-bert/bert-base-chinese", "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"],
        SEVERAL: _MULTILINGUAL,
    },
}


def _model_names(model: Any) -> list[str]:
    names = [model] if isinstance(model, str | Path) else model
    if not isinstance(names, list | tuple) or not all(isinstance(name, str | Path) and name for name in names):
        raise ValueError(f"model must be a hub name, a folder or a list of them, not {model!r}.")
    return list(dict.fromkeys(map(str, names)))


def _language(options: Any, examples: Sequence[Parts]) -> str:
    """Which of a preset's choices suits the examples. A note tells of any language but English and Chinese."""
    if options.language is not None:
        if not (match := re.fullmatch(r"([a-z]{2,3})([-_]\w+)*", str(options.language).lower())):
            raise ValueError(f"language must be a code such as 'de' or 'pt-BR', not {options.language!r}.")
        return {"en": "en", "eng": "en", "zh": "zh", "zho": "zh"}.get(match[1], SEVERAL)
    if options.model:
        return script_language(examples)
    if (code := detect_language(examples)) in ("en", "zh"):
        return code
    found = "The examples seem to be in " + ("several languages" if code == SEVERAL else f"the language {code!r}")
    if options.templates:  # Templates are written for particular models, so they keep the ones that they always had.
        note(f"{found}, but with templates a preset's models are English or Chinese. Set language to {code!r}.")
        return script_language(examples)
    note(f"{found}, so multilingual models are used. If that is wrong, set language.")
    return SEVERAL


def choose(options: Any, examples: Sequence[Parts]) -> JoinedFeaturizer:
    """The featurizer that a ``PromptClassifier``'s arguments ask for."""
    model, preset, templates, max_length = options.model, options.preset, options.templates, options.max_length
    if not isinstance(max_length, Integral) or max_length < 8:
        raise ValueError(f"max_length must be a whole number of at least 8, not {max_length!r}.")
    if model and preset:
        raise ValueError("A preset chooses the models. Give a model or a preset, but not both.")
    refuse_unknown([preset or DEFAULT_PRESET], list(PRESETS), "the presets")
    pairs = len(examples[0]) > 1
    templates = [templates] if isinstance(templates, str) else list(templates or [])
    for template in templates:
        check_literal(template, pairs)
    code = _language(options, examples)
    # A sentence encoder says little about how two texts relate, so pairs get only a preset's first model.
    names = _model_names(model or PRESETS[preset or DEFAULT_PRESET][code][: 1 if pairs else None])
    models = [shared_model(Checkpoint(name, None, options.dtype), options.device_map) for name in names]
    kinds, blocks = list(map(Featurizer.kind_of, models)), []
    for index, kind in enumerate(kinds):
        # The user's templates are meant for the prompted models, if there are any.
        is_meant = SENTENCE not in kind.VIEWS or all(SENTENCE in other.VIEWS for other in kinds)
        own = (
            dict.fromkeys(templates)
            if templates and is_meant
            else kind.TEMPLATES["zh" if code == "zh" else "en", pairs]
        )
        blocks += [Block(index, template, view) for template in own for view in kind.VIEWS]
    length = min(int(max_length), *(longest_prompt(each.plm, each.tokenizer) for each in models))
    checkpoints = tuple(each.checkpoint for each in models)
    return JoinedFeaturizer(checkpoints, tuple(blocks), length, options.cache, options.device_map, models)


def arguments_for(featurizer: JoinedFeaturizer) -> dict[str, Any]:
    """The arguments from which :func:`choose` would make this featurizer."""
    names, _, dtypes = zip(*featurizer.checkpoints)
    prompted = [block for block in featurizer.blocks if block.view != SENTENCE] or featurizer.blocks
    templates = {tuple(featurizer.templates(block.model)) for block in prompted}  # Only defaults differ by model.
    return {
        "model": list(names) if names[1:] else names[0],
        "templates": list(templates.pop()) if len(templates) == 1 else None,
        "max_length": featurizer.max_length,
        "dtype": dtypes[0] if len(set(dtypes)) == 1 else "auto",
        "device_map": featurizer.device_map,
    }


def relocated(featurizer: JoinedFeaturizer, model: Any, device_map: Any) -> JoinedFeaturizer:
    """The same featurizer on these devices, with its first models in the places that ``model`` names, if any."""
    names, old = [] if model is None else _model_names(model), featurizer.checkpoints
    if len(names) > len(old):
        raise ValueError(f"This classifier has only {featurizer.names}, but {len(names)} models were given.")
    moved = [shared_model(Checkpoint(name, None, own.dtype), device_map).checkpoint for name, own in zip(names, old)]
    return replace(featurizer, checkpoints=(*moved, *old[len(moved) :]), device_map=device_map)
