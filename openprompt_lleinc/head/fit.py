"""The one function through which every entry point fits."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .calibration import Calibration
from .class_prior import balance_prior, default_prior
from .examples import Examples
from .features import Features
from .head import NO_PSEUDO_LABELS, Head
from .hyperparameters import HYPERPARAMETERS, Hyperparameters
from .kernel import KernelScorer
from .novelty import Novelty
from .papers import prototypes, reembedding  # noqa: F401 (Importing a method registers it.)
from .pseudo_labels import choose_pseudo_labels, doubt, null_bias, pseudo_label_bias, spread
from .scaling import weigh_views
from .scorer import METHODS, Scorer, Start


class HeadSettings(NamedTuple):
    """All in which one entry point's head may differ from another's.

    Attributes:
        method: A name in ``METHODS``. A method that is never saved may be given as its class.
        options: The method's own settings, or ``None`` for its defaults.
        view_models: For each view, a number for the model that gave it. By default one model gave them all.
        score_kinds: For each source of zero-shot scores, its key in ``zero_shot_weights``, or ``None`` if
            it means nothing. Without any, label words are not used.
        name_biases: (sources * classes,), what the label words give a class whatever the text, if that is known.
        misspelt: The classes that are probably slips of the keys, which the default mix takes to be truly rare.
    """

    method: str | type[Scorer] = "lleinc"
    options: Any = None
    view_models: Sequence[int] = ()
    score_kinds: Sequence[str | None] = ()
    name_biases: Tensor | None = None
    misspelt: Sequence[int] = ()


def fit_head(
    examples: Examples,
    settings: HeadSettings,
    unlabelled: Features | None = None,
    pseudo_labels: Tensor | None = None,
    hyperparameters: Hyperparameters = HYPERPARAMETERS,
) -> Head:
    """Weigh the views, fit the method, calibrate it beside the label words, and learn from unlabelled rows.

    Args:
        examples: Any number, in any mix. A class that has none is known by its label words.
        unlabelled: Further rows, the surest of which join the examples with pseudo-labels. Tags make no use of them.
        pseudo_labels: Another head's, for the same unlabelled rows, to use in place of new ones.
    """
    if not settings.score_kinds:
        examples = replace(examples, features=Features(examples.features.views))
    view_weights = weigh_views(examples, settings.view_models, hyperparameters)
    scorer, calibration, held_out = _fit_scores(examples, settings, view_weights, hyperparameters)
    if not examples.can_hold_out:
        held_out = held_out[:0]
    class_prior = default_prior(examples, hyperparameters, settings.misspelt)
    head = Head(
        labelled=examples,
        pseudo_labels=NO_PSEUDO_LABELS,
        examples=examples,
        scorer=scorer,
        calibration=calibration,
        class_prior=class_prior,
        balance_prior=balance_prior(examples, class_prior, hyperparameters),
        needs_tag=examples.kind.is_multilabel and bool(examples.targets.any(dim=1).all()),
        held_out=held_out,
        novelty=Novelty.fit(examples, held_out, view_weights, hyperparameters),
    )
    if unlabelled is None or examples.kind.is_multilabel:
        return head
    if pseudo_labels is None:
        # The default method gives the pseudo-labels, whatever the head's own is.
        labelling = settings._replace(method="lleinc", options=None)
        is_default = settings.method == "lleinc" and settings.options is None
        labeller = head if is_default else fit_head(examples, labelling, hyperparameters=hyperparameters)
        pseudo_labels = choose_pseudo_labels(
            labeller,
            unlabelled,
            partial(_next_labeller, labeller, unlabelled, labelling, hyperparameters),
            hyperparameters,
        )
    return (
        _with_pseudo_labels(head, unlabelled, settings, hyperparameters, pseudo_labels) if len(pseudo_labels) else head
    )


def _fit_scores(
    examples: Examples, settings: HeadSettings, view_weights: Tensor, hyperparameters: Hyperparameters
) -> tuple[Scorer | None, Calibration, Tensor]:
    """The method, its calibration, and the examples' held-out logits, which have no rows if the method has none."""
    prior = Calibration.prior(examples, settings.score_kinds, hyperparameters, settings.name_biases)
    no_rows = examples.targets[:0]
    if not len(examples):
        return None, prior, no_rows

    is_scored = examples.is_scored
    zero_shot_scores = examples.features.zero_shot_scores
    method = METHODS[settings.method] if isinstance(settings.method, str) else settings.method
    start = Start(hyperparameters, view_weights, prior.zero_shot_term(zero_shot_scores)[..., is_scored])
    scorer = method.fitted(examples.of_scored_classes(), settings.options, start)
    prior = prior._replace(bias=prior.bias.masked_scatter(is_scored, scorer.bias()))

    # A row that cannot be held out scores nothing here, and still shows how far the label words are right.
    scores = torch.zeros_like(examples.targets)
    held_out_scores = scorer.held_out_scores()
    if held_out_scores is not None:
        # Leaving a row out lowers all its scores alike, which would favour any class that has none.
        scores[:, is_scored] = examples.kind.centred(held_out_scores)
    if isinstance(scorer, KernelScorer) and held_out_scores is not None:
        prior = prior._replace(logit_scale=prior.logit_scale * scorer.logit_scale_gain())
    calibration = prior.fitted(examples, scores, hyperparameters, settings.name_biases)
    if held_out_scores is None:
        return scorer, calibration, no_rows

    is_needed = examples.folds < 0
    if is_needed.any():
        scores = scores.clone()
        scores[is_needed[:, None] & is_scored] = scorer.scores(examples.features[is_needed].views).flatten()
    return scorer, calibration, calibration.logits(scores, zero_shot_scores)


def _next_labeller(
    head: Head, unlabelled: Features, settings: HeadSettings, hyperparameters: Hyperparameters, pseudo_labels: Tensor
) -> Head:
    """The head that makes the next round's pseudo-labels. It trusts these ones fully."""
    extended = _extended(head, unlabelled, settings, hyperparameters, pseudo_labels)
    rows = head.labelled.features + unlabelled
    before = head.logits(rows)
    before = before - pseudo_label_bias(head, before[len(head.labelled) :])
    return replace(extended, calibration=_matched(extended.calibration, extended.logits(rows), before))


def _with_pseudo_labels(
    head: Head, unlabelled: Features, settings: HeadSettings, hyperparameters: Hyperparameters, pseudo_labels: Tensor
) -> Head:
    """The head, fitted to these rows too. Its class prior, estimate and novelty stay those of the labelled ones.

    The guesses for a class that the rows lack are all wrong. So the more of the examples are guessed, the more say is
    given back to what was known without them: the labelled examples, and the label words as those had weighed them.
    """
    labelled = len(head.labelled)
    pseudo_proportion = len(pseudo_labels) / (labelled + len(pseudo_labels))
    extended = _extended(
        head,
        unlabelled,
        settings,
        hyperparameters,
        pseudo_labels,
        hyperparameters.pseudo_label_example_gain * pseudo_proportion,
    )
    rows = head.labelled.features + unlabelled
    before = head.logits(rows)
    before = before - null_bias(head, before[labelled:])
    after = extended.logits(rows)
    zero_shot_gain = hyperparameters.pseudo_label_zero_shot_gain * pseudo_proportion * (1 - 2 / 3 * doubt(head))
    if spread(before):
        zero_shot_gain *= spread(after) / spread(before)
    calibration = extended.calibration.with_zero_shot_of(head.calibration, zero_shot_gain)
    after = after + zero_shot_gain * head.calibration.logit_scale * head.calibration.zero_shot_term(
        rows.zero_shot_scores
    )
    return replace(extended, calibration=_matched(calibration, after, before))


def _extended(
    head: Head,
    unlabelled: Features,
    settings: HeadSettings,
    hyperparameters: Hyperparameters,
    pseudo_labels: Tensor,
    gain: float = 0.0,
) -> Head:
    """The head with a new fit. In the default method, each labelled example then counts 1 + ``gain`` times."""
    examples = head.labelled.extended(unlabelled[pseudo_labels[:, 0]], pseudo_labels[:, 1])
    scorer, calibration, held_out = _fit_scores(examples, settings, head.view_weights, hyperparameters)
    # Of the kernel's settings, only those whose scores are plain sums over the examples can hold any out.
    if gain and isinstance(scorer, KernelScorer) and len(held_out):
        factors = head.class_prior.new_ones(len(examples))
        factors[: len(head.labelled)] += gain
        scorer.weigh_examples(factors)
    return replace(head, pseudo_labels=pseudo_labels, examples=examples, scorer=scorer, calibration=calibration)


def _matched(calibration: Calibration, logits: Tensor, wanted: Tensor) -> Calibration:
    """The calibration that gave these logits, changed to give them the spread and the mean of the wanted ones.

    Pseudo-labels always look right, and their mix is the head's own opinion, so they can set neither how sure it is
    nor how it leans. The logits should be the examples' too, since the unlabelled rows may be few or all of one class.
    """
    factor = spread(wanted) / spread(logits) if spread(logits) else 1.0
    bias = factor * (calibration.bias - logits.mean(dim=0)) + wanted.mean(dim=0)
    return calibration._replace(logit_scale=factor * calibration.logit_scale, bias=bias)


def bytes_to_fit(examples: int, classes: int) -> int:
    """Roughly the peak memory that many classes take. The factors count the copies of each kind of matrix."""
    return 8 * (4 * min(examples, classes) ** 2 + 14 * examples * classes)
