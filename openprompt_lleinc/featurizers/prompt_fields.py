"""What a prompt says of the task: the question, and the classes as options."""

import re
from collections.abc import Sequence
from string import ascii_uppercase
from typing import NamedTuple

from transformers import PreTrainedTokenizerBase

from ..compat.syntax import control_tokens, defused

MOST_OPTIONS = 20
MOST_CHARACTERS = 800  # Beside a text of 256 tokens, these fit the 512 tokens that FLAN-T5 was trained on.
_MOST_LETTERED_CHARACTERS = 3000  # A chat model runs them only once.
_BARE_ANSWER = re.compile(r"yes|no|maybe|true|false|[-+]?[\d.]+")
_PLACES = re.compile(r"\{(question|options|lettered_options)\}")
# The default question, by whether the texts are pairs and whether options follow it.
_QUESTIONS = {
    (False, True): "Which label fits this text?",
    (False, False): "What kind of text is this, and what is its tone?",
    (True, True): "How does sentence 2 relate to sentence 1?",
    (True, False): "Does sentence 2 follow from sentence 1?",
}


class PromptFields(NamedTuple):
    """The texts for a template's ``{question}``, ``{options}`` and ``{lettered_options}``.

    Attributes:
        entries: Each listed class's entry among the options.
        names: Those classes' first label words.
        follows_chat: Whether a chat model's options are scored as its template writes them. A folder from release 0.5.0
            or earlier has each scored alone, before the ``eos_token``.
    """

    question: str = ""
    options: str = ""
    entries: tuple[str, ...] = ()
    names: tuple[str, ...] = ()
    follows_chat: bool = True
    lettered_options: str = ""

    @classmethod
    def of(
        cls,
        question: str | None,
        class_texts: Sequence[Sequence[str]] | None,
        pairs: bool,
        with_capitals: bool = False,
        only_lettered: bool = False,
    ) -> "PromptFields":
        """Options that would take too much room lose their descriptions. If they still would, there are none.

        A chat model starts its answer with a capital, so its options are written and scored ``with_capitals``. There
        is more room if the prompts have ``only_lettered`` options.
        """
        most_options = len(ascii_uppercase) if only_lettered else MOST_OPTIONS
        most_characters = _MOST_LETTERED_CHARACTERS if only_lettered else MOST_CHARACTERS
        names = class_names(class_texts)
        described_classes = [described(own_texts) for own_texts in class_texts or [] if own_texts]
        for entries in (described_classes, list(names)):
            if with_capitals:
                entries = [answer[:1].upper() + answer[1:] for answer in entries]
            options = "Options: " + ", ".join(entries)
            if 0 < len(entries) <= most_options and len(options) <= most_characters:
                lines = [
                    f"{letter}. {entry[:1].upper()}{entry[1:]}\n" for letter, entry in zip(ascii_uppercase, entries)
                ]
                lettered = "".join(lines) + "Answer with the letter only.\n"
                asked = question or _QUESTIONS[pairs, True]
                return cls(asked, options, tuple(entries), names, lettered_options=lettered)
        return cls(question or _QUESTIONS[pairs, False])

    @property
    def answers(self) -> Sequence[str]:
        """What the model would write for each entry."""
        return ascii_uppercase[: len(self.entries)] if self.lettered_options else self.entries

    @property
    def lists_names_alone(self) -> bool:
        """Whether there are options, and none of them has a description."""
        return bool(self.entries) and all(len(answer) == len(name) for answer, name in zip(self.entries, self.names))

    def fill(self, template: str, tokenizer: PreTrainedTokenizerBase) -> str:
        """The template with the texts as literals, in which no brace and no special token has a meaning."""

        def literal(place: re.Match[str]) -> str:
            text = defused(getattr(self, place[1]), control_tokens(tokenizer))
            escaped = re.sub("[{}'\"]", lambda mark: f"\\x{ord(mark[0]):x}", text.encode("unicode_escape").decode())
            return f'{{"text": "{escaped}"}}' if text else ""

        return _PLACES.sub(literal, template)


def class_names(class_texts: Sequence[Sequence[str]] | None) -> tuple[str, ...]:
    """The first label word of each class that has any."""
    return tuple(_on_one_line(own_texts[0]) for own_texts in class_texts or [] if own_texts)


def are_bare_answers(described_classes: Sequence[str]) -> bool:
    """Whether the classes are only numbers, or yes, no and the like, which mean nothing without the question."""
    return bool(described_classes) and all(_BARE_ANSWER.fullmatch(entry.lower()) for entry in described_classes)


def described(own_texts: Sequence[str]) -> str:
    name, *further = map(_on_one_line, own_texts)
    return f"{name} ({', '.join(further)})" if further else name


def _on_one_line(text: str) -> str:
    return " ".join(text.split())


def has_prompt_fields(template: str) -> bool:
    return bool(_PLACES.search(template))


def without_prompt_fields(template: str) -> str:
    return _PLACES.sub("", template)
