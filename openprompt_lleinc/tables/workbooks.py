"""Reading an xlsx workbook's cells as they were typed."""

import re
from datetime import datetime, time
from pathlib import Path
from zipfile import BadZipFile, ZipFile

import pandas as pd

from ..limits import CELLS, TABLE_BYTES
from ..messages import note

_CELL_ESCAPE = re.compile("_x(00[01][0-9A-F]|005F|FFF[EF])_")  # A workbook spells out what XML cannot hold.


def first_sheet(path: Path) -> pd.DataFrame:
    """Every row up to the last that is filled, the header included."""
    try:
        with ZipFile(path) as archive:
            TABLE_BYTES.check(sum(part.file_size for part in archive.infolist()), path)
        book = pd.ExcelFile(path, engine="openpyxl")
    except (BadZipFile, KeyError):
        raise ValueError(f"{path} is not an xlsx workbook. Save it again as one, or as CSV.") from None
    with book:
        if len(book.sheet_names) > 1:
            note(f"{path} has several sheets. Only the first, {book.sheet_names[0]!r}, is read.")
        # book.parse would blank out cells such as #N/A.
        sheet = book.book.worksheets[0]
        sheet.reset_dimensions()
        rows = []
        widest = 0
        for row in sheet.iter_rows(values_only=True):
            # Formatting alone can stretch a row over thousands of empty cells.
            rows.append(row[: max((i + 1 for i, cell in enumerate(row) if cell is not None), default=0)])
            widest = max(widest, len(rows[-1]))
            CELLS.check(len(rows) * widest, path)
    table = pd.DataFrame([[*map(_as_typed, row), *[None] * (widest - len(row))] for row in rows], dtype=object)
    for column in table.columns:
        table[column] = _with_plain_dates(table[column])
    return table.loc[: table.last_valid_index()]


def _with_plain_dates(column: pd.Series) -> pd.Series:
    """A workbook keeps a date as its midnight."""
    if any(isinstance(cell, datetime) and cell.time() != time() for cell in column):
        return column
    return pd.Series([cell.date() if isinstance(cell, datetime) else cell for cell in column], column.index, object)


def _as_typed(cell: object) -> object:
    return _CELL_ESCAPE.sub(lambda code: chr(int(code[1], 16)), cell) if isinstance(cell, str) else cell
