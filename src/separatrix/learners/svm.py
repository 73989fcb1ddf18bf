"""The linear support vector machine."""

import math
from dataclasses import dataclass, replace

from separatrix.core.arrays import Floats
from separatrix.core.checks import require_choice, require_flag
from separatrix.core.errors import InputError
from separatrix.learners.one_vs_rest import fit_each_class, joined
from separatrix.learners.smooth import SmoothLearner
from separatrix.model.model import Model
from separatrix.optimize.hinge.fit import Kind, fit_hinge
from separatrix.optimize.losses.base import Loss
from separatrix.optimize.losses.squared_hinge import SquaredHingeLoss
from separatrix.optimize.newton.loop import Solution, Stopping
from separatrix.optimize.objective import Objective
from separatrix.training.problem import Training

_MOST_DUAL_ITERATIONS = 500


@dataclass(frozen=True, kw_only=True)
class SvmLearner(SmoothLearner):
    """The options of ``LinearSVC``. ``dual`` is scikit-learn's choice of solver, and changes nothing."""

    estimator = "LinearSVC"
    link = "none"

    penalty: str = "l2"
    loss: str = "squared_hinge"
    dual: bool | str = "auto"
    multi_class: str = "ovr"

    def __post_init__(self) -> None:
        require_choice("penalty", self.penalty, ("l2", "l1"))
        require_choice("loss", self.loss, ("squared_hinge", "hinge"))
        if self.multi_class != "ovr":
            raise InputError(
                f"multi_class must be 'ovr', not {self.multi_class!r}. For one joint fit of all the classes, "
                "use LogisticRegression."
            )
        if self.dual != "auto":
            require_flag("dual", self.dual)
        super().__post_init__()
        if self._has_corner and self.penalty == "l1":
            raise InputError("penalty='l1' needs loss='squared_hinge' and a finite C. Use penalty='l2'.")
        if self._has_corner and self.solver != "auto":
            raise InputError(
                f"solver={self.solver!r} needs loss='squared_hinge' and a finite C. Use solver='auto'."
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

    def unstreamable(self) -> str | None:
        if self._has_corner:
            return (
                "LinearSVC with loss='hinge' or C=inf needs all rows in memory. "
                "Use loss='squared_hinge' with a finite C instead."
            )
        return super().unstreamable()

    def train(self, training: Training, start: Model | None = None) -> Model:
        if len(training.classes) > 2:
            return joined(fit_each_class(self.train, training, start), training)
        return super().train(training, start)

    def solve(
        self, training: Training, objective: Objective, start: Floats | None, stopping: Stopping | None = None
    ) -> Solution:
        stopping = stopping or self.stopping(objective)
        if self._has_corner:
            training.whole("LinearSVC with loss='hinge' or C=inf", "loss='squared_hinge' with a finite C")
            training.require_finite()
            return self._solve_dual(training, objective, stopping, "hard" if math.isinf(self.C) else "hinge")
        solution = super().solve(training, objective, start, stopping)
        is_free = self.solver == "auto" and self.penalty == "l2" and self.max_iter is None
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
                f"C=inf asks for a hard margin, but no boundary was found with every {first!r} row on one "
                f"side and every {second!r} row on the other. Use a finite C; separability(X, y) shows why."
            )
        return solution
