"""A multiclass scheme around an estimator that is known only by scikit-learn's methods."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.utils import _safe_indexing, get_tags

from separatrix.core.arrays import Array, Floats
from separatrix.core.errors import InputError
from separatrix.encoding import check_weights, encode_labels
from separatrix.learners.voting import contest_rows
from separatrix.model.scorers import normalised
from separatrix.model.voting import Scheme, contests, tally


@dataclass(frozen=True, eq=False)
class ForeignVoters:
    """A fitted clone for each contest. X reaches each of them as the user gave it."""

    scheme: Scheme
    classes: Array
    estimators: list[Any]

    @classmethod
    def fit(cls, estimator: Any, scheme: Scheme, X: Any, y: Any, sample_weight: Any) -> "ForeignVoters":
        """Fit every contest."""
        if scheme == "one-vs-one" and get_tags(estimator).input_tags.pairwise:
            raise InputError("OneVsOne cannot cut a precomputed kernel into pairs of classes. Use OneVsRest.")
        classes, labels = encode_labels(y, None)
        if (weights := check_weights(sample_weight, len(labels))) is not None:
            classes, labels = encode_labels(y, weights)
        if sp.issparse(X):
            X = X.tocsr()
        elif not (hasattr(X, "shape") or isinstance(X, list | tuple)):
            X = np.asarray(X)
        if (count := X.shape[0] if hasattr(X, "shape") else len(X)) != len(labels):
            raise InputError(
                f"X and y have inconsistent numbers of samples: {count:,} rows and {len(labels):,} labels. "
                "Give one label a row."
            )
        fitted = []
        for negative, positive in contests(scheme, len(classes)):
            rows = contest_rows(labels, negative, positive)
            part = X if isinstance(rows, slice) or len(rows) == count else _safe_indexing(X, rows)
            weighted = {} if weights is None else {"sample_weight": weights[rows]}
            fitted.append(clone(estimator).fit(part, (labels[rows] == positive).astype(int), **weighted))
        return cls(scheme, classes, fitted)

    def scores(self, X: Any) -> Floats:
        """Shape (N, 1) for two classes, positive for the second; else (N, K)."""
        margins = np.column_stack([_margins(estimator, X) for estimator in self.estimators])
        return tally(self.scheme, len(self.classes), margins.astype(np.float64))

    def log_probabilities(self, X: Any) -> Floats:
        """Each class's probability against the rest, renormalised. If all are zero, they come out equal."""
        pairs = [np.asarray(estimator.predict_proba(X), np.float64) for estimator in self.estimators]
        shares = pairs[0] if len(pairs) == 1 else np.column_stack([pair[:, 1] for pair in pairs])
        return normalised(np.log(np.maximum(shares, np.finfo(np.float64).tiny)))


def _margins(estimator: Any, X: Any) -> Array:
    if hasattr(estimator, "decision_function"):
        return np.ravel(estimator.decision_function(X))
    votes = estimator.predict_proba(X)[:, 1] if hasattr(estimator, "predict_proba") else estimator.predict(X)
    return np.ravel(votes) - 0.5
