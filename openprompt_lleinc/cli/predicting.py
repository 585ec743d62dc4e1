"""``lleinc predict``: a table streamed through a classifier, in one process or several."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
from tqdm.auto import tqdm

from .. import __version__
from ..distributed import is_helper, process_count
from ..limits import CHARACTERS
from ..messages import about, note
from ..persistence.index import INDEX
from ..persistence.locking import version_of
from ..tables.columns import Columns
from ..tables.outputs import Output, claim_table
from ..tables.table_file import format_of
from ..tables.values import UNSURE, Text, joined, labels_in, parts
from ..tables.writing import LONGEST_CELL, check_fits, needs_decimal_commas, write_table
from .console import sharing, tell
from .inputs import InputTable, SavedFolder
from .journal import Journal
from .variables import variable_folders

if TYPE_CHECKING:
    from ..pipeline.predictions import Prediction
    from .project import Project

_FIGURES = ("confidence", "expected", "novelty", "example_share", "answer_share")
NewColumns = dict[str, list[object]]
Answered = dict[str, tuple[NewColumns, dict[str, int]]]
"""For each variable, some texts' new columns, and the fields of their tally."""


def predict(
    folder: SavedFolder,
    source: InputTable,
    out_path: Path | None,
    explain: bool,
    probabilities: bool,
    verbatim: bool,
    force: bool,
) -> None:
    folders = variable_folders(folder)
    first_folder = next(iter(folders.values()))
    total = None
    if not is_helper():
        tables = source.file_for(first_folder.columns[0]).chunks()
        first = next(tables)
        columns = source.columns(first, False, first_folder)
        quoted = [own.path / INDEX for own in folders.values() if explain]
        out = claim_table(out_path, "predict", [source.path, *quoted], force)
        names, total = _checked(source, columns, out) or (list(first.columns), None)
    versions = [version_of(own.path) for own in folders.values()]
    classifiers = {name: own.load().set_params(progress=False) for name, own in folders.items()}
    first_classifier = next(iter(classifiers.values()))
    from ..pipeline.tally import Tally

    work = partial(_answered, classifiers, explain, probabilities)
    tallies = {variable: Tally() for variable in classifiers}
    rows = 0
    blank_rows = 0

    def frames(answer: Callable[[Sequence[Text]], list[Answered]]) -> Iterator[pd.DataFrame]:
        nonlocal rows, blank_rows
        free_names = _free_names(work([]), names)
        has_decimal_commas = needs_decimal_commas(out_path, source.file) and not verbatim
        for table in chain([first], tables):
            texts = columns.texts(table)
            filled = [text for text in texts if text is not None]
            answered = []
            for batch in first_classifier.batches(filled, process_count(), len(classifiers)):
                answered += answer(batch)
                bar.update(len(batch))
            if list(table.columns) != names and set(table.columns) <= set(names):
                table = table.reindex(columns=names)
            new_columns = {}
            for (variable, name), free_name in free_names.items():
                if free_name in table.columns:
                    raise ValueError(f"A later row has its own {free_name!r}. Rename that key.")
                values = (value for part in answered for value in part[variable][0][name])
                cells = [None if text is None else next(values) for text in texts]
                if has_decimal_commas and (name in _FIGURES or name.startswith("p(")):
                    cells = [cell if cell is None else str(cell).replace(".", ",") for cell in cells]
                new_columns[free_name] = pd.Series(cells, index=table.index, dtype=object)
            for part in answered:
                for variable, (_, counts) in part.items():
                    tallies[variable].add(Tally(**counts))
            rows += len(table)
            blank_rows += len(table) - len(filled)
            yield pd.concat([table, pd.DataFrame(new_columns)], axis=1)

    with (
        sharing(work) as share,
        tqdm(desc="predicting", total=total, unit=" rows", delay=1, disable=out is None) as bar,
    ):
        if out is None:
            write_table(frames(share), None, verbatim)
        else:
            if explain and format_of(out.path) == "xlsx":
                _check_examples_fit(classifiers.values())
            job = [
                __version__,
                list(folders),
                versions,
                [version_of(own.path) for own in folders.values()],  # They may have changed while they were loaded.
                folder.decision_settings,
                folder.thorough,
                folder.dtype,
                [classifier.llm_share for classifier in classifiers.values()],
                explain,
                probabilities,
            ]
            with _journal(out, job) as journal:
                write_table(frames(partial(journal.answers, work=share)), out, verbatim, like=source.file)
    for variable, tally in tallies.items():
        with about(variable):
            tally.note(classifiers[variable].max_novelty)
    if blank_rows:
        note(f"{blank_rows} rows have no text, and so no prediction.")
    if out:
        tell(f"Wrote {rows} rows to {out.path}.")


def _checked(source: InputTable, columns: Columns, out: Output | None) -> tuple[list[str], int] | None:
    """Read a file through, so that its faults show before any work. Gives all its columns, and how many texts it has.

    A pipe cannot be read twice.
    """
    if not (source.path.is_file() or source.path.is_dir()):
        return None
    names: list[str] = []
    count = 0

    def checked_tables() -> Iterable[pd.DataFrame]:
        nonlocal count
        for table in source.file.chunks():
            names[:] = table.columns  # A JSON record's new keys join those of all later chunks.
            for number, text in zip(table.index, columns.texts(table)):
                CHARACTERS.check(max(map(len, parts(text or ""))), f"Row {number}")
                count += text is not None
            yield table

    check_fits(checked_tables(), format_of(out.path) if out else "csv")
    return names, count


def _check_examples_fit(classifiers: Iterable["Project"]) -> None:
    if any(len(joined(text)) > LONGEST_CELL for classifier in classifiers for text in classifier.texts):
        raise ValueError("An example is too long for a workbook's cell. Write to .csv, or leave out --explain.")


@contextmanager
def _journal(out: Output, job: Any) -> Iterator[Journal]:
    journal = Journal(out, job)
    if journal.path.exists():
        tell(f"Going on from the answers in {journal.path}.")
    try:
        yield journal
    except BaseException:
        if journal.path.exists():
            tell(f"The finished answers are kept in {journal.path}. Run the same command again to go on from them.")
        raise
    journal.remove()
    if journal.reused:
        tell(f"{journal.reused} answers came from an earlier run.")


def _answered(classifiers: Mapping[str, "Project"], explain: bool, probabilities: bool, texts: list[Text]) -> Answered:
    from ..pipeline.variables import classify_together

    cascades = {}
    for variable, classifier in classifiers.items():
        with about(variable):
            cascades[variable] = classifier.withholding_cascade
    predictions, tallies = classify_together(cascades, texts, explain)
    return {
        variable: (_new_columns(classifier, predictions[variable], explain, probabilities), asdict(tallies[variable]))
        for variable, classifier in classifiers.items()
    }


def _new_columns(
    classifier: "Project", predictions: list["Prediction"], explain: bool, probabilities: bool
) -> NewColumns:
    columns: NewColumns = {
        "prediction": [_answer(prediction, classifier.separator) for prediction in predictions],
        "confidence": [round(prediction.confidence, 4) for prediction in predictions],
    }
    if classifier.has_scale:
        columns["expected"] = [round(prediction.expected or 0.0, 4) for prediction in predictions]
    if classifier.max_novelty is not None:
        columns["novelty"] = [round(prediction.novelty, 4) for prediction in predictions]
    if probabilities:
        for label in classifier.table_classes:
            columns[f"p({label})"] = [round(prediction.probabilities[label], 4) for prediction in predictions]
    if explain:
        explanations = [prediction.explanation for prediction in predictions if prediction.explanation]
        # A class that has no example is known by its words alone.
        examples = [next(iter(explanation.examples), None) for explanation in explanations]
        columns["example"] = [example and joined(example.text) for example in examples]
        columns["example_share"] = [example and round(example.share, 4) for example in examples]
        if classifier.llm or classifier.llm_column:
            columns["answer_share"] = [round(explanation.llm, 4) for explanation in explanations]
        if classifier.answers_early:
            columns["early"] = [prediction.early for prediction in predictions]
        if classifier.pseudo_label_count:
            columns["example_guessed"] = [example and example.guessed for example in examples]
        if classifier.reads_windows:
            columns["passage"] = [explanation.passage for explanation in explanations]
    return columns


def _answer(prediction: "Prediction", separator: str | None) -> object:
    if prediction.unsure:
        return UNSURE
    return separator.join(map(str, labels_in(prediction.label))) if separator else prediction.label


def _free_names(answered: Answered, taken: list[str]) -> dict[tuple[str, str], str]:
    """What each variable's new columns are called in the output."""
    found: dict[tuple[str, str], str] = {}
    for variable, (columns, _) in answered.items():
        for name in columns:
            found[variable, name] = _free_name(f"{variable}_{name}" if variable else name, [*taken, *found.values()])
    return found


def _free_name(name: str, taken: list[str]) -> str:
    free = name
    number = 1
    while free in taken:
        number += 1
        free = f"{name}_{number}"
    if free != name:
        note(f"The input has a column {name!r}, so the new one is {free!r}.")
    return free
