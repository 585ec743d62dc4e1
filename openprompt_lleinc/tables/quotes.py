"""Quotes in a CSV or TSV file that do not enclose a cell."""

import csv
from pathlib import Path
from typing import TextIO

import pandas as pd

from ..messages import note


def first_stray_quote(file: TextIO, separator: str) -> int | None:
    """The line on which the first row starts whose quotes cannot be read, or join rows of a TSV file."""
    rows = csv.reader(file, delimiter=separator, strict=True)
    start = 1
    try:
        for row in rows:
            if separator == "\t" and any("\t" in cell and "\n" in cell for cell in row):
                return start
            start = rows.line_num + 1
    except csv.Error:
        return start
    return None


def has_a_row_on_each_line(file: TextIO, separator: str) -> bool:
    return len({line.count(separator) for line in file if line.strip()}) == 1


def note_swallowed_rows(frame: pd.DataFrame, separator: str, path: Path) -> bool:
    """Two stray quotes make a valid cell of all between them. So might a real text, hence only a note."""
    for number, *cells in frame.itertuples():
        for inner in (str(cell).splitlines()[1:-1] for cell in cells):
            if inner and all(line.count(separator) == len(cells) - 1 for line in inner):
                note(
                    f"A cell in row {number} of {path} spans {len(inner) + 2} lines that look like "
                    "rows. If they are, remove the stray quote at its start."
                )
                return True
    return False
