"""Each class's label words: those that were given, or else its name, and then its description."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from ..features.language import HAN
from ..messages import note, refuse_unknown
from ..tables.values import Label, label_key

GivenWords = Mapping[Any, str | Sequence[str]] | bool | None


def words_for(
    classes: Sequence[Label], given: GivenWords, descriptions: Mapping[Label, Any] | None = None
) -> list[list[str]] | None:
    """A list for each class, which ends with its description and may be empty; ``None`` if no words are to be used."""
    if given is False:
        return None
    if not isinstance(given, Mapping | None) or any(isinstance(label, tuple) for label in given or {}):
        raise ValueError(f"label_words must map labels to words, or be False or None, not {given!r}.")
    descriptions = descriptions or {}
    own = {label_key(label): [words] if isinstance(words, str) else words for label, words in (given or {}).items()}
    for key, words in own.items():
        if not isinstance(words, list | tuple) or not words or not all(isinstance(w, str) and w.strip() for w in words):
            raise ValueError(f"The label words of {key!r} must be a word or a list of words, not {words!r}.")
    chosen = [list(own.get(label_key(label)) or _readable(label)) for label in classes]
    chosen = [words + [text] if (text := descriptions.get(label)) else words for label, words in zip(classes, chosen)]
    is_given = own or any(descriptions.values())
    # Names that differ only in a number, such as LABEL_0 and LABEL_1, tell the classes apart no better than none.
    if len({repr(words) if is_given else re.sub(r"\d", "", repr(words)) for words in chosen if words}) < 2:
        lacking = str([label for label, words in zip(classes, chosen) if not words])[1:-1]
        reason = (
            f"label_words has none for {lacking:.200}" if own and lacking else "The class names cannot be read as words"
        )
        note(f"{reason}, so the classifier uses no label words.")
        return None
    if wordless := [label for label, words in zip(classes, chosen) if not words]:
        note(f"These class names cannot be read as words, so they get no label words: {str(wordless)[1:-1]:.200}.")
    return chosen


def note_unused_words(classes: Sequence[Label], given: Any) -> None:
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
