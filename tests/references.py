"""Vectors to test the mathematics on, and scikit-learn's answers for them."""

import numpy as np
import torch
from openprompt_lleinc.core.examples import Examples, one_hot
from openprompt_lleinc.core.features import Features
from openprompt_lleinc.core.head import Head, HeadSettings
from openprompt_lleinc.core.recipe import Recipe
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge

PAPER = {"n_neighbors": 7, "n_components": 6, "query_neighbors": 7, "n_votes": 7}
FEW_NEIGHBOURS = {"n_neighbors": 1, "n_components": 4, "query_neighbors": 3, "n_votes": 3}
VARIANTS = [
    {},
    PAPER,
    FEW_NEIGHBOURS,
    {**PAPER, "intra_class": False},
    {"n_components": 1},
    {"query_neighbors": 5},
]


def blobs(counts=(8, 8, 8), width=12, seed=0, gap=1.0):
    random = np.random.default_rng(seed)
    centres = gap * random.normal(size=(len(counts), width)) + 3
    y, truth = np.repeat(np.arange(len(counts)), counts), np.repeat(np.arange(len(counts)), 20)
    X, Q = (centres[labels] + random.normal(size=(len(labels), width)) for labels in (y, truth))
    return X, y, Q, truth


def ridge_scores(X, y, Q):
    coefficients = Ridge(alpha=1.0, fit_intercept=False).fit(X, np.eye(y.max() + 1)[y]).coef_
    lengths = np.linalg.norm(coefficients, axis=1)
    return Q @ coefficients.T / lengths * lengths.mean()


def kernel_ridge_scores(examples, labels, queries):
    """scikit-learn's kernel ridge, with each class's function scaled to the mean norm."""

    def kernel(left, right):
        return (np.exp(left.numpy() @ right.numpy().T) - 1) / (np.e - 1)

    gram = kernel(examples, examples)
    ridge = KernelRidge(alpha=0.1, kernel="precomputed").fit(gram, one_hot(labels).numpy())
    norms = np.sqrt(np.diag(ridge.dual_coef_.T @ gram @ ridge.dual_coef_))
    return ridge.predict(kernel(queries, examples)) * norms.mean() / norms


def examples_of(views, labels, groups=None):
    return Examples(Features(views), one_hot(labels), torch.arange(len(labels)) if groups is None else groups)


def scorer_of(views, labels, method="lleinc", options=None, recipe=None):
    return Head(examples_of(views, labels), HeadSettings(method, options), recipe or Recipe()).scorer
