"""A user's own verbalizers and templates: importing them, and noticing when their code changes."""

import sys
from functools import cache
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any

import xxhash
from openprompt.prompts import TEMPLATE_CLASS, VERBALIZER_CLASS

from ..verbalizers.base import LearningVerbalizer

_KNOWN_PACKAGES = ("openprompt", "openprompt_lleinc")


def import_all(names: Any, config_folder: Path) -> list[str]:
    """Run each file or module, and return the names with the files' paths made absolute."""
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise ValueError(f"imports should be a list of files or modules, such as [my_verbalizers.py], not {names!r}.")
    return [_import_file(name, config_folder) if name.endswith(".py") else _import_module(name) for name in names]


def _import_module(name: str) -> str:
    try:
        import_module(name)
    except ModuleNotFoundError as error:
        raise ValueError(f"imports names {name}, which cannot be imported: {error}. A file ends in .py.") from error
    return name


def _import_file(name: str, config_folder: Path) -> str:
    paths = [path.resolve() for path in (config_folder / name, Path(name)) if path.is_file()]
    if not paths:
        raise FileNotFoundError(f"imports names {name}, which is neither beside the config nor in this folder.")
    path = paths[0]
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))  # It may import its neighbours, as a script would.
    spec: Any = spec_from_file_location(f"lleinc_imports_{path.stem}", path)
    module = sys.modules[spec.name] = module_from_spec(spec)
    spec.loader.exec_module(module)
    return str(path)


def _is_outside(kind: type) -> bool:
    return kind.__module__.partition(".")[0] not in _KNOWN_PACKAGES


def verbalizer_classes(config: Any) -> list[type]:
    """The config's verbalizer, followed by its members if it is an ensemble."""
    members = config[config.verbalizer].get("verbalizers") if config.verbalizer == "ensemble_verbalizer" else None
    return [VERBALIZER_CLASS[name] for name in [config.verbalizer, *(members or [])] if name in VERBALIZER_CLASS]


def is_foreign(kind: type) -> bool:
    """Whether a verbalizer may read and learn in ways that only the whole model and a runner can serve."""
    return not issubclass(kind, LearningVerbalizer) and (_is_outside(kind) or hasattr(kind, "train_proto"))


def template_code(config: Any) -> str:
    """A digest of the template's code, or nothing if it is OpenPrompt's or ours."""
    return _code_of(TEMPLATE_CLASS[config.template])


def trial_code(config: Any) -> list[str]:
    return [template_code(config), *map(_code_of, verbalizer_classes(config))]


@cache
def _code_of(kind: type) -> str:
    """A digest of the class's file, and of every imported file of the user's in that folder or below it."""
    if not _is_outside(kind):
        return ""
    source = Path(getattr(sys.modules[kind.__module__], "__file__", "")).resolve()
    imported = {Path(name).resolve() for name in _imported_files()}
    neighbours = {path for path in imported if path.is_relative_to(source.parent) and "site-packages" not in path.parts}
    files = sorted(path for path in {source, *neighbours} if path.is_file())
    return xxhash.xxh3_128_hexdigest(b"".join(path.read_bytes() for path in files))


def _imported_files() -> list[str]:
    names = (getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values()))
    return [name for name in names if isinstance(name, str) and name.endswith(".py")]
