"""Replacing one method of one of OpenPrompt's classes."""

import functools
from collections.abc import Callable
from typing import Any

Stock = Callable[..., Any]
"""The method or function of OpenPrompt's that a repair has replaced."""


def around(owner: object, name: str) -> Callable[[Callable[..., Any]], None]:
    """Decorator: calls of ``owner.name`` go to the decorated function, with the stock one as first argument."""

    def install(replacement: Callable[..., Any]) -> None:
        stock = getattr(owner, name)

        @functools.wraps(stock)
        def method(*args: Any, **kwargs: Any) -> Any:
            return replacement(stock, *args, **kwargs)

        setattr(owner, name, method)

    return install
