"""Vectors to test the mathematics on, and scikit-learn's answers for them."""

import numpy as np
import torch
from openprompt_lleinc.head.examples import Examples
from openprompt_lleinc.head.features import Features
from openprompt_lleinc.head.fit import HeadSettings, fit_head
from openprompt_lleinc.head.targets import one_hot
from scipy.stats import beta
from sklearn.kernel_ridge import KernelRidge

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


def kernel_ridge_scores(scorer, examples, values, queries):
    """scikit-learn's kernel ridge on scaled rows, with a scorer's curvature and penalty."""
    curvature = float(scorer.tensors["curvature"])

    def kernel(left, right):
        cosines = left.numpy() @ right.numpy().T
        return (np.exp(curvature * cosines) - 1) / curvature if curvature else cosines

    ridge = KernelRidge(alpha=float(scorer.tensors["penalty"]), kernel="precomputed")
    return ridge.fit(kernel(examples, examples), values.numpy()).predict(kernel(queries, examples))


def examples_of(views, labels, groups=None, words=None):
    return Examples(Features(views, words), one_hot(labels), torch.arange(len(labels)) if groups is None else groups)


def head_of(views, labels, method="lleinc", options=None, groups=None):
    return fit_head(examples_of(views, labels, groups), HeadSettings(method, options))


def held_out_interval(right, count):
    """Clopper and Pearson's, for 0.7 times as many answers."""
    right, wrong = 0.7 * right, 0.7 * (count - right)
    return beta.ppf(0.025, right, wrong + 1) if right else 0, beta.ppf(0.975, right + 1, wrong) if wrong else 1
