"""Each class's label words: those that were given, or else its name, and then its description."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from ..features.language import HAN
from ..messages import note, refuse_unknown
from ..tables.values import Label, label_key

GivenWords = Mapping[Any, str | Sequence[str]] | bool | None


def words_for(
    classes: Sequence[Label], given: GivenWords, descriptions: Mapping[Label, str | None] | None = None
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
        words = list(given_words.get(label_key(label)) or _readable(label))
        description = descriptions.get(label)
        chosen.append([*words, description] if description else words)

    wordless = [label for label, words in zip(classes, chosen) if not words]
    named = ", ".join(map(repr, wordless))
    distinct = {repr(words) for words in chosen if words}
    if not (given_words or any(descriptions.values())):
        # Names that differ only in a number, such as LABEL_0 and LABEL_1, tell the classes apart no better than none.
        distinct = {re.sub(r"\d", "", words) for words in distinct}
    if len(distinct) < 2:
        if given_words and wordless:
            note(f"label_words has none for {named:.200}, so the classifier uses no label words.")
        else:
            note("The class names cannot be read as words, so the classifier uses no label words.")
        return None
    if wordless:
        note(f"These class names cannot be read as words, so they get no label words: {named:.200}.")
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
