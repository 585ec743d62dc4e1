"""Building a verbalizer from its YAML section, without OpenPrompt's habit of dropping what it does not know."""

import inspect
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from openprompt.config import convert_cfg_to_dict
from yacs.config import CfgNode

from ..messages import refuse_unknown

# Keys that OpenPrompt's loaders and runners read from any verbalizer's section.
_RUNNER_KEYS = ("parent_config", "file_path", "choice", "optimize", "init_using_split", "num_classes")


def check_keys(section: Iterable[str], known: Sequence[str], where: str) -> None:
    refuse_unknown(section, [*known, *_RUNNER_KEYS], where)


def from_section(cls: Any, config: CfgNode, **kwargs: Any) -> Any:
    """Build from a YAML section, as OpenPrompt's ``from_config`` does.

    Raises:
        ValueError: For a key that the constructor does not take, naming the nearest one.
    """
    parameters = inspect.signature(cls).parameters
    section = convert_cfg_to_dict(config) or {}
    check_keys(section, list(parameters), f"the section of {cls.__name__}")
    for name in section.keys() & {"reg", "lr"}:
        with suppress(TypeError, ValueError):  # YAML reads 1e-3 as a string. The constructor judges the rest.
            section[name] = float(section[name])
    verbalizer = cls(**{name: value for name, value in {**section, **kwargs}.items() if name in parameters})
    if section.get("file_path"):
        if section.get("label_words"):
            raise ValueError("Label words come from label_words or from file_path. Remove one of the two.")
        verbalizer.from_file(section["file_path"], section.get("choice") or 0)
    return verbalizer
