"""What the kinds of model share that tokenise a prompt as one string, without OpenPrompt's wrappers."""

from collections.abc import Sequence
from typing import Any

import torch

from ..compat.syntax import defused
from .templates import clipped, pieces, too_long_for


class WholeTextTemplate(torch.nn.Module):
    """Stands in for one of OpenPrompt's templates, where :func:`rendered` fills it."""

    def __init__(self, tokenizer: Any, text: str) -> None:
        super().__init__()
        self.tokenizer, self.text = tokenizer, pieces(text)


def rendered(template: Any, parts: Sequence[str], tokenizer: Any) -> str:
    """A template's text, with a text's one or two parts in their places."""

    def text_of(piece: dict[str, Any]) -> str:
        if "placeholder" in piece:
            return [*parts, ""][piece["placeholder"] == "text_b"]  # A label word has no second part.
        if "special" in piece:
            return getattr(tokenizer, f"{piece['special'][1:-1]}_token") or ""
        return piece["text"]

    return "".join(piece["add_prefix_space"] + text_of(piece) for piece in template.text)


def shortened(
    texts: Sequence[Sequence[str]], tokenizer: Any, template: Any, fixed: int, max_length: int
) -> tuple[list[list[str]], int]:
    """The texts, cut to leave room for ``fixed`` other tokens, and how many were cut. The longer part goes first."""
    if (room := max_length - fixed) < 2:
        raise too_long_for(template, max_length)
    fitting, count, specials = [], 0, tokenizer.all_special_tokens
    for text in texts:
        parts = [defused(clipped(part, max_length), specials) for part in text]
        spans = tokenizer(parts, add_special_tokens=False, return_offsets_mapping=True, verbose=False).offset_mapping
        most = max(room // len(parts), room - sum(sorted(map(len, spans))[:-1]))
        fitting.append([part[: own[most - 1][1]] if len(own) > most else part for part, own in zip(parts, spans)])
        count += fitting[-1] != parts
    return fitting, count
