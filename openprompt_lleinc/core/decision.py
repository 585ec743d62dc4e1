"""From a method's scores and the label words' to log-probabilities."""

from functools import cached_property

import torch
from torch import Tensor

from .calibration import default_sharpness, enough_to_hold_out, fit_sharpness
from .examples import Views
from .fusion import ScoreScale, standardise_rows, word_weight
from .scorer import Scorer


class Decision:
    """A fitted classifier.

    Args:
        scorer: The method, fitted on these examples.
        views: The examples.
        labels: (examples,).
        words: (examples, classes), the label words' scores, if there are any.
        scaling: ``None`` adds the words to scores on a 0-to-1 scale, with a weight. ``"fit"`` and ``"row"``
            standardise both and take their mean, as ProtoVerb does.
    """

    def __init__(
        self,
        scorer: Scorer,
        views: Views,
        labels: Tensor,
        words: Tensor | None = None,
        scaling: str | None = None,
    ) -> None:
        self.scorer, self._views, self._labels, self._words, self._scaling = (
            scorer,
            views,
            labels,
            words,
            scaling,
        )
        self.word_weight = 0.0
        if words is not None:
            self._word_scale = ScoreScale(words, labels)
            self.word_weight = word_weight(self._word_scale(words), labels)
            if scaling == "fit":
                self._own_scale = ScoreScale(scorer.scores(views), labels, centre=False)
        self.held_out = scorer.held_out_scores() if enough_to_hold_out(labels) else None
        self.sharpness = default_sharpness(int(labels.max()) + 1, self.word_weight)
        if self.held_out is not None:
            usable = self.held_out.isfinite().all(dim=1)
            self.sharpness = fit_sharpness(self._fuse(self.held_out, words)[usable], labels[usable], self.sharpness)

    def logits(self, views: Views, words: Tensor | None = None) -> Tensor:
        """(rows, classes) log-probabilities. ``words`` is ignored if the examples had none."""
        return self._logits(self.scorer.scores(views), words)

    @cached_property
    def example_logits(self) -> Tensor:
        """The examples' log-probabilities: held out where that is possible."""
        scores = self.scorer.scores(self._views)
        if self.held_out is not None:
            scores = torch.where(self.held_out.isnan(), scores, self.held_out)
        return self._logits(scores, self._words)

    def word_scores(self, words: Tensor) -> Tensor:
        """What the label words add to the method's scores, as (rows, classes)."""
        return self.word_weight * self._word_scale(words)

    def _fuse(self, scores: Tensor, words: Tensor | None) -> Tensor:
        if self._words is None or words is None:
            return scores
        if self._scaling == "row":
            return (standardise_rows(scores) + standardise_rows(words)) / 2
        if self._scaling == "fit":
            return (self._own_scale(scores) + self._word_scale(words)) / 2
        return scores + self.word_scores(words)

    def _logits(self, scores: Tensor, words: Tensor | None) -> Tensor:
        if self._words is None and (own := self.scorer.own_logits(scores)) is not None:
            return own.log_softmax(dim=1)
        return (self._fuse(scores, words) * (1.0 if self._scaling else self.sharpness)).log_softmax(dim=1)
