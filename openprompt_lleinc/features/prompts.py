"""Texts to prompts, by OpenPrompt's template engine. Only the models that need it import this."""

import copy
from collections.abc import Iterable
from typing import Any

from openprompt.data_utils import InputExample, InputFeatures
from openprompt.prompts import ManualTemplate

from ..compat.syntax import defused
from .templates import clipped


class MasklessTemplate(ManualTemplate):
    """A template that needs no mask."""

    def _check_template_format(self) -> None:
        """OpenPrompt's only check is for the mask."""


def tokenize(template: Any, wrapper: Any, examples: Iterable[InputExample]) -> list[InputFeatures]:
    """The rows that a ``PromptDataLoader`` would hold, without its progress bar."""
    wrapped = map(template.wrap_one_example, examples)
    return [InputFeatures(**wrapper.tokenize_one_example(parts, False), **parts[1]).to_tensor() for parts in wrapped]


def as_text(examples: Iterable[InputExample], wrapper: Any) -> list[InputExample]:
    """Copies in which no special token is one, and no text is far longer than a prompt."""
    tokens, copies = wrapper.tokenizer.all_special_tokens, list(map(copy.copy, examples))
    for example in copies:
        example.text_a, example.text_b = (
            defused(clipped(text, wrapper.max_seq_length), tokens) for text in (example.text_a, example.text_b)
        )
    return copies
