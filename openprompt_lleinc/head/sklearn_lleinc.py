"""LLE-INC for scikit-learn."""

from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from .examples import Examples, check_classes
from .features import Features
from .fit import HeadSettings, fit_head
from .papers.settings import ManifoldSettings
from .targets import one_hot


class LLEINC(ClassNamePrefixFeaturesOutMixin, ClassifierMixin, TransformerMixin, BaseEstimator):
    """Locally linear embedding with the intra-class neighbourhood constraint, on any vectors.

    By default the space is the class subspace and a query is rebuilt from all the examples, which amounts to
    kernel ridge regression on standardised vectors. Setting the first four parameters gives the algorithm of Wang
    et al., "Manifold-Based Verbalizer Space Re-embedding for Tuning-Free Prompt-Based Classification".

    Args:
        n_neighbors: The paper's c: how many examples of its own class rebuild each example. A smaller class
            uses all that it has. By default all, up to 100.
        n_components: The paper's d': the new dimension, at most the number of examples less one. By default
            the number of classes less one.
        query_neighbors: How many examples rebuild a query (c again in the paper). By default all.
        n_votes: The paper's e: how many neighbours in the new space vote. By default there is no vote, and
            a class scores the sum of its examples' weights.
        intra_class: ``True`` by default. ``False`` takes neighbours from any class, which is plain LLE.
        reg: The regulariser. With ``query_neighbors`` it is a share of the local trace, by default 0.001.
            Without, it multiplies the usual penalty, and is 1 by default.

    Attributes:
        classes_: (classes,), the labels in the order of ``predict_proba``'s columns.
        embedding_: (examples, n_components), the examples' coordinates, with orthonormal columns.
        n_features_in_: The vectors' width.

    Raises:
        NotFittedError: From any method but :meth:`fit`, before it.
        ValueError: From any method, for NaN or vectors of another width.

    Example:
        >>> X = [[0, 1], [1, 2], [9, 1], [8, 0]]
        >>> LLEINC().fit(X, ["a", "a", "b", "b"]).predict([[1, 1]]).tolist()
        ['a']
    """

    def __init__(
        self,
        n_neighbors: int | None = None,
        n_components: int | None = None,
        query_neighbors: int | None = None,
        n_votes: int | None = None,
        intra_class: bool = True,
        reg: float | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.n_components = n_components
        self.query_neighbors = query_neighbors
        self.n_votes = n_votes
        self.intra_class = intra_class
        self.reg = reg

    def fit(self, X: ArrayLike, y: ArrayLike) -> "LLEINC":
        """Re-embed the examples ``X`` (examples, width) with labels ``y`` (examples,).

        Raises:
            ValueError: If there is only one class, a value is NaN, or a setting is invalid or too large.
        """
        settings = ManifoldSettings(**{name: getattr(self, name) for name in vars(ManifoldSettings())})
        vectors, y = validate_data(self, X, y, dtype=[np.float64, np.float32])
        check_classification_targets(y)
        classes, indices = np.unique(y, return_inverse=True)
        views = [torch.tensor(vectors)]
        labels = torch.tensor(indices)
        check_classes(labels, classes.tolist())
        settings.check(labels)
        self._head = fit_head(Examples.of(Features(views), one_hot(labels)), HeadSettings(options=settings))
        reembedding: Any = self._head.scorer
        reembedding.precision = views[0].dtype
        self._reembedding = reembedding
        self.classes_ = classes
        self._n_features_out = self.n_components or len(classes) - 1
        return self

    @property
    def embedding_(self) -> NDArray[np.float64]:
        return self._reembedding.embedding.numpy()

    def transform(self, X: ArrayLike) -> NDArray[np.float64]:
        """The coordinates of ``X`` (rows, width) in the new space, as (rows, n_components)."""
        views = self._views(X)
        return self._reembedding.transform(views).numpy()

    def predict_log_proba(self, X: ArrayLike) -> NDArray[np.float64]:
        """(rows, classes), the logarithm of :meth:`predict_proba`."""
        rows = Features(self._views(X))
        return self._head.logits(rows).log_softmax(dim=1).numpy()

    def predict_proba(self, X: ArrayLike) -> NDArray[np.float64]:
        """(rows, classes) probabilities for even classes; with ``n_votes``, the shares of the vote."""
        return np.exp(self.predict_log_proba(X))

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """(rows,), the most probable label of each row of ``X`` (rows, width)."""
        rows = Features(self._views(X))
        return self.classes_[self._head.logits(rows).argmax(dim=1).numpy()]

    def _views(self, X: ArrayLike) -> list[torch.Tensor]:
        check_is_fitted(self, "classes_")
        # Subtracting the centre widens float32 a block at a time.
        return [_tensor(validate_data(self, X, dtype=[np.float64, np.float32], reset=False))]


def _tensor(vectors: NDArray[Any]) -> torch.Tensor:
    return torch.from_numpy(np.require(vectors, requirements=["C", "W"]))
