"""Finding the passages of a long text that matter."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import NamedTuple

import torch
from torch import Tensor

from ..featurizers.base import Chunk, Parts
from ..featurizers.runtime import Runtime
from ..featurizers.windows import Windows, excerpt, pieces_of, statements, whole_ends
from ..featurizers.zero_shot import head_features
from ..head.calibration import Calibration
from ..head.decision import Decision
from ..head.features import Features
from ..llm.answers import llm_answer_of, with_llm_answer
from .stages import Stage
from .state import FittedState
from .tally import HIGH_NOVELTY

# A passage is kept if its novelty is at most this, or if it is the best. If all are wholly novel, all stay.
_FAMILIAR = 0.5
_SHORTEST_PASSAGE = 16
_SEVERAL_PASSAGES = 2


class Excerpt(NamedTuple):
    """What is to be read of a text, and the ``passages`` that were kept for it. A text that is read whole has none."""

    text: Parts
    passages: Sequence[str] = ()


@dataclass(frozen=True)
class PassageFinder:
    """Searches with the head and the decision of one stage, which is the cascade's first."""

    state: FittedState
    runtime: Runtime
    stage: Stage
    decision: Decision

    @cached_property
    def _windows(self) -> Windows:
        return self.state.featurizer.windows(self.runtime)

    @cached_property
    def _size(self) -> int | None:
        """A passage's length in characters, or ``None`` if the examples are long themselves or absent."""
        typical = self.state.typical_example
        return None if typical is None or self._windows.is_long(typical) else max(_SHORTEST_PASSAGE, len(typical))

    def _features(self, texts: Sequence[Parts], chunk: Chunk) -> Features:
        union = self.state.featurizer
        return head_features(union, union.transform(texts, self.stage.positions, self.runtime, chunk), self.runtime)

    def may_hide_passage(self, text: Parts) -> bool:
        """Whether a text is so much longer than the examples that only a part of it may be like them."""
        if not (self._size and len(self.stage.head.novelty.usual) and self._windows.most > 1):
            return False
        return len(text[0]) > _SEVERAL_PASSAGES * self._size or self._windows.is_long(text[0])

    def focus(self, texts: Sequence[Parts], chunk: Chunk) -> list[Excerpt]:
        """A text of several windows is always searched for passages, and a shorter one if it is strange as a whole."""
        excerpts = list(map(Excerpt, texts))
        shorter_rows = []
        for row, text in enumerate(texts):
            if not self.may_hide_passage(text):
                continue
            if self._windows.is_long(text[0]):
                excerpts[row] = self._excerpt(text, math.inf, chunk)
            else:
                shorter_rows.append(row)
        if shorter_rows:
            features = self._features([texts[row] for row in shorter_rows], chunk)
            novelties = self.stage.head.novelty.of(features.views, self.stage.head.logits(features))
            for row, novelty in zip(shorter_rows, novelties.tolist()):
                if novelty > self.stage.search_novelty:
                    excerpts[row] = self._excerpt(texts[row], novelty, chunk)
        return excerpts

    def _excerpt(self, text: Parts, whole_novelty: float, chunk: Chunk) -> Excerpt:
        """The passages that resemble the examples, which the rest would drown out; unless none beats the whole text."""
        size = self._size or len(text[0])
        spans, is_cut = self._windows.passages(text[0], size)
        chunk.cut += is_cut
        start = text[0][: spans[-1][1]]
        head = self.stage.head
        is_ranked = self.stage.ranks_passages and bool(head.labelled.is_scored.all())
        whole = statements(start, size) if is_ranked else []
        passage_count = len(spans)
        spans = list(dict.fromkeys([*spans, *whole]))
        searched = Chunk(shared=chunk.shared)  # A whole chunk's passages could take gigabytes, so it keeps few.
        features = self._features([(piece,) for piece in pieces_of(text[0], spans)], searched)
        logits = head.logits(features)
        novelty = head.novelty.of(features.views, logits)
        if not head.labelled.is_scored.all():
            # A class without examples knows no novelty, and wins whatever is unlike the others' examples. So its
            # passages count by how surely the label words alone make them its own.
            by_words = _sureness_by_words(head.calibration, features.zero_shot_scores).expand_as(logits)
            classes = logits.argmax(dim=1)
            novelty = novelty.where(head.labelled.is_scored[classes], 1 - by_words[range(len(classes)), classes])
        if novelty.min() >= whole_novelty:
            return Excerpt(text)
        best = novelty.argmin()
        if is_ranked:  # A whole end counts as much as a standard deviation of the passages' likeness.
            likeness = head.novelty.reconstruction.likeness(features.views, self.decision.kind.strata(logits))
            best = (likeness + likeness.std(correction=0) * torch.tensor(whole_ends(start, spans, whole))).argmax()
        is_kept = (novelty <= _FAMILIAR) | (novelty.min() == 1)
        if self.decision.kind.is_multilabel:  # Each tag may rest on a passage of its own.
            is_kept |= self.decision.choose(logits).chosen.any(dim=1) & (novelty <= HIGH_NOVELTY)
        is_kept[passage_count:] = False
        is_kept[best] = True
        kept = list(compress(spans, is_kept))
        pieces = pieces_of(text[0], kept)
        chunk.keep(searched, [(piece,) for piece in pieces])
        return Excerpt(with_llm_answer((excerpt(text[0], kept),), llm_answer_of(text)), pieces)

    def deciding(self, chunk: Chunk, read: Excerpt, chosen: Tensor) -> str | None:
        """The passage or window that speaks most for the ``chosen`` classes, if the text was read in several.

        The chunk still has their features from the search, so no model reads them again.
        """
        text = read.text[0]
        pieces = read.passages
        if not pieces and self._windows.is_long(text):
            pieces = pieces_of(text, self._windows.of(text)[0])
        if not (pieces and chosen.any()):
            return None
        logits = self.stage.head.logits(self._features([(piece,) for piece in pieces], chunk))
        return pieces[int(self.decision.choose(logits).probabilities[:, chosen].sum(dim=1).argmax())]


def _sureness_by_words(calibration: Calibration, zero_shot_scores: Tensor | None) -> Tensor:
    """(rows, classes), the probabilities from the label words alone; or 0 if there are no words."""
    if zero_shot_scores is None:
        return torch.zeros(())
    return (calibration.logit_scale * calibration.zero_shot_term(zero_shot_scores)).softmax(dim=-1)
