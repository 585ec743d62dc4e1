"""The layouts in which tables turn up under the endings .json and .txt."""

import csv
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..messages import note
from .columns import USUAL_NAMES
from .values import label_key

_FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S+)\s*")
_SEVERAL_WORDS = re.compile(r"\w\s+\w|[^\x00-\u024f]{4}")  # Some scripts have no spaces.
_ENDINGS = {"\t": "tsv", ",": "csv", ";": "csv"}
_MOST_CHARACTERS = 10_000
_WRAPPERS = ("data", "rows", "records", "examples")


def _all_are(kind: type, values: object) -> bool:
    return isinstance(values, list) and all(isinstance(value, kind) for value in values)


def json_records(content: Any) -> list[dict[str, Any]] | None:
    """The rows of a list of objects, of an object that wraps one, of texts by class, or of any layout of pandas."""
    if not isinstance(content, dict):
        return content if _all_are(dict, content) else None
    values = list(content.values())
    if _all_are(str, content.get("columns")) and _all_are(list, content.get("data")):
        rows = content["data"]
        fits = all(len(row) == len(content["columns"]) for row in rows)
        return [dict(zip(content["columns"], row)) for row in rows] if fits else None
    wrapped = [key for key in _WRAPPERS if _all_are(dict, content.get(key))]
    if "text" not in content and len(wrapped) == 1:
        return content[wrapped[0]]
    if _are_texts_by_class(content):
        return [{"text": text, "label": label} for label, texts in content.items() for text in texts]
    if _all_are(list, values):
        return [dict(zip(content, row)) for row in zip(*values)] if len(set(map(len, values))) == 1 else None
    if not _all_are(dict, values):
        return [content]
    indices = dict.fromkeys(index for column in values for index in column)
    # The outer keys may name the rows or the columns. Rows are numbered, or else outnumber the columns.
    if all(map(str.isdigit, content)) or (len(content) > len(indices) and not all(map(str.isdigit, indices))):
        return values
    return [{name: column[index] for name, column in content.items() if index in column} for index in indices]


def _are_texts_by_class(content: dict[str, Any]) -> bool:
    """Lists under names may also be columns. Those are equally long, and some hold labels or identifiers."""
    if len(content) < 2 or not all(_all_are(str, texts) for texts in content.values()):
        return False
    if any(label_key(name) in USUAL_NAMES["text"][:2] + USUAL_NAMES["label"][:1] for name in content):
        return False
    if len(set(map(len, content.values()))) > 1:
        return True
    return all(len(set(texts)) == len(texts) and any(map(_SEVERAL_WORDS.search, texts)) for texts in content.values())


def check_not_a_table(lines: Sequence[str], path: Path) -> None:
    """Refuse lines that start with a table's header. Lines that are only parted evenly get a note."""
    filled = [line.strip() for line in lines if line.strip()]
    for separator, ending in _ENDINGS.items():
        widths = [len(next(csv.reader([line[:_MOST_CHARACTERS]], delimiter=separator))) for line in filled]
        if len(widths) < 2 or widths[0] < 2:
            continue
        remedy = (
            f"save it under a name that ends in .{ending}" if str(path) == "-" else f"rename it to end in .{ending}"
        )
        names = [label_key(name.strip('"')) for name in filled[0].split(separator)]
        is_even = 2 * widths.count(widths[0]) > len(widths)
        if is_even and set(names) & {*USUAL_NAMES["text"], *USUAL_NAMES["label"]}:
            raise ValueError(f"{path} starts with a table's header. To have it read as a table, {remedy}.")
        # Sentences have commas too, but with a space after them.
        if is_even and (separator == "\t" or not re.search(f"{separator}\\s", filled[0])):
            note(f"Each line of {path} is read as one text. If it is a table, {remedy}.")


def is_fasttext(lines: Sequence[str]) -> bool:
    """Whether most lines start or end with one of its labels."""
    ends = [(words[0], words[-1]) for words in map(str.split, lines) if words]
    return 2 * sum(any(map(_FASTTEXT_LABEL.match, words)) for words in ends) > len(ends)


def fasttext_record(line: str) -> dict[str, Any]:
    labels = _FASTTEXT_LABEL.findall(line)
    return {"text": _FASTTEXT_LABEL.sub("", line).strip(), "label": labels if labels[1:] else next(iter(labels), None)}
