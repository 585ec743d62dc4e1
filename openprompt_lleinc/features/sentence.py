"""Sentence encoders, whose checkpoints have no vocabulary head. They are read by their token mean."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import normalize

from ..encoding.views import View
from .featurizer import Featurizer
from .models import LanguageModel

SENTENCE = View(pooling="mean")


class SentenceFeaturizer(Featurizer):
    VIEWS: Sequence[Any] = (SENTENCE,)
    TEMPLATES = {("en", False): ["{text}"], ("en", True): ["{text} {text_b}"]}
    IS_PROMPTED = False
    WORD_KIND = "cosines"

    @classmethod
    def accepts(cls, model: LanguageModel) -> bool:
        return model.lacks_head

    @cached_property
    def _embedded(self) -> list[dict[str, Tensor]]:
        """Under each template, the label words that have been read so far."""
        return [{} for _ in self.templates]

    def word_scores(self, vectors: Mapping[int, Tensor], words: list[list[str]], max_length: int) -> Tensor:
        """(texts, classes): the mean cosine to each class's label words, each read as a text of its own."""
        scores = []
        for template, sentences in vectors.items():
            known = self._embedded[template]
            if new := [word for own in words for word in own if word not in known]:
                (embedded,), _ = self.encode_texts([[word] for word in new], template, self.VIEWS, max_length)
                known.update(zip(new, normalize(embedded)))
            classes = torch.stack([torch.stack([known[word] for word in own]).mean(dim=0) for own in words])
            scores.append(normalize(sentences) @ classes.T)
        return torch.stack(scores).mean(dim=0)
