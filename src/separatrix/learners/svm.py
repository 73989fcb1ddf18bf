"""The linear support vector machine."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from separatrix.core.arrays import Floats
from separatrix.core.checks import require_choice, require_flag
from separatrix.core.errors import InputError
from separatrix.core.messages import option
from separatrix.datasets import Census, Chunk
from separatrix.learners.base import (
    FINITE_C,
    LOGISTIC,
    SEPARABILITY,
    Estimate,
)
from separatrix.learners.smooth import SmoothLearner
from separatrix.model.scorers import LinearScorer
from separatrix.optimize.hinge.fit import Kind, fit_by_descent, fit_hinge
from separatrix.optimize.losses.base import Loss, SquaredHingeLoss
from separatrix.optimize.newton.loop import Solution, Stopping
from separatrix.optimize.objective import Objective
from separatrix.training.problem import Training

_MOST_DUAL_ITERATIONS = 500
_SQUARED = option("loss", "squared_hinge")
_HARD = option("C", math.inf)


@dataclass(frozen=True, kw_only=True)
class SvmLearner(SmoothLearner):
    """The options of ``LinearSVC``. ``dual`` is scikit-learn's choice of solver, and changes nothing."""

    estimator = "LinearSVC"
    link = "none"
    has_probabilities = False

    penalty: str = "l2"
    loss: str = "squared_hinge"
    dual: bool | str = "auto"
    multi_class: str = "ovr"

    def __post_init__(self) -> None:
        require_choice("penalty", self.penalty, ("l2", "l1"))
        require_choice("loss", self.loss, ("squared_hinge", "hinge"))
        if self.multi_class != "ovr":
            raise InputError(
                option("multi_class")
                + f" must be 'ovr', not {self.multi_class!r}. For one joint fit of all the "
                "classes, use " + LOGISTIC + "."
            )
        if self.dual != "auto":
            require_flag("dual", self.dual)
        super().__post_init__()
        for name, usual in (("penalty", "l2"), ("solver", "auto")):
            if self._has_corner and (given := getattr(self, name)) != usual:
                raise InputError(
                    option(name, given)
                    + " needs "
                    + _SQUARED
                    + " and "
                    + FINITE_C
                    + ". Use "
                    + option(name, usual)
                    + "."
                )

    @property
    def _has_corner(self) -> bool:
        """Whether the objective has no gradient for Newton's method to follow."""
        return self.loss == "hinge" or math.isinf(self.C)

    @property
    def strength(self) -> tuple[float, float]:
        # A hard margin keeps the penalty, which is then the whole objective.
        return 1.0 if math.isinf(self.C) else float(self.C), float(self.penalty == "l1")

    def loss_for(self, training: Training) -> Loss:
        return SquaredHingeLoss(training.compiled)

    def train(self, training: Training, start: LinearScorer | None = None) -> Estimate:
        if self.class_weight is not None and training.positive is not None:
            # As in LIBLINEAR, a class's weight counts only in its own fit, and the rest have none.
            rows = training.rows.remake(_weighing_one_class)
            training = replace(training, rows=rows, census=rows.reduce(partial(Census.of, classes=2)))
        return super().train(training, start)

    def _refusal_of_streams(self) -> str:
        if not self._has_corner:
            return super()._refusal_of_streams()
        problem = "LinearSVC with " + option("loss", "hinge") + " or " + _HARD + " needs all rows in memory. "
        return problem + "Use " + _SQUARED + " with " + FINITE_C + " instead."

    def solve(
        self, training: Training, objective: Objective, start: Floats | None, stopping: Stopping | None = None
    ) -> Solution:
        stopping = stopping or self.stopping(objective)
        if self._has_corner:
            training.require_finite()
            return self._solve_dual(training, objective, stopping, "hard" if math.isinf(self.C) else "hinge")
        is_free = self.solver == "auto" and self.penalty == "l2" and self.max_iter is None
        if is_free and start is None and (solution := fit_by_descent(objective, stopping)):
            return solution
        solution = super().solve(training, objective, start, stopping)
        if solution.result.converged or not is_free or training.rows.in_memory() is None:
            return solution
        # Close to a hard margin, Newton's method finds the support rows only one at a time.
        second = self._solve_dual(training, objective, stopping, "squared_hinge")
        return second if second.result.converged else solution

    def _solve_dual(
        self, training: Training, objective: Objective, stopping: Stopping, kind: Kind
    ) -> Solution:
        if self.max_iter is None:
            stopping = replace(stopping, max_iter=_MOST_DUAL_ITERATIONS)
        solution = fit_hinge(objective, stopping, kind, tol=self.tol, compiled=training.compiled)
        if solution is None:
            first, second = training.classes.tolist()
            raise InputError(
                _HARD + f" asks for a hard margin, but no boundary was found with every {first!r} row on one "
                f"side and every {second!r} row on the other. Use "
                + FINITE_C
                + "; "
                + SEPARABILITY
                + " shows why."
            )
        return solution


def _weighing_one_class(chunk: Chunk) -> Chunk:
    return chunk.responding(
        weights=np.where(chunk.labels == 1, chunk.row_weights, chunk.response.own_weights)
    )
