"""``lleinc count``: each class's share of a table, by a labelled random sample of its rows."""

import math
import shlex
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from ..messages import about, listed, note
from ..tables.columns import find_column
from ..tables.names import select
from ..tables.outputs import claim_page, claim_table
from ..tables.values import Text, is_missing, merge_spellings
from ..tables.writing import by_variable, has_semicolons, write_figures
from . import count_report
from .coded_samples import CodedSample, Rows, coded_sample, group_cells
from .console import tell
from .inputs import InputTable, SavedFolder
from .pages import page_of
from .variables import labelled_tables, variable_folders

_LEAST_SHARE = 0.001  # A class's share in --class-mix must be above 0 and below 1.


class Breakdown(NamedTuple):
    """The input's column of groups, the group that the others are compared with, and the column of weights."""

    by: str | None = None
    versus: str | None = None
    weight: str | None = None


def count(
    folder: SavedFolder,
    source: InputTable,
    sample_source: InputTable,
    breakdown: Breakdown,
    out_path: Path | None,
    html: Path | None,
    verbatim: bool,
    force: bool,
) -> None:
    if breakdown.versus is not None and breakdown.by is None:
        raise ValueError("--versus names one of the groups, so it needs --by.")
    sources = [source.path, sample_source.path]
    page = claim_page(html, "count", sources, force)
    out = claim_table(out_path, "count", sources, force)
    folders = variable_folders(folder)
    rows, weights, by = _population(next(iter(folders.values())), source, breakdown)
    samples = {}
    for name, table in labelled_tables(sample_source, folders).items():
        with about(name):
            samples[name] = coded_sample(folders[name], table, rows, by)
    classifiers = {name: folders[name].load_for(sample.labels) for name, sample in samples.items()}
    from ..evaluation.counting import Population, counted

    population = Population(rows.texts, rows.groups, weights, breakdown.versus)
    counts = {}
    for name, sample in samples.items():
        with about(name):
            counts[name] = classifiers[name].count_drawn(
                population, sample.rows.texts, sample.labels, sample.rows.groups, sample.is_of_rest, sample.is_verified
            )
    tables = {name: table.reset_index() for name, table in counted(counts).items()}

    parts = {}
    for name, table in tables.items():
        remarks = _remarks(samples[name], len(rows.texts), breakdown.weight)
        if by is None and weights is None:
            known = table[table.label.isin(classifiers[name].table_classes)]
            remarks.append(f"To classify texts like these, pass: {_class_mix(known, name)}")
        if by is not None:
            with about(name):
                _note_thin_groups(table, is_weighted=weights is not None)
        parts[name] = count_report.part(table, by, remarks, is_weighted=weights is not None)
    method = count_report.method(is_grouped=by is not None, is_weighted=weights is not None)
    try:
        count_report.show(parts, method)
    finally:  # A closed pipe should not cost the files.
        if out:
            write_figures(_for_file(by_variable(tables), by), out, verbatim, source.file)
        if page:
            page.write_text(page_of(f"The shares in {source.path.name}", "count.html", parts, method))
    for path in filter(None, [out and out.path, html]):
        tell(f"Wrote {path}.")


def _population(
    folder: SavedFolder, source: InputTable, breakdown: Breakdown
) -> tuple[Rows, list[float] | None, str | None]:
    """The rows that have a text, their weights, and the column of groups as the table spells it."""
    by, _, weight = breakdown
    texts: list[Text] = []
    groups: list[str] = []
    weights: list[float] = []
    columns = None
    empty = 0
    for table in source.file_for(folder.columns[0]).chunks():
        if columns is None:
            columns = source.columns(table, False, folder)
            by = None if by is None else find_column(table, by, "--by")
            weight = None if weight is None else find_column(table, weight, "--weight-column")
        found = columns.texts(table)
        table = table[[text is not None for text in found]] if found else table
        empty += len(found) - len(table)
        texts += [text for text in found if text is not None]
        groups += [] if by is None else group_cells(table, by)
        weights += [] if weight is None else _weights(table, weight, has_semicolons(source.file))
    if empty:
        note(f"{empty} rows have no text, and are not counted.")
    if weights and not any(weights):
        raise ValueError(f"Every weight under {weight!r} is 0, so there is nothing to count.")
    return Rows(texts, None if by is None else merge_spellings(groups)), weights or None, by


def _weights(table: pd.DataFrame, column: str, has_decimal_commas: bool) -> list[float]:
    weights = []
    for number, cell in select(table, [column]).iloc[:, 0].items():
        try:
            weight = float(str(cell).replace(",", ".") if has_decimal_commas else str(cell))
        except ValueError:
            weight = math.nan
        if not 0 <= weight < math.inf:
            found = "nothing" if is_missing(cell) else f"{cell!r:.40}"
            raise ValueError(
                f"Row {number} has {found} under {column!r}. A weight must be a plain number, such as 1.25. Give 0 to "
                "a row that should not count."
            )
        weights.append(weight)
    return weights


def _remarks(sample: CodedSample, rows: int, weight: str | None) -> list[str]:
    from ..evaluation.prevalence import labels_to_halve

    weighted = "" if weight is None else f", weighted by {weight!r}"
    remarks = [f"These are the shares of {rows} rows{weighted}, by a sample of {len(sample.labels)}."]
    remarks.append("The shares and the numbers of rows are estimates.")
    if not sample.is_verified:
        remarks.append("They hold if you drew it at random from all of those rows, which cannot be checked in full.")
    if sample.is_of_rest:
        remarks.append(
            "The sample was drawn from the unlabelled rows. 'At most' is how many may be left to find, 95% surely."
        )
    elif further := labels_to_halve(len(sample.labels), rows):
        remarks.append(f"About {further} more labels would halve the intervals.")
    return remarks


def _class_mix(table: pd.DataFrame, variable: str) -> str:
    flags = ["--variable", variable] if variable else []
    for label, share in zip(table.label, table.share.clip(_LEAST_SHARE, 1 - _LEAST_SHARE)):
        flags += ["--class-mix", f"{label}={share:.3f}"]
    return shlex.join(flags)


def _note_thin_groups(table: pd.DataFrame, is_weighted: bool) -> None:
    unsampled = list(map(repr, table.group[table.share.isna()].unique()))
    if unsampled:
        weighing = " with a weight above 0" if is_weighted else ""
        note(f"The sample has no row of {listed(unsampled, 5)}{weighing}, so there is no share for those.")


def _for_file(table: pd.DataFrame, by: str | None) -> pd.DataFrame:
    table = table.rename(columns={"label": "class"})
    return table.rename(columns={"group": by}) if by is not None and by not in table.columns else table
