"""``lleinc predict``: a table streamed through a classifier, in one process or several."""

import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from tqdm.auto import tqdm

from ..classifier import PromptClassifier
from ..distributed import Share
from ..messages import Shortened, note, note_shortened
from ..tables.overwriting import check_output
from ..tables.values import Text, joined
from ..tables.writing import write_table
from .console import sharing, tell
from .workflows import Source


def predict(
    classifier: PromptClassifier, source: Source, out: Path | None, explain: bool, verbatim: bool, force: bool
) -> None:
    check_output(out, source.path, classifier._saved.columns["label"], ["prediction", "confidence"], force)
    classifier.progress = False
    with sharing(partial(_counted_answers, classifier, explain)) as share:
        _stream(classifier, share, source, out, explain, verbatim)


def _stream(
    classifier: PromptClassifier, share: Share, source: Source, out: Path | None, explain: bool, verbatim: bool
) -> None:
    file = source.file()
    empty = shortened = 0

    def frames() -> Iterator[pd.DataFrame]:
        nonlocal empty, shortened
        columns = None
        names: dict[str, str] = {}
        none = _answers(classifier, [], explain)
        for table in file.chunks():
            columns = columns or source.columns(table, False, classifier)
            texts, answers = columns.texts(table), none
            for part, count in share([text for text in texts if text is not None]):
                answers, shortened = {name: values + part[name] for name, values in answers.items()}, shortened + count
            names = names or {name: _free_name(name, table) for name in answers}
            for name, values in answers.items():
                if names[name] in table.columns:
                    raise ValueError(f"A later row has its own {names[name]!r}. Rename that key.")
                remaining = iter(values)
                cells = [None if text is None else next(remaining) for text in texts]
                table[names[name]] = pd.Series(cells, index=table.index, dtype=object)
            empty += texts.count(None)
            bar.update(len(table))
            yield table

    with tqdm(desc="predicting", unit=" rows", delay=1, disable=out is None) as bar:
        write_table(frames(), out, verbatim, like=file)
    note_shortened(shortened, bar.n)
    if empty:
        note(f"{empty} rows have no text, and so no prediction.")
    if out:
        tell(f"Wrote {bar.n} rows to {out}.")


def _counted_answers(classifier: PromptClassifier, explain: bool, texts: list[Text]) -> tuple[dict[str, Any], int]:
    """The answers, and how many texts were shortened."""
    with warnings.catch_warnings(record=True) as notes:
        warnings.simplefilter("always", Shortened)
        answers = _answers(classifier, texts, explain)
    return answers, sum(each.message.args[0] for each in notes if isinstance(each.message, Shortened))


def _answers(classifier: PromptClassifier, texts: list[Text], explain: bool) -> dict[str, list[Any]]:
    reasons: dict[str, list[Any]] = {}
    if explain:
        explanations = classifier.explain(texts, top=1)
        labels, confidences = [each.prediction for each in explanations], [each.confidence for each in explanations]
        reasons = {
            "example": [joined(each.examples[0].text) for each in explanations],
            "example_share": [round(each.examples[0].share, 4) for each in explanations],
        }
        if classifier._early_stages and classifier.early:
            reasons["early"] = [each.early for each in explanations]
        if classifier._fitted.guessed:
            reasons["example_guessed"] = [each.examples[0].guessed for each in explanations]
    else:
        probabilities = classifier.predict_proba(texts)
        labels = classifier.classes_[probabilities.argmax(axis=1)].tolist()
        confidences = probabilities.max(axis=1).tolist()
    answers = classifier._with_threshold(labels, confidences).tolist()
    return {"prediction": answers, "confidence": [round(value, 4) for value in confidences], **reasons}


def _free_name(name: str, table: pd.DataFrame) -> str:
    free, number = name, 1
    while free in table.columns:
        number += 1
        free = f"{name}_{number}"
    if free != name:
        note(f"The input has a column {name!r}, so the new one is {free!r}.")
    return free
