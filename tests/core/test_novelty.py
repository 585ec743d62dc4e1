"""Novelty, and the threshold for a precision, against plain loops."""

import math

import numpy as np
import pytest
import torch
from openprompt_lleinc.core.calibration import threshold_for
from openprompt_lleinc.core.examples import one_hot
from openprompt_lleinc.core.features import Features
from openprompt_lleinc.core.fitting import fit_head
from openprompt_lleinc.core.head import HeadSettings
from scipy.stats import binomtest
from sklearn.linear_model import Ridge
from sklearn.preprocessing import normalize

from references import blobs


def residual(row, examples):
    weights = Ridge(0.1, fit_intercept=False).fit(examples.T, row).coef_
    return ((row - weights @ examples) ** 2).sum() + 0.1 * (weights**2).sum()


def test_novelty_ranks_a_residual_among_those_of_held_out_groups():
    X, y, Q, _ = map(torch.tensor, blobs((8, 8, 8), 30, gap=0.3))
    groups = torch.arange(24) // 2
    head = fit_head(Features([X]), one_hot(y), HeadSettings(), groups=groups)
    rows, queries = normalize(X), normalize(Q)
    guessed = head.calibration.held_out.argmax(dim=1)
    assert (guessed != y).any()
    usual = sorted(residual(rows[n], rows[(y == guessed[n]) & (groups != groups[n])]) for n in range(24))
    np.testing.assert_allclose(head.usual_residuals, usual, atol=1e-6)
    classes = head.logits(Features([Q])).argmax(dim=1)
    for query, label, novelty in zip(queries, classes, head.novelty(Features([Q]), one_hot(classes, 3))):
        below = sum(each < residual(query, rows[y == label]) for each in usual)
        assert below / 25 <= novelty <= (below + 1) / 25


@pytest.mark.parametrize("precision", [0.5, 0.7, 0.8, 0.999])
def test_the_threshold_is_the_lowest_whose_answers_show_the_precision(precision):
    logits = (2 * torch.randn(200, 3, dtype=torch.float64)).log_softmax(dim=1)
    labels, (confidences, answers) = torch.multinomial(logits.exp(), 1)[:, 0], logits.exp().max(dim=1)
    expected = math.inf
    for least in confidences.tolist():
        right = (answers == labels)[confidences >= least]
        if binomtest(int(right.sum()), len(right), alternative="greater").proportion_ci(0.95).low >= precision:
            expected = min(expected, least)
    assert threshold_for(precision, confidences, answers == labels) == expected
    assert (expected == math.inf) == (precision == 0.999)
