"""Logistic, softmax and probit regression: they check that an answer exists, and state its uncertainty."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from separatrix.blocks import DenseBlock
from separatrix.core.checks import require_choice, require_flag, require_fraction
from separatrix.core.errors import InputError, SeparationWarning, warn
from separatrix.core.messages import Message, Option, option
from separatrix.core.result import Status
from separatrix.core.spelling import listing
from separatrix.datasets import Chunk, Weighting
from separatrix.encoding.by_term import column_groups
from separatrix.inference.covariance import (
    covariance_later,
    design_of_weights,
    is_affordable,
    is_cheap,
    is_weighted,
    known_hessian,
    too_large,
    trimmed,
    with_covariance,
)
from separatrix.inference.design import MODEL_BASED
from separatrix.learners.base import AUTO_SOLVER, FINITE_C, Estimate
from separatrix.learners.multiclass import subject
from separatrix.learners.shaped import ShapedLearner
from separatrix.learners.smooth import SmoothLearner
from separatrix.model.inference import Inference, Likelihood, Method
from separatrix.model.scorers import LinearScorer
from separatrix.optimize.losses.base import Loss, cross_entropy
from separatrix.optimize.newton.loop import Solution, Stopping
from separatrix.optimize.newton.plan import minimise
from separatrix.optimize.objective import Objective
from separatrix.optimize.penalty import Penalty
from separatrix.separation.diagnosis import CheckedFit, diagnose, fit_past_sparse_levels
from separatrix.separation.unpenalised import diagnose_unpenalised
from separatrix.training.problem import Training


@dataclass(frozen=True, kw_only=True)
class LikelihoodLearner(SmoothLearner, ShapedLearner):
    """The base of logistic, softmax and probit regression."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.bounds is not None and self.is_first_order:
            raise InputError(
                self._solver + " cannot keep within " + option("bounds") + ". Use " + AUTO_SOLVER + "."
            )

    def objective(self, training: Training) -> Objective:
        return self.shaped(super().objective(training), training.encoding)

    def train(self, training: Training, start: LinearScorer | None = None) -> Estimate:
        objective = self.objective(training)
        C, l1_ratio = self.strength
        method: Method = "likelihood" if math.isinf(C) else "lasso" if l1_ratio else "ridge"
        checked = None
        if training.encoding.formula is not None:
            checked = fit_past_sparse_levels(
                objective, training.encoding, self.link, self.stopping(objective)
            )
        if checked is None:
            solution = self.solve(training, objective, self.start_from(start, objective))
            if not objective.may_run_away:
                return self.conclude(training, objective, solution, method)
            checked = self.diagnose(training, objective, solution)
        if checked.notice:
            warn(checked.notice)
        if checked.warning:
            warn(subject(training) + checked.warning, SeparationWarning)
        return self.conclude(
            training,
            objective,
            checked.solution,
            method,
            aliased=np.flatnonzero(checked.aliased) if method == "likelihood" else None,
            held=np.flatnonzero(checked.held.ravel("F")) if method == "likelihood" else None,
            directions=checked.directions if len(checked.directions) else None,
            unsigned=checked.unsigned if len(checked.unsigned) else None,
            is_undetermined=checked.kind == "undetermined",
        )

    def diagnose(self, training: Training, objective: Objective, solution: Solution) -> CheckedFit:
        """Prove whether the optimum exists. Where the user chose the steps, none is added."""
        resume = None if self.is_first_order else partial(self._resumed, training, objective)
        if not objective.penalty.is_zero:
            return diagnose_unpenalised(objective, solution, training.encoding, resume)
        return diagnose(objective, solution, training.encoding, link=self.link, resume=resume)

    def _resumed(self, training: Training, objective: Objective, stopped: Solution) -> Solution:
        """Go on past a false alarm of separation, such as one extreme cell raises."""
        stopping = self.stopping(objective)
        left = max(stopping.max_iter - stopped.result.iterations, 1)
        solution = self.solve(
            training, objective, stopped.theta, replace(stopping, stop_on_runaway=False, max_iter=left)
        )
        history = stopped.result.history[:-1] + solution.result.history
        rest, whole = Option("max_iter", left), Option("max_iter", stopping.max_iter)
        message = Message(solution.result.message).reworded(lambda fact: whole if fact == rest else fact)
        return solution._replace(result=replace(solution.result, history=history, message=message))

    def conclude(
        self, training: Training, objective: Objective, solution: Solution, method: Method, **findings: object
    ) -> Estimate:
        """The estimate of a finished fit. ``findings`` are fields of its ``Likelihood``."""
        theta, result = solution.theta, solution.result
        scorer = self.scorer(objective, theta)
        if result.objective is None or method == "firth" or self.is_first_order:
            value = objective.evaluate(theta).value
        else:
            value = result.objective / objective.unit
        fit = Likelihood(
            objective.penalty.value(theta) - value,
            -_null_loss(objective),
            scorer.bias.copy(),
            absent=_obstacle(training, objective, solution, method),
            **findings,  # type: ignore[arg-type]
        )
        is_dear = not fit.absent and method == "ridge" and not is_cheap(objective)
        design = MODEL_BASED if fit.absent or is_dear else design_of_weights(objective)
        if method == "firth" and design.errors.cov != "model":
            fit = replace(fit, absent="Firth's likelihood would count class or sampling weights as evidence")
        if not fit.absent and (is_dear or not is_affordable(objective, design)):
            absent = "their covariance would have slowed the fit or swollen the model"
            fit = replace(fit, absent=absent, recoverable=True)
        may_wait = not (fit.absent or objective.may_run_away) and design.errors.cov == "model"
        if may_wait and training.held is not None:
            fit = covariance_later(fit, objective, theta, training.held)
        elif not fit.absent:
            hessian = None if objective.may_run_away else known_hessian(solution)
            fit = trimmed(with_covariance(fit, objective, theta, design, hessian), objective.centre)
        census = training.census
        inference = Inference(
            method,
            objective.intercept,
            weight=float(census.class_weights.sum()),
            weighted=is_weighted(census),
            fits=(fit,),
            C=self.strength[0],
            standardize=bool(self.standardize),
            errors=design.errors,
            sampling=not design.is_counted,
            class_weighted=census.weighting is Weighting.CLASS,
        )
        return Estimate(scorer, result, inference)


def _null_loss(objective: Objective) -> float:
    """The least loss without any term. An offset stays in, so then the intercept must be fitted."""
    census = objective.census
    if objective.penalty.bounds is not None:
        objective = replace(objective, penalty=Penalty(objective.penalty.l2))
    if census.typical_offset is None or not objective.intercept:
        return objective.null_value()
    census = replace(census, width=1, entries=census.rows, gram_cost=float(census.rows))
    alone = Objective.over(objective.rows.remake(_with_ones), census, objective.loss, centre=None)
    start = objective.null_parameters()[-1:]
    return minimise(alone, Stopping(1e-12, 100), start=start, keep_start=True).result.objective or 0.0


def _with_ones(chunk: Chunk) -> Chunk:
    return replace(chunk, X=DenseBlock(np.ones((len(chunk), 1))))


def _obstacle(training: Training, objective: Objective, solution: Solution, method: Method) -> str:
    """Why the fit can have no covariance, or ""."""
    if method == "lasso":
        return "an L1 penalty selects terms, and intervals that ignore the selection would mislead"
    if solution.result.status not in (Status.CONVERGED, Status.SEPARATED):
        return "the fit did not converge"
    if objective.penalty.bounds is not None and (held := objective.penalty.at_bound(solution.theta)).any():
        names = listing([training.encoding.terms[j].name for j in np.flatnonzero(held.any(axis=1))])
        return f"the fit is held at a bound of {names}, where estimates do not vary as intervals assume"
    if solution.result.status is Status.SEPARATED and not objective.penalty.is_zero:
        return "terms that have no penalty separate the classes"
    if solution.result.status is Status.SEPARATED and not solution.result.solver.startswith("newton"):
        return "this solver stops short of the limiting values, which " + AUTO_SOLVER + " reaches"
    return too_large(objective)


@dataclass(frozen=True, kw_only=True)
class LogisticLearner(LikelihoodLearner):
    """The options of ``LogisticRegression``."""

    estimator = "LogisticRegression"
    link = "logit"

    l1_ratio: float | None = 0.0
    penalty: str | None = "auto"
    grouped: bool = False
    firth: bool = False

    def __post_init__(self) -> None:
        require_fraction("l1_ratio", self.l1_ratio or 0.0)
        require_choice("penalty", self.penalty, ("auto", "l2", "l1", "elasticnet", None))
        require_flag("firth", self.firth)
        if self.penalty == "elasticnet" and self.l1_ratio is None:
            raise InputError(
                option("penalty", "elasticnet") + " needs " + option("l1_ratio") + ". Give 0 to 1."
            )
        require_flag("grouped", self.grouped)
        if self.firth and self.bounds is not None:
            raise InputError(
                "Firth's fit cannot keep within " + option("bounds") + ". Use " + FINITE_C + " instead."
            )
        if self.l1_ratio and self.penalty in ("l1", "l2") and self.l1_ratio != (self.penalty == "l1"):
            raise InputError(
                option("penalty", self.penalty)
                + " contradicts "
                + option("l1_ratio", float(self.l1_ratio))
                + ". Give only "
                + option("l1_ratio")
                + "."
            )
        super().__post_init__()
        if self.firth and self.is_first_order:
            raise InputError(self._solver + " cannot do Firth's fit. Use " + AUTO_SOLVER + ".")

    @property
    def strength(self) -> tuple[float, float]:
        if self.penalty is None or self.firth:
            return math.inf, 0.0
        return float(self.C), 1.0 if self.penalty == "l1" else float(self.l1_ratio or 0.0)

    @property
    def reference_levels(self) -> str:
        is_lasso = self.strength[1] and math.isfinite(self.strength[0])
        return "two-level" if is_lasso and self.fit_intercept else super().reference_levels

    def objective(self, training: Training) -> Objective:
        objective = super().objective(training)
        is_grouped = self.grouped and self.strength[1]
        return objective.grouped(column_groups(training.encoding)) if is_grouped else objective

    def loss_for(self, training: Training) -> Loss:
        return cross_entropy(training.census.classes, training.compiled)

    @property
    def is_binary(self) -> bool:
        return False

    def _refusal_of_streams(self) -> str:
        if self.firth:
            return "Firth's fit needs all rows in memory. Use " + FINITE_C + " instead."
        if self.strength[1] and math.isfinite(self.strength[0]):
            return "An L1 penalty needs all rows in memory. Use " + option("l1_ratio", 0) + " instead."
        return super()._refusal_of_streams()

    def train(self, training: Training, start: LinearScorer | None = None) -> Estimate:
        if self.grouped and not (self.strength[1] and math.isfinite(self.strength[0])):
            warn(
                option("grouped", True)
                + " shapes the lasso, which this fit lacks. Add "
                + option("l1_ratio", 1)
                + "."
            )
        if self.penalty == "elasticnet" and not self.l1_ratio:
            warn(
                option("penalty", "elasticnet")
                + " has no lasso in it at the default "
                + option("l1_ratio", 0.0)
                + ", so this is ridge regression. Give a mix such as "
                + option("l1_ratio", 0.5)
                + ".",
                kind="plain-ridge",
            )
        if not self.firth:
            return super().train(training, start)
        from separatrix.learners.firth import fit_firth

        training.require_finite()
        objective = self.objective(training)
        solution, findings = fit_firth(training, objective, self.stopping(objective), self.tol)
        return self.conclude(training, objective, solution, "firth", **findings)


@dataclass(frozen=True, kw_only=True)
class ProbitLearner(LikelihoodLearner):
    """The options of ``ProbitRegression``."""

    estimator = "ProbitRegression"
    link = "probit"

    def loss_for(self, training: Training) -> Loss:
        from separatrix.optimize.losses.probit import ProbitLoss  # scipy.special is slow to load

        return ProbitLoss(training.compiled)
