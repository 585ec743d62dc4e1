"""OpenPrompt's ``Verbalizer`` contract, over the encoder and the mathematics."""

from openprompt.prompts import VERBALIZER_CLASS

from . import runners
from .ensemble import EnsembleVerbalizer
from .inference import predict_logits
from .lleinc import LLEINCVerbalizer
from .proto import ProtoVerbalizer

__all__ = ["EnsembleVerbalizer", "LLEINCVerbalizer", "ProtoVerbalizer", "predict_logits"]

VERBALIZER_CLASS.update(
    lleinc_verbalizer=LLEINCVerbalizer,
    proto_verbalizer=ProtoVerbalizer,
    ensemble_verbalizer=EnsembleVerbalizer,
)
runners.install()
