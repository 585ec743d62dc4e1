"""How every command talks: notes and errors on standard error, and no tracebacks."""

import io
import os
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import typer

from ..messages import Note, printable

if TYPE_CHECKING:
    from ..distributed import Share


@contextmanager
def reporting() -> Iterator[None]:
    """Show our notes, hush the libraries, and end any failure with one message and status 1."""
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "0" if sys.stderr.isatty() else "1")
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # Windows gives a redirected stream its legacy code page.
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    shown: set[str] = set()

    def show_once(message: Warning | str, category: type[Warning], *_: object, **__: object) -> None:
        if issubclass(category, Note) and str(message) not in shown:
            shown.add(str(message))
            tell(f"Note: {message}")

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", Note)
            warnings.showwarning = show_once
            yield
    except (BrokenPipeError, typer.Exit):  # A reader such as `head` has had enough, or a helper has finished.
        raise
    except (Exception, SystemExit) as error:  # OpenPrompt reports some failures by calling exit(0).
        if os.environ.get("LLEINC_DEBUG"):
            raise
        expected = isinstance(error, ValueError | OSError)
        message = str(error) if expected else f"{type(error).__name__}: {error} (LLEINC_DEBUG=1 shows where)"
        typer.echo(f"Error: {printable(message)}", err=True)
        raise typer.Exit(1) from None


@contextmanager
def sharing(work: Callable[..., Any]) -> Iterator["Share"]:
    """Yields a ``distributed.Share`` in the first process. Any other does its part of the work, and ends here."""
    from ..distributed import is_helper, leading, serve

    if is_helper():
        serve(work)
        raise typer.Exit
    with _stopping_cleanly(), leading(work) as share:
        yield share


@contextmanager
def _stopping_cleanly() -> Iterator[None]:
    """Take SIGTERM, which schedulers send, as Ctrl-C. Otherwise it would leave drafts behind, and say nothing."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    earlier = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, earlier)


def tell(message: str) -> None:
    typer.echo(printable(message), err=True)


def show_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a table in which nothing is read as markup."""
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    table = Table(*(Column(Text(printable(name)), overflow="fold") for name in header), box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    console = Console(width=None if sys.stdout.isatty() else 160)
    with console.capture() as shown:  # rich would answer a closed pipe by exiting, which looks like a failure.
        console.print(table)
    typer.echo(shown.get(), nl=False)


def show_heading(variable: str) -> None:
    """Start a variable's part of the output. A plain classifier's has no heading."""
    if variable:
        typer.echo(f"\n{printable(variable)}\n{'=' * min(len(variable), 80)}")
