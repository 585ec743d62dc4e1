"""Several models' featurizers as one, for plain texts."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor
from tqdm.auto import tqdm

from ..core.features import Features
from ..encoding.cache import StateCache, same_states
from ..encoding.views import EMBEDDING, SCORES, Output, View
from ..limits import BLOCKS, TOKENS
from ..messages import note_shortened
from .featurizer import Featurizer
from .instruction import instructed
from .models import Checkpoint, LanguageModel, shared_model
from .modernbert import RAW
from .sentence import SENTENCE
from .templates import clipped, filled, has_mask, has_second_text
from .windows import Span, windows
from .wording import Wording, has_wording

Parts = tuple[str, ...]
"""A text's one or two parts."""
_BARE_ANSWERS = {"yes", "no", "maybe", "true", "false"}
_SPARE_TOKENS = 8  # A window leaves these for the mask, the special tokens and a sentence encoder's own prompt.
_CHUNK = 256  # These are enough texts to sort by length, and few enough for a lively progress bar.


class Block(NamedTuple):
    """One view of a text, in one of the models and under one template."""

    model: int
    template: str
    view: View | Output

    @property
    def is_sentence(self) -> bool:
        return self.view in (SENTENCE, EMBEDDING)


@dataclass
class Chunk:
    """The positions of some texts, and how many were ``shortened`` for a prompt or ``cut`` before they got to one."""

    positions: range
    shortened: int = 0
    cut: int = 0


@dataclass(frozen=True)
class JoinedFeaturizer:
    """Two that are equal give a text the same states. The models are loaded when needed, and never pickled.

    The blocks that hold ``SCORES`` come last, so every other block's index is that of its view in a head.
    A checkpoint states the coarsest precision that any states were made in, and ``dtype`` may load it in a finer one.
    """

    checkpoints: tuple[Checkpoint, ...]
    blocks: tuple[Block, ...]
    max_length: int
    wording: Wording = Wording()
    max_windows: int = 1
    cache: str | Path | None = field(default=None, compare=False)
    device_map: Any = field(default=None, compare=False)
    loaded: Sequence[LanguageModel] = field(default=(), compare=False)
    dtype: str | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        TOKENS.check(self.max_length, "A prompt")
        TOKENS.check(self.max_length * self.max_windows, "A text, in all its windows,")
        BLOCKS.check(len(self.blocks), "The classifier")

    def __reduce__(self) -> Any:
        settings = self.max_length, self.wording, self.max_windows, self.cache, self.device_map, (), self.dtype
        return JoinedFeaturizer, (self.checkpoints, self.blocks, *settings)

    @property
    def has_pairs(self) -> bool:
        return has_second_text(self.blocks[0].template)

    @property
    def takes_options(self) -> bool:
        return any(block.view == SCORES or "{options}" in block.template for block in self.blocks)

    def asking(self, question: str | None, words: Sequence[Sequence[str]] | None) -> "JoinedFeaturizer":
        """The featurizer for this question and these classes. It is this one, unless its prompts would change."""
        if not (self.takes_options or any(has_wording(block.template) for block in self.blocks)):
            return self
        wording = Wording.of(question, words if self.takes_options else None, self.has_pairs)
        return self if wording == self.wording else replace(self, wording=wording)

    def views_among(self, blocks: Iterable[int]) -> list[int]:
        return [index for index in sorted(blocks) if self.blocks[index].view != SCORES]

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
        wanted = [own._replace(dtype=self.dtype or own.dtype) for own in self.checkpoints]
        for index, model in enumerate(self.loaded or [shared_model(own, self.device_map) for own in wanted]):
            views, texts = [block.view for block in self.blocks if block.model == index], self.templates(index)
            masked = any(isinstance(view, View) and view.pooling == "mask" for view in views) and model.wrapper
            if masked and SCORES in views:
                model, texts = instructed(model), [text + " {mask}" * (not has_mask(text)) for text in texts]
            kind = Featurizer.kind_of(model)
            templates = [kind.template(model, filled(text, self.wording, model.tokenizer, masked)) for text in texts]
            featurizers.append(kind(model, templates, cache=cache, answers=self.wording.answers))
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
        note_shortened(sum(chunk.shortened + chunk.cut for chunk in chunks), count)

    @cached_property
    def _room(self) -> int:
        """How many tokens of a text fit into every prompt. An instruction's wording comes on top of the length."""
        taken = []
        for index, own in enumerate(self.featurizers):
            said = "" if SCORES in own.VIEWS else f" {self.wording.question} {self.wording.options}"
            for text in self.templates(index):
                taken.append(self._tokens_in(re.sub(r"\{\w+\}", "", text) + said * has_wording(text)))
        return max(self.max_length - max(taken) - _SPARE_TOKENS, self.max_length // 4)

    def _tokens_in(self, text: str) -> int:
        tokenizers = (own.model.tokenizer for own in self.featurizers)
        return max(len(own.encode(f" {text}", add_special_tokens=False, verbose=False)) for own in tokenizers)

    def is_long(self, text: Parts) -> bool:
        """Whether a text is read in windows. A pair never is."""
        if self.max_windows == 1 or self.has_pairs or len(text[0].encode(errors="replace")) < self._room:
            return False
        return self._tokens_in(clipped(text[0], self.max_length)) > self._room

    def windows(self, text: str) -> tuple[list[Span], bool]:
        """A text's first ``max_windows`` windows, and whether they leave some of it out."""
        spans = windows(start := clipped(text, self.max_length * self.max_windows), self._tokens_in, self._room)
        return list(islice(spans, self.max_windows)), any(spans) or start != text

    def encode(self, texts: Sequence[Parts], blocks: Sequence[int], chunk: Chunk | None = None) -> dict[int, Tensor]:
        """The texts' states in these blocks. The chunk that they are from counts the shortened ones.

        A long text's states are the mean of its windows', by their lengths.
        """
        parts, cut = [[text] for text in texts], 0
        for index in (index for index, text in enumerate(texts) if self.is_long(text)):
            spans, is_cut = self.windows(texts[index][0])
            parts[index], cut = [(texts[index][0][start:end].strip(),) for start, end in spans], cut + is_cut
        rows, found = list(chain(*parts)), dict[int, Tensor]()
        for (model, template), own in self.passes(blocks).items():
            views = [self.blocks[index].view for index in own]
            states, shortened = self.featurizers[model].encode_texts(rows, template, views, self.max_length)
            found.update(zip(own, states))
            if chunk:
                chunk.shortened = max(chunk.shortened, shortened, cut)
        if len(rows) == len(texts):
            return found
        shares = torch.block_diag(*(torch.tensor([len(row[0]) + 1.0 for row in own]) for own in parts))
        return {block: shares / shares.sum(dim=1, keepdim=True) @ states for block, states in found.items()}

    def states(self, texts: Sequence[Parts], progress: bool) -> Features:
        """The texts' states in every block, without label words."""
        if not texts:
            return self.probe()[:0]
        blocks, chunks = range(len(self.blocks)), self.chunks(len(texts), progress)
        parts = [self.encode([texts[row] for row in chunk.positions], blocks, chunk) for chunk in chunks]
        return Features([torch.cat([part[block] for part in parts]) for block in blocks])

    def probe(self) -> Features:
        """The states of one fixed text, for a classifier that has none of its own."""
        return self.states([("Thank you.",) * (1 + self.has_pairs)], progress=False)

    @torch.no_grad()
    def features(self, states: Mapping[int, Tensor], words: list[list[str]] | None) -> Features:
        """Some blocks' states, with each of their models' label-word scores.

        A class that has no words gets the mean of the others' scores, which speaks neither for it nor against it.
        """
        sources, worded = [], torch.tensor([bool(own) for own in words or []])
        for featurizer, blocks, is_scored in self._word_sources(states) if words and len(states[min(states)]) else []:
            if is_scored:
                scores = torch.stack([states[block] for block in blocks]).mean(dim=0)
            else:
                vectors = {template: states[own[0]] for (_, template), own in self.passes(blocks).items()}
                scores = featurizer.word_scores(vectors, list(filter(None, words or [])), self.max_length)
            sources.append(scores.mean(dim=1, keepdim=True).repeat(1, len(worded)).masked_scatter(worded, scores))
        views = [states[block] for block in self.views_among(states)]
        return Features.of(views, torch.cat(sources, dim=1) if sources else None)

    def word_sharpness(self, blocks: Iterable[int]) -> list[tuple[float, bool]]:
        """For each source of label-word scores, the factor to logits, and whether they are the model's own answers."""
        # Answers such as yes and no mean nothing to a model that has not read the question.
        are_bare = bool(self.wording.answers) and {answer.lower() for answer in self.wording.answers} <= _BARE_ANSWERS
        return [
            (1.0 if is_scored else 0.0 if are_bare and not own.IS_PROMPTED else own.WORD_SHARPNESS, is_scored)
            for own, _, is_scored in self._word_sources(blocks)
        ]

    def drops_descriptions(self, words: Sequence[Sequence[str]] | None) -> bool:
        """Whether the options were too long for all their words, and no other model reads those."""
        is_cut = any(own[1:] for own in words or []) and not any(each.endswith(")") for each in self.wording.answers)
        return is_cut and bool(self.wording.answers) and all(SCORES in own.VIEWS for own in self.featurizers)

    def _word_sources(self, blocks: Iterable[int]) -> Iterator[tuple[Featurizer, list[int], bool]]:
        """Each model, the blocks that give its label-word scores, and whether they hold those scores as they are."""
        for model, featurizer in enumerate(self.featurizers):
            is_scored = SCORES in featurizer.VIEWS and bool(self.wording.answers)
            view = SCORES if is_scored else featurizer.VIEWS[0]
            if own := [
                index for index in blocks if (self.blocks[index].model, self.blocks[index].view) == (model, view)
            ]:
                yield featurizer, own, is_scored

    def as_saved(self, texts: Sequence[Parts], states: Features) -> "JoinedFeaturizer":
        """This featurizer; or, if the states show ModernBERT's last layer as transformers 4.57 gave it, that one."""
        are_modern = [own.model.is_plain_modernbert for own in self.featurizers]
        if not any(are_modern) or self.agrees(texts, states):
            return self
        raw = (own._replace(loader=RAW) if is_modern else own for own, is_modern in zip(self.checkpoints, are_modern))
        return replace(self, checkpoints=tuple(raw))

    def agrees(self, texts: Sequence[Parts], states: Features) -> bool:
        """Whether the models still give the first two texts their states, up to another device's rounding."""
        fresh = self.encode(texts[:2], range(len(self.blocks))) if texts else {}
        return all(same_states(new, states.views[block][:2], self.is_full_precision) for block, new in fresh.items())
