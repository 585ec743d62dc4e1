"""A table of class names, with their descriptions and codes. It may have several variables, each with a question."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import pandas as pd

from ..messages import listed, note
from .columns import find_column
from .names import USUAL_NAMES, listing, name_key, select
from .table_file import TableFile
from .values import Target, is_missing, is_number, label_key, labels_in, number_key
from .writing import unescaped

_NAME_COLUMNS = [*USUAL_NAMES["label"], "name", "theme", "code"]
_CODE_COLUMNS = ["code", "value", "number", "id"]
_DESCRIPTION_COLUMNS = ["description", "definition", "meaning", "描述", "定义"]
_VARIABLE_COLUMNS = ["variable", "question", "kind"]
_KINDS = ["nominal", "ordinal", "tags"]
OWN_SETTINGS = {"question", "tags", "order", "llm_column"}  # These cannot hold for several variables at once.


class Variable(NamedTuple):
    """Each class's description, which may be empty; the class of each code; and any ``question`` and ``kind``."""

    descriptions: dict[str, str]
    codes: dict[str, str]
    question: str = ""
    kind: str = ""

    @property
    def settings(self) -> dict[str, Any]:
        """The classifier's arguments. If a scale's levels all have numbers as their codes, those are its values."""
        values = {name: float(code) for code, name in self.codes.items() if is_number(code)}
        order = values if list(values) == list(self.descriptions) else list(self.descriptions)
        return {
            "question": self.question or None,
            "tags": self.kind == "tags",
            "order": order if self.kind == "ordinal" else None,
        }


def check_shared_settings(settings: Mapping[str, Any]) -> None:
    for name in sorted(OWN_SETTINGS & settings.keys()):
        if name == "llm_column":
            raise ValueError("One column of answers cannot serve several variables. Fit a classifier for each.")
        raise ValueError(f"With several variables, {name} cannot be set. Use the codebook's 'question' and 'kind'.")


def load_codebook(file: TableFile, name_column: str | None = None) -> dict[str, Variable]:
    """The variables by their names. A codebook without a ``variable`` column has one, whose name is empty."""
    wanted = [[name_column] if name_column else _NAME_COLUMNS, [*_DESCRIPTION_COLUMNS, "variable"]]
    # Names beside descriptions mark a codebook. A sheet of examples that has both is refused, as its names repeat.
    file = replace(file, wanted=wanted, trusts_usual_names=True)
    return parse_codebook(file.whole(), file, name_column)


def parse_codebook(table: pd.DataFrame, file: TableFile, name_column: str | None = None) -> dict[str, Variable]:
    variables = _variables(table, file)
    about_variables = [name for name in _called(table, _VARIABLE_COLUMNS) if name != name_column] if variables else []
    classes = table.drop(columns=about_variables)
    described = _called(classes, _DESCRIPTION_COLUMNS)
    if len(described) > 1:
        raise ValueError(
            f"The codebook {file.path} has descriptions under each of {described}. Keep one, or join them."
        )
    name_column = find_column(classes, name_column, "--codebook-column") if name_column else _name_column(classes, file)
    code_columns = [name for name in _called(classes, _CODE_COLUMNS) if name != name_column]
    if not described and len(classes.columns) > 1 + len(code_columns):
        note(f"The codebook {file.path} has no column called 'description', so its classes have none.")

    def variable_of(rows: pd.DataFrame, variable: str) -> Variable:
        kind = _kind(rows, variable, file) if variable else ""
        names = unescaped(_cells(rows, [name_column]), file)
        codes = _cells(rows, code_columns)
        if kind == "ordinal":  # A scale may have words for its ends alone.
            names = [name or number_key(code) for name, code in zip(names, codes)]
        descriptions = _descriptions(list(rows.index), names, _cells(rows, described), file)
        if not descriptions:
            raise ValueError(f"The codebook {file.path} has no class{f' for {variable!r}' if variable else ''}.")
        question = _one_cell(rows, "question", variable, file) if variable else ""
        return Variable(descriptions, _codes(codes, names, file), question, kind)

    if not variables:
        return {"": variable_of(table, "")}
    return {name: variable_of(table.iloc[rows], name) for name, rows in variables.items()}


def note_uncoded(labels: Sequence[Target], classes: Collection[str], codebook: object) -> None:
    """A misspelt name in either table would split a class in two."""
    coded = set(map(number_key, classes))
    uncoded = sorted({repr(name) for label in labels for name in labels_in(label) if number_key(name) not in coded})
    if uncoded:
        note(f"{codebook} lacks these labels, which become classes without a description: {listed(uncoded, 5)}.")


def _variables(table: pd.DataFrame, file: TableFile) -> dict[str, list[int]]:
    """The positions of each variable's rows. A blank cell continues the variable above it, as a merged cell does."""
    cells = unescaped(_cells(table, _called(table, ["variable"])), file)
    if not any(cells):
        return {}
    spellings: dict[str, str] = {}
    positions: dict[str, list[int]] = {}
    name = ""
    for position, cell in enumerate(cells):
        name = spellings.setdefault(name_key(cell), cell) if cell else name
        if name:
            positions.setdefault(name, []).append(position)
        elif not all(map(is_missing, table.iloc[position].tolist())):
            raise ValueError(f"Row {table.index[position]} of the codebook {file.path} names no variable.")
    return positions


def _one_cell(rows: pd.DataFrame, column: str, variable: str, file: TableFile) -> str:
    """What a column says of a variable, in any or all of its rows."""
    cells = {label_key(cell): cell for cell in reversed(_cells(rows, _called(rows, [column]))) if cell}
    if len(cells) > 1:
        found = listed([f"{cell!r:.80}" for cell in reversed(cells.values())], 3)
        raise ValueError(f"The codebook {file.path} gives {variable!r} more than one {column}: {found}. Keep one.")
    return unescaped([next(iter(cells.values()), "")], file)[0]


def _kind(rows: pd.DataFrame, variable: str, file: TableFile) -> str:
    kind = label_key(_one_cell(rows, "kind", variable, file))
    if kind and kind not in _KINDS:
        raise ValueError(
            f"The codebook {file.path} gives {variable!r} the kind {kind!r}, which is none of {', '.join(_KINDS)}."
        )
    return kind


def _descriptions(numbers: list[int], names: list[str], cells: list[str], file: TableFile) -> dict[str, str]:
    descriptions: dict[str, str] = {}
    rows_by_key: dict[str, int] = {}
    for number, name, description in zip(numbers, names, cells):
        if description and not name:
            raise ValueError(f"Row {number} of the codebook {file.path} has a description but no name.")
        if name:
            earlier = rows_by_key.setdefault(number_key(name), number)
            if earlier != number:
                raise ValueError(f"Rows {earlier} and {number} of the codebook {file.path} both describe {name!r}.")
            descriptions[name] = description
    return descriptions


def _called(table: pd.DataFrame, wanted: list[str]) -> list[str]:
    """The columns with these names, in their order."""
    return [name for key in wanted for name in table.columns if name_key(name) == key]


def _cells(table: pd.DataFrame, columns: list[str]) -> list[str]:
    """Those of the first of these columns. Without any, all are empty."""
    if not columns:
        return [""] * len(table)
    return ["" if is_missing(cell) else str(cell).strip() for cell in select(table, columns[:1]).iloc[:, 0].tolist()]


def _name_column(table: pd.DataFrame, file: TableFile) -> str:
    others = [name for name in table.columns if name.strip() and name_key(name) not in _DESCRIPTION_COLUMNS]
    has_descriptions = bool(_called(table, _DESCRIPTION_COLUMNS))
    choices = others if len(others) == 1 and has_descriptions else _called(table, _NAME_COLUMNS)
    worded = [name for name in choices if not re.fullmatch(r"[-\d.]*", "".join(_cells(table, [name])))]
    choices = worded or choices
    # Beside a label or a name, a code stands for that. Beside a theme, either may be the class.
    if any(name_key(name) in ("label", "name") for name in choices):
        choices = [name for name in choices if name_key(name) != "code"]
    if len(choices) != 1:
        advice = "" if choices else file.header_advice
        raise ValueError(
            f"Which column of the codebook {file.path} names the classes? Say so with --codebook-column. "
            f"{listing(table)} {advice}".strip()
        )
    return choices[0]


def _codes(codes: list[str], names: list[str], file: TableFile) -> dict[str, str]:
    found: dict[str, str] = {}
    for code, name in zip(codes, names):
        if code and name and found.setdefault(number_key(code), name) != name:
            raise ValueError(
                f"In the codebook {file.path}, the code {code!r} stands for {found[number_key(code)]!r} and {name!r}."
            )
    return found
