"""A value that is worked out when first wanted."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")


class Later(Generic[Value]):
    """Until then ``make`` may hold training rows. They are never pickled or saved: the value is.

    >>> Later(lambda: 2).get(), Later(3).get()
    (2, 3)
    """

    def __init__(self, make: "Callable[[], Value] | Value") -> None:
        self._state: Any = make

    def get(self) -> Value:
        """The value."""
        if callable(state := self._state):
            state = self._state = state()
        value: Value = state
        return value

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.get(),)
