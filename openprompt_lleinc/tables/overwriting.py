"""Refusing, before any work, an output that cannot be written or that would destroy someone's labels."""

import re
import warnings
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from zipfile import BadZipFile

import pandas as pd

from ..files import check_writable
from .codebook import DESCRIPTION_COLUMNS
from .columns import TAG_COLUMNS, USUAL_NAMES
from .reading import TableFile, format_of
from .values import is_missing, label_key

_HEADER_ROWS = 20
_START = 2**16  # So many characters hold a file's header.


class Output(NamedTuple):
    """What a command reads, and what it would write.

    Attributes:
        source: The input, if there is one.
        own_columns: Those that the command adds, by which its earlier output is known.
        input_columns: The input's columns, if they are copied to the output.
        is_for_labelling: Whether people are meant to fill in further columns of the output, under any name.
    """

    source: Path | None
    own_columns: Sequence[str]
    input_columns: Sequence[str] = ()
    is_for_labelling: bool = False


def check_output(path: Path | None, output: Output, label_columns: Sequence[str], force: bool) -> None:
    if path is None:
        return
    if format_of(path) in ("txt", "json") or path.is_dir():
        raise ValueError(f"--out {path} must be a .csv, .tsv, .jsonl, .parquet or .xlsx file.")
    source = output.source
    if source and path.exists() and source.exists() and path.samefile(source):
        raise ValueError(f"--out {path} is the input. Choose another name, so that nothing is lost.")
    check_writable(path)
    if force or not path.is_file():
        return
    labels = _keys([*label_columns, *USUAL_NAMES["label"], *TAG_COLUMNS])
    remedy = "Choose another name, or add --force."
    try:
        holds_labels = _holds_labels(path, labels, output)
    except UnicodeError:
        raise ValueError(f"--out {path} is not UTF-8 text, so it may hold labels. {remedy}") from None
    if holds_labels:
        raise ValueError(f"--out {path} holds labelled rows or a codebook, which would be lost. {remedy}")


def _keys(names: Iterable[str]) -> set[str]:
    return set(map(label_key, names))


def _guarded(names: set[str], labels: set[str], output: Output) -> set[str]:
    """Of a table with these columns, those whose values would be someone's own work."""
    copied = _keys(output.input_columns)
    own = _keys(output.own_columns)
    if not own <= names:
        return labels | (set(DESCRIPTION_COLUMNS) - copied)
    if output.is_for_labelling:
        return labels | (names - copied - own)
    return labels - copied if copied else set()


def _holds_labels(path: Path, labels: set[str], output: Output) -> bool:
    """Labels that are not read as a column, as below a title or on a later sheet, show by their column's name."""
    is_first_sheet_safe = False
    with suppress(ValueError), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Notes on a file that is about to be replaced would only confuse.
        for table in TableFile(path).chunks():
            names = [label_key(name) for name in table.columns]
            guarded = _guarded(set(names), labels, output).intersection(names)
            if not all(map(is_missing, table.loc[:, [name in guarded for name in names]].to_numpy().flat)):
                return True
        if format_of(path) == "parquet":
            return False
        is_first_sheet_safe = not labels.isdisjoint(names)
    sheets = _first_cells(path)
    unread = sheets[1:] if is_first_sheet_safe else sheets
    return any(cells & labels & _guarded(cells, labels, output) for cells in unread)


def _first_cells(path: Path) -> list[set[str]]:
    """For each sheet, whatever could be a column's name or a key near its start. Any other file must be UTF-8."""
    if format_of(path) == "xlsx":
        with suppress(ValueError, KeyError, BadZipFile):
            sheets = pd.read_excel(path, sheet_name=None, header=None, nrows=_HEADER_ROWS, engine="openpyxl")
            return [_keys(sheet.to_numpy().flat) for sheet in sheets.values()]
    with path.open(encoding="utf-8-sig") as file:
        start = "\n".join(file.read(_START).replace("\0", "").splitlines()[:_HEADER_ROWS])
    return [_keys(re.split(r'[,;\t"\n]', start) + start.split('"'))]
