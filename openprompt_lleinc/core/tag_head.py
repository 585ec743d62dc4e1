"""A head for tags, of which a row may have several or none."""

from functools import cached_property

import torch
from scipy.optimize import minimize
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, logsigmoid

from .decision import Decision, likely_tags
from .examples import Examples
from .features import Features
from .head import BaseHead, Calibration, Reasons, section
from .ridge import EXPONENTIAL_REG, LINEAR_REG, KernelRidge, PrimalRidge, Ridge, exponential_kernel
from .scaling import ViewScaler

# A tag's logit is a weighted sum of five terms: the rebuilding examples' tags, their label words' scores, the row's own
# such score, the log-odds of the tag among the examples, and 1. Held-out examples move the weights from these.
USUAL_WEIGHTS = (13.0, -1.5, 1.6, 0.9, -1.5)
_SPREADS = (3.0, 0.4, 0.4, 0.2, 0.7)
TAG_WEIGHT = 1.5  # A missed tag counts this many times as much as a wrong one, since most tags are rare.
_MOST_FOLDS = 200


class TagHead(BaseHead):
    """A row is rebuilt from the examples, as in LLE-INC, and takes on their tags. Its logits are each tag's own."""

    decide = staticmethod(likely_tags)

    def __post_init__(self) -> None:
        features, targets = self.examples.features, self.examples.targets
        if self.saved:
            self._fitted = section(self.saved, "tags")
            self.calibration = Calibration(self.saved["sharpness"], self.saved["held_out"])
            return
        self._fitted = ViewScaler.fit(features.views, self.kinds.labels, self.recipe.weights)._asdict()
        if features.words is not None:
            sources = features.words.unflatten(1, (-1, targets.shape[1]))
            self._fitted["word_bias"] = bias = sources.mean(dim=0)
            self._fitted["word_spreads"] = (sources - bias).square().mean(dim=(0, 2)).sqrt()[:, None].clamp(min=1e-3)
        words, counts = self._words(features), targets.sum(dim=0)
        weights, held_out = targets.new_tensor(USUAL_WEIGHTS), torch.zeros(0)
        if self.kinds.can_hold_out:
            rebuilt = self._ridge.held_out(self.kinds.folds % _MOST_FOLDS, equalised=False).chunk(2, dim=1)
            terms = torch.stack([*rebuilt, words, self._log_odds(counts - targets), torch.ones_like(words)], dim=2)
            weights = _fit_weights(terms, targets, weights)
            held_out = logsigmoid(terms @ weights)
        self._fitted["amounts"] = amounts = self._mixed(self._ridge.targets, weights)
        self._fitted["coefficients"] = self._mixed(self._ridge.coefficients, weights)
        self._fitted |= {"word_weight": weights[2], "bias": weights[3] * self._log_odds(counts) + weights[4]}
        self.calibration = Calibration(amounts.new_ones(()), held_out)

    @cached_property
    def kinds(self) -> Examples:
        """Tags do not divide the examples, so all are of one kind."""
        return Examples(
            self.examples.features, torch.ones(len(self.examples.targets), 1).double(), self.examples.groups
        )

    def _kinds_of(self, decision: Decision) -> Tensor:
        return torch.zeros(len(decision.chosen), dtype=torch.long)

    @staticmethod
    def _mixed(both: Tensor, weights: Tensor) -> Tensor:
        of_tags, of_words = both.chunk(2, dim=1)
        return weights[0] * of_tags + weights[1] * of_words

    def _log_odds(self, counts: Tensor) -> Tensor:
        return ((counts + 1) / (len(self.examples.targets) + 2)).logit()

    def _words(self, rows: Features) -> Tensor:
        """(rows, tags), the mean over the sources of their standardised scores."""
        if rows.words is None or (bias := self._fitted.get("word_bias")) is None:
            return torch.zeros(len(rows), self.examples.targets.shape[1], dtype=torch.float64)
        return ((rows.words.unflatten(1, bias.shape) - bias) / self._fitted["word_spreads"]).mean(dim=1)

    def _scaled(self, rows: Features) -> Tensor:
        return ViewScaler(*(self._fitted[name] for name in ViewScaler._fields))(rows.views)

    @cached_property
    def _rows(self) -> Tensor:
        return self._scaled(self.examples.features)

    def _inputs(self, rows: Tensor) -> Tensor:
        return exponential_kernel(rows @ self._rows.T) if self.recipe.exponential else rows

    @cached_property
    def _ridge(self) -> Ridge:
        targets = self.examples.targets
        both = torch.cat([targets - targets.mean(dim=0), self._words(self.examples.features)], dim=1)
        if self.recipe.exponential:
            return KernelRidge(self._inputs(self._rows), both, EXPONENTIAL_REG)
        return PrimalRidge(self._rows, both, LINEAR_REG)

    def logits(self, rows: Features) -> Tensor:
        """(rows, tags), the logarithm of each tag's own probability."""
        rebuilt = self._inputs(self._scaled(rows)) @ self._fitted["coefficients"]
        return logsigmoid(rebuilt + self._fitted["word_weight"] * self._words(rows) + self._fitted["bias"])

    def reasons(self, rows: Features, probabilities: Tensor) -> Reasons:
        """The score is how far the chosen tags' logits rose. With no tag, it is how far the likeliest one's fell."""
        chosen, targets = self.decide(probabilities).chosen.double(), self.examples.targets
        is_untagged = ~chosen.any(dim=1, keepdim=True)
        signs = chosen.scatter(1, probabilities.argmax(dim=1, keepdim=True), 1 - 2 * is_untagged.double())
        weights = self._inputs(self._scaled(rows)) @ self._ridge.inverse
        weights = weights if self.recipe.exponential else weights @ self._rows.T
        words = (self._fitted["word_weight"] * self._words(rows) * signs).sum(dim=1)
        return Reasons(
            weights * (signs @ self._fitted["amounts"].T), words, (signs.abs() @ targets.T > 0) ^ is_untagged
        )

    def scoring_tensors(self) -> dict[str, Tensor]:
        return {f"tags.{name}": tensor for name, tensor in self._fitted.items()}


def _fit_weights(terms: Tensor, targets: Tensor, usual: Tensor) -> Tensor:
    """One logistic regression for all tags together, under a normal prior around the usual weights."""
    terms, targets, spreads = terms.flatten(0, 1), targets.flatten(), usual.new_tensor(_SPREADS)
    importance = 1 + (TAG_WEIGHT - 1) * targets

    def loss(steps: Tensor) -> tuple[float, Tensor]:
        logits = terms @ (usual + spreads * (steps := torch.as_tensor(steps)))
        misfit = binary_cross_entropy_with_logits(logits, targets, importance, reduction="sum")
        return float(misfit + steps @ steps / 2), (importance * (logits.sigmoid() - targets)) @ terms * spreads + steps

    return usual + spreads * torch.from_numpy(minimize(loss, [0.0] * len(usual), jac=True).x)
