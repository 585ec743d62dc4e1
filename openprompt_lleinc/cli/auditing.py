"""``lleinc audit``: the examples whose labels are suspect."""

from functools import partial
from pathlib import Path

import pandas as pd
import typer

from ..saved.index import INDEX, reading_index
from ..tables.overwriting import Output, cell_key
from ..tables.values import joined, shown
from ..tables.writing import write_table
from .console import show_table
from .inputs import SavedFolder

_COLUMNS = ["text", "label", "label_probability", "rival", "rival_probability", "suspect"]


def audit(folder: SavedFolder, top: int | None, out: Path | None, verbatim: bool, force: bool) -> None:
    if out:
        shows_corrections = partial(_shows_corrections, folder.path, out)
        folder.check_output(out, Output(None, _COLUMNS, shows_corrections=shows_corrections), force)
    table = folder.load().audit()
    table["text"] = table["text"].map(joined)
    if out:
        write_table([table.round(4)], out, verbatim)
    typer.echo(f"{table['suspect'].sum()} of {len(table)} examples look more like another class than their own.")
    suspects = table.head(top) if top else table[table["suspect"]]
    if len(suspects):
        show_table(
            ["Label", "Likeliest other", "Text"],
            (
                [
                    f"{shown(row.label)} ({row.label_probability:.0%})",
                    f"{shown(row.rival)} ({row.rival_probability:.0%})",
                    row.text,
                ]
                for row in suspects.itertuples()
            ),
        )


def _shows_corrections(folder: Path, out: Path, audited: pd.DataFrame) -> bool:
    """After a new fit, the labels of an earlier audit differ from the examples' without anyone having edited it."""
    is_fitted_since = (folder / INDEX).stat().st_mtime >= out.stat().st_mtime
    return _has_accepted_rival(audited) or (not is_fitted_since and _contradicts_examples(folder, audited))


def _has_accepted_rival(audited: pd.DataFrame) -> bool:
    """Whether a label has been replaced by its rival. Undoubted tags are their own rival, with one probability."""
    was_different = audited["label_probability"] != audited["rival_probability"]
    is_same = audited["label"].map(cell_key) == audited["rival"].map(cell_key)
    return bool((was_different & is_same).any())


def _contradicts_examples(folder: Path, audited: pd.DataFrame) -> bool:
    with reading_index(folder) as index:
        examples = {(cell_key(joined(row["text"])), cell_key(row["label"])) for row in index["rows"]}
    texts = {text for text, _ in examples}
    rows = zip(audited["text"].map(cell_key), audited["label"].map(cell_key))
    return any(text in texts and (text, label) not in examples for text, label in rows)
