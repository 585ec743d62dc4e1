"""Finding each variable's labels in one table."""

from collections.abc import Mapping, Sequence

import pandas as pd

from ..messages import listed, note
from .columns import find_column
from .names import USUAL_NAMES, columns_called, listing, matching, name_key, select
from .values import is_missing


def coded_rows(
    table: pd.DataFrame, variables: Sequence[str], needs_all: bool = False
) -> dict[str, tuple[pd.DataFrame, str]]:
    """For each variable that any row is coded for, its rows and its column of labels.

    Unless it ``needs_all`` the variables' columns, a table may lack some of them, but it must have some label.
    """
    found = _by_row(table, variables) or _by_column(table, variables)
    absent = [repr(name) for name in variables if name not in found]
    if absent and needs_all:
        raise ValueError(
            f"The table has no column for {listed(absent, 5)}. A variable's labels are in the column of its name, "
            f"which may be empty. {listing(table)}"
        )
    coded = {
        name: (rows, column)
        for name, (rows, column) in found.items()
        if not all(map(is_missing, select(rows, [column]).iloc[:, 0].tolist()))
    }
    uncoded = [repr(name) for name in variables if name not in coded]
    if not (coded or needs_all):
        raise ValueError(f"The table has no labels in a column called {listed(uncoded, 10)}. {listing(table)}")
    if uncoded:
        note(f"The table has no labels for {listed(uncoded, 10)}.")
    return coded


def _by_column(table: pd.DataFrame, variables: Sequence[str]) -> dict[str, tuple[pd.DataFrame, str]]:
    return {
        name: (table, find_column(table, name, "that variable")) for name in variables if columns_called(table, name)
    }


def _by_row(table: pd.DataFrame, variables: Sequence[str]) -> dict[str, tuple[pd.DataFrame, str]]:
    """A long table has a row for each label, which says under ``variable`` what that is for."""
    marks = matching(table.columns, ["variable"])
    labels = matching(table.columns, ["label"]) or matching(table.columns, [*USUAL_NAMES["label"], "value", "code"])
    if len(marks) != 1 or len(labels) != 1:
        return {}
    keys = table[marks[0]].map(name_key)
    is_known = keys.isin(list(map(name_key, variables)))
    if not is_known.any():
        return {}
    others = table[~is_known & ~table[labels[0]].map(is_missing)]
    if len(others):
        names = listed(sorted(set(map(repr, others[marks[0]]))), 5)
        note(f"{len(others)} rows are for other variables, and are not used: {names}.")
    return {name: (table[keys == name_key(name)], labels[0]) for name in variables}


def unread_rows(table: pd.DataFrame, has_tags: Mapping[str, bool]) -> tuple[set[int], bool]:
    """The rows that are blank for every variable, and whether that shows that nobody has read them.

    It does if every row that has a tag has a class too. A table without any class gives no rows.
    """
    is_filled = pd.DataFrame(
        {
            name: [not is_missing(cell) for cell in select(table, [column]).iloc[:, 0].tolist()]
            for name, (_, column) in _by_column(table, list(has_tags)).items()
        },
        index=table.index,
    )
    has_class = is_filled[[name for name in is_filled if not has_tags[name]]].any(axis=1)
    is_read = is_filled.any(axis=1)
    return (set(table.index[~is_read]) if has_class.any() else set()), has_class.equals(is_read)
