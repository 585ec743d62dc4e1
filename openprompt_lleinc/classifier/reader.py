"""The language model behind a classifier: texts in, states and label-word scores out."""

import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import try_to_load_from_cache
from openprompt import plms
from openprompt.data_utils import InputExample
from openprompt.prompts import ManualTemplate, ManualVerbalizer
from torch import Tensor
from tqdm.auto import tqdm

from ..encoding import Encoder, View
from ..encoding.cache import StateCache
from ..encoding.head import vocabulary_logits
from ..encoding.templates import check_template, expand, is_causal, tokenize
from ..encoding.views import HEAD_INPUT
from .inputs import Shortened, Text, identity

VIEWS = (HEAD_INPUT, View("upper"), View("upper", "mean"))
_CHUNK = 128  # enough texts to sort by length, and few enough for a lively progress bar
_MOST_CHARACTERS_A_TOKEN = 64  # so that a huge text is not tokenised only to be cut


@dataclass(frozen=True)
class Block:
    """One view of a text under one template."""

    template: str
    view: View


@dataclass(frozen=True)
class Setup:
    """All that decides a text's states."""

    model: str
    revision: str | None
    blocks: tuple[Block, ...]
    max_length: int


@dataclass
class LanguageModel:
    name: str
    asked_revision: str | None
    plm: Any
    tokenizer: Any
    wrapper: type

    @property
    def revision(self) -> str | None:
        """A hub model's commit, which names the folder that it was downloaded to."""
        if Path(self.name).is_dir():
            return None
        config = try_to_load_from_cache(self.name, "config.json", revision=self.asked_revision)
        return Path(config).parent.name if isinstance(config, str) else None

    @property
    def longest_prompt(self) -> int:
        positions = getattr(self.plm.config, "max_position_embeddings", None)
        # RoBERTa and its kin reserve two positions.
        return min(self.tokenizer.model_max_length, positions - 2 if positions else self.tokenizer.model_max_length)


def load_model(name: str | Path, revision: str | None = None) -> LanguageModel:
    """The latest model stays loaded, so that cross-validation and refits share it."""
    folder = Path(name).expanduser()
    if not folder.is_dir():
        return _load(str(name), revision, ())
    files = tuple((path.name, path.stat().st_mtime_ns) for path in sorted(folder.iterdir()))
    return _load(str(folder.resolve()), None, files)


@lru_cache(maxsize=1)
def _load(name: str, revision: str | None, files: tuple[Any, ...]) -> LanguageModel:
    try:
        plm, tokenizer, _, wrapper = plms.load_plm("auto", name, revision=revision)
    except (OSError, ValueError) as error:
        raise OSError(f"The model {name!r} could not be loaded: {str(error).splitlines()[0]}") from error
    return LanguageModel(
        name, revision, plm.to("cuda" if torch.cuda.is_available() else "cpu").eval(), tokenizer, wrapper
    )


class Reader:
    """Reads texts under one setup, whose templates must have been checked to hold no code."""

    def __init__(self, model: LanguageModel, setup: Setup, cache: str | Path | None = None) -> None:
        self.model, self.setup = model, setup
        store = None if cache is None else StateCache(Path(cache).expanduser())
        self._encoders: dict[str, Encoder] = {}
        for text in dict.fromkeys(block.template for block in setup.blocks):
            template = ManualTemplate(model.tokenizer, expand(text))
            check_template(template, is_causal(model.wrapper))
            self._encoders[text] = Encoder(model.plm, template, store, progress=False)
        tokens = {*model.tokenizer.all_special_tokens, "<mask>", "<eos>", "<bos>", "<sep>", "<cls>", "<pad>"}
        self._special = re.compile("|".join(map(re.escape, sorted(tokens))))

    def states(self, texts: list[Text], progress: bool) -> list[Tensor]:
        """One (texts, width) tensor for each block."""
        return [torch.cat(parts) for parts in zip(*(states for _, states in self.chunks(texts, progress)))]

    def chunks(self, texts: list[Text], progress: bool) -> Iterator[tuple[list[Text], list[Tensor]]]:
        """The texts with their states, a few at a time. A note says how many were shortened."""
        shortened = 0
        with tqdm(total=len(texts), desc="encoding", unit="text", delay=1, disable=not progress) as bar:
            for start in range(0, len(texts), _CHUNK):
                chunk = texts[start : start + _CHUNK]
                states, count = self._encode(chunk)
                shortened += count
                bar.update(len(chunk))
                yield chunk, states
        if shortened:
            warnings.warn(Shortened(shortened), stacklevel=2)

    def _encode(self, texts: Sequence[Text]) -> tuple[list[Tensor], int]:
        examples = [InputExample(None, *map(self._defused, identity(text))) for text in texts]
        found: dict[Block, Tensor] = {}
        shortened = 0
        for text, encoder in self._encoders.items():
            wrapper = self.model.wrapper(
                tokenizer=self.model.tokenizer,
                max_seq_length=self.setup.max_length,
                decoder_max_length=self._masks(text) + 2,
                truncate_method="balanced",
            )
            blocks = [block for block in self.setup.blocks if block.template == text]
            try:
                rows = tokenize(encoder.template, wrapper, examples)
            except (ValueError, ZeroDivisionError):
                raise ValueError(
                    f"What cannot be shortened in the template '{text}' takes more than {self.setup.max_length} "
                    "tokens. Raise max_length, or change the template."
                ) from None
            found.update(zip(blocks, encoder.encode(rows, [block.view for block in blocks])))
            shortened = max(shortened, wrapper.num_truncated_sentences)
        return [found[block] for block in self.setup.blocks], shortened

    def _defused(self, text: str) -> str:
        """A space inside anything that looks like a special token keeps it text."""
        text = text[: self.setup.max_length * _MOST_CHARACTERS_A_TOKEN].encode(errors="replace").decode()
        return self._special.sub(lambda match: f"{match[0][0]} {match[0][1:]}", text)

    def _masks(self, template: str) -> int:
        parts = self._encoders[template].template.text
        return 1 if is_causal(self.model.wrapper) else sum("mask" in part for part in parts)

    @torch.no_grad()
    def word_scores(self, states: Sequence[Tensor], words: list[list[str]]) -> Tensor:
        """(texts, classes): the label words' log-probabilities at the first mask, averaged over the templates."""
        plm = self.model.plm
        manual = ManualVerbalizer(self.model.tokenizer, label_words=words, multi_token_handler="mean").to(plm.device)
        tokens, scores = manual.label_words_ids.flatten(), []
        for block, vectors in zip(self.setup.blocks, states):
            if block.view == HEAD_INPUT:
                parts = vectors.unflatten(1, (self._masks(block.template), -1))[:, :1].split(_CHUNK)
                logits = (vocabulary_logits(plm, part, tokens)[:, 0] for part in parts)
                scores.append(torch.cat([manual.process_logits(part).cpu() for part in logits]))
        return torch.stack(scores).mean(dim=0).double()

    def agrees(self, texts: Sequence[Text], states: Sequence[Tensor]) -> bool:
        """Whether the model still gives the first texts their stored states, up to another device's rounding."""
        fresh, _ = self._encode(texts[:2])
        return all(
            new.shape == old[:2].shape and (new - old[:2]).norm() <= 1e-3 * new.norm()
            for new, old in zip(fresh, states)
        )
