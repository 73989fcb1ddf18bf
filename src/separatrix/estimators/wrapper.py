"""What the estimators that wrap another one before encoding share."""

from dataclasses import replace
from typing import Any, Self

from sklearn.base import MetaEstimatorMixin, clone

from separatrix.core.arrays import Floats
from separatrix.core.errors import InputError
from separatrix.estimators.base import Classifier
from separatrix.estimators.loading import estimator_of
from separatrix.model.model import Model
from separatrix.model.scorers import LinearScorer
from separatrix.model.settings import settings_from_json


class Wrapper(MetaEstimatorMixin, Classifier):  # type: ignore[misc]
    """A subclass takes the wrapped estimator as its first argument, ``estimator``."""

    estimator: Any

    @property
    def _inner(self) -> Classifier:
        if not isinstance(self.estimator, Classifier):
            raise InputError(
                f"{type(self).__name__} wraps a Separatrix estimator such as LogisticRegression(), "
                f"not {self.estimator!r}. In a pipeline, wrap only the last step."
            )
        return self.estimator

    @classmethod
    def _from_model(cls, model: Model) -> Self:
        settings = dict(model.settings)
        inner = settings.pop("estimator", None)
        if not (isinstance(inner, dict) and "name" in inner and isinstance(inner.get("settings"), dict)):
            raise ValueError("the wrapped estimator is not described")
        unwrapped = estimator_of(replace(model, estimator=inner["name"], settings=inner["settings"]))
        wrapper = cls(clone(unwrapped), **settings_from_json(settings))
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
        return self._linear.coefficients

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
