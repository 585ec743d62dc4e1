"""Texts and OpenPrompt's batches to features. The doors reach the encoder only through this package."""

from ..encoding.backbone import evaluating
from ..encoding.cache import same_states, tolerance
from ..encoding.views import ALL_VIEWS, View
from . import causal, masked, sentence  # noqa: F401 (Importing a kind of backbone registers it.)
from .featurizer import Featurizer
from .models import LanguageModel
from .states import States

__all__ = ["ALL_VIEWS", "Featurizer", "LanguageModel", "States", "View", "evaluating", "same_states", "tolerance"]
