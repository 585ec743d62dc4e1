"""Finding the passages of a long text that matter."""

from collections.abc import Sequence
from itertools import compress
from statistics import median_high
from typing import NamedTuple

from torch import Tensor

from ..core.decision import Decision
from ..core.features import Features
from ..features.chunks import Chunk
from ..features.joined import JoinedFeaturizer, Parts
from ..features.windows import Span, excerpt, passages
from ..features.word_scores import with_word_scores
from .stages import Stage
from .unfamiliar import HIGH_NOVELTY

# A passage is kept if its novelty is at most this, or is the lowest. If all are wholly novel, all stay.
_FAMILIAR = 0.5
_SHORTEST_PASSAGE = 16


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

    def focused(self, text: Parts, stage: Stage, decision: Decision, chunk: Chunk | None = None) -> Parts:
        """A long text's passages that resemble the short examples. The rest would drown those out."""
        if not (self.size and len(stage.head.novelty.usual) and self.featurizer.windows.is_long(text[0])):
            return text
        windows, is_cut = self.featurizer.windows.of(text[0])
        if chunk:
            chunk.cut += is_cut
        spans = passages(text[0][: windows[-1][1]], self.size)
        features = self._read(text[0], spans, stage)
        logits = stage.head.logits(features)
        novelty = stage.head.novelty.of(features.views, logits)
        if not decision.has_tags:
            # A class without examples knows no novelty, so its passages count by how surely they are its own.
            chances, classes = logits.softmax(dim=1).max(dim=1)
            novelty = novelty.where(stage.head.labelled.is_scored[classes], 1 - chances)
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
