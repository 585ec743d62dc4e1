"""What OpenPrompt's verbalizers learn but leave out of their ``state_dict``, so that a reload silently forgets it."""

from typing import Any

import torch
from openprompt import Verbalizer
from openprompt.prompts import AutomaticVerbalizer, ProtoVerbalizer

from .patching import around


def repair() -> None:
    _keep(Verbalizer, "_calibrate_logits")
    _keep(AutomaticVerbalizer, "label_words_ids", accumulate=False)
    _keep(ProtoVerbalizer, "trained")


def _keep(owner: type, name: str, **implied: Any) -> None:
    """Save an attribute once it is set. Loading it also sets the ``implied`` ones; older checkpoints still load."""

    @around(owner, "_save_to_state_dict")
    def save(stock: Any, self: Any, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        stock(self, destination, prefix, keep_vars)
        value = vars(self).get(name)
        if value is not None and value is not False:
            destination[prefix + name] = torch.as_tensor(value)

    @around(owner, "_load_from_state_dict")
    def load(stock: Any, self: Any, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        if prefix + name in state:
            value = state.pop(prefix + name)
            value = value.to(next(self.parameters(), value).device) if value.ndim else value.item()
            vars(self).update({name: value, **implied})
        stock(self, state, prefix, *rest)
