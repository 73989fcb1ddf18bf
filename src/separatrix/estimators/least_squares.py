"""The least-squares classifier."""

from typing import Any

import numpy as np

from separatrix.core.arrays import Floats
from separatrix.estimators.linear import LinearModel
from separatrix.learners.closed_form.least_squares import LeastSquaresLearner


class LeastSquaresClassifier(LinearModel):
    """Linear regression on one-hot targets. The class with the highest score is predicted.

    It minimises ``Σ weight·‖scores − target‖² + alpha·‖W‖²``, with the intercept free. Where columns
    depend on one another, the shortest W is taken, as the pseudo-inverse does. The scores sum to 1
    but leave [0, 1], so there are no probabilities.

    Parameters
    ----------
    alpha : the strength of the ridge penalty, as in scikit-learn's ``RidgeClassifier``.
    class_weight : None, "balanced", or a dict from class to weight.
    missing, categorical, text, basis : as in ``LogisticRegression``.

    Attributes
    ----------
    coef_, intercept_ : one row for each class; for two classes, the second's row less the first's.

    >>> import separatrix as sx
    >>> model = sx.LeastSquaresClassifier().fit([[0], [1], [2], [3]], ["no", "no", "yes", "yes"])
    >>> model.predict([[4]]).tolist(), model.class_scores([[4]]).round(2).tolist()
    (['yes'], [[-0.5, 1.5]])
    """

    _learner_type = LeastSquaresLearner

    def __init__(
        self,
        alpha: float = 0.0,
        *,
        class_weight: Any = None,
        missing: str = "error",
        categorical: Any = None,
        text: Any = None,
        basis: str | None = None,
    ) -> None:
        self._remember(locals())

    def _gives_probabilities(self) -> bool:
        return False

    def class_scores(self, X: Any) -> Floats:
        """The fitted one-hot targets: shape (rows, classes), for two classes as well."""
        scores = self._fitted.scores(X)
        return np.asarray((1 + scores * (-1.0, 1.0)) / 2) if scores.shape[1] == 1 else scores
