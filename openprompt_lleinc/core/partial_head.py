"""A head for classes of which some, or all, have no example."""

from functools import cached_property

import torch
from torch import Tensor

from .features import Features
from .fusion import word_logits
from .head import BaseHead, Calibration, Head
from .uneven_head import UnevenHead, head_for


class PartialHead(BaseHead):
    """The label words give each class its probability, and the classes that have examples then share theirs anew.

    It offers what a :class:`Head` offers, but its probabilities are not calibrated.
    """

    def __post_init__(self) -> None:
        examples, settings, recipe, guesses, saved = self.examples, self.settings, self.recipe, self.guesses, self.saved
        self._has_examples = examples.targets.any(dim=0)
        self._sharpness = saved["word_sharpness"] if saved else torch.tensor(settings.word_sharpness).double()
        is_divided = self._has_examples.sum() > 1
        self._head = head_for(examples.of_present_classes(), settings, recipe, guesses, saved) if is_divided else None
        self._offsets = saved["offsets"] if saved else self._fit_offsets()
        if saved:
            self.calibration = Calibration(saved["sharpness"], saved["held_out"])

    def _fit_offsets(self) -> Tensor:
        """How far to lower the logit of each class that has no example, since the examples are known not to be of it.

        Each is the likeliest under a standard normal prior, and is found by bisection.
        """
        low = torch.zeros(len(self._has_examples), dtype=torch.float64)
        if (words := self.examples.features.words) is None:
            return low
        logits = word_logits(words, self._sharpness)
        margins, high = logits - logits[:, self._has_examples].logsumexp(dim=1, keepdim=True), low + len(words)
        for _ in range(60):
            middle = (low + high) / 2
            is_low = (margins - middle).sigmoid().sum(dim=0) > middle
            low, high = middle.where(is_low, low), high.where(is_low, middle)
        return low * ~self._has_examples

    @property
    def default_sharpness(self) -> float:
        return self._head.default_sharpness if self._head else 1.0

    @cached_property
    def calibration(self) -> Calibration:
        if self._head is None:
            return Calibration(torch.ones((), dtype=torch.float64), torch.zeros(0))
        own = self._head.calibration
        return own._replace(held_out=self._shared(self.examples.features, own.held_out)) if len(own.held_out) else own

    def recalibrate(self, calibration: Calibration) -> None:
        self.calibration = calibration
        if self._head:
            self._head.recalibrate(calibration)

    def scoring_tensors(self) -> dict[str, Tensor]:
        own = {"word_sharpness": self._sharpness, "offsets": self._offsets}
        return own | (self._head.scoring_tensors() if self._head else {})

    @property
    def guessable(self) -> Tensor:
        classes = torch.ones_like(self._has_examples)
        if isinstance(self._head, UnevenHead):
            classes = torch.zeros_like(classes).masked_scatter(self._has_examples, self._head.guessable)
        return classes

    def named(self, rows: Features) -> Tensor:
        """(rows, classes) logits, by the label words alone."""
        assert rows.words is not None
        return word_logits(rows.words, self._sharpness)

    def _shared(self, rows: Features, within: Tensor | float, bias: Tensor | float = 0.0) -> Tensor:
        logits = (self.named(rows) - self._offsets - bias).log_softmax(dim=1)
        logits[:, self._has_examples] = logits[:, self._has_examples].logsumexp(dim=1, keepdim=True) + within
        return logits

    def logits(self, rows: Features, bias: Tensor | float = 0.0) -> Tensor:
        """(rows, classes) log-probabilities. ``bias`` is taken off the label words' logits."""
        return self._shared(rows, self._head.logits(rows.of_classes(self._has_examples)) if self._head else 0.0, bias)

    def parts(self, rows: Features) -> tuple[Tensor, Tensor] | None:
        """As for a head. Where no example has a say, a class's score is its probability, and is all the words'."""
        words = self.logits(rows).exp()
        if self._head is None:
            return words.new_zeros(len(words), len(self.examples.targets)), words
        if parts := self._head.parts(rows.of_classes(self._has_examples)):
            words[:, self._has_examples] = parts[1]
        return parts and (parts[0], words)


AnyHead = Head | UnevenHead | PartialHead
