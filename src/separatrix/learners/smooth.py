"""Models that minimise a differentiable loss plus a penalty."""

import math
import sys
from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from separatrix.core import progress
from separatrix.core.arrays import Floats
from separatrix.core.checks import (
    require_choice,
    require_count,
    require_flag,
    require_positive,
    require_random_state,
)
from separatrix.core.errors import InputError
from separatrix.core.messages import Message, either, option
from separatrix.core.result import Iteration, Status
from separatrix.learners.base import (
    AUTO_SOLVER,
    Estimate,
    Needs,
    TermLearner,
)
from separatrix.model.scorers import LinearScorer, Link
from separatrix.optimize.losses.base import Loss
from separatrix.optimize.newton.costs import MOST_FACTORISED
from separatrix.optimize.newton.loop import Solution, Stopping
from separatrix.optimize.newton.plan import NotFiniteError, default_tolerance, minimise
from separatrix.optimize.objective import Objective
from separatrix.training.checkpoint import resumed
from separatrix.training.problem import Training

# scikit-learn's other solvers are accepted, so that changing the import is enough.
_NEWTON_STEPS = {"auto": "auto", "newton": "auto", "newton-cholesky": "cholesky", "newton-cg": "cg"}
_NEWTON_STEPS |= dict.fromkeys(["lbfgs", "liblinear", "sag", "saga"], "auto")
_FIRST_ORDER = {"gd": 1e-10, "sgd": 1e-4}  # each with the least default tolerance that it can be held to
_SCORE_TOL = 3e-4  # a probability changes a quarter as much as its log-odds, at most
_MOST_TRACED = 64  # parameters, for the history to hold their path


@dataclass(frozen=True, kw_only=True)
class SmoothLearner(TermLearner):
    """Subclasses supply the loss and the link."""

    link: ClassVar[Link]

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
                wanted = Message(" or ").join(option("solver", solver) for solver in solvers)
                raise InputError(
                    self._solver + " has no " + option(name) + ". Leave it out, or use " + wanted + "."
                )
        if self.learning_rate is not None:
            require_positive("learning_rate", self.learning_rate)
        if self.batch_size is not None:
            require_count("batch_size", self.batch_size, 1)
        if not self.is_first_order:
            return
        C, l1_ratio = self.strength
        if l1_ratio and math.isfinite(C):
            raise InputError(self._solver + " cannot fit an L1 penalty. Use " + AUTO_SOLVER + ".")

        require_random_state(self.random_state)

    @property
    def _solver(self) -> Message:
        return option("solver", self.solver)

    @property
    def is_first_order(self) -> bool:
        """Whether the user chose gradient steps."""
        return self.solver in _FIRST_ORDER

    @abstractmethod
    def loss_for(self, training: Training) -> Loss:
        """The loss for these classes."""

    @property
    def strength(self) -> tuple[float, float]:
        """The C and l1_ratio in force."""
        return float(self.C), 0.0

    @property
    def scorer_link(self) -> Link:
        """The link of its model."""
        return self.link

    @property
    def cut(self) -> float:
        """The loss's score at which the class changes. It is folded into the intercept."""
        return 0.0

    @property
    def reference_levels(self) -> str:
        if np.isfinite(self.strength[0]):
            return "none"
        return "all" if self.fit_intercept else "all-but-first"

    @cached_property
    def needs(self) -> Needs:
        return Needs(
            rows_in_memory=self._refusal_of_streams(),
            two_classes=self.is_binary,
            concurrent=self.is_all_penalised and not (self.is_first_order or self.verbose),
            finite_cells=False,
            moments=self.standardize,
            class_weight=self.class_weight,
            n_jobs=self.n_jobs,
        )

    @property
    def is_all_penalised(self) -> bool:
        """Whether every term has the same, finite ``strength``."""
        return math.isfinite(self.strength[0]) and getattr(self, "penalty_factor", None) is None

    @property
    def is_binary(self) -> bool:
        """Whether the loss has only one score, however many classes there are."""
        return True

    @property
    def is_resumable(self) -> bool:
        return not self._refusal_of_streams()

    def _refusal_of_streams(self) -> str:
        if self.solver != "sgd":
            return ""
        other = either(", or partial_fit on each part", "")
        return self._solver + " shuffles all rows in memory. Use " + AUTO_SOLVER + other + "."

    def train(self, training: Training, start: LinearScorer | None = None) -> Estimate:
        objective = self.objective(training)
        solution = self.solve(training, objective, self.start_from(start, objective))
        return Estimate(self.scorer(objective, solution.theta), solution.result)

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
        max_iter = 1000 if self.is_first_order else 100
        return Stopping(
            tol if self.tol is None else self.tol,
            max_iter if self.max_iter is None else self.max_iter,
            observer=observe if self.verbose or progress.is_heard() else None,
            score_tol=self._score_tolerance(objective),
        )

    def _score_tolerance(self, objective: Objective) -> float:
        """By default, what keeps probabilities within 1e-4 where the gap alone may not."""
        census = objective.census
        is_uneven = census.lightest * census.rows < census.class_weights.sum() / 10
        is_at_risk = is_uneven or default_tolerance(objective) > 1e-8
        return _SCORE_TOL if is_at_risk and self.tol is None and self.link != "none" else math.inf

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
        if solution.result.status in (Status.STALLED, Status.DIVERGED):
            training.require_finite()  # a cell whose square overflows stops the fit
        history = solution.result.history
        if path and len(path) == len(history):
            for at, weights in zip(history, self._in_user_units(objective, np.array(path)), strict=True):
                object.__setattr__(at, "weights", weights)  # only this fit has seen them
        return solution

    def _run(
        self, training: Training, objective: Objective, start: Floats | None, stopping: Stopping
    ) -> Solution:
        if self.is_first_order:
            from separatrix.learners.first_order import solve_first_order

            steps = self.solver, self.learning_rate, self.batch_size, self.random_state
            return solve_first_order(training, objective, start, stopping, *steps)
        step = _NEWTON_STEPS[self.solver]
        if step == "cholesky" and objective.size > 4 * MOST_FACTORISED:
            raise InputError(
                self._solver + f" would factorise a Hessian of {objective.size:,} parameters "
                f"({8e-9 * objective.size**2:,.0f} GB). Use " + AUTO_SOLVER + "."
            )
        if objective.penalty.l1 is not None:
            from separatrix.optimize.lasso.screening import proximal_newton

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
        return LinearScorer(theta[:width].T, bias - self.cut, self.scorer_link, objective.centre)

    def start_from(self, start: LinearScorer | None, objective: Objective) -> Floats | None:
        """θ of an earlier linear model."""
        return (
            None if start is None else objective.parameters(start.coefficients, start.intercepts + self.cut)
        )


def _tracing(stopping: Stopping, path: list[Floats]) -> Stopping:
    def observe(iteration: Iteration, theta: Floats) -> None:
        path.append(theta.copy())
        if stopping.observer is not None:
            stopping.observer(iteration, theta)

    return replace(stopping, observer=observe)
