"""What a method offers to the head, and the methods by name."""

from typing import Any

from torch import Tensor

from .examples import Examples
from .features import Views
from .recipe import Recipe
from .scaling import ViewScaler

METHODS: dict[str, type["Scorer"]] = {}


class Scorer:  # It is no ABC, which on Python 3.10 cannot be given a keyword called name.
    """A fitted method. A subclass that is declared with ``name="..."`` can be used through every door.

    Args:
        options: The method's own settings, or ``None`` for its defaults.
        tensors: What an earlier fit to the same examples learned, to be used in place of fitting.
    """

    def __init_subclass__(cls, name: str | None = None) -> None:
        if name and METHODS.setdefault(name, cls) is not cls:
            raise ValueError(f"There is already a method called {name!r}.")

    def __init__(self, examples: Examples, recipe: Recipe, options: Any, tensors: dict[str, Tensor] | None) -> None:
        self.examples, self.recipe, self.options, self.tensors = examples, recipe, options, tensors or {}
        if not tensors:
            self.fit()

    def fit(self) -> None:
        """Learn from the examples, and put all that :meth:`scores` needs into ``tensors``."""
        raise NotImplementedError

    def scores(self, views: Views) -> Tensor:
        """(rows, classes) scores, of which the largest is the prediction."""
        raise NotImplementedError

    def fit_scaler(self) -> None:
        self.tensors |= ViewScaler.fit(
            self.examples.features.views, self.examples.labels, self.recipe.weights
        )._asdict()

    def scaled(self, views: Views) -> Tensor:
        return ViewScaler(*(self.tensors[name] for name in ViewScaler._fields))(views)

    def held_out_scores(self) -> Tensor | None:
        """Each example's scores from a fit without its fold, if the method offers them. Fold -1 gets NaN."""
        return None

    def contributions(self, views: Views) -> Tensor | None:
        """(rows, examples): what each example adds to its own class's score, if the score is such a sum."""
        return None

    def own_logits(self, scores: Tensor) -> Tensor | None:
        """Logits by the method's own formula, or ``None`` if its scores need calibrating."""
        return None
