"""The one function through which every door fits."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .calibration import Calibration
from .examples import Examples
from .features import Features
from .head import NO_GUESSES, Head
from .mix import default_mix, tag_shares
from .novelty import Novelty
from .papers import prototypes, reembedding  # noqa: F401 (Importing a method registers it.)
from .recipe import RECIPE, Recipe
from .scorer import METHODS, Scorer, Start
from .unlabelled import guess, seeming_bias
from .view_weights import weigh_views


class HeadSettings(NamedTuple):
    """All in which one door's head may differ from another's.

    Attributes:
        method: A name in ``METHODS``. A method that is never saved may be given as its class.
        options: The method's own settings, or ``None`` for its defaults.
        view_models: For each view, a number for the model that gave it. By default one model gave them all.
        word_kinds: For each source of label-word scores, its key in the recipe's ``word_weights``, or ``None`` if
            it means nothing. Without any, label words are not used.
        name_biases: (sources * classes,), what the label words give a class whatever the text, if that is known.
        misspelt: The classes that are probably slips of the keys, which the default mix takes to be truly rare.
    """

    method: str | type[Scorer] = "lleinc"
    options: Any = None
    view_models: Sequence[int] = ()
    word_kinds: Sequence[str | None] = ()
    name_biases: Tensor | None = None
    misspelt: Sequence[int] = ()


def fit_head(
    examples: Examples,
    settings: HeadSettings,
    unlabelled: Features | None = None,
    guesses: Tensor | None = None,
    recipe: Recipe = RECIPE,
) -> Head:
    """Weigh the views, fit the method, calibrate it beside the label words, and learn from unlabelled rows.

    Args:
        examples: Any number, in any mix. A class that has none is known by its label words.
        unlabelled: Further rows, the surest of which join the examples with guessed labels. Tags make no use of them.
        guesses: Another head's guesses at the same unlabelled rows, to use in place of new ones.
    """
    if not settings.word_kinds:
        examples = replace(examples, features=Features(examples.features.views))
    view_weights = weigh_views(examples, settings.view_models, recipe)
    scorer, calibration, held_out = _fit_scores(examples, settings, view_weights, recipe)
    if not examples.can_hold_out:
        held_out = held_out[:0]
    mix = default_mix(examples, recipe, settings.misspelt)
    head = Head(
        labelled=examples,
        guesses=NO_GUESSES,
        examples=examples,
        scorer=scorer,
        calibration=calibration,
        mix=mix,
        shares=tag_shares(examples, recipe) if examples.has_tags else mix,
        needs_tag=examples.has_tags and bool(examples.targets.any(dim=1).all()),
        held_out=held_out,
        novelty=Novelty.fit(examples, held_out, view_weights, recipe),
    )
    if unlabelled is None or examples.has_tags:
        return head
    if guesses is None:
        # The default method guesses, whatever the head's own is.
        guessing = settings._replace(method="lleinc", options=None)
        is_default = settings.method == "lleinc" and settings.options is None
        guesser = head if is_default else fit_head(examples, guessing, recipe=recipe)
        guesses = guess(guesser, unlabelled, partial(_with_guesses, guesser, unlabelled, guessing, recipe), recipe)
    return _with_guesses(head, unlabelled, settings, recipe, guesses) if len(guesses) else head


def _fit_scores(
    examples: Examples, settings: HeadSettings, view_weights: Tensor, recipe: Recipe
) -> tuple[Scorer | None, Calibration, Tensor]:
    """The method, its calibration, and the examples' held-out logits, which have no rows if the method has none."""
    prior = Calibration.prior(examples, settings.word_kinds, recipe, settings.name_biases)
    no_rows = examples.targets[:0]
    if not len(examples):
        return None, prior, no_rows

    is_scored = examples.is_scored
    words = examples.features.words
    method = METHODS[settings.method] if isinstance(settings.method, str) else settings.method
    start = Start(recipe, view_weights, prior.word_scores(words)[..., is_scored])
    scorer = method.fitted(examples.of_scored_classes(), settings.options, start)
    prior = prior._replace(bias=prior.bias.masked_scatter(is_scored, scorer.bias()))

    # A row that cannot be held out scores nothing here, and still shows how far the label words are right.
    scores = torch.zeros_like(examples.targets)
    held_out_scores = scorer.held_out_scores()
    if held_out_scores is not None:
        # Leaving a row out lowers all its scores alike, which would favour any class that has none.
        shifts = 0.0 if examples.has_tags else held_out_scores.mean(dim=1, keepdim=True)
        scores[:, is_scored] = held_out_scores - shifts
    calibration = prior.fitted(examples, scores, recipe, settings.name_biases)
    if held_out_scores is None:
        return scorer, calibration, no_rows

    is_needed = examples.folds < 0
    if is_needed.any():
        scores = scores.clone()
        scores[is_needed[:, None] & is_scored] = scorer.scores(examples.features[is_needed].views).flatten()
    return scorer, calibration, calibration.logits(scores, words)


def _with_guesses(head: Head, unlabelled: Features, settings: HeadSettings, recipe: Recipe, guesses: Tensor) -> Head:
    """The head, fitted to the guessed rows too. Its mix, its estimate and its novelty stay those of the labelled ones.

    Guessed labels always look right, and their mix is the head's own opinion, so they can set neither how sure it is
    nor how it leans. Its logits get back the spread and the mean that they had, less the seeming bias. Those are
    taken over the examples too, since the unlabelled rows may be few or all of one class.
    """
    examples = head.labelled.extended(unlabelled[guesses[:, 0]], guesses[:, 1])
    scorer, calibration, _ = _fit_scores(examples, settings, head.view_weights, recipe)
    extended = replace(head, guesses=guesses, examples=examples, scorer=scorer, calibration=calibration)
    rows = head.labelled.features + unlabelled
    before = head.logits(rows) - seeming_bias(head, unlabelled)
    after = extended.logits(rows)
    factor = _spread(before) / _spread(after) if _spread(after) else 1.0
    bias = factor * (calibration.bias - after.mean(dim=0)) + before.mean(dim=0)
    return replace(extended, calibration=calibration._replace(sharpness=factor * calibration.sharpness, bias=bias))


def _spread(logits: Tensor) -> float:
    """How far the differences among the classes vary from row to row."""
    return float((logits - logits.mean(dim=0)).var(dim=1).mean().sqrt())


def bytes_to_fit(examples: int, classes: int) -> int:
    """Roughly the peak memory that many classes take. The factors count the copies of each kind of matrix."""
    return 8 * (4 * min(examples, classes) ** 2 + 14 * examples * classes)
