"""Finding the passages of a long text that matter."""

import math
from collections.abc import Sequence
from itertools import compress
from statistics import median_high
from typing import NamedTuple

import torch
from torch import Tensor

from ..core.decision import Decision
from ..core.features import Features
from ..features.chunks import Chunk
from ..features.joined import JoinedFeaturizer, Parts
from ..features.windows import Span, excerpt, passages
from ..features.word_scores import with_word_scores
from .stages import Stage
from .tally import HIGH_NOVELTY

# A passage is kept if its novelty is at most this, or is the lowest. If all are wholly novel, all stay.
_FAMILIAR = 0.5
_SHORTEST_PASSAGE = 16
_SEVERAL_PASSAGES = 2


class Focus(NamedTuple):
    """What is to be read of each text, and its states in one stage's blocks."""

    texts: list[Parts]
    states: dict[int, Tensor]


class PassageReader(NamedTuple):
    """``size`` is a passage's length in characters, or ``None`` if the examples are long themselves or absent."""

    featurizer: JoinedFeaturizer
    words: list[list[str]] | None
    size: int | None

    @classmethod
    def of(cls, featurizer: JoinedFeaturizer, words: list[list[str]] | None, texts: Sequence[Parts]) -> "PassageReader":
        typical = median_high((len(text[0]), text) for text in texts)[1] if texts else None
        if typical is None or featurizer.windows.is_long(typical[0]):
            return cls(featurizer, words, None)
        return cls(featurizer, words, max(_SHORTEST_PASSAGE, len(typical[0])))

    def _read(self, text: str, spans: list[Span], stage: Stage) -> Features:
        states = self.featurizer.encode([(text[start:end].strip(),) for start, end in spans], stage.blocks)
        return with_word_scores(self.featurizer, states, self.words)

    def may_hide_passage(self, text: Parts, stage: Stage) -> bool:
        """Whether a text is so much longer than the examples that only a part of it may be like them."""
        if not (self.size and len(stage.head.novelty.usual) and self.featurizer.windows.most > 1):
            return False
        return len(text[0]) > _SEVERAL_PASSAGES * self.size or self.featurizer.windows.is_long(text[0])

    def focus(self, texts: Sequence[Parts], stage: Stage, decision: Decision, chunk: Chunk | None = None) -> Focus:
        """A text of several windows is always searched for passages, and a shorter one if it is strange as a whole."""
        read = list(texts)
        shorter_rows = []
        for row, text in enumerate(texts):
            if not self.may_hide_passage(text, stage):
                continue
            if self.featurizer.windows.is_long(text[0]):
                read[row] = self._excerpt(text, stage, decision, math.inf, chunk)
            else:
                shorter_rows.append(row)
        states = self.featurizer.encode(read, stage.blocks, chunk)
        if not shorter_rows:
            return Focus(read, states)

        shorter_states = {block: state[shorter_rows] for block, state in states.items()}
        features = with_word_scores(self.featurizer, shorter_states, self.words)
        novelties = stage.head.novelty.of(features.views, stage.head.logits(features))
        for row, novelty in zip(shorter_rows, novelties.tolist()):
            if novelty > stage.search_novelty:
                read[row] = self._excerpt(texts[row], stage, decision, novelty)
        changed_rows = [row for row in shorter_rows if read[row] != texts[row]]
        if changed_rows:
            fresh = self.featurizer.encode([read[row] for row in changed_rows], stage.blocks)
            states = {
                block: state.index_copy(0, torch.tensor(changed_rows), fresh[block]) for block, state in states.items()
            }
        return Focus(read, states)

    def _excerpt(
        self, text: Parts, stage: Stage, decision: Decision, whole_novelty: float, chunk: Chunk | None = None
    ) -> Parts:
        """The passages that resemble the examples, which the rest would drown out; unless none beats the whole text."""
        windows, is_cut = self.featurizer.windows.of(text[0])
        if chunk:
            chunk.cut += is_cut
        spans = passages(text[0][: windows[-1][1]], self.size or len(text[0]))
        features = self._read(text[0], spans, stage)
        logits = stage.head.logits(features)
        novelty = stage.head.novelty.of(features.views, logits)
        if not decision.has_tags:
            # A class without examples knows no novelty, so its passages count by how surely they are its own.
            chances, classes = logits.softmax(dim=1).max(dim=1)
            novelty = novelty.where(stage.head.labelled.is_scored[classes], 1 - chances)
        if novelty.min() >= whole_novelty:
            return text
        is_kept = (novelty <= _FAMILIAR).index_fill(0, novelty.argmin(), True) | (novelty.min() == 1)
        if decision.has_tags:  # Each tag may rest on a passage of its own.
            is_kept |= decision.choose(logits).chosen.any(dim=1) & (novelty <= HIGH_NOVELTY)
        return (excerpt(text[0], compress(spans, is_kept)),)

    def deciding(self, text: str, stage: Stage, decision: Decision, chosen: Tensor) -> str:
        """The passage that speaks most for the ``chosen`` classes."""
        windows, _ = self.featurizer.windows.of(text)
        spans = passages(text[: windows[-1][1]], self.size) if self.size else windows
        probabilities = decision.choose(stage.head.logits(self._read(text, spans, stage))).probabilities
        start, end = spans[int(probabilities[:, chosen].sum(dim=1).argmax())]
        return text[start:end].strip()
