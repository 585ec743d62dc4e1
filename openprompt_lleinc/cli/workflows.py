"""What the classifier's commands do."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import typer

from ..classifier import PromptClassifier, storage
from ..classifier.evaluation import evaluate as measure
from ..files import write_text
from ..messages import note
from ..tables.columns import Columns, find_columns
from ..tables.overwriting import check_output
from ..tables.reading import TableFile
from ..tables.values import Text, joined
from ..tables.writing import write_table
from .console import show_table, tell
from .page import render

_DATA = Path(__file__).parent.parent / "data"


@dataclass
class Source:
    """A table, and what the user said about it."""

    path: Path
    encoding: str = "utf-8"
    text: str | None = None
    text_b: str | None = None
    label: str | None = None

    def file(self) -> TableFile:
        return TableFile(self.path, self.encoding)

    def columns(self, table: pd.DataFrame, labelled: bool, classifier: PromptClassifier | None = None) -> Columns:
        known: dict[str, Any] = {"trained": classifier._saved.columns, "pairs": classifier._pairs} if classifier else {}
        columns = find_columns(table, self.text, self.text_b, self.label, labelled=labelled, **known)
        tell(str(columns))
        return columns

    def examples(self, classifier: PromptClassifier | None = None) -> tuple[pd.DataFrame, pd.Series]:
        table = self.file().whole()
        columns = self.columns(table, True, classifier)
        texts, labels = columns.examples(table)
        return pd.DataFrame(texts, columns=columns.text), pd.Series(labels, name=columns.label)


def load(
    folder: Path,
    model: list[str] | None,
    device_map: str | None,
    threshold: float | None = None,
    thorough: bool = False,
) -> PromptClassifier:
    classifier = PromptClassifier.load(folder, model=model or None, device_map=device_map)
    classifier.early = classifier.early and not thorough
    return classifier if threshold is None else classifier.set_params(threshold=threshold)


def demo(model: str) -> None:
    train, test = (pd.read_csv(_DATA / f"tickets_{split}.csv") for split in ("train", "test"))
    tell(f"Learning from {len(train)} model-written support tickets, with {model}.")
    classifier = PromptClassifier(model).fit(train["text"], train["label"])
    answers = classifier.explain(test["text"], top=1)
    show_table(
        ["New ticket", "Prediction", "Confidence", "The example that counted most"],
        ([each.text, each.prediction, f"{each.confidence:.0%}", each.examples[0].text] for each in answers),
    )
    right = sum(each.prediction == label for each, label in zip(answers, test["label"]))
    typer.echo(f"\n{right} of {len(test)} right. For your own table: lleinc fit TABLE.csv --out FOLDER")


def fit(source: Source, unlabelled: Path | None, out: Path, **settings: Any) -> None:
    if out.is_file():
        raise ValueError(f"--out {out} is a file. Name a folder.")
    storage.check_replaceable(out)
    texts, labels = source.examples()
    further = _unlabelled_texts(unlabelled, list(texts.columns), source.encoding) if unlabelled else None
    try:
        earlier, _ = storage.read(out)
    except storage.NewerFormat:
        raise
    except (OSError, ValueError):
        earlier = None
    classifier = PromptClassifier(**settings)._fit(texts, labels, further, earlier)
    classifier.save(out)
    if earlier:
        kept = set(classifier._saved.corpus.texts)
        dropped = sum(text not in kept for text in earlier.corpus.texts)
        words = ", and its label words" if earlier.label_words else ""
        note(f"Replaced the classifier in {out}, dropping {dropped} texts that this table lacks{words}.")
    if guessed := len(classifier._fitted.guessed):
        tell(f"{guessed} unlabelled texts joined the examples, with guessed labels. The estimate leaves them out.")
    estimate = classifier.estimate_
    typer.echo(estimate.headline)
    show_table(
        ["Class", "Examples", "Accuracy"], ([name, own.examples, own] for name, own in estimate.by_class.items())
    )
    typer.echo(f"Saved to {out}, with {classifier._saved.setup.names}.")


def _unlabelled_texts(path: Path, names: list[str], encoding: str) -> list[Text]:
    table = TableFile(path, encoding).whole()
    try:
        columns = find_columns(table, None, None, None, labelled=False, trained={"text": names}, pairs=len(names) == 2)
    except ValueError:
        raise ValueError(
            f"The first row of --unlabeled {path} must name its texts as the training table does: {names}. Its "
            f"columns are {list(table.columns)}. For plain lines, use a .txt file."
        ) from None
    if not (texts := [text for text in columns.texts(table) if text is not None]):
        raise ValueError(f"--unlabeled {path} has no text.")
    return texts


def evaluate(classifier: PromptClassifier, source: Source, html: Path | None) -> None:
    if html and html.suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"--html {html} must end in .html.")
    result = measure(classifier, *source.examples(classifier))
    typer.echo("\n".join(f"{name}: {value}" for name, value in result.headline.items()))
    show_table(result.BY_CLASS, result.by_class)
    if html:
        write_text(html, render(result, source.path.name))
        tell(f"Wrote {html}.")


def audit(classifier: PromptClassifier, top: int | None, out: Path | None, verbatim: bool, force: bool) -> None:
    check_output(out, None, classifier._saved.columns["label"], ["rival", "suspect"], force)
    table = classifier.audit()
    table["text"] = table["text"].map(joined)
    typer.echo(f"{table['suspect'].sum()} of {len(table)} examples look more like another class than their own.")
    listed = table.head(top) if top else table[table["suspect"]]
    if len(listed):
        show_table(
            ["Label", "Likeliest other", "Text"],
            (
                [f"{row.label} ({row.label_probability:.0%})", f"{row.rival} ({row.rival_probability:.0%})", row.text]
                for row in listed.itertuples()
            ),
        )
    if out:
        write_table([table.round(4)], out, verbatim)


def suggest(
    classifier: PromptClassifier, source: Source, count: int, out: Path | None, verbatim: bool, force: bool
) -> None:
    check_output(out, source.path, classifier._saved.columns["label"], [], force)
    file = source.file()
    table = file.whole(any_number=True)
    texts = source.columns(table, False, classifier).texts(table)
    chosen = classifier.suggest([text for text in texts if text is not None], count)
    positions = [texts.index(text) for text in chosen]
    show_table(["Row", "Text"], zip(table.index[positions], map(joined, chosen)))
    if out:
        write_table([table.iloc[positions]], out, verbatim, like=file)
