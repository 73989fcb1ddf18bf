"""Models that maximise a likelihood: they check that an answer exists, and state its uncertainty."""

from dataclasses import dataclass

from separatrix.errors import SeparationWarning, warn
from separatrix.learners.smooth import SmoothLearner
from separatrix.learners.training import Training
from separatrix.model.model import Model


@dataclass(frozen=True, kw_only=True)
class LikelihoodLearner(SmoothLearner):
    """The base of logistic, softmax and probit regression."""

    def train(self, training: Training, start: Model | None = None) -> Model:
        model = super().train(training, start)
        if model.result.status == "separated":
            warn(f"{model.result.message} Use a finite C.", SeparationWarning)
        return model
