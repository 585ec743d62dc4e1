"""Users' texts and labels, checked and put in one form."""

import math
import re
from collections.abc import Hashable, Iterable, Mapping, Sequence, Sized
from itertools import compress
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from ..head.store import Origin, Row
from ..limits import CHARACTERS, ROWS
from ..llm.answers import llm_answer_of, with_llm_answer
from ..messages import note
from ..tables.values import (
    Label,
    Text,
    cell_as_answer,
    is_missing,
    label_key,
    labels_in,
    merge_spellings,
    number_key,
    spellings,
    text_key,
)

Texts: TypeAlias = Iterable[str] | Iterable[Sequence[str]] | pd.DataFrame
"""A list, an array or a column of texts or of pairs; or two columns."""
Labels: TypeAlias = Iterable[Label] | Iterable[Iterable[Label]] | pd.DataFrame
"""A label or a list of tags for each text; or a 0/1 column for each tag."""
Classes = Iterable[Label] | Mapping[Any, str | None]
"""Names, or a map from names to descriptions."""
_BITS = {"0", "1", "0.0", "1.0", "False", "True"}
_RENUMBERED = (
    " If scikit-learn has numbered your labels, as cross_val_predict does for predict_proba, key the classes by their "
    "positions in sorted order, as in {0: 'billing: a question about a charge', 1: ...}."
)
_LISTS = list | tuple | set | np.ndarray


def _as_list(values: Any, name: str) -> list[Any]:
    if isinstance(values, str | bytes | Mapping | set) or not isinstance(values, Iterable):
        raise TypeError(f"{name} must be a list, an array or a column, not {type(values).__name__}. Put one in a list.")
    if isinstance(values, pd.DataFrame):
        values = values.to_numpy(dtype=object)
    if isinstance(values, np.ndarray) and values.shape[1:] == (1,):
        values = values[:, 0]
    return list(values)


def parse_texts(
    values: object, pairs: bool | None = None, held: int | None = None, may_be_empty: bool = False
) -> list[Text]:
    """Strings, or pairs of strings; ``pairs`` says which, or else the first decides.

    Texts that a classifier is to keep, beside the ``held`` that it has, count toward the limit on rows.
    A text that ``may_be_empty`` must still be a string.
    """
    texts: list[Text] = []
    values = _as_list(values, "texts")
    if held is not None:
        ROWS.check(held + len(values), "The training set, with any unlabelled texts,")
    for index, value in enumerate(values):
        is_pair = isinstance(value, tuple | list | np.ndarray)
        given = list(value) if is_pair else [value]
        parts = ["" if is_missing(part) else part for part in given]
        is_allowed = may_be_empty and all(isinstance(part, str) for part in given)
        if not is_allowed and all(isinstance(part, str) and not part for part in parts):
            raise ValueError(f"Text {index} is empty or missing. Remove that row, or fill it in.")
        if len(parts) != (2 if is_pair else 1) or not all(isinstance(part, str) for part in parts):
            raise ValueError(f"Text {index} is {value!r:.60}, but a text must be a string or a pair of strings.")
        CHARACTERS.check(max(map(len, parts)), f"Text {index}")
        pairs = is_pair if pairs is None else pairs
        if is_pair != pairs:
            wanted = "a pair of strings" if pairs else "a single string"
            raise ValueError(f"Text {index} must be {wanted}, like the examples.")
        text: Text = (str(parts[0]), str(parts[1])) if is_pair else str(value)
        texts.append(with_llm_answer(text, llm_answer_of(value)))
    return texts


def with_llm_answers(values: Any, column: str | None, known: Sequence[Row] = (), is_needed: bool = True) -> Any:
    """Texts that each carry their answer from this column of a DataFrame, whose other columns are the texts.

    Without the column, a text that is among the ``known`` rows has the answer that it had there.
    """
    if column is None or values is None:
        return values
    if isinstance(values, pd.DataFrame) and column in values.columns:
        texts = _as_list(values.drop(columns=column), "texts")
        texts = [tuple(text) if isinstance(text, np.ndarray) else text for text in texts]
        return [
            with_llm_answer(text, cell_as_answer(cell)) if isinstance(text, str | tuple) else text
            for text, cell in zip(texts, values[column])
        ]
    texts = parse_texts(values, may_be_empty=True)
    if all(map(llm_answer_of, texts)):
        return texts
    answers = {row.key: llm_answer_of(row.key) for row in known}
    texts = [with_llm_answer(text, llm_answer_of(text) or answers.get(text_key(text))) for text in texts]
    if is_needed and not all(map(llm_answer_of, texts)):
        raise ValueError(
            f"This classifier also takes a large model's answers. Give it a table with the texts and the column "
            f"{column!r}, which may have blanks, or name another as --llm-column."
        )
    return texts


def matrix_columns(values: object) -> list[Label]:
    """The tags of a 0/1 array or DataFrame of two columns or more. Any other labels have none."""
    if issparse(values):
        raise TypeError("The labels are a sparse matrix. Pass labels.toarray().")
    if not isinstance(values, np.ndarray | pd.DataFrame) or values.ndim != 2 or values.shape[1] < 2:
        return []
    if isinstance(values, np.ndarray) and values.dtype.kind not in "biuf":
        return []
    table = pd.DataFrame(values)
    if not table.isin([0, 1]).all(axis=None):
        raise ValueError("A table of labels must hold only 0 and 1, with a column for each tag. Or give lists of tags.")
    if len(set(map(label_key, table.columns))) < len(table.columns):
        raise ValueError("Two columns of the labels have the same name. Give each tag one column.")
    return table.columns.tolist()


def parse_targets(
    values: Any, count: int, known: Sequence[Label] = (), tags: bool | None = None, columns: Sequence[Label] = ()
) -> list[Any]:
    """Each text's label, or its tags as a tuple. ``tags`` says which, or else the first decides.

    ``columns`` name those of an array that has no names of its own.
    """
    names = matrix_columns(values)
    if names:
        if isinstance(values, np.ndarray) and columns:
            names = list(columns)
        if len(names) != values.shape[1]:
            raise ValueError(f"The labels have {values.shape[1]} columns, but there are {len(names)} tags.")
        values = [list(compress(names, row)) for row in np.asarray(values)]
    given = _as_list(values, "labels")
    for index, value in enumerate(given):
        tags = isinstance(value, _LISTS) if tags is None else tags
        if isinstance(value, _LISTS) != tags:
            wanted = "a list of tags, which may be empty" if tags else "one label and not a list"
            raise ValueError(f"Label {index} is {value!r:.60}, but it must be {wanted}.")
    if not tags:
        return parse_labels(given, count, known)
    all_tags = [tag for text_tags in given for tag in text_tags]
    is_rectangle = len(set(map(len, given))) == 1 and len(given[0]) > 1
    if is_rectangle and all(str(tag) in _BITS for tag in all_tags):
        raise ValueError("These lists look like a 0/1 matrix, but lists always hold tags. Pass numpy.array(labels).")
    owners = [index for index, text_tags in enumerate(given) for _ in text_tags]
    _check_count(given, count)
    read = iter(parse_labels(all_tags, len(owners), known, owners))
    return [tuple(sorted({next(read) for _ in text_tags})) for text_tags in given]


def _check_count(labels: Sized, count: int) -> None:
    if len(labels) != count:
        raise ValueError(f"There are {count} texts but {len(labels)} labels. Give one label for each text.")


def parse_labels(values: object, count: int, known: Sequence[Label] = (), owners: Sequence[int] = ()) -> list[Label]:
    """Plain Python labels of one type. Spellings with the same :func:`label_key` become one.

    For tags, ``owners`` has the index of each one's text, for an error to give.
    """
    labels = [value.item() if isinstance(value, np.generic) else value for value in _as_list(values, "labels")]
    _check_count(labels, count)
    for index, label in zip(owners or range(count), labels):
        if is_missing(label):
            raise ValueError(f"Label {index} is empty or missing. Remove that row, or fill it in.")
        if not isinstance(label, Label):
            raise ValueError(f"Label {index} is {label!r:.60}, but a label must be a string, a number or a boolean.")
    kinds = {"number" if type(label) in (int, float) else type(label).__name__ for label in [*known, *labels]}
    if len(kinds) > 1:
        raise ValueError(f"The labels are of several types ({', '.join(sorted(kinds))}). Use one type for all.")
    return merge_spellings(labels, known)


def like_classes(names: Sequence[Any], classes: Sequence[Label]) -> list[Any]:
    """Labels from a file or a flag, which may spell a number as text or the reverse, in the type of these classes."""
    known = spellings(classes)
    kinds = set(map(type, classes))

    def converted(name: Any) -> Any:
        if isinstance(name, list):
            return list(map(converted, name))
        key = label_key(name)
        if not key or key in known or not kinds or is_missing(name):
            return known.get(key, name)
        if kinds == {int} and re.fullmatch(r"-?\d+", number_key(name)):
            return int(number_key(name))
        if isinstance(name, str) and kinds != {str}:
            raise ValueError(
                f"The classes are such as {classes[0]!r}, so {name!r} cannot be one. Use numbers or names throughout."
            )
        return key if kinds == {str} and isinstance(name, int | float) else name

    return list(map(converted, names))


def parse_classes(values: Any, labels: Sequence[Label] = ()) -> dict[Label, str | None]:
    """Declared classes, each with its description or ``None``. A name that one of the labels spells becomes that."""
    is_map = isinstance(values, Mapping) or (isinstance(values, pd.Series) and values.index.inferred_type == "string")
    given = dict(values) if is_map else None
    names = list(given) if given is not None else _as_list([] if values is None else values, "classes")
    try:
        read = parse_labels(like_classes(names, labels), len(names), labels)
    except ValueError as error:
        are_numbered = set(map(type, labels)) == {int} and set(labels) == set(range(len(set(labels))))
        raise ValueError(f"classes cannot be used. {error}{_RENUMBERED if are_numbered else ''}") from None
    declared: dict[Label, str | None] = {}
    for name, label in zip(names, read):
        text = given[name] if given else None
        if not isinstance(text, str | None):
            raise ValueError(f"The description of the class {name!r} must be a string or None, not {text!r:.60}.")
        CHARACTERS.check(len(text or ""), f"The description of the class {name!r}")
        if declared.get(label) and text:
            raise ValueError(f"The class {label!r} is described twice. Give it one description.")
        declared[label] = (text or "").strip() or declared.get(label)
    return declared


def parse_groups(values: object, count: int) -> list[Hashable] | None:
    """A value for each text, by which they are counted apart. Missing ones form a group, whose value is empty."""
    if values is None:
        return None
    return ["" if is_missing(value) else value for value in _one_each(values, "by", count, "values to count them by")]


def _one_each(values: object, argument: str, count: int, called: str | None = None) -> list[Any]:
    found = _as_list(values, argument)
    if len(found) != count:
        raise ValueError(f"There are {count} texts but {len(found)} {called or argument}. Give one for each text.")
    return found


def parse_weights(values: object, count: int) -> list[float] | None:
    if values is None:
        return None
    weights = _one_each(values, "weights", count)
    for index, weight in enumerate(weights):
        if not (isinstance(weight, Real) and 0 <= float(weight) < math.inf):
            raise ValueError(f"Weight {index} is {weight!r:.60}, but a weight must be a number that is not negative.")
    if not any(weights):
        raise ValueError("Every weight is 0, so there is nothing to count.")
    return list(map(float, weights))


def parse_coders(values: object, count: int) -> list[str] | None:
    """Who gave each label. Spellings that differ in case or spacing are one person."""
    if values is None:
        return None
    coders = _one_each(values, "coders", count)
    for index, coder in enumerate(coders):
        if is_missing(coder):
            raise ValueError(f"Coder {index} is empty or missing. Say who gave that label.")
    return list(map(number_key, coders))


def rows_of(texts: Sequence[Text], labels: Sequence[Any] | None = None, origin: Origin = Origin.FIT) -> list[Row]:
    return [Row(text_key(text), label, text, origin) for text, label in zip(texts, labels or [None] * len(texts))]


def parse_rows(
    texts: Texts, labels: Labels, unlabeled: Texts | None, tags: bool = False, llm_column: str | None = None
) -> tuple[list[Row], list[Row]]:
    """The examples, and the unlabelled rows."""
    unlabeled = with_llm_answers(unlabeled, llm_column)
    examples = parse_texts(with_llm_answers(texts, llm_column), held=0)
    rows = rows_of(examples, parse_targets(labels, len(examples), tags=tags or None))
    pairs = len(rows[0].key) > 1 if rows else None
    return rows, rows_of(parse_texts([] if unlabeled is None else unlabeled, pairs, held=len(rows)))


def note_respelt(labels: Labels, examples: Sequence[Row]) -> None:
    """scikit-learn compares the answers with the labels as they were given, and knows nothing of merged spellings."""
    given = _as_list(labels, "labels")
    if any(isinstance(label, str) and label != row.label for label, row in zip(given, examples)):
        note(
            "scikit-learn's metrics count a merged spelling as a wrong answer. Give each label one spelling before you "
            "use them, or leave out `scoring`, so that this classifier's own `score` is used."
        )


def declared_classes(
    rows: Sequence[Row], classes: Classes | None, tag_columns: Sequence[Label] = ()
) -> dict[Label, str | None]:
    """The classes that need no example, spelt as the rows' labels are."""
    labels = [label for row in rows if row.label is not None for label in labels_in(row.label)]
    return dict.fromkeys(tag_columns) | parse_classes(classes, [*tag_columns, *labels])


def with_levels(
    declared: Mapping[Label, str | None], levels: Sequence[Label], rows: Sequence[Row]
) -> dict[Label, str | None]:
    """The declared classes, and the levels of a scale, which need no example either."""
    known = [*declared, *(label for row in rows if row.label is not None for label in labels_in(row.label))]
    return parse_classes(levels, known) | dict(declared)


def columns_of(texts: object, labels: object, llm_column: str | None = None) -> dict[str, list[str]]:
    return {"text": [name for name in _column_names(texts) if name != llm_column], "label": _column_names(labels)}


def _column_names(values: object) -> list[str]:
    """The names of pandas columns, by which the command finds them again in a later file."""
    names: list[Any] = list(values.columns) if isinstance(values, pd.DataFrame) else [getattr(values, "name", None)]
    return names if all(isinstance(name, str) for name in names) else []
