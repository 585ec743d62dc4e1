"""Prompts to hidden states and label-word logits, fast."""

from .encoder import Encoder, encode
from .views import View

__all__ = ["Encoder", "View", "encode"]
