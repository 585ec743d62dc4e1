"""ModernBERT's last hidden layer, which has passed the final norm in transformers 5 and has not in 4.57."""

from functools import partial

import torch
from transformers import PreTrainedModel
from transformers.utils import ModelOutput

RAW = "modernbert-raw"


def fix_last_layer(plm: PreTrainedModel, raw: bool) -> None:
    """Make the last layer the same under either version. It is ``raw`` only for folders that were saved so."""
    body = plm.base_model
    plm.config.raw_last_layer = raw  # The cache knows a model by its config and weights.
    if raw:
        body.deferred_norm = body.final_norm
        body.final_norm = torch.nn.Identity()
    body.register_forward_hook(partial(_fixed, raw))


def _fixed(raw: bool, body: PreTrainedModel, inputs: object, outputs: ModelOutput) -> ModelOutput:
    if raw:
        outputs.last_hidden_state = body.deferred_norm(outputs.last_hidden_state)
    elif outputs.hidden_states:
        outputs.hidden_states = (*outputs.hidden_states[:-1], outputs.last_hidden_state)
    return outputs
