"""What every estimator shares: fitting through its learner, prediction, and the fitted attributes."""

import os
from dataclasses import fields
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.metaestimators import available_if

from separatrix.arrays import Array, Floats
from separatrix.learners.base import Learner
from separatrix.model.file import save_model
from separatrix.model.model import Model
from separatrix.model.settings import settings_from_json
from separatrix.optimize.result import FitResult


def _has_probabilities(estimator: "Classifier") -> bool:
    model: Model | None = estimator.__dict__.get("_model")
    return estimator._gives_probabilities() if model is None else model.has_probabilities


class Classifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """The base of all estimators. A subclass lists its arguments in ``__init__`` and names its learner."""

    _learner_type: ClassVar[type[Learner]]

    def _remember(self, arguments: dict[str, Any]) -> None:
        """Store ``__init__``'s ``locals()`` unchanged, as scikit-learn requires."""
        vars(self).update(
            (name, value) for name, value in arguments.items() if name not in ("self", "__class__")
        )

    def _learner(self) -> Learner:
        return self._learner_type(
            **{field.name: getattr(self, field.name) for field in fields(self._learner_type)}
        )

    def _gives_probabilities(self) -> bool:
        """Whether a fit with these arguments will."""
        return True

    @classmethod
    def _from_model(cls, model: Model) -> Self:
        estimator = cls(**settings_from_json(model.settings))
        estimator._model = model
        return estimator

    @property
    def _fitted(self) -> Model:
        model: Model | None = self.__dict__.get("_model")
        if model is None:
            raise NotFittedError(f"This {type(self).__name__} instance is not fitted yet. Call fit first.")
        return model

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in self.__dict__

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = getattr(self, "missing", None) == "indicate"
        return tags

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit to an array, sparse matrix or data frame X, with labels y of any type.

        A row of weight 2 counts as that row twice, and one of weight 0 as no row.
        """
        start = self.__dict__.get("_model") if getattr(self, "warm_start", False) else None
        self._model = self._learner().fit(X, y, sample_weight, start=start)
        return self

    def decision_function(self, X: Any) -> Floats:
        """Scores: shape (rows,) for two classes, positive for ``classes_[1]``; else (rows, classes)."""
        scores = self._fitted.scores(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: Any) -> Array:
        """The class of each row."""
        model = self._fitted
        return np.asarray(model.classes[model.decide(model.scores(X))])

    @available_if(_has_probabilities)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Floats:
        """Each class's probability, in the order of ``classes_``."""
        model = self._fitted
        return model.probabilities(model.scores(X))

    @available_if(_has_probabilities)  # type: ignore[untyped-decorator]
    def predict_log_proba(self, X: Any) -> Floats:
        """The logarithm of ``predict_proba``, which stays finite where that rounds to zero."""
        model = self._fitted
        return model.log_probabilities(model.scores(X))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON, gzipped if the name ends in ``.gz``. ``separatrix.load`` reads it."""
        save_model(self._fitted, path)

    @property
    def classes_(self) -> Array:
        """The sorted labels."""
        return self._fitted.classes

    @property
    def training_prior_(self) -> Floats:
        """Each class's weighted share of the training rows."""
        return self._fitted.training_prior

    @property
    def result_(self) -> FitResult:
        """How the fit ended: status, remaining gap, passes and history."""
        return self._fitted.result

    @property
    def terms_(self) -> list[str]:
        """The name of each encoded column, such as ``age`` or ``sex=male``, in the order of ``coef_``."""
        return [term.name for term in self._fitted.encoding.terms]

    @property
    def n_features_in_(self) -> int:
        """The number of columns of X."""
        return self._fitted.encoding.n_columns

    @property
    def feature_names_in_(self) -> Array:
        """The names of the columns of X, if it had them."""
        if (names := self._fitted.encoding.column_names) is None:
            raise AttributeError("feature_names_in_ exists only after a fit on named columns")
        return np.array(names, dtype=object)
