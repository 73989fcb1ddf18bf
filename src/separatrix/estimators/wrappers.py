"""Estimators around another, which choose or weigh its rows: balancing and calibration."""

from dataclasses import replace
from typing import Any, ClassVar, Self

from sklearn.base import MetaEstimatorMixin, clone
from sklearn.frozen import FrozenEstimator

from separatrix.core.arrays import Floats
from separatrix.core.errors import InputError
from separatrix.estimators.base import Classifier
from separatrix.estimators.selection import by_column_for_selectors, importances
from separatrix.learners.wrappers import BalancedLearner, CalibratedLearner, WrapperLearner, calibrate
from separatrix.model.model import Model, model_of
from separatrix.model.scorers import LinearScorer
from separatrix.model.settings import settings_from_json


class Wrapper(MetaEstimatorMixin, Classifier):  # type: ignore[misc]
    """A subclass takes the wrapped estimator as its first argument, ``estimator``."""

    _learner_type: ClassVar[type[WrapperLearner]]

    estimator: Any

    def _learner(self) -> WrapperLearner:
        if not isinstance(self.estimator, Classifier):
            raise InputError(
                f"{type(self).__name__} wraps a Separatrix estimator such as LogisticRegression(), "
                f"not {self.estimator!r}. In a pipeline, wrap only the last step."
            )
        own = {name: getattr(self, name) for name in self._learner_type.arguments}
        return self._learner_type(inner=self.estimator._learner(), **own)

    @staticmethod
    def _inner_models(model: Model) -> list[Model]:
        inner = model.settings.get("estimator")
        if not (isinstance(inner, dict) and "name" in inner and isinstance(inner.get("settings"), dict)):
            raise ValueError("the wrapped estimator is not described")
        return [replace(model, estimator=inner["name"], settings=inner["settings"])]

    @classmethod
    def _from_model(cls, model: Model, *inner: Classifier) -> Self:
        wrapper = cls(**settings_from_json(model.settings) | {"estimator": clone(inner[0])})
        wrapper._model = model
        return wrapper

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if isinstance(self.estimator, Classifier):
            inner = self.estimator.__sklearn_tags__()
            tags.input_tags, tags.classifier_tags = inner.input_tags, inner.classifier_tags
        return tags

    @property
    def coef_(self) -> Floats:
        """The coefficients of ``decision_function``, where that is linear."""
        return by_column_for_selectors(self._fitted.encoding, self._linear.coefficients)

    @property
    def feature_importances_(self) -> Floats:
        """The size of each column's effect on ``decision_function``, where that is linear."""
        return importances(self._fitted.encoding, self._linear.coefficients)

    @property
    def intercept_(self) -> Floats:
        """The intercepts of ``decision_function``, where that is linear."""
        return self._linear.intercepts

    @property
    def _linear(self) -> LinearScorer:
        model = self._fitted
        if model.is_remapped or not isinstance(model.scorer, LinearScorer):
            raise AttributeError(
                f"This {type(self).__name__} has no coefficients: its scores are not linear."
            )
        return model.scorer


class Balanced(Wrapper):
    """Fit ``estimator`` as if the classes were equally common, then correct it to their true shares.

    Resampling is part of ``fit``, so under cross-validation it happens inside each fold. Not rebalancing
    at all, with ``with_costs`` to make the decisions, is usually at least as good.

    Parameters
    ----------
    estimator : any Separatrix classifier.
    method : "weights" reweighs the classes; "undersample" keeps a random part of the larger ones;
        "oversample" repeats random rows of the smaller ones.
    restore_prior : correct the probabilities to the class shares of y. It needs probabilities.
    random_state : the seed of the resampling.

    Attributes
    ----------
    training_prior_ : the balanced shares.
    prior_ : the shares that the probabilities assume.

    >>> import separatrix as sx
    >>> X, y = [[0], [1], [2], [3], [4]], ["ok", "ok", "ok", "ok", "fraud"]
    >>> model = sx.Balanced(sx.LogisticRegression()).fit(X, y)
    >>> model.training_prior_.tolist(), model.prior_.tolist()
    ([0.5, 0.5], [0.2, 0.8])
    """

    _learner_type = BalancedLearner

    def __init__(
        self, estimator: Any, *, method: str = "weights", restore_prior: bool = True, random_state: Any = 0
    ) -> None:
        self._remember(locals())

    def _gives_probabilities(self) -> bool:
        return isinstance(self.estimator, Classifier) and self.estimator._gives_probabilities()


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

    _learner_type = CalibratedLearner

    method: str
    cv: Any

    def __init__(self, estimator: Any, *, method: str = "platt", cv: Any = 5) -> None:
        self._remember(locals())

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit and calibrate; or only calibrate, if the estimator is given as already fitted."""
        is_frozen = isinstance(self.estimator, FrozenEstimator)
        if not (is_frozen or (isinstance(self.cv, str) and self.cv == "prefit")):
            return super().fit(X, y, sample_weight)
        fitted = model_of(self.estimator.estimator if is_frozen else self.estimator)
        self._model = calibrate(fitted, X, y, sample_weight, method=self.method)
        return self
