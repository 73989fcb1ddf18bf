"""Models that minimise a differentiable loss plus a penalty."""

import sys
from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from separatrix import progress
from separatrix.arrays import Floats
from separatrix.errors import InputError
from separatrix.learners.base import Learner
from separatrix.learners.checks import require_choice, require_count, require_flag, require_positive
from separatrix.learners.training import Training
from separatrix.model.model import Model
from separatrix.model.scorers import LinearScorer, Link
from separatrix.optimize.losses import Loss
from separatrix.optimize.newton import Solution, Stopping
from separatrix.optimize.objective import Objective
from separatrix.optimize.plan import MOST_FACTORISED, NotFiniteError, default_tolerance, minimise
from separatrix.optimize.result import Iteration

# scikit-learn's other solvers are accepted, so that changing the import is enough.
_NEWTON_STEPS = {"auto": "auto", "newton": "auto", "newton-cholesky": "cholesky", "newton-cg": "cg"}
_NEWTON_STEPS |= dict.fromkeys(["lbfgs", "liblinear", "sag", "saga"], "auto")


@dataclass(frozen=True, kw_only=True)
class SmoothLearner(Learner):
    """Subclasses supply the loss and the link."""

    link: ClassVar[Link]
    finds_bad_cells = True

    C: float = 1.0
    tol: float | None = None
    fit_intercept: bool = True
    class_weight: Any = None
    standardize: bool = False
    solver: str = "auto"
    max_iter: int = 100
    random_state: Any = None
    warm_start: bool = False
    verbose: int = 0
    n_jobs: int | None = None

    def __post_init__(self) -> None:
        require_positive("C", self.C, infinite=True)
        if self.tol is not None and self.tol != 0:
            require_positive("tol", self.tol)
        for flag in ("fit_intercept", "standardize", "warm_start"):
            require_flag(flag, getattr(self, flag))
        require_choice("solver", self.solver, _NEWTON_STEPS)
        require_count("max_iter", self.max_iter)
        if self.n_jobs is not None:
            require_count("n_jobs", self.n_jobs, -1024)
        super().__post_init__()

    @abstractmethod
    def loss(self, training: Training) -> Loss:
        """The loss for these classes."""

    @property
    def strength(self) -> tuple[float, float]:
        """The C and l1_ratio in force."""
        return float(self.C), 0.0

    @property
    def reference_levels(self) -> str:
        if np.isfinite(self.strength[0]):
            return "none"
        return "all" if self.fit_intercept else "all-but-first"

    def unstreamable(self) -> str | None:
        return None

    def train(self, training: Training, start: Model | None = None) -> Model:
        objective = self.objective(training)
        solution = self.solve(training, objective, self.start_from(start, training, objective))
        return self.assemble(training, self.scorer(objective, solution.theta), solution.result)

    def objective(self, training: Training) -> Objective:
        """The function to minimise."""
        C, l1_ratio = self.strength
        return Objective.over(
            training.rows,
            training.census,
            self.loss(training),
            centre=training.offsets if self.fit_intercept else None,
            C=C,
            l1_ratio=l1_ratio,
            scales=training.penalty_scales() if self.standardize and np.isfinite(C) else None,
        )

    def stopping(self, objective: Objective) -> Stopping:
        """The user's stopping rule, reporting each iteration."""

        def observe(iteration: Iteration, theta: Floats) -> None:
            gap = "" if iteration.gap is None else f", gap {iteration.gap:.1e}"
            text = f"pass {iteration.passes:.0f}: objective {iteration.objective:.8g}{gap}"
            progress.report(text)
            if self.verbose:
                print(text, file=sys.stderr)

        return Stopping(
            default_tolerance(objective) if self.tol is None else self.tol, self.max_iter, observer=observe
        )

    def solve(
        self, training: Training, objective: Objective, start: Floats | None, stopping: Stopping | None = None
    ) -> Solution:
        """Run the chosen solver."""
        stopping = stopping or self.stopping(objective)
        step = _NEWTON_STEPS[self.solver]
        if step == "cholesky" and objective.size > 4 * MOST_FACTORISED:
            raise InputError(
                f"solver={self.solver!r} would factorise a Hessian of {objective.size:,} parameters "
                f"({8e-9 * objective.size**2:,.0f} GB). Use solver='auto'."
            )
        try:
            if objective.penalty.l1 is not None:
                from separatrix.optimize.proximal import proximal_newton

                return proximal_newton(objective, stopping, start=start)
            solution = minimise(objective, stopping, start=start, step=step)
        except NotFiniteError:
            training.require_finite()
            raise InputError("The objective overflows. Rescale the largest columns or weights.") from None
        if solution.result.status == "stalled":
            training.require_finite()  # a cell whose square overflows stalls the fit
        return solution

    def scorer(self, objective: Objective, theta: Floats) -> LinearScorer:
        """The linear model that θ stands for."""
        width = objective.census.width
        bias = theta[width].copy() if objective.intercept else np.zeros(theta.shape[1])
        return LinearScorer(theta[:width].T, bias, self.link, objective.centre)

    @staticmethod
    def start_from(start: Model | None, training: Training, objective: Objective) -> Floats | None:
        """θ of an earlier model, if it has the same shape."""
        if start is None or not start.scorer.fits(training.census.width, training.census.classes):
            return None
        return objective.parameters(start.linear.coefficients, start.linear.intercepts)
