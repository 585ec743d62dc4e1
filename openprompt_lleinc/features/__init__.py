"""Texts and OpenPrompt's batches to features. The doors reach the encoder only through this package."""

from ..compat.loading import DeviceMap
from ..encoding.backbone import evaluating, explaining_length
from ..encoding.batching import Prompt
from ..encoding.cache import same_states, tolerance, trainable_digest
from ..encoding.views import ALL_VIEWS, LEXICAL, OUTPUTS, View

# isort: off
# Importing a kind of backbone registers it, and a later kind is asked first whether it accepts a model.
from . import masked, causal, sentence, instruction, sentence_transformer, pair, entailment  # noqa: F401

# isort: on
from .featurizer import Featurizer
from .models import LanguageModel
from .states import States

__all__ = [
    "ALL_VIEWS",
    "LEXICAL",
    "OUTPUTS",
    "DeviceMap",
    "Featurizer",
    "LanguageModel",
    "Prompt",
    "States",
    "View",
    "evaluating",
    "explaining_length",
    "same_states",
    "tolerance",
    "trainable_digest",
]
