"""The indexes of formats 1 to 3.

None of them records which examples were added, nor, once it has texts, the arguments that chose its models.

Formats 1 and 2 store no fitted head. Their heads are fitted again when they are opened, and must give the answers that
they gave. Their snapshots have no ``groups``, which switches off the later changes to the recipe. Their models have no
``loader``, so a sentence encoder is read by its token mean.
"""

from typing import Any

from ..features.featurizer import KINDS
from ..features.presets import DEFAULT_LENGTH, DEFAULT_WINDOWS


def upgraded(index: dict[str, Any]) -> dict[str, Any]:
    """An index with the keys of format 4."""
    if index["format"] < 3:
        index = _as_format_3(index)
    if index["format"] < 4:
        index = _as_format_4(index)
    return index


def _as_format_3(index: dict[str, Any]) -> dict[str, Any]:
    if index["format"] == 1:
        models = [{"dtype": "float32", **model} for model in index["models"]]
        index = {**index, "models": models, "recipe": {**index["recipe"], "adaptive": False, "early": False}}
    unset = dict.fromkeys(["question", "max_novelty", "precision"])
    empty = dict.fromkeys(["declared", "choice", "matrix"], ())
    later: dict[str, Any] = {"wording": {"answers": ()}, "stages": [], "labels": None, "task": None}
    return index | later | {"recipe": index["recipe"] | unset | empty | {"max_windows": 1}}


def _as_format_4(index: dict[str, Any]) -> dict[str, Any]:
    origins = {"labelled": "unknown", "unlabelled": "unlabelled"}
    rows = [row | {"origin": origins[row["origin"]]} for row in index["rows"]]
    choice = index["recipe"]["choice"] or _likely_choice(index)
    return index | {"rows": rows, "recipe": index["recipe"] | {"choice": choice}}


def _likely_choice(index: dict[str, Any]) -> dict[str, Any]:
    """The arguments that choose these models again. What looks like a default is left to suit any other model."""
    recipe = index["recipe"]
    choice: dict[str, Any] = dict.fromkeys(["dtype", "max_length", "max_windows"])
    choice["templates"] = _given_templates(index)
    if (recipe["max_length"], recipe["max_windows"]) != (DEFAULT_LENGTH, DEFAULT_WINDOWS):
        choice |= {"max_length": recipe["max_length"], "max_windows": recipe["max_windows"]}
    dtypes = {model["dtype"] for model in index["models"]}
    if dtypes != {"float32"}:
        choice |= {"dtype": dtypes.pop() if len(dtypes) == 1 else "auto"}
    return choice


def _given_templates(index: dict[str, Any]) -> list[str] | None:
    """The first model's templates that are not the defaults of any kind of model."""
    has_question = bool(index["recipe"]["question"])
    defaults = [
        kind.default_templates(language, pairs, has_question) for kind in KINDS for language, pairs in kind.TEMPLATES
    ]
    for model in range(len(index["models"])):
        templates = list(dict.fromkeys(block["template"] for block in index["blocks"] if block["model"] == model))
        if templates not in defaults:
            return templates
    return None
