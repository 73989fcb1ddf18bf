"""Logistic and softmax regression."""

import math
from dataclasses import dataclass

from separatrix.errors import InputError
from separatrix.learners.checks import require_choice, require_flag, require_fraction
from separatrix.learners.likelihood import LikelihoodLearner
from separatrix.learners.training import Training
from separatrix.optimize.losses import Loss, cross_entropy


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

    def loss(self, training: Training) -> Loss:
        return cross_entropy(training.census.classes, training.compiled)
