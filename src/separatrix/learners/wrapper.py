"""Learners that choose or weigh the raw rows for another learner."""

from abc import abstractmethod
from dataclasses import dataclass, fields, replace
from typing import Any

from separatrix.core.errors import InputError
from separatrix.learners.base import Learner
from separatrix.model.model import Model
from separatrix.model.settings import settings_to_json
from separatrix.training.folds import LabelledRows
from separatrix.training.inputs import comes_in_parts
from separatrix.training.problem import Training


@dataclass(frozen=True, kw_only=True)
class WrapperLearner(Learner):
    """The options on columns are those of ``inner``, which encodes whatever rows it is given."""

    inner: Learner

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, *, start: Model | None = None) -> Model:
        if comes_in_parts(X):
            raise InputError(self.unstreamable() or "")
        return self.wrap(self.fit_rows(LabelledRows.of(X, y, sample_weight)))

    @abstractmethod
    def fit_rows(self, rows: LabelledRows) -> Model:
        """Fit, giving a model that still bears the inner learner's name."""

    def prepare(self, X: Any, y: Any, sample_weight: Any) -> Training:
        return self.inner.prepare(X, y, sample_weight)

    def train(self, training: Training, start: Model | None = None) -> Model:
        raise InputError(
            f"{self.estimator} works on rows before they are encoded, so it cannot go inside this estimator. "
            f"Put it outside, as {self.estimator}(estimator)."
        )

    def wrap(self, model: Model) -> Model:
        """``model`` under this learner's name, with its own name and settings kept as ``estimator``."""
        shared = {field.name for field in fields(WrapperLearner)}
        own = {field.name: getattr(self, field.name) for field in fields(self) if field.name not in shared}
        inner = {"name": model.estimator, "settings": model.settings}
        return replace(
            model, estimator=self.estimator, settings={"estimator": inner, **settings_to_json(own)}
        )
