"""The saved folder. ``docs/saved-format.md`` describes it, and every released format must stay readable."""

import json
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import safetensors.torch
import xxhash
from torch import Tensor

from .. import __version__
from ..core.features import Features
from ..core.fitting import restore_head
from ..core.head import HeadSettings, section
from ..core.scorer import METHODS
from ..core.store import ExampleStore
from ..features import OUTPUTS, View
from ..features.joined import Block, JoinedFeaturizer
from ..features.models import LOADERS, Checkpoint
from ..features.modernbert import RAW
from ..features.presets import CHOOSING
from ..features.templates import check_literal
from ..features.wording import Wording
from ..files import replacing, write_text
from ..limits import INDEX_BYTES, STATES_BYTES
from ..tables.values import labels_in
from . import legacy
from .cascade import Stage
from .caution import Caution
from .index import FORMAT, INDEX, check_replaceable, has_pairs, reading_index
from .inputs import read_answers, read_classes, read_texts, rows_of
from .snapshot import Snapshot


def write(folder: Path, snapshot: Snapshot, caution: Caution, early: bool) -> None:
    """The tensors get a new name and the index then switches to them, so a crash leaves one whole version."""
    check_replaceable(folder)
    featurizer, rows, words = snapshot.featurizer, snapshot.store.rows, snapshot.label_words
    tensors = {str(position): block for position, block in enumerate(snapshot.store.features.views)}
    for position, stage in enumerate(stages := snapshot.stages(early=True)):
        tensors |= {f"stage{position}.{name}": own.contiguous().clone() for name, own in stage.head.tensors().items()}
    content = safetensors.torch.save(tensors)
    digest = xxhash.xxh3_64_hexdigest(content)
    index = {
        "format": FORMAT,
        "written_by": __version__,
        "models": [model._asdict() for model in featurizer.checkpoints],
        "blocks": [
            {
                "model": model,
                "template": template,
                **(asdict(view) if isinstance(view, View) else {"output": view.name}),
            }
            for model, template, view in featurizer.blocks
        ],
        "wording": featurizer.wording._asdict(),
        "pairs": featurizer.has_pairs,
        "recipe": {
            "method": snapshot.method,
            "max_length": featurizer.max_length,
            "max_windows": featurizer.max_windows,
            "label_words": list(words.items()) if isinstance(words, Mapping) else words,
            "question": snapshot.question,
            "declared": list(snapshot.declared.items()),
            "choice": snapshot.choice,
            "matrix": snapshot.matrix,
            **caution._asdict(),
            "early": early,
            "adaptive": snapshot.adaptive,
        },
        "stages": [{"blocks": stage.blocks, "margin": stage.margin} for stage in stages],
        **{name: getattr(snapshot, name) for name in ("classes", "words", "word_scores", "columns")},
        "states": digest,
        "texts": _digest([row.text for row in rows]),
        "labels": _digest([row.label for row in rows]),
        "rows": [
            {"text": row.text, "label": row.label, "origin": "unlabelled" if row.label is None else "labelled"}
            for row in rows
        ],
    }
    text = _json(index | {"task": _task_digest(index)}, indent=1)
    states = folder / f"states-{digest}.safetensors"
    INDEX_BYTES.check(len(text) + 1, folder / INDEX)
    STATES_BYTES.check(len(content), states)
    with replacing(states) as draft:
        draft.write_bytes(content)
    write_text(folder / INDEX, text + "\n")
    for stale in set(folder.glob(f"states-{'[0-9a-f]' * 16}.safetensors")) - {states}:
        stale.unlink()


def _json(content: Any, indent: int | None = None) -> str:
    return json.dumps(content, indent=indent, default=lambda number: number.item())  # Some may be numpy's scalars.


def _digest(values: list[Any]) -> str:
    return xxhash.xxh3_64_hexdigest(_json(values).encode())


def _task_digest(index: dict[str, Any]) -> str:
    """The fitted heads hold only for these classes, in this order, under these words."""
    given = [index["recipe"][name] for name in ("label_words", "question", "declared", "matrix")]
    return _digest([index["classes"], index["words"], index["wording"], *given])


def _read_tensors(folder: Path, digest: str) -> dict[str, Tensor]:
    path, found = folder / f"states-{int(digest, 16):016x}.safetensors", xxhash.xxh3_64()
    if path.is_file():
        STATES_BYTES.check(path.stat().st_size, path)
        with path.open("rb") as file:  # It is read in parts, so that a large file that is not ours fills no memory.
            while part := file.read(2**20):
                found.update(part)
    if found.hexdigest() != digest:
        raise ValueError(f"{path} is missing, cut short or damaged. Restore it, or fit again.")
    return safetensors.torch.load(path.read_bytes())


def read(folder: Path) -> tuple[Snapshot, Caution, bool]:
    """What :func:`write` was given. Nothing in the folder is run, and no model is loaded."""
    with reading_index(folder) as index:
        index = legacy.upgraded(index)
        recipe, tensors = index["recipe"], _read_tensors(folder, index["states"])
        if recipe["method"] not in METHODS:
            raise LookupError(f"its method {recipe['method']!r} is not known")
        words = dict(recipe["label_words"]) if isinstance(recipe["label_words"], list) else recipe["label_words"]
        store = _store(index, tensors)
        kept = {name: index[name] for name in ("columns", "words", "word_scores")}
        kept |= {"question": recipe["question"], "adaptive": recipe["adaptive"], "matrix": list(recipe["matrix"])}
        kept["choice"] = {name: recipe["choice"][name] for name in CHOOSING if name in recipe["choice"]}
        declared = read_classes(
            dict(recipe["declared"]), [own for row in store.labelled.rows for own in labels_in(row.label)]
        )
        snapshot = Snapshot(_featurizer(index), store, recipe["method"], words, declared=declared, **kept)
        if snapshot.classes != index["classes"]:
            raise LookupError("its classes have been edited")
        if index["task"] not in (None, _task_digest(index)):
            raise LookupError("its classes, their words or its question have been edited")
        stages = [_stage(snapshot, section(tensors, f"stage{n}"), **own) for n, own in enumerate(index["stages"])]
        return replace(snapshot, restored=stages), Caution(*(recipe[name] for name in Caution._fields)), recipe["early"]


def _featurizer(index: dict[str, Any]) -> JoinedFeaturizer:
    blocks = tuple(Block(own["model"], own["template"], _view(own)) for own in index["blocks"])
    for block in blocks:
        check_literal(block.template, has_pairs(index))
    if {block.model for block in blocks} != set(range(len(index["models"]))):
        raise LookupError("its blocks do not match its models")
    checkpoints = tuple(Checkpoint(**model) for model in index["models"])
    if any(own.loader not in (None, RAW, *LOADERS) for own in checkpoints):
        raise LookupError("a model's loader is not known")
    wording = Wording(**{**index["wording"], "answers": tuple(index["wording"]["answers"])})
    recipe = index["recipe"]
    return JoinedFeaturizer(checkpoints, blocks, int(recipe["max_length"]), wording, max(1, int(recipe["max_windows"])))


def _view(block: dict[str, Any]) -> Any:
    return OUTPUTS[block["output"]] if "output" in block else View(block["layers"], block["pooling"])


def _store(index: dict[str, Any], tensors: dict[str, Tensor]) -> ExampleStore:
    texts = read_texts([row["text"] for row in index["rows"]])
    labelled = [{"labelled": True, "unlabelled": False}[row["origin"]] for row in index["rows"]]
    saved = [row["label"] for row, own in zip(index["rows"], labelled) if own]
    # Every saved spelling counts as known, so that none is merged with another now.
    given = iter(read_answers(saved, len(saved), list({label for own in saved for label in labels_in(own)})))
    labels = [next(given) if own else None for own in labelled]
    states = [tensors[str(position)] for position in range(len(index["blocks"]))]
    if any(block.shape[:-1] != (len(texts),) for block in states):
        raise LookupError("its rows do not match its states")
    if index["texts"] != _digest(texts) or index["labels"] not in (None, _digest(labels)):
        raise LookupError("its texts or its labels have been edited")
    return ExampleStore(rows_of(texts, labels), Features(states))


def _stage(snapshot: Snapshot, tensors: dict[str, Tensor], blocks: list[int], margin: float) -> Stage:
    parts = snapshot.store.labelled.features, snapshot.store.unlabelled.features
    views = snapshot.featurizer.views_among(blocks)
    examples, unlabelled = (Features([own.views[block] for block in views]) for own in parts)
    head = restore_head(
        examples, snapshot.targets, HeadSettings(snapshot.method, tags=snapshot.has_tags), unlabelled, tensors
    )
    return Stage(blocks, head, margin)
