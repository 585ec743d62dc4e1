"""``lleinc suggest``: rows to label in a spreadsheet."""

from pathlib import Path

import pandas as pd

from ..messages import note
from ..tables.coding_sheet import coding_sheet
from ..tables.names import columns_called, name_key
from ..tables.outputs import claim_table
from ..tables.selection import DRAWN_FROM, Selection, marked, selection_columns, selections_in
from ..tables.values import Text, joined
from ..tables.writing import write_table
from .console import show_table, tell
from .inputs import InputTable, SavedFolder
from .sampling import Draw, Order, unknown_positions
from .variables import one_folder, variable_folders


def suggest(
    folder: SavedFolder,
    source: InputTable,
    count: int,
    order: Order,
    earlier: InputTable | None,
    shows_answers: bool,
    out_path: Path | None,
    verbatim: bool,
    force: bool,
) -> None:
    """``earlier`` is a random sample to extend."""
    if earlier and not (order.is_random and out_path):
        raise ValueError("--extend adds rows to a random sample, so it needs --random, and --out for the larger one.")
    folders = variable_folders(folder)
    if order.is_rest or not order.is_random:
        one_folder(folder, "Any choice of rows but --random from all of them")
    folder = next(iter(folders.values()))
    folder.check_class(order.find)
    table = source.file_for(folder.columns[0]).whole(any_number=True)
    columns = source.columns(table, False, folder)
    out = claim_table(out_path, "suggest", [source.path, *([earlier.path] if earlier else [])], force)
    texts = columns.texts(table)
    if order.is_random:
        earlier_rows = earlier.file_for(folder.columns[0]).whole() if earlier else table.iloc[:0]
        draw = _draw(folder, texts, order, earlier, earlier_rows)
        positions = draw.still_to_draw(max(count, draw.reach))
        if not positions:
            raise ValueError(f"{source.path} has no {'further ' if earlier else ''}row to draw for --count {count}.")
        selections = draw.selections
        drawn = marked(table.iloc[positions], [selections[position] for position in positions])
        if not shows_answers:
            drawn = _without_answers(folder, drawn, columns.llm, [texts[position] for position in positions])
        label_columns = folder.columns[0]["label"] or _further_label_columns(folder)
        classes = [name for own in folders.values() for name in own.labels.classes]
        named = [name for name in folders if name]
        rows = coding_sheet(drawn, columns.names["text"], named or label_columns, classes, shows_answers)
        if earlier:
            earlier_rows = earlier_rows.rename(columns=dict.fromkeys(selection_columns(earlier_rows), DRAWN_FROM))
            earlier_rows[DRAWN_FROM] = [str(draw.selection(place)) for place in draw.places]
            rows = pd.concat([earlier_rows, rows], ignore_index=True)
            tell(f"{len(positions)} rows to label follow the {len(earlier_rows)} of {earlier.path}.")
        else:
            _note_labelled(folder, [texts[position] for position in positions])
    else:
        positions = _chosen(folder, texts, count, order)
        rows = marked(table.iloc[positions], [Selection(order.kind)] * len(positions))
        if _further_label_columns(folder):
            rows = _without_answers(folder, rows, columns.llm, [texts[position] for position in positions])
            rows = rows.assign(**{name: None for name in _further_label_columns(folder) if name not in rows.columns})
        rows = rows.assign(**{name: None for name in folders if name and not columns_called(rows, name)})
    if out:
        write_table([rows], out, verbatim, like=source.file)
    show_table(["Row", "Text"], ([table.index[position], joined(texts[position] or "")] for position in positions))
    if out:
        tell(f"Wrote {out.path}. Give each of its rows a label, and keep the column {DRAWN_FROM!r} as it is.")


def _further_label_columns(folder: SavedFolder) -> list[str]:
    """If the large model's answers are under ``label``, people's labels there would be taken for those."""
    if name_key(folder.llm_column or "") != "label":
        return []
    return folder.columns[0]["label"] or ["category"]


def _without_answers(
    folder: SavedFolder, rows: pd.DataFrame, llm_column: str | None, texts: list[Text | None]
) -> pd.DataFrame:
    if not llm_column:
        return rows
    folder.remember_hidden_answers(texts)
    note(f"The sample leaves out {llm_column!r}, so that no coder is swayed. The classifier remembers it.")
    return rows.drop(columns=[llm_column], errors="ignore")


def _note_labelled(folder: SavedFolder, texts: list[Text | None]) -> None:
    labelled = len(texts) - len(unknown_positions(texts, folder.examples))
    if 2 * labelled > len(texts):
        note(
            f"{labelled} of these {len(texts)} rows are examples already, since a table always has the same random "
            "order. For further rows, name your earlier sample as --extend, with a larger --count."
        )


def _draw(
    folder: SavedFolder, texts: list[Text | None], order: Order, earlier: InputTable | None, rows: pd.DataFrame
) -> Draw:
    if earlier is None:
        return Draw(texts, order.kind, folder.examples)
    sampled = earlier.columns(rows, False, folder).texts(rows)
    return Draw.going_on(texts, order.kind, folder.examples, selections_in(rows), sampled, earlier.path)


def _chosen(folder: SavedFolder, texts: list[Text | None], count: int, order: Order) -> list[int]:
    classifier = folder.load()
    offered = unknown_positions(texts, classifier.examples)
    chosen = classifier.suggest([texts[position] for position in offered], count, order.find)
    folder.remember_suggested(chosen)
    if order.find is not None:
        tell(str(classifier.search_progress(order.find)))
    return [texts.index(text) for text in chosen]
