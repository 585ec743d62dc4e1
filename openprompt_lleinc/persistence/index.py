"""A saved folder's ``classifier.json``, which can be read without loading torch."""

import json
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from ..files import check_writable
from ..limits import INDEX_BYTES

FORMAT = 5
INDEX = "classifier.json"
VARIABLES = "variables.json"
Index = dict[str, Any]


class NewerFormat(ValueError):
    """A folder that a later release wrote."""


def open_index(folder: Path) -> AbstractContextManager[Index]:
    """Yields the index. Whatever the block then fails to find in it counts as damage."""
    if (folder / VARIABLES).is_file() and not (folder / INDEX).is_file():
        raise FileNotFoundError(f"{folder} holds several variables. Open it with CodebookClassifier.load.")
    if not (folder / INDEX).is_file():
        raise FileNotFoundError(f"There is no saved classifier in {folder}: it has no {INDEX}.")
    return open_json(folder / INDEX)


@contextmanager
def open_json(path: Path) -> Iterator[Index]:
    INDEX_BYTES.check(path.stat().st_size, path)
    try:
        index = json.loads(path.read_bytes())
        if index["format"] > FORMAT:
            raise NewerFormat(
                f"{path.parent} is in format {index['format']}, which is newer than this release's {FORMAT}. Upgrade "
                "openprompt_lleinc."
            )
        yield index
    except (json.JSONDecodeError, UnicodeError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise ValueError(f"{path} is cut short or damaged ({error}). Restore it, or fit again.") from error


def saved_columns(folder: Path) -> tuple[dict[str, list[str]], bool | None]:
    """The training table's columns and how its tags were read, as ``Columns.names``; and whether texts are pairs."""
    with open_index(folder) as index:
        names = {role: list(index["columns"][role]) for role in ("text", "label")}
        names |= {key: list(index["columns"].get(key, [])) for key in ("separator", "codes", "coded_classes")}
        return names, has_pairs(index) or (False if index["rows"] else None)  # The first texts may yet decide.


def has_pairs(index: Index) -> bool:
    return not isinstance(index["rows"][0]["text"], str) if index["rows"] else bool(index["pairs"])


def asks_for_tags(index: Index) -> bool:
    """Whether the classifier was told that its labels are tags, whatever its examples look like."""
    return bool(index.get("settings", {}).get("tags"))


def check_replaceable(folder: Path) -> None:
    """Refuse another program's ``classifier.json``. Even a damaged one of ours starts as ours do, or has its states."""
    if (folder / VARIABLES).is_file() and not (folder / INDEX).is_file():
        raise FileExistsError(f"{folder} holds several variables. Choose another folder for a single classifier.")
    if (folder / INDEX).is_file() and not any(folder.glob("states-*.safetensors")):
        with (folder / INDEX).open("rb") as file:
            if not re.match(rb'\s*\{\s*"format": \d+,\s*"written_by"', file.read(100)):
                raise FileExistsError(f"{folder / INDEX} is not a saved classifier of ours. Choose another folder.")
    check_writable(folder / INDEX)


def to_json(content: object, indent: int | None = None) -> str:
    return json.dumps(content, indent=indent, default=lambda number: number.item())  # Some may be numpy's scalars.
