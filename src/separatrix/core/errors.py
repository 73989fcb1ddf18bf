"""The errors and warnings that users can catch or filter."""

import os
import warnings

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


class InputError(ValueError):
    """The data, a file or an option cannot be used. The message gives the place and the remedy.

    >>> import separatrix as sx
    >>> try:
    ...     sx.LogisticRegression().fit([[0.0], [1.0]], ["a", "a"])
    ... except sx.InputError as error:
    ...     print("one class" in str(error))
    True
    """


class DataWarning(UserWarning):
    """The data was usable, but only under an assumption that the message states.

    >>> import warnings, separatrix as sx
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("error", sx.DataWarning)  # an unseen level now stops the batch
    """


class SeparationWarning(UserWarning):
    """The classes are separated, so some unpenalised coefficients are infinite.

    >>> import warnings, separatrix as sx
    >>> with warnings.catch_warnings(record=True) as caught:
    ...     warnings.simplefilter("always")
    ...     _ = sx.LogisticRegression(C=float("inf")).fit([[0.0], [1.0]], [0, 1])
    >>> caught[0].category is sx.SeparationWarning
    True
    """


def warn(message: str, category: type[Warning] = DataWarning) -> None:
    """Warn, pointing at the first line outside this package."""
    import inspect

    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def warn_unconverged(message: str) -> None:
    """Raise scikit-learn's ``ConvergenceWarning``, so that existing filters apply to it."""
    from sklearn.exceptions import ConvergenceWarning

    warn(message, ConvergenceWarning)
