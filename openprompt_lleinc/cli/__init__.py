"""The ``lleinc`` command. Its modules import heavy libraries only inside a command, so ``--help`` is quick."""

import typer

from . import experiment_commands, table_commands

app = typer.Typer(
    help="Classify text from a handful of examples, with a frozen language model.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(table_commands.commands)
app.add_typer(experiment_commands.commands)
