"""What the trials of one process share, so that nothing is loaded, tokenised or encoded twice."""

from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from openprompt.data_utils import InputExample

from ..encoding import Encoder, View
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
        encoded: How many prompts a frozen model has had to encode.
    """

    def __init__(self, config: Any) -> None:
        self._cache = StateCache(Path(config.cache or Path(config.logging.path_base) / "states").expanduser())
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
                "a file or a choice. Put the templates that you want in dataset.templates."
            )
        each = []
        for choice in range(len(self.data(config).task.templates_for(is_causal(self.model(config).wrapper))) or 1):
            own = config.clone()
            own[config.template].choice = choice
            each.append(self._states(own, examples, views))
        return replace(each[0], templates=[states.templates[0] for states in each])

    def _states(self, config: Any, examples: Sequence[InputExample], views: Sequence[View]) -> MaskStates:
        model, data = self.model(config), self.data(config)
        key = _model_key(config), data.digest, config.template, config[config.template], config.reproduce
        encoder = self.keep(
            "encoder",
            key,
            lambda: Encoder(model.plm, build_template(config, model, data), self._cache),
            room=_TEMPLATES,
        )

        def read() -> MaskStates:
            before = encoder.encoded
            states = MaskStates.read(encoder, tokenized(config, model, encoder.template, examples), views)
            self.encoded += encoder.encoded - before
            return states

        rows = [(row.text_a, row.text_b, row.label, row.meta) for row in examples]
        return self.keep("states", (key, config.dataloader, rows, views), read, room=4 * _TEMPLATES)


def _model_key(config: Any) -> Any:
    return config.plm.model_name, config.plm.model_path, config.environment.num_gpus > 0
