"""Shares from a sample and a classifier's probabilities, against plain formulas and simulated draws."""

import math

import numpy as np
import pytest
import torch
from openprompt_lleinc.evaluation.prevalence import (
    Stratum,
    difference,
    estimated_mean,
    estimated_shares,
    fitted_slope,
    labels_to_halve,
    most_remaining,
)
from openprompt_lleinc.head.targets import NOMINAL
from scipy.stats import binomtest

MIX = [0.72, 0.25, 0.03]


def population(skill, rows=1500):
    """The probabilities take the classes for even ones, so counting them would be far off."""
    random = np.random.default_rng(0)
    targets = torch.from_numpy(np.eye(3)[random.choice(3, rows, p=MIX)])
    return (skill * targets + torch.from_numpy(random.normal(size=(rows, 3)))).softmax(dim=1), targets


def shares_of(probabilities, targets, rows):
    stratum = Stratum(len(targets), probabilities.mean(dim=0), probabilities[rows], targets[rows])
    return estimated_shares(stratum, fitted_slope([stratum]), NOMINAL)


def test_without_a_slope_it_is_the_samples_wilson_interval():
    targets = population(0)[1][:100]
    shares = estimated_shares(Stratum(10**12, targets[0], targets, targets), 0.0, NOMINAL)
    for column, count in enumerate(targets.sum(dim=0).long().tolist()):
        expected = [count / 100, *binomtest(count, 100).proportion_ci(method="wilson")]
        assert [float(values[column]) for values in shares[:3]] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(("skill", "most_error"), [(0, 1.05), (3, 0.5)])
def test_the_intervals_hold_and_a_skilled_classifier_lowers_the_error(skill, most_error):
    probabilities, targets = population(skill)
    truth = targets.mean(dim=0)
    draws = [torch.randperm(len(targets))[:100] for _ in range(500)]
    shares, lows, highs = map(torch.stack, zip(*(shares_of(probabilities, targets, rows)[:3] for rows in draws)))
    plain = torch.stack([targets[rows].mean(dim=0) for rows in draws])
    coverage = ((lows <= truth) & (truth <= highs)).double().mean(dim=0)
    assert 0.93 <= coverage.mean() <= 0.98 and coverage.min() >= 0.9
    assert (shares - truth).square().sum() <= most_error * (plain - truth).square().sum()


def test_a_sample_of_all_rows_is_exact():
    probabilities, targets = population(1, rows=40)
    assert all(torch.equal(values, targets.mean(dim=0)) for values in shares_of(probabilities, targets, slice(None)))


@pytest.mark.parametrize(("sampled", "rows"), [(100, 10**9), (100, 1000), (90, 100)])
def test_the_further_labels_halve_the_standard_error(sampled, rows):
    def error(size):
        return math.sqrt(1 / size - 1 / rows)

    larger = sampled + labels_to_halve(sampled, rows)
    assert error(larger) <= error(sampled) / 2 < error(larger - 1)


@pytest.mark.parametrize(("rows", "sampled", "found"), [(200, 50, 0), (200, 50, 3), (30, 30, 2), (30, 2, 2)])
def test_the_bound_is_the_most_that_the_sample_does_not_rule_out(rows, sampled, found):
    def chance_of_so_few(remaining):
        wanted = found + remaining
        ways = sum(math.comb(wanted, k) * math.comb(rows - wanted, sampled - k) for k in range(found + 1))
        return ways / math.comb(rows, sampled)

    possible = [remaining for remaining in range(rows - sampled + 1) if chance_of_so_few(remaining) > 0.05]
    assert most_remaining(rows, sampled, found) == max(possible)


def test_weighted_shares_means_and_differences_hold_the_truth():
    """Heavy rows are more often of the last class, in one group more than in the other."""
    values = torch.tensor([1.0, 2, 3], dtype=torch.float64)
    groups = []
    for leaning in (0.5, 1.5):
        weights = (0.7 * torch.randn(2000, dtype=torch.float64)).exp()
        probabilities = (torch.randn(2000, 3) + leaning * weights.log()[:, None] * (values - 2)).softmax(dim=1)
        targets = torch.eye(3, dtype=torch.float64)[probabilities.multinomial(1)[:, 0]]
        groups.append((weights / weights.mean(), probabilities, targets))
    first, second = (weights @ targets / 2000 for weights, _, targets in groups)
    held = []
    for _ in range(200):
        rows = torch.randperm(2000)[:60]
        strata = [
            Stratum(2000, own @ scores / 2000, scores[rows], marks[rows], None, own[rows], float(own.square().mean()))
            for own, scores, marks in groups
        ]
        shares = [estimated_shares(stratum, fitted_slope(strata), NOMINAL) for stratum in strata]
        mean = estimated_mean(strata[1], fitted_slope(strata), shares[1], values, is_by_quota=False)
        figures = [(shares[1], second), (mean, second @ values), (difference(*shares), first - second)]
        held.append([((own[1] <= truth) & (truth <= own[2])).double().mean() for own, truth in figures])
    coverages = torch.tensor(held).mean(dim=0)
    assert (coverages > 0.93).all() and (coverages < 0.999).all()


def test_a_difference_has_the_interval_of_newcombes_worked_example():
    """Newcombe (1998) gives 0.0524 to 0.3339 for 56 of 70 against 48 of 80."""
    samples = [torch.eye(2, dtype=torch.float64)[[0] * hits + [1] * misses] for hits, misses in ((56, 14), (48, 32))]
    shares = [estimated_shares(Stratum(10**12, own[0], own, own), 0.0, NOMINAL) for own in samples]
    assert [float(end[0]) for end in difference(*shares)] == pytest.approx([0.2, 0.0524, 0.3339], abs=1e-4)
