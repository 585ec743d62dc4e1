"""Mixes, balance and the thresholds for a precision, against plain loops."""

import math

import numpy as np
import pytest
import torch
from openprompt_lleinc.head.class_prior import default_prior
from openprompt_lleinc.head.decision import Decision
from openprompt_lleinc.head.examples import Examples
from openprompt_lleinc.head.features import Features
from openprompt_lleinc.head.hyperparameters import HYPERPARAMETERS
from openprompt_lleinc.head.precision import pooled_thresholds, separate_thresholds, share_interval, threshold_for
from openprompt_lleinc.head.targets import TAGS, one_hot
from scipy.stats import binomtest

MIX = torch.tensor([0.9, 0.08, 0.02], dtype=torch.float64)


def drawn(class_prior, rows):
    """Answers whose probabilities are true, and the truth."""
    choice = Decision(class_prior, class_prior).choose(2 * torch.randn(rows, len(class_prior), dtype=torch.float64))
    return choice, one_hot(torch.multinomial(choice.probabilities, 1)[:, 0], len(class_prior))


@pytest.mark.parametrize("balance", [0, 0.5, 1])
def test_the_answer_has_the_largest_probability_over_a_power_of_its_share(balance):
    logits = 2 * torch.randn(50, 3, dtype=torch.float64)
    choice = Decision(MIX, MIX, balance=balance).choose(logits)
    for row, likelihoods in enumerate(logits.exp().numpy()):
        probabilities = likelihoods * MIX.numpy() / (likelihoods @ MIX.numpy())
        answer = np.argmax(probabilities / MIX.numpy() ** balance)
        np.testing.assert_allclose(choice.probabilities[row], probabilities)
        assert choice.chosen[row].nonzero().tolist() == [[answer]]
        assert choice.confidence[row] == pytest.approx(probabilities[answer])


@pytest.mark.parametrize("balance", [0, 0.5, 1])
def test_a_tag_is_a_choice_between_two_classes(balance):
    logits = 2 * torch.randn(50, 3, dtype=torch.float64)
    choice = Decision(MIX, MIX, TAGS, balance=balance).choose(logits)
    for tag, share in enumerate(MIX.tolist()):
        class_prior = torch.tensor([1 - share, share], dtype=torch.float64)
        as_classes = Decision(class_prior, class_prior, balance=balance).choose(
            torch.stack([0 * logits[:, tag], logits[:, tag]], 1)
        )
        assert choice.chosen[:, tag].equal(as_classes.chosen[:, 1])
        np.testing.assert_allclose(choice.probabilities[:, tag], as_classes.probabilities[:, 1])


def test_the_default_mix_follows_a_skewed_sample_more_than_one_odd_class():
    def mix_of(sizes):
        labels = torch.arange(len(sizes)).repeat_interleave(torch.tensor(sizes))
        return default_prior(
            Examples.of(Features([torch.zeros(len(labels), 1)]), one_hot(labels, len(sizes))), HYPERPARAMETERS
        )

    assert mix_of([0, 0]).tolist() == mix_of([7, 7]).tolist() == [0.5, 0.5]
    assert mix_of([475, 25])[1] == pytest.approx(0.05, abs=0.025)
    *others, unlabelled = mix_of([24] * 9 + [2])
    assert unlabelled > 0.4 * others[0]


@pytest.mark.parametrize("precision", [0.5, 0.7, 0.8, 0.999])
def test_the_threshold_is_the_last_of_a_run_whose_answers_show_the_precision(precision):
    even = torch.full((3,), 1 / 3, dtype=torch.float64)
    choice, targets = drawn(even, 200)
    is_right, weights = choice.is_right(targets), torch.ones(200, dtype=torch.float64)

    def shows(least):
        right = is_right[choice.confidence >= least]
        return binomtest(int(right.sum()), len(right), alternative="greater").proportion_ci(0.95).low >= precision

    found = threshold_for(precision, choice.confidence, is_right, weights, 1.0)
    assert pooled_thresholds(precision, choice, targets, weights, even).tolist() == [found] * 3
    assert (found == math.inf) == (precision == 0.999)
    if found < math.inf:
        lower = choice.confidence[choice.confidence < found]
        assert shows(found) and not (len(lower) and shows(lower.max()))


@pytest.mark.parametrize("answers", [100, 1000])
def test_a_precision_just_above_the_true_one_is_seldom_promised(answers):
    weights = torch.ones(answers, dtype=torch.float64)
    fits = [(0.8 + 0.2 * torch.rand(answers, dtype=torch.float64), torch.rand(answers) < 0.89) for _ in range(300)]
    assert sum(threshold_for(0.9, *fit, weights, 1.0) < math.inf for fit in fits) <= 15


def test_few_examples_of_a_common_class_cannot_show_that_a_rare_ones_answers_are_right():
    """None of 50 is mistaken for the class of 5%, but one in 50 would make over a quarter of its answers wrong."""
    right, wrong = torch.full((50,), 0.1, dtype=torch.float64), torch.zeros(0, dtype=torch.float64)
    assert share_interval(right, wrong, 0.1, 1.9)[0] < 0.7
    assert threshold_for(0.8, torch.linspace(0.9, 1, 50).double(), right > 0, right, 1.9) == math.inf


def test_a_common_class_cannot_vouch_for_a_rare_one():
    class_prior = torch.tensor([0.97, 0.03], dtype=torch.float64)
    choice, targets = drawn(class_prior, 600)
    weights = torch.ones(600, dtype=torch.float64)
    assert threshold_for(0.8, choice.confidence, choice.is_right(targets), weights, 1.0) < 0.3
    common, rare = pooled_thresholds(0.8, choice, targets, weights, class_prior)
    assert common < 0.9
    assert rare > 0.6
    assert separate_thresholds({1: 0.8}, choice, targets, weights)[0] == 0
    assert separate_thresholds({1: 0.8}, choice, targets, weights)[1] > 0.6
