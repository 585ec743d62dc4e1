"""From a method's scores and the label words' to log-probabilities."""

from collections.abc import Callable
from functools import cached_property

from torch import Tensor

from .calibration import default_sharpness, enough_to_hold_out, fit_sharpness
from .examples import Features
from .fusion import ScoreScale, WordScale, standardise_rows
from .scorer import Scorer


class Decision:
    """A fitted classifier.

    Args:
        scorer: The method, fitted on these examples.
        examples: Their views, and their label words' scores if those are to count.
        labels: (examples,).
        scaling: ``None`` adds the words to scores on a 0-to-1 scale, with a weight. ``"fit"`` and ``"row"``
            standardise both and take their mean, as ProtoVerb does.
    """

    def __init__(self, scorer: Scorer, examples: Features, labels: Tensor, scaling: str | None = None) -> None:
        self.scorer, self.examples, self.labels, self._scaling = scorer, examples, labels, scaling
        self._word_scale = None if examples.words is None else WordScale(examples.words, labels)
        if self._word_scale and scaling == "fit":
            self._own_scale = ScoreScale(scorer.scores(examples.views), labels, centre=False)

    @cached_property
    def held_out(self) -> Tensor | None:
        """The method's own held-out scores, if it has any and the examples are enough."""
        return self.scorer.held_out_scores() if enough_to_hold_out(self.labels) else None

    @cached_property
    def sharpness(self) -> float:
        """The factor from scores to logits."""
        default = default_sharpness(int(self.labels.max()) + 1, self._word_scale.weight if self._word_scale else 0)
        if self.held_out is None:
            return default
        usable = self.held_out.isfinite().all(dim=1)
        return fit_sharpness(self.example_scores[usable], self.labels[usable], default)

    def scores(self, rows: Features) -> Tensor:
        """(rows, classes), the method's and the words' together. Words are ignored if the examples had none."""
        return self._fuse(self.scorer.scores(rows.views), rows.words)

    @cached_property
    def example_scores(self) -> Tensor:
        """The examples' scores: held out where that is possible."""
        if self.held_out is None:
            return self.scores(self.examples)
        scores, alone = self.held_out.clone(), self.held_out.isnan().any(dim=1)
        if alone.any():
            scores[alone] = self.scorer.scores(self.examples[alone].views)
        return self._fuse(scores, self.examples.words)

    def logits(self, scores: Tensor) -> Tensor:
        """The log-probabilities for (rows, classes) scores."""
        if self._word_scale is None and (own := self.scorer.own_logits(scores)) is not None:
            return own.log_softmax(dim=1)
        return (scores * (1.0 if self._scaling else self.sharpness)).log_softmax(dim=1)

    def word_scores(self, words: Tensor | None) -> Tensor | float:
        """What the label words add to the method's scores, as (rows, classes)."""
        return 0.0 if self._word_scale is None or words is None else self._word_scale.weight * self._word_scale(words)

    def _fuse(self, scores: Tensor, words: Tensor | None) -> Tensor:
        if self._word_scale is None or words is None or self._scaling is None:
            return scores + self.word_scores(words)
        if self._scaling == "row":
            return (standardise_rows(scores) + standardise_rows(words)) / 2
        return (self._own_scale(scores) + self._word_scale(words)) / 2


Method = Callable[[Features, Tensor], Decision]
"""Fits a classifier to examples and their labels."""
