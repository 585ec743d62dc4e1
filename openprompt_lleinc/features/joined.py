"""Several models' featurizers as one, for plain texts."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor
from tqdm.auto import tqdm

from ..core.features import Features
from ..encoding.cache import StateCache, same_states
from ..encoding.views import View
from ..limits import BLOCKS, TOKENS
from ..messages import note_shortened
from .featurizer import Featurizer
from .models import Checkpoint, LanguageModel, shared_model
from .templates import literal_template

Parts = tuple[str, ...]
"""A text's one or two parts."""
_CHUNK = 256  # These are enough texts to sort by length, and few enough for a lively progress bar.


class Block(NamedTuple):
    """One view of a text, in one of the models and under one template."""

    model: int
    template: str
    view: View


@dataclass
class Chunk:
    """The positions of some texts, and how many of those texts have had to be shortened."""

    positions: range
    shortened: int = 0


@dataclass(frozen=True)
class JoinedFeaturizer:
    """Two that are equal give a text the same states. The models are loaded when needed, and never pickled."""

    checkpoints: tuple[Checkpoint, ...]
    blocks: tuple[Block, ...]
    max_length: int
    cache: str | Path | None = field(default=None, compare=False)
    device_map: Any = field(default=None, compare=False)
    loaded: Sequence[LanguageModel] = field(default=(), compare=False)

    def __post_init__(self) -> None:
        TOKENS.check(self.max_length, "A prompt")
        BLOCKS.check(len(self.blocks), "The classifier")

    def __reduce__(self) -> Any:
        return JoinedFeaturizer, (self.checkpoints, self.blocks, self.max_length, self.cache, self.device_map)

    @property
    def names(self) -> str:
        return " and ".join(checkpoint.name for checkpoint in self.checkpoints)

    @property
    def is_full_precision(self) -> bool:
        return all(checkpoint.dtype == "float32" for checkpoint in self.checkpoints)

    def templates(self, model: int) -> list[str]:
        return list(dict.fromkeys(block.template for block in self.blocks if block.model == model))

    @cached_property
    def featurizers(self) -> list[Featurizer]:
        cache, featurizers = None if self.cache is None else StateCache(Path(self.cache).expanduser()), []
        for index, model in enumerate(self.loaded or [shared_model(own, self.device_map) for own in self.checkpoints]):
            masked = any(block.model == index and block.view.pooling == "mask" for block in self.blocks)
            templates = [
                literal_template(text, model.tokenizer, model.is_causal, masked) for text in self.templates(index)
            ]
            featurizers.append(Featurizer.of(model, templates, cache=cache))
        return featurizers

    def passes(self, blocks: Sequence[int]) -> dict[tuple[int, int], list[int]]:
        """These blocks, by the model and the template whose one forward pass gives them."""
        passes: dict[tuple[int, int], list[int]] = {}
        for index in blocks:
            model, template, _ = self.blocks[index]
            passes.setdefault((model, self.templates(model).index(template)), []).append(index)
        return passes

    def chunks(self, count: int, progress: bool) -> Iterator[Chunk]:
        """The positions of that many texts, a few at a time. At the end, a note says how many were shortened."""
        chunks = [Chunk(range(start, min(start + _CHUNK, count))) for start in range(0, count, _CHUNK)]
        with tqdm(total=count, desc="encoding", unit="text", delay=1, disable=not progress) as bar:
            for chunk in chunks:
                yield chunk
                bar.update(len(chunk.positions))
        note_shortened(sum(chunk.shortened for chunk in chunks), count)

    def encode(self, texts: Sequence[Parts], blocks: Sequence[int], chunk: Chunk | None = None) -> dict[int, Tensor]:
        """The texts' states in these blocks. The chunk that they are from counts the shortened ones."""
        found: dict[int, Tensor] = {}
        for (model, template), own in self.passes(blocks).items():
            views = [self.blocks[index].view for index in own]
            states, shortened = self.featurizers[model].encode_texts(texts, template, views, self.max_length)
            found.update(zip(own, states))
            if chunk:
                chunk.shortened = max(chunk.shortened, shortened)
        return found

    def states(self, texts: Sequence[Parts], progress: bool) -> Features:
        """The texts' states in every block, without label words."""
        blocks, chunks = range(len(self.blocks)), self.chunks(len(texts), progress)
        parts = [self.encode([texts[row] for row in chunk.positions], blocks, chunk) for chunk in chunks]
        return Features([torch.cat([part[block] for part in parts]) for block in blocks])

    @torch.no_grad()
    def features(self, states: Mapping[int, Tensor], words: list[list[str]] | None) -> Features:
        """Some blocks' states, with each of their models' label-word scores.

        A class that has no words gets the mean of the others' scores, which speaks neither for it nor against it.
        """
        sources, worded = [], torch.tensor([bool(own) for own in words or []])
        for model, featurizer in enumerate(self.featurizers if words else []):
            firsts = [i for i in states if (self.blocks[i].model, self.blocks[i].view) == (model, featurizer.VIEWS[0])]
            if vectors := {template: states[own[0]] for (_, template), own in self.passes(firsts).items()}:
                scores = featurizer.word_scores(vectors, list(filter(None, words or [])), self.max_length)
                sources.append(scores.mean(dim=1, keepdim=True).repeat(1, len(worded)).masked_scatter(worded, scores))
        return Features.of([states[block] for block in sorted(states)], torch.cat(sources, dim=1) if sources else None)

    def agrees(self, texts: Sequence[Parts], states: Features) -> bool:
        """Whether the models still give the first two texts their states, up to another device's rounding."""
        fresh = self.encode(texts[:2], range(len(self.blocks)))
        return all(same_states(new, states.views[block][:2], self.is_full_precision) for block, new in fresh.items())
