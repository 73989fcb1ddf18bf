"""Each model's way from data to a fitted ``Model``, free of scikit-learn so that commands start quickly.

A learner is a frozen dataclass whose fields are the arguments of its public estimator. It declares
what it needs and takes its own step; ``fit.fit`` is the one entry that runs any of them.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from separatrix.learners.base import Learner

LEARNERS = {
    "logistic": "likelihood.LogisticLearner",
    "probit": "likelihood.ProbitLearner",
    "svm": "svm.SvmLearner",
    "perceptron": "perceptron.PerceptronLearner",
    "least-squares": "closed_form.least_squares.LeastSquaresLearner",
    "lda": "closed_form.gaussian.LdaLearner",
    "qda": "closed_form.gaussian.QdaLearner",
    "additive": "additive.learner.AdditiveLearner",
}
"""The names that ``--model`` takes."""


def learner_type(name: str) -> "type[Learner]":
    """The learner called ``name``, imported on demand."""
    module, attribute = LEARNERS[name].rsplit(".", 1)
    found: type[Learner] = getattr(import_module(f"{__name__}.{module}"), attribute)
    return found
