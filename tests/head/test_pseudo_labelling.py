"""Guessing the labels of unlabelled rows."""

import numpy as np
import pytest
import torch
from openprompt_lleinc.head import pseudo_labels as unlabelled
from openprompt_lleinc.head.examples import Examples
from openprompt_lleinc.head.features import Features
from openprompt_lleinc.head.fit import HeadSettings, fit_head
from openprompt_lleinc.head.hyperparameters import HYPERPARAMETERS
from openprompt_lleinc.head.targets import one_hot


def blobs(counts, seed, distance=3.5):
    labels = torch.arange(len(counts)).repeat_interleave(torch.tensor(counts))
    noise = torch.randn(len(labels), 40, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)
    return Features([noise + distance * torch.eye(40)[labels]]), labels


def fitted_head(examples, labels, pool=None):
    return fit_head(Examples.of(examples, one_hot(labels)), HeadSettings(), pool)


def test_each_class_takes_the_surest_share_of_the_rows_that_it_wins(monkeypatch):
    monkeypatch.setattr(unlabelled, "ROUNDS", 1)
    (examples, labels), (pool, _) = blobs([3, 3, 3], 0), blobs([25, 15, 8], 1)
    logits = fitted_head(examples, labels).logits(pool).numpy()
    logits -= logits.mean(axis=0) / (1 + 3) / 2
    spread = np.sqrt((logits - logits.mean(axis=0)).var(axis=1, ddof=1).mean())
    logits += spread * np.log1p(np.bincount(logits.argmax(axis=1))) / (1 + 3) / 2
    chosen = {}
    for label in range(3):
        won = [row for row in range(len(pool)) if logits[row].argmax() == label]
        won.sort(key=lambda row: sorted(logits[row])[-2] - max(logits[row]))
        chosen.update(dict.fromkeys(won[: int(HYPERPARAMETERS.pseudo_label_proportion * len(won))], label))
    assert dict(fitted_head(examples, labels, pool).pseudo_labels.tolist()) == chosen


@pytest.mark.parametrize(("counts", "gain"), [([100, 100, 100], 0.03), ([240, 30, 30], 0.0)])
def test_guesses_help_with_even_or_uneven_classes_and_keep_the_spread(counts, gain):
    (test, truth), gains = blobs([200] * 3, 99), []
    for seed in range(5):
        (examples, labels), (pool, _) = blobs([3, 3, 3], seed), blobs(counts, 10 + seed)
        plain = fitted_head(examples, labels)
        better = fitted_head(examples, labels, pool)
        before, after = ((each.logits(test).argmax(1) == truth).double().mean() for each in (plain, better))
        gains.append(after - before)
        spreads = [float(each.logits(pool).diff(dim=1).var(dim=0).mean()) for each in (plain, better)]
        assert spreads[0] == pytest.approx(spreads[1], rel=0.2)
        assert better.class_prior.equal(plain.class_prior)
    assert np.mean(gains) > gain


def test_examples_that_are_often_mistaken_guess_nothing():
    (examples, labels), (pool, _) = blobs([16, 16], 0, distance=0.7), blobs([80, 20], 1, distance=0.7)
    assert not len(fitted_head(examples, labels, pool).pseudo_labels)


def test_a_large_pool_is_sampled_whatever_its_order(monkeypatch):
    monkeypatch.setattr(unlabelled, "MOST_ROWS", 30)
    (examples, labels), (pool, _) = blobs([3, 3], 0), blobs([50, 50], 1)
    order = torch.randperm(100)
    first, second = (fitted_head(examples, labels, rows).pseudo_labels for rows in (pool, pool[order]))
    assert 18 < len(first) <= 21
    assert order[second[:, 0]].equal(first[:, 0])


def test_lopsided_or_foreign_rows_are_set_aside():
    def shifted(counts, seed):
        rows, labels = blobs(counts, seed, distance=3)
        return Features([rows.views[0] + 1]), labels

    examples, labels = shifted([20, 20, 20], 0)
    assert len(fitted_head(examples, labels, shifted([40, 40, 40], 1)[0]).pseudo_labels)
    for pool, reason in ((shifted([114, 3, 3], 1)[0], "one class"), (blobs([120], 1, distance=0)[0], "unlike")):
        head = fitted_head(examples, labels, pool)
        assert not len(head.pseudo_labels)
        assert reason in unlabelled.why_none_joined(head, pool)


@pytest.mark.parametrize("counts", [[4, 0], [2, 2]])
def test_a_handful_of_unlabelled_rows_moves_the_probabilities_little(counts):
    test, _ = blobs([100, 100], 99)
    changes = []
    for seed in range(8):
        (examples, labels), (pool, _) = blobs([8, 8], seed, distance=5), blobs(counts, 10 + seed, distance=5)
        plain = fitted_head(examples, labels)
        extended = fitted_head(examples, labels, pool)
        assert len(extended.pseudo_labels)
        moved = plain.logits(test).softmax(dim=1) - extended.logits(test).softmax(dim=1)
        changes.append(float(moved.abs().mean()))
    assert np.mean(changes) < 0.075


@pytest.mark.parametrize("sizes", [[0, 0, 0], [6, 6, 0]])
def test_lopsided_rows_are_set_aside_while_a_class_has_no_example(sizes):
    def with_words(counts, seed):
        rows, labels = blobs(counts, seed, distance=6)
        return Features(rows.views, rows.views[0][:, :3] / 10), labels

    examples, labels = with_words(sizes, 0)
    examples, settings = Examples.of(examples, one_hot(labels, 3)), HeadSettings(score_kinds=["cosines"])
    assert len(fit_head(examples, settings, with_words([7, 7, 6], 1)[0]).pseudo_labels)
    assert not len(fit_head(examples, settings, with_words([19, 1, 0], 1)[0]).pseudo_labels)


def named(counts, seed, bias=0.0):
    """Rows with label words that are often right, and that slight the first class by ``bias``."""
    rows, labels = blobs(counts, seed, distance=4)
    noise = torch.randn(len(labels), len(counts), generator=torch.Generator().manual_seed(500 + seed))
    words = 0.1 * (2 * one_hot(labels, len(counts)) + noise)
    words[:, 0] -= bias
    return Features(rows.views, words), labels


def head_from_names(classes, pool=None):
    examples, labels = named([0] * classes, 0)
    return fit_head(Examples.of(examples, one_hot(labels, classes)), HeadSettings(score_kinds=["cosines"]), pool)


@pytest.mark.parametrize("counts", [[0, 70, 70, 70], [0, 0, 70, 70, 70], [6, 70, 70, 70]])
def test_names_alone_do_not_inflate_a_class_that_the_unlabelled_rows_lack(counts):
    test, truth = named([5 * count for count in counts], 99)
    before = head_from_names(len(counts)).logits(test).argmax(dim=1)
    heads = [head_from_names(len(counts), named(counts, seed)[0]) for seed in range(4)]
    assert all(len(head.pseudo_labels) for head in heads)
    after = torch.stack([head.logits(test).argmax(dim=1) for head in heads])
    assert (after == 0).double().mean() < (before == 0).double().mean() + 0.01
    assert (after == truth).double().mean() > (before == truth).double().mean()


def test_unlabelled_rows_still_raise_a_class_whose_name_is_slighted():
    test, truth = named([200] * 4, 99, bias=0.15)
    heads = head_from_names(4), head_from_names(4, named([60] * 4, 1, bias=0.15)[0])
    before, after = ((head.logits(test).argmax(dim=1)[truth == 0] == 0).double().mean() for head in heads)
    assert before < 0.6 < 0.8 < after


def test_lopsided_rows_that_are_not_set_aside_cost_little():
    (test, truth), gains = blobs([500] * 3, 99, distance=3), []
    for seed in range(12):
        (examples, labels), (pool, _) = blobs([2, 2, 2], seed, 3), blobs([190, 5, 5], 20 + seed, 3)
        heads = fitted_head(examples, labels), fitted_head(examples, labels, pool)
        before, after = ((each.logits(test).argmax(dim=1) == truth).double().mean() for each in heads)
        gains.append(after - before)
    assert np.mean(gains) > -0.015
