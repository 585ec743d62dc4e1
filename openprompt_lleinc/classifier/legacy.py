"""Formats 1 and 2, which store no fitted head.

Their heads are fitted again when they are opened, and today's ``fit_head`` gives the answers that they gave. A change
to its recipe must keep the old one for them here.
"""

from typing import Any


def upgraded(index: dict[str, Any]) -> dict[str, Any]:
    """An index with the keys of format 3."""
    if index["format"] == 1:
        models = [{"dtype": "float32", **model} for model in index["models"]]
        index = {**index, "models": models, "recipe": {**index["recipe"], "adaptive": False, "early": False}}
    return index if index["format"] > 2 else {**index, "stages": [], "labels": None}
