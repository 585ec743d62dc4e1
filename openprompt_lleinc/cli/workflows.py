"""What ``demo``, ``evaluate``, ``audit`` and ``distil`` do. Each checks its files before it loads torch."""

from pathlib import Path

import pandas as pd
import typer

from ..files import check_new_folder
from ..messages import about, note
from ..persistence.index import INDEX
from ..tables.outputs import claim_page, claim_table
from ..tables.table_file import TableFile
from ..tables.values import joined, shown
from ..tables.writing import by_variable, write_figures, write_table
from . import report
from .console import show_heading, show_table, tell
from .inputs import InputTable, SavedFolder
from .pages import page_of
from .variables import labelled_tables, one_folder, variable_folders

_DATA = Path(__file__).parent.parent / "data"


def demo(model: str) -> None:
    from .project import Project

    train, test = (TableFile(_DATA / f"tickets_{split}.csv").whole() for split in ("train", "test"))
    tell(f"Learning from {len(train)} model-written support tickets, with {model}.")
    classifier = Project(model).fit(train["text"], train["label"])
    answers = classifier.explain(test["text"], top=1)
    show_table(
        ["New ticket", "Prediction", "Confidence", "The example that counted most"],
        ([answer.text, answer.prediction, f"{answer.confidence:.0%}", answer.examples[0].text] for answer in answers),
    )
    right = sum(answer.prediction == label for answer, label in zip(answers, test["label"]))
    typer.echo(f"\n{right} of {len(test)} right. For your own table: lleinc fit TABLE.csv --out FOLDER")


def evaluate(
    folder: SavedFolder,
    source: InputTable,
    out_path: Path | None,
    html: Path | None,
    explain: bool,
    verbatim: bool,
    force: bool,
) -> None:
    if explain and not html:
        raise ValueError("--explain adds examples to the page, so it needs --html.")
    folders = variable_folders(folder)
    quoted = [own.path / INDEX for own in folders.values() if explain]
    page = claim_page(html, "evaluate", [source.path, *quoted], force)
    out = claim_table(out_path, "evaluate", [source.path], force)
    tables = {}
    for name, table in labelled_tables(source, folders).items():
        with about(name):
            tables[name] = table.examples(folders[name])
    classifiers = {name: folders[name].load_for(examples.labels) for name, examples in tables.items()}
    from ..featurizers.base import sharing_features

    results = {}
    with sharing_features():
        for name, examples in tables.items():
            with about(name):
                classifier = classifiers[name].remember_sources(examples.selections)
                results[name] = classifier.evaluate(examples.texts, examples.labels, examples.coders)
    try:
        for name, result in results.items():
            show_heading(name)
            report.show(result)
        typer.echo(report.ASSUMPTION)
    finally:  # Neither a closed pipe nor a page that cannot be written should cost the other results.
        if out:
            write_figures(by_variable({name: own.table() for name, own in results.items()}), out, verbatim, source.file)
        if page:
            parts = {
                name: report.part(own, classifiers[name].learning_curve(), explain) for name, own in results.items()
            }
            page.write_text(page_of(f"Evaluation on {source.path.name}", "report.html", parts))
    for path in filter(None, [out and out.path, html]):
        tell(f"Wrote {path}.")


def audit(folder: SavedFolder, top: int | None, out_path: Path | None, verbatim: bool, force: bool) -> None:
    folders = variable_folders(folder)
    out = claim_table(out_path, "audit", [own.path / INDEX for own in folders.values()], force)
    classifiers = {name: own.load() for name, own in folders.items()}
    auditable = {name: classifier for name, classifier in classifiers.items() if classifier.can_audit}
    tables = {}
    for name, classifier in classifiers.items():
        with about(name):
            if auditable and name not in auditable:
                note("There are too few examples to audit.")
                continue
            table = classifier.audit()
        tables[name] = table.assign(text=pd.Series(map(joined, table["text"]), table.index, object))
    if out:
        write_table([by_variable(tables).round(4)], out, verbatim)
    for name, table in tables.items():
        show_heading(name)
        _show_suspects(table, top)


def _show_suspects(table: pd.DataFrame, top: int | None) -> None:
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


def distil(
    folder: SavedFolder, source: InputTable, out: Path, student: str | None, onnx: bool, cache: Path | None
) -> None:
    folder = one_folder(folder, "A student")
    check_new_folder(out)
    table = source.file_for(folder.columns[0]).whole()
    texts = [text for text in source.columns(table, False, folder).texts(table) if text is not None]
    skipped = len(table) - len(texts)
    if skipped:
        note(f"{skipped} rows have no text, and were skipped.")
    result = folder.load().set_params(cache=cache).distil(texts, out, student=student, onnx=onnx)
    typer.echo(result)
    rows = ([name, figures.texts, figures.percentage] for name, figures in result.by_class.items())
    show_table(["Class", "Texts tested", "Agreement"], rows)
    typer.echo(f"Saved to {out}.")
