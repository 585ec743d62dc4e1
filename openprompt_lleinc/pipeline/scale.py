"""An ordered scale, as the argument ``order`` gives it."""

import math
from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from typing import Any

from ..head.targets import Ordinal
from ..messages import listed
from ..tables.values import Label, is_number, number_key
from .validation import parse_labels

Order = Sequence[Any] | Mapping[Any, float]
"""The levels from the lowest to the highest, or a map from those to their values."""


def parse_order(order: Any) -> list[Label] | dict[Label, float]:
    if isinstance(order, str | set) or not isinstance(order, Iterable):
        raise ValueError(f"order must list the levels, as in ['low', 'middle', 'high'], and not be {order!r:.60}.")
    given = list(order)
    try:
        levels = parse_labels(given, len(given))
    except ValueError as error:
        raise ValueError(f"order cannot be used. {error}") from None
    if len(levels) < 2 or len(set(levels)) < len(levels):
        raise ValueError(f"order must name two or more levels, each once, and not {given!r:.200}.")
    if not isinstance(order, Mapping):
        return levels
    if not all(isinstance(value, Real) and math.isfinite(value) for value in order.values()):
        raise ValueError(f"A map as the order must give each level a number, unlike {order!r:.200}.")
    return dict(zip(levels, map(float, order.values())))


def scale_of(order: Order, classes: Sequence[Label]) -> Ordinal:
    """Unless values are given, numbers are their own, and other levels count from 1."""
    levels = list(order)
    places = {number_key(level): place for place, level in enumerate(levels)}
    check_on_scale([label for label in classes if number_key(label) not in places], levels)
    values = list(map(float, levels if all(map(is_number, levels)) else range(1, len(levels) + 1)))
    if isinstance(order, Mapping):
        values = list(order.values())
    own_places = tuple(places[number_key(label)] for label in classes)
    return Ordinal(own_places, tuple(values[place] for place in own_places))


def check_on_scale(strays: Sequence[Label], levels: Sequence[Label]) -> None:
    """Raise a ``ValueError`` if there are any labels that the scale lacks."""
    if strays:
        raise ValueError(
            f"The scale {listed(list(map(repr, levels)), 12)} has no level {listed(list(map(repr, strays)), 5)}. Add "
            "that to the order, or correct the labels. If it means that a text was not coded, empty those cells."
        )
