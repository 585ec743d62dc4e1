"""Repairs to OpenPrompt 1.0.1, applied in memory when it is first imported."""

import sys
from collections.abc import Callable, Sequence
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any


def arm(afterwards: Callable[[], object]) -> None:
    """Repair OpenPrompt as soon as it is imported, or now if it already is, and then call ``afterwards``."""
    if "openprompt" in sys.modules:
        _repair_classes()
        afterwards()
    else:
        sys.meta_path.insert(0, _RepairOnImport(afterwards))


def _repair_classes() -> None:
    from . import checkpoints, examples, models, runners, templates, tokenization, windows

    for module in (tokenization, templates, examples, models, runners, checkpoints, windows):
        module.repair()


class _RepairOnImport(MetaPathFinder):
    """Wraps the loader that would have imported ``openprompt`` anyway."""

    def __init__(self, afterwards: Callable[[], object]) -> None:
        self._afterwards = afterwards
        self._searching = False

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if fullname != "openprompt" or self._searching:
            return None
        self._searching = True
        try:
            spec = find_spec(fullname)
        finally:
            self._searching = False
        if spec is None or spec.loader is None:
            return spec
        loader: Any = spec.loader
        execute = loader.exec_module

        def execute_with_repairs(module: ModuleType) -> None:
            from .imports import restore_removed_names

            del loader.exec_module
            restore_removed_names()
            execute(module)
            sys.meta_path.remove(self)
            _repair_classes()
            self._afterwards()

        loader.exec_module = execute_with_repairs
        return spec
