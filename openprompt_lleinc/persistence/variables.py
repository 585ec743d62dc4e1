"""A folder of several variables: ``variables.json`` names them, and each is a classifier in a subfolder."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import xxhash

from .. import __version__
from ..files import check_writable, write_text
from ..tables.names import name_key
from .index import FORMAT, INDEX, VARIABLES, open_json, to_json


def subfolder(folder: Path, variable: str) -> Path:
    """Any spelling of a name gives the same one, and no name leads out of the folder."""
    key = name_key(variable)
    digest = xxhash.xxh32_hexdigest(key.encode(errors="replace"))
    return folder / f"{re.sub('[^a-z0-9]+', '_', key)[:40]}-{digest}"


def saved_variables(folder: Path) -> list[str]:
    """A folder of one plain classifier has none."""
    if (folder / INDEX).is_file() or not (folder / VARIABLES).is_file():
        return []
    with open_json(folder / VARIABLES) as index:
        names = index["variables"]
        if not (isinstance(names, list) and names and all(isinstance(name, str) for name in names)):
            raise LookupError("it names no variables")
        return names


def check_takes_variables(folder: Path) -> None:
    """Refuse a folder that holds a plain classifier, or another program's ``variables.json``."""
    if (folder / INDEX).exists():
        raise FileExistsError(f"{folder} holds a classifier of one variable. Choose another folder for several.")
    saved_variables(folder)
    check_writable(folder / VARIABLES)


def write_variables(folder: Path, names: Iterable[str], sources: Sequence[Path] = ()) -> None:
    index = {"format": FORMAT, "written_by": __version__, "variables": list(names)}
    write_text(folder / VARIABLES, to_json(index, indent=1) + "\n", sources)
