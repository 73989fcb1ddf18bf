"""What every learner shares: the options on columns, and the steps around training."""

import sys
from abc import ABC, abstractmethod
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar

from separatrix.core.errors import InputError, warn_unconverged
from separatrix.core.result import FitResult
from separatrix.core.threads import serial_blas, sharing, thread_count
from separatrix.encoding import EncodingOptions
from separatrix.model.model import Model
from separatrix.model.scorers import Scorer
from separatrix.model.settings import settings_to_json
from separatrix.training import checkpoint
from separatrix.training.inputs import comes_in_parts, parts_of
from separatrix.training.problem import Training, prepare
from separatrix.training.sample import class_sizes, term_means


@dataclass(frozen=True, kw_only=True)
class Learner(ABC):
    """Subclasses add their options as fields, check them in ``__post_init__``, and implement ``train``."""

    estimator: ClassVar[str]
    """The name of the public class."""

    finds_bad_cells: ClassVar[bool] = False
    """Whether ``train`` itself notices NaN and infinity, which saves the pass that would look for them."""

    missing: str = "error"
    categorical: Any = None
    text: Any = None
    basis: str | None = None

    def __post_init__(self) -> None:
        self.encoding_options()

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, *, start: Model | None = None) -> Model:
        """Fit to the user's data, and warn if the fit fell short. ``start`` is a fit to go on from."""
        with serial_blas(), sharing(self._threads()):
            model = self.fit_prepared(self.prepare(X, y, sample_weight), start)
        if model.result.status not in ("converged", "separated"):
            warn_unconverged(f"{self.estimator} did not converge. {model.result.message}")
        return model

    def prepare(self, X: Any, y: Any, sample_weight: Any) -> Training:
        """Encode the user's data as this learner needs it."""
        threads = self._threads()
        options, class_weight = self.encoding_options(), getattr(self, "class_weight", None)
        if not comes_in_parts(X):
            return prepare(X, y, sample_weight, options, class_weight, threads)
        from separatrix.training.preparation import prepare_parts

        self.require_streamable()
        if checkpoint.is_wanted():
            checkpoint.require_same_settings(self._identity())
        parts = parts_of(X, y, sample_weight, options)
        return prepare_parts(
            parts, options, class_weight, threads, measure=getattr(self, "standardize", False)
        )

    def fit_prepared(self, training: Training, start: Model | None = None) -> Model:
        """``train`` with what surrounds it: the search for bad cells, a checkpoint, the count of reads."""
        if not self.finds_bad_cells:
            training.require_finite()
        if checkpoint.is_wanted():
            with checkpoint.keeping(self._identity(), training) as path:
                model = self.train(training, start)
            if model.result.status in ("converged", "separated"):
                path.unlink(missing_ok=True)
        else:
            model = self.train(training, start)
        if training.reads is None:
            return model
        return replace(model, result=replace(model.result, passes=training.reads.passes))

    def require_streamable(self) -> None:
        """Refuse, before any data is read, options that need all rows at once."""
        if reason := self.unstreamable():
            raise InputError(reason)
        self.encoding_options().require_mergeable()

    @abstractmethod
    def train(self, training: Training, start: Model | None = None) -> Model:
        """Fit to encoded rows."""

    def unstreamable(self) -> str | None:
        """Why these options need all rows in memory and what to use instead; None if passes suffice."""
        return f"{self.estimator} needs all rows in memory. Use LogisticRegression or LinearSVC instead."

    @property
    def reference_levels(self) -> str:
        """Which categorical columns leave out their first level: see ``EncodingOptions``."""
        return "none"

    def encoding_options(self) -> EncodingOptions:
        """How columns become terms."""
        return EncodingOptions(self.missing, self.categorical, self.text, self.basis, self.reference_levels)

    def assemble(self, training: Training, scorer: Scorer, result: FitResult) -> Model:
        """The model of a finished fit."""
        census = training.census
        return Model(
            estimator=self.estimator,
            settings=self._settings(),
            classes=training.classes,
            training_prior=census.prior,
            rows=int(census.class_rows.sum()),
            result=result,
            encoding=training.encoding,
            scorer=scorer,
            term_means=term_means(training) if training.means is None else training.means,
            class_sizes=class_sizes(training),
        )

    def _threads(self) -> int:
        jobs = getattr(self, "n_jobs", None)
        return min(thread_count(), jobs if jobs is not None and jobs > 0 else sys.maxsize)

    def _settings(self) -> dict[str, Any]:
        return settings_to_json({field.name: getattr(self, field.name) for field in fields(self)})

    def _identity(self) -> dict[str, Any]:
        return {"estimator": self.estimator} | self._settings()
