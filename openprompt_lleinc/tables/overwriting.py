"""Refusing, before any work, an output that cannot be written or that would destroy someone's labels."""

import re
import warnings
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from zipfile import BadZipFile

import pandas as pd

from ..files import check_writable
from .codebook import DESCRIPTION_COLUMNS
from .columns import DRAWN_FROM, TAG_COLUMNS, USUAL_NAMES
from .reading import TableFile, format_of
from .receipts import is_as_written
from .values import is_missing, label_key

_HEADER_ROWS = 20
_START = 2**16  # So many characters hold a file's header.
# A table with values under one of these holds labels, is a codebook, or is an output that people go on to fill in.
_GUARDED_COLUMNS = [*USUAL_NAMES["label"], *TAG_COLUMNS, *DESCRIPTION_COLUMNS, DRAWN_FROM, "prediction"]


def check_output(
    path: Path | None, command: str, sources: Sequence[Path], label_columns: Sequence[str], force: bool
) -> None:
    if path is None:
        return
    if format_of(path) in ("txt", "json") or path.is_dir():
        raise ValueError(f"--out {path} must be a .csv, .tsv, .jsonl, .parquet or .xlsx file.")
    if path.exists() and any(source.exists() and path.samefile(source) for source in sources):
        raise ValueError(f"--out {path} is the input. Choose another name, so that nothing is lost.")
    check_writable(path)
    if force or not path.is_file() or is_as_written(path, command):
        return
    remedy = "Choose another name, or add --force."
    try:
        holds_labels = _holds_values(path, _keys([*label_columns, *_GUARDED_COLUMNS]))
    except UnicodeError:
        raise ValueError(f"--out {path} is not UTF-8 text, so it may hold labels. {remedy}") from None
    if holds_labels:
        raise ValueError(
            f"--out {path} holds labelled rows or a codebook, which would be lost. Only what {command} itself wrote "
            f"there is replaced, if nobody has changed it. {remedy}"
        )


def _keys(names: Iterable[str]) -> set[str]:
    return set(map(label_key, names))


def _holds_values(path: Path, guarded: set[str]) -> bool:
    """A column that is not read as one, as below a title or on a later sheet, shows by its name."""
    is_first_sheet_safe = False
    # Notes and errors about a file that is about to be replaced would only confuse.
    with suppress(ValueError), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for table in TableFile(path).chunks():
            is_guarded = [label_key(name) in guarded for name in table.columns]
            if not all(map(is_missing, table.loc[:, is_guarded].to_numpy().flat)):
                return True
        if format_of(path) == "parquet":
            return False
        is_first_sheet_safe = any(is_guarded)
    sheets = _first_cells(path)
    unread = sheets[1:] if is_first_sheet_safe else sheets
    return any(cells & guarded for cells in unread)


def _first_cells(path: Path) -> list[set[str]]:
    """For each sheet, whatever could be a column's name or a key near its start. Any other file must be UTF-8."""
    if format_of(path) == "xlsx":
        with suppress(ValueError, KeyError, BadZipFile):
            sheets = pd.read_excel(path, sheet_name=None, header=None, nrows=_HEADER_ROWS, engine="openpyxl")
            return [_keys(sheet.to_numpy().flat) for sheet in sheets.values()]
    with path.open(encoding="utf-8-sig") as file:
        start = "\n".join(file.read(_START).replace("\0", "").splitlines()[:_HEADER_ROWS])
    return [_keys(re.split(r'[,;\t"\n]', start) + start.split('"'))]
