"""``lleinc predict``: a table streamed through a classifier, in one process or several."""

import warnings
from collections.abc import Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd
from tqdm.auto import tqdm

from ..distributed import is_helper
from ..messages import Shortened, note, note_shortened
from ..tables.values import UNSURE, Text, joined
from ..tables.writing import write_table
from .console import sharing, tell
from .inputs import InputTable, SavedFolder


def predict(
    folder: SavedFolder, source: InputTable, out: Path | None, explain: bool, verbatim: bool, force: bool
) -> None:
    folder.check_output(out, source.path, ["prediction", "confidence"], force)
    if not is_helper():
        first = next(tables := source.file.chunks())
        columns = source.columns(first, False, folder)
    work = partial(_answers, folder.load().set_params(progress=False), explain)
    rows = empty = shortened = 0

    def frames() -> Iterator[pd.DataFrame]:
        nonlocal rows, empty, shortened
        names = {name: _free_name(name, first) for name in work([])[0]}
        for table in chain([first], tables):
            texts = columns.texts(table)
            parts = share([text for text in texts if text is not None])
            for name, free_name in names.items():
                if free_name in table.columns:
                    raise ValueError(f"A later row has its own {free_name!r}. Rename that key.")
                values = (value for answers, _ in parts for value in answers[name])
                cells = [None if text is None else next(values) for text in texts]
                table[free_name] = pd.Series(cells, index=table.index, dtype=object)
            empty, shortened = empty + texts.count(None), shortened + sum(count for _, count in parts)
            rows += len(table)
            bar.update(len(table))
            yield table

    with sharing(work) as share, tqdm(desc="predicting", unit=" rows", delay=1, disable=out is None) as bar:
        write_table(frames(), out, verbatim, like=source.file)
    note_shortened(shortened, rows)
    if empty:
        note(f"{empty} rows have no text, and so no prediction.")
    if out:
        tell(f"Wrote {rows} rows to {out}.")


def _answers(classifier: Any, explain: bool, texts: list[Text]) -> tuple[dict[str, list[Any]], int]:
    """The new columns, and how many texts were shortened."""
    with warnings.catch_warnings(record=True) as notes:
        warnings.simplefilter("always", Shortened)
        predictions = classifier.classify(texts, explain)
    columns = {
        "prediction": [UNSURE if each.unsure else each.label for each in predictions],
        "confidence": [round(each.confidence, 4) for each in predictions],
    }
    if explain:
        # A class that has no example is known by its words alone.
        examples = [next(iter(each.explanation.examples), None) for each in predictions]
        columns["example"] = [example and joined(example.text) for example in examples]
        columns["example_share"] = [example and round(example.share, 4) for example in examples]
        if classifier.early and classifier.snapshot_.early_stages:
            columns["early"] = [each.early for each in predictions]
        if classifier.snapshot_.guessed:
            columns["example_guessed"] = [example and example.guessed for example in examples]
    return columns, sum(each.message.args[0] for each in notes if isinstance(each.message, Shortened))


def _free_name(name: str, table: pd.DataFrame) -> str:
    free, number = name, 1
    while free in table.columns:
        number += 1
        free = f"{name}_{number}"
    if free != name:
        note(f"The input has a column {name!r}, so the new one is {free!r}.")
    return free
