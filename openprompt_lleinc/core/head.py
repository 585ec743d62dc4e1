"""A fitted classifier of features: a method, the label words and a calibration."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .calibration import default_sharpness, fit_sharpness
from .decision import Decision, likeliest_class
from .examples import Examples
from .features import Features
from .fusion import ScoreScale, standardise_rows, word_logits, word_trust, word_weight
from .novelty import Reconstruction, rank_among
from .recipe import Recipe
from .scorer import METHODS, Scorer

NO_GUESSES = torch.zeros(0, 2, dtype=torch.long)


class HeadSettings(NamedTuple):
    """All in which one door's head may differ from another's.

    Attributes:
        method: A name in ``METHODS``. A method that is never saved may be given as its class.
        options: The method's own settings, or ``None`` for its defaults.
        adaptive: Whether the held-out examples choose the views' weights and the kernel.
        view_weights: The weights that the views start from. By default they are equal.
        fusion: How label words join the method. ``"weighted"`` adds them with a weight and calibrates the sum.
            ``"fit"`` and ``"row"`` take the mean of standardised scores, as ProtoVerb does. ``"none"`` drops them.
        word_sharpness: For each source of label-word scores, the factor that turns them into logits without the
            help of any example. A class that has no example needs these.
        trusts_words: Whether those logits keep the lead while the examples are very few.
        evens_classes: Whether very small classes are judged on even draws, which makes the result an ``UnevenHead``.
        checks_unlabelled: Whether unlabelled rows are set aside if they seem lopsided or from elsewhere.
        tags: Whether a row may have several classes or none, which makes the result a ``TagHead``.
    """

    method: str | type[Scorer] = "lleinc"
    options: Any = None
    adaptive: bool = False
    view_weights: Sequence[float] | None = None
    fusion: str = "weighted"
    word_sharpness: Sequence[float] = ()
    trusts_words: bool = False
    evens_classes: bool = False
    checks_unlabelled: bool = False
    tags: bool = False


class Calibration(NamedTuple):
    """The factor from scores to logits, and the labelled examples' held-out logits, of which there may be none."""

    sharpness: Tensor
    held_out: Tensor


class Reasons(NamedTuple):
    """What each example, and the label words, add to the score of each row's answer; and which examples share it."""

    amounts: Tensor
    words: Tensor
    agrees: Tensor


@dataclass(eq=False)
class BaseHead:
    """It never changes once it is made. ``fit_head`` makes one, and ``restore_head`` reopens its tensors.

    Attributes:
        examples: The labelled rows, followed by any guessed ones.
        guesses: (guessed, 2), each guessed row's index among the unlabelled rows, and its label.
        saved: The tensors of an earlier fit, to be used in place of fitting.
    """

    examples: Examples
    settings: HeadSettings
    recipe: Recipe
    guesses: Tensor = NO_GUESSES
    saved: dict[str, Tensor] | None = None

    decide = staticmethod(likeliest_class)

    def __post_init__(self) -> None:
        raise NotImplementedError

    @cached_property
    def calibration(self) -> Calibration:
        raise NotImplementedError

    @cached_property
    def labelled(self) -> Examples:
        return self.examples[: len(self.examples.targets) - len(self.guesses)]

    def parts(self, rows: Features) -> tuple[Tensor, Tensor] | None:
        """What each example adds to its class's score, and the words to every class's; if the scores are such sums."""
        raise NotImplementedError

    def reasons(self, rows: Features, probabilities: Tensor) -> Reasons | None:
        if (parts := self.parts(rows)) is None:
            return None
        chosen = self.decide(probabilities).chosen
        agrees = chosen[:, self.examples.labels]
        return Reasons(parts[0] * agrees, parts[1][chosen], agrees)

    @cached_property
    def kinds(self) -> Examples:
        """The labelled examples, divided into the kinds by which they are held out and rows are rebuilt."""
        return self.labelled

    def _kinds_of(self, decision: Decision) -> Tensor:
        return decision.chosen.long().argmax(dim=1)

    @cached_property
    def judged(self) -> tuple[Decision, Tensor]:
        """The held-out answers and the targets of one example from each group that could be held out."""
        if not len(held_out := self.calibration.held_out):
            return self.decide(self.examples.targets[:0]), self.examples.targets[:0]
        rows = self.kinds.leaders[self.kinds.folds[self.kinds.leaders] >= 0]
        return self.decide(held_out[rows].exp()), self.labelled.targets[rows]

    @cached_property
    def _reconstruction(self) -> Reconstruction:
        return Reconstruction(self.kinds, self.recipe.weights)

    @cached_property
    def usual_residuals(self) -> Tensor:
        """The held-out examples' residuals, in order. There are none while no class has two examples."""
        if self.saved:
            return self.saved["usual_residuals"]
        labels, held_out = self.kinds.labels, self.calibration.held_out
        if not len(labels):
            return torch.zeros(0)
        return self._reconstruction.held_out(self._kinds_of(self.decide(held_out.exp())) if len(held_out) else labels)

    def novelty(self, rows: Features, probabilities: Tensor) -> Tensor:
        """(rows,), the share of held-out examples that are less strange. It is 0 where there are none to compare."""
        if not len(self.usual_residuals):
            return torch.zeros(len(rows), dtype=torch.float64)
        residuals = self._reconstruction.residuals(rows.views, self._kinds_of(self.decide(probabilities)))
        return rank_among(residuals, self.usual_residuals)

    def tensors(self) -> dict[str, Tensor]:
        """All that was fitted, by name."""
        own = {"guesses": self.guesses, "groups": self.labelled.groups, "usual_residuals": self.usual_residuals}
        return {**self.recipe.tensors(), **self.calibration._asdict(), **own, **self.scoring_tensors()}

    def scoring_tensors(self) -> dict[str, Tensor]:
        """The tensors that are particular to this kind of head."""
        raise NotImplementedError


class Head(BaseHead):
    """A head for classes that all have examples."""

    def __post_init__(self) -> None:
        examples, settings, recipe, saved = self.examples, self.settings, self.recipe, self.saved
        method = METHODS[settings.method] if isinstance(settings.method, str) else settings.method
        self.scorer = method(examples, recipe, settings.options, section(saved or {}, "method"))
        self._words = self._fit_words() if saved is None else section(saved, "words")
        if saved is not None:
            self.calibration = Calibration(saved["sharpness"], saved["held_out"])

    def _fit_words(self) -> dict[str, Tensor]:
        features, labels = self.examples.features, self.examples.labels
        if features.words is None:
            return {}
        scale = ScoreScale.fit(features.words, labels)
        words = {**scale._asdict(), "weight": word_weight(scale(features.words), labels)}
        if self.settings.trusts_words:
            sharpness = features.words.new_tensor(self.settings.word_sharpness)
            words["trust"] = word_trust(word_logits(features.words, sharpness), labels)
            own = default_sharpness(self.examples.targets.shape[1], float(words["weight"]))
            words["trusted_gains"] = words["trust"] * sharpness / own
        if self.settings.fusion == "fit":
            words["own_bias"], words["own_gains"] = ScoreScale.fit(self.scorer.scores(features.views), labels, False)
        return words

    def scoring_tensors(self) -> dict[str, Tensor]:
        words = {f"words.{name}": tensor for name, tensor in self._words.items()}
        return words | {f"method.{name}": tensor for name, tensor in self.scorer.tensors.items()}

    @cached_property
    def example_scores(self) -> Tensor:
        return self.scores(self.examples.features)

    def example_logits(self) -> Tensor:
        """The labelled examples' logits, held out where that is cheap."""
        scores = self.example_scores if self.held_out_scores is None else self.held_out_scores
        return self.calibrated(scores[: len(self.labelled.targets)])

    @cached_property
    def held_out_scores(self) -> Tensor | None:
        """The scores of all :attr:`examples` from fits without them, if the method has any and they are enough."""
        return self.left_out_scores() if self.examples.can_hold_out else None

    def left_out_scores(self) -> Tensor | None:
        """As :attr:`held_out_scores`, however few the examples are. With very few, these are pessimistic."""
        scores = self.scorer.held_out_scores() if (self.examples.folds >= 0).any() else None
        if scores is None:
            return None
        if (needed := self.examples.folds < 0).any():
            scores[needed] = self.scorer.scores(self.examples.features[needed].views)
        return self._fuse(scores, self.examples.features.words)

    @property
    def default_sharpness(self) -> float:
        own = default_sharpness(self.examples.targets.shape[1], float(self._words.get("weight", 0)))
        return own / (1 + float(self._words.get("trust", 0)))

    def recalibrate(self, calibration: Calibration) -> None:
        self.calibration = calibration

    @cached_property
    def calibration(self) -> Calibration:
        """No guessed label ever counts in it. It waits until it is needed, since many fits only rank the classes."""
        sharpness, held_out = self.default_sharpness, torch.zeros(0)
        if (scores := self.held_out_scores) is not None:
            usable = self.examples.folds >= 0
            sharpness = fit_sharpness(scores[usable], self.examples.labels[usable], sharpness)
            held_out = (scores * sharpness).log_softmax(dim=1)
        return Calibration(torch.tensor(sharpness, dtype=torch.float64), held_out)

    def scores(self, rows: Features) -> Tensor:
        """(rows, classes), the method's and the words' together. Words are ignored if the examples had none."""
        return self._fuse(self.scorer.scores(rows.views), rows.words)

    def logits(self, rows: Features) -> Tensor:
        """(rows, classes) log-probabilities."""
        return self.calibrated(self.scores(rows))

    def calibrated(self, scores: Tensor) -> Tensor:
        if not self._words and (own := self.scorer.own_logits(scores)) is not None:
            return own.log_softmax(dim=1)
        is_standardised = self._words and self.settings.fusion != "weighted"
        return (scores if is_standardised else scores * self.calibration.sharpness).log_softmax(dim=1)

    def word_scores(self, words: Tensor | None) -> Tensor | float:
        """What the label words add to the method's scores, as (rows, classes)."""
        if not self._words or words is None:
            return 0.0
        trusted = word_logits(words, self._words["trusted_gains"]) if "trust" in self._words else 0.0
        return self._words["weight"] * self._standard(words) + trusted

    def parts(self, rows: Features) -> tuple[Tensor, Tensor] | None:
        if (amounts := self.scorer.contributions(rows.views)) is None:
            return None
        return amounts, amounts.new_zeros(len(rows), self.examples.targets.shape[1]) + self.word_scores(rows.words)

    def _standard(self, scores: Tensor, owner: str = "") -> Tensor:
        return ScoreScale(self._words[f"{owner}bias"], self._words[f"{owner}gains"])(scores)

    def _fuse(self, scores: Tensor, words: Tensor | None) -> Tensor:
        if not self._words or words is None or self.settings.fusion == "weighted":
            return scores + self.word_scores(words)
        if self.settings.fusion == "row":
            return (standardise_rows(scores) + standardise_rows(words)) / 2
        return (self._standard(scores, "own_") + self._standard(words)) / 2


def section(tensors: dict[str, Tensor], name: str) -> dict[str, Tensor]:
    """The tensors that are called ``name.key``, by their keys."""
    return {key.removeprefix(f"{name}."): value for key, value in tensors.items() if key.startswith(f"{name}.")}
