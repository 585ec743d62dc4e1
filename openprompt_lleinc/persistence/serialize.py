"""Saving and loading a classifier: from a fitted state to a folder's content, and back."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from torch import Tensor

from ..featurizers import presets
from ..featurizers.base import TextFeaturizer, featurizer_from
from ..featurizers.prompt_fields import PromptFields, class_names
from ..featurizers.runtime import Runtime
from ..featurizers.templates import check_literal
from ..featurizers.union import FeaturizerUnion
from ..head.features import Features
from ..head.head import Head, prefixed, section
from ..head.scorer import METHODS
from ..head.store import ExampleStore, Origin, Row
from ..llm.answers import LLMAnswer, llm_answer_of, with_llm_answer
from ..messages import note
from ..pipeline.arguments import Arguments
from ..pipeline.cascade import Cascade
from ..pipeline.checks import check_models, gives_stored_values
from ..pipeline.decision import DecisionSettings
from ..pipeline.fit import fit_heads, fit_rows
from ..pipeline.stages import Stage, StageFitter, Stages
from ..pipeline.state import FittedState, Setup
from ..pipeline.task import Task, as_class_texts, classes_of, kind_of
from ..pipeline.validation import parse_classes, parse_targets, parse_texts
from ..tables.values import labels_in, text_key, well_formed
from .folder import Content, load_folder
from .index import Index, has_pairs, open_index
from .legacy import current_index

Columns = dict[str, list[str]]
"""What a folder keeps of the table that its examples came from, for the commands. No fit depends on it."""

_LABELLED_ORIGINS = {Origin.FIT: "labelled", Origin.ADDED: "added", Origin.UNKNOWN: "unknown"}
# These may map labels to values. They are saved as lists of pairs, since JSON's keys are always strings.
_BY_LABEL = ("label_words", "declared", "class_mix", "precision")


class SavedClassifier(NamedTuple):
    """What a folder holds, before any model is loaded. If it has no ``stages``, they have to be fitted."""

    setup: Setup
    first_scores: list[list[float]]
    stages: list[Stage]
    decision_settings: DecisionSettings
    early: bool
    llm_share: float
    preambles: list[str]
    columns: Columns


def content_of(cascade: Cascade, columns: Columns) -> Content:
    state = cascade.state
    task = state.task
    union = state.featurizer
    fields = union.task.prompt_fields
    stages = [stage for own in (state.local, state.stages) if own for stage in own.in_order(cascade.runtime)]
    tensors = {str(position): tensor for position, tensor in enumerate(state.store.features.views)}
    for position, stage in enumerate(stages):
        head_tensors = {name: tensor.contiguous().clone() for name, tensor in stage.head.tensors().items()}
        tensors |= prefixed(head_tensors, f"stage{position}")
    models = [model.spec if isinstance(model, TextFeaturizer) else model for model in state.arguments.model or []]
    settings: dict[str, Any] = {
        **vars(state.arguments),
        "model": models or None,
        **cascade.settings._asdict(),
        "early": bool(cascade.early),
        "llm_share": cascade.llm_share,
        "declared": task.declared,
        "tag_columns": task.tag_columns,
    }
    settings |= {name: list(settings[name].items()) for name in _BY_LABEL if isinstance(settings[name], Mapping)}
    if isinstance(state.arguments.order, Mapping):
        settings |= {"order": list(state.arguments.order), "order_values": list(state.arguments.order.values())}
    entries = {
        "featurizers": [member.spec for member in union.members],
        "windows": {"length": union.max_length, "most": union.max_windows},
        "wording": {
            "question": fields.question,
            "options": fields.options,
            "lettered_options": fields.lettered_options,
            "answers": fields.entries,
        },
        "preambles": union.preambles(cascade.runtime),
        "pairs": union.has_pairs,
        "settings": settings,
        "stages": list(map(_stage_entry, stages)),
        "classes": task.classes,
        "words": task.class_texts or None,
        "word_scores": state.first_scores,
        "columns": columns,
        "rows": list(map(_row_entry, state.store.rows)),
    }
    return Content(entries, tensors)


def _stage_entry(stage: Stage) -> dict[str, Any]:
    return {
        "featurizers": stage.positions,
        "margin": stage.least_margin,
        "search_novelty": stage.search_novelty,
        "ranks_passages": stage.ranks_passages,
    }


def _row_entry(row: Row) -> dict[str, Any]:
    answer = llm_answer_of(row.key)
    text = {"text": row.text} if answer is None else {"text": row.text, "llm_answer": answer}
    if row.label is None:
        return {**text, "label": None, "origin": "unlabelled"}
    return {
        **text,
        "label": row.label,
        "origin": _LABELLED_ORIGINS[row.origin],
        "drawn_from": row.drawn_from,
        "votes": row.votes,
        "outvoted": row.is_outvoted,
    }


def check_nothing_added_is_lost(folder: Path, rows: Sequence[Row]) -> None:
    """Refuse to save an unrelated classifier of these rows over examples that may be kept nowhere else."""
    try:
        with open_index(folder) as index:
            saved = saved_rows(current_index(index))
    except (OSError, ValueError):
        return
    lost = {row.key for row in saved if row.origin is Origin.ADDED} - {row.key for row in rows if row.label is not None}
    if lost:
        raise FileExistsError(
            f"{len(lost)} examples were added to the classifier in {folder}, and saving this one would drop them. "
            "Load that one and change it, save to another folder, or delete that folder first."
        )


def load_saved(folder: Path) -> SavedClassifier:
    """The first step of loading, which needs no model. :func:`with_models` is the second."""
    return load_folder(folder, _classifier)


def with_models(saved: SavedClassifier, folder: Path, moved_to: Sequence[str], runtime: Runtime) -> FittedState:
    """Load the models, of which the first may have ``moved_to`` other places, and check that they are the same."""
    setup = _relocated(saved.setup, moved_to, runtime)
    reason = _why_encode_again(setup, saved, runtime)
    if reason:
        note(
            f"{reason}, so the texts in {folder} are read again. Its answers may differ from the earlier ones. Save it "
            "again to keep this fit."
        )
        return fit_rows(replace(setup, store=ExampleStore()), setup.store.rows, runtime)
    if not saved.stages:
        note(
            f"{folder} is from an early release, so it was fitted again to its examples. Its answers and confidences "
            "may differ from that release's. Save it again to keep this fit."
        )
        return fit_heads(setup, runtime)
    fitter = _fitter(setup, saved.stages[-1].head.labelled.groups)
    # The stages without a large model come first, if there is one.
    ends = [end for end, stage in enumerate(saved.stages, 1) if stage.positions == setup.featurizer.local_positions]
    local, joined = saved.stages[: ends[0]], saved.stages[ends[0] :]
    stages = [Stages(fitter, own[-1], own[:-1]) for own in (joined, local) if own]
    return FittedState.of(setup, saved.first_scores, *stages)


def _relocated(setup: Setup, moved_to: Sequence[str], runtime: Runtime) -> Setup:
    union = presets.relocated(setup.featurizer, moved_to, runtime)
    arguments = setup.arguments
    if moved_to:
        models: list[Any] = [*(checkpoint.name for checkpoint in union.checkpoints), *arguments.given_featurizers]
        arguments = replace(arguments, model=models, preset=None, from_preset=arguments.is_preset)
    return replace(setup, arguments=arguments, featurizer=union)


def _why_encode_again(setup: Setup, saved: SavedClassifier, runtime: Runtime) -> str | None:
    """Why the same models give other features than the stored ones, if they do. A changed model is refused."""
    union = setup.featurizer
    if union.preambles(runtime) != saved.preambles:
        return "The chat model's answer starts elsewhere than when it was saved"
    if gives_stored_values(setup, saved.first_scores, runtime):
        return None
    if any(runtime.model(checkpoint).is_plain_modernbert for checkpoint in union.checkpoints):
        return "ModernBERT's last layer is not as when it was saved"
    scored_alone = union.task._replace(prompt_fields=union.task.prompt_fields._replace(follows_chat=False))
    check_models(replace(setup, featurizer=union.with_task(scored_alone)), saved.first_scores, runtime)
    return "The options were not scored as the chat model writes them"


def _classifier(content: Content) -> SavedClassifier:
    index, tensors = content
    settings = saved_settings(index)
    if settings["method"] not in METHODS:
        raise LookupError(f"its method {settings['method']!r} is not known")
    rows = saved_rows(index)
    task = _task(index, settings, rows)
    union = _union(index, task)
    packed = [tensors[str(position)] for position in range(union.tensor_count)]
    if any(tensor.shape[:-1] != (len(rows),) for tensor in packed):
        raise LookupError("its rows do not match its states")
    setup = Setup(Arguments.of(settings), task, union, ExampleStore(rows, Features(packed)))
    stages = []
    for position, entry in enumerate(index["stages"]):
        head = _head(setup, entry["featurizers"], section(tensors, f"stage{position}"))
        stages.append(
            Stage(entry["featurizers"], head, entry["margin"], entry["search_novelty"], entry["ranks_passages"])
        )
    decision_settings = DecisionSettings(**{name: settings[name] for name in DecisionSettings._fields})
    return SavedClassifier(
        setup,
        index["word_scores"],
        stages,
        decision_settings,
        settings["early"],
        settings["llm_share"],
        index["preambles"],
        index["columns"],
    )


def saved_settings(index: Index) -> dict[str, Any]:
    """An index's ``settings``, in which each of the classifier's arguments is as the user gave it.

    A later fit into the folder keeps every argument that is here, so a new one only needs saving under its name.
    """
    settings = index["settings"]
    models = [model if isinstance(model, str) else featurizer_from(model) for model in settings["model"] or []]
    by_label = {name: dict(settings[name]) for name in _BY_LABEL if isinstance(settings[name], list)}
    if "order_values" in settings:
        by_label["order"] = dict(zip(settings["order"], settings["order_values"]))
    return settings | by_label | {"model": models or None}


def saved_rows(index: Index) -> list[Row]:
    texts = parse_texts([row["text"] for row in index["rows"]])
    texts = [
        with_llm_answer(text, row.get("llm_answer") and LLMAnswer(*row["llm_answer"]))
        for text, row in zip(texts, index["rows"])
    ]
    saved = [row["label"] for row in index["rows"] if row["origin"] != "unlabelled"]
    # Every saved spelling counts as known, so that none is merged with another now.
    spellings = {label for answer in saved for label in labels_in(answer)}
    labels = iter(parse_targets(saved, len(saved), list(spellings)))
    origins = {name: origin for origin, name in _LABELLED_ORIGINS.items()}
    rows = []
    for text, row in zip(texts, index["rows"]):
        if row["origin"] == "unlabelled":
            rows.append(Row(text_key(text), None, text))
        else:
            provenance = origins[row["origin"]], tuple(row["votes"]), row["drawn_from"], row["outvoted"]
            rows.append(Row(text_key(text), next(labels), text, *provenance))
    return rows


def _task(index: Index, settings: dict[str, Any], rows: Sequence[Row]) -> Task:
    labels = [label for row in rows if row.is_example for label in labels_in(row.label)]
    declared = parse_classes(settings["declared"], labels)
    if classes_of(rows, declared) != index["classes"]:
        raise LookupError("its classes have been edited")
    return Task(
        classes=index["classes"],
        kind=kind_of(rows, index["classes"], Arguments.of(settings)),
        class_texts=as_class_texts(index["words"]),
        question=settings["question"] and well_formed(settings["question"]),
        declared=declared,
        tag_columns=settings["tag_columns"],
    )


def _union(index: Index, task: Task) -> FeaturizerUnion:
    """Its prompts word the task as they did, whatever this release would write."""
    members = tuple(map(featurizer_from, index["featurizers"]))
    windows = index["windows"]
    union = FeaturizerUnion(members, has_pairs(index), int(windows["length"]), max(1, int(windows["most"])))
    for member in union.model_members:
        check_literal(member.template, union.has_pairs)
    wording = index["wording"]
    answers = tuple(map(well_formed, wording["answers"]))
    names = class_names(task.class_texts) if answers else ()
    texts: dict[str, Any] = {name: well_formed(wording[name]) for name in ("question", "options", "lettered_options")}
    prompt_fields = PromptFields(entries=answers, names=names, **texts)
    return union.with_task(task.description._replace(prompt_fields=prompt_fields))


def _fitter(setup: Setup, groups: Tensor) -> StageFitter:
    return StageFitter(setup.task, setup.featurizer, setup.store, setup.arguments.method, groups)


def _head(setup: Setup, positions: list[int], tensors: dict[str, Tensor]) -> Head:
    def views_of(store: ExampleStore) -> Features:
        by_member = setup.featurizer.unpack(store.features, positions)
        return Features([view for features in by_member.values() for view in features.views])

    examples = _fitter(setup, tensors["groups"]).examples(views_of(setup.store.labelled))
    return Head.from_tensors(tensors, METHODS[setup.arguments.method], examples, views_of(setup.store.unlabelled))
