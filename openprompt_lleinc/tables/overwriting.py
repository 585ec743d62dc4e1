"""Refusing, before any work, an output that cannot be written or that would destroy someone's labels."""

import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple
from zipfile import BadZipFile

import pandas as pd

from ..files import check_writable
from .codebook import DESCRIPTION_COLUMNS
from .columns import DRAWN_FROM, TAG_COLUMNS, USUAL_NAMES
from .reading import TableFile, format_of
from .values import is_missing, label_key, number_key
from .writing import plain_cell

_HEADER_ROWS = 20
_START = 2**16  # So many characters hold a file's header.


class Copied(NamedTuple):
    """An input whose rows a command copies to its output. ``tables`` reads it from its start."""

    first_rows: pd.DataFrame
    text_column: str
    tables: Callable[[], Iterable[pd.DataFrame]]


class Output(NamedTuple):
    """What a command reads, and what it would write.

    Attributes:
        source: The input, if there is one.
        own_columns: Those that the command adds, by which its earlier output is known.
        other_columns: A pattern for any further ones that it may add. The rest of an earlier output is someone's work.
        is_for_labelling: Whether people are meant to fill in the output, in any of its columns.
        shows_corrections: Whether some rows of the earlier output have had their labels changed by hand.
    """

    source: Path | None
    own_columns: Sequence[str]
    copied: Copied | None = None
    other_columns: str | None = None
    is_for_labelling: bool = False
    shows_corrections: Callable[[pd.DataFrame], bool] | None = None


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
        holds_labels = _holds_labels(path, labels, output) or _was_relabelled(path, labels, output)
    except UnicodeError:
        raise ValueError(f"--out {path} is not UTF-8 text, so it may hold labels. {remedy}") from None
    if holds_labels:
        raise ValueError(f"--out {path} holds labelled rows or a codebook, which would be lost. {remedy}")


def _keys(names: Iterable[str]) -> set[str]:
    return set(map(label_key, names))


def _guarded(names: set[str], labels: set[str], output: Output) -> set[str]:
    """Of a table with these columns, those whose values would be someone's own work."""
    copied = _keys(output.copied.first_rows.columns if output.copied else [])
    own = _keys(output.own_columns)
    if not own <= names:
        return labels | {DRAWN_FROM} | (set(DESCRIPTION_COLUMNS) - copied)
    others = {name for name in names if output.other_columns and re.fullmatch(output.other_columns, name)}
    added_by_hand = names - copied - own - others
    return added_by_hand | labels if output.is_for_labelling else added_by_hand


@contextmanager
def _quietly() -> Iterator[None]:
    """Notes and errors about a file that is about to be replaced would only confuse."""
    with suppress(ValueError), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


def _holds_labels(path: Path, labels: set[str], output: Output) -> bool:
    """Labels that are not read as a column, as below a title or on a later sheet, show by their column's name."""
    is_first_sheet_safe = False
    with _quietly():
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


def _was_relabelled(path: Path, labels: set[str], output: Output) -> bool:
    """Whether this is the command's earlier output, with labels that the command would not write again."""
    copied = output.copied
    watched = _fillable(copied, labels, output) if copied else set()
    unexplained: set[int] = set()
    with _quietly():
        for table in TableFile(path).chunks():
            if not set(output.own_columns) <= set(table.columns):
                return False
            if output.shows_corrections and output.shows_corrections(table):
                return True
            if copied:
                unexplained.update(_cells(table, copied.text_column, watched))
        if copied and unexplained:
            for table in copied.tables():
                unexplained.difference_update(_cells(table, copied.text_column, watched))
    return bool(unexplained)


def _fillable(copied: Copied, labels: set[str], output: Output) -> set[str]:
    """The copied columns in which someone may have typed labels. An empty one invites that, whatever its name."""
    columns = _keys(copied.first_rows.columns) - _keys(output.own_columns)
    if output.is_for_labelling:
        return columns
    empty = _keys(str(name) for name, cells in copied.first_rows.items() if all(map(is_missing, cells)))
    return columns & (labels | empty)


def _cells(table: pd.DataFrame, text_column: str, watched: set[str]) -> Iterator[int]:
    """A hash of each filled cell of the watched columns, with its column and its row's text."""
    columns = {label_key(name): column.tolist() for name, column in table.items()}
    texts = columns.pop(label_key(text_column), [None] * len(table))
    for name in watched.intersection(columns):
        for text, cell in zip(texts, columns[name]):
            if not is_missing(cell):
                yield hash((name, cell_key(text), cell_key(cell)))


def cell_key(cell: object) -> str:
    """What a cell keeps when it is written in another format, or with an escape."""
    return "" if is_missing(cell) else number_key(str(plain_cell(cell)).removeprefix("'"))


def _first_cells(path: Path) -> list[set[str]]:
    """For each sheet, whatever could be a column's name or a key near its start. Any other file must be UTF-8."""
    if format_of(path) == "xlsx":
        with suppress(ValueError, KeyError, BadZipFile):
            sheets = pd.read_excel(path, sheet_name=None, header=None, nrows=_HEADER_ROWS, engine="openpyxl")
            return [_keys(sheet.to_numpy().flat) for sheet in sheets.values()]
    with path.open(encoding="utf-8-sig") as file:
        start = "\n".join(file.read(_START).replace("\0", "").splitlines()[:_HEADER_ROWS])
    return [_keys(re.split(r'[,;\t"\n]', start) + start.split('"'))]
