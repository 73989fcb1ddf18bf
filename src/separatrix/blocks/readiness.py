"""Going on in NumPy while a kernel is compiled elsewhere. This loads no compiler.

A plain call of a kernel waits for it. Within ``if_ready``, one that is not compiled is ordered instead.
"""

import os
from collections.abc import Callable
from contextvars import ContextVar
from functools import wraps
from types import FunctionType
from typing import Any, TypeVar

Result = TypeVar("Result")
Class = TypeVar("Class", bound=type)

has_twin = ContextVar("has_twin", default=False)


class NotReadyError(Exception):
    """What a kernel raises within ``if_ready`` while it is not compiled."""


def always_waits() -> bool:
    """Whether the user wants every fit to run as it would in a process that has all its kernels."""
    return os.environ.get("SEPARATRIX_KERNELS") == "wait"


def if_ready(function: Callable[..., Result], *arguments: Any) -> Result | None:
    """``function(*arguments)``, or None if it came to a kernel that is not compiled, and was abandoned."""
    token = has_twin.set(True)
    try:
        return function(*arguments)
    except NotReadyError:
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
        result = if_ready(lambda: method(*arguments, **options))
        return twin(*arguments, **options) if result is None else result

    return either
