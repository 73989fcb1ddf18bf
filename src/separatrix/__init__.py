"""Linear classification that is right on raw data, says when no answer exists, and is fast.

The public interface is the names in ``__all__``. Every other module is private and may change.

>>> import separatrix as sx
>>> sx.LogisticRegression().fit([[0], [1], [2], [3]], ["no", "no", "yes", "yes"]).predict([[3]]).tolist()
['yes']
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from separatrix.core.version import __version__

if TYPE_CHECKING:
    from sklearn.exceptions import ConvergenceWarning

    from separatrix import losses, plot
    from separatrix.core.errors import DataWarning, InputError, SeparationWarning
    from separatrix.core.result import FitResult
    from separatrix.datasets.gates import logic_gate
    from separatrix.estimators.balanced import Balanced
    from separatrix.estimators.calibrated import Calibrated
    from separatrix.estimators.conversion import from_sklearn, to_sklearn
    from separatrix.estimators.gaussian import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
    from separatrix.estimators.least_squares import LeastSquaresClassifier
    from separatrix.estimators.loading import load
    from separatrix.estimators.logistic import LogisticRegression
    from separatrix.estimators.logistic_cv import LogisticRegressionCV
    from separatrix.estimators.loss_classifier import LossClassifier
    from separatrix.estimators.multiclass import OneVsOne, OneVsRest
    from separatrix.estimators.perceptron import Perceptron
    from separatrix.estimators.probit import ProbitRegression
    from separatrix.estimators.svm import LinearSVC
    from separatrix.estimators.zero_one import ZeroOneClassifier
    from separatrix.evaluation.priors import estimate_prior
    from separatrix.evaluation.tally import evaluate
    from separatrix.exports import to_onnx, to_sql
    from separatrix.learners.tuning.comparison import compare
    from separatrix.separation.separability import separability
    from separatrix.tables import read_table
    from separatrix.training.checkpoint import checkpoint
    from separatrix.training.scanning.scan import scan

# Each name loads on first use, so that importing the package costs milliseconds.
_HOMES = {
    "Balanced": "separatrix.estimators.balanced",
    "Calibrated": "separatrix.estimators.calibrated",
    "DataWarning": "separatrix.core.errors",
    "FitResult": "separatrix.core.result",
    "InputError": "separatrix.core.errors",
    "LeastSquaresClassifier": "separatrix.estimators.least_squares",
    "LinearDiscriminantAnalysis": "separatrix.estimators.gaussian",
    "LinearSVC": "separatrix.estimators.svm",
    "LogisticRegression": "separatrix.estimators.logistic",
    "LogisticRegressionCV": "separatrix.estimators.logistic_cv",
    "LossClassifier": "separatrix.estimators.loss_classifier",
    "OneVsOne": "separatrix.estimators.multiclass",
    "OneVsRest": "separatrix.estimators.multiclass",
    "Perceptron": "separatrix.estimators.perceptron",
    "ProbitRegression": "separatrix.estimators.probit",
    "QuadraticDiscriminantAnalysis": "separatrix.estimators.gaussian",
    "SeparationWarning": "separatrix.core.errors",
    "ZeroOneClassifier": "separatrix.estimators.zero_one",
    "checkpoint": "separatrix.training.checkpoint",
    "compare": "separatrix.learners.tuning.comparison",
    "estimate_prior": "separatrix.evaluation.priors",
    "evaluate": "separatrix.evaluation.tally",
    "from_sklearn": "separatrix.estimators.conversion",
    "load": "separatrix.estimators.loading",
    "logic_gate": "separatrix.datasets.gates",
    "read_table": "separatrix.tables",
    "scan": "separatrix.training.scanning.scan",
    "separability": "separatrix.separation.separability",
    "to_onnx": "separatrix.exports",
    "to_sklearn": "separatrix.estimators.conversion",
    "to_sql": "separatrix.exports",
    "ConvergenceWarning": "sklearn.exceptions",
}
_MODULES = ("losses", "plot")

__all__ = [
    "Balanced",
    "Calibrated",
    "ConvergenceWarning",
    "DataWarning",
    "FitResult",
    "InputError",
    "LeastSquaresClassifier",
    "LinearDiscriminantAnalysis",
    "LinearSVC",
    "LogisticRegression",
    "LogisticRegressionCV",
    "LossClassifier",
    "OneVsOne",
    "OneVsRest",
    "Perceptron",
    "ProbitRegression",
    "QuadraticDiscriminantAnalysis",
    "SeparationWarning",
    "ZeroOneClassifier",
    "__version__",
    "checkpoint",
    "compare",
    "estimate_prior",
    "evaluate",
    "from_sklearn",
    "load",
    "logic_gate",
    "losses",
    "plot",
    "read_table",
    "scan",
    "separability",
    "to_onnx",
    "to_sklearn",
    "to_sql",
]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"{__name__}.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(_HOMES[name]), name)
    return value


def __dir__() -> list[str]:
    return list(__all__)
