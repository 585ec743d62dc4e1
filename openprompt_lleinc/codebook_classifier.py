"""``CodebookClassifier``."""

import copy
import re
from collections.abc import Hashable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import pandas as pd
from sklearn.exceptions import NotFittedError

from .estimator import PromptClassifier
from .evaluation.counting import Population, counted
from .featurizers.base import sharing_features
from .messages import about, refuse_unknown
from .persistence.index import VARIABLES
from .persistence.variables import check_takes_variables, saved_variables, subfolder, write_variables
from .pipeline.predictions import Prediction
from .pipeline.validation import Texts, columns_of, like_classes, parse_coders, parse_groups, parse_texts, parse_weights
from .pipeline.variables import classify_together, note_tallies
from .tables.codebook import OWN_SETTINGS, Variable, check_shared_settings, load_codebook, note_uncoded, parse_codebook
from .tables.columns import Columns, remembered_codes
from .tables.examples import decoded, of_one_type
from .tables.labels import KnownLabels
from .tables.table_file import TableFile
from .tables.values import UNSURE, Label, Target, is_missing, number_key
from .tables.variables import coded_rows


class CodebookClassifier:
    """Codes each text for several variables, with an ordinary :class:`PromptClassifier` for each.

    They share their models, and whatever those compute that does not depend on the question. ``study["tone"]`` is the
    classifier of the variable ``tone``.

    Args:
        codebook: A file or a DataFrame, with a row for each class. Its columns are ``variable`` and ``label``, and any
            of ``description``, ``code``, ``question`` and ``kind``. A kind is ``nominal``, ``ordinal`` (in the order
            of the rows) or ``tags``.
        settings: Arguments of :class:`PromptClassifier` that hold for every variable, such as ``preset``.

    Attributes:
        classifiers_: Each variable's classifier, in the codebook's order.
    """

    classifiers_: dict[str, PromptClassifier]

    def __init__(self, codebook: str | Path | pd.DataFrame, **settings: Any) -> None:
        self.codebook = codebook
        self.settings = settings

    def fit(
        self, texts: Texts | None = None, labels: pd.DataFrame | None = None, unlabeled: Texts | None = None
    ) -> "CodebookClassifier":
        """Fit every variable, and return this classifier. Without ``texts``, it goes by the codebook alone.

        Args:
            texts: The examples. A text may come once for each coder.
            labels: A row for each text, and a column for each variable. A missing value means that the text is not
                coded for that variable. Tags are lists, with ``[]`` if none applies and ``None`` if they are not coded.
            unlabeled: Further texts of the same kind.

        Raises:
            ValueError: For a faulty codebook, a missing column, or as for :meth:`PromptClassifier.fit`.
        """
        if (texts is None) != (labels is None):
            raise TypeError("fit needs the texts and their labels, as in fit(texts, labels), or neither.")
        check_shared_settings(self.settings)
        variables = self._variables()
        examples = [] if texts is None else parse_texts(texts)
        further = None if unlabeled is None else parse_texts(unlabeled)
        has_tags = {name: variable.kind == "tags" for name, variable in variables.items()}
        coded = {} if labels is None else _coded(labels, len(examples), has_tags, needs_all=True)
        text_columns = columns_of(unlabeled if texts is None else texts, None)["text"]
        classifiers = {}
        with sharing_features():
            for name, variable in variables.items():
                with about(name):
                    own = coded.get(name, {})
                    targets = decoded(list(own.values()), variable.codes, KnownLabels(list(variable.descriptions)))
                    note_uncoded(targets, variable.descriptions, "The codebook")
                    classes = variable.descriptions if targets else _numbered(variable.descriptions)
                    classifier = PromptClassifier(**self.settings, **variable.settings)
                    classifier.fit([examples[row] for row in own], targets, further, classes=classes)
                classifier._columns = Columns(text_columns, None, [name], codes=variable.codes).names
                classifiers[name] = classifier
        self.classifiers_ = classifiers
        return self

    def _variables(self) -> dict[str, Variable]:
        if isinstance(self.codebook, pd.DataFrame):
            table = self.codebook.rename(columns=str).set_axis(range(len(self.codebook)))
            variables = parse_codebook(table, TableFile(Path("DataFrame")))
        else:
            variables = load_codebook(TableFile(Path(self.codebook)))
        if "" in variables:
            raise ValueError("The codebook needs a column 'variable', which says what each class belongs to.")
        return variables

    @property
    def _fitted(self) -> dict[str, PromptClassifier]:
        if "classifiers_" not in vars(self):
            raise NotFittedError("This CodebookClassifier is not fitted. Call fit(texts, labels) first.")
        return self.classifiers_

    def __getitem__(self, variable: str) -> PromptClassifier:
        refuse_unknown([variable], list(self._fitted), "the variables")
        return self._fitted[variable]

    def __iter__(self) -> Iterator[str]:
        return iter(self._fitted)

    def _labelled(self, labels: pd.DataFrame, count: int) -> dict[str, dict[int, Target]]:
        """For each variable that has any, its rows' labels as its classifier spells them."""
        found = {}
        has_tags = {name: classifier.tags for name, classifier in self._fitted.items()}
        for name, own in _coded(labels, count, has_tags).items():
            classes: list[Label] = self[name].classes_.tolist()
            with about(name):
                targets = decoded(list(own.values()), remembered_codes(self[name]._columns), KnownLabels(classes))
                found[name] = dict(zip(own, like_classes(targets, classes)))
        return found

    def add(self, texts: Texts, labels: pd.DataFrame) -> "CodebookClassifier":
        """Add examples to the variables that ``labels`` has columns for, and return this classifier.

        Raises:
            ValueError: As for :meth:`fit`. Every variable is then unchanged.
        """
        examples = parse_texts(texts)
        changed = {}
        with sharing_features():
            for name, own in self._labelled(labels, len(examples)).items():
                with about(name):
                    changed[name] = copy.copy(self[name]).add([examples[row] for row in own], list(own.values()))
        self.classifiers_ = self.classifiers_ | changed
        return self

    def classify(self, texts: Texts, explain: bool = False) -> dict[str, list[Prediction]]:
        """For each variable, what :meth:`PromptClassifier.classify` gives."""
        cascades = {name: classifier._withholding_cascade() for name, classifier in self._fitted.items()}
        predictions, tallies = classify_together(cascades, parse_texts(texts, may_be_empty=True), bool(explain))
        note_tallies(cascades, tallies)
        return predictions

    def predict(self, texts: Texts) -> pd.DataFrame:
        """A row for each text and a column for each variable, with its label, its tags or ``"unsure"``."""
        columns = {
            name: [UNSURE if prediction.unsure else prediction.label for prediction in predictions]
            for name, predictions in self.classify(texts).items()
        }
        return pd.DataFrame(columns, index=texts.index if isinstance(texts, pd.Series | pd.DataFrame) else None)

    def evaluate(self, texts: Texts, labels: pd.DataFrame, coders: Iterable[Hashable] | None = None) -> pd.DataFrame:
        """The ``table()`` of each variable's :meth:`PromptClassifier.evaluate`, with a first column ``variable``."""
        tested = parse_texts(texts)
        people = parse_coders(coders, len(tested))
        tables = {}
        with sharing_features():
            for name, own in self._labelled(labels, len(tested)).items():
                own_coders = None if people is None else [people[row] for row in own]
                with about(name):
                    evaluation = self[name].evaluate([tested[row] for row in own], list(own.values()), own_coders)
                tables[name] = evaluation.table()
        return pd.concat(tables, names=["variable"]).reset_index("variable").reset_index(drop=True)

    def count(
        self,
        texts: Texts,
        sample: Texts,
        labels: pd.DataFrame,
        *,
        by: Iterable[Hashable] | None = None,
        sample_by: Iterable[Hashable] | None = None,
        weights: Iterable[float] | None = None,
        versus: Hashable | None = None,
    ) -> pd.DataFrame:
        """Each variable's :meth:`PromptClassifier.count`, under a first level of the index that names it.

        A sampled text that is not coded for a variable may have any of its classes, which widens the intervals.
        """
        all_texts = parse_texts(texts)
        drawn = parse_texts(sample)
        groups = parse_groups(by, len(all_texts))
        drawn_groups = parse_groups(sample_by, len(drawn))
        row_weights = parse_weights(weights, len(all_texts))
        counts = {}
        for name, own in self._labelled(labels, len(drawn)).items():
            rows = [*own, *(row for row in range(len(drawn)) if row not in own)]
            own_groups = drawn_groups and [drawn_groups[row] for row in rows]
            with about(name):
                population = Population(all_texts, groups, row_weights, versus)
                own_sample = [drawn[row] for row in rows]
                counts[name] = self[name]._count(
                    population, own_sample, list(own.values()), own_groups, unlabelled=len(rows) - len(own)
                )
        return pd.concat(counted(counts), names=["variable"])

    def save(self, folder: str | Path) -> None:
        """Write every variable to a subfolder, **training texts included**. Raises as :meth:`PromptClassifier.save`."""
        folder = Path(folder)
        check_takes_variables(folder)
        for name, classifier in self._fitted.items():
            classifier.save(subfolder(folder, name))
        write_variables(folder, self._fitted)

    @classmethod
    def load(cls, folder: str | Path, **placement: Any) -> "CodebookClassifier":
        """Open a folder of several variables. The other arguments are as for :meth:`PromptClassifier.load`."""
        folder = Path(folder)
        names = saved_variables(folder)
        if not names:
            raise FileNotFoundError(f"{folder} has no {VARIABLES}. For a single variable, use PromptClassifier.load.")
        classifiers = {name: PromptClassifier.load(subfolder(folder, name), **placement) for name in names}
        first, *others = (classifier.get_params() for classifier in classifiers.values())
        shared = {name: value for name, value in first.items() if all(other[name] == value for other in others)}
        study = cls(_codebook_of(classifiers), **{name: shared[name] for name in shared.keys() - OWN_SETTINGS})
        study.classifiers_ = classifiers
        return study


def _coded(
    labels: pd.DataFrame, count: int, has_tags: Mapping[str, bool], needs_all: bool = False
) -> dict[str, dict[int, Target]]:
    """For each variable that has any, its labels by their rows' positions."""
    if not isinstance(labels, pd.DataFrame):
        raise TypeError(f"labels must be a DataFrame with a column for each variable, not {type(labels).__name__}.")
    if len(labels) != count:
        raise ValueError(f"There are {count} texts but {len(labels)} rows of labels. Give one row for each text.")
    table = labels.rename(columns=str).set_axis(range(count))
    found = {}
    for name, (rows, column) in coded_rows(table, list(has_tags), needs_all).items():
        blanks = [row for row, cell in rows[column].items() if cell is not None and is_missing(cell)]
        if blanks and has_tags[name]:
            raise ValueError(
                f"{len(blanks)} rows are blank under {column!r}; the first is at position {blanks[0]}. Give [] where "
                "no tag applies, and None where nobody has coded the tags."
            )
        cells = {row: _plain(cell) for row, cell in zip(rows.index, rows[column].tolist()) if not is_missing(cell)}
        found[name] = dict(zip(cells, of_one_type(list(cells.values()))))
    return found


def _numbered(descriptions: Mapping[str, str]) -> Mapping[Any, str]:
    """A codebook's whole numbers are those of a DataFrame, and not text."""
    if all(re.fullmatch(r"0|-?[1-9][0-9]*", name) for name in descriptions):
        return {int(name): description for name, description in descriptions.items()}
    return descriptions


def _plain(cell: Any) -> Target:
    """pandas turns a column of whole numbers into floats if it has a gap."""
    if pd.api.types.is_list_like(cell):
        return list(cell)
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell


def _codebook_of(classifiers: Mapping[str, PromptClassifier]) -> pd.DataFrame:
    """The codebook that these were fitted with."""
    rows = []
    for name, classifier in classifiers.items():
        task = classifier.state_.task
        codes = {number_key(label): code for code, label in remembered_codes(classifier._columns).items()}
        kind = "tags" if task.kind.is_multilabel else "ordinal" if task.scale else "nominal"
        rows += [
            (name, task.question, kind, codes.get(number_key(label)), label, task.declared.get(label))
            for label in task.table_classes
        ]
    return pd.DataFrame(rows, columns=["variable", "question", "kind", "code", "label", "description"], dtype=object)
