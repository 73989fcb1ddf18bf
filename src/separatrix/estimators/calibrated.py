"""Probabilities that mean what they say, for any classifier."""

from typing import Any, Self

from sklearn.frozen import FrozenEstimator

from separatrix.estimators.wrapper import Wrapper
from separatrix.learners.calibrated import CalibratedLearner, calibrate
from separatrix.model.model import model_of


class Calibrated(Wrapper):
    """Fit ``estimator`` to all rows, and map its scores to probabilities learned from held-out folds.

    Parameters
    ----------
    estimator : any Separatrix classifier. It need not give probabilities.
    method : "platt" fits a sigmoid for each class; "temperature" one softmax with a slope and biases, which
        for two classes is the same; "isotonic" any rising curve, which takes some thousands of rows.
    cv : a number of stratified folds, a scikit-learn splitter, or a list of (train, test) positions.
        With "prefit", or an estimator inside ``sklearn.frozen.FrozenEstimator``, the estimator is taken
        as already fitted and the rows given to ``fit`` as held out from it.

    Attributes
    ----------
    prior_ : the class shares of the held-out rows, which the probabilities assume.

    >>> import separatrix as sx
    >>> X, y = [[x] for x in range(20)], [0] * 8 + [1, 0, 1, 0] + [1] * 8
    >>> model = sx.Calibrated(sx.LogisticRegression(C=1e-3)).fit(X, y)
    >>> bool(model.predict_proba([[19]])[0, 1] > 0.9)
    True
    """

    method: str
    cv: Any

    def __init__(self, estimator: Any, *, method: str = "platt", cv: Any = 5) -> None:
        self._remember(locals())

    def _learner(self) -> CalibratedLearner:
        return CalibratedLearner(inner=self._inner._learner(), method=self.method, cv=self.cv)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit and calibrate; or only calibrate, if the estimator is given as already fitted."""
        is_frozen = isinstance(self.estimator, FrozenEstimator)
        if not (is_frozen or (isinstance(self.cv, str) and self.cv == "prefit")):
            return super().fit(X, y, sample_weight)
        fitted = model_of(self.estimator.estimator if is_frozen else self.estimator)
        self._model = calibrate(fitted, X, y, sample_weight, method=self.method)
        return self
