"""A count as people read it, in the terminal and on a page."""

from collections.abc import Callable, Mapping
from typing import Any

import pandas as pd
import typer

from ..messages import printable
from ..tables.values import is_missing
from .console import show_heading, show_table
from .pages import percent

Shown = tuple[list[str], list[list[object]]]
"""A table's header and its rows."""


def method(is_grouped: bool, is_weighted: bool) -> list[str]:
    """What holds for every variable, with the sources to cite."""
    remarks = [
        "The method is prediction-powered inference with a fitted slope (PPI++: Angelopoulos, Duchi and Zrnic, 2023), "
        "with Wilson intervals. They are for this table's rows, and not for any population that those were drawn from."
    ]
    if is_weighted:
        remarks.append("The weights enter as a ratio estimate, and through Kish's design effect (1965).")
    if is_grouped:
        remarks += [
            "A difference has Newcombe's interval (1998), without a correction for the number of comparisons.",
            "A group with few sampled rows has a wide interval, so go by that and not by its share alone.",
        ]
    return remarks


def part(table: pd.DataFrame, by: str | None, remarks: list[str], is_weighted: bool) -> dict[str, Any]:
    """What is shown of one variable."""
    tables = [_shares(table, by, is_weighted)]
    if "mean" in table:
        tables.append(_means(table.head(1) if by is None else table.drop_duplicates("group"), by))
    bars = table.fillna({"low": 0, "high": 1}).to_dict("records")
    return {"by": by, "records": bars, "tables": tables, "remarks": remarks}


def show(parts: Mapping[str, Mapping[str, Any]], closing: list[str]) -> None:
    for name, own in parts.items():
        show_heading(name)
        for header, rows in own["tables"]:
            show_table(header, rows)
        typer.echo(printable("\n".join(own["remarks"])))
    typer.echo("\n".join(closing))


def _shares(table: pd.DataFrame, by: str | None, is_weighted: bool) -> Shown:
    header = ["Class", "Share", "95% interval", "Total weight" if is_weighted else "Rows"]
    if "remaining" in table:
        header += ["Found", "At most"]
    rows = []
    for record in table.to_dict("records"):
        row = [record["label"], *_cells(record, ["share", "low", "high"], lambda share: percent(share, 1))]
        row.append("" if is_missing(record["rows"]) else _amount(record["rows"]))
        if "remaining" in table:
            row += [record["found"], f"{record['remaining']} more"]
        if by is not None:
            row = [record["group"], *row, *_cells(record, _ends("difference"), lambda share: f"{100 * share:+.1f}")]
        rows.append(row)
    return (header if by is None else [by, *header, f"Points over {table.versus.iloc[0]}", "95% interval"]), rows


def _amount(rows: float) -> str:
    """Weights may sum to 1, or to millions."""
    return f"{rows:.0f}" if rows >= 100 else f"{rows:.3g}"


def _means(table: pd.DataFrame, by: str | None) -> Shown:
    header = ["Mean", "95% interval"]
    rows = []
    for record in table.to_dict("records"):
        row = _cells(record, _ends("mean"), "{:.2f}".format)
        if by is not None:
            row = [record["group"], *row, *_cells(record, _ends("mean_difference"), "{:+.2f}".format)]
        rows.append(row)
    return (header if by is None else [by, *header, f"Over {table.versus.iloc[0]}", "95% interval"]), rows


def _ends(name: str) -> list[str]:
    return [name, f"{name}_low", f"{name}_high"]


def _cells(record: Mapping[Any, Any], names: list[str], spelt: Callable[[float], str]) -> list[object]:
    """A figure, and its interval."""
    value, low, high = (record[name] for name in names)
    return ["" if is_missing(value) else spelt(value), "" if is_missing(low) else f"{spelt(low)} to {spelt(high)}"]
