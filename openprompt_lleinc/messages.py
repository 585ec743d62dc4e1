"""What every layer says to the user in the same way."""

import difflib
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

_PREFIX = ContextVar("prefix", default="")


class Note(UserWarning):
    """Something that the user should know about their data. The command shows these, and no other warning."""


def note(message: str) -> None:
    """The one way in which a note reaches the user: as a Python warning."""
    warnings.warn(_PREFIX.get() + message, Note, stacklevel=3)


@contextmanager
def about(variable: str) -> Iterator[None]:
    """Start the block's notes and refusals with the name of a codebook's variable. A lone classifier has no name."""
    prefix = f"For {variable!r}: " if variable else ""
    token = _PREFIX.set(prefix)
    try:
        yield
    except ValueError as error:
        if prefix:
            error.args = (f"{prefix}{error}",)
        raise
    finally:
        _PREFIX.reset(token)


def note_shortened(count: int, total: int) -> None:
    if count:
        note(f"{count} texts were longer than the prompt allows, and were shortened, out of {total}.")


def listed(items: Sequence[str], most: int, separator: str = ", ") -> str:
    """The first few items, and how many more there are."""
    shown = separator.join(items[:most])
    return f"{shown}, and {len(items) - most} more" if len(items) > most else shown


def printable(value: object) -> str:
    """A user's text, with the control characters that could steer a terminal spelt out."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda match: repr(match[0])[1:-1], str(value))


def refuse_unknown(keys: Iterable[object], known: Sequence[str], where: str) -> None:
    """Raise a ``ValueError`` that names the first unknown key and the nearest known one."""
    for key in keys:
        if key not in known:
            nearest = difflib.get_close_matches(str(key), known, n=1, cutoff=0.5)
            hint = f"Did you mean {nearest[0]!r}?" if nearest else f"The choices are {', '.join(sorted(known))}."
            raise ValueError(f"{key!r} is not known in {where}. {hint}")
