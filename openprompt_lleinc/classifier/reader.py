"""The language models behind a classifier: texts in, states and label-word scores out."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from openprompt.data_utils import InputExample
from openprompt.prompts import ManualVerbalizer
from torch import Tensor
from torch.nn.functional import normalize
from tqdm.auto import tqdm

from ..encoding import Encoder, View
from ..encoding.cache import StateCache, same_states
from ..encoding.devices import device_of
from ..encoding.head import vocabulary_logits
from ..encoding.templates import MasklessTemplate, as_text, check_template, expand, is_causal, tokenize
from ..encoding.views import HEAD_INPUT
from ..messages import note_shortened
from ..tables.values import Text, text_key
from . import prompts
from .models import LanguageModel
from .setups import SENTENCE, Setup

_CHUNK = 256  # enough texts to sort by length, and few enough for a lively progress bar


class _Prompter:
    """One model under one template."""

    def __init__(self, model: LanguageModel, text: str, max_length: int, store: StateCache | None) -> None:
        self._model, self._text, self._max_length = model, text, max_length
        template = MasklessTemplate(model.tokenizer, expand(text))
        check_template(template, is_causal(model.wrapper))
        self._encoder = Encoder(model.plm, template, store, progress=False)
        self._masks = 1 if is_causal(model.wrapper) else sum("mask" in part for part in template.text)
        self._embedded_words: dict[str, Tensor] = {}

    def encode(self, texts: Sequence[Text], views: Sequence[View]) -> tuple[list[Tensor], int]:
        """A (texts, width) tensor for each view, and how many texts were shortened."""
        wrapper = self._model.wrapper(
            tokenizer=self._model.tokenizer,
            max_seq_length=self._max_length,
            decoder_max_length=self._masks + 2,
            truncate_method="balanced",
        )
        examples = as_text((InputExample(None, *text_key(text)) for text in texts), wrapper)
        try:
            rows = tokenize(self._encoder.template, wrapper, examples)
        except (ValueError, ZeroDivisionError):
            raise ValueError(
                f"What cannot be shortened in the template '{self._text}' takes more than {self._max_length} "
                "tokens. Raise max_length, or change the template."
            ) from None
        return self._encoder.encode(rows, views), wrapper.num_truncated_sentences

    def word_likelihoods(self, head_input: Tensor, words: list[list[str]]) -> Tensor:
        """(texts, classes): the label words' log-probabilities at the first mask."""
        plm = self._model.plm
        manual = ManualVerbalizer(self._model.tokenizer, label_words=words, multi_token_handler="mean").to(
            device_of(plm)
        )
        parts = head_input.unflatten(1, (self._masks, -1))[:, :1].split(_CHUNK)
        logits = (vocabulary_logits(plm, part, manual.label_words_ids.flatten())[:, 0] for part in parts)
        return torch.cat([manual.process_logits(part).cpu() for part in logits])

    def word_cosines(self, sentences: Tensor, words: list[list[str]]) -> Tensor:
        """(texts, classes): the mean cosine to each class's label words, each read as a text of its own."""
        known = self._embedded_words
        if new := [word for own in words for word in own if word not in known]:
            known.update(zip(new, normalize(self.encode(new, [SENTENCE])[0][0])))
        return normalize(sentences) @ torch.stack([torch.stack([known[w] for w in own]).mean(0) for own in words]).T


@dataclass
class Chunk:
    """The texts at some positions, and how many of them have had to be shortened."""

    reader: "Reader"
    texts: list[Text]
    positions: Sequence[int]
    shortened: int = 0

    def encode(self, positions: Sequence[int], blocks: Sequence[int]) -> dict[int, Tensor]:
        states, count = self.reader.encode([self.texts[position] for position in positions], blocks)
        self.shortened = max(self.shortened, count)
        return states


class Reader:
    """Reads texts under one setup, whose templates must have been checked to hold no code."""

    def __init__(self, setup: Setup, models: list[LanguageModel], cache: str | Path | None = None) -> None:
        self.setup, self.models = setup, models
        self.full_precision = all(model.dtype == "float32" for model in setup.models)
        store = None if cache is None else StateCache(Path(cache).expanduser())
        for block in setup.blocks:
            if block.view.pooling == "mask":
                prompts.require_mask(block.template)
        self._prompters = {
            (index, text): _Prompter(models[index], text, setup.max_length, store)
            for index, text in dict.fromkeys((block.model, block.template) for block in setup.blocks)
        }

    def states(self, texts: list[Text], progress: bool) -> list[Tensor]:
        """One (texts, width) tensor for each block."""
        blocks = range(len(self.setup.blocks))
        parts = [chunk.encode(chunk.positions, blocks) for chunk in self.chunks(texts, progress)]
        return [torch.cat([part[block] for part in parts]) for block in blocks]

    def chunks(self, texts: list[Text], progress: bool) -> Iterator[Chunk]:
        """A few texts at a time. A note says how many were shortened."""
        shortened = 0
        with tqdm(total=len(texts), desc="encoding", unit="text", delay=1, disable=not progress) as bar:
            for start in range(0, len(texts), _CHUNK):
                yield (chunk := Chunk(self, texts, range(start, min(start + _CHUNK, len(texts)))))
                shortened += chunk.shortened
                bar.update(len(chunk.positions))
        note_shortened(shortened, len(texts))

    def encode(self, texts: Sequence[Text], blocks: Sequence[int]) -> tuple[dict[int, Tensor], int]:
        """The texts' states in these blocks, and how many texts were shortened."""
        found: dict[int, Tensor] = {}
        every, shortened = self.setup.blocks, 0
        for key, prompter in self._prompters.items():
            if own := [index for index in blocks if (every[index].model, every[index].template) == key]:
                states, count = prompter.encode(texts, [every[index].view for index in own])
                found.update(zip(own, states))
                shortened = max(shortened, count)
        return found, shortened

    @torch.no_grad()
    def word_scores(self, states: Mapping[int, Tensor], words: list[list[str]]) -> Tensor:
        """(texts, models * classes): what each model of these blocks makes of the words, over its templates."""
        scores: list[list[Tensor]] = [[] for _ in self.models]
        for index, vectors in states.items():
            block = self.setup.blocks[index]
            prompter = self._prompters[block.model, block.template]
            if block.view == HEAD_INPUT:
                scores[block.model].append(prompter.word_likelihoods(vectors, words))
            elif block.view == SENTENCE:
                scores[block.model].append(prompter.word_cosines(vectors, words))
        return torch.cat([torch.stack(own).mean(dim=0) for own in scores if own], dim=1).double()

    def agrees(self, texts: Sequence[Text], states: Sequence[Tensor]) -> bool:
        """Whether the models still give the first texts their stored states, up to another device's rounding."""
        fresh, _ = self.encode(texts[:2], range(len(states)))
        return all(same_states(new, states[index][:2], self.full_precision) for index, new in fresh.items())
