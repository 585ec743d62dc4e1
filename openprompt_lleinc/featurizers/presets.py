"""Which models read a text, under which templates: the presets, and what follows from a user's arguments."""

import math
from collections.abc import Sequence
from itertools import zip_longest

from ..backbone.cache import tolerance
from ..backbone.models import Checkpoint, LanguageModel, loader_for, shared_model
from ..messages import note, refuse_unknown
from ..quantization import INT8
from . import nli, sentence_transformer, shortlist
from .base import Parts
from .choice import ModelChoice, Needs, language_code
from .instruction import instructed, is_instruction_tuned
from .language import SEVERAL, detect_language
from .lexical import LexicalFeaturizer
from .llm import LLMFeaturizer
from .model import ModelFeaturizer
from .passages import PassageFeaturizer
from .prompt_fields import has_prompt_fields
from .prompted import Featurizer
from .runtime import Runtime
from .shortlist import ShortlistFeaturizer
from .templates import check_literal, has_mask
from .union import FeaturizerUnion

DEFAULT_PRESET = "balanced"
DEFAULT_LENGTH = 256
DEFAULT_WINDOWS = 16
_MINILM = "sentence-transformers/all-MiniLM-L6-v2"
_MPNET = "sentence-transformers/all-mpnet-base-v2"
_MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_CHINESE = "google-bert/bert-base-chinese"
_FLAN = "google/flan-t5-large"
_CHAT = "HuggingFaceTB/SmolLM3-3B"
# For each language, a preset has a prompted model and perhaps a sentence encoder to join it.
_BALANCED = {
    "en": [_FLAN, _MPNET],
    "zh": [_CHINESE, _MULTILINGUAL],
    SEVERAL: ["FacebookAI/xlm-roberta-base", _MULTILINGUAL],
}
PRESETS = {
    "fast": {"en": ["google/flan-t5-small", _MINILM], "zh": [_CHINESE], SEVERAL: [_MULTILINGUAL]},
    "balanced": _BALANCED,
    "best": _BALANCED,
}
# These join a preset's models as the cascade's last stage.
CHAT_MODELS = {("best", "en"): _CHAT, ("best", SEVERAL): _CHAT}
# Beside a sentence encoder, these read the classes' words where much rests on those.
NLI_MODELS = {
    "en": "MoritzLaurer/deberta-v3-base-zeroshot-v2.0",
    SEVERAL: "MoritzLaurer/mDeBERTa-v3-base-mnli-xnli",
}
# Templates that were written for a masked model get one.
CLOZE_PRESETS = {
    "fast": {"en": ["distilbert/distilroberta-base", _MINILM]},
    "balanced": {"en": ["FacebookAI/roberta-large", _MPNET]},
    "best": {"en": ["FacebookAI/roberta-large", _MPNET]},
}
# These were measured to keep their accuracy in int8, so a preset runs them in it wherever it can.
_IN_INT8 = {_MINILM, _MPNET, _FLAN, _CHAT, NLI_MODELS["en"]}
STUDENTS = {"en": _MINILM, SEVERAL: _MULTILINGUAL}
STUDENT_LICENCES = dict.fromkeys(STUDENTS.values(), "apache-2.0")


def student_for(language: str | None, *samples: Sequence[Parts]) -> str:
    """The default student for this language, or else for that of the texts. No sample outvotes another."""
    codes = {language_code(language)} if language else {detect_language(texts) for texts in samples if texts}
    return STUDENTS["en" if codes == {"en"} else SEVERAL]


def note_language(choice: ModelChoice, texts: Sequence[Parts]) -> None:
    """Tell of any language but English and Chinese, if a preset had to find it out."""
    if choice.language is not None or choice.model:
        return
    code = detect_language(texts)
    if code in ("en", "zh"):
        return
    found = "The examples seem to be in " + ("several languages" if code == SEVERAL else f"the language {code!r}")
    if choice.is_cloze:
        note(f"{found}, but with templates a preset's models are English or Chinese. Set language to {code!r}.")
    else:
        note(f"{found}, so multilingual models are used. If that is wrong, set language.")


def _preset_names(choice: ModelChoice, needs: Needs, has_question: bool, kept: Sequence[str]) -> list[str]:
    """If a classifier has models that are to be ``kept``, it gets no other prompted model than it has."""
    preset = choice.preset or DEFAULT_PRESET
    names = _small_models(preset, choice, needs, has_question, next(iter(kept), None))
    chat_model = CHAT_MODELS.get((preset, needs.language))
    if chat_model and not choice.templates and (not kept or chat_model in kept):
        return [*names, chat_model]
    return names


def _small_models(
    preset: str, choice: ModelChoice, needs: Needs, has_question: bool, first_model: str | None
) -> list[str]:
    by_language = PRESETS[preset] | (CLOZE_PRESETS[preset] if choice.is_cloze else {})
    names = by_language.get(needs.language) or by_language[SEVERAL]
    if first_model and preset != "fast":
        names = [first_model, *names[1:]]
    needs_nli = needs.leans_on_words and needs.language in NLI_MODELS and preset != "fast"
    if needs.has_pairs and needs.language == "en":  # FLAN-T5 reads the descriptions, and does better alone on pairs.
        needs_nli = False
    if needs_nli:
        return [*names, NLI_MODELS[needs.language]]
    if needs.has_pairs:  # A sentence encoder says little about how two texts relate.
        return names[:1]
    if preset == "fast" and not (choice.templates or has_question):  # Only those need a prompted model.
        return names[-1:]
    return names


def _checkpoints(
    choice: ModelChoice, names: list[str], runtime: Runtime, earlier: Sequence[Checkpoint]
) -> list[Checkpoint]:
    revisions = {checkpoint.name: checkpoint.revision for checkpoint in earlier}
    loaders = [loader_for(name, revisions.get(name)) for name in names]
    # Only a model that is loaded as a language model has a mask.
    if all(loaders) and any(map(has_mask, choice.templates or [])):
        loaders = [None] * len(names)
    unrounded = {checkpoint.name for checkpoint in earlier if checkpoint.dtype != INT8}
    rounded = set() if choice.model else _IN_INT8 - unrounded
    dtypes = [choice.dtype or (INT8 if name in rounded else None) for name in names]
    wanted = map(Checkpoint, names, map(revisions.get, names), dtypes, loaders)
    return list(map(runtime.resolve, wanted))


def _takes_instructions(model: LanguageModel, templates: list[str]) -> bool:
    """A mask marks a blank to fill, unless it follows a question or options that a tuned model is to answer."""
    if templates and not any(map(has_mask, templates)):
        return not model.lacks_decoder
    are_questions = all(has_prompt_fields(template) and template.rstrip().endswith("{mask}") for template in templates)
    return are_questions and is_instruction_tuned(model)


def _model_featurizers(
    choice: ModelChoice, models: dict[Checkpoint, LanguageModel], needs: Needs, has_question: bool, max_length: int
) -> list[ModelFeaturizer]:
    """One for each model and template."""
    templates = choice.templates or []
    kinds = {
        checkpoint: Featurizer.kind_of(instructed(model) if _takes_instructions(model, templates) else model)
        for checkpoint, model in models.items()
    }
    has_sentence_encoder = any(checkpoint.loader == sentence_transformer.LOADER for checkpoint in models)
    # An NLI model that the user has named takes a pair as its premise and its hypothesis.
    can_shortlist = needs.has_words and has_sentence_encoder and (choice.is_preset or not needs.has_pairs)
    featurizers: list[ModelFeaturizer] = []
    for checkpoint, kind in kinds.items():
        if can_shortlist and checkpoint.loader == nli.LOADER:
            (template,) = kind.default_templates(needs.language, needs.has_pairs, has_question)
            featurizers.append(ShortlistFeaturizer(checkpoint, template, shortlist.VIEWS, max_length))
            continue
        if templates and (kind.IS_PROMPTED or not any(other.IS_PROMPTED for other in kinds.values())):
            used = list(dict.fromkeys(templates))
        else:
            defaults = kind.default_templates(needs.language, needs.has_pairs, has_question)
            used = [kind.prefix(models[checkpoint]) + template for template in defaults]
        featurizers += [ModelFeaturizer(checkpoint, template, tuple(kind.VIEWS), max_length) for template in used]
    encoder = next((featurizer for featurizer in featurizers if featurizer.is_sentence_encoder), None)
    if needs.has_passages and encoder:
        featurizers.append(PassageFeaturizer(encoder.checkpoint, encoder.template, encoder.views, max_length))
    return featurizers


def _windows(choice: ModelChoice, models: list[LanguageModel], pairs: bool) -> tuple[int, int]:
    """A window's length in tokens, and the most windows. Where the length has to fall, the default number rises."""
    wanted_length = choice.max_length or DEFAULT_LENGTH
    limits = [float(wanted_length)]
    for model in models:
        kind = Featurizer.kind_of(model)
        # With one window, a model that shortens its own texts need not shorten them for the others too.
        if not (kind.SHORTENS_TEXTS and (pairs or choice.max_windows == 1)):
            limits.append(kind.longest(model))
    length = int(min(limits))
    usual_tokens = DEFAULT_WINDOWS * min(wanted_length, DEFAULT_LENGTH)
    return length, int(choice.max_windows or max(DEFAULT_WINDOWS, math.ceil(usual_tokens / length)))


def choose(
    choice: ModelChoice,
    needs: Needs,
    has_question: bool,
    runtime: Runtime,
    earlier: Sequence[Checkpoint] = (),
    keeps_models: bool = False,
) -> FeaturizerUnion:
    """The featurizers that this choice asks for. A model that is among the ``earlier`` ones keeps its commit.

    If it ``keeps_models``, the prompted ones stay too, though the preset may have had others in an earlier release.
    """
    refuse_unknown([choice.preset or DEFAULT_PRESET], list(PRESETS), "the presets")
    for template in choice.templates or []:
        check_literal(template, needs.has_pairs)
    kept = [checkpoint.name for checkpoint in earlier if keeps_models]
    names = choice.model_names if choice.model else _preset_names(choice, needs, has_question, kept)
    models = {checkpoint: runtime.model(checkpoint) for checkpoint in _checkpoints(choice, names, runtime, earlier)}
    max_length, max_windows = _windows(choice, list(models.values()), needs.has_pairs)
    featurizers = _model_featurizers(choice, models, needs, has_question, max_length)
    if (
        has_question
        and models
        and not choice.llm
        and not any("{question}" in featurizer.template for featurizer in featurizers)
    ):
        reason = "no template has {question}" if choice.templates else "sentence encoders and NLI models take none"
        note(f"The question is not used, since {reason}.")
    lexical = [LexicalFeaturizer(max_length * max_windows)] if choice.is_preset else []
    answers = [LLMFeaturizer()] if choice.has_llm else []
    members = (*featurizers, *lexical, *choice.given_featurizers, *answers)
    return FeaturizerUnion(members, needs.has_pairs, max_length, max_windows)


def relocated(union: FeaturizerUnion, names: Sequence[str], runtime: Runtime) -> FeaturizerUnion:
    """The same featurizers, with their first models where ``names`` say, and in any ``dtype`` of the runtime's."""
    if len(names) > len(union.checkpoints):
        raise ValueError(f"This classifier has only {union.names}, but {len(names)} models were given.")
    changed = {}
    for saved, name in zip_longest(union.checkpoints, names):
        changed[saved] = saved
        if name or runtime.dtype:
            moved = saved._replace(name=name, revision=None) if name else saved
            found = shared_model(moved._replace(dtype=runtime.dtype or saved.dtype), runtime.device_map).checkpoint
            changed[saved] = found._replace(dtype=max(found.dtype, saved.dtype, key=tolerance))
    return union.with_checkpoints(changed)
