"""The calibration against a general optimiser, and its confidences on skewed classes."""

import numpy as np
import pytest
import torch
from openprompt_lleinc.head import calibration
from openprompt_lleinc.head.calibration import Calibration
from openprompt_lleinc.head.examples import Examples
from openprompt_lleinc.head.features import Features
from openprompt_lleinc.head.fit import HeadSettings, fit_head
from openprompt_lleinc.head.hyperparameters import HYPERPARAMETERS
from openprompt_lleinc.head.ridge import KernelRidge, PrimalRidge
from openprompt_lleinc.head.targets import NOMINAL, TAGS, one_hot
from scipy.optimize import minimize
from scipy.special import logsumexp
from sklearn.metrics import recall_score

from references import head_of

CENTRES = 0.25 * torch.randn(4, 100, generator=torch.Generator().manual_seed(0)) + 0.5


def rows(counts):
    labels = torch.arange(len(counts)).repeat_interleave(torch.tensor(counts))
    return CENTRES[labels] + torch.randn(len(labels), 100), labels


@pytest.mark.parametrize("has_tags", [False, True])
def test_it_converges_to_the_most_probable_weights_and_biases(has_tags, monkeypatch):
    monkeypatch.setattr(calibration, "_STEPS", 300)
    labels = torch.tensor([0] * 20 + [1] * 7 + [2] * 3)
    targets = one_hot(labels)
    scores, words = (strength * targets + torch.randn(30, 3) / 2 for strength in (0.8, 0.4))
    examples = Examples.of(Features([torch.randn(30, 2)], words), targets, TAGS if has_tags else NOMINAL)
    prior = Calibration.prior(examples, ["cosines"], HYPERPARAMETERS)
    sizes = targets.sum(dim=0).numpy()
    centred = (words - (words.sum(dim=0) + words.mean(dim=1, keepdim=True)) / 31 if has_tags else words).numpy()

    def logits_for(values):
        weights = np.exp(values[:2]) * float(prior.logit_scale) * [1, HYPERPARAMETERS.zero_shot_weights["cosines"]]
        return weights[0] * scores.numpy() + weights[1] * centred + values[2:]

    def misfit(values):
        total = ((values[:2] / HYPERPARAMETERS.weight_spread) ** 2).sum() / 2
        total += ((values[2:] / HYPERPARAMETERS.bias_spread) ** 2).sum() / 2
        for logits, label in zip(logits_for(values), labels.tolist()):
            if has_tags:
                log_odds = logits + np.log((sizes + 0.5) / (30.5 - sizes))
                total += np.logaddexp(0, log_odds).sum() - log_odds[label]
            else:
                total += logsumexp(logits + np.log(sizes)) - logits[label]
        return total

    expected = torch.tensor(logits_for(minimize(misfit, np.zeros(5)).x))
    found = prior.fitted(examples, scores, HYPERPARAMETERS).logits(scores, words)
    if not has_tags:
        found, expected = found.log_softmax(dim=1), expected.log_softmax(dim=1)
    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_label_words_that_are_right_gain_weight_on_those_that_are_noise():
    X, labels = rows([30, 30, 30])
    words = torch.cat([3 * one_hot(labels) + torch.randn(90, 3), 3 * torch.randn(90, 3)], dim=1)
    head = fit_head(Examples.of(Features([X], words), one_hot(labels)), HeadSettings(score_kinds=["vocabulary"] * 2))
    right, noise = head.calibration.zero_shot_weights[:, 0]
    assert right > 2 * noise


def test_a_rare_classs_confidence_is_near_its_precision():
    confidences, outcomes = [], []
    for _ in range(10):
        X, labels = rows([270, 30])
        queries, truth = rows([900, 100])
        head = head_of([X], labels)
        choice = head.decision().choose(head.logits(Features([queries])))
        confidences.append(choice.confidence[choice.chosen[:, 1]])
        outcomes.append(truth[choice.chosen[:, 1]] == 1)
    assert float(torch.cat(confidences).mean()) == pytest.approx(float(torch.cat(outcomes).double().mean()), abs=0.08)


def test_one_more_example_never_changes_many_answers():
    X, labels = rows([300, 70])
    queries = Features([rows([300, 300])[0]])

    def answers(large, small):
        kept = torch.cat([torch.arange(large), 300 + torch.arange(small)])
        head = head_of([X[kept]], labels[kept])
        return head.decision().choose(head.logits(queries)).chosen[:, 1]

    for before, after in [((79, 20), (80, 20)), ((256, 63), (256, 64)), ((31, 8), (32, 8))]:
        assert (answers(*before) != answers(*after)).double().mean() < 0.06


@pytest.mark.parametrize("counts", [[2, 150], [150, 2, 150], [150, 2, 12, 150]])
def test_among_even_classes_a_small_and_a_large_one_each_keep_half_their_recall(counts):
    def recalls(sizes):
        queries, truth = rows([200] * len(sizes))
        X, labels = rows(sizes)
        return recall_score(truth, head_of([X], labels).logits(Features([queries])).argmax(dim=1), average=None)

    uneven, equal = (np.mean([recalls(sizes) for _ in range(8)], axis=0) for sizes in (counts, [2] * len(counts)))
    assert (uneven > equal / 2).all()
    assert uneven.mean() > equal.mean() - 0.1


@pytest.mark.parametrize("counts", [[2, 24], [2, 200], [3, 400], [200, 2, 200, 200]])
def test_more_examples_of_the_large_classes_cost_neither_balanced_accuracy_nor_the_small_ones_recall(counts):
    def recalls(sizes):
        queries, truth = rows([200] * len(sizes))
        X, labels = rows(sizes)
        return recall_score(truth, head_of([X], labels).logits(Features([queries])).argmax(dim=1), average=None)

    equal_counts, small = [min(counts)] * len(counts), np.argmin(counts)
    uneven, equal = (np.mean([recalls(sizes) for _ in range(16)], axis=0) for sizes in (counts, equal_counts))
    assert uneven.mean() > equal.mean()
    assert (uneven > equal - 0.15).all()
    assert uneven[small] > equal[small] - 0.05


def test_most_of_what_centring_does_to_a_small_classs_held_out_scores_is_undone():
    gaps = []
    for _ in range(40):
        X, labels = rows([3, 24])
        scorer = head_of([X], labels).scorer
        held_out, new = scorer.held_out_scores()[labels == 0, 1], scorer.scores([rows([200, 0])[0]])[:, 1]
        gaps.append(float((held_out.mean() - new.mean()) / new.std()))
    assert abs(np.mean(gaps)) < 3.5  # Without the correction it is about 7.


def test_both_forms_of_the_ridge_undo_centring_alike():
    X, targets = torch.randn(12, 5, dtype=torch.float64), one_hot(torch.arange(12) % 3)
    folds, pulls = torch.arange(12) // 3 - 1, torch.rand(12, dtype=torch.float64) / 4
    dual, primal = KernelRidge(X @ X.T, targets, 0.7), PrimalRidge(X, targets, 0.7)
    np.testing.assert_allclose(dual.held_out(folds, pulls), primal.held_out(folds, pulls), atol=1e-9)
    assert not dual.held_out(folds, pulls).allclose(dual.held_out(folds))
    assert not dual.held_out(folds, pulls)[folds < 0].any()


def test_a_misspelt_label_takes_little_from_the_real_classes():
    X, labels = rows([100, 100])
    head = head_of([X], labels.index_fill(0, torch.tensor([0, 1]), 2))
    choice = head.decision().choose(head.logits(Features([rows([200, 200])[0]])))
    assert choice.chosen[:, 2].double().mean() < 0.04
