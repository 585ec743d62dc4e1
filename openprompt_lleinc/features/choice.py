"""The arguments by which a user chooses the models, and the language that follows from them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from numbers import Integral
from pathlib import Path
from typing import Any

from .chunks import Parts
from .language import SEVERAL, detect_language, script_language
from .wording import has_wording


@dataclass(frozen=True)
class ModelChoice:
    """A ``PromptClassifier``'s arguments of these names, as plain data. ``None`` stands for the default."""

    model: list[str] | None = None
    preset: str | None = None
    language: str | None = None
    templates: list[str] | None = None
    dtype: str | None = None
    max_length: int | None = None
    max_windows: int | None = None

    def __post_init__(self) -> None:
        if self.max_windows is not None and not (isinstance(self.max_windows, Integral) and self.max_windows >= 1):
            raise ValueError(f"max_windows must be a positive whole number, not {self.max_windows!r}.")
        if self.max_length is not None and not (isinstance(self.max_length, Integral) and self.max_length >= 8):
            raise ValueError(f"max_length must be a whole number of at least 8, not {self.max_length!r}.")
        if self.model and self.preset:
            raise ValueError("A preset chooses the models. Give a model or a preset, but not both.")

    @classmethod
    def of(cls, arguments: Mapping[str, Any]) -> "ModelChoice":
        """From any of the classifier's arguments, in the forms in which a user may give them."""
        given = {name: arguments.get(name) for name in CHOOSING}
        templates = given["templates"]
        plain: dict[str, Any] = {
            "model": model_names(given["model"]) if given["model"] else None,
            "templates": [templates] if isinstance(templates, str) else list(templates or []) or None,
            "dtype": given["dtype"] and str(given["dtype"]).removeprefix("torch."),
        }
        return cls(**given | plain)

    def entries(self) -> dict[str, Any]:
        """What a folder keeps. A named model is left out, since it is saved as it was loaded."""
        entries = asdict(self)
        if self.model:
            del entries["model"]
        return entries

    @property
    def is_cloze(self) -> bool:
        """Whether the templates were written for a masked model, since they have no question and no options."""
        return bool(self.templates) and not any(map(has_wording, self.templates or []))

    def language_for(self, texts: Sequence[Parts]) -> str:
        """``en``, ``zh`` or ``SEVERAL``, which chooses among a preset's models and the default templates."""
        if self.language is not None:
            code = language_code(self.language)
        elif self.model:
            code = script_language(texts)
        else:
            code = detect_language(texts)
            if self.is_cloze and code not in ("en", "zh"):
                code = script_language(texts)
        return code if code in ("en", "zh") else SEVERAL


CHOOSING = tuple(field.name for field in fields(ModelChoice))


def model_names(model: object) -> list[str]:
    names = [model] if isinstance(model, str | Path) else model
    if not isinstance(names, list | tuple) or not all(isinstance(name, str | Path) and name for name in names):
        raise ValueError(f"model must be a hub name, a folder or a list of them, not {model!r}.")
    return list(dict.fromkeys(map(str, names)))


def language_code(language: object) -> str:
    match = re.fullmatch(r"([a-z]{2,3})([-_]\w+)*", str(language).lower())
    if not match:
        raise ValueError(f"language must be a code such as 'de' or 'pt-BR', not {language!r}.")
    return {"eng": "en", "zho": "zh"}.get(match[1], match[1])
