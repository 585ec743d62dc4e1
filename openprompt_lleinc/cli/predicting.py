"""``lleinc predict``: a table streamed through a classifier, in one process or several."""

from collections.abc import Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import pandas as pd
from tqdm.auto import tqdm

from ..distributed import is_helper
from ..messages import note
from ..tables.values import UNSURE, Text, joined, labels_in
from ..tables.writing import needs_decimal_commas, write_table
from .console import sharing, tell
from .inputs import InputTable, SavedFolder

if TYPE_CHECKING:
    from ..classifier.estimator import PromptClassifier
    from ..classifier.predictions import Prediction
    from ..classifier.tally import Tally

_FIGURES = ("confidence", "novelty", "example_share")
NewColumns = dict[str, list[object]]


class _Answered(NamedTuple):
    columns: NewColumns
    tally: "Tally"


def predict(
    folder: SavedFolder,
    source: InputTable,
    out: Path | None,
    explain: bool,
    probabilities: bool,
    verbatim: bool,
    force: bool,
) -> None:
    if not is_helper():
        tables = source.file.chunks()
        first = next(tables)
        columns = source.columns(first, False, folder)
        folder.check_output(out, "predict", [source.path], force)
    classifier = folder.load().set_params(progress=False)
    from ..classifier.tally import Tally

    work = partial(_answered, classifier, explain, probabilities)
    tally = Tally()
    rows = 0
    has_decimal_commas = needs_decimal_commas(out, source.file) and not verbatim

    def frames() -> Iterator[pd.DataFrame]:
        nonlocal rows
        names = {name: _free_name(name, first) for name in work([]).columns}
        for table in chain([first], tables):
            texts = columns.texts(table)
            parts = share([text for text in texts if text is not None])
            for name, free_name in names.items():
                if free_name in table.columns:
                    raise ValueError(f"A later row has its own {free_name!r}. Rename that key.")
                values = (value for part in parts for value in part.columns[name])
                cells = [None if text is None else next(values) for text in texts]
                if has_decimal_commas and (name in _FIGURES or name.startswith("p(")):
                    cells = [cell if cell is None else str(cell).replace(".", ",") for cell in cells]
                table[free_name] = pd.Series(cells, index=table.index, dtype=object)
            for part in parts:
                tally.add(part.tally)
            rows += len(table)
            bar.update(len(table))
            yield table

    with sharing(work) as share, tqdm(desc="predicting", unit=" rows", delay=1, disable=out is None) as bar:
        write_table(frames(), out, verbatim, like=source.file, by="predict")
    tally.note(classifier.max_novelty)
    if rows > tally.texts:
        note(f"{rows - tally.texts} rows have no text, and so no prediction.")
    if out:
        tell(f"Wrote {rows} rows to {out}.")


def _answered(classifier: "PromptClassifier", explain: bool, probabilities: bool, texts: list[Text]) -> _Answered:
    predictions, tally = classifier.classify_part(texts, explain)
    summary = classifier.summary()
    columns: NewColumns = {
        "prediction": [_answer(prediction, summary.separator) for prediction in predictions],
        "confidence": [round(prediction.confidence, 4) for prediction in predictions],
    }
    if classifier.max_novelty is not None:
        columns["novelty"] = [round(prediction.novelty, 4) for prediction in predictions]
    if probabilities:
        for label in summary.classes:
            columns[f"p({label})"] = [round(prediction.probabilities[label], 4) for prediction in predictions]
    if explain:
        explanations = [prediction.explanation for prediction in predictions if prediction.explanation]
        # A class that has no example is known by its words alone.
        examples = [next(iter(explanation.examples), None) for explanation in explanations]
        columns["example"] = [example and joined(example.text) for example in examples]
        columns["example_share"] = [example and round(example.share, 4) for example in examples]
        if classifier.early and summary.has_early_stages:
            columns["early"] = [prediction.early for prediction in predictions]
        if summary.guessed:
            columns["example_guessed"] = [example and example.guessed for example in examples]
        if summary.reads_windows:
            columns["passage"] = [explanation.passage for explanation in explanations]
    return _Answered(columns, tally)


def _answer(prediction: "Prediction", separator: str | None) -> object:
    if prediction.unsure:
        return UNSURE
    return separator.join(map(str, labels_in(prediction.label))) if separator else prediction.label


def _free_name(name: str, table: pd.DataFrame) -> str:
    free = name
    number = 1
    while free in table.columns:
        number += 1
        free = f"{name}_{number}"
    if free != name:
        note(f"The input has a column {name!r}, so the new one is {free!r}.")
    return free
