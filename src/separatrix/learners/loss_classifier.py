"""Training with any differentiable loss, after checking one that is the user's own."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from separatrix import losses
from separatrix.core.arrays import Bools, Floats
from separatrix.core.errors import InputError, SeparationWarning, warn
from separatrix.core.messages import option
from separatrix.core.result import FitResult, Status
from separatrix.core.spelling import listing
from separatrix.learners.base import (
    AUTO_SOLVER,
    FINITE_C,
    Estimate,
    OffsetLearner,
)
from separatrix.learners.multiclass import subject
from separatrix.learners.smooth import SmoothLearner
from separatrix.model.scorers import LinearScorer, Link
from separatrix.optimize.losses.base import FormulaLoss, Loss, SquaredHingeLoss, cross_entropy
from separatrix.optimize.losses.probit import ProbitLoss
from separatrix.optimize.newton.loop import Solution, Stopping
from separatrix.optimize.objective import Objective
from separatrix.training.problem import Training

_BUILT_IN: dict[str, losses.Loss] = {name: getattr(losses, name) for name in losses.__all__ if name != "Loss"}
_LINKS: dict[str, Link] = {"cross_entropy": "logit", "softmax_cross_entropy": "logit", "probit": "probit"}
_REFUSED = {
    "zero_one": "is flat almost everywhere, so it has no gradient to follow. Use ZeroOneClassifier.",
    "hinge": "has a corner. Use LinearSVC("
    + option("loss", "hinge")
    + "), or "
    + option("loss", "squared_hinge")
    + ".",
    "perceptron": "has a corner, and is least at w = 0. Use Perceptron.",
    "custom": "stands for code, which a model file cannot hold. Pass it again with set_params("
    + option("loss")
    + "=...).",
}
_NOTHING = 1e-24
_LOCAL = "The loss is not convex, so this is a local minimum: another start may find a lower one."
_PLATEAU = (
    "The fit is stuck where the loss is flat: a row whose score is far out gives no gradient, even if it is "
    "wrong. Start nearer zero, use a smaller, finite "
    + option("C")
    + ", or use "
    + option("loss", "cross_entropy")
    + "."
)
_SCORES = np.linspace(-12, 12, 2401) + np.pi / 1000  # off the round numbers, where pieces usually meet
_STEP = 1e-6


def name_of(loss: Any) -> str:
    """The name of a built-in loss, however it was given; else "custom"."""
    if isinstance(loss, str):
        return loss.replace("-", "_")
    return next((name for name, known in _BUILT_IN.items() if known is loss), "custom")


def link_of(loss: Any) -> Link:
    """How this loss's scores become probabilities."""
    return _LINKS.get(name_of(loss), "none")


@dataclass(frozen=True, kw_only=True)
class LossLearner(SmoothLearner, OffsetLearner):
    """The options of ``LossClassifier``."""

    estimator = "LossClassifier"
    link = "none"

    loss: Any = "cross_entropy"

    def __post_init__(self) -> None:
        name, is_object = name_of(self.loss), isinstance(self.loss, losses.Loss)
        if is_object and name == "custom":
            _audit(self.loss)
        elif not is_object and not (isinstance(self.loss, str) and name in _BUILT_IN | _REFUSED):
            usable = listing([name for name in _BUILT_IN if name not in _REFUSED])
            raise InputError(
                option("loss") + f" must be one of {usable}, or separatrix.losses.Loss(value, derivative), "
                f"not {self.loss!r}."
            )
        elif name in _REFUSED:
            raise InputError(option("loss", name) + " " + _REFUSED[name])
        super().__post_init__()

    @property
    def formula(self) -> losses.Loss:
        """The public object."""
        return _BUILT_IN.get(name_of(self.loss), self.loss)

    @property
    def cut(self) -> float:
        return self.formula.threshold

    @property
    def is_binary(self) -> bool:
        return link_of(self.loss) != "logit"

    @property
    def gives_probabilities(self) -> bool:
        return link_of(self.loss) != "none"

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"loss": name_of(self.loss)}

    def loss_for(self, training: Training) -> Loss:
        if link_of(self.loss) == "logit":
            return cross_entropy(training.census.classes, training.compiled)
        if name_of(self.loss) == "probit":
            return ProbitLoss(training.compiled)
        if name_of(self.loss) == "squared_hinge":
            return SquaredHingeLoss(training.compiled)
        return FormulaLoss(self.formula)

    def train(self, training: Training, start: LinearScorer | None = None) -> Estimate:
        estimate = super().train(training, start)
        if estimate.result.status is Status.SEPARATED:
            warn(subject(training) + estimate.result.message + " Use " + FINITE_C + ".", SeparationWarning)
        return estimate

    def stopping(self, objective: Objective) -> Stopping:
        stopping = super().stopping(objective)
        # Without its negative curvature, Newton's method converges only linearly.
        return (
            replace(stopping, max_iter=1000)
            if self.max_iter is None and not self.formula.convex
            else stopping
        )

    def solve(
        self, training: Training, objective: Objective, start: Floats | None, stopping: Stopping | None = None
    ) -> Solution:
        solution = super().solve(training, objective, start, stopping)
        result = solution.result
        if not self.formula.convex:
            return solution._replace(result=_modest(objective, solution))
        # No loss is below zero, so a perfect fit is optimal, though rounding leaves its relative gap at 1.
        if (
            result.objective is not None
            and result.objective <= _NOTHING * objective.unit * objective.null_value()
        ):
            is_short = result.status in (Status.MAX_ITER, Status.STALLED)
            result = replace(result, status=Status.CONVERGED, gap=0.0, message="") if is_short else result
        return solution._replace(result=result)

    @property
    def scorer_link(self) -> Link:
        return link_of(self.loss)


def _modest(objective: Objective, solution: Solution) -> FitResult:
    """What can be said of a loss that is not convex: no gap, and no convergence on a plateau."""
    result, theta = solution.result, solution.theta
    result = replace(result, gap=None, history=tuple(replace(entry, gap=None) for entry in result.history))
    if result.status is Status.DIVERGED or result.objective is None:
        return result
    value = result.objective / objective.unit
    is_useless = value > objective.null_value() * 1.001
    if result.status is Status.MAX_ITER:
        is_first_order = result.solver in ("gd", "sgd")
        is_stuck = is_useless and result.iterations and result.objective > 0.99 * result.history[0].objective
        remedy = "Raise " + option("max_iter") + (", or use " + AUTO_SOLVER if is_first_order else "") + "."
        reached = (
            "It reached " + option("max_iter", result.iterations) + " before it settled in a local minimum. "
        )
        return replace(result, message=reached + (_PLATEAU if is_stuck else remedy))
    # At a true minimum, doubling every score costs something.
    is_saturated = np.abs(theta).max() > 1e-3 and objective.evaluate(2 * theta).value <= value * (1 + 1e-12)
    if is_useless or is_saturated or result.status is Status.SEPARATED:
        return replace(result, status=Status.STALLED, message=_PLATEAU)
    return replace(result, message=_LOCAL) if result.converged else result


def _audit(loss: losses.Loss) -> None:
    """Refuse a loss that would mislead a solver, and say where it does."""
    for target in (0, 1):
        with np.errstate(all="ignore"):
            _audit_target(loss, target)


def _audit_target(loss: losses.Loss, target: int) -> None:
    values, slopes = loss.value(_SCORES, target), loss.derivative(_SCORES, target)

    def refuse(faults: Bools, problem: Callable[[int], str], remedy: str) -> None:
        if faults.any():
            at = int(np.where(faults, np.abs(_SCORES[: len(faults)]), np.inf).argmin())
            raise InputError(
                f"At z = {_SCORES[at]:.3f}, t = {target}, the loss {loss.name!r} {problem(at)}. {remedy}"
            )

    def compare(name: str, given: Floats, integral: Callable[[Floats, int], Floats]) -> None:
        above, below = integral(_SCORES + _STEP, target), integral(_SCORES - _STEP, target)
        found = (above - below) / (2 * _STEP)
        slack = (
            1e-4 * np.abs(found) + 1e-8 * np.abs(above) + 1e-6 * np.median(np.abs(integral(_SCORES, target)))
        )
        refuse(
            ~(np.abs(given - found) <= slack + 1e-9),
            lambda at: f"gives the {name} {given[at]:.6g}, but finite differences give {found[at]:.6g}",
            f"Correct the {name}: it is taken in z, and t is 0 or 1.",
        )

    refuse(~np.isfinite(values + slopes), lambda at: "is not finite", "Write it so that it cannot overflow.")
    refuse(values < 0, lambda at: "is negative", "Add a constant, so that its least value is 0.")
    compare("derivative", slopes, loss.value)
    refuse(_jumps(values), lambda at: "jumps", "Use a continuous loss.")
    refuse(_jumps(slopes), lambda at: "has a corner", "Round it off, as the squared hinge does the hinge's.")
    compare("curvature", loss.curvature(_SCORES, target), loss.derivative)
    if loss.convex:
        falls = np.diff(slopes) < -1e-9 * (1 + np.abs(slopes[1:]))
        refuse(falls, lambda at: "curves downwards, so it is not convex", "Use convex=False.")


def _jumps(samples: Floats) -> Bools:
    """Where one difference dwarfs those on both sides of it."""
    changes = np.abs(np.diff(samples))
    neighbours = np.maximum(np.append(changes[1:], np.inf), np.insert(changes[:-1], 0, np.inf))
    return np.asarray(changes > 10 * neighbours + 1e-6 * (1 + np.abs(samples[1:])))
