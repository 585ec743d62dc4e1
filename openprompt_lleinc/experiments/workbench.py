"""What the trials of one process share, so that nothing is loaded, tokenised or encoded twice."""

from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import torch
from openprompt.data_utils import InputExample

from ..distributed import Share, is_helper
from ..encoding import Encoder, View
from ..encoding.batching import Prompt, trim
from ..encoding.cache import StateCache, fingerprint
from ..encoding.templates import is_causal
from ..verbalizers.inference import MaskStates
from .data import Data, load_data, note_small_classes
from .parts import Model, build_template, tokenized
from .tasks import TRIAL_KEYS

T = TypeVar("T")
_TEMPLATES = 4  # that stay in memory together


class Workbench:
    """Keeps the latest of each thing. Hidden states also go to the cache on disk.

    Attributes:
        share: Hands out :meth:`encode`'s work; by default all to this process.
        encoded: How many prompts a frozen model has had to encode.
    """

    def __init__(self) -> None:
        self.share: Share = lambda rows, *common: [self.encode(rows, *common)]
        self._kept: dict[str, OrderedDict[str, Any]] = {}
        self.encoded = 0

    def keep(self, kind: str, key: Any, build: Callable[[], T], room: int = 1) -> T:
        """The thing of this kind that was built for this key, or a new one in place of the oldest."""
        shelf, name = self._kept.setdefault(kind, OrderedDict()), repr(key)
        if name not in shelf:
            if len(shelf) == room:
                shelf.popitem(last=False)
            shelf[name] = build()
        shelf.move_to_end(name)
        return shelf[name]

    def data(self, config: Any) -> Data:
        key = {**config.dataset, **dict.fromkeys(TRIAL_KEYS)}, config.method is None
        data = self.keep("data", key, lambda: load_data(config))
        shots = config.get("sampling_from_train", {}).get("num_examples_per_label")
        self.keep("note", (key, shots), lambda: note_small_classes(config, data))
        return data

    def model(self, config: Any) -> Model:
        """The pretrained model. Whoever tunes it must load their own."""
        return self.keep("model", _model_key(config), lambda: Model.load(config))

    def weights(self, config: Any) -> str:
        return self.keep("weights", _model_key(config), lambda: fingerprint(self.model(config).plm).hex())

    def states(self, config: Any, examples: Sequence[InputExample], views: Sequence[View] = ()) -> MaskStates:
        """The examples' states in the pretrained model, under the config's template or all of the task's."""
        if not config.dataset.join_templates:
            return self._states(config, examples, views)
        section = config[config.template]
        if section.get("text") or section.get("file_path") or section.get("choice"):
            raise ValueError(
                f"dataset.join_templates reads all of dataset.templates, so {config.template} may not set a text, "
                "a file or a choice, as sweep.templates does. Put the templates that you want in dataset.templates."
            )
        each = []
        for choice in range(len(self.data(config).task.templates_for(is_causal(self.model(config).wrapper))) or 1):
            own = config.clone()
            own[config.template].choice = choice
            each.append(self._states(own, examples, views))
        return replace(each[0], templates=[states.templates[0] for states in each])

    def _states(self, config: Any, examples: Sequence[InputExample], views: Sequence[View]) -> MaskStates:
        def read() -> MaskStates:
            model = self.model(config)
            rows = tokenized(config, model, self._encoder(config).template, examples)

            def encode(wanted: list[View]) -> list[torch.Tensor]:
                states, counts = zip(*self.share(list(map(trim, rows)), config, wanted))
                self.encoded += sum(counts)
                return [torch.cat(parts) for parts in zip(*states)]

            return MaskStates.of_rows(model.plm, encode, rows, views)

        texts = [(row.text_a, row.text_b, row.label, row.meta) for row in examples]
        key = self._template_key(config), config.dataloader, texts, views
        return self.keep("states", key, read, room=4 * _TEMPLATES)

    def encode(self, prompts: list[Prompt], config: Any, views: list[View]) -> tuple[list[torch.Tensor], int]:
        """The prompts' views, and how many were not in the cache."""
        encoder = self._encoder(config)
        before = encoder.encoded
        return encoder.encode(prompts, views), encoder.encoded - before

    def _encoder(self, config: Any) -> Encoder:
        def build() -> Encoder:
            model = self.model(config)
            cache = StateCache(Path(config.cache or Path(config.logging.path_base) / "states").expanduser())
            return Encoder(model.plm, build_template(config, model, self.data(config)), cache, not is_helper())

        return self.keep("encoder", self._template_key(config), build, room=_TEMPLATES)

    def _template_key(self, config: Any) -> Any:
        return _model_key(config), self.data(config).digest, config.template, config[config.template], config.reproduce


def _model_key(config: Any) -> Any:
    return (
        config.plm.model_name,
        config.plm.model_path,
        config.plm.dtype,
        config.plm.device_map,
        config.environment.num_gpus > 0,
    )
