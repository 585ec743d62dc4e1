"""``python -m openprompt_lleinc`` is the ``lleinc`` command, for launchers that take a module."""

from .cli import app

app(prog_name="lleinc")
