"""Loading a language model."""

import json
import os
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import torch
from transformers import PreTrainedModel, PreTrainedTokenizerBase
from transformers.activations import NewGELUActivation
from transformers.utils import ModelOutput, logging

from ..compat.hub import cached_folder, source_of
from ..compat.loading import DeviceMap, check_dtype
from ..quantization import INT8, Int8Linear, dtype_of, multiplies_int8, quantize
from .devices import best_device
from .precision import Weights, check_memory, default_dtype

if TYPE_CHECKING:
    from openprompt.plms.utils import TokenizerWrapper


class Checkpoint(NamedTuple):
    """A hub name or an absolute folder, with the hub's commit, the precision, and any of ``LOADERS`` that opens it."""

    name: str
    revision: str | None = None
    dtype: str | None = None
    loader: str | None = None


class Loader(NamedTuple):
    """Opens a kind of checkpoint that ``load_plm`` would misread, as a model and a tokenizer."""

    recognises: Callable[[str], bool]
    load: Callable[[Checkpoint, DeviceMap], tuple[torch.nn.Module, PreTrainedTokenizerBase]]


LOADERS: dict[str, Loader] = {}
_CHARACTERS_TO_TRY = 200
TOKENIZING = threading.Lock()  # sentence-transformers changes a shared tokenizer's settings while it runs.


class LanguageModel(NamedTuple):
    """A loaded model, with OpenPrompt's tokenizer wrapper class where that is known.

    A sentence-transformers model or a PEFT wrapper may stand in for the ``plm``, as far as its featurizer needs.
    """

    plm: PreTrainedModel
    tokenizer: PreTrainedTokenizerBase
    wrapper: "type[TokenizerWrapper] | None" = None
    checkpoint: Checkpoint = Checkpoint("")

    def new_wrapper(self, **settings: object) -> "TokenizerWrapper":
        assert self.wrapper, "Only a model that load_plm has opened is read through OpenPrompt's templates."
        return self.wrapper(tokenizer=self.tokenizer, **settings)

    @property
    def is_causal(self) -> bool:
        """Whether the model sees nothing after the mask."""
        from openprompt import plms

        return issubclass(self.wrapper or object, plms.LMTokenizerWrapper | plms.T5LMTokenizerWrapper)

    @property
    def parameter_count(self) -> int:
        quantized = (layer.weight for layer in self.plm.modules() if isinstance(layer, Int8Linear))
        return sum(weights.numel() for weights in [*self.plm.parameters(), *quantized])

    @property
    def is_plain_modernbert(self) -> bool:
        return not self.checkpoint.loader and self.plm.config.model_type == "modernbert"

    @property
    def lacks_head(self) -> bool:
        """Whether ``load_plm`` found no vocabulary head in the checkpoint, as with a sentence encoder."""
        random = getattr(self.plm, "random_parameters", ())
        return any(key.endswith("weight") and not key.startswith(f"{self.plm.base_model_prefix}.") for key in random)

    @property
    def lacks_decoder(self) -> bool:
        """Whether it is an encoder-decoder whose checkpoint held only the encoder, as sentence-t5's does."""
        random = getattr(self.plm, "random_parameters", ())
        return any("decoder." in name for name in random) and self.plm.config.is_encoder_decoder

    def unknown_proportion(self, text: str) -> float:
        """The share of the characters at a text's start that the tokenizer turns into its unknown token."""
        start = text[:_CHARACTERS_TO_TRY]
        with TOKENIZING:
            tokens = self.tokenizer.encode(start, add_special_tokens=False, verbose=False)
        if self.tokenizer.unk_token_id not in tokens:
            return 0.0
        known = self.tokenizer.decode(tokens, skip_special_tokens=True)
        return 1 - len("".join(known.split())) / len("".join(start.split()))


@contextmanager
def loading(name: str) -> Iterator[None]:
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()  # A sentence encoder has no vocabulary head, and that needs no warning.
    try:
        yield
    except (OSError, ValueError) as error:
        # The hub's further lines say how to get access, while transformers' list every model that it knows.
        reason = str(error) if isinstance(error, OSError) else str(error).splitlines()[0]
        raise OSError(f"The model {name!r} could not be loaded: {reason}") from error
    except ImportError as error:  # Gemma 3n, for one, needs timm for its images.
        raise OSError(f"The model {name!r} could not be loaded: {' '.join(str(error).split())}") from error
    finally:
        logging.set_verbosity(verbosity)


def loader_for(name: str, revision: str | None = None) -> str | None:
    """Which of ``LOADERS`` a checkpoint needs, if any."""
    with loading(name):
        source = source_of(os.path.expanduser(name), revision, with_modules=True)
        return next((key for key, loader in LOADERS.items() if loader.recognises(source)), None)


def load_model(
    wanted: Checkpoint,
    device_map: DeviceMap = None,
    model_type: str = "auto",
    specials: list[str] | None = None,
    on_cpu: bool = False,
) -> LanguageModel:
    """A model of the caller's own, on the best device. ``model_type`` and ``specials`` are as for ``load_plm``.

    Where int8 cannot run, the model gets its default precision.
    """
    check_dtype(wanted.dtype)
    device = torch.device("cpu") if on_cpu else best_device()
    if wanted.dtype == INT8 and (device_map or not multiplies_int8(device)):
        wanted = wanted._replace(dtype=_default_dtype(wanted, device_map))
    name, revision, dtype, loader = wanted
    loaded_as = "auto" if dtype == INT8 else dtype
    with loading(name):
        if not device_map:
            check_memory(_weights(wanted), str(dtype or "float32").removeprefix("torch."), device)
        if loader:
            source = source_of(name, revision, with_modules=True)
            plm, tokenizer = LOADERS[loader].load(wanted._replace(name=source, dtype=loaded_as), device_map)
            wrapper = None
        else:
            from openprompt import plms

            options = {"revision": revision, "dtype": loaded_as, "device_map": device_map}
            plm, tokenizer, _, wrapper = plms.load_plm(model_type, name, specials, **options)
        if dtype == INT8:
            quantize(plm)
    folder = cached_folder(name, revision)
    checkpoint = Checkpoint(name, folder.name if folder else None, dtype_of(plm), loader)
    return LanguageModel(plm if device_map else plm.to(device), tokenizer, wrapper, checkpoint)


def _weights(checkpoint: Checkpoint) -> Weights:
    with_modules = checkpoint.loader in LOADERS
    return Weights.of(Path(source_of(os.path.expanduser(checkpoint.name), checkpoint.revision, with_modules)))


def _default_dtype(checkpoint: Checkpoint, device_map: DeviceMap) -> str:
    places = device_map.values() if isinstance(device_map, Mapping) else [device_map]
    device = torch.device("cpu") if set(map(str, places)) <= {"cpu", "disk"} else best_device()
    with loading(checkpoint.name):
        return default_dtype(checkpoint.name, _weights(checkpoint), device)


def full_name(name: str | Path) -> str:
    """A hub name, or a folder's absolute path."""
    folder = Path(name).expanduser()
    return str(folder.resolve() if folder.is_dir() else name)


def shared_model(wanted: Checkpoint, device_map: DeviceMap = None) -> LanguageModel:
    """A model that nobody may change. The latest four stay loaded, so that cross-validation and refits share them."""
    folder = Path(wanted.name).expanduser()
    dtype = str(wanted.dtype or _default_dtype(wanted, device_map)).removeprefix("torch.")
    if not folder.is_dir():
        return _shared(wanted._replace(dtype=dtype), json.dumps(device_map, default=str), ())
    files = tuple((path.name, path.stat().st_mtime_ns) for path in sorted(folder.iterdir()))
    checkpoint = Checkpoint(full_name(folder), None, dtype, wanted.loader)
    return _shared(checkpoint, json.dumps(device_map, default=str), files)


@lru_cache(maxsize=4)
def _shared(checkpoint: Checkpoint, device_map: str, files: tuple[tuple[str, int], ...]) -> LanguageModel:
    model = load_model(checkpoint, json.loads(device_map))
    for module in model.plm.modules():
        if isinstance(getattr(module, "act", None), NewGELUActivation):  # T5 spells this out in eight steps.
            module.act = torch.nn.GELU(approximate="tanh")
    if model.is_plain_modernbert:
        model.plm.config.raw_last_layer = False  # The cache knows a model by its config and weights.
        model.plm.base_model.register_forward_hook(_with_normed_last_layer)
    return model


def _with_normed_last_layer(body: PreTrainedModel, inputs: object, outputs: ModelOutput) -> ModelOutput:
    """ModernBERT's last hidden layer has passed the final norm in transformers 5, and has not in 4.57."""
    if outputs.hidden_states:
        outputs.hidden_states = (*outputs.hidden_states[:-1], outputs.last_hidden_state)
    return outputs
