"""The one record of the arguments that a fit depends on."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

from ..featurizers.choice import ModelChoice, parse_models
from ..head.scorer import METHODS
from ..messages import refuse_unknown
from .scale import Order, parse_order

GivenWords = Mapping[Any, str | Sequence[str]] | bool | None


@dataclass(frozen=True)
class Arguments(ModelChoice):
    """A ``PromptClassifier``'s arguments of these names, as they were given. They are saved as they are.

    Attributes:
        filled_in: For a folder from before format 5, the defaults that its release showed as if they had been given.
    """

    method: str = "lleinc"
    question: str | None = None
    label_words: GivenWords = None
    tags: bool = False
    order: Order | None = None
    filled_in: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        refuse_unknown([self.method], list(METHODS), "the methods")
        if self.question is not None and not (isinstance(self.question, str) and self.question.strip()):
            raise ValueError(f"question must be some text, such as 'Is this a complaint?', not {self.question!r:.60}.")

    @classmethod
    def of(cls, parameters: Mapping[str, Any]) -> "Arguments":
        """From the classifier's parameters, in any of the forms in which a user may give them."""
        given = {field.name: parameters.get(field.name, field.default) for field in fields(cls)}
        templates = given["templates"]
        plain: dict[str, Any] = {
            "model": parse_models(given["model"]) if given["model"] else None,
            "templates": [templates] if isinstance(templates, str) else list(templates or []) or None,
            "dtype": given["dtype"] and str(given["dtype"]).removeprefix("torch."),
            "label_words": copy.deepcopy(given["label_words"]),
            "tags": bool(given["tags"]),
            "order": None if given["order"] is None else parse_order(given["order"]),
        }
        return cls(**given | plain)

    @property
    def parameters(self) -> dict[str, Any]:
        """What the classifier's constructor takes."""
        given = {name: value for name, value in vars(self).items() if name not in ("from_preset", "filled_in")}
        if self.model and len(self.model) == 1:
            given["model"] = self.model[0]
        return given | (self.filled_in or {})
