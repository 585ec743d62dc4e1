"""Faults with what an ``InputExample`` may hold."""

from collections.abc import Iterable
from typing import Any

from openprompt import PromptDataLoader, Template

from .patching import around

_MARKERS = ("<mask>", "<eos>", "<bos>", "<sep>", "<cls>", "<pad>")  # OpenPrompt replaces these with tokens.


def repair() -> None:
    around(Template, "incorporate_text_example")(_without_masks)
    around(PromptDataLoader, "wrap")(_name_the_bad_example)


def defused(text: str, tokens: Iterable[str]) -> str:
    """A space inside anything that looks like a marker or one of these tokens keeps it text."""
    for token in (*_MARKERS, *tokens):
        text = text.replace(token, f"{token[:1]} {token[1:]}") if token else text
    return text


def _without_masks(stock: Any, self: Any, example: Any, text: Any = None) -> list[str]:
    """Other special tokens pass, since scripts join sentences with ``[SEP]`` on purpose."""
    mask = getattr(self.tokenizer, "special_tokens_map", {}).get("mask_token")
    masks = [t for t in getattr(self.tokenizer, "all_special_tokens", ()) if t == mask or t.startswith("<extra_id_")]
    return [
        defused(piece, masks) if "placeholder" in part or "meta" in part else piece
        for part, piece in zip(text or self.text, stock(self, example, text))
    ]


def _name_the_bad_example(stock: Any, self: Any) -> None:
    """The stock errors name neither the example nor the cause, and a tuple of examples has no message at all."""
    if isinstance(self.raw_dataset, tuple):
        self.raw_dataset = list(self.raw_dataset)
    try:
        stock(self)
    except (TypeError, ValueError):
        index = len(self.wrapped_dataset)
        for field in ("text_a", "text_b"):
            if not isinstance(value := getattr(self.raw_dataset[index], field, ""), str):
                raise ValueError(
                    f"Example {index} has {value} as its {field}. Give it a string, or remove it."
                ) from None
        raise
    for index, (_, fields) in enumerate(self.wrapped_dataset):
        if isinstance(fields.get("label"), str):
            raise TypeError(f"Example {index} has the label {fields['label']!r}. Give it the index of its class.")
