"""How every command talks: notes and errors on standard error, and no tracebacks."""

import logging
import os
import re
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import typer

from ..messages import Note


@contextmanager
def reporting() -> Iterator[None]:
    """Show our notes, hush the libraries, and end any failure with one message and status 1."""
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    logging.basicConfig(format="Note: %(message)s", level=logging.WARNING)
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "0" if sys.stderr.isatty() else "1")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_our_warning
            yield
    except (BrokenPipeError, typer.Exit):  # a reader such as `head` has had enough, or a helper has finished
        raise
    except (Exception, SystemExit) as error:  # OpenPrompt reports some failures by exit(0)
        if os.environ.get("LLEINC_DEBUG"):
            raise
        expected = isinstance(error, ValueError | OSError)
        message = str(error) if expected else f"{type(error).__name__}: {error} (LLEINC_DEBUG=1 shows where)"
        typer.echo(f"Error: {printable(message)}", err=True)
        raise typer.Exit(1) from None


@contextmanager
def sharing(work: Callable[..., Any]) -> Iterator[Any]:
    """Yields a ``team.Share`` in the first process. Any other does its part of the work, and ends here."""
    from ..team import is_helper, leading, serve

    if is_helper():
        serve(work)
        raise typer.Exit
    with leading(work) as share:
        yield share


def _show_our_warning(message: Warning | str, category: type[Warning], *_: Any, **__: Any) -> None:
    if issubclass(category, Note):
        tell(f"Note: {message}")


def printable(value: Any) -> str:
    """A user's text, with the control characters that could steer a terminal spelt out."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda match: repr(match[0])[1:-1], str(value))


def tell(message: str) -> None:
    typer.echo(printable(message), err=True)


def show_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Print a table in which nothing is read as markup."""
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    table = Table(*(Column(name, overflow="fold") for name in header), box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    Console(width=None if sys.stdout.isatty() else 160).print(table)
