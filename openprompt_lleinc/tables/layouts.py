"""The layouts in which tables turn up under the endings .json and .txt."""

import re
from collections.abc import Sequence
from typing import Any

_FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S+)\s*")
_WRAPPERS = ("data", "rows", "records", "examples")


def _all_are(kind: type, values: Any) -> bool:
    return isinstance(values, list) and all(isinstance(value, kind) for value in values)


def json_records(content: Any) -> list[dict[str, Any]] | None:
    """The rows of a list of objects, of an object that wraps one, or of any layout of pandas that names columns."""
    if not isinstance(content, dict):
        return content if _all_are(dict, content) else None
    values = list(content.values())
    if _all_are(str, content.get("columns")) and _all_are(list, content.get("data")):
        rows = content["data"]
        fits = all(len(row) == len(content["columns"]) for row in rows)
        return [dict(zip(content["columns"], row)) for row in rows] if fits else None
    if "text" not in content and len(wrapped := [key for key in _WRAPPERS if _all_are(dict, content.get(key))]) == 1:
        return content[wrapped[0]]
    if _all_are(list, values):
        return [dict(zip(content, row)) for row in zip(*values)] if len(set(map(len, values))) == 1 else None
    if not _all_are(dict, values):
        return [content]
    indices = dict.fromkeys(index for column in values for index in column)
    # The outer keys may name the rows or the columns. Rows are numbered, or else outnumber the columns.
    if all(map(str.isdigit, content)) or (len(content) > len(indices) and not all(map(str.isdigit, indices))):
        return values
    return [{name: column[index] for name, column in content.items() if index in column} for index in indices]


def is_tabbed(lines: Sequence[str]) -> bool:
    """Whether the first line has tabs between cells, and most lines have as many."""
    counts = [line.strip().count("\t") for line in lines if line.strip()]
    return len(counts) > 1 and counts[0] > 0 and 2 * counts.count(counts[0]) > len(counts)


def is_fasttext(lines: Sequence[str]) -> bool:
    """Whether most lines start or end with one of its labels."""
    ends = [(words[0], words[-1]) for words in map(str.split, lines) if words]
    return 2 * sum(any(map(_FASTTEXT_LABEL.match, own)) for own in ends) > len(ends)


def fasttext_record(line: str) -> dict[str, Any]:
    labels = _FASTTEXT_LABEL.findall(line)
    return {"text": _FASTTEXT_LABEL.sub("", line).strip(), "label": labels if labels[1:] else next(iter(labels), None)}
