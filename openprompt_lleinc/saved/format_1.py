"""Format 1, which has one model in float32, and no early answers."""

from .index import Index


def converted_index(index: Index) -> Index:
    models = [{"dtype": "float32", **model} for model in index["models"]]
    return index | {"models": models, "recipe": index["recipe"] | {"early": False}}
