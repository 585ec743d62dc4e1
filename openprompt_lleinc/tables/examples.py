"""A table's labelled rows."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import pandas as pd

from ..messages import listed, note
from .columns import Columns
from .labels import KnownLabels, parse_labels
from .names import name_key, select
from .selection import text_digest
from .table_file import TableFile
from .values import Target, Text, is_missing, label_key, labels_in, number_key

_PLACEHOLDERS = {"na", "n/a", "nan", "<na>", "null", "\\n"}  # Programs write these for a missing value.


class _Row(NamedTuple):
    number: int
    text: Text | None
    label: Any

    @property
    def is_untagged(self) -> bool:
        return isinstance(self.label, list) and not self.label

    @property
    def is_labelled(self) -> bool:
        return not (self.is_untagged or is_missing(self.label))


class LabelledRows(NamedTuple):
    """``numbers`` are the rows' own, and each of the ``labels`` is a class or a list of tags."""

    numbers: list[int]
    texts: list[Text]
    labels: list[Target]


def labelled_rows(table: pd.DataFrame, columns: Columns, known: KnownLabels, asks: bool = True) -> LabelledRows:
    """The rows that have a text, and a label or tags. A note counts the others, but for blank ones.

    If nothing says what a row without a tag means, it ``asks``, or else skips that row.
    """
    labels = parse_labels(select(table, columns.labels), columns.separator, known)
    rows = list(map(_Row, table.index, columns.texts(table), labels))
    _check_no_repeated_header(rows, columns)
    untagged = {row.number: row.text for row in rows if row.text is not None and row.is_untagged}
    learned = set(untagged) if columns.untagged == "learn" else set()
    if columns.untagged is None:
        learned = {number for number, text in untagged.items() if text_digest(text) in known.untagged}
        undecided = sorted(untagged.keys() - learned)
        if undecided and asks:
            raise ValueError(
                f"{len(undecided)} rows have no tag; the first is row {undecided[0]}. If nobody has labelled them yet, "
                "pass --untagged skip. If they were read and no tag applies, pass --untagged learn."
            )
    if learned:
        note(f"{len(learned)} rows without a tag count as texts to which no tag applies.")

    numbers = []
    texts = []
    kept = []
    skipped = []
    for row in rows:
        if row.text is not None and (row.is_labelled or row.number in learned):
            numbers.append(row.number)
            texts.append(row.text)
            kept.append(row.label)
        elif row.text is not None or row.is_labelled:
            skipped.append(row.number)
    if skipped:
        note(f"Skipped {len(skipped)} rows with no text or no label; the first is row {skipped[0]}.")
    if asks and not kept:
        raise ValueError(f"No row has both a text and a label. Fill in the column {columns.labels[0]!r}.")
    if (
        not (known.has_tags or columns.separator)
        and kept
        and all(isinstance(own, list) and len(own) == 1 for own in kept)
    ):
        note("Every row has one label, so they are classes. If a text may have several, fit with --tags.")
        kept = [label for (label,) in kept]
    _note_placeholders(kept, known)
    return LabelledRows(numbers, texts, of_one_type(decoded(kept, columns.codes, known)))


def check_first_label(numbers: list[int], labels: list[Target], file: TableFile) -> None:
    """Refuse a question as the first label alone. A survey's second header has those, and may have lost its marks."""
    are_questions = [str(label).endswith(("?", "？")) and len(str(label)) > 1 for label in labels]
    if file.has_assumed_header and len(labels) > 2 and are_questions[0] and not any(are_questions[1:]):
        otherwise = " If it is an example, give the header's number with --header-row." if file.takes_flags else ""
        raise ValueError(
            f"Row {numbers[0]} of {file.path} has the question {labels[0]!r:.80} as its label, like a survey's second "
            f"header. To have it name the columns, {file.header_remedy(numbers[0])}.{otherwise}"
        )


def _check_no_repeated_header(rows: list[_Row], columns: Columns) -> None:
    """Files that were joined end to end keep their headers."""
    header = "\n".join(columns.text)
    for row in rows:
        first_text = row.text[0] if isinstance(row.text, tuple) else row.text
        if first_text == header and list(map(name_key, labels_in(row.label))) == list(map(name_key, columns.labels)):
            raise ValueError(f"Row {row.number} repeats the header. Delete it, since it would become a class.")


def _note_placeholders(labels: list[Target], known: KnownLabels) -> None:
    names = {name for label in labels for name in labels_in(label)} - set(known.classes)
    for name in sorted(name for name in names if isinstance(name, str) and label_key(name) in _PLACEHOLDERS):
        note(f"{name!r} is a class like any other. If it marks rows that have no label, empty those cells.")


def decoded(labels: list[Target], codes: Mapping[str, str], known: KnownLabels) -> list[Target]:
    """The labels, with each of a codebook's codes replaced by its class. A class's own name is never a code."""
    classes = set(map(number_key, [*known.classes, *codes.values()]))
    others = {number_key(name) for label in labels for name in labels_in(label)} - classes if codes else set()
    if others.isdisjoint(codes):
        return labels
    if others - codes.keys():
        raise ValueError(
            f"The labels are the codebook's codes, but it lacks {listed(sorted(others - codes.keys()), 5)}. Add those "
            "to it, or correct the cells."
        )
    pairs = [f"{code} is {name!r}" for code, name in codes.items() if code in others]
    note(f"The labels are the codebook's codes: {listed(pairs, 5)}.")

    def named(name: Any) -> Any:
        return codes[number_key(name)] if number_key(name) in others else name

    return [list(map(named, label)) if isinstance(label, list) else named(label) for label in labels]


def of_one_type(labels: list[Target]) -> list[Target]:
    """A workbook's column may mix numbers with text. All labels are then text."""
    kinds = {type(name) for label in labels for name in labels_in(label)}
    if kinds in ({int}, {bool}, {float}, {int, float}):
        return labels
    return [list(map(_spelt, label)) if isinstance(label, list) else _spelt(label) for label in labels]


def _spelt(label: object) -> str:
    return str(label).strip()
