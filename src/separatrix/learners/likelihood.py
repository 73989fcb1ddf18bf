"""Models that maximise a likelihood: they check that an answer exists, and state its uncertainty."""

import math
from dataclasses import dataclass, replace

import numpy as np

from separatrix.core.errors import SeparationWarning, warn
from separatrix.inference.covariance import is_cheap, too_large, trimmed, with_covariance
from separatrix.learners.one_vs_rest import joined, subject
from separatrix.learners.smooth import SmoothLearner
from separatrix.model.inference import Inference, Likelihood, Method
from separatrix.model.model import Model
from separatrix.optimize.newton.loop import Solution
from separatrix.optimize.objective import Objective
from separatrix.separation.diagnosis import checked_fit
from separatrix.training.problem import Training


@dataclass(frozen=True, kw_only=True)
class LikelihoodLearner(SmoothLearner):
    """The base of logistic, softmax and probit regression."""

    def train(self, training: Training, start: Model | None = None) -> Model:
        objective = self.objective(training)
        theta = self.start_from(start, training, objective)
        C, l1_ratio = self.strength
        if math.isfinite(C):
            solution = self.solve(training, objective, theta)
            return self.conclude(training, objective, solution, "lasso" if l1_ratio else "ridge")
        checked = checked_fit(self, training, objective, theta)
        if checked.notice:
            warn(checked.notice)
        if checked.warning:
            warn(subject(training) + checked.warning, SeparationWarning)
        return self.conclude(
            training,
            objective,
            checked.solution,
            "likelihood",
            aliased=np.flatnonzero(checked.aliased),
            held=np.flatnonzero(checked.held.ravel("F")),
            directions=checked.directions if len(checked.directions) else None,
            is_undetermined=checked.kind == "undetermined",
        )

    def join(self, models: list[Model], training: Training) -> Model:
        """One model from the fits of each class against the rest."""
        parts = [model.inference for model in models if model.inference is not None]
        return replace(joined(models, training), inference=Inference.joined(parts))

    def conclude(
        self, training: Training, objective: Objective, solution: Solution, method: Method, **findings: object
    ) -> Model:
        """The model of a finished fit. ``findings`` are fields of its ``Likelihood``."""
        theta, result = solution.theta, solution.result
        scorer = self.scorer(objective, theta)
        if result.objective is None or method == "firth" or not result.solver.startswith("newton"):
            value = objective.evaluate(theta).value
        else:
            value = result.objective / objective.unit
        fit = Likelihood(
            objective.penalty.value(theta) - value,
            -objective.null_value(),
            scorer.bias.copy(),
            absent=_obstacle(objective, solution, method),
            **findings,  # type: ignore[arg-type]
        )
        if not fit.absent and method == "ridge" and not is_cheap(objective):
            absent = "their covariance would have slowed the fit or swollen the model"
            fit = replace(fit, absent=absent, recoverable=True)
        if not fit.absent:
            fit = trimmed(with_covariance(fit, objective, theta), objective.centre)
        census = training.census
        inference = Inference(
            method,
            objective.intercept,
            weight=float(census.class_weights.sum()),
            weighted=census.lightest != 1 or bool((census.class_weights != census.class_rows).any()),
            fits=(fit,),
            C=self.strength[0],
            standardize=bool(self.standardize),
        )
        return replace(self.assemble(training, scorer, result), inference=inference)


def _obstacle(objective: Objective, solution: Solution, method: Method) -> str:
    """Why the fit can have no covariance, or ""."""
    if method == "lasso":
        return "an L1 penalty selects terms, and intervals that ignore the selection would mislead"
    if solution.result.status not in ("converged", "separated"):
        return "the fit did not converge"
    if solution.result.status == "separated" and not solution.result.solver.startswith("newton"):
        return "this solver stops short of the limiting values, which solver='auto' reaches"
    return too_large(objective)
