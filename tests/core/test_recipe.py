"""The exponential kernel, and what the held-out examples choose."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from openprompt_lleinc.core import recipe
from openprompt_lleinc.core.examples import one_hot
from openprompt_lleinc.core.recipe import Recipe, adapt
from openprompt_lleinc.core.scaling import ViewScaler
from openprompt_lleinc.core.settings import ManifoldSettings

from references import examples_of, kernel_ridge_scores, scorer_of


def adapted(views, labels, weights=None):
    return adapt(examples_of(views, labels), weights)


def noise(rows, width=12):
    return torch.randn(rows, width, dtype=torch.float64)


def test_the_exponential_kernel_is_kernel_ridge_with_exact_shares_and_held_out_scores():
    labels, X, Q = torch.tensor([0] * 6 + [1] * 4 + [2]), noise(11), noise(5)
    scorer, scaler = scorer_of([X], labels, recipe=Recipe(exponential=True)), ViewScaler.fit([X], labels)
    np.testing.assert_allclose(scorer.scores([Q]), kernel_ridge_scores(scaler([X]), labels, scaler([Q])), atol=1e-10)
    torch.testing.assert_close(scorer.contributions([Q]) @ one_hot(labels), scorer.scores([Q]))
    folds, held_out, rows = scorer.examples.folds, scorer.held_out_scores(), scaler([X])
    assert held_out[-1].isnan().all()
    for out in (folds == fold for fold in range(6)):
        np.testing.assert_allclose(held_out[out], kernel_ridge_scores(rows[~out], labels[~out], rows[out]), atol=1e-10)


def test_a_view_that_tells_the_classes_outweighs_noise_unless_the_examples_are_too_few():
    labels = torch.arange(60) % 5
    views = [noise(60), noise(60) + 4 * torch.eye(12)[labels], torch.ones(60, 3, dtype=torch.float64)]
    chosen = adapted(views, labels)
    assert chosen.weights[1] > 0.9
    assert not chosen.exponential
    assert adapted([view[:15] for view in views], labels[:15], [1, 2, 3]) == Recipe([1, 2, 3])
    assert adapted([views[1], views[1]], labels, [1, 3]).weights == pytest.approx([0.25, 0.75])


def test_the_exponential_kernel_is_chosen_where_no_line_will_do(monkeypatch):
    corners = torch.tensor([[1.0, 1], [1, -1], [-1, -1], [-1, 1]]).repeat(10, 1)
    views, labels = [corners + 0.2 * noise(40, 2)], torch.arange(40) % 2
    assert (
        scorer_of(views, labels, recipe=adapted(views, labels)).scores([corners.double()]).argmax(dim=1).equal(labels)
    )
    monkeypatch.setattr(recipe, "MOST_FOR_KERNEL", 39)
    assert not adapted(views, labels).exponential


@given(st.lists(st.integers(1, 9), min_size=2, max_size=5), st.integers(0, 99))
def test_the_choice_ignores_the_order_of_rows_and_classes(counts, seed):
    torch.manual_seed(seed)
    labels = torch.arange(len(counts)).repeat_interleave(torch.tensor(counts))
    views = [noise(len(labels)) + strength * torch.eye(12)[labels] for strength in (1, 3)]
    rows, classes = torch.randperm(len(labels)), torch.randperm(len(counts))
    first, second = (
        adapted(views, labels, [1, 1]),
        adapted([view[rows] for view in views], classes[labels[rows]], [1, 1]),
    )
    assert (first.weights, first.exponential) == (pytest.approx(second.weights, abs=1e-5), second.exponential)


@pytest.mark.parametrize("spelt_out", [{"reg": 1.0}, {"n_components": 1}, {"n_neighbors": 5}, {"intra_class": True}])
def test_spelling_out_a_default_keeps_the_exponential_kernel(spelt_out):
    views, labels, recipe = [noise(20)], torch.arange(20) % 2, Recipe(exponential=True)
    default = scorer_of(views, labels, recipe=recipe).scores(views)
    assert scorer_of(views, labels, options=ManifoldSettings(**spelt_out), recipe=recipe).scores(views).equal(default)
    assert not scorer_of(views, labels).scores(views).allclose(default)
