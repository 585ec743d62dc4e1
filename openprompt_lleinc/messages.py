"""What every layer says to the user in the same way."""

import difflib
import warnings
from collections.abc import Iterable, Sequence
from typing import Any


class Note(UserWarning):
    """Something that the user should know about their data. The command shows these, and no other warning."""


class Shortened(Note):
    """Its one argument is the number of texts."""

    def __str__(self) -> str:
        return f"{self.args[0]} texts were longer than the prompt allows, and were shortened."


def note(message: str) -> None:
    warnings.warn(message, Note, stacklevel=3)


def refuse_unknown(keys: Iterable[Any], known: Sequence[str], where: str) -> None:
    """Raise a ``ValueError`` that names the first unknown key and the nearest known one."""
    for key in keys:
        if key not in known:
            nearest = difflib.get_close_matches(str(key), known, n=1, cutoff=0.5)
            hint = f"Did you mean {nearest[0]!r}?" if nearest else f"The choices are {', '.join(sorted(known))}."
            raise ValueError(f"{key!r} is not known in {where}. {hint}")
