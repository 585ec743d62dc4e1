"""``lleinc count``: each class's share of a table, by a labelled random sample of its rows."""

import shlex
from collections.abc import Hashable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import typer

from ..files import write_text
from ..messages import listed, note, printable, refuse_unknown
from ..tables.columns import DRAWN_FROM
from ..tables.examples import labelled_rows
from ..tables.values import Answer, Text, is_missing, number_key, text_key
from ..tables.writing import needs_decimal_commas, unescaped, write_table
from . import sampling
from .console import show_table, tell
from .inputs import InputTable, SavedFolder
from .pages import check_page_name, percent, render

_FIGURES = ["share", "low", "high"]
_LEAST_SHARE = 0.001  # A class's share in --class-mix must be above 0 and below 1.


class _Rows(NamedTuple):
    """Texts, and their cells in the column of groups if there is one."""

    texts: list[Text]
    groups: list[Hashable] | None


def count(
    folder: SavedFolder,
    source: InputTable,
    sample_source: InputTable,
    by: str | None,
    out: Path | None,
    html: Path | None,
    verbatim: bool,
    force: bool,
) -> None:
    check_page_name(html)
    folder.check_output(out, "count", [source.path, sample_source.path], force)
    population, unescaping = _population(folder, source, by)
    sample, labels, is_of_rest = _sample(folder, sample_source, by, unescaping)
    from ..classifier.inputs import like_classes
    from ..core.prevalence import labels_to_halve

    classifier = folder.load_for(labels)
    classes = classifier.summary().classes
    # An example that came from a CSV file which a command wrote may have an escape, and must still be recognised.
    escaped_examples = (text for text in classifier.summary().examples if text_key(text) in unescaping)
    as_example = {unescaping[text_key(text)]: text for text in escaped_examples}
    table = classifier.count(
        [as_example.get(text, text) for text in population.texts],
        [as_example.get(text, text) for text in sample.texts],
        like_classes(labels, classes),
        by=population.groups,
        sample_by=sample.groups,
        rest=is_of_rest,
    ).reset_index()

    remarks = [f"These are the shares of {len(population.texts)} rows, by a sample of {len(sample.texts)}."]
    if is_of_rest:
        remarks.append(
            "The sample is of the rows that were not examples. 'At most' is a 95% bound on those not yet found."
        )
    else:
        further = labels_to_halve(len(sample.texts), len(population.texts))
        if further:
            remarks.append(f"About {further} more labels would halve the intervals.")
    if by is None:
        remarks.append(f"To classify texts like these, pass: {_class_mix(table[table.label.isin(classes)])}")
    else:
        _note_thin_groups(table)

    header, rows = _shown(table, by)
    try:
        show_table(header, rows)
        typer.echo(printable("\n".join(remarks)))
    finally:  # A closed pipe should not cost the files.
        if out:
            _write(table, by, out, source, verbatim)
        if html:
            records = table.to_dict("records")
            page = render(
                "count.html", title=source.path.name, by=by, records=records, header=header, rows=rows, remarks=remarks
            )
            write_text(html, page)
            tell(f"Wrote {html}.")


def _population(folder: SavedFolder, source: InputTable, by: str | None) -> tuple[_Rows, dict[tuple[str, ...], Text]]:
    """The rows that have a text, and for each text that a CSV file would escape, that text by its escaped key."""
    texts: list[Text] = []
    groups: list[Hashable] = []
    unescaping = {}
    columns = None
    empty = 0
    for table in source.file.chunks():
        columns = columns or source.columns(table, False, folder)
        if by is not None:
            refuse_unknown([by], list(table.columns), f"the columns of {source.path}")
        cells = _group_cells(table, by) or [None] * len(table)
        for text, written, group in zip(columns.texts(table), sampling.texts_as_written(table, columns), cells):
            if text is None or written is None:
                empty += 1
                continue
            texts.append(text)
            groups.append(group)
            if written != text:
                unescaping[text_key(written)] = text
    if empty:
        note(f"{empty} rows have no text, and are not counted.")
    return _Rows(texts, None if by is None else groups), unescaping


def _group_cells(table: pd.DataFrame, by: str | None) -> list[Hashable] | None:
    """As text, so that a value is the same in files of different formats."""
    if by is None or by not in table.columns:
        return None
    if list(table.columns).count(by) > 1:
        raise ValueError(f"Several columns are called {by!r}. Rename all but the one to count by.")
    return ["" if is_missing(cell) else _spelt(cell) for cell in table[by].tolist()]


def _spelt(cell: object) -> str:
    if isinstance(cell, float):
        return number_key(cell)
    return str(cell).strip().removesuffix(" 00:00:00")  # Some formats keep a date as its midnight.


def _sample(
    folder: SavedFolder, source: InputTable, by: str | None, unescaping: dict[tuple[str, ...], Text]
) -> tuple[_Rows, list[Answer], bool]:
    """The labelled rows, their labels, and whether they were drawn from the rows that were not examples."""
    table = source.file.whole()
    columns = source.columns(table, True, folder)
    # Rows without a tag are part of the truth, so skipping them is never taken over from the examples.
    if not source.untagged and columns.untagged == "skip":
        columns = replace(columns, untagged=None)
    numbers, texts, labels = labelled_rows(table, columns, folder.labels)
    if len(numbers) < len(table):
        note("The shares hold only if the rows that were left without a label are like the others.")
    groups = _group_cells(table.loc[numbers], by)
    if groups is not None:
        groups = unescaped(groups, source.file)
    sources = sampling.drawn_from(table.loc[numbers])
    if sources not in ({""}, {sampling.ALL}, {sampling.REST}):
        raise ValueError(
            f"{source.path} is not one random sample, as its column {DRAWN_FROM!r} shows. Draw one with "
            "lleinc suggest --random."
        )
    rows = _Rows([unescaping.get(text_key(text), text) for text in texts], groups)
    return rows, unescaped(labels, source.file, folder.labels.classes), sources == {sampling.REST}


def _class_mix(table: pd.DataFrame) -> str:
    shares = table.share.clip(_LEAST_SHARE, 1 - _LEAST_SHARE)
    return " ".join(f"--class-mix {shlex.quote(f'{label}={share:.3f}')}" for label, share in zip(table.label, shares))


def _note_thin_groups(table: pd.DataFrame) -> None:
    unsampled = list(map(repr, table.group[table.share.isna()].unique()))
    if unsampled:
        note(f"The sample has no row of {listed(unsampled, 5)}, so there is no share for those.")


def _shown(table: pd.DataFrame, by: str | None) -> tuple[list[str], list[list[object]]]:
    """The header and the rows of the table that people read."""
    header = ["Class", "Share", "95% interval", "Rows"]
    if "remaining" in table:
        header += ["Found", "At most"]
    rows = []
    for record in table.to_dict("records"):
        is_known = not is_missing(record["share"])
        interval = f"{percent(record['low'], 1)} to {percent(record['high'], 1)}"
        row = [
            record["label"],
            percent(record["share"], 1) if is_known else "",
            interval,
            record["rows"] if is_known else "",
        ]
        if "remaining" in table:
            row += [record["found"], f"{record['remaining']} more"]
        rows.append(row if by is None else [record["group"], *row])
    return (header if by is None else [by, *header]), rows


def _write(table: pd.DataFrame, by: str | None, out: Path, source: InputTable, verbatim: bool) -> None:
    table = table.round(4).rename(columns={"label": "class"})
    if by is not None and by not in table.columns:
        table = table.rename(columns={"group": by})
    if needs_decimal_commas(out, source.file) and not verbatim:
        table[_FIGURES] = table[_FIGURES].map(lambda share: str(share).replace(".", ","), na_action="ignore")
    write_table([table], out, verbatim, like=source.file, by="count")
    tell(f"Wrote {out}.")
