"""The sheet on which people code a random sample, and finding their codes in it."""

import re
from collections.abc import Sequence

import pandas as pd

from ..messages import listed, note
from .columns import Columns
from .names import select, with_columns
from .selection import DRAWN_FROM, selection_columns
from .values import Label, is_missing, label_key, number_key

CHECKED = "checked_label"  # An input may have true labels here, which need no second coding.
_PREDICTED = re.compile(
    r"(prediction|confidence|expected|novelty|example(_share|_guessed)?|answer_share|early|passage)(_\d+)?|p\(.*\)"
)
_BETWEEN_TAGS = re.compile(r"""[;,|#'"\[\]]""")


def coding_sheet(
    rows: pd.DataFrame, text_columns: Sequence[str], label_columns: Sequence[str], classes: Sequence[Label], shows: bool
) -> pd.DataFrame:
    """The rows with empty columns for their labels. Earlier answers sway a coder, so only ``shows`` keeps them."""
    rows = with_columns(rows, text_columns)
    own = list(dict.fromkeys(label_columns))
    if not own or set(own) & set(text_columns):
        own = ["label"]
    own_keys = set(map(label_key, own))
    # With several variables, predict starts each of its columns with a variable's name.
    prefixes = [name[: -len("prediction")] for name in map(str, rows.columns) if re.fullmatch("(.+_)?prediction", name)]

    def is_answer(name: str, column: pd.Series) -> bool:
        is_predicted = any(name.startswith(own) and _PREDICTED.fullmatch(name[len(own) :]) for own in prefixes)
        is_named_so = label_key(name) in {"label", CHECKED, *own_keys}
        return name not in (*text_columns, DRAWN_FROM) and bool(is_predicted or is_named_so or _holds(column, classes))

    are_answers = [is_answer(str(name), column) for name, column in rows.items()]
    if shows:
        sheet = rows.rename(columns=lambda name: f"earlier_{name}" if label_key(name) in own_keys else name)
    else:
        sheet = rows.loc[:, [not is_answer for is_answer in are_answers]]
        hidden = [repr(name) for name in rows.columns[are_answers]]
        if hidden:
            note(f"The sample leaves out {listed(hidden, 5)}, so that no coder is swayed. --show-answers keeps those.")
    sheet = sheet.assign(**dict.fromkeys(own))
    if list(rows.columns).count(CHECKED) == 1 and len(own) == 1:
        sheet[own[0]] = rows[CHECKED]
        note(f"The sample's {own[0]!r} is filled in from {CHECKED!r}, where that has a label.")
    return sheet


def check_coded_column(table: pd.DataFrame, columns: Columns, classes: Sequence[Label]) -> None:
    """Refuse to take a sheet's earlier answers, or its empty column, if people may have coded it in another column."""
    names = list(table.columns)
    marks = selection_columns(table)
    if not marks or columns.labels[0] not in names:
        return
    cells = select(table, columns.labels).to_numpy().ravel().tolist()
    came_with_input = names.index(columns.labels[0]) < names.index(marks[-1])
    if len(cells) != len(table) or not (came_with_input or all(map(is_missing, cells))):
        return
    known = [*classes, *(cell for cell in cells if not is_missing(cell))]
    ours = {*columns.labels, *columns.names["text"], CHECKED, f"earlier_{columns.labels[0]}"}
    rivals = [
        repr(name)
        for name, column in table.items()
        if name not in ours and not _PREDICTED.fullmatch(str(name)) and _holds(column, known)
        if list(map(number_key, column.tolist())) != list(map(number_key, cells))
    ]
    if rivals:
        raise ValueError(
            f"There are other labels than those of {columns.labels[0]!r} under {listed(rivals, 5)}. Name the column "
            "of the true ones with --label-column."
        )


def _holds(column: pd.Series, classes: Sequence[Label]) -> bool:
    """Whether most of its filled cells name one of these classes, alone or among tags."""
    keys = set(map(number_key, classes))
    cells = [cell for cell in column.tolist() if not is_missing(cell)]
    named = sum(not keys.isdisjoint(map(number_key, [cell, *_BETWEEN_TAGS.split(str(cell))])) for cell in cells)
    return 2 * named > len(cells)
