"""Faults of the templates that hold trainable embeddings."""

import copy
from typing import Any

from openprompt.data_utils import InputFeatures
from openprompt.prompts import MixedTemplate, PtuningTemplate, SoftTemplate

from .patching import around


def repair() -> None:
    around(SoftTemplate, "post_processing_outputs")(_trim_hidden_states)
    for template in (MixedTemplate, PtuningTemplate, SoftTemplate):
        around(template, "process_batch")(_leave_batch_intact)


def _trim_hidden_states(stock: Any, self: Any, outputs: Any) -> Any:
    """Drop the soft prefix from the hidden states as well as the logits, so both line up with the mask."""
    outputs = stock(self, outputs)
    if not self.model_is_encoder_decoder and outputs.hidden_states is not None:
        length = outputs.logits.shape[1]
        outputs.hidden_states = tuple(states[:, -length:] for states in outputs.hidden_states)
    return outputs


def _leave_batch_intact(stock: Any, self: Any, batch: Any) -> Any:
    """Erase ``input_ids`` in a copy, so that a verbalizer can still tell the examples apart."""
    duplicate = InputFeatures(**batch.to_dict()) if isinstance(batch, InputFeatures) else copy.copy(batch)
    return stock(self, duplicate)
