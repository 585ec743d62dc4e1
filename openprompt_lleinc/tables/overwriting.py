"""Refusing, before any work, an output that cannot be written or that would destroy someone's labels."""

import re
import warnings
from collections.abc import Sequence
from pathlib import Path

from ..files import check_writable
from .columns import TAG_COLUMNS, USUAL_NAMES
from .reading import TableFile, format_of
from .values import is_missing, label_key
from .workbooks import count_sheets, first_sheet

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
    except ValueError:
        raise ValueError(f"--out {path} cannot be read as one table, so it may hold labels. {remedy}") from None
    if holds_labels:
        raise ValueError(f"--out {path} holds labelled rows, which would be lost. {remedy}")


def _holds_labels(path: Path, labels: set[str], own_columns: set[str]) -> bool:
    """Raises a ``ValueError`` if any of the file cannot be read."""
    first_cells = _first_cells(path)
    if first_cells == {""} and path.stat().st_size < _START:
        return False
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Notes on a file that is about to be replaced would only confuse.
        for table in TableFile(path).chunks():
            names = [label_key(name) for name in table.columns]
            if own_columns and own_columns <= set(names):
                return False
            label_cells = table.loc[:, [name in labels for name in names]].to_numpy().flat
            if not all(map(is_missing, label_cells)):
                return True
    # Labels that were not read as a column may stand below a title, or within another value.
    return labels.isdisjoint(names) and not labels.isdisjoint(first_cells)


def _first_cells(path: Path) -> set[str]:
    """Whatever could be a column's name or a key near the file's start, however its cells are parted."""
    if format_of(path) == "xlsx":
        if count_sheets(path) > 1:
            raise ValueError("Only the first sheet can be read.")
        return set(map(label_key, first_sheet(path).head(_HEADER_ROWS).to_numpy().flat))
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        start = "\n".join(file.read(_START).strip().splitlines()[:_HEADER_ROWS])
    return set(map(label_key, re.split(r'[,;\t"\n]', start) + start.split('"')))
