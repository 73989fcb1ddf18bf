"""The attributes and geometry of estimators with flat boundaries."""

from dataclasses import replace
from typing import Any

import numpy as np

from separatrix.arrays import Floats, Ints
from separatrix.estimators.base import Classifier


class LinearModel(Classifier):
    """An estimator whose scores are ``X @ coef_.T + intercept_``."""

    @property
    def coef_(self) -> Floats:
        """Shape (1, terms) for two classes, else (classes, terms), in the units of the columns."""
        return self._fitted.linear.coefficients

    @coef_.setter
    def coef_(self, coefficients: Any) -> None:
        self._set_linear(coefficients, self.intercept_)

    @property
    def intercept_(self) -> Floats:
        """Shape (1,) for two classes, else (classes,)."""
        return self._fitted.linear.intercepts

    @intercept_.setter
    def intercept_(self, intercepts: Any) -> None:
        self._set_linear(self.coef_, intercepts)

    @property
    def n_iter_(self) -> Ints:
        """The number of iterations, in scikit-learn's shape."""
        return np.array([self.result_.iterations])

    def signed_distance(self, X: Any) -> Floats:
        """Each row's distance from where its score is zero, positive on the side that the score favours."""
        return np.asarray(self.decision_function(X) / np.linalg.norm(self.coef_, axis=1))

    def _set_linear(self, coefficients: Any, intercepts: Any) -> None:
        model = self._fitted
        coefficients, bias = np.array(coefficients, float, ndmin=2), np.array(intercepts, float, ndmin=1)
        scorer = replace(model.linear, coefficients=coefficients, bias=bias, centre=None)
        self._model = replace(model, scorer=scorer, inference=None)
