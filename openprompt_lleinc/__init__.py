"""Few-shot text classification with a frozen language model, as a plugin for OpenPrompt.

Import this package before OpenPrompt. The import is light: it arms the repairs that OpenPrompt needs on
current transformers, and each public name loads its own dependencies on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .compat import arm as _arm

if TYPE_CHECKING:
    from .backbone.views import View
    from .codebook_classifier import CodebookClassifier
    from .estimator import PromptClassifier
    from .featurizers.prompted import encode
    from .head.sklearn_lleinc import LLEINC
    from .verbalizers import EnsembleVerbalizer, LLEINCVerbalizer, ProtoVerbalizer, predict_logits

__version__ = "0.6.0"
__all__ = [
    "LLEINC",
    "CodebookClassifier",
    "EnsembleVerbalizer",
    "LLEINCVerbalizer",
    "PromptClassifier",
    "ProtoVerbalizer",
    "View",
    "encode",
    "predict_logits",
]

_HOMES = {
    "CodebookClassifier": ".codebook_classifier",
    "PromptClassifier": ".estimator",
    "LLEINC": ".head.sklearn_lleinc",
    "View": ".backbone.views",
    "encode": ".featurizers.prompted",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES.get(name, ".verbalizers"), __name__), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


_arm(afterwards=lambda: import_module(".verbalizers", __name__))  # That registers their names for configs.
