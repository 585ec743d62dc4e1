"""A saved folder as an index and tensors. ``docs/reference/saved-format.md`` describes them."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, TypeVar

import safetensors.torch
import xxhash
from torch import Tensor

from .. import __version__
from ..files import file_digest, replacing, write_text
from ..limits import INDEX_BYTES, STATES_BYTES
from . import legacy
from .index import FORMAT, INDEX, Index, open_index, to_json
from .locking import locked

Opened = TypeVar("Opened")
_EDITS = {
    "texts": "its texts or its labels have been edited",
    "labels": "its texts or its labels have been edited",
    "provenance": "its examples' votes, or how they were chosen, have been edited",
    "task": "its classes, their words or its question have been edited",
}


class Content(NamedTuple):
    """What a folder holds, in today's format. An index without stages has its heads fitted when it is opened."""

    entries: Index
    tensors: dict[str, Tensor]


class Files(NamedTuple):
    """What is to be written: the index's text, and the path and bytes of the states."""

    index_text: str
    states_path: Path
    states: bytes


def files_for(folder: Path, content: Content) -> Files:
    """A ``ValueError`` tells of a file that would be past its limit."""
    states = safetensors.torch.save(content.tensors)
    digest = xxhash.xxh3_64_hexdigest(states)
    digests = {"states": digest, **digests_of(content.entries)}
    text = to_json({"format": FORMAT, "written_by": __version__, **content.entries, **digests}, indent=1) + "\n"
    states_path = folder / f"states-{digest}.safetensors"
    INDEX_BYTES.check(len(text), folder / INDEX)
    STATES_BYTES.check(len(states), states_path)
    return Files(text, states_path, states)


def write_folder(folder: Path, files: Files, sources: Sequence[Path] = ()) -> None:
    """The tensors get a new name and the index then switches to them, so a crash leaves one whole version.

    Neither file is more readable than those that it replaces, or than the ``sources`` of the texts.
    """
    with locked(folder, sources):
        earlier_states = set(folder.glob(f"states-{'[0-9a-f]' * 16}.safetensors"))
        sources = [*sources, folder / INDEX, *earlier_states]
        with replacing(files.states_path, sources) as draft:
            draft.write_bytes(files.states)
        write_text(folder / INDEX, files.index_text, sources)
        for stale in earlier_states - {files.states_path}:
            with suppress(PermissionError):  # Windows keeps a file that a reader has open. The next save removes it.
                stale.unlink()


def load_folder(folder: Path, interpret: Callable[[Content], Opened]) -> Opened:
    """What ``interpret`` makes of a folder. Whatever it fails to find counts as damage. Nothing in the folder is run.

    A writer may replace the index, and remove the states that it named, between the reading of one and of the other.
    The new classifier is then read.
    """
    while True:
        stamp = _index_stamp(folder)
        try:
            with open_index(folder) as index:
                return interpret(_content(folder, index))
        except ValueError:
            if _index_stamp(folder) == stamp:
                raise


def _content(folder: Path, saved_index: Index) -> Content:
    tensors = _load_tensors(folder, saved_index["states"])
    index = legacy.current_index(saved_index)
    check_digests(index)
    if saved_index["format"] == 3:
        return Content(*legacy.converted_heads(index, tensors))
    return Content(index, tensors)


def _index_stamp(folder: Path) -> tuple[int, int] | None:
    """It changes whenever the index is replaced, even by an equal one."""
    if not (folder / INDEX).is_file():
        return None
    status = (folder / INDEX).stat()
    return status.st_ino, status.st_mtime_ns


def _load_tensors(folder: Path, digest: str) -> dict[str, Tensor]:
    """The file is opened once, so a writer may remove it while it is read."""
    path = folder / f"states-{int(digest, 16):016x}.safetensors"
    if path.is_file():
        with suppress(FileNotFoundError), path.open("rb") as file:
            STATES_BYTES.check(path.stat().st_size, path)
            if file_digest(file) == digest:
                file.seek(0)
                return safetensors.torch.load(file.read())
    raise ValueError(f"{path} is missing, cut short or damaged. Restore it, or fit again.")


def digests_of(index: Index) -> dict[str, str]:
    """The fitted heads hold only for these rows, and for these classes, in this order, under these words."""
    given = [index["settings"][name] for name in ("label_words", "question", "declared", "tag_columns")]
    given += filter(None, [index["settings"].get("order")])
    # What a later format has added counts only where it is used, so that an earlier folder keeps its digest.
    wording = {name: text for name, text in index["wording"].items() if text or name != "lettered_options"}
    contents = {
        "texts": [row["text"] for row in index["rows"]],
        "labels": [row["label"] for row in index["rows"]],
        "provenance": [[row.get(name) for name in ("drawn_from", "votes", "outvoted")] for row in index["rows"]],
        "task": [index["classes"], index["words"], wording, *given],
    }
    return {name: xxhash.xxh3_64_hexdigest(to_json(content).encode()) for name, content in contents.items()}


def check_digests(index: Index) -> None:
    """An earlier format lacks some digests, which its converter leaves ``None``."""
    for name, digest in digests_of(index).items():
        if index[name] not in (digest, None):
            raise LookupError(_EDITS[name])
