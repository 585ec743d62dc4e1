"""How a CSV or TSV file parts and quotes its cells."""

import csv
import io
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import pandas as pd

from ..limits import CHARACTERS
from ..messages import note

_OPEN_QUOTE = re.compile(r'(^|[,;\t])"')
_SEPARATOR_LINE = re.compile(r'"?sep=([^"\r\n])"?\r?\n', re.IGNORECASE)  # Excel reads this first line, and hides it.


class Dialect(NamedTuple):
    """``width`` is the number of cells in the first row. ``is_declared`` says that a line above names the separator."""

    separator: str
    is_quoted: bool
    width: int
    is_declared: bool


def dialect_of(file: TextIO, path: Path, is_tsv: bool, is_quoted: bool, has_header: bool) -> Dialect:
    """What the first row shows. Many programs write tabs between cells and never quote one, which stray quotes show."""
    file.seek(0)
    row = next((line for line in iter(file.readline, "") if line.strip(",;\t\r\n ")), "")
    if not row:
        raise pd.errors.EmptyDataError
    declared = _SEPARATOR_LINE.fullmatch(row)
    if declared:
        row = file.readline()
    if is_quoted:
        row = _whole_row(row, file, path)
    if "\0" in row:
        raise UnicodeError
    separator = declared[1] if declared else _separator(row, is_tsv, is_quoted, has_header)
    fault = stray_quote(file, separator) if is_quoted and separator == "\t" else None
    if fault:
        if not _has_a_row_on_each_line(file, separator):
            raise csv.Error(fault)
        return dialect_of(file, path, is_tsv, False, has_header)
    cells = next(csv.reader(io.StringIO(row, newline=""), delimiter=separator, quoting=_quoting(is_quoted)), [""])
    return Dialect(separator, is_quoted, len(cells), bool(declared))


def _whole_row(first_line: str, file: TextIO, path: Path) -> str:
    """A cell may have a line break in it. A quote that never closes counts for nothing."""
    row = first_line
    while row.count('"') % 2 and _OPEN_QUOTE.search(row):
        more = file.readline()
        if not more:
            return first_line.replace('"', "")
        row += more
        CHARACTERS.check(len(row), f"The first row of {path}")
    return row


def _separator(row: str, is_tsv: bool, is_quoted: bool, has_header: bool) -> str:
    if not is_quoted or (is_tsv and not has_header):
        return "\t"
    usual = "\t" if is_tsv else ","
    outside_quotes = "".join(row.split('"')[::2])
    commonest = max("\t;,", key=outside_quotes.count)
    # Without a header, the first row is a text, whose own semicolons must not count.
    if commonest not in outside_quotes or (not has_header and usual in outside_quotes):
        return usual
    return commonest


def _quoting(is_quoted: bool) -> Any:
    return csv.QUOTE_MINIMAL if is_quoted else csv.QUOTE_NONE


def read_rows(file: TextIO, dialect: Dialect, width: int, chunk: int) -> Iterable[pd.DataFrame]:
    """Every row as text, the header included, in frames of ``chunk`` rows."""
    file.seek(0)
    while dialect.is_declared and not _SEPARATOR_LINE.fullmatch(file.readline()):
        pass
    return pd.read_csv(
        file,
        sep=dialect.separator,
        quoting=_quoting(dialect.is_quoted),
        names=range(width),
        chunksize=chunk,
        dtype=object,
        keep_default_na=False,
        skip_blank_lines=False,
        engine="python",
    )


def stray_quote(file: TextIO, separator: str) -> str | None:
    """What to say of the first row whose quotes cannot be read, or join the rows of a TSV file."""
    file.seek(0)
    rows = csv.reader(file, delimiter=separator, strict=True)
    line = 1
    width = 0
    with suppress(csv.Error):
        for row in rows:
            width = width or len(row)
            if separator == "\t" and _joins_rows(row, width):
                break
            line = rows.line_num + 1
        else:
            return None
    return f"The row that starts on line {line} has a stray quote"


def _joins_rows(row: list[str], width: int) -> bool:
    """Two stray quotes leave a row's worth of tabs in one cell, or else give the row another width than the first."""
    tabs = max((cell.count("\t") for cell in row if "\n" in cell), default=0)
    return tabs > 0 and (tabs >= width - 1 or len(row) != width)


def _has_a_row_on_each_line(file: TextIO, separator: str) -> bool:
    file.seek(0)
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
