"""A sample's table as ``lleinc count`` takes it: which of the input's rows were drawn, and which have a label."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from ..messages import listed, note
from ..tables.names import columns_called, select
from ..tables.selection import REST, Selection, selections_in
from ..tables.values import Target, Text, is_missing, number_key, text_key
from ..tables.votes import leading_votes, note_ties
from ..tables.writing import unescaped
from .inputs import MOST_UNLABELLED, InputTable, SavedFolder
from .sampling import Draw, flags_for, sample_selection


class Rows(NamedTuple):
    """Texts, and their cells in the column of groups if there is one."""

    texts: list[Text]
    groups: list[Hashable] | None

    def at(self, positions: Sequence[int]) -> "Rows":
        groups = None if self.groups is None else [self.groups[position] for position in positions]
        return Rows([self.texts[position] for position in positions], groups)


class CodedSample(NamedTuple):
    """The first of the drawn ``rows`` have the ``labels``, and any others have none."""

    rows: Rows
    labels: list[Target]
    is_of_rest: bool
    is_verified: bool


def group_cells(table: pd.DataFrame, column: str) -> list[str]:
    """As text, so that a value is the same in files of different formats."""
    return ["" if is_missing(cell) else _spelt(cell) for cell in select(table, [column]).iloc[:, 0].tolist()]


def _spelt(cell: object) -> str:
    if isinstance(cell, float):
        return number_key(cell)
    return str(cell).strip().removesuffix(" 00:00:00")  # Some formats keep a date as its midnight.


@dataclass
class _DrawnRow:
    """One of the input's rows, with a label from each coder who has given it one."""

    text: Text
    selection: Selection
    group: str | None
    votes: list[Target]

    @property
    def leaders(self) -> list[Target]:
        return leading_votes(text_key(self.text), self.votes)


def coded_sample(folder: SavedFolder, source: InputTable, population: Rows, by: str | None) -> CodedSample:
    """Rows after the last labelled one were never reached. Those before it that have no label may be of any class."""
    rows = _drawn_rows(folder, source, by)
    selection = sample_selection([row.selection for row in rows], source.path)
    if selection.seed:
        draw = Draw(population.texts, selection.kind, folder.examples, (selection, [row.text for row in rows]))
        by_place = _by_place(rows, draw, source)
        _check_same_rows(draw, selection, source)
        drawn = population.at(draw.order[: draw.reach])
    else:
        by_place = dict(enumerate(rows))
        drawn = Rows([row.text for row in rows], _groups_in_input(rows, population, source))

    labelled = {place: row.leaders[0] for place, row in by_place.items() if row.votes}
    if not labelled:
        raise ValueError(f"No row of {source.path} that is among the texts has a label.")
    unlabelled = [place for place in range(max(labelled) + 1) if place not in labelled]
    size = max(len(by_place), max(labelled) + 1)
    if size - len(labelled) > MOST_UNLABELLED * size and source.untagged != "skip":
        remedy = "delete those after the last labelled row" if source.untagged else "pass --untagged skip"
        raise ValueError(
            f"{size - len(labelled)} of the {size} rows that were drawn have no label in {source.path}. A count needs "
            f"a label for every row, even for those of no interest. If nobody has labelled them yet, {remedy}."
        )
    if unlabelled:
        note(f"{len(unlabelled)} rows that were drawn have no label. The intervals allow for any label.")
    note_ties([row.leaders for row in by_place.values()])
    places = [*labelled, *unlabelled]
    return CodedSample(drawn.at(places), list(labelled.values()), selection.kind == REST, bool(selection.seed))


def _drawn_rows(folder: SavedFolder, source: InputTable, by: str | None) -> list[_DrawnRow]:
    """The sample's rows. Those with one place in a draw are votes."""
    table = source.load_labelled(folder.columns[0], folder.labels)
    columns = source.columns(table, True, folder)
    examples = source.labelled(table, columns, folder.labels, folder.labels.classes)
    votes = defaultdict(list)
    for number, label in zip(examples.numbers, examples.labels):
        votes[number].append(label)
    named = [] if by is None else columns_called(table, by)
    groups = unescaped(group_cells(table, named[0]), source.file) if len(named) == 1 else [None] * len(table)
    rows: dict[object, _DrawnRow] = {}
    for number, text, selection, group in zip(table.index, columns.texts(table), selections_in(table), groups):
        if text is not None:
            identity = (text_key(text), selection) if selection.place else number
            rows.setdefault(identity, _DrawnRow(text, selection, group, [])).votes.extend(votes.pop(number, []))
    return list(rows.values())


def _groups_in_input(rows: list[_DrawnRow], population: Rows, source: InputTable) -> list[Hashable] | None:
    """A spreadsheet respells dates, so a sample's own cell counts only for a text that is in several groups."""
    if population.groups is None:
        return None
    groups_of: dict[object, dict[str, Hashable]] = {text_key(row.text): {} for row in rows}
    for text, group in zip(population.texts, population.groups):
        if text_key(text) in groups_of:
            groups_of[text_key(text)][number_key(str(group))] = group
    found = []
    for row in rows:
        groups = groups_of[text_key(row.text)]
        if len(groups) < 2:
            found.append(next(iter(groups.values()), None))
        elif row.group is not None and number_key(row.group) in groups:
            found.append(groups[number_key(row.group)])
        else:
            choices = listed(list(map(repr, groups.values())), 5)
            raise ValueError(
                f"The input has the text {row.text!r:.60} in several groups: {choices}. In {source.path}, give it one "
                "of those under the --by column, spelt as the input spells it."
            )
    return found


def _by_place(rows: list[_DrawnRow], draw: Draw, source: InputTable) -> dict[int, _DrawnRow]:
    """The rows by their places in the draw. A sample of a table is one of any part of it too."""
    placed = {place: row for row, place in zip(rows, draw.places) if place is not None}
    if not placed:
        raise ValueError(f"The rows of {source.path} are not among the texts. Count the table that it was drawn from.")
    if len(placed) < len(rows):
        note(f"{len(rows) - len(placed)} rows of the sample are not in the input, or not as often, and do not count.")
    return placed


def _check_same_rows(draw: Draw, selection: Selection, source: InputTable) -> None:
    size = len(draw.order)
    if selection.kind == REST and size < selection.rows and None not in draw.places:
        raise ValueError(
            f"{source.path} was drawn from {selection.rows} unread rows, and now only {size} are unread. Give it to "
            "lleinc add, and draw a new sample of the rest."
        )
    has_changed = size != selection.rows or draw.places.count(None) > MOST_UNLABELLED * len(draw.places)
    lacking = len(draw.still_to_draw(draw.reach))
    if has_changed and lacking:
        flags = flags_for(selection.kind)
        raise ValueError(
            f"{source.path} was drawn from {selection.rows} rows, which are not the {size} that are there now. As a "
            f"sample of these, it lacks {lacking} rows. To add them, run: lleinc suggest FOLDER INPUT {flags} --extend "
            f"{source.path} --out NEW.csv"
        )
