"""Finding the passages of a long text that matter."""

from collections.abc import Sequence
from statistics import median_high
from typing import NamedTuple

from torch import Tensor

from ..core.features import Features
from ..core.head import Head
from ..features.chunks import Chunk
from ..features.joined import JoinedFeaturizer, Parts
from ..features.windows import Span, excerpt, passages
from ..features.word_scores import with_word_scores
from .caution import HIGH_NOVELTY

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
        is_short = typical is not None and not featurizer.windows.is_long(typical[0])
        return cls(featurizer, words, max(_SHORTEST_PASSAGE, len(typical[0])) if typical and is_short else None)

    def _read(self, text: str, spans: list[Span], blocks: list[int], head: Head) -> tuple[Features, Tensor]:
        states = self.featurizer.encode([(text[start:end].strip(),) for start, end in spans], blocks)
        return (features := with_word_scores(self.featurizer, states, self.words)), head.logits(features).exp()

    def focused(self, text: Parts, blocks: list[int], head: Head, chunk: Chunk | None = None) -> Parts:
        """A long text's passages that resemble the short examples. The rest would drown those out."""
        if not (self.size and len(head.usual_residuals) and self.featurizer.windows.is_long(text[0])):
            return text
        windows, is_cut = self.featurizer.windows.of(text[0])
        if chunk:
            chunk.cut += is_cut
        spans = passages(text[0][: windows[-1][1]], self.size)
        features, probabilities = self._read(text[0], spans, blocks, head)
        novelty = head.novelty(features, probabilities)
        kept = (novelty <= _FAMILIAR).index_fill(0, novelty.argmin(), True) | (novelty.min() == 1)
        if head.settings.tags:  # Each tag may rest on a passage of its own.
            kept |= head.decide(probabilities).chosen.any(dim=1) & (novelty <= HIGH_NOVELTY)
        return (excerpt(text[0], (span for span, is_kept in zip(spans, kept) if is_kept)),)

    def deciding(self, text: str, blocks: list[int], head: Head, chosen: Tensor) -> str:
        """The passage that speaks most for the ``chosen`` classes."""
        windows = self.featurizer.windows.of(text)[0]
        spans = passages(text[: windows[-1][1]], self.size) if self.size else windows
        start, end = spans[int(self._read(text, spans, blocks, head)[1][:, chosen].sum(dim=1).argmax())]
        return text[start:end].strip()
