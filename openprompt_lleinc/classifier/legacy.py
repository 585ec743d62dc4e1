"""Formats 1 and 2, which store no fitted head.

Their heads are fitted again when they are opened, and today's ``fit_head`` gives the answers that they gave. A change
to its recipe must keep the old one for them here. Their models have no ``loader``, so a sentence encoder is
read by its token mean.
"""

from typing import Any


def upgraded(index: dict[str, Any]) -> dict[str, Any]:
    """An index with the keys of format 3."""
    if index["format"] == 1:
        models = [{"dtype": "float32", **model} for model in index["models"]]
        index = {**index, "models": models, "recipe": {**index["recipe"], "adaptive": False, "early": False}}
    if index["format"] > 2:
        return index
    recipe = index["recipe"] | dict.fromkeys(["question", "max_novelty", "precision"]) | {"declared": (), "choice": ()}
    return {**index, "recipe": recipe, "wording": {"answers": ()}, "stages": [], "labels": None}
