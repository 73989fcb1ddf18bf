"""Models that minimise a differentiable loss plus a penalty."""

import math
import sys
from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from separatrix.core import progress
from separatrix.core.arrays import Floats
from separatrix.core.checks import require_choice, require_count, require_flag, require_positive
from separatrix.core.errors import InputError
from separatrix.core.result import Iteration
from separatrix.learners.base import Learner
from separatrix.model.model import Model
from separatrix.model.scorers import LinearScorer, Link
from separatrix.optimize.losses.base import Loss
from separatrix.optimize.newton.loop import Solution, Stopping
from separatrix.optimize.newton.plan import MOST_FACTORISED, NotFiniteError, default_tolerance, minimise
from separatrix.optimize.objective import Objective
from separatrix.training.checkpoint import resumed
from separatrix.training.problem import Training

# scikit-learn's other solvers are accepted, so that changing the import is enough.
_NEWTON_STEPS = {"auto": "auto", "newton": "auto", "newton-cholesky": "cholesky", "newton-cg": "cg"}
_NEWTON_STEPS |= dict.fromkeys(["lbfgs", "liblinear", "sag", "saga"], "auto")
_FIRST_ORDER = {"gd": 1e-10, "sgd": 1e-4}  # each with the least default tolerance that it can be held to
_MOST_TRACED = 64  # parameters, for the history to hold their path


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
    learning_rate: float | None = None
    batch_size: int | None = None
    max_iter: int | None = None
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
        require_choice("solver", self.solver, [*_FIRST_ORDER, *_NEWTON_STEPS])
        self._check_solver_options()
        if self.max_iter is not None:
            require_count("max_iter", self.max_iter)
        if self.n_jobs is not None:
            require_count("n_jobs", self.n_jobs, -1024)
        super().__post_init__()

    def _check_solver_options(self) -> None:
        for name, solvers in (("learning_rate", ("gd", "sgd")), ("batch_size", ("sgd",))):
            if getattr(self, name) is not None and self.solver not in solvers:
                wanted = " or ".join(f"solver={solver!r}" for solver in solvers)
                raise InputError(f"solver={self.solver!r} has no {name}. Leave it out, or use {wanted}.")
        if self.learning_rate is not None:
            require_positive("learning_rate", self.learning_rate)
        if self.batch_size is not None:
            require_count("batch_size", self.batch_size, 1)
        if self.solver not in _FIRST_ORDER:
            return
        C, l1_ratio = self.strength
        if l1_ratio and math.isfinite(C):
            raise InputError(f"solver={self.solver!r} cannot fit an L1 penalty. Use solver='auto'.")
        if getattr(self, "firth", False):
            raise InputError(f"solver={self.solver!r} cannot do Firth's fit. Use solver='auto'.")
        if not isinstance(self.random_state, np.random.RandomState | np.random.Generator | None):
            require_count("random_state", self.random_state)

    @abstractmethod
    def loss_for(self, training: Training) -> Loss:
        """The loss for these classes."""

    @property
    def strength(self) -> tuple[float, float]:
        """The C and l1_ratio in force."""
        return float(self.C), 0.0

    @property
    def cut(self) -> float:
        """The loss's score at which the class changes. It is folded into the intercept."""
        return 0.0

    @property
    def reference_levels(self) -> str:
        if np.isfinite(self.strength[0]):
            return "none"
        return "all" if self.fit_intercept else "all-but-first"

    def unstreamable(self) -> str | None:
        if self.solver == "sgd":
            return "solver='sgd' shuffles all rows in memory. Use solver='auto', or partial_fit on each part."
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
            self.loss_for(training),
            centre=training.centre if self.fit_intercept else None,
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

        tol = max(default_tolerance(objective), _FIRST_ORDER.get(self.solver, 0.0))
        max_iter = 1000 if self.solver in _FIRST_ORDER else 100
        return Stopping(
            tol if self.tol is None else self.tol,
            max_iter if self.max_iter is None else self.max_iter,
            observer=observe,
        )

    def solve(
        self, training: Training, objective: Objective, start: Floats | None, stopping: Stopping | None = None
    ) -> Solution:
        """Run the chosen solver. On small problems the history also gets the path of the weights."""
        start, stopping = resumed(objective, start, stopping or self.stopping(objective))
        path: list[Floats] = []
        if objective.size <= _MOST_TRACED:
            stopping = _tracing(stopping, path)
        try:
            solution = self._run(training, objective, start, stopping)
        except NotFiniteError:
            training.require_finite()
            raise InputError("The objective overflows. Rescale the largest columns or weights.") from None
        if solution.result.status in ("stalled", "diverged"):
            training.require_finite()  # a cell whose square overflows stops the fit
        history = solution.result.history
        if not path or len(path) != len(history):
            return solution
        steps = zip(history, self._in_user_units(objective, np.array(path)), strict=True)
        history = tuple(replace(entry, weights=weights) for entry, weights in steps)
        return solution._replace(result=replace(solution.result, history=history))

    def _run(
        self, training: Training, objective: Objective, start: Floats | None, stopping: Stopping
    ) -> Solution:
        if self.solver in _FIRST_ORDER:
            from separatrix.learners.first_order import solve_first_order

            return solve_first_order(self, training, objective, start, stopping)
        step = _NEWTON_STEPS[self.solver]
        if step == "cholesky" and objective.size > 4 * MOST_FACTORISED:
            raise InputError(
                f"solver={self.solver!r} would factorise a Hessian of {objective.size:,} parameters "
                f"({8e-9 * objective.size**2:,.0f} GB). Use solver='auto'."
            )
        if objective.penalty.l1 is not None:
            from separatrix.optimize.lasso.proximal import proximal_newton

            return proximal_newton(objective, stopping, start=start)
        # A warm start may come from quite other data, so it is dropped if it is worse than none.
        return minimise(objective, stopping, start=start, step=step, keep_start=not self.warm_start)

    def _in_user_units(self, objective: Objective, path: Floats) -> Floats:
        """Each θ as rows of (intercept, coefficients)."""
        width = objective.census.width
        coefficients = path[:, :width].transpose(0, 2, 1)
        intercepts = path[:, width:].sum(axis=1) - coefficients @ objective.centre - self.cut
        return np.concatenate([intercepts[:, :, None], coefficients], axis=2)

    def scorer(self, objective: Objective, theta: Floats) -> LinearScorer:
        """The linear model that θ stands for."""
        width = objective.census.width
        bias = theta[width].copy() if objective.intercept else np.zeros(theta.shape[1])
        return LinearScorer(theta[:width].T, bias - self.cut, self.link, objective.centre)

    def start_from(self, start: Model | None, training: Training, objective: Objective) -> Floats | None:
        """θ of an earlier model, if it has the same shape."""
        if start is None or not start.scorer.fits(training.census.width, training.census.classes):
            return None
        return objective.parameters(start.linear.coefficients, start.linear.intercepts + self.cut)


def _tracing(stopping: Stopping, path: list[Floats]) -> Stopping:
    def observe(iteration: Iteration, theta: Floats) -> None:
        path.append(theta.copy())
        if stopping.observer is not None:
            stopping.observer(iteration, theta)

    return replace(stopping, observer=observe)
