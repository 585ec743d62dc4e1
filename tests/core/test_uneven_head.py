"""Very small classes beside large ones, and unlabelled rows that would do harm."""

import numpy as np
import pytest
import torch
from openprompt_lleinc.core.examples import one_hot
from openprompt_lleinc.core.features import Features
from openprompt_lleinc.core.fitting import fit_head, restore_head
from openprompt_lleinc.core.head import HeadSettings
from openprompt_lleinc.core.unlabelled import objection
from sklearn.metrics import recall_score

CAREFUL = HeadSettings(evens_classes=True, checks_unlabelled=True)
CENTRES = 0.25 * torch.randn(4, 100, generator=torch.Generator().manual_seed(0)) + 0.5


def rows(counts):
    labels = torch.arange(len(counts)).repeat_interleave(torch.tensor(counts))
    return Features([CENTRES[labels] + torch.randn(len(labels), 100)]), labels


def fitted(counts, settings=CAREFUL, unlabelled=None):
    features, labels = rows(counts)
    return fit_head(features, one_hot(labels), settings, unlabelled)


def recalls(head):
    queries, truth = rows([200] * head.examples.targets.shape[1])
    return recall_score(truth, head.logits(queries).argmax(dim=1), average=None)


@pytest.mark.parametrize("counts", [[2, 150], [150, 2, 150], [150, 2, 12, 150]])
def test_a_small_class_is_found_as_often_as_among_equals(counts):
    runs = [(counts, CAREFUL), (counts, HeadSettings()), ([2] * len(counts), CAREFUL)]
    uneven, plain, equal = (np.mean([recalls(fitted(*run)) for _ in range(5)], axis=0) for run in runs)
    small = counts.index(2)
    assert plain[small] + 0.15 < equal[small] < uneven[small] + 0.1
    assert uneven.mean() > equal.mean()


def test_the_large_classes_keep_their_own_fit_and_the_estimate_is_honest():
    features, labels = rows([150, 150, 3])
    head = fit_head(features, one_hot(labels), CAREFUL)
    alone, (queries, _) = fit_head(features[:300], one_hot(labels[:300]), CAREFUL), rows([5, 5, 5])
    np.testing.assert_allclose(head.logits(queries)[:, :2].log_softmax(dim=1), alone.logits(queries), atol=1e-9)
    answers, targets = head.judged
    estimate = recall_score(targets, answers.chosen, average=None)
    assert estimate[:2].mean() == pytest.approx(recalls(head)[:2].mean(), abs=0.07)


@pytest.mark.parametrize("method", ["lleinc", "proto"])
@pytest.mark.parametrize("counts", [[2, 9], [40, 2, 8, 40]])
def test_it_is_restored_whole_with_its_guesses(counts, method):
    settings, (features, labels) = CAREFUL._replace(method=method), rows(counts)
    unlabelled, _ = rows([12] * len(counts))
    head = fit_head(features, one_hot(labels), settings, unlabelled)
    assert set(head.guesses[:, 1].tolist()) == ({0, 3} if len(counts) > 2 else set())
    again = restore_head(features, one_hot(labels), HeadSettings(method), unlabelled, head.tensors())
    assert again.logits(unlabelled).equal(head.logits(unlabelled))
    assert again.calibration.held_out.shape == (len(labels), len(counts))


def test_each_classs_parts_add_up_to_its_score_in_the_fits_that_judge_it():
    features, labels = rows([2, 20, 20])
    head, (queries, _) = fit_head(features, one_hot(labels), CAREFUL), rows([2, 2, 2])
    sums, draws = head.parts(queries)[0] @ one_hot(labels), head.tensors()["draws"]
    assert all(labels[own].bincount().tolist() == [2, 2, 2] for own in draws)
    even = torch.stack([fit_head(features[own], one_hot(labels[own]), CAREFUL).scores(queries) for own in draws])
    np.testing.assert_allclose(sums[:, 0], even.mean(dim=0)[:, 0], atol=1e-9)
    np.testing.assert_allclose(sums[:, 1:], fit_head(features[2:], one_hot(labels[2:] - 1), CAREFUL).scores(queries))


def test_lopsided_or_foreign_unlabelled_rows_are_set_aside():
    assert len(fitted([20, 20, 20], unlabelled=rows([40, 40, 40])[0]).guesses)
    for unlabelled, reason in ((rows([114, 3, 3])[0], "one class"), (Features([torch.randn(120, 100)]), "unlike")):
        head = fitted([20, 20, 20], unlabelled=unlabelled)
        assert not len(head.guesses)
        assert reason in objection(head, unlabelled)


def test_one_misspelt_label_takes_little_from_the_real_classes():
    features, labels = rows([40, 40])
    head = fit_head(features, one_hot(labels.index_fill(0, torch.tensor(0), 2)), CAREFUL)
    assert (head.logits(rows([200, 200])[0]).argmax(dim=1) == 2).double().mean() < 0.1
