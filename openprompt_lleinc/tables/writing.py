"""Writing tables so that users' text stays text."""

import csv
import json
import math
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TextIO

import pandas as pd
import pyarrow as pa
from pyarrow.parquet import write_table as write_parquet

from ..limits import WORKBOOK_ROWS
from ..messages import note, printable
from .outputs import Output
from .table_file import TableFile, format_of
from .values import Label, without_half_emoji

_FORMULA = re.compile(r"[\t\r]|\s*[-=+@]")
_NUMBER = re.compile(r"\s*[-+]?[\d.,]*\d([eE][-+]?\d+)?%?\s*")
_NOT_XML = re.compile("[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")  # XML would turn a CR into LF.
LONGEST_CELL = 32767  # Excel's limit, in characters.


def write_table(
    frames: Iterable[pd.DataFrame], out: Output | None, verbatim: bool, like: TableFile | None = None
) -> None:
    """Write to a file, which appears only once it is whole, or as CSV to standard output.

    A CSV file takes its separator and byte-order mark from the file that it is ``like``.
    """
    if out is None:
        return _separated(frames, sys.stdout, None, verbatim)
    with out.replacing() as draft:
        write_as(format_of(out.path), frames, draft, verbatim, like)


def by_variable(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """The variables' tables as one, whose first column names them. A plain classifier's stays as it is."""
    if "" in tables:
        return tables[""]
    whole = pd.concat(tables, names=["variable"]).reset_index("variable").reset_index(drop=True)
    for name in {"class", "label", "rival"}.intersection(whole.columns):
        if len({type(cell) for cell in whole[name] if cell is not None}) > 1:  # Parquet needs one type in a column.
            whole[name] = pd.Series(
                [None if cell is None else str(plain_cell(cell)) for cell in whole[name]], dtype=object
            )
    return whole


def write_figures(table: pd.DataFrame, out: Output, verbatim: bool, like: TableFile) -> None:
    """Write a table of results, rounded, and with decimal commas if the file that it is ``like`` needs those."""
    figures = [name for name in table.columns if name != "class" and pd.api.types.is_float_dtype(table[name])]
    table = table.round(dict.fromkeys(figures, 4))
    if needs_decimal_commas(out.path, like) and not verbatim:
        table[figures] = table[figures].map(lambda figure: str(figure).replace(".", ","), na_action="ignore")
    write_table([table], out, verbatim, like)


def write_as(
    kind: str, frames: Iterable[pd.DataFrame], path: Path, verbatim: bool = False, like: TableFile | None = None
) -> None:
    if kind == "parquet":
        write_parquet(_arrow_table(pd.concat(frames)), path)
    elif kind == "xlsx":
        _workbook(pd.concat(frames), path)
    else:
        with path.open("w", encoding="utf-8", newline="") as file:
            if kind == "jsonl":
                _json_lines(frames, file)
            else:
                _separated(frames, file, like, verbatim, tabs=kind == "tsv")


def check_fits(frames: Iterable[pd.DataFrame], kind: str) -> None:
    """Go through all the frames, and raise the ``ValueError`` that writing them in this format would."""
    if kind == "parquet":
        _arrow_table(pd.concat(frames))
        return
    rows = 0
    for frame in frames:
        rows += len(frame)
        if kind == "jsonl":
            _require_distinct_names(frame)
        elif kind == "xlsx":
            WORKBOOK_ROWS.check(rows, "The table")
            for number, row in zip(frame.index, _rows(frame)):
                for cell in row:
                    _workbook_value(cell, number)


def has_semicolons(like: TableFile | None) -> bool:
    return bool(like and like.dialect.separator == ";")


def needs_decimal_commas(path: Path | None, like: TableFile) -> bool:
    """Where Excel parts cells with semicolons, it misreads a decimal point."""
    return path is not None and format_of(path) == "csv" and has_semicolons(like)


def plain_cell(cell: object) -> object:
    """A cell as a spreadsheet can hold it."""
    if isinstance(cell, list | dict | tuple):
        cell = json.dumps(cell, ensure_ascii=False, default=str)
    return None if pd.isna(cell) else without_half_emoji(cell)


def escaped(cell: object) -> object:
    """A cell that a spreadsheet will not run as a formula."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell


def unescaped(answers: list[Any], file: TableFile, classes: Sequence[Label] = ()) -> list[Any]:
    """A file's labels without the escape that :func:`escaped` gave them, unless a class is spelt with it."""

    def plain(label: Label) -> Label:
        if not isinstance(label, str) or label in classes:
            return label
        bare = label.removeprefix("'")
        return bare if escaped(bare) == label else label

    if file.kind not in ("csv", "tsv"):
        return answers
    return [list(map(plain, answer)) if isinstance(answer, list) else plain(answer) for answer in answers]


def json_line(cells: dict[str, object]) -> str:
    """NaN stands for a key that the record lacked, and so is left out."""
    record = {key: cell for key, cell in cells.items() if not (isinstance(cell, float) and math.isnan(cell))}
    record = {key: None if cell is pd.NA else cell for key, cell in record.items()}
    return without_half_emoji(json.dumps(record, ensure_ascii=False, default=str))


def _rows(frame: pd.DataFrame) -> Iterable[tuple[object, ...]]:
    return zip(*(column.tolist() for _, column in frame.items()))


def _separated(
    frames: Iterable[pd.DataFrame], file: TextIO, like: TableFile | None, verbatim: bool, tabs: bool = False
) -> None:
    changed = 0
    columns = None
    separator = "\t" if tabs else ";" if has_semicolons(like) else ","

    def safe(cell: object) -> object:
        nonlocal changed
        cell = plain_cell(cell)
        if not verbatim and escaped(cell) is not cell:
            changed += 1
            cell = escaped(cell)
        return printable(cell) if isinstance(cell, str) and terminal else cell

    terminal = file.isatty()
    for frame in frames:
        if columns is None:
            columns = list(frame.columns)
            writer = csv.writer(file, delimiter=separator, lineterminator="\n" if file is sys.stdout else "\r\n")
            if like and like.has_bom:
                file.write("\ufeff")
            writer.writerow(map(safe, columns))
        if list(frame.columns) != columns:
            new = [name for name in frame.columns if name not in columns]
            raise ValueError(f"Later rows have keys that the first lack: {new}. Write to .jsonl, .parquet or .xlsx.")
        writer.writerows(map(safe, row) for row in _rows(frame))
    if changed:
        note(f"{changed} cells that a spreadsheet would run as formulas now start with '. --verbatim keeps them.")


def _require_distinct_names(frame: pd.DataFrame) -> None:
    if frame.columns.has_duplicates:
        raise ValueError("Two columns have the same name, which this format cannot hold. Write to .csv or .xlsx.")


def _json_lines(frames: Iterable[pd.DataFrame], file: TextIO) -> None:
    for frame in frames:
        _require_distinct_names(frame)
        for row in _rows(frame):
            file.write(json_line(dict(zip(frame.columns, row))) + "\n")


def _arrow_table(table: pd.DataFrame) -> pa.Table:
    _require_distinct_names(table)
    table = table.copy()
    for name in table.columns[table.dtypes.eq(object)]:
        table[name] = pd.Series(list(map(without_half_emoji, table[name])), table.index, object)
    try:
        columns = pa.Table.from_pandas(table, preserve_index=False)
    except UnicodeError:
        raise ValueError("A nested value has half of an emoji, which Parquet cannot hold. Write to .jsonl.") from None
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"Parquet needs one type in each column: {error.args[-1]}. Write to .jsonl or .xlsx."
        ) from None
    description = columns.schema.pandas_metadata
    for column, field in zip(description["columns"], columns.schema):
        # pandas cannot read the names that it gives such types.
        if pa.types.is_nested(field.type) or pa.types.is_dictionary(field.type):
            column["numpy_type"] = "object"
    return columns.replace_schema_metadata({"pandas": json.dumps(description)})


def _workbook(table: pd.DataFrame, path: Path) -> None:
    from openpyxl import Workbook

    book = Workbook()
    for number, row in enumerate([table.columns, *_rows(table)], 1):
        for position, value in enumerate(row, 1):
            cell = book.active.cell(number, position, _workbook_value(value, number))
            if isinstance(cell.value, str):
                cell.data_type = "s"  # openpyxl would take a text that starts with = for a formula.
    book.save(path)


def _workbook_value(cell: object, number: int) -> object:
    value = plain_cell(cell)
    if isinstance(value, str):
        value = _NOT_XML.sub(lambda mark: f"_x{ord(mark[0]):04X}_", value)
        if len(value) > LONGEST_CELL:
            raise ValueError(f"Row {number} has a cell that is too long for a workbook. Use .csv.")
        return value or None
    if getattr(value, "tzinfo", None) or (isinstance(value, int) and abs(value) >= 10**15):
        return str(value)  # A workbook has no time zones, and keeps only 15 digits.
    return value
