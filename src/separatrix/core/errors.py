"""The errors and warnings that users can catch or filter."""

import copy
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Self

from separatrix.core.messages import Message, Option, Row

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_is_silent = ContextVar("is_silent", default=False)


class Facts(Exception):
    """The fields of our errors and warnings. ``row`` and ``option`` are the first that the message names.

    ``counts`` tallies the cells that a notice is about, so that the notices of several batches can be added.
    """

    def __init__(
        self, message: str = "", *, kind: str | None = None, column: str | None = None, counts: Any = None
    ) -> None:
        super().__init__(Message(message))
        self.kind, self.column, self.counts = kind, column, counts

    def __reduce__(self) -> tuple[Any, ...]:
        # The default would call a subclass's __init__ with the message, whatever its parameters are.
        return type(self).__new__, (type(self), *self.args), vars(self)

    def saying(self, message: str) -> Self:
        """The same error or warning, with its fields, in other words."""
        twin = copy.copy(self)
        twin.args = (Message(message),)
        return twin

    @property
    def message(self) -> Message:
        """The words, with their facts."""
        return Message(self.args[0])

    @property
    def row(self) -> int | None:
        """The position of the row at fault, from 0."""
        return next((part.index for part in self.message.parts if isinstance(part, Row)), None)

    @property
    def option(self) -> str | None:
        """The argument that is at fault, or that would help."""
        return next((part.name for part in self.message.parts if isinstance(part, Option)), None)


class InputError(Facts, ValueError):
    """The data, a file or an option cannot be used. The message gives the place and the remedy.

    ``kind``, ``column``, ``row`` and ``option`` hold its facts, and are None where they do not apply.

    >>> import separatrix as sx
    >>> try:
    ...     sx.LogisticRegression().fit([[0.0], [1.0]], ["a", "a"])
    ... except sx.InputError as error:
    ...     print("one class" in str(error))
    True
    """


class DataWarning(Facts, UserWarning):
    """The data was usable, but only under an assumption that the message states.

    >>> import warnings, separatrix as sx
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("error", sx.DataWarning)  # an unseen level now stops the batch
    """


class SeparationWarning(Facts, UserWarning):
    """The classes are separated, so some unpenalised coefficients are infinite.

    >>> import warnings, separatrix as sx
    >>> with warnings.catch_warnings(record=True) as caught:
    ...     warnings.simplefilter("always")
    ...     _ = sx.LogisticRegression(C=float("inf")).fit([[0.0], [1.0]], [0, 1])
    >>> caught[0].category is sx.SeparationWarning
    True
    """


def warn(message: str, category: type[Warning] = DataWarning, **facts: Any) -> None:
    """Warn, pointing at the first line outside this package. ``facts`` are the fields of ``Facts``."""
    if _is_silent.get():
        return
    import inspect

    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(category(message, **facts), stacklevel=level)


@contextmanager
def silently() -> Iterator[None]:
    """Within the block ``warn`` says nothing. Unlike a filter, this leaves other threads alone."""
    token = _is_silent.set(True)
    try:
        yield
    finally:
        _is_silent.reset(token)


def warn_unconverged(message: str) -> None:
    """Give scikit-learn's ``ConvergenceWarning``, for filters on it. Until that is loaded there are none."""
    loaded = sys.modules.get("sklearn.exceptions")
    warn(message, loaded.ConvergenceWarning if loaded else UserWarning)
