"""The saved folder. ``docs/saved-format.md`` describes it, and every released format must stay readable."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

import safetensors.torch
import xxhash
from torch import Tensor

from .. import __version__
from ..core.features import Features
from ..core.fitting import restore_head
from ..core.head import HeadSettings, section
from ..core.scorer import METHODS
from ..core.store import ExampleStore, Origin, Row
from ..features import OUTPUTS, View
from ..features.joined import Block, JoinedFeaturizer
from ..features.models import LOADERS, Checkpoint
from ..features.modernbert import RAW
from ..features.presets import CHOOSING
from ..features.templates import check_literal
from ..features.wording import Wording
from ..files import replacing, write_text
from ..limits import INDEX_BYTES, STATES_BYTES
from ..tables.values import labels_in, text_key
from . import legacy
from .cascade import Stage
from .caution import Caution
from .index import FORMAT, INDEX, has_pairs, reading_index
from .inputs import read_answers, read_classes, read_texts
from .locking import locked
from .snapshot import Snapshot

_LABELLED_ORIGINS = {Origin.FIT: "labelled", Origin.ADDED: "added", Origin.UNKNOWN: "unknown"}


class Files(NamedTuple):
    """The text of a folder's index, and the path and content of its states."""

    text: str
    states: Path
    tensors: bytes


def files_for(folder: Path, snapshot: Snapshot, caution: Caution, early: bool) -> Files:
    """What :func:`write` is to write. A ``ValueError`` tells of a file that would be past its limit."""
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
        "rows": [{"text": row.text, "label": row.label, "origin": _origin_name(row)} for row in rows],
    }
    text = _json(index | {"task": _task_digest(index)}, indent=1)
    states = folder / f"states-{digest}.safetensors"
    INDEX_BYTES.check(len(text) + 1, folder / INDEX)
    STATES_BYTES.check(len(content), states)
    return Files(text + "\n", states, content)


def write(folder: Path, files: Files) -> None:
    """The tensors get a new name and the index then switches to them, so a crash leaves one whole version."""
    with locked(folder):
        with replacing(files.states) as draft:
            draft.write_bytes(files.tensors)
        write_text(folder / INDEX, files.text)
        for stale in set(folder.glob(f"states-{'[0-9a-f]' * 16}.safetensors")) - {files.states}:
            with suppress(PermissionError):  # Windows keeps a file that a reader has open. The next save removes it.
                stale.unlink()


def _origin_name(row: Row) -> str:
    return "unlabelled" if row.label is None else _LABELLED_ORIGINS[row.origin]


def _json(content: Any, indent: int | None = None) -> str:
    return json.dumps(content, indent=indent, default=lambda number: number.item())  # Some may be numpy's scalars.


def _digest(values: list[Any]) -> str:
    return xxhash.xxh3_64_hexdigest(_json(values).encode())


def _task_digest(index: dict[str, Any]) -> str:
    """The fitted heads hold only for these classes, in this order, under these words."""
    given = [index["recipe"][name] for name in ("label_words", "question", "declared", "matrix")]
    return _digest([index["classes"], index["words"], index["wording"], *given])


def _read_tensors(folder: Path, digest: str) -> dict[str, Tensor]:
    """The file is opened once, so a writer may remove it while it is read."""
    path = folder / f"states-{int(digest, 16):016x}.safetensors"
    found = xxhash.xxh3_64()
    if path.is_file():
        with suppress(FileNotFoundError), path.open("rb") as file:
            STATES_BYTES.check(path.stat().st_size, path)
            # It is read in parts, so that a large file that is not ours fills no memory.
            for part in iter(lambda: file.read(2**20), b""):
                found.update(part)
            if found.hexdigest() == digest:
                file.seek(0)
                return safetensors.torch.load(file.read())
    raise ValueError(f"{path} is missing, cut short or damaged. Restore it, or fit again.")


def read(folder: Path) -> tuple[Snapshot, Caution, bool]:
    """What :func:`files_for` was given. Nothing in the folder is run, and no model is loaded.

    A writer may replace the index, and remove the states that it named, between the reading of one and of the other.
    The new classifier is then read.
    """
    while True:
        stamp = _index_stamp(folder)
        try:
            return _read_once(folder)
        except ValueError:
            if _index_stamp(folder) == stamp:
                raise


def _index_stamp(folder: Path) -> tuple[int, int] | None:
    """It changes whenever the index is replaced, even by an equal one."""
    if not (folder / INDEX).is_file():
        return None
    status = (folder / INDEX).stat()
    return status.st_ino, status.st_mtime_ns


def _read_once(folder: Path) -> tuple[Snapshot, Caution, bool]:
    with reading_index(folder) as index:
        index = legacy.upgraded(index)
        recipe, tensors = index["recipe"], _read_tensors(folder, index["states"])
        if recipe["method"] not in METHODS:
            raise LookupError(f"its method {recipe['method']!r} is not known")
        words = saved_settings(index)["label_words"]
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


def saved_settings(index: dict[str, Any]) -> dict[str, Any]:
    """An upgraded index's ``recipe``, in which each of the classifier's arguments is as the user gave it.

    A later fit into the folder keeps every argument that is here, so a new one only needs saving under its name.
    """
    recipe = index["recipe"]
    settings = recipe | {"model": [model["name"] for model in index["models"]]} | recipe["choice"]
    if isinstance(recipe["label_words"], list):
        settings["label_words"] = dict(recipe["label_words"])
    return settings


def saved_rows(index: dict[str, Any]) -> list[Row]:
    """An upgraded index's rows."""
    texts = read_texts([row["text"] for row in index["rows"]])
    saved = [row["label"] for row in index["rows"] if row["origin"] != "unlabelled"]
    # Every saved spelling counts as known, so that none is merged with another now.
    spellings = {label for answer in saved for label in labels_in(answer)}
    labels = iter(read_answers(saved, len(saved), list(spellings)))
    origins = {name: origin for origin, name in _LABELLED_ORIGINS.items()}
    rows = []
    for text, row in zip(texts, index["rows"]):
        if row["origin"] == "unlabelled":
            rows.append(Row(text_key(text), None, text))
        else:
            rows.append(Row(text_key(text), next(labels), text, origins[row["origin"]]))
    return rows


def _store(index: dict[str, Any], tensors: dict[str, Tensor]) -> ExampleStore:
    rows = saved_rows(index)
    states = [tensors[str(position)] for position in range(len(index["blocks"]))]
    if any(block.shape[:-1] != (len(rows),) for block in states):
        raise LookupError("its rows do not match its states")
    texts = _digest([row.text for row in rows])
    labels = _digest([row.label for row in rows])
    if index["texts"] != texts or index["labels"] not in (None, labels):
        raise LookupError("its texts or its labels have been edited")
    return ExampleStore(rows, Features(states))


def _stage(snapshot: Snapshot, tensors: dict[str, Tensor], blocks: list[int], margin: float) -> Stage:
    parts = snapshot.store.labelled.features, snapshot.store.unlabelled.features
    views = snapshot.featurizer.views_among(blocks)
    examples, unlabelled = (Features([own.views[block] for block in views]) for own in parts)
    head = restore_head(
        examples, snapshot.targets, HeadSettings(snapshot.method, tags=snapshot.has_tags), unlabelled, tensors
    )
    return Stage(blocks, head, margin)
