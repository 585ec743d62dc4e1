"""What the examples and the classes' words ask of the models."""

from collections.abc import Sequence
from statistics import median_high
from typing import NamedTuple

from .choice import ModelChoice
from .chunks import Parts
from .templates import has_second_text
from .wording import are_bare_answers, class_names

_LONG_EXAMPLE = 400  # A text of more characters has several sentences, of which one may decide.


class Needs(NamedTuple):
    """While these stay the same, so do the models and the views that a choice comes to.

    Attributes:
        language: ``en``, ``zh`` or ``SEVERAL``.
        leans_on_words: Whether a class has a description, or has nothing but its words to be known by.
        has_passages: Whether the examples are long, and the classes have words by which to find their passages.
    """

    language: str
    has_pairs: bool
    has_words: bool
    leans_on_words: bool
    has_passages: bool
    has_lexical_view: bool

    @classmethod
    def of(
        cls,
        choice: ModelChoice,
        texts: Sequence[Parts],
        question: str | None,
        words: list[list[str]] | None,
        has_every_class: bool,
    ) -> "Needs":
        """``has_every_class`` says whether each class has an example."""
        has_pairs = len(texts[0]) > 1 if texts else any(map(has_second_text, choice.templates or []))
        are_long = bool(texts) and median_high(len(text[0]) for text in texts) > _LONG_EXAMPLE
        has_descriptions = any(len(class_words) > 1 for class_words in words or [])
        names_must_tell = bool(words) and not has_every_class and not are_bare_answers(class_names(words))
        return cls(
            language=choice.language_for(language_sample(texts, question, words)),
            has_pairs=has_pairs,
            has_words=bool(words),
            leans_on_words=has_descriptions or names_must_tell,
            has_passages=are_long and bool(words) and not has_pairs and choice.max_windows != 1,
            has_lexical_view=not choice.model,
        )


def language_sample(texts: Sequence[Parts], question: str | None, words: list[list[str]] | None) -> Sequence[Parts]:
    """What the language is read from: the texts, or without any, what the user said of the task."""
    said = [question or "", *(word for class_words in words or [] for word in class_words)]
    return texts or [(" ".join(said),)]
