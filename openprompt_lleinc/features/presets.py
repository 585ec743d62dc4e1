"""Which models read a text, under which templates: the presets, and what follows from a user's arguments."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Any

from ..encoding.views import SCORES
from ..messages import note, refuse_unknown
from .featurizer import Featurizer
from .instruction import instructed, is_instruction_tuned
from .joined import Block, JoinedFeaturizer, Parts
from .language import SEVERAL, detect_language, script_language
from .models import Checkpoint, LanguageModel, loader_for, shared_model
from .templates import check_literal, has_mask, has_second_text
from .wording import Wording, has_wording

DEFAULT_PRESET = "best"
CHOOSING = ("model", "preset", "language", "templates", "dtype", "max_length", "max_windows")
DEFAULT_LENGTH, DEFAULT_WINDOWS = 256, 16
_MINILM, _MPNET = "sentence-transformers/all-MiniLM-L6-v2", "sentence-transformers/all-mpnet-base-v2"
_CHINESE = "google-bert/bert-base-chinese"
_MULTILINGUAL = ["FacebookAI/xlm-roberta-base", "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"]
# For each language, a preset has a prompted model and perhaps a sentence encoder to join it.
PRESETS = {
    "fast": {"en": ["google/flan-t5-small", _MINILM], "zh": [_CHINESE], SEVERAL: _MULTILINGUAL[1:]},
    "balanced": {"en": ["google/flan-t5-base", _MPNET], "zh": [_CHINESE], SEVERAL: _MULTILINGUAL},
    "best": {"en": ["google/flan-t5-large", _MPNET], "zh": [_CHINESE, _MULTILINGUAL[1]], SEVERAL: _MULTILINGUAL},
}
# A template without {question} or {options} was written for a masked model, so it gets one.
CLOZE_PRESETS = {
    "fast": {"en": ["distilbert/distilroberta-base", _MINILM]},
    "balanced": {"en": ["FacebookAI/roberta-base", _MPNET]},
    "best": {"en": ["FacebookAI/roberta-large", _MPNET]},
}
STUDENTS = {"en": _MINILM, SEVERAL: _MULTILINGUAL[1]}


def _model_names(model: Any) -> list[str]:
    names = [model] if isinstance(model, str | Path) else model
    if not isinstance(names, list | tuple) or not all(isinstance(name, str | Path) and name for name in names):
        raise ValueError(f"model must be a hub name, a folder or a list of them, not {model!r}.")
    return list(dict.fromkeys(map(str, names)))


def _templates(options: Any) -> list[str]:
    return [options.templates] if isinstance(options.templates, str) else list(options.templates or [])


def _code(language: Any) -> str:
    if not (match := re.fullmatch(r"([a-z]{2,3})([-_]\w+)*", str(language).lower())):
        raise ValueError(f"language must be a code such as 'de' or 'pt-BR', not {language!r}.")
    return {"eng": "en", "zho": "zh"}.get(match[1], match[1])


def student_for(language: str | None, texts: Sequence[Parts]) -> str:
    """The default student for this language, or else for that of the texts."""
    return STUDENTS.get(_code(language) if language else detect_language(texts), STUDENTS[SEVERAL])


def _language(options: Any, examples: Sequence[Parts], is_cloze: bool) -> str:
    """The code that chooses among a preset's models. A note tells of any language but English and Chinese."""
    if options.language is not None:
        return _code(options.language)
    if options.model:
        return script_language(examples)
    if (code := detect_language(examples)) in ("en", "zh"):
        return code
    found = "The examples seem to be in " + ("several languages" if code == SEVERAL else f"the language {code!r}")
    if is_cloze:
        note(f"{found}, but with templates a preset's models are English or Chinese. Set language to {code!r}.")
        return script_language(examples)
    note(f"{found}, so multilingual models are used. If that is wrong, set language.")
    return code


def _models(options: Any, templates: list[str], code: str, pairs: bool, is_cloze: bool) -> list[LanguageModel]:
    preset = options.preset or DEFAULT_PRESET
    by_language = PRESETS[preset] | (CLOZE_PRESETS[preset] if is_cloze else {})
    chosen = by_language.get(code) or by_language[SEVERAL]
    if pairs:  # A sentence encoder says little about how two texts relate.
        chosen = chosen[:1]
    elif preset == "fast" and not (templates or options.question):  # Only those need a prompted model.
        chosen = chosen[-1:]
    names = _model_names(options.model or chosen)
    loaders = list(map(loader_for, names))
    if all(loaders) and any(map(has_mask, templates)):  # Only a model that is loaded as a language model has a mask.
        loaders = [None] * len(names)
    return [
        shared_model(Checkpoint(name, None, options.dtype, own), options.device_map)
        for name, own in zip(names, loaders)
    ]


def _takes_instructions(model: LanguageModel, templates: list[str]) -> bool:
    """A mask marks a blank to fill, unless it follows a question or options that a tuned model is to answer."""
    if templates and not any(map(has_mask, templates)):
        return not model.lacks_decoder
    return all(has_wording(own) and own.rstrip().endswith("{mask}") for own in templates) and is_instruction_tuned(
        model
    )


def _blocks(models: list[LanguageModel], templates: list[str], code: str, pairs: bool, asks: bool) -> list[Block]:
    kinds = [Featurizer.kind_of(instructed(own) if _takes_instructions(own, templates) else own) for own in models]
    blocks = []
    for index, kind in enumerate(kinds):
        is_meant = kind.IS_PROMPTED or not any(other.IS_PROMPTED for other in kinds)
        own = dict.fromkeys(templates) if templates and is_meant else kind.default_templates(code, pairs, asks)
        blocks += [Block(index, template, view) for template in own for view in kind.VIEWS]
    return sorted(blocks, key=lambda block: block.view == SCORES)


def choose(options: Any, texts: Sequence[Parts], words: list[list[str]] | None) -> JoinedFeaturizer:
    """The featurizer that a ``PromptClassifier``'s arguments ask for, given its texts and its classes' words."""
    question = options.question
    max_windows = DEFAULT_WINDOWS if options.max_windows is None else options.max_windows
    max_length = DEFAULT_LENGTH if options.max_length is None else options.max_length
    if not isinstance(max_windows, Integral) or max_windows < 1:
        raise ValueError(f"max_windows must be a positive whole number, not {max_windows!r}.")
    if not isinstance(max_length, Integral) or max_length < 8:
        raise ValueError(f"max_length must be a whole number of at least 8, not {max_length!r}.")
    if question is not None and not (isinstance(question, str) and question.strip()):
        raise ValueError(f"question must be some text, such as 'Is this a complaint?', not {question!r:.60}.")
    if options.model and options.preset:
        raise ValueError("A preset chooses the models. Give a model or a preset, but not both.")
    refuse_unknown([options.preset or DEFAULT_PRESET], list(PRESETS), "the presets")
    templates = _templates(options)
    pairs = len(texts[0]) > 1 if texts else any(map(has_second_text, templates))
    for template in templates:
        check_literal(template, pairs)
    is_cloze = bool(templates) and not any(map(has_wording, templates))
    said = " ".join([question or "", *(word for own in words or [] for word in own)])
    code = _language(options, texts or [(said,)], is_cloze)
    models = _models(options, templates, code, pairs, is_cloze)
    blocks = _blocks(models, templates, code, pairs, bool(question))
    if question and not any("{question}" in block.template for block in blocks):
        reason = "no template has {question}" if templates else "sentence encoders and pair models take none"
        note(f"The question is not used, since {reason}.")
    length = int(min(float(max_length), *(Featurizer.kind_of(each).longest(each) for each in models)))
    checkpoints, placement = tuple(each.checkpoint for each in models), (options.cache, options.device_map, models)
    return JoinedFeaturizer(checkpoints, tuple(blocks), length, Wording(), int(max_windows), *placement).asking(
        question, words
    )


def choice_of(options: Any) -> dict[str, Any]:
    """The arguments that choose the models, as plain data. A named model is left out, since it is saved as it is."""
    choice = {name: getattr(options, name) for name in CHOOSING if not (options.model and name == "model")}
    dtype = options.dtype and str(options.dtype).removeprefix("torch.")
    return choice | {"dtype": dtype, "templates": _templates(options) or None}


def with_saved_models(choice: Mapping[str, Any]) -> dict[str, Any]:
    """That choice, as if the saved models had been named, for when they are no longer where a preset looks."""
    return {name: value for name, value in choice.items() if name not in ("model", "preset")}


def arguments_for(featurizer: JoinedFeaturizer) -> dict[str, Any]:
    """The arguments from which :func:`choose` would make this featurizer."""
    names, _, dtypes, _ = zip(*featurizer.checkpoints)
    prompted = [index for index, own in enumerate(featurizer.featurizers) if own.IS_PROMPTED] or range(len(names))
    templates = {tuple(featurizer.templates(index)) for index in prompted}  # Only defaults differ by model.
    return {
        "model": list(names) if names[1:] else names[0],
        "templates": list(templates.pop()) if len(templates) == 1 else None,
        "max_length": featurizer.max_length,
        "max_windows": featurizer.max_windows,
        "dtype": featurizer.dtype or (dtypes[0] if len(set(dtypes)) == 1 else "auto"),
        "device_map": featurizer.device_map,
    }


def relocated(featurizer: JoinedFeaturizer, model: Any, device_map: Any, dtype: Any) -> JoinedFeaturizer:
    """The same featurizer on these devices, with its first models where ``model`` says, and in any given ``dtype``."""
    names, checkpoints = [] if model is None else _model_names(model), list(featurizer.checkpoints)
    if len(names) > len(checkpoints):
        raise ValueError(f"This classifier has only {featurizer.names}, but {len(names)} models were given.")
    for index, own in enumerate(checkpoints):
        moved = own._replace(name=names[index], revision=None) if index < len(names) else own
        if moved is not own or dtype:
            found = shared_model(moved._replace(dtype=dtype or own.dtype), device_map).checkpoint
            checkpoints[index] = found._replace(dtype=own.dtype) if found.dtype == "float32" else found
    return replace(featurizer, checkpoints=tuple(checkpoints), device_map=device_map, dtype=dtype)
