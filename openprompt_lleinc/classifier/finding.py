"""How a search for the texts of one class is going."""

from typing import NamedTuple

from ..tables.values import Label

_MOST_STRETCHES = 6
_STRETCHES = (10, 25, 50, 100, 250, 500, 1000)


class Progress(NamedTuple):
    """So many of the ``examples`` were ``found``. ``is_found`` tells which of the added ones were, in their order."""

    label: Label
    found: int
    examples: int
    is_found: list[bool]

    def __str__(self) -> str:
        count = len(self.is_found)
        found = f"Found {self.found} of {self.label!r} among {self.examples} labelled texts."
        size = next((size for size in _STRETCHES if count <= 2 * _MOST_STRETCHES * size), _STRETCHES[-1])
        ends = range(count, size - 1, -size)[:_MOST_STRETCHES]
        if len(ends) < 2:
            return found
        yields = ", ".join(str(sum(self.is_found[end - size : end])) for end in reversed(ends))
        return f"{found} Each {size} labels found {yields}, with the latest last."
