"""Format 2, which stores no head, and reads a text in one window.

Its models have no ``loader``, so a sentence encoder is read by its token mean.
"""

from .index import Index


def converted_index(index: Index) -> Index:
    later_settings: Index = {
        "question": None,
        "max_novelty": None,
        "precision": None,
        "declared": [],
        "choice": {},
        "matrix": [],
        "max_windows": 1,
    }
    later_entries: Index = {"wording": {"answers": []}, "stages": [], "labels": None, "task": None}
    return index | later_entries | {"recipe": index["recipe"] | later_settings}
