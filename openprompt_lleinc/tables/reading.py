"""Reading users' tables with every cell as it was written."""

import codecs
import csv
import gzip
import io
import json
import re
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime, time
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO
from zipfile import BadZipFile, ZipFile

import pandas as pd
from pyarrow.parquet import read_metadata

from ..limits import CELLS, CHARACTERS, ROWS, TABLE_BYTES
from ..messages import note
from .columns import LAYOUT
from .exports import without_survey_headers
from .layouts import check_not_a_table, fasttext_record, is_fasttext, json_records
from .quotes import first_stray_quote, has_a_row_on_each_line, note_swallowed_rows

FORMATS = ("csv", "tsv", "jsonl", "json", "parquet", "xlsx", "txt")
_TEXT_FORMATS = ("csv", "tsv", "jsonl", "json", "txt")
CHUNK = 512
_QUOTING = "A cell that holds a separator or starts with a quote must be in quotes, with its own quotes doubled."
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
    """A file, a folder of texts, or ``-`` for lines on standard input. Columns' names may be blank or repeated.

    Attributes:
        kind: The format, where the file's ending does not give it.
        names: The columns' names, for a CSV or TSV file that has no header.
        quoted: ``False`` reads tab-separated cells in which a quote means nothing, as GLUE's are, or lines with tabs.
        encoding_option: How a user of this command names an encoding.
        has_header: Without one, and without ``names``, the columns are numbered from 1.
        separator, marked: Once a CSV file is being read, its separator and whether it has a byte-order mark.
    """

    path: Path
    encoding: str = "utf-8"
    kind: str | None = None
    names: list[str] | None = None
    quoted: bool = True
    encoding_option: str = "--encoding"
    has_header: bool = True
    separator: str = ","
    marked: bool = False

    def whole(self, any_number: bool = False) -> pd.DataFrame:
        """``any_number`` lifts the limit on rows, for a caller that takes only a sample."""
        if self.path.is_file():
            self._check_size()
        frames = []
        rows = 0
        for frame in self.chunks():
            frames.append(frame)
            rows += len(frame)
            if not any_number:
                ROWS.check(rows, self.path)
        return pd.concat(frames) if frames[1:] else frames[0]

    def chunks(self) -> Iterator[pd.DataFrame]:
        """At least one frame, indexed by the row numbers that a user sees. Text formats are streamed."""
        self.kind = self.kind or self._format()
        if str(self.path) != "-" and not self.path.exists():
            raise FileNotFoundError(f"There is no file {self.path}.")
        readers = {
            "folder": self._folder,
            "json": self._json,
            "jsonl": self._json_lines,
            "parquet": self._parquet,
            "txt": self._lines,
            "xlsx": self._workbook,
        }
        with self._naming_faults():
            frames = readers.get(self.kind, self._separated)()
            first = next(frames)
            yield without_survey_headers(first, self.path) if self.kind in ("csv", "tsv", "xlsx") else first
            yield from frames

    @property
    def _is_compressed(self) -> bool:
        return self.path.suffix.lower() == ".gz"

    def _format(self) -> str:
        if self.path.is_dir():
            return "folder"
        if not self._is_compressed:
            return format_of(self.path)
        kind = self.path.with_suffix("").suffix[1:].lower()
        if kind not in _TEXT_FORMATS:
            raise ValueError(f"{self.path} must end in one of .{'.gz, .'.join(_TEXT_FORMATS)}.gz, or be unpacked.")
        return kind

    def _check_size(self) -> None:
        TABLE_BYTES.check(self.path.stat().st_size, self.path)
        if self._is_compressed:
            with self._naming_faults(), gzip.open(self.path) as file:
                TABLE_BYTES.check(file.seek(TABLE_BYTES.most + 1), self.path)

    @contextmanager
    def _naming_faults(self) -> Iterator[None]:
        try:
            yield
        except (gzip.BadGzipFile, EOFError, zlib.error):
            raise ValueError(f"{self.path} is cut short, or is not a gzip file.") from None
        except UnicodeError:
            raise ValueError(
                f"{self.path} is not {self.encoding} text. Name its encoding with {self.encoding_option}, such as "
                "cp1252, gb18030 or utf-16."
            ) from None
        except pd.errors.EmptyDataError:
            raise ValueError(f"{self.path} is empty.") from None
        except (pd.errors.ParserError, csv.Error) as error:
            with self._open() as file:
                line = first_stray_quote(file, self.separator) if self.quoted else None
            reason = f"The row that starts on line {line} has a stray quote" if line else str(error).strip()
            raise ValueError(f"{self.path} cannot be read as a table: {reason}. {LAYOUT} {_QUOTING}") from None

    def _open(self) -> Any:
        source: Any = sys.stdin.buffer
        if str(self.path) != "-":
            source = gzip.open(self.path) if self._is_compressed else self.path.open("rb")  # noqa: SIM115
        try:
            return _Lines(source, "utf-8-sig" if self.encoding == "utf-8" else self.encoding, newline="")
        except LookupError:
            raise ValueError(f"{self.encoding} is not an encoding. Try utf-8, cp1252 or gb18030.") from None

    def _separated(self) -> Iterator[pd.DataFrame]:
        csv.field_size_limit(CHARACTERS.most)
        with self._open() as file:
            self.marked = file.buffer.peek(3).startswith(codecs.BOM_UTF8) or self.encoding != "utf-8"
            width, is_declared = self._read_layout(file)
            if self.quoted and self.separator == "\t":
                self._check_quotes(file)
                if not self.quoted:
                    file.seek(0)
                    width, is_declared = self._read_layout(file)
            file.seek(0)
            while is_declared and not _SEPARATOR_LINE.fullmatch(file.readline()):
                pass
            options = {"dtype": object, "keep_default_na": False, "skip_blank_lines": False, "engine": "python"}
            options["quoting"] = csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE
            frames = pd.read_csv(file, sep=self.separator, names=range(width), chunksize=CHUNK, **options)
            is_noted = False
            for frame in _with_header(frames, self._names(width)):
                if width > 1 and not is_noted:
                    is_noted = note_swallowed_rows(frame, self.separator, self.path)
                # In a single column, a blank line is an empty text.
                yield frame.dropna(how="all") if width > 1 else frame

    def _read_layout(self, file: TextIO) -> tuple[int, bool]:
        """Set the separator by the first row. Returns the number of columns, and whether a line declares it."""
        header = next((line for line in iter(file.readline, "") if line.strip(",;\t\r\n ")), "")
        if not header:
            raise pd.errors.EmptyDataError
        declared = _SEPARATOR_LINE.fullmatch(header)
        if declared:
            header = file.readline()
        is_headerless = bool(self.names) or not self.has_header
        first_line = header
        # A column's name may have a line break in it.
        while self.quoted and header.count('"') % 2 and _OPEN_QUOTE.search(header):
            more = file.readline()
            if not more:
                header = first_line.replace('"', "")
                break
            header += more
            CHARACTERS.check(len(header), f"The first row of {self.path}")
        if "\0" in header:
            raise UnicodeError
        unquoted = "".join(header.split('"')[::2]) if self.quoted else header
        found = max("\t;," if self.quoted else "\t", key=unquoted.count)
        usual = "\t" if self.kind == "tsv" or not self.quoted else ","
        # Without a header, the first row is a text, whose own semicolons must not count.
        is_usual = found not in unquoted or (is_headerless and (usual in unquoted or usual == "\t"))
        self.separator = usual if is_usual else found
        if declared:
            self.separator = declared[1]
        quoting = csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE
        width = len(next(csv.reader(io.StringIO(header, newline=""), delimiter=self.separator, quoting=quoting), [""]))
        if self.names and width > len(self.names):
            raise ValueError(f"The rows of {self.path} have more fields than the columns {self.names}.")
        return len(self.names or []) or width, bool(declared)

    def _check_quotes(self, file: TextIO) -> None:
        """Many programs write tabs between cells and never quote one. A text may then start with a quote."""
        file.seek(0)
        if first_stray_quote(file, self.separator):
            file.seek(0)
            if not has_a_row_on_each_line(file, self.separator):
                raise csv.Error
            self.quoted = False

    def _names(self, width: int) -> list[str] | None:
        if self.names or self.has_header:
            return self.names
        return [str(number) for number in range(1, width + 1)]

    def _folder(self) -> Iterator[pd.DataFrame]:
        """Each .txt file is a text, and the subfolder that it is in is its label."""
        found = (path.relative_to(self.path) for path in sorted(self.path.rglob("*.[tT][xX][tT]")))
        files = [file for file in found if not any(part.startswith(".") for part in file.parts)]
        if not files:
            raise ValueError(f"{self.path} is a folder without .txt files. Name a table, or a folder of texts.")
        TABLE_BYTES.check(sum((self.path / file).stat().st_size for file in files), self.path)

        def record(file: Path) -> dict[str, Any]:
            source = TableFile(self.path / file, self.encoding, encoding_option=self.encoding_option)
            with source._naming_faults(), source._open() as lines:
                text = "".join(lines).strip()
            return {"file": file.as_posix(), "text": text, "label": file.parts[0] if file.parts[1:] else None}

        return _frames(enumerate(map(record, files), 1), [])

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
        for column in table.columns:
            table[column] = _with_plain_dates(table[column])
        yield from _with_header([table.loc[: table.last_valid_index()]], self._names(widest))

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
        self._check_size()
        with self._open() as file:
            content = file.read()
        with suppress(json.JSONDecodeError, RecursionError):
            records = json_records(_parsed(content))
            if records is not None:
                return _frames(enumerate(records, 1), [])
        if content.lstrip().startswith("["):
            raise ValueError(f'{self.path} is not a JSON list of objects, such as [{{"text": "..."}}].')
        return self._json_lines()

    def _record(self, line: str, number: int) -> dict[str, Any]:
        try:
            record = _parsed(line)
        except (json.JSONDecodeError, RecursionError):
            record = None
        if not isinstance(record, dict):
            raise ValueError(f'Line {number} of {self.path} is not one JSON object, such as {{"text": "..."}}.')
        return record

    def _lines(self) -> Iterator[pd.DataFrame]:
        with self._open() as file:
            lines = (line.rstrip("\r\n") for line in file)
            first = list(islice(lines, CHUNK))
            if self.quoted:
                check_not_a_table(first, self.path)
            record = fasttext_record if is_fasttext(first) else lambda line: {"text": line}
            yield from _frames(enumerate(map(record, chain(first, lines)), 1), ["text"])


def _parsed(content: str) -> Any:
    """JSON may spell out half of an emoji, as in a text that was cut short. No other format can hold that."""
    value = json.loads(content)
    if "\\ud" not in content.lower():
        return value
    plain = json.dumps(value, ensure_ascii=False)
    return json.loads(plain.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))


def _with_plain_dates(column: pd.Series) -> pd.Series:
    """A workbook keeps a date as its midnight."""
    if any(isinstance(cell, datetime) and cell.time() != time() for cell in column):
        return column
    return pd.Series([cell.date() if isinstance(cell, datetime) else cell for cell in column], column.index, object)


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
