"""What the trials of one process share, so that nothing is loaded, tokenised or encoded twice."""

from collections import OrderedDict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from openprompt.data_utils import InputExample

from ..encoding import Encoder
from ..encoding.cache import StateCache, fingerprint
from ..verbalizers.inference import MaskStates
from .data import Data, load_data, note_small_classes
from .parts import Model, build_template, tokenized

T = TypeVar("T")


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
        key = {**config.dataset, "noisy_labels": None}, config.method is None
        data = self.keep("data", key, lambda: load_data(config))
        shots = config.get("sampling_from_train", {}).get("num_examples_per_label")
        self.keep("note", (key, shots), lambda: note_small_classes(config, data))
        return data

    def model(self, config: Any) -> Model:
        """The pretrained model. Whoever tunes it must load their own."""
        return self.keep("model", _model_key(config), lambda: Model.load(config))

    def weights(self, config: Any) -> str:
        return self.keep("weights", _model_key(config), lambda: fingerprint(self.model(config).plm).hex())

    def states(self, config: Any, examples: Sequence[InputExample]) -> MaskStates:
        """The examples' states in the pretrained model, under the config's template."""
        model, data = self.model(config), self.data(config)
        key = _model_key(config), data.digest, config.template, config[config.template], config.reproduce
        encoder = self.keep(
            "encoder", key, lambda: Encoder(model.plm, build_template(config, model, data), self._cache)
        )

        def read() -> MaskStates:
            before = encoder.encoded
            states = MaskStates.read(encoder, tokenized(config, model, encoder.template, examples))
            self.encoded += encoder.encoded - before
            return states

        rows = [(row.text_a, row.text_b, row.label, row.meta) for row in examples]
        return self.keep("states", (key, config.dataloader, rows), read, room=3)


def _model_key(config: Any) -> Any:
    return config.plm.model_name, config.plm.model_path, config.environment.num_gpus > 0
