"""LLE-INC as a verbalizer."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from ..core.decision import Decision, Method
from ..core.examples import Features
from ..core.lleinc import Reembedding
from ..core.recipe import Recipe
from ..core.settings import ManifoldSettings
from ..encoding.views import ALL_VIEWS, View
from ..messages import refuse_unknown
from .hidden import HiddenStateVerbalizer


class LLEINCVerbalizer(HiddenStateVerbalizer):
    """Classifies the state at the mask by LLE-INC. It needs no label words and has no parameter to tune.

    Call :meth:`fit`, or back-propagate a loss through training batches. The model then returns
    (batch, classes) log-probabilities.

    Args:
        tokenizer: The model's tokenizer.
        classes: The class names, in the order of the labels' indices.
        num_classes: In place of ``classes``.
        label_words: As for ``ManualVerbalizer``; none by default. Their scores are added to LLE-INC's, with a weight
            that falls as the examples grow in number.
        prefix: Put before each label word; a space by default.
        multi_token_handler: How a word of several tokens is scored: ``"mean"`` (the default), ``"max"`` or
            ``"first"``.
        n_neighbors, n_components, query_neighbors, n_votes, intra_class, reg: As for
            :class:`openprompt_lleinc.LLEINC`.
        views: What to read in place of the last layer at the mask: a list of :class:`View` or of its arguments,
            or ``"all"``, which adds the upper half of the layers, at the mask and over all tokens.

    Raises:
        ValueError: If there are fewer than two classes, or a setting is invalid.
        NotFittedError: From the model, if it is asked to predict before any example.
    """

    def __init__(
        self,
        tokenizer: Any = None,
        classes: Sequence[Any] | None = None,
        num_classes: int | None = None,
        label_words: Any = None,
        prefix: str = " ",
        multi_token_handler: str = "mean",
        n_neighbors: int | None = None,
        n_components: int | None = None,
        query_neighbors: int | None = None,
        n_votes: int | None = None,
        intra_class: bool = True,
        reg: float | None = None,
        views: Sequence[View | Mapping[str, Any]] | str | None = None,
    ) -> None:
        super().__init__(tokenizer, classes, num_classes, label_words, prefix, multi_token_handler)
        self.settings = ManifoldSettings(n_neighbors, n_components, query_neighbors, n_votes, intra_class, reg)
        self.views = ALL_VIEWS if views == "all" else _views(views or [])

    def _method(self, recipe: Recipe) -> Method:
        def decide(examples: Features, labels: Tensor) -> Decision:
            scorer = Reembedding(examples.views, labels, self.settings.within(labels), recipe.weights)
            return Decision(scorer, examples, labels)

        return recipe.decide if self.settings == ManifoldSettings() else decide

    def _check_settings(self, labels: Tensor) -> None:
        self.settings.check(labels)

    # Views of one width would load into one another's places unnoticed.
    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        if self.views:
            destination[f"{prefix}views"] = torch.tensor(list(_describe(self.views).encode()), dtype=torch.uint8)

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        if f"{prefix}views" in state:
            saved = bytes(state.pop(f"{prefix}views").tolist()).decode()
            if saved != _describe(self.views):
                raise ValueError(f"The saved examples have the views {saved}. Pass the same, in the same order.")
        super()._load_from_state_dict(state, prefix, *rest)


def _describe(views: Sequence[View]) -> str:
    return ", ".join(f"View({view.layers!r}, {view.pooling!r})" for view in views or [View()])


def _views(given: Any) -> list[View]:
    if not isinstance(given, list | tuple) or not all(isinstance(view, View | Mapping) for view in given):
        raise ValueError(f"views must be 'all' or a list of views, such as [View('upper', 'mean')], not {given!r}.")
    for view in given:
        refuse_unknown(view if isinstance(view, Mapping) else [], ["layers", "pooling"], "a view")
    return [view if isinstance(view, View) else View(**view) for view in given]
