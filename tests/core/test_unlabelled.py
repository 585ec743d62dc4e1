"""Guessing the labels of unlabelled rows."""

import numpy as np
import pytest
import torch
from openprompt_lleinc import LLEINC
from openprompt_lleinc.core import unlabelled
from openprompt_lleinc.core.examples import one_hot
from openprompt_lleinc.core.features import Features
from openprompt_lleinc.core.fitting import fit_head
from openprompt_lleinc.core.head import HeadSettings


def blobs(counts, seed, distance=3.5):
    labels = torch.arange(len(counts)).repeat_interleave(torch.tensor(counts))
    noise = torch.randn(len(labels), 40, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)
    return Features([noise + distance * torch.eye(40)[labels]]), labels


def fitted_head(examples, labels, pool=None):
    return fit_head(examples, one_hot(labels), HeadSettings(), pool)


def test_the_guesses_are_those_of_plain_loops():
    (examples, labels), (pool, _) = blobs([3, 3, 3], 0), blobs([50, 20, 10], 1)
    X, U, chosen = examples.views[0], pool.views[0], {}
    for share in (0.3, 0.5, 0.7):
        model = LLEINC().fit(np.vstack([X, U[list(chosen)]]), [*labels.tolist(), *chosen.values()])
        logits = model.predict_log_proba(U.numpy())
        chosen = {}
        for label in range(3):
            won = [row for row in range(len(U)) if logits[row].argmax() == label]
            won.sort(key=lambda row, logits=logits: sorted(logits[row])[-2] - max(logits[row]))
            chosen.update(dict.fromkeys(won[: int(share * len(won))], label))
    guesses = unlabelled.guess(fitted_head(examples, labels), pool)
    assert dict(guesses.tolist()) == chosen


@pytest.mark.parametrize(("counts", "gain"), [([100, 100, 100], 0.03), ([240, 30, 30], 0.0)])
def test_guesses_help_with_even_or_uneven_classes_and_keep_the_spread(counts, gain):
    (test, truth), gains = blobs([200] * 3, 99), []
    for seed in range(5):
        (examples, labels), (pool, _) = blobs([3, 3, 3], seed), blobs(counts, 10 + seed)
        plain = fitted_head(examples, labels)
        better = fitted_head(examples, labels, pool)
        before, after = ((each.scores(test).argmax(1) == truth).double().mean() for each in (plain, better))
        gains.append(after - before)
        spreads = [each.logits(pool).var(dim=1).mean() for each in (plain, better)]
        assert spreads[0] == pytest.approx(spreads[1])
    assert np.mean(gains) > gain


def test_examples_that_are_often_mistaken_guess_nothing():
    (examples, labels), (pool, _) = blobs([16, 16], 0, distance=0.7), blobs([80, 20], 1, distance=0.7)
    assert not len(unlabelled.guess(fitted_head(examples, labels), pool))


def test_a_large_pool_is_sampled_whatever_its_order(monkeypatch):
    monkeypatch.setattr(unlabelled, "MOST_ROWS", 30)
    (examples, labels), (pool, _) = blobs([3, 3], 0), blobs([50, 50], 1)
    order = torch.randperm(100)
    first, second = (unlabelled.guess(fitted_head(examples, labels), rows) for rows in (pool, pool[order]))
    assert 18 < len(first) <= 21
    assert order[second[:, 0]].equal(first[:, 0])
