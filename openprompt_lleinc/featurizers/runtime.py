"""Where and how featurizers run. None of this changes an answer, so none of it is fitted or saved."""

from collections.abc import Callable, Collection, Hashable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

from ..backbone.cache import StateCache
from ..backbone.models import Checkpoint, LanguageModel, shared_model
from ..compat.loading import DeviceMap
from ..llm.server import Server
from ..quantization import INT8

Kept = TypeVar("Kept")


@dataclass(frozen=True)
class Runtime:
    """A classifier's run-time options, and the models that it has loaded. A pickle leaves the models behind.

    Attributes:
        dtype: The precision to load a model in, in place of its checkpoint's.
        follows_device: Whether nobody chose the checkpoints' precision, so that a half one is kept only where it would
            be the default.
        llm_url, max_calls: A large model's server, and the most calls that it may get.
    """

    device_map: DeviceMap = None
    dtype: str | None = None
    follows_device: bool = False
    cache: str | Path | None = None
    progress: bool = False
    llm_url: str | None = None
    max_calls: int | None = None
    models: dict[Checkpoint, LanguageModel] = field(default_factory=dict, repr=False)
    memory: dict[Hashable, Any] = field(default_factory=dict, repr=False)
    servers: dict[Hashable, Server] = field(default_factory=dict, repr=False)

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"models": {}, "memory": {}, "servers": {}}

    @property
    def state_cache(self) -> StateCache | None:
        if self.cache is None:
            return None
        folder = Path(self.cache).expanduser()
        return self.kept(folder, lambda: StateCache(folder))

    def model(self, checkpoint: Checkpoint) -> LanguageModel:
        if checkpoint not in self.models:
            takes_default = self.follows_device and checkpoint.dtype not in ("float32", INT8)
            dtype = self.dtype or (None if takes_default else checkpoint.dtype)
            self.models[checkpoint] = shared_model(checkpoint._replace(dtype=dtype), self.device_map)
        return self.models[checkpoint]

    def resolve(self, wanted: Checkpoint) -> Checkpoint:
        """Load a model whose commit or precision may be open, and give its full checkpoint."""
        model = shared_model(wanted, self.device_map)
        self.models.setdefault(model.checkpoint, model)
        return model.checkpoint

    def server(self, model: str) -> Server:
        settings = model, self.llm_url, self.max_calls
        return self.servers.get(settings) or self.servers.setdefault(settings, Server(*settings))

    def kept(self, key: Hashable, build: Callable[[], Kept]) -> Kept:
        """What ``build`` gives, which is called only once for a key."""
        if key not in self.memory:
            self.memory.setdefault(key, build())
        return self.memory[key]

    def with_only(self, checkpoints: Collection[Checkpoint]) -> "Runtime":
        """A runtime that has let go of all but these models."""
        models = {checkpoint: model for checkpoint, model in self.models.copy().items() if checkpoint in checkpoints}
        return replace(self, models=models, memory={})
