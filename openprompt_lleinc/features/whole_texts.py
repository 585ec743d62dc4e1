"""What the kinds of model share that tokenise a prompt as one string, without OpenPrompt's wrappers."""

from collections.abc import Sequence
from typing import Any

import torch
from transformers import PreTrainedTokenizerBase

from ..compat.syntax import control_tokens, defused
from .templates import clipped, pieces, too_long_for


class WholeTextTemplate(torch.nn.Module):
    """Stands in for one of OpenPrompt's templates, where :func:`rendered` fills it."""

    def __init__(self, tokenizer: PreTrainedTokenizerBase, text: str) -> None:
        super().__init__()
        self.tokenizer = tokenizer
        self.text = pieces(text)


def rendered(template: WholeTextTemplate, parts: Sequence[str], tokenizer: PreTrainedTokenizerBase) -> str:
    """A template's text, with a text's one or two parts in their places."""

    def text_of(piece: dict[str, Any]) -> str:
        if "placeholder" in piece:
            first, second, *_ = [*parts, ""]  # A label word has no second part.
            return second if piece["placeholder"] == "text_b" else first
        if "special" in piece:
            return getattr(tokenizer, f"{piece['special'][1:-1]}_token") or ""
        return piece["text"]

    return "".join(piece["add_prefix_space"] + text_of(piece) for piece in template.text)


def shortened(
    texts: Sequence[Sequence[str]],
    tokenizer: PreTrainedTokenizerBase,
    template: WholeTextTemplate,
    fixed: int,
    max_length: int,
) -> tuple[list[list[str]], int]:
    """The texts, cut to leave room for ``fixed`` other tokens, and how many were cut. The longer part goes first."""
    room = max_length - fixed
    if room < 2:
        raise too_long_for(template, max_length)
    controls = control_tokens(tokenizer)
    fitting = []
    count = 0
    for text in texts:
        parts = [defused(clipped(part, max_length), controls) for part in text]
        offsets = tokenizer(parts, add_special_tokens=False, return_offsets_mapping=True, verbose=False).offset_mapping
        shorter_tokens = sum(sorted(map(len, offsets))[:-1])
        most = max(room // len(parts), room - shorter_tokens)
        kept = [part[: spans[most - 1][1]] if len(spans) > most else part for part, spans in zip(parts, offsets)]
        fitting.append(kept)
        if kept != parts:
            count += 1
    return fitting, count
