"""The default templates and label words, and the check that a template holds no code."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from ..encoding.templates import literal_parts
from ..messages import note, refuse_unknown
from ..tables.values import Label, Text, label_key, parts

# By language, whether the model is causal, and whether the texts are pairs.
_TEMPLATES = {
    ("en", False, False): ["{text} It was {mask}.", "[ Topic : {mask} ] {text}"],
    ("en", False, True): ["{text}? {mask}, {text_b}"],
    ("en", True, False): ["{text} This is about {mask}", "{text} It was {mask}"],
    ("en", True, True): ["Sentence 1: {text} Sentence 2: {text_b} Sentence 1 and Sentence 2 are {mask}"],
    ("zh", False, False): ["{text}这是关于{mask}的。", "{text}感觉很{mask}。"],
    ("zh", False, True): ["{text}？{mask}，{text_b}"],
    ("zh", True, False): ["{text}这是关于{mask}", "{text}感觉很{mask}"],
    ("zh", True, True): ["第一句：{text}第二句：{text_b}这两句话的关系是{mask}"],
}
_HAN = re.compile(r"[\u4e00-\u9fff]")
_ALLOWED: dict[str, Any] = {
    "placeholder": ("text_a", "text_b"),
    "mask": (None,),
    "special": ("<sep>", "<eos>", "<bos>", "<cls>"),
    "shortenable": (True, False),
}


def language(texts: Sequence[Text]) -> str:
    """``zh`` if Chinese characters outnumber the words in other scripts, or else ``en``."""
    whole = " ".join(part for text in texts for part in parts(text))
    return "zh" if len(_HAN.findall(whole)) > len(re.findall(r"[^\W\d]+", _HAN.sub(" ", whole))) else "en"


def default_templates(texts: Sequence[Text], causal: bool) -> list[str]:
    return _TEMPLATES[language(texts), causal, not isinstance(texts[0], str)]


def check_literal(template: str, pairs: bool) -> None:
    """Raise a ``ValueError`` unless the template holds no code, and has a place for each text."""
    example = "{text} {text_b} It was {mask}." if pairs else "{text} It was {mask}."
    found = literal_parts(template)
    for part in found:
        for key, value in part.items():
            if not (isinstance(value, str) if key == "text" else value in _ALLOWED.get(key, ())):
                raise ValueError(
                    f"The template '{template}' has {part}, which a classifier cannot use. Try '{example}'."
                )
    if {part["placeholder"] for part in found if "placeholder" in part} != {"text_a", "text_b" if pairs else "text_a"}:
        needs = "{text} and {text_b}, since the texts are pairs" if pairs else "{text}, and no {text_b}"
        raise ValueError(f"The template '{template}' must have {needs}. Try '{example}'.")


def require_mask(template: str) -> None:
    if not any("mask" in part for part in literal_parts(template)):
        raise ValueError(f"The template '{template}' has no mask. Try '{template} {{mask}}'.")


def label_words(classes: Sequence[Label], given: Mapping[Any, Any] | bool | None) -> list[list[str]] | None:
    """Each class's given words, or else its name; ``None`` if they are turned off or a name is not readable."""
    if given is False:
        return None
    if not isinstance(given, Mapping | None):
        raise ValueError(f"label_words must map labels to words, or be False or None, not {given!r}.")
    own = {label_key(label): [words] if isinstance(words, str) else words for label, words in (given or {}).items()}
    for key, words in own.items():
        if not isinstance(words, list | tuple) or not words or not all(isinstance(w, str) and w.strip() for w in words):
            raise ValueError(f"The label words of {key!r} must be a word or a list of words, not {words!r}.")
    chosen = [list(own.get(label_key(label)) or _readable(label)) for label in classes]
    if own and not all(chosen):
        raise ValueError(f"The class {classes[chosen.index([])]!r} has no readable name. Add it to label_words.")
    numbered = len({re.sub(r"\d", "", repr(words)) for words in chosen}) == 1  # such as LABEL_0 and LABEL_1
    return chosen if own or (all(chosen) and not numbered) else None


def note_unused_words(classes: Sequence[Label], given: Any) -> None:
    """No error, since a class may have been removed, or be absent from one fold."""
    if isinstance(given, Mapping):
        try:
            refuse_unknown(map(label_key, given), list(map(label_key, classes)), "the labels, so its words are unused")
        except ValueError as error:
            note(str(error))


def _readable(label: Label) -> list[str]:
    """``card_arrival`` and ``PlayMusic`` read as "card arrival" and "play music"; ``7`` and ``B`` read as nothing."""
    spaced = re.sub(r"[-_/]|(?<=[a-z])(?=[A-Z])", " ", label) if isinstance(label, str) else ""
    return [" ".join(spaced.lower().split())] if sum(map(str.isalpha, spaced)) > 1 or _HAN.search(spaced) else []
