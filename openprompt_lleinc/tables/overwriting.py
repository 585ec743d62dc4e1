"""Refusing, before any work, an output that cannot be written or that would destroy someone's labels."""

import csv
import warnings
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from zipfile import BadZipFile

import pandas as pd

from ..files import check_writable
from .columns import TAG_COLUMNS, USUAL_NAMES
from .reading import TableFile, format_of
from .values import is_missing, label_key

_HEADER_ROWS = 20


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
    if _holds_labels(path, labels, set(map(label_key, own_columns))):
        raise ValueError(f"--out {path} holds labelled rows, which would be lost. Choose another name, or add --force.")


def _holds_labels(path: Path, labels: set[str], own: set[str]) -> bool:
    """A table that cannot be read as it is, or that is on a later sheet, is still someone's work. Its header tells."""
    is_read = False
    with suppress(ValueError), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Notes on a file that is about to be replaced would only confuse.
        for table in TableFile(path).chunks():
            names = [label_key(name) for name in table.columns]
            if own and own <= set(names):
                break
            if not all(map(is_missing, table.loc[:, [name in labels for name in names]].to_numpy().flat)):
                return True
        is_read = not labels.isdisjoint(names)
    return any(labels & cells and not (own and own <= cells) for cells in _first_cells(path)[is_read:])


def _first_cells(path: Path) -> list[set[str]]:
    """For each sheet, the cells among which its header must be, whatever its title, separator or encoding."""
    if format_of(path) == "xlsx":
        with suppress(ValueError, KeyError, BadZipFile):
            sheets = pd.read_excel(path, sheet_name=None, header=None, nrows=_HEADER_ROWS, engine="openpyxl")
            return [set(map(label_key, sheet.to_numpy().flat)) for sheet in sheets.values()]
    with path.open("rb") as file:
        start = file.read(2**16)
    texts = (start.decode(name, "ignore") for name in ("utf-8-sig", "utf-16", "cp1252", "gb18030"))
    lines = [line for text in texts for line in text.replace("\0", "").splitlines()[:_HEADER_ROWS]]
    rows = (row for mark in ",;\t" for line in lines for row in csv.reader([line], delimiter=mark))
    # Splitting at the quotes too finds the keys of a JSON record.
    return [set(map(label_key, chain(*rows, *(line.split('"') for line in lines))))]
