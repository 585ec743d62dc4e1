"""Refusing, before any work, an output that cannot be written or that would destroy someone's labels."""

import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from zipfile import BadZipFile

import pandas as pd

from ..files import check_writable
from .columns import TAG_COLUMNS, USUAL_NAMES
from .reading import TableFile, format_of
from .values import is_missing, label_key

_HEADER_ROWS = 20
_START = 2**16  # So many characters hold a file's header.


def check_output(
    path: Path | None, source: Path | None, label_columns: Sequence[str], own_columns: Sequence[str], force: bool
) -> None:
    """``own_columns`` are those that the command adds. A table that has them is an earlier output, and may go."""
    if path is None:
        return
    if format_of(path) in ("txt", "json") or path.is_dir():
        raise ValueError(f"--out {path} must be a .csv, .tsv, .jsonl, .parquet or .xlsx file.")
    if source and path.exists() and source.exists() and path.samefile(source):
        raise ValueError(f"--out {path} is the input. Choose another name, so that nothing is lost.")
    check_writable(path)
    if force or not path.is_file():
        return
    labels = set(map(label_key, [*label_columns, *USUAL_NAMES["label"], *TAG_COLUMNS]))
    remedy = "Choose another name, or add --force."
    try:
        holds_labels = _holds_labels(path, labels, set(map(label_key, own_columns)))
    except UnicodeError:
        raise ValueError(f"--out {path} is not UTF-8 text, so it may hold labels. {remedy}") from None
    if holds_labels:
        raise ValueError(f"--out {path} holds labelled rows, which would be lost. {remedy}")


def _holds_labels(path: Path, labels: set[str], own_columns: set[str]) -> bool:
    """Labels that are not read as a column, as below a title or on a later sheet, show by their column's name."""
    is_first_sheet_safe = False
    with suppress(ValueError), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Notes on a file that is about to be replaced would only confuse.
        for table in TableFile(path).chunks():
            names = [label_key(name) for name in table.columns]
            if own_columns and own_columns <= set(names):
                break
            label_cells = table.loc[:, [name in labels for name in names]].to_numpy().flat
            if not all(map(is_missing, label_cells)):
                return True
        if format_of(path) == "parquet":
            return False
        is_first_sheet_safe = not labels.isdisjoint(names)
    sheets = _first_cells(path)
    unread = sheets[1:] if is_first_sheet_safe else sheets
    return any(labels & cells and not (own_columns and own_columns <= cells) for cells in unread)


def _first_cells(path: Path) -> list[set[str]]:
    """For each sheet, whatever could be a column's name or a key near its start. Any other file must be UTF-8."""
    if format_of(path) == "xlsx":
        with suppress(ValueError, KeyError, BadZipFile):
            sheets = pd.read_excel(path, sheet_name=None, header=None, nrows=_HEADER_ROWS, engine="openpyxl")
            return [set(map(label_key, sheet.to_numpy().flat)) for sheet in sheets.values()]
    with path.open(encoding="utf-8-sig") as file:
        start = "\n".join(file.read(_START).replace("\0", "").splitlines()[:_HEADER_ROWS])
    return [set(map(label_key, re.split(r'[,;\t"\n]', start) + start.split('"')))]
