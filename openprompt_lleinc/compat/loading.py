"""What loading any checkpoint takes, with OpenPrompt or without it."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import get_session, hf_hub_url, try_to_load_from_cache

_DTYPES = ("float32", "bfloat16", "float16", "auto")
_HUB_SECONDS = 2


def cached_folder(name: str, revision: str | None) -> Path | None:
    """Where a hub model was downloaded to. The folder is named for its commit."""
    try:
        config = None if Path(name).is_dir() else try_to_load_from_cache(str(name), "config.json", revision=revision)
    except ValueError:  # It is a missing folder's path, which no hub model could have as its name.
        return None
    return Path(config).parent if isinstance(config, str) else None


def source_of(name: str, revision: str | None = None) -> str:
    """The name; or its downloaded folder if the hub is out of reach, which transformers would try for minutes."""
    folder = cached_folder(name, revision)
    return str(folder) if folder and not _hub_answers(hf_hub_url(name, "config.json")) else name


@cache
def _hub_answers(url: str) -> bool:
    try:
        return get_session().head(url, timeout=_HUB_SECONDS).status_code < 500
    except Exception:  # Which errors mean no network depends on the hub library's version.
        return False


def check_dtype(dtype: Any) -> None:
    if dtype is not None and str(dtype).removeprefix("torch.") not in _DTYPES:
        raise ValueError(f"dtype must be one of {', '.join(_DTYPES)}, not {dtype!r}.")


@contextmanager
def seeded() -> Iterator[None]:
    """A fixed seed makes every load the same model, as a cache needs. The CPU's random state is then put back."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        yield


def missing_body(model: Any) -> list[str]:
    """The weights that transformers has filled in at random, but for a head's, or those of a whole decoder."""
    names = {id(weights): name for name, weights in model.named_parameters()}
    stacks = [model.get_encoder(), model.get_decoder()] if model.config.is_encoder_decoder else [model.base_model]
    for stack in stacks:
        own = [names[id(weights)] for weights in stack.parameters() if weights.ndim > 1 or stack is stacks[0]]
        missing = [name for name in own if name in model.random_parameters and "pooler" not in name]
        is_absent_decoder = stack is not stacks[0] and len(missing) >= len(own) - 1  # It shares the embeddings.
        if missing and not is_absent_decoder:
            return missing
    return []


def refuse_random(model_path: str, missing: list[str]) -> None:
    if missing:
        raise ValueError(
            f"{model_path} lacks {len(missing)} of its model's weights, such as {missing[0]}, which would be random. "
            "Check its model_type, or download or save it again."
        )
