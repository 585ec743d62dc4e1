"""Formats 1 and 2, which store no fitted head.

Their heads are fitted again when they are opened, and must give the answers that they gave. Their snapshots have no
``groups``, which switches off the later changes to the recipe. Their models have no ``loader``, so a sentence encoder
is read by its token mean.
"""

from typing import Any


def upgraded(index: dict[str, Any]) -> dict[str, Any]:
    """An index with the keys of format 3."""
    if index["format"] == 1:
        models = [{"dtype": "float32", **model} for model in index["models"]]
        index = {**index, "models": models, "recipe": {**index["recipe"], "adaptive": False, "early": False}}
    if index["format"] > 2:
        return index
    unset = dict.fromkeys(["question", "max_novelty", "precision"])
    empty = dict.fromkeys(["declared", "choice", "matrix"], ())
    later: dict[str, Any] = {"wording": {"answers": ()}, "stages": [], "labels": None, "task": None}
    return index | later | {"recipe": index["recipe"] | unset | empty | {"max_windows": 1}}
