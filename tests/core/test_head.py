"""Fitting a head, with its groups, and reopening it from its tensors."""

import numpy as np
import pytest
import torch
from openprompt_lleinc.core import fitting
from openprompt_lleinc.core.examples import one_hot
from openprompt_lleinc.core.features import Features
from openprompt_lleinc.core.fitting import fit_head, restore_head
from openprompt_lleinc.core.head import HeadSettings
from openprompt_lleinc.core.scaling import ViewScaler
from openprompt_lleinc.core.scorer import METHODS

from references import blobs, examples_of, ridge_scores


@pytest.mark.parametrize("width", [5, 60], ids=["primal", "dual"])
def test_a_group_is_held_out_whole(width):
    X, y, _, _ = map(torch.tensor, blobs((6, 6, 6), width, gap=0.3))
    X, y, groups = torch.cat([X, X + 1e-3]), y.repeat(2), torch.arange(18).repeat(2)
    head = fit_head(Features([X]), one_hot(y), HeadSettings(), groups=groups)
    folds, rows = head.examples.folds, ViewScaler.fit([X], y)([X]).numpy()
    assert folds[:18].equal(folds[18:])
    for out in ((folds == fold).numpy() for fold in range(6)):
        assert y[out].bincount().tolist() == [2, 2, 2]
        expected = ridge_scores(rows[~out], y[~out].numpy(), rows[out])
        np.testing.assert_allclose(head.held_out_scores[out], expected, atol=1e-7)


def test_copies_do_not_count_as_more_examples_and_a_classs_only_group_stays():
    labels = torch.tensor([0] * 4 + [1] * 4)
    examples = examples_of([torch.randn(8, 3)], labels, groups=torch.tensor([0, 0, 0, 0, 0, 1, 2, 2]))
    assert not examples.can_hold_out
    assert (examples.folds < 0).tolist() == [True] * 5 + [False] * 3
    assert examples_of([torch.randn(8, 3)], labels).can_hold_out


@pytest.mark.parametrize("method", ["lleinc", "proto"])
def test_a_restored_head_fits_nothing_and_answers_the_same(method, monkeypatch):
    X, y, Q, truth = map(torch.tensor, blobs(gap=1.5))
    examples, queries = (
        Features(rows.split(6, dim=1), one_hot(labels) + torch.randn(len(rows), 3))
        for rows, labels in ((X, y), (Q, truth))
    )
    head = fit_head(examples, one_hot(y), HeadSettings(method, adaptive=True), queries)
    assert len(head.guesses)
    monkeypatch.setattr(METHODS[method], "fit", None)
    monkeypatch.setattr(fitting, "adapt", None)
    again = restore_head(Features(examples.views), one_hot(y), HeadSettings(method), queries, head.tensors())
    assert again.logits(queries).equal(head.logits(queries))
