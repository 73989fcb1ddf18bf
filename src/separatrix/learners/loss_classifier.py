"""Training with any differentiable loss."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from separatrix import losses
from separatrix.core.arrays import Floats
from separatrix.core.errors import InputError, SeparationWarning, warn
from separatrix.core.result import FitResult
from separatrix.core.spelling import listing
from separatrix.learners.loss_audit import audit
from separatrix.learners.one_vs_rest import fit_each_class, joined, subject
from separatrix.learners.smooth import SmoothLearner
from separatrix.model.model import Model
from separatrix.model.scorers import LinearScorer, Link, Scorer
from separatrix.optimize.losses.base import Loss, cross_entropy
from separatrix.optimize.losses.probit import ProbitLoss
from separatrix.optimize.losses.row_loss import FormulaLoss
from separatrix.optimize.losses.squared_hinge import SquaredHingeLoss
from separatrix.optimize.newton.loop import Solution, Stopping
from separatrix.optimize.objective import Objective
from separatrix.training.problem import Training

_BUILT_IN: dict[str, losses.Loss] = {name: getattr(losses, name) for name in losses.__all__ if name != "Loss"}
_LINKS: dict[str, Link] = {"cross_entropy": "logit", "softmax_cross_entropy": "logit", "probit": "probit"}
_REFUSED = {
    "zero_one": "is flat almost everywhere, so it has no gradient to follow. Use ZeroOneClassifier.",
    "hinge": "has a corner. Use LinearSVC(loss='hinge'), or loss='squared_hinge'.",
    "perceptron": "has a corner, and is least at w = 0. Use Perceptron.",
    "custom": "stands for code, which a model file cannot hold. Pass it again with set_params(loss=...).",
}
_NOTHING = 1e-24
_LOCAL = "The loss is not convex, so this is a local minimum: another start may find a lower one."
_PLATEAU = (
    "The fit is stuck where the loss is flat: a row whose score is far out gives no gradient, even if it is "
    "wrong. Start nearer zero, use a smaller, finite C, or use loss='cross_entropy'."
)


def name_of(loss: Any) -> str:
    """The name of a built-in loss, however it was given; else "custom"."""
    if isinstance(loss, str):
        return loss.replace("-", "_")
    return next((name for name, known in _BUILT_IN.items() if known is loss), "custom")


def link_of(loss: Any) -> Link:
    """How this loss's scores become probabilities."""
    return _LINKS.get(name_of(loss), "none")


@dataclass(frozen=True, kw_only=True)
class LossLearner(SmoothLearner):
    """The options of ``LossClassifier``."""

    estimator = "LossClassifier"
    link = "none"

    loss: Any = "cross_entropy"

    def __post_init__(self) -> None:
        name, is_object = name_of(self.loss), isinstance(self.loss, losses.Loss)
        if is_object and name == "custom":
            audit(self.loss)
        elif not is_object and not (isinstance(self.loss, str) and name in _BUILT_IN | _REFUSED):
            usable = listing([name for name in _BUILT_IN if name not in _REFUSED])
            raise InputError(
                f"loss must be one of {usable}, or separatrix.losses.Loss(value, derivative), "
                f"not {self.loss!r}."
            )
        elif name in _REFUSED:
            raise InputError(f"loss={name!r} {_REFUSED[name]}")
        super().__post_init__()

    @property
    def formula(self) -> losses.Loss:
        """The public object."""
        return _BUILT_IN.get(name_of(self.loss), self.loss)

    @property
    def cut(self) -> float:
        return self.formula.threshold

    def loss_for(self, training: Training) -> Loss:
        if link_of(self.loss) == "logit":
            return cross_entropy(training.census.classes, training.compiled)
        if name_of(self.loss) == "probit":
            return ProbitLoss(training.compiled)
        if name_of(self.loss) == "squared_hinge":
            return SquaredHingeLoss(training.compiled)
        return FormulaLoss(self.formula)

    def train(self, training: Training, start: Model | None = None) -> Model:
        if len(training.classes) > 2 and self.loss_for(training).outputs == 1:
            return joined(fit_each_class(self.train, training, start), training)
        model = super().train(training, start)
        if model.result.status == "separated":
            warn(f"{subject(training)}{model.result.message} Use a finite C.", SeparationWarning)
        return model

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
            is_short = result.status in ("max_iter", "stalled")
            result = replace(result, status="converged", gap=0.0, message="") if is_short else result
        return solution._replace(result=result)

    def scorer(self, objective: Objective, theta: Floats) -> LinearScorer:
        return replace(super().scorer(objective, theta), link=link_of(self.loss))

    def assemble(self, training: Training, scorer: Scorer, result: FitResult) -> Model:
        model = super().assemble(training, scorer, result)
        return replace(model, settings=model.settings | {"loss": name_of(self.loss)})


def _modest(objective: Objective, solution: Solution) -> FitResult:
    """What can be said of a loss that is not convex: no gap, and no convergence on a plateau."""
    result, theta = solution.result, solution.theta
    result = replace(result, gap=None, history=tuple(replace(entry, gap=None) for entry in result.history))
    if result.status == "diverged" or result.objective is None:
        return result
    value = result.objective / objective.unit
    is_useless = value > objective.null_value() * 1.001
    if result.status == "max_iter":
        is_first_order = result.solver in ("gd", "sgd")
        is_stuck = is_useless and result.iterations and result.objective > 0.99 * result.history[0].objective
        remedy = _PLATEAU if is_stuck else "Raise max_iter" + ", or use solver='auto'" * is_first_order + "."
        reached = f"It reached max_iter={result.iterations} before it settled in a local minimum."
        return replace(result, message=f"{reached} {remedy}")
    # At a true minimum, doubling every score costs something.
    is_saturated = np.abs(theta).max() > 1e-3 and objective.evaluate(2 * theta).value <= value * (1 + 1e-12)
    if is_useless or is_saturated or result.status == "separated":
        return replace(result, status="stalled", message=_PLATEAU)
    return replace(result, message=_LOCAL) if result.converged else result
