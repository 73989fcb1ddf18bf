"""How kernels are compiled: without the GIL, cached on disk where that is possible.

Kernels are serial. Threads come from the dataset, so no Numba threading layer is involved and a
fit is safe inside threads and forked workers.
"""

import sys
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numba.extending import overload, register_jitable

from separatrix.core.arrays import Array, Floats, Ints

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered so that they vectorise; NaN and infinity must still propagate.
_ARITHMETIC = {"reassoc", "contract", "nsz"}
_PIECE = {
    "fastmath": {"contract"},
    "error_model": "numpy",
    "_nrt": False,
    "no_cfunc_wrapper": True,
    "forceinline": True,
}
_SHARED_BY_KERNELS = (
    "blocks/jit.py",
    "blocks/lanes.py",
    "blocks/simd.py",
    "optimize/losses/base.py",
    "optimize/losses/probit.py",
    "optimize/perceptron/epoch.py",
)


def kernel(function: Function) -> Function:
    """Compile ``function`` on its first call."""
    return _compile(function, _ARITHMETIC)


def ordered_kernel(function: Function) -> Function:
    """Like ``kernel``, but arithmetic stays in the order written.

    Loops that store need this for repeatable bits: the compiler picks their vector or scalar version at
    run time, from where the arrays happen to lie, and would reorder the two differently.
    """
    return _compile(function, {"contract"})


def inlined(function: Function) -> Function:
    """A piece of an ``ordered_kernel``. It counts no references, so it may not allocate or return arrays.

    Numba compiles it once for the kernels that call it, and once more for the pieces that do.
    """
    return cast(Function, register_jitable(**_PIECE)(function))


def by_type(versions: dict[type, Any]) -> Callable[..., Any]:
    """A piece of a kernel that has a version for each class of its first argument, an array or a tuple.

    Only the versions that a fit calls are compiled. The rules are those of ``inlined``.
    """

    def piece(*arguments: Any) -> Any:
        raise TypeError("Only kernels may call this.")

    def choose(first: Any, *others: Any) -> Any:
        plain = np.ndarray if isinstance(first, numba.types.Array) else tuple
        return versions[getattr(first, "instance_class", plain)]

    overload(piece, jit_options=_PIECE, strict=False)(choose)
    return piece


@cache
def _source_stamp() -> str:
    """Part of each cached kernel's name. Numba itself misses a change to a piece in another file."""
    package = Path(__file__).parent.parent
    paths = [*sorted(package.rglob("*_kernels.py")), *(package / name for name in _SHARED_BY_KERNELS)]
    return f"{zlib.crc32(b''.join(path.read_bytes() for path in paths)):08x}"


def _compile(function: Function, arithmetic: set[str]) -> Function:
    options = {"nogil": True, "fastmath": arithmetic, "error_model": "numpy", "no_cfunc_wrapper": True}
    stamped = FunctionType(function.__code__, function.__globals__)
    stamped.__doc__, stamped.__qualname__ = function.__doc__, f"{function.__qualname__}_{_source_stamp()}"
    try:
        return cast(Function, numba.njit(cache=True, **options)(stamped))
    except RuntimeError:  # neither the install folder nor the user's cache is writable
        return cast(Function, numba.njit(**options)(function))


def frozen(array: Array) -> Array:
    """A read-only view, so that writable and read-only inputs share one compiled version."""
    view = array.view()
    view.flags.writeable = False
    return view


def packed(array: Floats) -> Floats:
    """The one memory layout that kernels are compiled for."""
    return frozen(np.ascontiguousarray(array, np.float64))


def as_codes(labels: Ints) -> Ints:
    """The one type of labels that kernels are compiled for."""
    return frozen(np.ascontiguousarray(labels, np.int32))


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
