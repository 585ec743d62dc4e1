"""Reading users' tables with every cell as it was written."""

import codecs
import csv
import gzip
import io
import json
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pandas as pd
from pyarrow.parquet import read_metadata

from ..limits import CHARACTERS, ROWS, TABLE_BYTES
from .columns import LAYOUT
from .delimited import dialect_of, note_swallowed_rows, read_rows, stray_quote
from .exports import without_survey_headers
from .layouts import check_not_a_table, fasttext_record, is_fasttext, json_records
from .workbooks import first_sheet

FORMATS = ("csv", "tsv", "jsonl", "json", "parquet", "xlsx", "txt")
_TEXT_FORMATS = ("csv", "tsv", "jsonl", "json", "txt")
CHUNK = 512
_QUOTING = "A cell that holds a separator or starts with a quote must be in quotes, with its own quotes doubled."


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
            reason = str(error).strip()
            if self.quoted and "stray quote" not in reason:  # pandas gives no line for these.
                with self._open() as file:
                    reason = stray_quote(file, self.separator) or reason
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
            has_header = self.has_header and not self.names
            dialect = dialect_of(file, self.path, self.kind == "tsv", self.quoted, has_header)
            self.separator = dialect.separator
            self.quoted = dialect.is_quoted
            if self.names and dialect.width > len(self.names):
                raise ValueError(f"The rows of {self.path} have more fields than the columns {self.names}.")
            width = len(self.names or []) or dialect.width
            frames = read_rows(file, dialect, width, CHUNK)
            is_noted = False
            for frame in _with_header(frames, self._names(width)):
                if width > 1 and not is_noted:
                    is_noted = note_swallowed_rows(frame, self.separator, self.path)
                # In a single column, a blank line is an empty text.
                yield frame.dropna(how="all") if width > 1 else frame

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
        table = first_sheet(self.path)
        return _with_header([table], self._names(len(table.columns)))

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


def _parsed(content: str) -> object:
    """JSON may spell out half of an emoji, as in a text that was cut short. No other format can hold that."""
    value = json.loads(content)
    if "\\ud" not in content.lower():
        return value
    plain = json.dumps(value, ensure_ascii=False)
    return json.loads(plain.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))


def _frames(numbered: Iterator[tuple[int, dict[str, Any]]], columns: list[str]) -> Iterator[pd.DataFrame]:
    chunk = dict(islice(numbered, CHUNK))
    while True:
        columns = list(dict.fromkeys([*columns, *(key for record in chunk.values() for key in record)]))
        yield pd.DataFrame(list(chunk.values()), index=list(chunk), columns=columns, dtype=object)
        chunk = dict(islice(numbered, CHUNK))
        if not chunk:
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
            names = list(cells.iloc[filled.argmax()])
            frame = frame.iloc[filled.argmax() + 1 :]
        yield frame.set_axis(names, axis=1)
    if names is None:
        raise pd.errors.EmptyDataError
