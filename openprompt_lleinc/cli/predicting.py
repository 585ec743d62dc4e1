"""``lleinc predict``: a table streamed through a classifier, in one process or several."""

import warnings
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd
from tqdm.auto import tqdm

from ..distributed import is_helper
from ..messages import Note, Shortened, Unfamiliar, note, note_shortened
from ..tables.values import UNSURE, Text, joined
from ..tables.writing import needs_decimal_commas, write_table
from .console import sharing, tell
from .inputs import InputTable, SavedFolder

_FIGURES = ("confidence", "novelty", "example_share")


def predict(
    folder: SavedFolder,
    source: InputTable,
    out: Path | None,
    explain: bool,
    probabilities: bool,
    verbatim: bool,
    force: bool,
) -> None:
    folder.check_output(out, source.path, ["prediction", "confidence"], force)
    if not is_helper():
        first = next(tables := source.file.chunks())
        columns = source.columns(first, False, folder)
    classifier = folder.load().set_params(progress=False)
    work = partial(_answers, classifier, explain, probabilities)
    counts = Counter[str]()
    has_decimal_commas = needs_decimal_commas(out, source.file) and not verbatim

    def frames() -> Iterator[pd.DataFrame]:
        names = {name: _free_name(name, first) for name in work([])[0]}
        for table in chain([first], tables):
            texts = columns.texts(table)
            parts = share([text for text in texts if text is not None])
            for name, free_name in names.items():
                if free_name in table.columns:
                    raise ValueError(f"A later row has its own {free_name!r}. Rename that key.")
                values = (value for answers, _ in parts for value in answers[name])
                cells = [None if text is None else next(values) for text in texts]
                if has_decimal_commas and (name in _FIGURES or name.startswith("p(")):
                    cells = [cell if cell is None else str(cell).replace(".", ",") for cell in cells]
                table[free_name] = pd.Series(cells, index=table.index, dtype=object)
            counts.update(sum((own for _, own in parts), Counter(empty=texts.count(None), rows=len(table))))
            bar.update(len(table))
            yield table

    with sharing(work) as share, tqdm(desc="predicting", unit=" rows", delay=1, disable=out is None) as bar:
        write_table(frames(), out, verbatim, like=source.file)
    from ..classifier.unfamiliar import note_unfamiliar

    note_shortened(counts["shortened"], counts["rows"])
    if classifier.max_novelty is None:
        note_unfamiliar(counts["unfamiliar"], counts["rows"] - counts["empty"])
    if counts["empty"]:
        note(f"{counts['empty']} rows have no text, and so no prediction.")
    if out:
        tell(f"Wrote {counts['rows']} rows to {out}.")


def _answers(
    classifier: Any, explain: bool, probabilities: bool, texts: list[Text]
) -> tuple[dict[str, list[Any]], Counter[str]]:
    """The new columns, and the counts for the notes that are given once for the whole table."""
    from ..classifier.unfamiliar import HIGH_NOVELTY

    with warnings.catch_warnings(record=True) as notes:
        warnings.simplefilter("always", Note)
        predictions = classifier.classify(texts, explain)
    counts = Counter(unfamiliar=sum(each.novelty > HIGH_NOVELTY for each in predictions))
    for message in (each.message for each in notes if isinstance(each.message, Note)):
        if isinstance(message, Shortened):
            counts["shortened"] += message.args[0]
        elif not isinstance(message, Unfamiliar):
            note(message)
    summary = classifier.summary()
    separator = summary.separator
    labels = [separator.join(map(str, each.label)) if separator else each.label for each in predictions]
    columns = {
        "prediction": [UNSURE if each.unsure else label for each, label in zip(predictions, labels)],
        "confidence": [round(each.confidence, 4) for each in predictions],
    }
    if classifier.max_novelty is not None:
        columns["novelty"] = [round(each.novelty, 4) for each in predictions]
    if probabilities:
        for label in summary.classes:
            columns[f"p({label})"] = [round(each.probabilities[label], 4) for each in predictions]
    if explain:
        # A class that has no example is known by its words alone.
        examples = [next(iter(each.explanation.examples), None) for each in predictions]
        columns["example"] = [example and joined(example.text) for example in examples]
        columns["example_share"] = [example and round(example.share, 4) for example in examples]
        if classifier.early and summary.has_early_stages:
            columns["early"] = [each.early for each in predictions]
        if summary.guessed:
            columns["example_guessed"] = [example and example.guessed for example in examples]
        if summary.reads_windows:
            columns["passage"] = [each.explanation.passage for each in predictions]
    return columns, counts


def _free_name(name: str, table: pd.DataFrame) -> str:
    free, number = name, 1
    while free in table.columns:
        number += 1
        free = f"{name}_{number}"
    if free != name:
        note(f"The input has a column {name!r}, so the new one is {free!r}.")
    return free
