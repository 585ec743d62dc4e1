"""A command's folder and table, by variable. A folder of one plain classifier has one variable, without a name."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from ..messages import listed, refuse_unknown
from ..persistence.variables import saved_variables, subfolder
from ..tables.columns import wanted_columns
from ..tables.exports import annotated_rows
from ..tables.labels import KnownLabels
from ..tables.names import matching
from ..tables.variables import coded_rows, unread_rows
from .inputs import InputTable, SavedFolder, with_saved


def chosen(names: Sequence[str], wanted: str | None, owner: object) -> list[str]:
    """The variables, or only the one that ``--variable`` has named in any spelling."""
    if wanted is None:
        return list(names)
    if not any(names):
        raise ValueError(f"{owner} has no named variables, so leave out --variable.")
    if not matching(names, [wanted]):
        refuse_unknown([wanted], names, "the variables")
    return matching(names, [wanted])


def variable_folders(folder: SavedFolder) -> dict[str, SavedFolder]:
    """Any limit on the calls to a server is divided among them."""
    names = chosen(saved_variables(folder.path) or [""], folder.variable, folder.path)
    if names == [""]:
        return {"": folder}
    if len(names) > 1 and any(isinstance(value, Mapping) for value in folder.decision_settings.values()):
        raise ValueError("A share for a named class holds for one variable. Name that with --variable.")
    asking = folder.asking._replace(max_calls=calls_for_each(folder.asking.max_calls, len(names)))
    return {name: replace(folder, path=subfolder(folder.path, name), asking=asking) for name in names}


def calls_for_each(max_calls: int | None, variables: int) -> int | None:
    return max_calls and max_calls // variables


def one_folder(folder: SavedFolder, work: str) -> SavedFolder:
    """For some ``work`` that cannot serve several variables at once."""
    folders = variable_folders(folder)
    if len(folders) > 1:
        raise ValueError(f"{work} is for one variable. Give --variable one of {listed(list(map(repr, folders)), 20)}.")
    (only,) = folders.values()
    return only


def labelled_tables(source: InputTable, folders: Mapping[str, SavedFolder]) -> dict[str, InputTable]:
    """The table for each of a saved folder's variables that it has labels for."""
    first = next(iter(folders.values()))
    has_tags = {} if "" in folders else saved_with_tags(first.path.parent)
    return tables_by_variable(source, list(folders), has_tags, first.columns[0])


def saved_with_tags(study: Path) -> dict[str, bool]:
    """Whether each of a folder's variables has tags."""
    return {name: with_saved(KnownLabels(), subfolder(study, name)).has_tags for name in saved_variables(study)}


def tables_by_variable(
    source: InputTable,
    names: list[str],
    has_tags: Mapping[str, bool],
    trained: Mapping[str, list[str]],
    needs_all: bool = False,
) -> dict[str, InputTable]:
    """The file is parsed once. ``has_tags`` is for all of a study's variables, and ``trained`` has its columns."""
    if names == [""] or (source.labels and len(names) == 1):
        return {names[0]: source}
    if source.labels:
        raise ValueError("Each variable's labels are in the column of its name. --label-column needs --variable.")
    text = wanted_columns(source.text or [], [], labelled=False, trained=trained)
    source.file.wanted = [*text, [*names, "variable"]]
    table = annotated_rows(source.file.whole(), names, ())
    tables = {}
    for name, (rows, column) in coded_rows(table, names, needs_all).items():
        others = {own for other in names for own in matching(rows.columns, [other])} - {column}
        separator = source.separator if has_tags[name] or len(names) == 1 else None
        tables[name] = source.changed(
            labels=[column],
            separator=separator,
            rows=rows.drop(columns=list(others)),
            unread=_unread(source, rows, has_tags, column) if has_tags[name] else (),
        )
    return tables


def _unread(source: InputTable, rows: pd.DataFrame, has_tags: Mapping[str, bool], column: str) -> set[int]:
    numbers, is_sure = unread_rows(rows, has_tags)
    if numbers and not is_sure and source.untagged == "learn":
        raise ValueError(
            f"{len(numbers)} rows are blank for every variable; the first is row {min(numbers)}. Delete those that "
            f"nobody has read. In the others, write [] under {column!r} to say that no tag applies."
        )
    return numbers if is_sure else set()
