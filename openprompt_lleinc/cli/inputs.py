"""What a command is given. All of it can be checked before torch loads, which takes seconds."""

import csv
import gc
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd

from ..llm.answers import llm_answer_of, with_llm_answer
from ..messages import note, refuse_unknown
from ..persistence.index import asks_for_tags, check_replaceable, open_index, saved_columns
from ..persistence.suggested import add_hidden_answers, add_suggested, load_hidden_answers
from ..tables.coding_sheet import check_coded_column
from ..tables.columns import Columns, MissingColumn, find_column, find_columns, remembered_codes, wanted_columns
from ..tables.examples import check_first_label, labelled_rows
from ..tables.exports import annotated_rows
from ..tables.labels import SEPARATOR_NAMES, KnownLabels, separator_name
from ..tables.names import columns_called, select
from ..tables.selection import SUGGESTED, Selection, selection_columns, selections_in, text_digest
from ..tables.table_file import TableFile
from ..tables.values import Label, Target, Text, is_missing, label_key, spellings
from ..tables.writing import unescaped
from .console import tell

if TYPE_CHECKING:
    from .project import Project

MOST_UNLABELLED = 0.1  # If more of a random sample's rows are blank, its labelled ones are not taken for random.


class TableExamples(NamedTuple):
    """A table's labelled rows, with their ``numbers`` in it, how their texts were chosen, and who coded them."""

    numbers: list[int]
    texts: list[Text]
    labels: list[Target]
    columns: Columns
    selections: dict[str, Selection]
    coders: list[str] | None = None


class Asking(NamedTuple):
    """How a large model is asked in this run."""

    llm_url: str | None = None
    llm_share: float | None = None
    max_calls: int | None = None


@dataclass
class SavedFolder:
    """A saved classifier, and how the user wants it opened."""

    path: Path
    model: list[str] | None
    device_map: str | None
    dtype: str | None
    decision_settings: dict[str, Any] = field(default_factory=dict)
    thorough: bool = False
    asking: Asking = Asking()
    variable: str | None = None

    @cached_property
    def columns(self) -> tuple[dict[str, list[str]], bool | None]:
        return saved_columns(self.path)

    @cached_property
    def llm_column(self) -> str | None:
        with open_index(self.path) as index:
            return index.get("settings", {}).get("llm_column")

    @cached_property
    def labels(self) -> KnownLabels:
        with open_index(self.path) as index:
            has_tags = asks_for_tags(index) or any(isinstance(row["label"], list) for row in index["rows"])
            untagged = {text_digest(row["text"]) for row in index["rows"] if row["label"] == []}
            return KnownLabels(list(index["classes"]), has_tags, untagged)

    @cached_property
    def examples(self) -> list[Text]:
        with open_index(self.path) as index:
            return [row["text"] for row in index["rows"] if row["label"] is not None]

    def remember_suggested(self, texts: list[Text]) -> None:
        try:
            add_suggested(self.path, (text_digest(text) for text in texts))
        except OSError as error:
            note(
                f"{self.path} cannot remember these suggestions ({error.strerror}). Keep the column 'drawn_from' with "
                "them, so that they do not count in its estimate."
            )

    def remember_hidden_answers(self, texts: Sequence[Text | None]) -> None:
        answers = {text_digest(text): answer for text in texts if text and (answer := llm_answer_of(text))}
        add_hidden_answers(self.path, answers)

    def check_writable(self) -> None:
        check_replaceable(self.path)

    def load(self) -> "Project":
        saved_columns(self.path)  # A folder that holds no classifier is refused before the slow imports.
        placement: dict[str, Any] = {"model": self.model or None, "device_map": self.device_map, "dtype": self.dtype}
        gc.disable()  # The libraries make many lasting objects as they load, and collecting among them is slow.
        try:
            from .project import Project

            classifier = Project.load(self.path, **placement)
        finally:
            gc.freeze()
            gc.enable()
        classifier.early = classifier.early and not self.thorough
        classifier.llm_url = self.asking.llm_url
        if self.asking.llm_share is not None:
            if not (classifier.llm or classifier.llm_column):
                raise ValueError(f"--llm-share needs a large model, and {self.path} was fitted without one.")
            classifier.llm_share = self.asking.llm_share
        return classifier.limit_calls(self.asking.max_calls).set_params(**self.decision_settings)

    def load_for(self, labels: list[Target]) -> "Project":
        """The classifier, if it takes labels of this kind."""
        classifier = self.load()
        if isinstance(labels[0], list) and classifier.examples and not classifier.kind.is_multilabel:
            raise ValueError("These are tags, but this classifier gives a text one label. Fit it again with tags.")
        return classifier

    def check_class(self, name: str | None) -> None:
        if name is not None and label_key(name) not in spellings(self.labels.classes):
            refuse_unknown([name], list(map(str, self.labels.classes)), "the classes")


class Layout(NamedTuple):
    """Where a command's first table is in its file."""

    no_header: bool = False
    header_row: int | None = None
    sheet: str | None = None


@dataclass
class InputTable:
    """A table, and what the user said about it.

    Attributes:
        layout: ``None`` for a further table of the command, which the flags of a ``Layout`` are not for.
        codes: The class of each code, if a codebook was given.
        llm: The column of a large model's answers. By default it is the one that the classifier was fitted with.
        needs_llm: Whether the table must have that column. A coded sample lacks it, and its answers are known.
        coder: The column that says who gave each label.
        rows: Those of one variable, if the file has been parsed for several.
        unread: The numbers of rows that nobody has read, whose blank cells do not mean that no tag applies.
    """

    path: Path
    encoding: str = "utf-8"
    layout: Layout | None = Layout()
    text: list[str] | None = None
    text_b: str | None = None
    labels: list[str] | None = None
    separator: str | None = None
    untagged: str | None = None
    codes: Mapping[str, str] | None = None
    llm: str | None = None
    needs_llm: bool = True
    coder: str | None = None
    rows: pd.DataFrame | None = None
    unread: Collection[int] = ()

    @cached_property
    def file(self) -> TableFile:
        no_header, header_row, sheet = self.layout or Layout()
        return TableFile(
            self.path,
            self.encoding,
            has_header=not no_header,
            header_row=header_row,
            sheet=sheet,
            takes_flags=self.layout is not None,
        )

    def changed(self, **fields: Any) -> "InputTable":
        """A copy that shares the file, which remembers how it is written."""
        source = replace(self, **fields)
        source.file = self.file
        return source

    def file_for(self, trained: Mapping[str, list[str]], labelled: bool = False) -> TableFile:
        """The file, set to look for the columns that were named, or else for those of training or the usual ones."""
        self.file.wanted = wanted_columns(self.text or [], self.labels or [], labelled=labelled, trained=trained)
        return self.file

    def load_labelled(self, trained: Mapping[str, list[str]], known: KnownLabels) -> pd.DataFrame:
        if self.rows is not None:
            return self.rows
        table = self.file_for(trained, labelled=True).whole()
        return annotated_rows(table, self.labels or trained.get("label", []), known.classes)

    def _llm_column(self, table: pd.DataFrame, folder: SavedFolder | None) -> str | None:
        saved = folder.llm_column if folder else None
        if self.llm and folder and not saved:
            raise ValueError(f"{folder.path} takes no column of answers. Fit it again with --llm-column.")
        name = self.llm or saved
        if not name or not (self.llm or self.needs_llm or columns_called(table, name)):
            return None
        found = find_column(table, name, "--llm-column")
        if any(found in columns_called(table, own) for own in [*(self.labels or []), *(self.text or [])]):
            raise ValueError(f"{found!r} has the large model's answers, so it cannot be the labels or the texts too.")
        return found

    def columns(self, table: pd.DataFrame, labelled: bool, folder: SavedFolder | None = None) -> Columns:
        trained, pairs = folder.columns if folder else ({}, None)
        text = self.text or (list(table.columns) if not self.file.has_header and len(table.columns) == 1 else [])
        labels = self.labels or []
        llm = self._llm_column(table, folder)
        others = table.drop(columns=[llm, *selection_columns(table)], errors="ignore") if llm else table
        try:
            columns = find_columns(others, text, self.text_b, labels, labelled=labelled, trained=trained, pairs=pairs)
        except MissingColumn as error:
            raise ValueError(f"{error} {self.file.header_advice}".strip()) from None
        columns = replace(columns, llm=llm)
        tell(str(columns))
        separator = next(iter(trained.get("separator", [])), None)
        if self.separator is not None:
            separator = SEPARATOR_NAMES.get(self.separator, self.separator)
        untagged = str(self.untagged) if self.untagged else None
        codes = remembered_codes(trained) if self.codes is None else self.codes
        return replace(columns, separator=separator, untagged=untagged, codes=codes)

    def examples(self, folder: SavedFolder) -> TableExamples:
        table = self.load_labelled(folder.columns[0], folder.labels)
        coder = None if self.coder is None else find_column(table, self.coder, "--coder-column")
        columns = self.columns(table.drop(columns=[coder], errors="ignore") if coder else table, True, folder)
        examples = self.labelled(table, columns, folder.labels, folder.labels.classes)
        selections = _text_selections(table, examples.columns, examples.numbers)
        hidden = load_hidden_answers(folder.path) if folder.llm_column and not examples.columns.llm else {}
        texts = [with_llm_answer(text, hidden.get(text_digest(text))) if hidden else text for text in examples.texts]
        coders = None if coder is None else _coders(table, coder, examples.numbers)
        return examples._replace(texts=texts, selections=selections, coders=coders)

    def examples_to_fit(self, folder: Path, force: bool, known: KnownLabels) -> TableExamples:
        """Unless ``force`` is true, the table is read as the last one that was fitted into that folder was."""
        names, pairs = ({}, None) if force else last_columns(folder)
        table = self.load_labelled(names, known)
        source = self._as_last_fitted(table, names, pairs, folder) if names else self
        examples = self.labelled(table, source.columns(table, True), known if force else with_saved(known, folder), ())
        return examples._replace(selections=_text_selections(table, examples.columns, examples.numbers))

    def _as_last_fitted(
        self, table: pd.DataFrame, names: dict[str, list[str]], pairs: bool | None, folder: Path
    ) -> "InputTable":
        """With the columns, the separator and the codes that a classifier remembers, where none are given anew.

        A table that lacks those columns is read as any new one is.
        """

        def has_all(role: str) -> bool:
            return bool(names[role]) and all(columns_called(table, name) for name in names[role])

        kept: dict[str, Any] = {}
        if not (self.text or self.text_b) and has_all("text"):
            has_second = pairs and len(names["text"]) > 1
            kept = {"text": names["text"][:-1], "text_b": names["text"][-1]} if has_second else {"text": names["text"]}
        if not self.labels and has_all("label"):
            kept["labels"] = names["label"]
        if self.codes is None:
            kept["codes"] = remembered_codes(names)
        if self.separator is None and names["separator"]:
            kept["separator"] = names["separator"][0]
            flag = f"--label-separator {separator_name(kept['separator'])}"
            note(f"Keeping {flag}, as saved in {folder}. --force starts afresh.")
        return self.changed(**kept)

    def labelled(
        self, table: pd.DataFrame, columns: Columns, known: KnownLabels, spelt: Sequence[Label]
    ) -> TableExamples:
        """This file's labelled rows, without selections. A label keeps an escape that a class is ``spelt`` with."""
        if not self.labels:
            check_coded_column(table, columns, known.classes)
        if self.unread:
            first = min(self.unread)
            note(f"Skipped {len(self.unread)} rows that are blank for every variable; the first is row {first}.")
        numbers, texts, labels = labelled_rows(table.drop(index=list(self.unread)), columns, known)
        check_first_label(numbers, labels, self.file)
        return TableExamples(numbers, texts, unescaped(labels, self.file, spelt), columns, {})


def _coders(table: pd.DataFrame, column: str, numbers: list[int]) -> list[str]:
    """Those of the labelled rows, which have these numbers."""
    if table.index.has_duplicates:
        raise ValueError("--coder-column needs a table with a row for each text and coder. Export it as CSV.")
    cells = select(table, [column]).iloc[:, 0].loc[numbers]
    for number, cell in cells.items():
        if is_missing(cell):
            raise ValueError(f"Row {number} has a label, but nothing under {column!r}. Say who coded it.")
    return list(map(str, cells))


def last_columns(folder: Path) -> tuple[dict[str, list[str]], bool | None]:
    try:
        return saved_columns(folder)
    except (OSError, ValueError):  # There may be no classifier yet, and the fit itself tells of a damaged one.
        return {}, None


def last_llm_column(folder: Path) -> str | None:
    try:
        return SavedFolder(folder, None, None, None).llm_column
    except (OSError, ValueError):
        return None


def _text_selections(table: pd.DataFrame, columns: Columns, labelled: Collection[int]) -> dict[str, Selection]:
    """How the texts of the rows with these numbers were chosen, by their digests."""
    if not selection_columns(table):
        return {}
    rows = list(zip(table.index.isin(labelled), columns.texts(table), selections_in(table)))
    chosen = [(text, selection) for is_labelled, text, selection in rows if is_labelled and text]
    # A row that does not know its place in the draw is taken to be in its place in the table.
    places = {
        selection.place or place
        for place, (is_labelled, _, selection) in enumerate(rows, 1)
        if is_labelled and selection.is_random
    }
    span = max(places) - min(places) + 1 if places else 0
    if span - len(places) > MOST_UNLABELLED * span:
        note(
            f"{span - len(places)} of {span} rows that were drawn are missing or have no label. The rest are no "
            "longer a random sample, so they are learned from, but do not count in the estimate."
        )
        chosen = [(text, Selection(SUGGESTED) if selection.is_random else selection) for text, selection in chosen]
    return {text_digest(text): selection for text, selection in sorted(chosen, key=lambda row: row[1].rank)}


def with_saved(known: KnownLabels, folder: Path) -> KnownLabels:
    try:
        with open_index(folder) as index:
            has_tags = known.has_tags or asks_for_tags(index)
        return known._replace(has_tags=has_tags, untagged=SavedFolder(folder, None, None, None).labels.untagged)
    except (OSError, ValueError):  # There may be no classifier yet, and the fit itself tells of a damaged one.
        return known


def assignments(values: list[str], flag: str) -> dict[str, str]:
    """The values of a repeated ``NAME=TEXT`` flag, in which the text is optional."""
    found = {}
    for name, _, text in (value.partition("=") for value in values):
        if name.strip() in found or not name.strip():
            raise ValueError(f"{flag} needs a different name each time, before any '='. It was given {name!r}.")
        found[name.strip()] = text.strip()
    return found


def decision_settings(
    class_mix: list[str] | None,
    balance: float | None,
    threshold: float | None,
    max_novelty: float | None,
    precision: list[str] | None,
) -> dict[str, Any]:
    """Those of the classifier's arguments of these names that the flags give."""
    settings: dict[str, Any] = {"balance": balance, "threshold": threshold, "max_novelty": max_novelty}
    if class_mix:
        is_even = [value.lower() for value in class_mix] == ["even"]
        settings["class_mix"] = "even" if is_even else _shares(class_mix, "--class-mix")
    if precision and not any("=" in value for value in precision):
        settings["precision"] = _share(precision[-1], "--precision")
    elif precision:
        settings["precision"] = _shares(precision, "--precision")
    return {name: value for name, value in settings.items() if value is not None}


def _shares(values: list[str], flag: str) -> dict[str, float]:
    """The values of a repeated ``LABEL=SHARE`` flag. A label may itself hold an equals sign."""
    shares = {}
    for value in values:
        label, _, share = value.rpartition("=")
        if not label.strip() or label.strip() in shares:
            raise ValueError(f"Give {flag} as LABEL=SHARE, once for each label, and not as {value!r}.")
        shares[label.strip()] = _share(share, flag)
    return shares


def _share(text: str, flag: str) -> float:
    try:
        share = float(text)
    except ValueError:
        share = math.nan
    if not 0 <= share <= 1:
        raise ValueError(f"{flag} takes a share between 0 and 1, such as 0.9, not {text!r}.")
    return share


def label_words(values: list[str]) -> dict[str, list[str]] | None:
    found = {}
    for label, text in assignments(values, "--label-words").items():
        found[label] = [word.strip() for word in text.split(",") if word.strip()]
        if not found[label]:
            raise ValueError(f"--label-words gives {label!r} no word. Write it as LABEL=WORD,WORD.")
    return found or None


def order(value: str | None) -> list[str] | None:
    """The levels of ``--order``. One that has a comma is put in double quotes, as in a CSV file."""
    return None if value is None else [level.strip() for level in next(csv.reader([value], skipinitialspace=True))]
