"""Logistic and softmax regression."""

import math
from dataclasses import dataclass, replace

import numpy as np

from separatrix.core.checks import require_choice, require_flag, require_fraction
from separatrix.core.errors import InputError, warn
from separatrix.core.spelling import listing
from separatrix.learners.likelihood import LikelihoodLearner
from separatrix.model.model import Model
from separatrix.optimize.losses.base import Loss, cross_entropy
from separatrix.training.problem import Training


@dataclass(frozen=True, kw_only=True)
class LogisticLearner(LikelihoodLearner):
    """The options of ``LogisticRegression``."""

    estimator = "LogisticRegression"
    link = "logit"

    l1_ratio: float | None = 0.0
    penalty: str | None = "auto"
    firth: bool = False

    def __post_init__(self) -> None:
        require_fraction("l1_ratio", self.l1_ratio or 0.0)
        require_choice("penalty", self.penalty, ("auto", "l2", "l1", "elasticnet", None))
        require_flag("firth", self.firth)
        if self.l1_ratio and self.penalty in ("l1", "l2") and self.l1_ratio != (self.penalty == "l1"):
            raise InputError(
                f"penalty={self.penalty!r} contradicts l1_ratio={self.l1_ratio}. Give only l1_ratio."
            )
        super().__post_init__()

    @property
    def strength(self) -> tuple[float, float]:
        if self.penalty is None or self.firth:
            return math.inf, 0.0
        return float(self.C), 1.0 if self.penalty == "l1" else float(self.l1_ratio or 0.0)

    def loss_for(self, training: Training) -> Loss:
        return cross_entropy(training.census.classes, training.compiled)

    def unstreamable(self) -> str | None:
        if self.firth:
            return "Firth's fit needs all rows in memory. Use a finite C instead."
        if self.strength[1] and math.isfinite(self.strength[0]):
            return "An L1 penalty needs all rows in memory. Use l1_ratio=0 instead."
        return super().unstreamable()

    def train(self, training: Training, start: Model | None = None) -> Model:
        return self._train_firth(training) if self.firth else super().train(training, start)

    def _train_firth(self, training: Training) -> Model:
        from separatrix.inference.firth import FirthProblem
        from separatrix.inference.firth_profile import affordable_profile
        from separatrix.learners.firth import DEFAULT_TOLERANCE, require_room, solve_firth
        from separatrix.separation.collinearity import find_aliasing

        training.whole("Firth's fit", "a finite C")
        training.require_finite()
        objective = self.objective(training)
        require_room(objective)
        aliased = np.flatnonzero(
            find_aliasing(objective.rows, training.census, objective.intercept, training.encoding).aliased
        )
        if len(aliased):
            names = listing([training.encoding.terms[term].name for term in aliased])
            warn(f"Other terms determine {names} exactly, so they were left out of Firth's fit as aliased.")
        stopping = replace(self.stopping(objective), tol=self.tol or DEFAULT_TOLERANCE)
        solution = solve_firth(objective, aliased, stopping)
        held = np.zeros(objective.shape, bool)
        held[aliased] = True
        held[:, 0] |= held.shape[1] > 1
        profile = None
        if solution.result.converged:
            profile = affordable_profile(FirthProblem.of(objective, aliased, solution.theta))
        findings = {"aliased": aliased, "held": np.flatnonzero(held.ravel("F")), "profile": profile}
        return self.conclude(training, objective, solution, "firth", **findings)
