"""Going on in NumPy while a kernel is compiled elsewhere. This loads no compiler.

A plain call of a kernel waits for it. Within ``if_ready``, one that is not compiled is ordered instead.
"""

import os
import time
from collections.abc import Callable
from contextvars import ContextVar
from functools import wraps
from types import FunctionType
from typing import Any, TypeVar

Result = TypeVar("Result")
Class = TypeVar("Class", bound=type)

has_twin = ContextVar("has_twin", default=False)
_resting: dict[Any, float] = {}  # until when a function is not tried again


class NotReadyError(Exception):
    """What a kernel raises within ``if_ready`` while it is not compiled.

    The caller is not tried again for a ``pause`` in seconds, since a miss can cost more than the twin.
    """

    def __init__(self, pause: float = 0.0) -> None:
        self.pause = pause


def always_waits() -> bool:
    """Whether the user wants every fit to run as it would in a process that has all its kernels."""
    return os.environ.get("SEPARATRIX_KERNELS") == "wait"


def is_switched_off() -> bool:
    """Whether the user has turned Numba's compiler off. Kernels cannot run as Python."""
    return os.environ.get("NUMBA_DISABLE_JIT", "0") not in ("", "0")


def if_ready(function: Callable[..., Result], *arguments: Any, **options: Any) -> Result | None:
    """``function(*arguments)``, or None if it came to a kernel that is not compiled, and was abandoned."""
    caller = getattr(function, "__func__", function)  # a method's object must not be kept alive
    if _resting and time.monotonic() < _resting.get(caller, 0.0):
        return None
    token = has_twin.set(True)
    try:
        return function(*arguments, **options)
    except NotReadyError as miss:
        if miss.pause:
            _resting[caller] = time.monotonic() + miss.pause
        return None
    finally:
        has_twin.reset(token)


def with_twins(compiled: Class) -> Class:
    """Let each public method that the class overrides stand in until the override's kernels are ready."""
    for name, method in list(vars(compiled).items()):
        twin = getattr(compiled.__base__, name, None)
        if isinstance(method, FunctionType) and twin is not None and not name.startswith("_"):
            setattr(compiled, name, _either(method, twin))
    return compiled


def _either(method: Callable[..., Any], twin: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(method)
    def either(*arguments: Any, **options: Any) -> Any:
        result = if_ready(method, *arguments, **options)
        return twin(*arguments, **options) if result is None else result

    return either
