"""The saved folder. ``docs/saved-format.md`` describes it; every released version must stay readable."""

import json
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import safetensors.torch
import xxhash

from .. import __version__
from ..encoding import View
from ..files import check_writable, replacing, write_text
from ..limits import INDEX_BYTES, STATES_BYTES
from ..tables.values import Text
from .corpus import Corpus, Row
from .fitted import METHODS, classes_of
from .inputs import read_labels, read_texts
from .models import Checkpoint
from .prompts import check_literal
from .setups import Block, Setup

FORMAT = 2
INDEX = "classifier.json"


@dataclass(frozen=True)
class Saved:
    """All that a fitted classifier is, but its language models.

    Attributes:
        label_words: The constructor's argument of that name.
        columns: The names of the training table's ``text`` and ``label`` columns, where it had any.
        words: Each class's label words as they were resolved, or ``None``.
        word_scores: Their scores for the first two examples, which reveal a changed vocabulary head.
        adaptive: Whether the examples choose the recipe and unlabelled rows join the fit, unlike in format 1.
    """

    setup: Setup
    method: str
    label_words: Any
    corpus: Corpus
    columns: dict[str, list[str]]
    words: list[list[str]] | None = None
    word_scores: list[list[float]] = field(default_factory=list)
    adaptive: bool = True


class NewerFormat(ValueError):
    """A folder that a later release wrote."""


def check_replaceable(folder: Path) -> None:
    """Refuse another program's ``classifier.json``. Even a damaged one of ours starts as ours do, or has its states."""
    if (folder / INDEX).is_file() and not any(folder.glob("states-*.safetensors")):
        with (folder / INDEX).open("rb") as file:
            if not re.match(rb'\s*\{\s*"format": \d+,\s*"written_by"', file.read(100)):
                raise FileExistsError(f"{folder / INDEX} is not a saved classifier of ours. Choose another folder.")
    check_writable(folder / INDEX)


def write(folder: Path, saved: Saved, answering: dict[str, Any]) -> None:
    """The states get a new name and the index then switches to them, so a crash leaves one whole version.

    ``answering`` holds the classifier's ``threshold`` and ``early``.
    """
    check_replaceable(folder)
    content = safetensors.torch.save({str(index): block for index, block in enumerate(saved.corpus.states)})
    digest = xxhash.xxh3_64_hexdigest(content)
    words = saved.label_words
    index = {
        "format": FORMAT,
        "written_by": __version__,
        "models": [model._asdict() for model in saved.setup.models],
        "blocks": [
            {"model": block.model, "template": block.template, **asdict(block.view)} for block in saved.setup.blocks
        ],
        "recipe": {
            "method": saved.method,
            "max_length": saved.setup.max_length,
            "label_words": list(words.items()) if isinstance(words, Mapping) else words,
            **answering,
            "adaptive": saved.adaptive,
        },
        "classes": classes_of(saved.corpus.rows)[0],
        "words": saved.words,
        "word_scores": saved.word_scores,
        "columns": saved.columns,
        "states": digest,
        "texts": _texts_digest(saved.corpus.texts),
        "rows": [
            {"text": row.text, "label": row.label, "origin": "unlabelled" if row.label is None else "labelled"}
            for row in saved.corpus.rows
        ],
    }
    text = json.dumps(index, indent=1, default=lambda number: number.item())  # numpy's scalars
    states = _states_path(folder, digest)
    INDEX_BYTES.check(len(text) + 1, folder / INDEX)
    STATES_BYTES.check(len(content), states)
    with replacing(states) as draft:
        draft.write_bytes(content)
    write_text(folder / INDEX, text + "\n")
    for stale in set(folder.glob(_states_path(folder, "[0-9a-f]" * 16).name)) - {states}:
        stale.unlink()


def _texts_digest(texts: list[Text]) -> str:
    return xxhash.xxh3_64_hexdigest(json.dumps(texts).encode())


def _states_digest(path: Path) -> str:
    """In parts, so that a large file that is not ours never fills the memory."""
    STATES_BYTES.check(path.stat().st_size, path)
    digest = xxhash.xxh3_64()
    with path.open("rb") as file:
        while part := file.read(2**20):
            digest.update(part)
    return digest.hexdigest()


def _states_path(folder: Path, digest: str) -> Path:
    return folder / f"states-{digest}.safetensors"


def read(folder: Path) -> tuple[Saved, dict[str, Any]]:
    """What :func:`write` was given. Nothing in the folder is run."""
    if not (folder / INDEX).is_file():
        raise FileNotFoundError(f"There is no saved classifier in {folder}: it has no {INDEX}.")
    INDEX_BYTES.check((folder / INDEX).stat().st_size, folder / INDEX)
    try:
        index = json.loads((folder / INDEX).read_bytes())
        if index["format"] > FORMAT:
            raise NewerFormat(
                f"{folder} is in format {index['format']}, which is newer than this release's {FORMAT}. Upgrade "
                "openprompt_lleinc."
            )
        recipe = index["recipe"]
        return _parse(folder, index), {"threshold": recipe["threshold"], "early": recipe.get("early", False)}
    except (json.JSONDecodeError, UnicodeError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise ValueError(f"{folder / INDEX} is cut short or damaged ({error}). Restore it, or fit again.") from error


def _parse(folder: Path, index: dict[str, Any]) -> Saved:
    texts = read_texts([row["text"] for row in index["rows"]])
    labelled = [{"labelled": True, "unlabelled": False}[row["origin"]] for row in index["rows"]]
    labels = iter(read_labels([row["label"] for row, own in zip(index["rows"], labelled) if own], sum(labelled)))
    rows = [Row(text, next(labels) if own else None) for text, own in zip(texts, labelled)]
    blocks = tuple(Block(own["model"], own["template"], View(own["layers"], own["pooling"])) for own in index["blocks"])
    for block in blocks:
        check_literal(block.template, pairs=not isinstance(texts[0], str))

    path = _states_path(folder, f"{int(index['states'], 16):016x}")
    if not path.is_file() or _states_digest(path) != index["states"]:
        raise ValueError(f"{path} is missing, cut short or damaged. Restore it, or fit again.")
    tensors = safetensors.torch.load(path.read_bytes())
    states = [tensors[str(position)] for position in range(len(blocks))]
    if any(block.shape[:-1] != (len(rows),) for block in states):
        raise LookupError("its rows do not match its states")
    models, recipe = (
        tuple(Checkpoint(own["name"], own["revision"], own.get("dtype", "float32")) for own in index["models"]),
        index["recipe"],
    )
    if {block.model for block in blocks} != set(range(len(models))):
        raise LookupError("its blocks do not match its models")
    if _texts_digest(texts) != index["texts"] or recipe["method"] not in METHODS:
        raise LookupError("its texts or its method have changed")
    words = dict(recipe["label_words"]) if isinstance(recipe["label_words"], list) else recipe["label_words"]
    setup, corpus = Setup(models, blocks, int(recipe["max_length"])), Corpus(rows, states)
    adaptive = index["format"] > 1 and bool(recipe["adaptive"])
    return Saved(
        setup, recipe["method"], words, corpus, index["columns"], index["words"], index["word_scores"], adaptive
    )
