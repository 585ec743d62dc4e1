"""Fitting a head to any number of examples, explaining it, and reopening it from its tensors."""

from dataclasses import asdict

import numpy as np
import pytest
import torch
from openprompt_lleinc.head import kernel, scaling
from openprompt_lleinc.head.examples import Examples, balanced_weights
from openprompt_lleinc.head.features import Features
from openprompt_lleinc.head.fit import HeadSettings, fit_head
from openprompt_lleinc.head.head import Head
from openprompt_lleinc.head.hyperparameters import HYPERPARAMETERS
from openprompt_lleinc.head.papers.settings import ManifoldSettings
from openprompt_lleinc.head.scaling import ViewScaler
from openprompt_lleinc.head.scorer import METHODS
from openprompt_lleinc.head.targets import NOMINAL, TAGS, one_hot

from references import blobs, examples_of, head_of, kernel_ridge_scores

WITH_WORDS = HeadSettings(score_kinds=["vocabulary"])


def worded(counts, has_tags=False):
    """Examples and queries, each with two views and label words that are often right."""
    X, y, Q, truth = map(torch.tensor, blobs(counts, gap=1.5))
    examples, queries = (
        Features(rows.split(6, dim=1), 2 * one_hot(labels, len(counts)) + torch.randn(len(rows), len(counts)))
        for rows, labels in ((X, y), (Q, truth))
    )
    return Examples.of(examples, one_hot(y, len(counts)), TAGS if has_tags else NOMINAL), queries


@pytest.mark.parametrize("most", [5000, 1], ids=["curved", "linear"])
@pytest.mark.parametrize("width", [5, 60], ids=["narrow", "wide"])
def test_the_default_method_is_kernel_ridge_regression(width, most, monkeypatch):
    monkeypatch.setattr(kernel, "MOST_FOR_CURVATURE", most)
    X, y, Q, _ = map(torch.tensor, blobs((9, 6, 3), width))
    scorer = head_of([X], y).scorer
    shots = (9 * 6 * 3) ** (1 / 3)
    values = one_hot(y) * (torch.tensor([10.0, 7.0, 4.0]).double() / (shots + 1)) ** -HYPERPARAMETERS.size_gain
    expected = kernel_ridge_scores(scorer, scorer.scaled([X]), values, scorer.scaled([Q]))
    np.testing.assert_allclose(scorer.scores([Q]), expected, atol=1e-9)
    assert float(scorer.tensors["penalty"]) == pytest.approx(
        HYPERPARAMETERS.penalty * shots**HYPERPARAMETERS.penalty_power
    )
    assert bool(scorer.tensors["curvature"]) == (most > 1)


def test_the_curvature_fades_away_without_a_step(monkeypatch):
    X, y, Q, _ = map(torch.tensor, blobs((200, 200, 200)))
    probabilities = []
    for most in (601, 600):
        monkeypatch.setattr(kernel, "MOST_FOR_CURVATURE", most)
        probabilities.append(head_of([X], y).logits(Features([Q])).softmax(dim=1))
    assert 0 < (probabilities[0] - probabilities[1]).abs().max() < 0.01


def test_the_kernel_parts_classes_that_no_line_can():
    corners = torch.tensor([[1.0, 1], [1, -1], [-1, -1], [-1, 1]], dtype=torch.float64).repeat(40, 1)
    labels = torch.arange(160) % 2
    head = head_of([corners + 0.2 * torch.randn(160, 2)], labels)
    assert head.logits(Features([corners])).argmax(dim=1).equal(labels)


@pytest.mark.parametrize("spelt_out", [{"reg": 1.0}, {"n_components": 2}, {"n_neighbors": 5}, {"intra_class": True}])
def test_spelling_out_a_default_changes_nothing(spelt_out):
    X, y, Q, _ = map(torch.tensor, blobs())
    spelt = head_of([X], y, options=ManifoldSettings(**spelt_out))
    assert spelt.logits(Features([Q])).equal(head_of([X], y).logits(Features([Q])))


def test_a_view_that_tells_the_classes_outweighs_noise():
    labels = torch.arange(100) % 5
    views = [torch.randn(100, 12), torch.randn(100, 12) + 4 * torch.eye(12)[labels], torch.ones(100, 3)]
    noise, telling, constant = head_of(views, labels).view_weights
    assert telling > 2 * max(noise, constant)


def test_a_views_alignment_is_that_of_plain_loops():
    view, labels = torch.randn(9, 4, dtype=torch.float64), torch.tensor([0] * 5 + [1] * 3 + [2])
    view[:5] += 2
    weights = balanced_weights(labels)
    rows, targets = ViewScaler.fit([view], labels)([view]), one_hot(labels) - 1 / 3
    pairs = [(i, j) for i in range(9) for j in range(9) if i != j]
    values = [[rows[i] @ rows[j] for i, j in pairs], [targets[i] @ targets[j] for i, j in pairs]]
    covariance = np.cov(values, aweights=[weights[i] * weights[j] for i, j in pairs], ddof=0)
    expected = covariance[0, 1] / np.sqrt(covariance[0, 0] * 3 * (2 / 9) ** 2)
    assert scaling._alignment(view, examples_of([view], labels), weights, HYPERPARAMETERS) == pytest.approx(expected)


def test_a_models_views_share_some_of_their_weight():
    view = torch.randn(20, 12)
    head = fit_head(examples_of([view] * 3, torch.arange(20) % 2), HeadSettings(view_models=[0, 0, 1]))
    first, second, alone = head.view_weights.tolist()
    assert first == pytest.approx(second)
    assert first < alone < first + second


def test_a_group_is_held_out_whole():
    X, y, _, _ = map(torch.tensor, blobs((6, 6, 6), 60, gap=0.3))
    X, y = torch.cat([X, X + 1e-3]), y.repeat(2)
    scorer = head_of([X], y, groups=torch.arange(18).repeat(2)).scorer
    folds, rows = scorer.examples.folds, scorer.scaled([X])
    assert folds[:18].equal(folds[18:])
    for out in (folds == fold for fold in range(6)):
        assert y[out].bincount().tolist() == [2, 2, 2]
        expected = kernel_ridge_scores(scorer, rows[~out], scorer.tensors["values"][~out], rows[out])
        np.testing.assert_allclose(scorer.held_out_scores()[out], expected, atol=1e-7)


def test_copies_do_not_count_as_more_examples_and_a_classs_only_group_stays():
    labels = torch.tensor([0] * 4 + [1] * 4)
    examples = examples_of([torch.randn(8, 3)], labels, groups=torch.tensor([0, 0, 0, 0, 0, 1, 2, 2]))
    assert not examples.can_hold_out
    assert (examples.folds < 0).tolist() == [True] * 5 + [False] * 3
    assert examples_of([torch.randn(8, 3)], labels).can_hold_out


def test_a_few_tiny_classes_do_not_cost_the_estimate():
    labels = torch.tensor([0] * 30 + [1, 2, 3])
    assert len(head_of([torch.randn(33, 3)], labels).held_out) == 33


def test_with_no_example_the_label_words_answer():
    examples, queries = worded((4, 4, 4))
    logits = fit_head(examples[:0], WITH_WORDS).logits(queries)
    scale = (
        HYPERPARAMETERS.zero_shot_weights["vocabulary"] * HYPERPARAMETERS.logit_scale * 1.5**HYPERPARAMETERS.class_power
    )
    np.testing.assert_allclose(logits.softmax(dim=1), (scale * queries.zero_shot_scores).softmax(dim=1))


@pytest.mark.parametrize("counts", [(8, 8, 8), (30, 2, 1), (5, 0, 5), (3, 0, 0), (0, 0, 0)])
def test_the_reasons_add_up_to_what_speaks_for_the_answer(counts):
    examples, queries = worded(counts)
    head = fit_head(examples, WITH_WORDS)
    decision = head.decision()
    logits = head.logits(queries)
    choice = decision.choose(logits)
    amounts, words, _, agrees = head.reasons(queries, choice, decision)
    standing = head.calibration.bias + decision.leaning
    expected = (logits - head.calibration.bias + (standing - standing.mean()).clamp(min=0))[choice.chosen]
    np.testing.assert_allclose((amounts.sum(dim=1) + words) * head.calibration.logit_scale, expected, atol=1e-9)
    assert agrees.equal(choice.chosen[:, examples.labels])
    assert not amounts[~agrees].any()


@pytest.mark.parametrize(
    ("method", "counts", "has_tags"),
    [
        ("lleinc", (8, 8, 8), False),
        ("lleinc", (20, 2, 0), False),
        ("proto", (8, 8, 0), False),
        ("lleinc", (8, 8, 0), True),
    ],
)
def test_a_head_from_its_tensors_fits_nothing_and_answers_the_same(method, counts, has_tags, monkeypatch):
    examples, queries = worded(counts, has_tags)
    head = fit_head(examples, WITH_WORDS._replace(method=method), queries)
    assert bool(len(head.pseudo_labels)) != has_tags
    monkeypatch.setattr(METHODS[method], "fit", None)
    again = Head.from_tensors(head.tensors(), METHODS[method], examples, queries)
    logits = head.logits(queries)
    assert again.logits(queries).equal(logits)
    assert again.novelty.of(queries.views, logits).equal(head.novelty.of(queries.views, logits))


def test_the_recipe_has_at_most_thirty_seven_constants():
    constants = asdict(HYPERPARAMETERS)
    assert len(constants) - 1 + len(constants["zero_shot_weights"]) <= 37
