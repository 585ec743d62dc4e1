"""Seeded properties of ``core/``."""

from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from openprompt_lleinc import LLEINC
from openprompt_lleinc.head import kernel, ridge
from openprompt_lleinc.head.examples import Examples
from openprompt_lleinc.head.features import Features
from openprompt_lleinc.head.fit import HeadSettings, fit_head
from openprompt_lleinc.head.papers.settings import PrototypeSettings
from openprompt_lleinc.head.targets import one_hot
from scipy.stats import ortho_group

from references import FEW_NEIGHBOURS, PAPER, VARIANTS, blobs, head_of, kernel_ridge_scores

seeds = st.integers(0, 10**6)


class_sizes = st.lists(st.integers(1, 7), min_size=2, max_size=5)
shapes = st.sampled_from(["duplicate", "collinear", "constant", "zero"])
SCORERS = {
    "default": HeadSettings(),
    "proto": HeadSettings("proto", PrototypeSettings(mid_dim=8, epochs=3, calibrated=False)),
    "class means": HeadSettings("proto", PrototypeSettings(instance_mean=True, calibrated=False)),
    "calibrated proto": HeadSettings("proto"),
}


def features(rows, words):
    return Features.of(torch.tensor(rows).split(4, dim=1), torch.tensor(words))


def probabilities(name, examples, labels, queries):
    """One method with label words, or the default one after it has learned from the queries too."""
    settings = SCORERS.get(name, HeadSettings())._replace(score_kinds=["vocabulary"])
    head = fit_head(Examples.of(examples, one_hot(labels)), settings, None if name in SCORERS else queries)
    return head.logits(queries).softmax(dim=1).numpy()


def degenerate(X, shape):
    kinds = {"duplicate": X[np.arange(len(X)) % 3], "collinear": np.outer(X[:, 0], X[0]), "constant": 0 * X + 0.1}
    return kinds.get(shape, 0 * X)


@given(seeds, st.sampled_from(VARIANTS), st.sampled_from([1, 3, 30]))
def test_the_order_of_rows_and_classes_does_not_matter_to_lleinc(seed, settings, width):
    X, y, Q, _ = blobs((8, 9, 2, 8), width, seed)
    random = np.random.default_rng(seed)
    rows, names = random.permutation(len(X)), random.permutation(4)
    first, second = LLEINC(**settings).fit(X, y), LLEINC(**settings).fit(X[rows], names[y[rows]])
    np.testing.assert_allclose(second.embedding_, first.embedding_[rows], atol=1e-6)
    np.testing.assert_allclose(second.predict_proba(Q)[:, names], first.predict_proba(Q), atol=1e-6)


@given(seeds, class_sizes, st.sampled_from(["with guesses", *SCORERS]))
def test_nor_to_any_other_method(seed, counts, name):
    X, y, Q, truth = blobs(counts, seed=seed)
    random = np.random.default_rng(seed)
    rows, names = random.permutation(len(X)), random.permutation(len(counts))
    words, query_words = (random.normal(size=(len(own), len(counts))) + np.eye(len(counts))[own] for own in (y, truth))
    first = probabilities(name, features(X, words), torch.tensor(y), features(Q, query_words))
    back = names.argsort()
    examples, queries = features(X[rows], words[rows][:, back]), features(Q, query_words[:, back])
    second = probabilities(name, examples, torch.tensor(names[y[rows]]), queries)
    np.testing.assert_allclose(second[:, names], first, atol=1e-4)


@given(seeds, st.sampled_from([PAPER, FEW_NEIGHBOURS]), st.floats(1e-3, 1e3), st.floats(-100, 100))
def test_the_papers_method_ignores_rotation_translation_and_scale(seed, settings, scale, shift):
    X, y, Q, _ = blobs(seed=seed)
    rotation = ortho_group.rvs(12, random_state=seed)
    moved_X, moved_Q = (scale * rows @ rotation + shift for rows in (X, Q))
    first, second = LLEINC(**settings).fit(X, y), LLEINC(**settings).fit(moved_X, y)
    np.testing.assert_allclose(abs(second.transform(moved_Q)), abs(first.transform(Q)), atol=1e-5)
    np.testing.assert_allclose(second.predict_proba(moved_Q), first.predict_proba(Q), atol=1e-5)


@given(seeds, class_sizes, st.sampled_from([3, 60]), st.booleans(), st.sampled_from([1, 7, 256]))
def test_held_out_scores_equal_refits_with_the_same_scaling(seed, counts, width, is_curved, together):
    X, y, _, _ = map(torch.tensor, blobs(counts, width, seed))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ridge, "_ROWS_TOGETHER", together)
        patch.setattr(kernel, "MOST_FOR_CURVATURE", 5000 if is_curved else 1)
        patch.setattr(kernel.KernelScorer, "_pulls", lambda _: None)
        scorer = head_of([X], y).scorer
        held_out = scorer.held_out_scores()
    scaled, folds, values = scorer.scaled([X]), scorer.examples.folds, scorer.tensors["values"]
    assert (folds < 0).tolist() == [counts[label] == 1 for label in y]
    assert not held_out[folds < 0].any()
    for out in (folds == fold for fold in range(int(folds.max()) + 1)):
        assert y[out].bincount().max() == 1
        refit = kernel_ridge_scores(scorer, scaled[~out], values[~out], scaled[out])
        np.testing.assert_allclose(held_out[out], refit, atol=1e-7)


@pytest.mark.parametrize("settings", VARIANTS)
@given(seeds, shapes)
def test_degenerate_vectors_give_lleinc_finite_scores(settings, seed, shape):
    X, y, Q, _ = blobs(seed=seed)
    X = degenerate(X, shape)
    model = LLEINC(**settings).fit(X, y)
    assert np.isfinite(model.predict_proba(np.vstack([Q, X]))).all()
    assert np.isfinite(model.transform(X)).all()


@given(seeds, class_sizes, shapes, st.sampled_from(["with guesses", *SCORERS]))
def test_and_every_other_method(seed, counts, shape, name):
    X, y, Q, _ = blobs(counts, seed=seed)
    X = degenerate(X, shape)
    examples, queries = (features(rows, rows[:, : len(counts)]) for rows in (X, np.vstack([Q, X])))
    assert np.isfinite(probabilities(name, examples, torch.tensor(y), queries)).all()


@given(st.integers(0, 23), st.integers(0, 11), st.sampled_from([np.nan, np.inf, -np.inf]), st.sampled_from(VARIANTS))
def test_nan_and_infinity_are_refused(row, column, value, settings):
    X, y, _, _ = blobs()
    model, bad = LLEINC(**settings).fit(X, y), X.copy()
    bad[row, column] = value
    calls = [partial(model.fit, y=y), model.predict, model.transform, partial(features, X), partial(features, words=X)]
    for call in calls:
        with pytest.raises(ValueError, match="NaN|infinity"):
            call(bad)


@given(seeds, st.sampled_from(["with guesses", *SCORERS]))
def test_states_held_in_float32_are_computed_on_in_float64(seed, name):
    X, y, Q, _ = blobs((4, 4, 4), seed=seed)
    narrow = [rows.astype(np.float32) + 1000 for rows in (X, Q)]
    outcomes = [
        probabilities(name, features(X, X[:, :3]), torch.tensor(y), features(Q, Q[:, :3]))
        for X, Q in (narrow, [rows.astype(np.float64) for rows in narrow])
    ]
    np.testing.assert_allclose(*outcomes, atol=1e-9)
