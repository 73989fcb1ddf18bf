"""Probit regression."""

from dataclasses import dataclass

from separatrix.learners.likelihood import LikelihoodLearner
from separatrix.learners.one_vs_rest import fit_each_class
from separatrix.model.model import Model
from separatrix.optimize.losses.base import Loss
from separatrix.optimize.losses.probit import ProbitLoss
from separatrix.training.problem import Training


@dataclass(frozen=True, kw_only=True)
class ProbitLearner(LikelihoodLearner):
    """The options of ``ProbitRegression``."""

    estimator = "ProbitRegression"
    link = "probit"

    def loss_for(self, training: Training) -> Loss:
        return ProbitLoss(training.compiled)

    def train(self, training: Training, start: Model | None = None) -> Model:
        if len(training.classes) == 2:
            return super().train(training, start)
        return self.join(fit_each_class(super().train, training, start), training)
