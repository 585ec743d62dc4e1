"""Loading a language model."""

import json
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from huggingface_hub import try_to_load_from_cache
from openprompt import plms
from transformers.utils import logging

from ..compat.models import check_dtype
from ..encoding.devices import best_device


class Checkpoint(NamedTuple):
    """A hub name or an absolute folder, with the hub's commit and the precision."""

    name: str
    revision: str | None = None
    dtype: str | None = None


class LanguageModel(NamedTuple):
    """A loaded model, with OpenPrompt's tokenizer wrapper class where that is known."""

    plm: Any
    tokenizer: Any
    wrapper: Any = None
    checkpoint: Checkpoint = Checkpoint("")

    @property
    def is_causal(self) -> bool:
        """Whether the model sees nothing after the mask."""
        return issubclass(self.wrapper or object, plms.LMTokenizerWrapper | plms.T5LMTokenizerWrapper)

    @property
    def lacks_head(self) -> bool:
        """Whether ``load_plm`` found no vocabulary head in the checkpoint, as with a sentence encoder."""
        body, random = f"{self.plm.base_model_prefix}.", getattr(self.plm, "random_parameters", ())
        return any(key.endswith("weight") and not key.startswith(body) for key in random)

    @property
    def lacks_decoder(self) -> bool:
        """Whether it is an encoder-decoder whose checkpoint held only the encoder, as sentence-t5's does."""
        random = getattr(self.plm, "random_parameters", ())
        return self.plm.config.is_encoder_decoder and any("decoder." in name for name in random)


def load_model(
    wanted: Checkpoint, device_map: Any = None, model_type: str = "auto", specials: Any = None, on_cpu: bool = False
) -> LanguageModel:
    """A model of the caller's own, on the best device. ``model_type`` and ``specials`` are as for ``load_plm``."""
    name, revision, dtype = wanted
    check_dtype(dtype)
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()  # A sentence encoder has no vocabulary head, and that needs no warning.
    try:
        options = {"revision": revision, "dtype": dtype, "device_map": device_map}
        plm, tokenizer, _, wrapper = plms.load_plm(model_type, name, specials, **options)
    except (OSError, ValueError) as error:
        raise OSError(f"The model {name!r} could not be loaded: {str(error).splitlines()[0]}") from error
    finally:
        logging.set_verbosity(verbosity)
    # A hub model's commit names the folder that it was downloaded to.
    config = None if Path(name).is_dir() else try_to_load_from_cache(name, "config.json", revision=revision)
    commit = Path(config).parent.name if isinstance(config, str) else None
    checkpoint = Checkpoint(name, commit, str(plm.dtype).removeprefix("torch."))
    return LanguageModel(plm if device_map or on_cpu else plm.to(best_device()), tokenizer, wrapper, checkpoint)


def shared_model(wanted: Checkpoint, device_map: Any = None) -> LanguageModel:
    """A model that nobody may change. The latest two stay loaded, so that cross-validation and refits share them."""
    folder = Path(wanted.name).expanduser()
    # Half precision is safe for a model that was published in it, but only a GPU gains by it.
    dtype = str(wanted.dtype or ("auto" if best_device().type == "cuda" else "float32")).removeprefix("torch.")
    if not folder.is_dir():
        return _shared(wanted._replace(dtype=dtype), json.dumps(device_map, default=str), ())
    files = tuple((path.name, path.stat().st_mtime_ns) for path in sorted(folder.iterdir()))
    return _shared(Checkpoint(str(folder.resolve()), None, dtype), json.dumps(device_map, default=str), files)


@lru_cache(maxsize=2)
def _shared(checkpoint: Checkpoint, device_map: str, files: tuple[Any, ...]) -> LanguageModel:
    return load_model(checkpoint, json.loads(device_map))
