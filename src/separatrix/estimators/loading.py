"""From a model file to an estimator."""

import os
from typing import Any

from separatrix.estimators.additive import AdditiveClassifier, Scorecard
from separatrix.estimators.base import Classifier
from separatrix.estimators.discriminants import LeastSquaresClassifier, Perceptron, ZeroOneClassifier
from separatrix.estimators.gaussian import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from separatrix.estimators.glm import GLM
from separatrix.estimators.likelihood import LogisticRegression, ProbitRegression
from separatrix.estimators.logistic_cv import LogisticRegressionCV
from separatrix.estimators.loss_classifier import LossClassifier
from separatrix.estimators.multiclass import OneVsOne, OneVsRest
from separatrix.estimators.svm import LinearSVC
from separatrix.estimators.wrappers import Balanced, Calibrated
from separatrix.model.file import damaged, load_model
from separatrix.model.model import Model

ESTIMATORS: dict[str, type[Classifier]] = {
    kind.__name__: kind
    for kind in (
        AdditiveClassifier,
        Balanced,
        Calibrated,
        GLM,
        LeastSquaresClassifier,
        LinearDiscriminantAnalysis,
        LinearSVC,
        LogisticRegression,
        LogisticRegressionCV,
        LossClassifier,
        OneVsOne,
        OneVsRest,
        Perceptron,
        ProbitRegression,
        QuadraticDiscriminantAnalysis,
        Scorecard,
        ZeroOneClassifier,
    )
}
"""The classes that a model file may name."""


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model saved by ``save`` or by ``separatrix fit``, as a fitted estimator of the same class.

    >>> import pathlib, tempfile, separatrix as sx
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "model.json")
    ...     sx.LogisticRegression().fit([[0], [1], [2], [3]], ["no", "no", "yes", "yes"]).save(path)
    ...     sx.load(path).predict([[2.5]]).tolist()
    ['yes']
    """
    model = load_model(path, multilabel=True)
    try:
        return estimator_of(model)
    except (TypeError, ValueError) as error:
        raise damaged(os.fspath(path), str(error)) from None


def estimator_of(model: Model) -> Classifier:
    """The fitted estimator around ``model``."""
    if (kind := ESTIMATORS.get(model.estimator)) is None:
        raise ValueError(f"{model.estimator!r} is not an estimator")
    return kind._from_model(model, *map(estimator_of, kind._inner_models(model)))
