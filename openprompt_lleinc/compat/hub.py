"""A hub model's folder: the cached one if it is whole, and otherwise one that is downloaded first.

transformers would ask the hub about each file, for minutes if there is no network. Given a folder that lacks a
tokenizer's files, it would make up a tokenizer.
"""

import json
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from huggingface_hub import snapshot_download, try_to_load_from_cache
from huggingface_hub.errors import HFValidationError
from huggingface_hub.utils import validate_repo_id
from torch import Tensor
from transformers.modeling_utils import load_state_dict

_SMALL_FILES = ["*.json", "*.txt", "*.model", "*.spm", "*.codes", "*.jinja"]
# transformers never fetches these, and we fetch them last, so either shows that the small files are all there.
# The README has the licence, which a student's card needs.
_LAST_FILES = ["README.md", ".gitattributes"]
_OTHER_RUNTIMES = ["onnx/*", "openvino/*", "coreml/*", "original/*"]
# Both are in transformers' order of preference.
_WEIGHT_PATTERNS = ["model*.safetensors", "pytorch_model*.bin"]
_WEIGHT_FILES = [
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
]
_VOCABULARIES = [
    ["tokenizer.json"],
    ["vocab.txt"],
    ["vocab.json", "merges.txt"],
    ["*.model"],
    ["*.spm"],
    ["tekken.json"],
]
_NEED_NO_VOCABULARY = ("ByT5Tokenizer", "CanineTokenizer", "PerceiverTokenizer")


def cached_folder(name: str, revision: str | None) -> Path | None:
    """Where a hub model was downloaded to, wholly or in part. The folder is named for its commit."""
    config = try_to_load_from_cache(str(name), "config.json", revision=revision) if _is_hub_name(name) else None
    return Path(config).parent if isinstance(config, str) else None


def source_of(name: str, revision: str | None = None, with_modules: bool = False) -> str:
    """The folder to load a model from. A name that is not the hub's comes back as it is.

    Args:
        with_modules: Whether any modules that it has for sentence-transformers are needed too.

    Raises:
        OSError: If a part of it is missing and cannot be downloaded.
    """
    if not _is_hub_name(name):
        return name
    name = str(name)
    folder = cached_folder(name, revision)
    if folder and not _lacking(folder, with_modules) and not _may_lack_settings(folder, with_modules):
        return str(folder)
    try:
        folder = _download(name, revision, with_modules)
    except OSError:
        raise
    except Exception as error:  # Which errors mean a broken connection depends on the hub library's version.
        raise OSError(f"{name} could not be downloaded: {error}") from error
    lacking = _lacking(folder, with_modules)
    if lacking:
        raise OSError(
            f"The download of {name} lacks {lacking[0]}. Either the hub cannot be reached, or the model has none "
            "that transformers can read. Check the connection, and try again."
        )
    return str(folder)


def _is_hub_name(name: str) -> bool:
    try:
        validate_repo_id(str(name))
    except HFValidationError:
        return False
    return not Path(name).is_dir()


def _download(name: str, revision: str | None, with_modules: bool) -> Path:
    """The small files, and then the weights in one format only. Without a hub, it gives whatever is cached."""
    fetch = partial(snapshot_download, name, ignore_patterns=_OTHER_RUNTIMES)
    folder = Path(fetch(revision=revision, allow_patterns=_SMALL_FILES))
    for part in _parts_with_weights(folder, with_modules):
        for pattern in _WEIGHT_PATTERNS:
            if not _has_weights(folder / part):
                snapshot_download(name, revision=folder.name, allow_patterns=(part / pattern).as_posix())
    with suppress(OSError):  # The model opens without its README.
        fetch(revision=revision, allow_patterns=[*_SMALL_FILES, *_LAST_FILES])
    return folder


def _modules(folder: Path, kinds: tuple[str, ...]) -> list[Path]:
    """The subfolders of a sentence encoder's modules of these kinds."""
    if not (folder / "modules.json").is_file():
        return []
    modules = json.loads((folder / "modules.json").read_bytes())
    return [Path(module["path"]) for module in modules if module["type"].rpartition(".")[2] in kinds]


def _body(folder: Path) -> Path:
    """The subfolder of the transformer, which is nearly always the folder itself."""
    return Path() if (folder / "config.json").is_file() else next(iter(_modules(folder, ("Transformer",))), Path())


def _parts_with_weights(folder: Path, with_modules: bool) -> list[Path]:
    return [_body(folder), *(_modules(folder, ("Dense",)) if with_modules else [])]


def _lacking(folder: Path, with_modules: bool) -> list[str]:
    """What the folder lacks of the things that every model must have."""
    configured = [_body(folder), *(_modules(folder, ("Pooling", "Dense")) if with_modules else [])]
    lacking = [
        (part / "config.json").as_posix() for part in configured if not (folder / part / "config.json").is_file()
    ]
    if not all(_has_weights(folder / part) for part in _parts_with_weights(folder, with_modules)):
        lacking.append("its weights")
    if not _has_vocabulary(folder / _body(folder)):
        lacking.append("its tokenizer")
    return lacking


def weights_file(folder: Path) -> Path | None:
    """The file that holds a model's weights, or the index of those that do."""
    return next((folder / file for file in _WEIGHT_FILES if (folder / file).is_file()), None)


def shards_by_weight(index: Path) -> dict[str, str]:
    """The file that holds each weight, from the index of a checkpoint in several files."""
    return dict(json.loads(index.read_bytes())["weight_map"])


def weight_shapes(folder: Path) -> dict[str, Tensor]:
    """The transformer's weights by name, without their values."""
    found = weights_file(folder / _body(folder))
    if found is None:
        return {}
    names = sorted(set(shards_by_weight(found).values())) if found.suffix == ".json" else [found.name]
    shards = [load_state_dict(str(found.parent / name), map_location="meta") for name in names]
    return {name: tensor for shard in shards for name, tensor in shard.items()}


def body_settings(folder: Path) -> dict[str, Any]:
    """The transformer's config, as plain data."""
    return _settings(folder / _body(folder) / "config.json")


def _settings(file: Path) -> dict[str, Any]:
    return json.loads(file.read_bytes()) if file.is_file() else {}


def _has_weights(folder: Path) -> bool:
    found = weights_file(folder)
    if found is None or found.suffix != ".json":
        return found is not None
    return all((folder / shard).is_file() for shard in set(shards_by_weight(found).values()))


def _has_vocabulary(folder: Path) -> bool:
    if any(all(any(map(Path.is_file, folder.glob(pattern))) for pattern in files) for files in _VOCABULARIES):
        return True
    return _settings(folder / "tokenizer_config.json").get("tokenizer_class") in _NEED_NO_VOCABULARY


def _may_lack_settings(folder: Path, with_modules: bool) -> bool:
    """A download by transformers leaves out a sentence encoder's modules, and a multimodal model's processor."""
    is_multimodal = not body_settings(folder).keys().isdisjoint(("vision_config", "audio_config"))
    return (with_modules or is_multimodal) and not any((folder / file).is_file() for file in _LAST_FILES)
