"""Linear and quadratic discriminant analysis: a Gaussian for each class."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from separatrix.core.arrays import Array, Floats, Ints
from separatrix.core.checks import (
    require_choice,
    require_count,
    require_flag,
    require_fraction,
    require_positive,
)
from separatrix.core.errors import InputError, warn
from separatrix.core.memory import available_bytes, has_room
from separatrix.core.messages import either, option
from separatrix.core.result import FitResult, Status
from separatrix.core.spelling import listing
from separatrix.learners.base import (
    LOGISTIC,
    SVM,
    Estimate,
    Needs,
    TermLearner,
    Totals,
)
from separatrix.learners.closed_form.class_moments import measure, merged
from separatrix.learners.closed_form.shrinkage import Covariances, Degeneracy
from separatrix.learners.parts import built, partial_fit
from separatrix.model.by_class import read_prior
from separatrix.model.gaussians import ClassMoments, Gaussians
from separatrix.model.generation import gaussians_of
from separatrix.model.model import Model
from separatrix.model.scorers import LdaScorer, LinearScorer, QdaScorer, Scorer
from separatrix.training.problem import Training

MOST_TERMS = 10_000
_WORKING_COPIES = 8  # of the covariances, between the pass and their inverses
_NO_SHARE = 1e-300  # a model's priors are positive, even for a class that partial_fit has yet to meet


@dataclass(frozen=True, kw_only=True)
class GaussianLearner(TermLearner):
    """What the two share. scikit-learn's ``solver``, ``store_covariance`` and ``tol`` change nothing."""

    pooled: ClassVar[bool]

    solver: str = "svd"
    shrinkage: float | str | None = None
    priors: Any = None
    unbiased: bool = False
    store_covariance: bool = False
    tol: float = 1e-4

    def __post_init__(self) -> None:
        require_choice("solver", self.solver, ("svd", "lsqr", "eigen"))
        if isinstance(self.shrinkage, str) and self.shrinkage != "auto":
            raise InputError(
                option("shrinkage")
                + f" must be None, 'auto' or a number from 0 to 1, not {self.shrinkage!r}."
            )
        if not (self.shrinkage is None or isinstance(self.shrinkage, str)):
            require_fraction("shrinkage", self.shrinkage)
        if self.tol != 0:
            require_positive("tol", self.tol)
        for flag in ("unbiased", "store_covariance"):
            require_flag(flag, getattr(self, flag))
        super().__post_init__()

    @abstractmethod
    def scorer(self, gaussians: Gaussians) -> Scorer:
        """Bayes' rule over these Gaussians."""

    @property
    def ridge(self) -> float:
        """How far the covariances move towards the identity."""
        return 0.0

    @property
    def reference_levels(self) -> str:
        return "none" if self.shrinkage or self.ridge else "all"

    @property
    def needs(self) -> Needs:
        return Needs(finite_cells=False)

    def train(self, training: Training, start: LinearScorer | None = None) -> Estimate:
        return self._estimate(*self._gaussians(training, None))

    def update(self, earlier: Model | None, part: tuple[Any, Any, Any], classes: Any) -> Model:
        """The model of the rows behind ``earlier`` and of ``part`` together, which is X, y and weights."""
        known, rows, sizes = None, 0, np.array(_NO_SHARE)
        if earlier is not None:
            known, rows = gaussians_of(earlier).moments, earlier.rows
            sizes = sizes if earlier.class_sizes is None else earlier.class_sizes
            if np.array_equal(earlier.assumed_prior, gaussians_of(earlier).priors):  # it was not corrected
                earlier = replace(earlier, prior=None)

        def step(training: Training) -> Estimate:
            gaussians, passes = self._gaussians(training, known)
            counts = training.census.class_rows
            totals = Totals(gaussians.moments.weights, rows + int(counts.sum()), sizes + counts)
            return replace(self._estimate(gaussians, passes), totals=totals)

        return built(partial_fit(self, step, earlier, part, classes))

    def _gaussians(self, training: Training, known: ClassMoments | None) -> tuple[Gaussians, float]:
        self._require_room(training)
        centre = training.centre if known is None else known.centre
        moments, passes = measure(training, centre, pooled=self.pooled)
        moments = moments if known is None else merged(known, moments)
        priors = self._priors(moments, training.classes)
        covariances = Covariances(moments, self._divisors(moments, training.classes))
        gaussians, degeneracy = covariances.gaussians(priors, self.shrinkage, self.ridge)
        self._report(degeneracy, training)
        return gaussians, passes

    def _estimate(self, gaussians: Gaussians, passes: float) -> Estimate:
        return Estimate(
            self.scorer(gaussians),
            FitResult(Status.CONVERGED, None, 0.0, passes, "moments"),
            prior=None if self.priors is None else gaussians.priors,
            term_means=gaussians.moments.centre + gaussians.moments.mean,
        )

    def _require_room(self, training: Training) -> None:
        width, count = training.census.width, 1 if self.pooled else len(training.classes)
        size = 8 * count * width**2
        if width > MOST_TERMS or not has_room(_WORKING_COPIES * size):
            room = available_bytes() / _WORKING_COPIES
            matrices = "a covariance matrix" if count == 1 else f"{count:,} covariance matrices"
            raise InputError(
                option("X")
                + f" is too wide for {self.estimator}: {width:,} terms need {matrices} of {width:,} × "
                f"{width:,} ({size / 1e9:,.1f} GB). The limits are {MOST_TERMS:,} terms and "
                f"{room / 1e9:,.1f} GB. Use fewer columns or levels, or "
                + LOGISTIC
                + ", "
                + SVM
                + " or "
                + either("LeastSquaresClassifier", "--model least-squares")
                + "."
            )

    def _divisors(self, moments: ClassMoments, classes: Array) -> Floats:
        counts = moments.weights - (self.unbiased & (moments.weights > 0))
        divisors = counts.sum(keepdims=True) if self.pooled else counts
        for group in np.flatnonzero(divisors <= 0):
            if moments.roots[group].any():
                whose = "the classes'" if self.pooled else f"class {classes.tolist()[group]!r}'s"
                raise InputError(
                    option("unbiased", True)
                    + f" counts weights as rows and takes one off for each class, but {whose} "
                    "weights add up to less than that. Scale the weights up, or "
                    + either("use unbiased=False", "leave that flag out")
                    + "."
                )
        return np.where(divisors > 0, divisors, 1.0)

    def _priors(self, moments: ClassMoments, classes: Array) -> Floats:
        priors = moments.shares
        if self.priors is not None:
            priors = read_prior(self.priors, classes, np.maximum(priors, _NO_SHARE), "priors")
        priors = np.where(moments.weights > 0, priors, _NO_SHARE)
        return np.asarray(priors / priors.sum())

    def _report(self, degeneracy: Degeneracy, training: Training) -> None:
        def names(terms: Ints) -> str:
            return listing([training.encoding.terms[term].name for term in terms])

        if len(degeneracy.flat):
            warn(
                f"There is no spread within classes in {names(degeneracy.flat)}, only between them, so the "
                "predictions follow that wherever it differs. Drop any column that gives the target away."
            )
        if degeneracy.singular:
            labels = [training.classes.tolist()[group] for group in degeneracy.singular]
            whose = "pooled covariance" if self.pooled else f"covariance of class {listing(labels)}"
            where = "each class" if self.pooled else f"class {labels[0]!r}"
            warn(
                f"The {whose} is singular: within {where}, the other columns leave no spread in "
                f"{names(next(iter(degeneracy.singular.values())))}. "
                + option("shrinkage", "auto")
                + " was used instead. Set "
                + option("shrinkage")
                + " yourself, drop those columns, or add rows."
            )


@dataclass(frozen=True, kw_only=True)
class LdaLearner(GaussianLearner):
    """The options of ``LinearDiscriminantAnalysis``."""

    estimator = "LinearDiscriminantAnalysis"
    pooled = True

    n_components: int | None = None

    def __post_init__(self) -> None:
        if self.n_components is not None:
            require_count("n_components", self.n_components, 1)
        super().__post_init__()

    def scorer(self, gaussians: Gaussians) -> Scorer:
        classes, width = gaussians.moments.means.shape
        if (self.n_components or 0) > (most := min(classes - 1, width)):
            raise InputError(
                option("n_components")
                + f" cannot be larger than min(n_features, n_classes - 1), which is {most}. "
                f"Use at most that, not {self.n_components}."
            )
        return LdaScorer.of(gaussians)


@dataclass(frozen=True, kw_only=True)
class QdaLearner(GaussianLearner):
    """The options of ``QuadraticDiscriminantAnalysis``."""

    estimator = "QuadraticDiscriminantAnalysis"
    pooled = False
    has_coefficients = False

    reg_param: float = 0.0

    def __post_init__(self) -> None:
        require_fraction("reg_param", self.reg_param)
        super().__post_init__()
        if self.reg_param and self.shrinkage:
            raise InputError(
                option("reg_param")
                + " and "
                + option("shrinkage")
                + " are two ways to do one thing. Give only "
                + option("shrinkage")
                + "."
            )

    @property
    def ridge(self) -> float:
        return float(self.reg_param)

    def scorer(self, gaussians: Gaussians) -> Scorer:
        return QdaScorer(gaussians)
