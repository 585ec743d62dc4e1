"""Reading one split of a task, from a benchmark's own files, JSON Lines or the Hugging Face hub."""

import csv
import itertools
import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from ..classifier.inputs import is_missing
from ..encoding.templates import plain_text
from ..limits import CHARACTERS, TABLE_BYTES
from ..messages import note, refuse_unknown
from .tasks import Source

_LAYOUT = "A table needs its header on the first line, with no title above, and commas (tabs in .tsv), not semicolons."


class Row(NamedTuple):
    text: str
    text_b: str
    label: str
    meta: dict[str, Any]


def read_split(source: Source, folder: Path | None, split: str) -> list[Row]:
    """The rows of the file or hub split that ``split`` names. Errors name the file and the row."""
    where = f"{source.hub[0]} ({split})" if source.hub else str(Path(folder or "") / split)
    try:
        records = _hub_records(source, split) if source.hub else _file_records(source, Path(where))
        rows = [_row(source, record, number) for number, record in enumerate(records, start=1)]
    except UnicodeError as error:
        raise ValueError(f"{where} is not {source.encoding} text. Set `encoding` in dataset.sources.") from error
    except ValueError as error:
        raise ValueError(f"{where}: {error}") from error
    kept = [row for row in rows if row.label and (row.text or row.text_b)]
    if not kept:
        raise ValueError(f"{where} has no rows with both a text and a label.")
    if skipped := len(rows) - len(kept):
        note(f"{where}: skipped {skipped} rows with no text or no label.")
    return kept


def has_plain_header(path: Path) -> bool:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return {"text", "label"} <= {name.strip(' "\r\n').casefold() for name in re.split("[,\t]", file.readline())}


def _file_records(source: Source, path: Path) -> Iterable[dict[str, Any]]:
    kind = source.format or path.suffix[1:].lower()
    refuse_unknown([kind], ["csv", "tsv", "json", "jsonl", "conll"], "the formats")
    TABLE_BYTES.check(path.stat().st_size, "It")
    if kind in ("csv", "tsv"):
        # GLUE's tab-separated files have unbalanced quotes, which mean nothing there.
        dialect: dict[str, Any] = {"sep": "\t", "quoting": csv.QUOTE_NONE} if kind == "tsv" else {}
        try:
            table = pd.read_csv(
                path, names=source.columns, dtype=str, keep_default_na=False, encoding=source.encoding, **dialect
            )
        except pd.errors.ParserError as error:
            raise ValueError(f"{str(error).strip()}. {_LAYOUT}") from error
        if not isinstance(table.index, pd.RangeIndex):
            raise ValueError(f"The rows have more fields than the columns {list(table.columns)}. {_LAYOUT}")
        return table[(table.map(str.strip) != "").any(axis=1)].to_dict("records")
    with path.open(encoding=source.encoding) as file:
        if kind == "json":
            return json.load(file)
        lines = [line.strip() for line in file]
    if kind == "jsonl":
        return [_json_line(line, number) for number, line in enumerate(lines, start=1) if line]
    sentences = ([line.split() for line in group] for filled, group in itertools.groupby(lines, bool) if filled)
    return [
        mention
        for sentence in sentences
        for mention in _mentions(source, [parts[0] for parts in sentence], [parts[-1] for parts in sentence])
    ]


def _json_line(line: str, number: int) -> dict[str, Any]:
    try:
        return json.loads(line)
    except json.JSONDecodeError as error:
        raise ValueError(f"Line {number} is not JSON ({error.msg}).") from None


def _hub_records(source: Source, split: str) -> Iterator[dict[str, Any]]:
    import datasets  # slow to import, and needed only here

    data = datasets.load_dataset(*source.hub or [], split=split)
    refuse_unknown([source.label], data.column_names, "the columns")
    feature = data.features[source.label]
    names = getattr(getattr(feature, "feature", feature), "names", None)
    for record in data:
        label = record[source.label]
        if source.format == "conll":
            yield from _mentions(source, record[source.text], [names[tag] for tag in label] if names else label)
        else:
            yield {**record, source.label: label if names is None else names[label] if label >= 0 else None}


def _mentions(source: Source, tokens: list[str], tags: list[str]) -> Iterator[dict[str, Any]]:
    """One record for each run of equal tags but ``O``, as in Few-NERD."""
    for tag, run in itertools.groupby(zip(tokens, tags), key=lambda pair: pair[1]):
        if tag != "O":
            entity = " ".join(token for token, _ in run)
            yield {str(source.text): " ".join(tokens), "entity": entity, source.label: tag}


def _row(source: Source, record: dict[str, Any], number: int) -> Row:
    if not isinstance(record, dict):
        raise ValueError(f"Row {number} is not an object with named fields.")
    columns = {key.strip().casefold(): key for key in record}

    def cell(name: str) -> str:
        if name.casefold() not in columns:
            raise ValueError(
                f"Row {number} has no {name!r}, only {list(record)}. Name the column in dataset.sources. {_LAYOUT}"
            )
        value = record[columns[name.casefold()]]
        if isinstance(value, list):
            raise ValueError(f"Row {number} has a list as its {name!r}. Multi-label data is not supported.")
        text = "" if is_missing(value) else str(value)
        CHARACTERS.check(len(text), f"Row {number}")
        for mark in source.breaks:
            text = text.replace(mark, " ")
        return plain_text(text)

    parts = [cell(name) for name in ([source.text] if isinstance(source.text, str) else source.text)]
    # A title that has no closing mark gets a full stop before the next part.
    text = " ".join([part + "." * part[-1].isalnum() for part in parts[:-1] if part] + parts[-1:]).strip()
    text_b = cell(source.text_b or "text_b") if source.text_b or "text_b" in columns else ""
    label = cell(source.label)
    names = {str(code): str(name) for code, name in source.labels.items()}
    return Row(text, text_b, names.get(label, label), record)
