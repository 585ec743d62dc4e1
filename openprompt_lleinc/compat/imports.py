"""Names that OpenPrompt imports and transformers has since removed."""

import sys
from importlib import import_module
from types import ModuleType

from .adamw import AdamW


def restore_removed_names() -> None:
    """Put back each missing name. Runs before OpenPrompt's own imports."""
    # This import replaces sys.modules["transformers"], which would drop anything set on it earlier.
    import_module("transformers.processing_utils")
    generation = import_module("transformers.generation")
    _ensure("transformers.generation_utils", GenerationMixin=generation.GenerationMixin)
    _ensure("transformers", AdamW=AdamW)
    # OpenPrompt uses these two in annotations only, and never uses the file name.
    _ensure("transformers.data.processors")
    _ensure(
        "transformers.data.processors.utils",
        InputExample=type("InputExample", (), {}),
        InputFeatures=type("InputFeatures", (), {}),
    )
    _ensure("transformers.tokenization_utils", SPECIAL_TOKENS_MAP_FILE="special_tokens_map.json")


def _ensure(module_name: str, **attributes: object) -> None:
    try:
        module = import_module(module_name)
    except ModuleNotFoundError:
        module = sys.modules[module_name] = ModuleType(module_name)
        module.__path__ = []
    for name, value in attributes.items():
        if not hasattr(module, name):
            setattr(module, name, value)
