"""Texts and labels as people type them: when one is missing, and when two are the same."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import pandas as pd

from ..llm.answers import LLMAnswer, llm_answer_of, with_llm_answer
from ..messages import note

Text = str | tuple[str, str]
Label = str | int | float | bool
Target = Label | list[Label]  # A text's label, or its tags.
UNSURE = "unsure"
# A CSV file that a command writes has this before a cell that a spreadsheet would run. Joined cells each start a line.
_ESCAPE = re.compile(r"^'(?=[\t\r]|\s*[-=+@])", re.MULTILINE)
_SURROGATE = re.compile("[\ud800-\udfff]")


def labels_in(answer: Any) -> Sequence[Any]:
    return answer if isinstance(answer, tuple | list) else [answer]


def public(answer: Any) -> Any:
    """Users give and get tags as lists. They are kept as tuples, which can be keys."""
    return list(answer) if isinstance(answer, tuple) else answer


def shown(answer: object) -> str:
    return ", ".join(map(str, labels_in(answer))) or "no tag"


def parts(text: Text) -> tuple[str, ...]:
    return (text,) if isinstance(text, str) else text


def joined(text: Text) -> str:
    """A text or a pair, to show in one cell."""
    return " | ".join(parts(text))


def without_half_emoji(value: Any) -> Any:
    """A cell or a record, with the replacement character for each half of a surrogate pair."""
    if isinstance(value, dict):
        return {without_half_emoji(key): without_half_emoji(own) for key, own in value.items()}
    if isinstance(value, list):
        return list(map(without_half_emoji, value))
    return _SURROGATE.sub("\ufffd", value) if isinstance(value, str) else value


def well_formed(text: str) -> str:
    """A tokenizer refuses half a surrogate pair, which a cut through an emoji leaves. It becomes a question mark."""
    return text.encode(errors="replace").decode()


def plain_text(text: str) -> str:
    """A text without what nobody typed or can see: outer spaces, no-break spaces, composed accents, CRLF, escapes."""
    visible = unicodedata.normalize("NFC", well_formed(text)).replace("\xa0", " ").replace("\r\n", "\n").strip()
    return _ESCAPE.sub("", visible).strip() or visible


def has_escape(text: Text) -> bool:
    return any(_ESCAPE.search(part.strip()) for part in parts(text))


def text_key(text: Text) -> tuple[str, ...]:
    """What a model reads of a text or a pair. Two texts with the same key are the same text."""
    return with_llm_answer(tuple(map(plain_text, parts(text))), llm_answer_of(text))


def is_missing(value: object) -> bool:
    return not value.strip() if isinstance(value, str) else pd.api.types.is_scalar(value) and bool(pd.isna(value))


def cell_as_answer(cell: Any) -> LLMAnswer:
    """A large model's answer, whichever type its column has."""
    if pd.api.types.is_list_like(cell) and not isinstance(cell, dict):
        return LLMAnswer(f"[{', '.join(cell_as_answer(tag).text for tag in cell)}]")
    whole = int(cell) if isinstance(cell, float) and cell.is_integer() else cell
    return LLMAnswer("" if is_missing(cell) else well_formed(str(whole)))


def label_key(label: Label) -> str:
    """What two spellings of one label share."""
    whole = int(label) if isinstance(label, float) and label.is_integer() else label
    key = " ".join(unicodedata.normalize("NFKC", str(whole)).split()).casefold()
    return key[:-1] if key.endswith(".") and key[-2:-1].isalpha() else key


def number_key(label: Label) -> str:
    """As :func:`label_key`, and the same for ``1`` and ``1.0``, as a column of whole numbers with a gap is written."""
    return re.sub(r"^(-?\d+)\.0$", r"\1", label_key(label))


def is_number(label: Label) -> bool:
    return bool(re.fullmatch(r"[-+]?\d+(\.\d+)?", str(label)))


def spellings(classes: Sequence[Label]) -> dict[str, Label]:
    """The classes by the keys of their spellings. A saved classifier may have both ``1`` and ``1.0`` as classes."""
    whole = {number_key(name): name for name in classes if re.fullmatch(r"-?\d+", number_key(name))}
    return whole | {f"{key}.0": name for key, name in whole.items()} | {label_key(name): name for name in classes}


def merge_spellings(labels: Sequence[Any], known: Sequence[Label] = ()) -> list[Any]:
    """Each label in its known spelling, or else its commonest. A note names the others."""
    chosen = spellings(known)
    keys = [key if key in chosen else number_key(label) for key, label in zip(map(label_key, labels), labels)]
    groups = defaultdict[str, Counter[Label]](Counter)
    for key, label in zip(keys, labels):
        groups[key][label] += 1
    for key, counts in groups.items():
        name = chosen.setdefault(key, _commonest(counts))
        others = [label for label in counts if label != name]
        if others:
            spelt = f"{', '.join(map(repr, others))} and {name!r}"
            note(f"{spelt} differ only in case, spacing, a final stop or a final .0: all count as {name!r}.")
    return [chosen[key] for key in keys]


def _commonest(counts: Counter[Label]) -> Label:
    """A tie goes to a spelling without outer spaces."""
    return max(counts, key=lambda label: (counts[label], str(label) == str(label).strip(), str(label)))
