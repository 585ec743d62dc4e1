"""What a prompt says of the task: the question, and the classes as options."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from ..compat.syntax import defused

MOST_OPTIONS = 20
MOST_CHARACTERS = 800  # Beside a text of 256 tokens, these fit the 512 tokens that FLAN-T5 was trained on.
_PLACES = re.compile(r"\{(question|options)\}")
# The default question, by whether the texts are pairs and whether options follow it.
_QUESTIONS = {
    (False, True): "Which label fits this text?",
    (False, False): "What kind of text is this, and what is its tone?",
    (True, True): "How does sentence 2 relate to sentence 1?",
    (True, False): "Does sentence 2 follow from sentence 1?",
}


class Wording(NamedTuple):
    """The texts for a template's ``{question}`` and ``{options}``, and each class's answer among those options."""

    question: str = ""
    options: str = ""
    answers: tuple[str, ...] = ()

    @classmethod
    def of(cls, question: str | None, words: Sequence[Sequence[str]] | None, pairs: bool) -> "Wording":
        """Options that would take too much room lose their descriptions. If they still would, there are none."""
        worded = [[" ".join(word.split()) for word in own] for own in words or [] if own]
        described = [first + f" ({', '.join(rest)})" * bool(rest) for first, *rest in worded]
        for answers in (described, [first for first, *_ in worded]):
            options = "Options: " + ", ".join(answers)
            if 0 < len(answers) <= MOST_OPTIONS and len(options) <= MOST_CHARACTERS:
                return cls(question or _QUESTIONS[pairs, True], options, tuple(answers))
        return cls(question or _QUESTIONS[pairs, False])

    def fill(self, template: str, tokenizer: Any) -> str:
        """The template with the texts as literals, in which no brace and no special token has a meaning."""

        def literal(place: re.Match[str]) -> str:
            text = defused(getattr(self, place[1]), tokenizer.all_special_tokens)
            escaped = re.sub("[{}'\"]", lambda mark: f"\\x{ord(mark[0]):x}", text.encode("unicode_escape").decode())
            return f'{{"text": "{escaped}"}}' if text else ""

        return _PLACES.sub(literal, template)


def has_wording(template: str) -> bool:
    return bool(_PLACES.search(template))


def without_wording(template: str) -> str:
    return _PLACES.sub("", template)
