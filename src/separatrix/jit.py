"""How kernels are compiled: without the GIL, cached on disk where that is possible.

Kernels are serial. Threads come from the dataset, so no Numba threading layer is involved and a
fit is safe inside threads and forked workers.
"""

import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import event

from separatrix.arrays import Array

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered so that they vectorise; NaN and infinity must still propagate.
_ARITHMETIC = {"reassoc", "contract", "nsz"}


def kernel(function: Function) -> Function:
    """Compile ``function`` on its first call."""
    return _compile(function, _ARITHMETIC)


def ordered_kernel(function: Function) -> Function:
    """Like ``kernel``, but arithmetic stays in the order written.

    Loops that store need this for repeatable bits: the compiler picks their vector or scalar version at
    run time, from where the arrays happen to lie, and would reorder the two differently.
    """
    return _compile(function, {"contract"})


def _compile(function: Function, arithmetic: set[str]) -> Function:
    options = {"nogil": True, "fastmath": arithmetic, "error_model": "numpy"}
    try:
        return cast(Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # neither the install folder nor the user's cache is writable
        return cast(Function, numba.njit(**options)(function))


def frozen(array: Array) -> Array:
    """A read-only view, so that writable and read-only inputs share one compiled version."""
    view = array.view()
    view.flags.writeable = False
    return view


class _CompileNotice(event.Listener):  # type: ignore[misc]
    """Tells a person at a terminal, once, why the first large fit pauses."""

    shown = False

    def on_start(self, compilation: Any) -> None:
        ours = compilation.data["dispatcher"].py_func.__module__.startswith("separatrix.")
        if ours and not self.shown and sys.stderr is not None and sys.stderr.isatty():
            self.shown = True
            print("separatrix: compiling kernels for this machine (once, a few seconds)", file=sys.stderr)

    def on_end(self, compilation: Any) -> None:
        """Nothing to say."""


event.register("numba:compile", _CompileNotice())
