"""A command's folder and table, by variable. A folder of one plain classifier has one variable, without a name."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ..messages import listed, refuse_unknown
from ..persistence.variables import saved_variables, subfolder
from ..tables.columns import wanted_columns
from ..tables.exports import annotated_rows
from ..tables.labels import KnownLabels
from ..tables.names import matching
from ..tables.variables import coded_rows
from .inputs import InputTable, SavedFolder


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
    known = {name: folder.labels for name, folder in folders.items()}
    return tables_by_variable(source, known, next(iter(folders.values())).columns[0])


def tables_by_variable(
    source: InputTable, known: Mapping[str, KnownLabels], trained: Mapping[str, list[str]], needs_all: bool = False
) -> dict[str, InputTable]:
    """The file is parsed once. ``trained`` has the columns that a classifier remembers."""
    names = list(known)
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
        separator = source.separator if known[name].has_tags or len(names) == 1 else None
        tables[name] = source.changed(labels=[column], separator=separator, rows=rows.drop(columns=list(others)))
    return tables
