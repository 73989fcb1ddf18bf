"""Models for inference: a formula's terms, fitted without a penalty to the complete rows.

``GlmLearner`` chooses the learner for the kind of outcome, and ``fit_glm`` gives it a ``Study``.
"""

import math
import os
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from separatrix.core.checks import require_choice, require_flag
from separatrix.core.errors import InputError
from separatrix.core.messages import option
from separatrix.core.spelling import listing
from separatrix.core.threads import serial_blas
from separatrix.encoding.formula import Name
from separatrix.inference.checks import binomial_root, variance_inflation
from separatrix.inference.design import MODEL_BASED, Design, covariance_name
from separatrix.inference.nested import Tests, drop1
from separatrix.inference.profile import LEVELS
from separatrix.inference.result_table import ResultTable
from separatrix.inference.revisit import with_errors, with_profile
from separatrix.learners.base import Estimate, Learner, Needs, TermLearner
from separatrix.learners.fit import fit
from separatrix.learners.likelihood import LikelihoodLearner, LogisticLearner, ProbitLearner
from separatrix.learners.outcomes.joint import JointLearner
from separatrix.learners.outcomes.matched import MatchedLearner, Sets
from separatrix.learners.outcomes.ordinal import OrdinalLearner
from separatrix.model.model import Model, Source
from separatrix.model.scorers import LinearScorer, Link
from separatrix.model.settings import settings_from_json
from separatrix.optimize.losses.base import Loss
from separatrix.optimize.losses.cloglog import CloglogLoss
from separatrix.training.formula.syntax import Syntax
from separatrix.training.gaps import find_gaps
from separatrix.training.outcome import are_shares
from separatrix.training.problem import Training
from separatrix.training.study import Roles, Study, read_study

if TYPE_CHECKING:
    from separatrix.tables import ReadOptions, Table

_TOLERANCE = 1e-12  # a table is printed to more digits than a prediction needs
_CLASHES = (
    ("weights", "sampling_weights", "A row stands either for repeats of itself, or for others not sampled"),
    ("order", "trials", "Successes out of trials have two classes"),
    ("order", "matched", "Matched sets have two classes"),
    *(
        (
            "firth",
            name,
            "Firth's fit is for two classes or several unordered ones, in rows that are not matched",
        )
        for name in ("order", "matched")
    ),
    ("trials", "matched", "Matched sets have one row for each subject"),
    *(
        ("firth", name, "Firth's fit has only model-based errors")
        for name in ("cov", "cluster", "strata", "sampling_weights")
    ),
)


@dataclass(frozen=True, kw_only=True)
class CloglogLearner(LikelihoodLearner):
    """Two classes under the complementary log-log link."""

    estimator = "GLM"
    link = "cloglog"

    def loss_for(self, training: Training) -> Loss:
        return CloglogLoss()


@dataclass(frozen=True, kw_only=True)
class GlmLearner(Roles, TermLearner):
    """The options of ``glm``."""

    estimator = "GLM"

    formula: str
    link: str = "logit"
    firth: bool = False
    cov: str | None = None
    interval: str | None = None
    max_iter: int | None = None

    def __post_init__(self) -> None:
        if self.link in ("log", "identity"):
            raise InputError(
                f"There is no {self.link} link. Fit the logit, whose marginal_effects are risk differences, "
                "or with " + option("scale", "ratio") + " risk ratios."
            )
        require_choice("link", self.link, ("logit", "probit", "cloglog"))
        require_choice("interval", self.interval, ("wald", "profile", None))
        require_flag("firth", self.firth)
        if self.cov is not None and covariance_name(self.cov) == "model":
            object.__setattr__(self, "cov", None)
        if not (
            self.baseline is None
            or (isinstance(self.baseline, Mapping) and all(isinstance(k, str) for k in self.baseline))
        ):
            raise InputError(
                option("baseline") + " must be a dict from a column's name to its reference level."
            )
        if self.order is not None:
            if isinstance(self.order, str) or np.ndim(np.array(self.order, object)) != 1:
                raise InputError(
                    option("order") + " must list the outcome's classes, from lowest to highest."
                )
            object.__setattr__(self, "order", np.array(self.order, object).tolist())
        self.columns  # noqa: B018
        for first, second, reason in _CLASHES:
            if all(getattr(self, name) not in (None, False) for name in (first, second)):
                raise InputError(f"{reason}. Give " + option(first) + " or " + option(second) + ", not both.")
        if (self.firth or self.matched is not None) and self.link != "logit":
            subject = "Firth's fit" if self.firth else "The conditional likelihood"
            raise InputError(f"{subject} is for the logit. Leave out " + option("link", self.link) + ".")

    @classmethod
    def of(cls, model: Model) -> "GlmLearner":
        """The one that fitted this model."""
        return cls(**settings_from_json(model.settings))

    @property
    def needs(self) -> Needs:
        return Needs(rows_in_memory="A formula needs all rows in memory.", finite_cells=False)

    def settings(self) -> dict[str, Any]:
        unused = {field.name for field in fields(Learner)} - {"categorical"}
        return {name: value for name, value in super().settings().items() if name not in unused}

    def outcome(self, study: Study) -> TermLearner:
        """The learner for this kind of outcome."""
        shared: dict[str, Any] = {
            "C": math.inf,
            "fit_intercept": study.formula.has_intercept,
            "max_iter": self.max_iter,
            "tol": None if self.firth else _TOLERANCE,
        }
        if self.matched is not None:
            if len(study.classes) > 2:
                raise InputError(
                    "Matched sets have cases and controls, but the outcome has the classes "
                    f"{listing(study.classes.tolist())}. Compare one with the rest, as in I(outcome == 'a')."
                )
            return MatchedLearner(max_iter=self.max_iter)
        if len(study.classes) > 2 and self.order is not None:
            return OrdinalLearner(link=cast(Link, self.link), max_iter=self.max_iter)
        if len(study.classes) > 2 and study.encoding.offset is not None:
            raise InputError(
                f"The offset {study.encoding.offset!r} is added to one score, and each of "
                f"{len(study.classes):,} unordered classes has its own. Leave it out, or give their "
                + option("order")
                + ".",
                kind="offset",
            )
        if len(study.classes) > 2 and self.link != "logit":
            raise InputError(
                f"The outcome has the classes {listing(study.classes.tolist())}, and "
                + option("link", self.link)
                + " is for two. Leave it out for a multinomial model, or give their "
                + option("order")
                + "."
            )
        if self.link == "logit":
            return LogisticLearner(firth=self.firth, **shared)
        return (ProbitLearner if self.link == "probit" else CloglogLearner)(**shared)

    def train(self, training: Training, start: LinearScorer | None = None) -> Estimate:
        assert isinstance(training, Study)
        return self.outcome(training).train(training, start)

    def design(self, study: Study) -> Design:
        """How the rows were drawn, and so which standard errors they get."""
        has_trials, weights = study.formula.trials is not None, study.observed.weights
        if weights is None and not (self.cov or self.cluster or self.strata):
            return MODEL_BASED
        # The rows that were left out are still part of a survey's design.
        is_unplaced, _ = find_gaps(study.cases.whole.frame, columns=self.columns.keys() - {self.trials})
        drawn = np.flatnonzero(~is_unplaced)
        kept, spread = drawn.searchsorted(study.cases.kept), np.zeros(len(drawn))
        spread[kept] = 1.0 if weights is None else weights
        design = Design.of(
            self.cov or "model",
            rows=len(drawn),
            weights=spread,
            clusters={name: study.groups(name, drawn) for name in self.named("cluster")},
            strata=None if self.strata is None else study.groups(self.strata, drawn),
            sampling=self.sampling_weights is not None,
            units=drawn if has_trials else None,
        ).take(kept[study.observed.observations])
        if self.firth and not design.is_counted:
            raise InputError(
                f"Firth's fit takes weights that count rows, and {self.weights!r} is not all whole numbers. "
                "Leave out " + option("firth") + " or " + option("weights") + "."
            )
        if has_trials:  # as in R, each row of trials is one observation
            design = replace(design, observations=float(spread.sum()) if design.is_counted else len(kept))
        if has_trials and weights is not None and design.errors.interval == "sandwich":
            raise InputError(
                "Sandwich errors of trials take each row as one observation. Repeat the rows, and leave out "
                + option("weights")
                + "."
            )
        return design


def fit_glm(learner: GlmLearner, data: Any) -> Model:
    """Fit to a frame, a dict of columns, or a file."""
    if isinstance(data, str | os.PathLike):
        return fit_file(learner, data)[0]
    with serial_blas():
        return fit_study(learner, read_study(Syntax.of(learner.formula), data, learner))


def fit_file(
    learner: GlmLearner, path: str | os.PathLike[str], options: "ReadOptions | None" = None
) -> "tuple[Model, Study, Table]":
    """The model of a file, its complete rows, and all that were read."""
    from separatrix.training.study_file import StudyFile

    syntax = Syntax.of(learner.formula)
    file = StudyFile.of(path, syntax, learner, options)
    with file.placing(), serial_blas():
        study = read_study(syntax, file.X, learner)
        return file.recorded(fit_study(learner, study)), study, file.table


def fit_study(learner: GlmLearner, study: Study) -> Model:
    """The model with the errors and intervals that were asked for, and its record of the rows."""
    design, formula = learner.design(study), study.formula
    model = fit(learner, study)
    outcome, sample, weights = learner.outcome(study), study.observed.sample, study.observed.weights
    if model.inference is not None:  # neither trials nor merged rows are weights of the user's
        is_weighted = weights is not None and bool((weights != 1).any())
        model = replace(model, inference=replace(model.inference, weighted=is_weighted))
    rows = study if design.errors.cov == "model" else study.apart
    model = (outcome.with_errors if isinstance(outcome, JointLearner) else with_errors)(model, rows, design)
    model = _with_intervals(model, study, learner.interval)
    if isinstance(outcome, MatchedLearner):
        sample = replace(sample, sets=Sets.of(study).summary)
    weight = None if are_shares(formula, learner.weights) else learner.weights or learner.sampling_weights
    source = Source(
        formula.response.column if isinstance(formula.response, Name) else formula.outcome, weight
    )
    left_out = study.cases.left_out or None
    return replace(model, rows=len(study.cases.kept), left_out=left_out, sample=sample, source=source)


def _with_intervals(model: Model, study: Study, interval: str | None) -> Model:
    assert model.inference is not None
    if interval == "wald":
        fits = tuple(replace(part, profiled=None) for part in model.inference.fits)
        return replace(model, inference=replace(model.inference, fits=fits))
    return _profiled(model, study, LEVELS) if interval == "profile" else model


def _profiled(model: Model, study: Study, levels: tuple[float, ...]) -> Model:
    outcome = GlmLearner.of(model).outcome(study)
    return (outcome.with_profile if isinstance(outcome, JointLearner) else with_profile)(model, study, levels)


def reprofiled(model: Model, study: Study, level: float) -> Model:
    """With its profile intervals at this level, if it was fitted to have any."""
    interval = model.settings.get("interval") or ("profile" if model.settings.get("firth") else "wald")
    return _profiled(model, study, (level,)) if interval == "profile" else model


def inflation(model: Model, study: Study) -> ResultTable:
    """The table of ``GLM.vif``."""
    if len(model.classes) == 2 and model.has_class_scores:
        return variance_inflation(model, binomial_root(model, study.apart))
    inference = model.inference
    if inference is None or inference.cov != "model":
        with warnings.catch_warnings(action="ignore"):  # the fit has given them already
            inference = GlmLearner.of(model).train(study).inference
    assert inference is not None
    if (root := inference.fits[0].root) is None:
        raise InputError("Variance inflation needs the covariance, but " + inference.fits[0].absent + ".")
    return variance_inflation(model, root)


def drop_each(model: Model, study: Study) -> Tests:
    """The tests of ``GLM.drop1``."""
    learner = GlmLearner.of(model)
    return drop1(
        model, study, lambda smaller: ((estimate := learner.train(smaller)).result, estimate.inference)
    )
