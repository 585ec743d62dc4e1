"""What the examples and the classes' words ask of the models."""

from collections.abc import Sequence
from statistics import median_high
from typing import NamedTuple

from .choice import ModelChoice
from .chunks import Parts
from .templates import has_second_text

_LONG_EXAMPLE = 400  # A text of more characters has several sentences, of which one may decide.


class Needs(NamedTuple):
    """While these stay the same, so do the models and the views that a choice comes to.

    Attributes:
        language: ``en``, ``zh`` or ``SEVERAL``.
        leans_on_words: Whether the classes' words matter enough for an entailment model to read them.
        has_passages: Whether the examples are long, and the classes have words by which to find their passages.
        is_preset: Whether a preset chose the models, wherever they are now.
    """

    language: str
    has_pairs: bool
    has_words: bool
    leans_on_words: bool
    has_passages: bool
    is_preset: bool

    @classmethod
    def of(
        cls,
        choice: ModelChoice,
        texts: Sequence[Parts],
        question: str | None,
        words: list[list[str]] | None,
        leans_on_words: bool,
    ) -> "Needs":
        has_pairs = len(texts[0]) > 1 if texts else any(map(has_second_text, choice.templates or []))
        are_long = bool(texts) and median_high(len(text[0]) for text in texts) > _LONG_EXAMPLE
        return cls(
            language=choice.language_for(language_sample(texts, question, words)),
            has_pairs=has_pairs,
            has_words=bool(words),
            leans_on_words=leans_on_words,
            has_passages=are_long and bool(words) and not has_pairs and choice.max_windows != 1,
            is_preset=not choice.model,
        )


def language_sample(texts: Sequence[Parts], question: str | None, words: list[list[str]] | None) -> Sequence[Parts]:
    """What the language is read from: the texts, or without any, what the user said of the task."""
    said = [question or "", *(word for class_words in words or [] for word in class_words)]
    return texts or [(" ".join(said),)]
