"""Reading users' tables with every cell as it was written."""

import codecs
import csv
import io
import json
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import pandas as pd
from pyarrow.parquet import read_metadata

from ..limits import CELLS, CHARACTERS, ROWS, TABLE_BYTES
from ..messages import note
from .layouts import fasttext_record, is_fasttext, is_tabbed, json_records

FORMATS = ("csv", "tsv", "jsonl", "json", "parquet", "xlsx", "txt")
CHUNK = 512
LAYOUT = "The first row must name the columns, with no title or other line above it."
_OPEN_QUOTE = re.compile(r'(^|[,;\t])"')
_SEPARATOR_LINE = re.compile(r'"?sep=([^"\r\n])"?\r?\n', re.IGNORECASE)  # Excel reads this first line, and hides it.
_CELL_ESCAPE = re.compile("_x(00[01][0-9A-F]|005F|FFF[EF])_")  # A workbook spells out what XML cannot hold.


def format_of(path: Path) -> str:
    kind = "txt" if str(path) == "-" else path.suffix[1:].lower()
    if kind not in FORMATS:
        raise ValueError(f"{path} must end in one of .{', .'.join(FORMATS)}, so that its format is known.")
    return kind


class _Lines(io.TextIOWrapper):
    """Refuses a line past the limit, without reading all of it. Iteration goes through ``readline`` too."""

    def readline(self, size: int = -1, /) -> str:  # type: ignore[override]
        line = super().readline(CHARACTERS.most + 1)
        CHARACTERS.check(len(line), "A line of the input")
        return line


@dataclass
class TableFile:
    """A file, or ``-`` for lines on standard input. Columns' names may be blank or repeated.

    Attributes:
        kind: The format, where the file's ending does not give it.
        names: The columns' names, for a CSV or TSV file that has no header.
        quoted: ``False`` reads tab-separated cells in which a quote means nothing, as GLUE's are, or lines with tabs.
        encoding_option: How a user of this command names an encoding.
        separator, marked: Once a CSV file is being read, its separator and whether it has a byte-order mark.
    """

    path: Path
    encoding: str = "utf-8"
    kind: str | None = None
    names: list[str] | None = None
    quoted: bool = True
    encoding_option: str = "--encoding"
    separator: str = ","
    marked: bool = False

    def whole(self, any_number: bool = False) -> pd.DataFrame:
        """``any_number`` lifts the limit on rows, for a caller that takes only a sample."""
        if self.path.is_file():
            TABLE_BYTES.check(self.path.stat().st_size, self.path)
        frames, rows = [], 0
        for frame in self.chunks():
            frames.append(frame)
            rows += len(frame)
            if not any_number:
                ROWS.check(rows, self.path)
        return pd.concat(frames) if frames[1:] else frames[0]

    def chunks(self) -> Iterator[pd.DataFrame]:
        """At least one frame, indexed by the row numbers that a user sees. Text formats are streamed."""
        self.kind = self.kind or format_of(self.path)
        if str(self.path) != "-" and not self.path.is_file():
            raise FileNotFoundError(f"There is no file {self.path}.")
        readers = {"jsonl": self._json_lines, "parquet": self._parquet, "xlsx": self._workbook, "txt": self._lines}
        readers["json"] = self._json
        try:
            yield from readers.get(self.kind, self._separated)()
        except UnicodeError:
            raise ValueError(
                f"{self.path} is not {self.encoding} text. Name its encoding with {self.encoding_option}, such as "
                "cp1252, gb18030 or utf-16."
            ) from None
        except pd.errors.EmptyDataError:
            raise ValueError(f"{self.path} is empty.") from None
        except (pd.errors.ParserError, csv.Error) as error:
            raise ValueError(
                f"{self.path} cannot be read as a table: {str(error).strip()}. {LAYOUT} A cell that holds a "
                "separator or starts with a quote must be in quotes, with its own quotes doubled."
            ) from None

    def _open(self) -> Any:
        source: Any = sys.stdin.buffer if str(self.path) == "-" else self.path.open("rb")
        try:
            return _Lines(source, "utf-8-sig" if self.encoding == "utf-8" else self.encoding, newline="")
        except LookupError:
            raise ValueError(f"{self.encoding} is not an encoding. Try utf-8, cp1252 or gb18030.") from None

    def _separated(self) -> Iterator[pd.DataFrame]:
        with self._open() as file:
            self.marked = file.buffer.peek(3).startswith(codecs.BOM_UTF8) or self.encoding != "utf-8"
            header = next((line for line in iter(file.readline, "") if line.strip(",;\t\r\n ")), "")
            if declared := _SEPARATOR_LINE.fullmatch(header):
                header = file.readline()
            # A column's name may have a line break in it.
            while self.quoted and header.count('"') % 2 and _OPEN_QUOTE.search(header) and (more := file.readline()):
                CHARACTERS.check(len(header := header + more), f"The first row of {self.path}")
            if "\0" in header:
                raise UnicodeError
            unquoted = "".join(header.split('"')[::2]) if self.quoted else header
            found = max("\t;," if self.quoted else "\t", key=unquoted.count)
            usual = "\t" if self.kind == "tsv" or not self.quoted else ","
            # Without a header, the first row is a text, whose own semicolons must not count.
            self.separator = usual if found not in unquoted or (self.names and usual in unquoted) else found
            self.separator = declared[1] if declared else self.separator
            width = unquoted.count(self.separator) + 1
            if self.names and width > len(self.names):
                raise ValueError(f"The rows of {self.path} have more fields than the columns {self.names}.")
            width = len(self.names or []) or width
            file.seek(0)
            while declared and not _SEPARATOR_LINE.fullmatch(file.readline()):
                pass
            csv.field_size_limit(CHARACTERS.most)
            options = {"dtype": object, "keep_default_na": False, "skip_blank_lines": False, "engine": "python"}
            options["quoting"] = csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE
            frames = pd.read_csv(file, sep=self.separator, names=range(width), chunksize=CHUNK, **options)
            noted = False
            for frame in _with_header(frames, self.names):
                if self.separator == "\t" and frame.map(lambda cell: {"\t", "\n"} <= set(str(cell))).any(axis=None):
                    raise csv.Error("A quote at the start of a cell runs on over several rows")
                if width > 1 and not noted:
                    noted = self._note_swallowed_rows(frame, width)
                # In a single column, a blank line is an empty text.
                yield frame.dropna(how="all") if width > 1 else frame

    def _note_swallowed_rows(self, frame: pd.DataFrame, width: int) -> bool:
        """Two stray quotes make a valid cell of all between them. So might a real text, hence only a note."""
        for number, *cells in frame.itertuples():
            for inner in (str(cell).splitlines()[1:-1] for cell in cells):
                if inner and all(line.count(self.separator) == width - 1 for line in inner):
                    note(
                        f"A cell in row {number} of {self.path} spans {len(inner) + 2} lines that look like "
                        "rows. If they are, remove the stray quote at its start."
                    )
                    return True
        return False

    def _workbook(self) -> Iterator[pd.DataFrame]:
        try:
            with ZipFile(self.path) as archive:
                TABLE_BYTES.check(sum(part.file_size for part in archive.infolist()), self.path)
            book = pd.ExcelFile(self.path, engine="openpyxl")
        except (BadZipFile, KeyError):
            raise ValueError(f"{self.path} is not an xlsx workbook. Save it again as one, or as CSV.") from None
        with book:
            if len(book.sheet_names) > 1:
                note(f"{self.path} has several sheets. Only the first, {book.sheet_names[0]!r}, is read.")
            # book.parse would blank out cells such as #N/A.
            sheet = book.book.worksheets[0]
            sheet.reset_dimensions()
            rows, widest = [], 0
            for row in sheet.iter_rows(values_only=True):
                # Formatting alone can stretch a row over thousands of empty cells.
                rows.append(row[: max((i + 1 for i, cell in enumerate(row) if cell is not None), default=0)])
                widest = max(widest, len(rows[-1]))
                CELLS.check(len(rows) * widest, self.path)
            table = pd.DataFrame([list(map(_as_typed, row)) for row in rows], dtype=object)
        yield from _with_header([table.loc[: table.last_valid_index()]])

    def _parquet(self) -> Iterator[pd.DataFrame]:
        sizes = read_metadata(self.path)
        TABLE_BYTES.check(sum(sizes.row_group(i).total_byte_size for i in range(sizes.num_row_groups)), self.path)
        table = pd.read_parquet(self.path, dtype_backend="pyarrow")
        table = table.reset_index(drop=isinstance(table.index, pd.RangeIndex) and not table.index.name)
        yield table.set_axis(table.index + 1)

    def _json_lines(self) -> Iterator[pd.DataFrame]:
        """A key that a record lacks reads as NaN, and a null as ``None``."""
        with self._open() as file:
            records = ((number, self._record(line, number)) for number, line in enumerate(file, 1) if line.strip())
            yield from _frames(records, [])

    def _json(self) -> Iterator[pd.DataFrame]:
        TABLE_BYTES.check(self.path.stat().st_size, self.path)
        with self._open() as file:
            content = file.read()
        with suppress(json.JSONDecodeError, RecursionError):
            if (records := json_records(json.loads(content))) is not None:
                return _frames(enumerate(records, 1), [])
        if content.lstrip().startswith("["):
            raise ValueError(f'{self.path} is not a JSON list of objects, such as [{{"text": "..."}}].')
        return self._json_lines()

    def _record(self, line: str, number: int) -> dict[str, Any]:
        try:
            record = json.loads(line)
        except (json.JSONDecodeError, RecursionError):
            record = None
        if not isinstance(record, dict):
            raise ValueError(f'Line {number} of {self.path} is not one JSON object, such as {{"text": "..."}}.')
        return record

    def _lines(self) -> Iterator[pd.DataFrame]:
        with self._open() as file:
            lines = (line.rstrip("\r\n") for line in file)
            first = list(islice(lines, CHUNK))
            if self.quoted and str(self.path) != "-" and is_tabbed(first):
                note(
                    f"Each line of {self.path} is read as one text. If it is a table with tabs between its cells, as "
                    "Excel saves Unicode Text, rename it to end in .tsv."
                )
            record = fasttext_record if is_fasttext(first) else lambda line: {"text": line}
            yield from _frames(enumerate(map(record, chain(first, lines)), 1), ["text"])


def _as_typed(cell: Any) -> Any:
    return _CELL_ESCAPE.sub(lambda code: chr(int(code[1], 16)), cell) if isinstance(cell, str) else cell


def _frames(numbered: Iterator[tuple[int, dict[str, Any]]], columns: list[str]) -> Iterator[pd.DataFrame]:
    chunk = dict(islice(numbered, CHUNK))
    while True:
        columns = list(dict.fromkeys([*columns, *(key for record in chunk.values() for key in record)]))
        yield pd.DataFrame(list(chunk.values()), index=list(chunk), columns=columns, dtype=object)
        if not (chunk := dict(islice(numbered, CHUNK))):
            return


def _with_header(frames: Iterable[pd.DataFrame], names: list[str] | None = None) -> Iterator[pd.DataFrame]:
    """Unless their names are given, name the columns after the first row that is not blank."""
    for frame in frames:
        frame = frame.set_axis(frame.index + 1)
        if names is None:
            cells = frame.where(frame.notna(), "").map(str)
            filled = (cells.map(str.strip) != "").any(axis=1).to_numpy()
            if not filled.any():
                continue
            names, frame = list(cells.iloc[filled.argmax()]), frame.iloc[filled.argmax() + 1 :]
        yield frame.set_axis(names, axis=1)
    if names is None:
        raise pd.errors.EmptyDataError
