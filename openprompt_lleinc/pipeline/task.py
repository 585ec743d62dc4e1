"""What a classifier is asked to do: its classes, and the texts that tell what each is. It knows no model."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Any

import torch
from torch import Tensor

from ..featurizers.base import ClassTexts, TaskDescription
from ..featurizers.language import HAN
from ..featurizers.prompt_fields import are_bare_answers, class_names
from ..head.examples import check_classes
from ..head.store import Row
from ..head.targets import NOMINAL, TAGS, Ordinal, TargetKind
from ..messages import note, refuse_unknown
from ..tables.values import Label, is_number, label_key, labels_in, number_key, spellings, well_formed
from .arguments import Arguments, GivenWords
from .scale import scale_of

Declared = Mapping[Label, str | None]


@dataclass(frozen=True)
class Task:
    """The classes, and what the user said of them.

    Attributes:
        classes: The examples' labels and the declared classes, sorted. A head's columns follow them.
        class_texts: Each class's label words and then its description. It is empty if none are used.
        declared: The classes that need no example, with their descriptions.
        tag_columns: The tags in the order of their columns, if they were given as a 0/1 matrix.
    """

    classes: list[Label]
    kind: TargetKind
    class_texts: ClassTexts
    question: str | None
    declared: Declared
    tag_columns: Sequence[Label]

    @classmethod
    def of(cls, rows: Sequence[Row], arguments: Arguments, declared: Declared, tag_columns: Sequence[Label]) -> "Task":
        classes = classes_of(rows, declared)
        class_texts = as_class_texts(_words_of(rows, classes, declared, arguments))
        question = arguments.question and well_formed(arguments.question)
        return cls(classes, kind_of(rows, classes, arguments), class_texts, question, declared, tag_columns)

    @property
    def description(self) -> TaskDescription:
        names = tuple(well_formed(str(label)) for label in self.classes)
        return TaskDescription(self.question, self.class_texts, class_names=names, has_tags=self.kind.is_multilabel)

    @property
    def scale(self) -> Ordinal | None:
        return self.kind if isinstance(self.kind, Ordinal) else None

    @cached_property
    def array_order(self) -> list[int]:
        """The classes' positions in the order of ``classes_``. That is sorted, or else that of a matrix's columns."""
        places = {label: place for place, label in enumerate(self.tag_columns)}
        return sorted(range(len(self.classes)), key=lambda index: places.get(self.classes[index], len(places)))

    @cached_property
    def table_order(self) -> list[int]:
        """The classes' positions in tables: along their scale, or as they were declared and then by their value."""
        if self.scale:
            return sorted(range(len(self.classes)), key=self.scale.places.__getitem__)
        places = {label: place for place, label in enumerate(self.declared)}

        def key(index: int) -> tuple[int, float]:
            label = self.classes[index]
            return places.get(label, len(places)), float(label) if is_number(label) else math.inf

        return sorted(range(len(self.classes)), key=key)

    @property
    def table_classes(self) -> list[Label]:
        return [self.classes[index] for index in self.table_order]

    def has_every_class(self, rows: Sequence[Row]) -> bool:
        """Whether each class has an example among these rows."""
        return {label for row in rows if row.is_example for label in labels_in(row.label)} >= set(self.classes)

    def leans_on_words(self, rows: Sequence[Row]) -> bool:
        """Whether a class has a description, or has no example among these rows and a name that says something."""
        if not self.class_texts:
            return False
        names_must_tell = not self.has_every_class(rows) and not are_bare_answers(class_names(self.class_texts))
        return any(self.declared.values()) or names_must_tell

    def column_of(self, label: Label) -> int:
        """A class's position, by any spelling of its name."""
        columns = {key: self.classes.index(name) for key, name in spellings(self.classes).items()}
        if label_key(label) not in columns:
            refuse_unknown([label], list(map(str, self.classes)), "the classes")
        return columns[label_key(label)]

    def targets(self, examples: Sequence[Row]) -> Tensor:
        """(examples, classes), 1 where an example has a class and 0 elsewhere."""
        column_of = {label: column for column, label in enumerate(self.classes)}
        marks = [(row, label) for row, example in enumerate(examples) for label in labels_in(example.label)]
        rows = [row for row, label in marks if label in column_of]  # A label that is always outvoted is no class.
        columns = [column_of[label] for _, label in marks if label in column_of]
        targets = torch.zeros(len(examples), len(self.classes), dtype=torch.float64)
        targets[rows, columns] = 1
        return targets

    def labels(self, chosen: Tensor) -> list[Label | list[Label]]:
        """The label, or the list of tags, that each row of a (rows, classes) mask stands for."""
        return [self.kind.target(list(compress(self.classes, row))) for row in chosen.tolist()]


def kind_of(rows: Sequence[Row], classes: Sequence[Label], arguments: Arguments) -> TargetKind:
    is_multilabel = arguments.tags or has_tags(rows)
    if arguments.order is None:
        return TAGS if is_multilabel else NOMINAL
    if is_multilabel:
        raise ValueError("A text has one level of a scale, so tags cannot have an order. Leave out one or the other.")
    return scale_of(arguments.order, classes)


def has_tags(rows: Sequence[Row]) -> bool:
    return any(isinstance(row.label, tuple) for row in rows)


def classes_of(rows: Sequence[Row], declared: Declared) -> list[Label]:
    """The sorted classes, of which there must be two or more."""
    classes = sorted({*declared, *(label for row in rows if row.is_example for label in labels_in(row.label))})
    if not classes:
        raise ValueError("There are no examples. Give texts and labels of at least two classes, or name the classes.")
    if len(classes) == 1 and has_tags(rows):
        raise ValueError(f"{classes[0]!r} is the only tag. Give each text one label instead, such as 'yes' or 'no'.")
    if len(classes) == 1 and declared:
        raise ValueError(f"{classes[0]!r} is the only class. Name another, such as 'other'.")
    check_classes(torch.arange(len(classes)), classes)
    return classes


def as_class_texts(words: Sequence[Sequence[str]] | None) -> ClassTexts:
    return tuple(tuple(map(well_formed, own)) for own in words or [])


def _words_of(
    rows: Sequence[Row], classes: list[Label], declared: Declared, arguments: Arguments
) -> list[list[str]] | None:
    """Each class's label words. A class without an example needs some, unless a large model's answers tell of it."""
    given = arguments.label_words
    words = words_for(classes, given, declared, _gives_numbers_meaning(arguments, classes))
    if given is False and any(declared.values()):
        raise ValueError("label_words=False would leave the classes' descriptions unused. Leave out one or the other.")
    seen = {row.label for row in rows if row.is_example}
    unknown = [label for index, label in enumerate(classes) if label not in seen and not (words and words[index])]
    # A tag that nothing tells of is merely never given, and a level of a scale is known by its neighbours.
    if unknown and not (has_tags(rows) or arguments.has_llm or (arguments.order and len(seen) > 1)):
        numbers = " For numbers, ask a question that says what they mean, and give their order."
        raise ValueError(
            f"Nothing tells what the class {unknown[0]!r} is. A class without an example needs a readable name or a "
            f"description, and so do the classes that it is compared with.{numbers if is_number(unknown[0]) else ''}"
        )
    return words


def _gives_numbers_meaning(arguments: Arguments, classes: Sequence[Label]) -> bool:
    """Whether a question asks for a level of a scale, or names the lowest and the highest class."""
    if not (arguments.question and all(map(is_number, classes))):
        return False
    named = set(map(float, re.findall(r"(?<![\d.])-?\d+(?:\.\d+)?", arguments.question)))
    return bool(arguments.order) or {min(map(float, classes)), max(map(float, classes))} <= named


def words_for(
    classes: Sequence[Label],
    given: GivenWords,
    descriptions: Mapping[Label, str | None] | None = None,
    reads_numbers: bool = False,
) -> list[list[str]] | None:
    """A list for each class, which ends with its description and may be empty; ``None`` if no words are to be used."""
    if given is False:
        return None
    if not isinstance(given, Mapping | None) or any(isinstance(label, tuple) for label in given or {}):
        raise ValueError(f"label_words must map labels to words, or be False or None, not {given!r}.")
    descriptions = descriptions or {}
    given_words = _by_label_key(given or {})
    chosen = []
    for label in classes:
        words = list(given_words.get(label_key(label)) or ([number_key(label)] if reads_numbers else _readable(label)))
        description = descriptions.get(label)
        chosen.append([*words, description] if description else words)

    wordless = [label for label, words in zip(classes, chosen) if not words]
    named = ", ".join(map(repr, wordless))
    distinct = {repr(words) for words in chosen if words}
    if not (given_words or reads_numbers or any(descriptions.values())):
        # Names that differ only in a number, such as LABEL_0 and LABEL_1, tell the classes apart no better than none.
        distinct = {re.sub(r"\d", "", words) for words in distinct}
    if len(distinct) < 2:
        if given_words and wordless:
            note(f"label_words has none for {named:.200}, so the classifier uses no label words.")
        else:
            note("The class names cannot be read as words, so the classifier goes by the examples alone.")
        return None
    if wordless:
        note(f"These class names cannot be read as words, so only their examples tell what they are: {named:.200}.")
    return chosen


def _by_label_key(given: Mapping[Any, str | Sequence[str]]) -> dict[str, Sequence[str]]:
    found = {label_key(label): [words] if isinstance(words, str) else words for label, words in given.items()}
    for key, words in found.items():
        is_list = isinstance(words, list | tuple) and len(words) > 0
        if not (is_list and all(isinstance(word, str) and word.strip() for word in words)):
            raise ValueError(f"The label words of {key!r} must be a word or a list of words, not {words!r}.")
    return found


def note_unused_words(classes: Sequence[Label], given: GivenWords) -> None:
    """It is no error, since a class may have been removed, or be absent from one fold."""
    if isinstance(given, Mapping):
        try:
            refuse_unknown(map(label_key, given), list(map(label_key, classes)), "the labels, so its words are unused")
        except ValueError as error:
            note(str(error))


def _readable(label: Label) -> list[str]:
    """``card_arrival`` and ``PlayMusic`` read as "card arrival" and "play music"; ``7`` and ``B`` read as nothing."""
    spaced = re.sub(r"[-_/]|(?<=[a-z])(?=[A-Z])", " ", label) if isinstance(label, str) else ""
    return [" ".join(spaced.lower().split())] if sum(map(str.isalpha, spaced)) > 1 or HAN.search(spaced) else []
