"""Finding the text and label columns of a table."""

import ast
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import pandas as pd

from ..messages import note
from .reading import LAYOUT
from .values import Text, is_missing, label_key, labels_in

USUAL_NAMES = {
    "text": "text text_a sentence message review comment content body question query 文本".split(),  # noqa: SIM905
    "label": ["label", "class", "category", "intent", "sentiment", "topic", "target", "tag", "标签", "类别"],
    "text-b": ["text_b"],
}


@dataclass(frozen=True)
class Columns:
    """The columns that are joined into a table's text, the one with a pair's second text, and the one with labels.

    With a ``separator``, a label cell holds any number of tags.
    """

    text: list[str]
    text_b: str | None
    label: str | None
    separator: str | None = None

    def __str__(self) -> str:
        roles = {"text": self.text, "text-b": [self.text_b or ""], "label": [self.label or ""]}
        found = (f"{role} is {' with '.join(map(repr, names))}" for role, names in roles.items() if all(names))
        return f"Columns: {', '.join(found)}."

    @property
    def names(self) -> dict[str, list[str]]:
        """What a saved classifier remembers. A pair's second column comes last among those of the text."""
        names = {"text": [*self.text, *filter(None, [self.text_b])], "label": list(filter(None, [self.label]))}
        return names | ({"separator": [self.separator]} if self.separator else {})

    def texts(self, table: pd.DataFrame) -> list[Text | None]:
        """``None`` for a row in which all of these cells are empty."""
        texts: list[Text | None] = []
        for number, *cells in table[self.names["text"]].itertuples():
            if any(isinstance(cell, list | dict) for cell in cells):
                raise ValueError(f"Row {number} has a list or an object where its text should be.")
            parts = ["" if is_missing(cell) else str(cell) for cell in cells]
            first = "\n".join(filter(None, parts[: len(self.text)]))
            texts.append(None if not any(parts) else (first, parts[-1]) if self.text_b else first)
        return texts

    def examples(self, table: pd.DataFrame, skips_empty: bool = False) -> tuple[list[Text], list[Any]]:
        """The rows that have both a text and a label. A note counts the others, but for blank ones.

        With a separator, an empty cell means that the text has no tag, unless ``skips_empty`` is true.
        """
        rows = [
            (number, text, cell if (text is None or skips_empty) and is_missing(cell) else self._label(number, cell))
            for number, text, cell in zip(table.index, self.texts(table), table[self.label].tolist())
        ]
        if skipped := [number for number, text, label in rows if (text is None) != is_missing(label)]:
            note(f"Skipped {len(skipped)} rows with no text or no label; the first is row {skipped[0]}.")
        kept = [(text, label) for _, text, label in rows if text is not None and not is_missing(label)]
        if not kept:
            raise ValueError("No row has both a text and a label.")
        labels = [label for _, label in kept]
        if any(isinstance(label, list) for label in labels):
            labels = list(map(labels_in, labels))
        note_combinations(labels)
        kinds = {type(tag) for label in labels for tag in labels_in(label)}
        if kinds not in ({int}, {bool}, {float}, {int, float}):  # A workbook's column may mix numbers with text.
            labels = [list(map(_spelt, own)) if isinstance(own, list) else _spelt(own) for own in labels]
        return [text for text, _ in kept], labels

    def _label(self, number: int, cell: Any) -> Any:
        # pandas writes a list into a cell like this.
        if self.separator and isinstance(cell, str) and re.fullmatch(r"\s*\[[^][]*\]\s*", cell):
            with suppress(ValueError, SyntaxError, TypeError, MemoryError):
                cell = ast.literal_eval(cell.strip())
        if any(isinstance(part, list | dict) for part in labels_in(cell)):
            raise ValueError(f"Row {number} has an object or a nested list where its label should be.")
        if self.separator and (is_missing(cell) or not isinstance(cell, list)):
            cell = [] if is_missing(cell) else str(cell).split(self.separator)
        return [tag for tag in cell if not is_missing(tag)] if isinstance(cell, list) else cell


def _spelt(label: Any) -> str:
    return str(label).strip()


def note_combinations(labels: Sequence[Any], known: Sequence[Any] = ()) -> None:
    """A name may have a comma in it, but the parts of real combinations turn up in other cells or ``known`` classes."""
    old, given = set(map(label_key, known)), {label_key(name) for label in labels for name in labels_in(label)}
    names = sorted(old | given)
    for mark in ",;|":
        uses = Counter(part.strip(" []'\"") for name in names for part in set(name.split(mark)))
        for name in (name for name in names if mark in name and name not in old):
            if any(uses[part.strip(" []'\"")] > 1 for part in name.split(mark)):
                return note(
                    f"A label such as {name!r} is one class. If it lists tags, fit with --label-separator '{mark}'."
                )


def find_columns(
    table: pd.DataFrame,
    text: Sequence[str],
    text_b: str | None,
    label: str | None,
    *,
    labelled: bool,
    trained: dict[str, list[str]] | None = None,
    pairs: bool | None = None,
) -> Columns:
    """Take each column by its given name, else by its name in training, else by a usual name."""
    if not len(table.columns):
        raise ValueError("The file is empty.")
    earlier, earlier_label = (trained or {}).get("text", []), (trained or {}).get("label", [])
    earlier, earlier_second = (earlier[:-1], earlier[-1:]) if pairs and earlier[1:] else (earlier, [])
    # Some of the joined columns alone would be a different text, so a table must have all of them or none.
    if not text and earlier[1:] and not set(map(label_key, earlier)).isdisjoint(map(label_key, table.columns)):
        text = earlier
    first, *further = [_find(table, "text", name, earlier) for name in text or [""]]
    found = {"text": first}
    if text_b and pairs is False:
        raise ValueError("This classifier takes single texts, so --text-b-column does not apply.")
    if pairs is not False and ((second := _find(table, "text-b", text_b, earlier_second)) or pairs):
        found["text-b"] = second
    if labelled:
        found["label"] = _find(table, "label", label, earlier_label)
    if len(set(taken := list(filter(None, [*found.values(), *further])))) < len(taken):
        raise ValueError(f"One column cannot serve twice: {max(taken, key=taken.count)!r}. {_listing(table)}")
    found = _by_elimination(table.drop(columns=further), found)
    for role, name in found.items():
        if name is None:
            raise ValueError(f"Which is the {role} column? Name it with --{role}-column. {_listing(table)} {LAYOUT}")
    return Columns(list(map(str, [found["text"], *further])), found.get("text-b"), found.get("label"))


def _listing(table: pd.DataFrame) -> str:
    return f"The columns are {', '.join(map(repr, table.columns))}."


def _find(table: pd.DataFrame, role: str, given: str | None, earlier: Sequence[str]) -> str | None:
    for wanted in [[given]] if given else [earlier, USUAL_NAMES[role][:1], USUAL_NAMES[role]]:
        matches = [name for name in table.columns if name in wanted]
        matches = matches or [name for name in table.columns if label_key(name) in map(label_key, wanted)]
        if len(matches) == 1:
            return matches[0]
        if matches:
            raise ValueError(f"The {role} column could be any of {matches}. Name one with --{role}-column, or rename.")
    if given:
        raise ValueError(f"There is no column {given!r}. {_listing(table)} {LAYOUT}")
    return None


def _by_elimination(table: pd.DataFrame, found: dict[str, str | None]) -> dict[str, str | None]:
    """Where there are just as many columns as roles, the rest follow: labels repeat, and texts do not."""
    roles = [role for role, name in found.items() if name is None]
    names = [name for name in table.columns if name not in found.values()]
    # A lone column's first line may as well be a text or a title.
    if len(table.columns) == 1:
        return found
    if len(roles) != len(names) or len(set(names)) != len(names) or not all(name.strip() for name in names):
        return found
    cells = {name: table[name].astype(str) for name in names}
    # Without a header, the first row's label stands as a name, and again further down.
    if any((cells[name] == name).any() for name in names):
        return found
    repeating = [name for name in names if 0 < 2 * table[name].dropna().astype(str).nunique() <= len(table)]
    if roles == ["text", "label"] and len(repeating) == 1:
        names.sort(key=repeating.__contains__)
    elif roles != ["text"] and not (roles == ["label"] and repeating):
        return found
    if roles == ["text", "label"] and _has_header_below(table[names]):
        return found
    if "text" in roles and not cells[names[0]].str.contains(r"[^\W\d_]").any():  # Numbers are not texts.
        return found
    return {**found, **dict(zip(roles, names))}


def _has_header_below(table: pd.DataFrame) -> bool:
    """Under a title of two cells, the first row has a word or two as its text, and a label that no other row has."""
    rows = table.dropna().astype(str)
    return bool(len(rows)) and len(rows.iloc[0, 0].split()) <= 2 and (rows.iloc[:, 1] == rows.iloc[0, 1]).sum() == 1
