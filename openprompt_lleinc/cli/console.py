"""How every command talks: notes and errors on standard error, and no tracebacks."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager

import typer


@contextmanager
def reporting() -> Iterator[None]:
    """Show our notes, hush the libraries, and end any failure with one message and status 1."""
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    logging.basicConfig(format="Note: %(message)s", level=logging.WARNING)
    try:
        yield
    except (Exception, SystemExit) as error:  # OpenPrompt reports some failures by exit(0)
        if os.environ.get("LLEINC_DEBUG"):
            raise
        expected = isinstance(error, ValueError | OSError)
        message = str(error) if expected else f"{type(error).__name__}: {error} (LLEINC_DEBUG=1 shows where)"
        typer.echo(f"Error: {message}", err=True)
        raise typer.Exit(1) from None
