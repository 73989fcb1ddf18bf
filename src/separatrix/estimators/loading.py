"""From a model file to an estimator."""

import os
from typing import Any

import separatrix
from separatrix.core.errors import InputError
from separatrix.estimators.base import Classifier
from separatrix.model.file import load_model
from separatrix.model.model import Model


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model saved by ``save`` or by ``separatrix fit``, as a fitted estimator of the same class.

    >>> import pathlib, tempfile, separatrix as sx
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "model.json")
    ...     sx.LogisticRegression().fit([[0], [1], [2], [3]], ["no", "no", "yes", "yes"]).save(path)
    ...     sx.load(path).predict([[2.5]]).tolist()
    ['yes']
    """
    model = load_model(path)
    try:
        return estimator_of(model)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"The model file {os.fspath(path)} is damaged: {error}. Restore it from a copy, or fit it again."
        ) from None


def estimator_of(model: Model) -> Classifier:
    """The fitted estimator around ``model``."""
    found = getattr(separatrix, model.estimator) if model.estimator in separatrix.__all__ else None
    if not (isinstance(found, type) and issubclass(found, Classifier)):
        raise ValueError(f"{model.estimator!r} is not an estimator")
    return found._from_model(model)
