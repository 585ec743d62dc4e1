"""Loading the language models behind a classifier."""

import json
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from huggingface_hub import try_to_load_from_cache
from openprompt import plms
from transformers.utils import logging

from ..compat.models import check_dtype
from ..encoding.devices import best_device
from ..encoding.head import lacks_head


class Checkpoint(NamedTuple):
    name: str  # a hub name or an absolute folder
    revision: str | None = None
    dtype: str | None = None


@dataclass
class LanguageModel:
    """A loaded model. A sentence encoder is one whose checkpoint has no vocabulary head, and ``plm`` is its body."""

    checkpoint: Checkpoint
    plm: Any
    tokenizer: Any
    wrapper: type
    is_sentence_encoder: bool


def load_model(wanted: Checkpoint, device_map: Any = None) -> LanguageModel:
    """The latest two models stay loaded, so that cross-validation and refits share them."""
    check_dtype(wanted.dtype)
    folder, placement = Path(wanted.name).expanduser(), json.dumps(device_map, default=str)
    # Half precision is safe for a model that was published in it, but only a GPU gains by it.
    dtype = str(wanted.dtype or ("auto" if best_device().type == "cuda" else "float32")).removeprefix("torch.")
    if not folder.is_dir():
        return _load(wanted.name, wanted.revision, dtype, placement, ())
    files = tuple((path.name, path.stat().st_mtime_ns) for path in sorted(folder.iterdir()))
    return _load(str(folder.resolve()), None, dtype, placement, files)


@lru_cache(maxsize=2)
def _load(name: str, revision: str | None, dtype: str, placement: str, files: tuple[Any, ...]) -> LanguageModel:
    device_map = json.loads(placement)
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()  # a missing head is expected here
    try:
        plm, tokenizer, _, wrapper = plms.load_plm("auto", name, revision=revision, dtype=dtype, device_map=device_map)
    except (OSError, ValueError) as error:
        raise OSError(f"The model {name!r} could not be loaded: {str(error).splitlines()[0]}") from error
    finally:
        logging.set_verbosity(verbosity)
    headless = lacks_head(plm)
    plm = (plm.base_model if headless else plm).eval()
    checkpoint = Checkpoint(name, _commit(name, revision), str(plm.dtype).removeprefix("torch."))
    return LanguageModel(checkpoint, plm if device_map else plm.to(best_device()), tokenizer, wrapper, headless)


def _commit(name: str, revision: str | None) -> str | None:
    """A hub model's commit, which names the folder that it was downloaded to."""
    config = None if Path(name).is_dir() else try_to_load_from_cache(name, "config.json", revision=revision)
    return Path(config).parent.name if isinstance(config, str) else None
