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


class MayWait(Generic[Value]):
    """A dataclass's field that can be given a ``Later``, and is read as its value."""

    def __init__(self, default: Value) -> None:
        self._default = default

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, instance: Any, owner: type) -> Value:
        held = self._default if instance is None else vars(instance)[self._name]
        return held.get() if isinstance(held, Later) else held

    def __set__(self, instance: Any, value: Value | Later[Value]) -> None:
        vars(instance)[self._name] = value
