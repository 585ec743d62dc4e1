"""The curved kernel, and what the held-out examples choose."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from openprompt_lleinc.core import recipe
from openprompt_lleinc.core.curved import CurvedReembedding
from openprompt_lleinc.core.examples import balanced_folds, one_hot
from openprompt_lleinc.core.recipe import Recipe, adapt
from openprompt_lleinc.core.scaling import ViewScaler
from sklearn.kernel_ridge import KernelRidge


def noise(rows, width=12):
    return torch.randn(rows, width, dtype=torch.float64)


def reference(examples, labels, queries):
    """scikit-learn's kernel ridge, with each class's function scaled to the mean norm."""

    def kernel(left, right):
        return (np.exp(left.numpy() @ right.numpy().T) - 1) / (np.e - 1)

    gram = kernel(examples, examples)
    ridge = KernelRidge(alpha=0.1, kernel="precomputed").fit(gram, one_hot(labels).numpy())
    norms = np.sqrt(np.diag(ridge.dual_coef_.T @ gram @ ridge.dual_coef_))
    return ridge.predict(kernel(queries, examples)) * norms.mean() / norms


def test_the_curve_is_kernel_ridge_with_exact_shares_and_held_out_scores():
    labels, X, Q = torch.tensor([0] * 6 + [1] * 4 + [2]), noise(11), noise(5)
    scorer, scaler = CurvedReembedding([X], labels), ViewScaler([X], labels)
    np.testing.assert_allclose(scorer.scores([Q]), reference(scaler([X]), labels, scaler([Q])), atol=1e-10)
    torch.testing.assert_close(scorer.contributions([Q]) @ one_hot(labels), scorer.scores([Q]))
    folds, held_out, rows = balanced_folds(X, labels), scorer.held_out_scores(), scaler([X])
    assert held_out[-1].isnan().all()
    for out in (folds == fold for fold in range(6)):
        np.testing.assert_allclose(held_out[out], reference(rows[~out], labels[~out], rows[out]), atol=1e-10)


def test_a_view_that_tells_the_classes_outweighs_noise_unless_the_examples_are_too_few():
    labels = torch.arange(60) % 5
    views = [noise(60), noise(60) + 4 * torch.eye(12)[labels], torch.ones(60, 3, dtype=torch.float64)]
    chosen = adapt(views, labels)
    assert chosen.weights[1] > 0.9
    assert not chosen.curved
    assert adapt([view[:15] for view in views], labels[:15], [1, 2, 3]) == Recipe([1, 2, 3])
    assert adapt([views[1], views[1]], labels, [1, 3]).weights == pytest.approx([0.25, 0.75])


def test_the_curve_is_chosen_where_no_line_will_do(monkeypatch):
    corners = torch.tensor([[1.0, 1], [1, -1], [-1, -1], [-1, 1]]).repeat(10, 1)
    views, labels = [corners + 0.2 * noise(40, 2)], torch.arange(40) % 2
    assert adapt(views, labels).scorer(views, labels).scores([corners.double()]).argmax(dim=1).equal(labels)
    monkeypatch.setattr(recipe, "MOST_CURVED", 39)
    assert not adapt(views, labels).curved


@given(st.lists(st.integers(1, 9), min_size=2, max_size=5), st.integers(0, 99))
def test_the_choice_ignores_the_order_of_rows_and_classes(counts, seed):
    torch.manual_seed(seed)
    labels = torch.arange(len(counts)).repeat_interleave(torch.tensor(counts))
    views = [noise(len(labels)) + strength * torch.eye(12)[labels] for strength in (1, 3)]
    rows, classes = torch.randperm(len(labels)), torch.randperm(len(counts))
    first, second = adapt(views, labels, [1, 1]), adapt([view[rows] for view in views], classes[labels[rows]], [1, 1])
    assert (first.weights, first.curved) == (pytest.approx(second.weights, abs=1e-5), second.curved)
