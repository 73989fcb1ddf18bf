"""How kernels are compiled: without the GIL, cached on disk, and by another process if they have a twin.

Kernels are serial. Threads come from the dataset, so no Numba threading layer is involved and a
fit is safe inside threads and forked workers.
"""

import sys
import time
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numba.core.caching import FunctionCache
from numba.extending import overload, register_jitable

from separatrix.blocks.orders import Orders
from separatrix.blocks.readiness import NotReadyError, always_waits, has_twin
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
_POLL_SECONDS = 0.1
_PATIENCE_SECONDS = 10.0  # about what compiling a fit's kernels takes


def kernel(function: Function) -> Function:
    """Compile ``function`` on its first call, or within ``if_ready`` order it by its name in its module."""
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

    vars(piece)["versions"] = versions
    piece.__module__ = next(iter(versions.values())).__module__  # which ``ingredients`` must follow
    overload(piece, jit_options=_PIECE, strict=False)(choose)
    return piece


def ingredients(module: str) -> dict[str, bytes]:
    """All that can be compiled into a module's kernels, by name.

    That is its source and its constants, and the same for each of our modules whose functions it imports.
    """
    found: dict[str, bytes] = {}
    waiting = [module, __name__]
    while waiting:
        if (name := waiting.pop()) in found or not name.startswith("separatrix."):
            continue
        if name.startswith("separatrix.core."):  # nothing there is compiled, and it holds the process's id
            continue
        found[name] = Path(str(sys.modules[name].__file__)).read_bytes()
        for key, value in vars(sys.modules[name]).items():
            if isinstance(value, int | float | np.ndarray):
                found[f"{name}:{key}"] = np.asarray(value).tobytes()
            elif isinstance(value, ModuleType):
                waiting.append(value.__name__)
            elif callable(value) and (not isinstance(value, type) or hasattr(value, "writes_llvm")):
                waiting.append(getattr(value, "__module__", None) or "")
    return found


@cache
def _stamp(module: str) -> str:
    """Part of each cached kernel's name. Numba itself misses a change to a piece in another file."""
    return f"{zlib.crc32(b''.join(content for _, content in sorted(ingredients(module).items()))):08x}"


def _compile(function: Function, arithmetic: set[str]) -> Function:
    options = {"nogil": True, "fastmath": arithmetic, "error_model": "numpy", "no_cfunc_wrapper": True}
    stamped = FunctionType(function.__code__, function.__globals__)
    stamped.__doc__ = function.__doc__
    stamped.__qualname__ = f"{function.__qualname__}_{_stamp(function.__module__)}"
    compiled = numba.njit(**options)(stamped)
    with suppress(RuntimeError):  # neither the install folder nor the user's cache is writable
        compiled._cache = _OptionalCache(stamped)
    compiled._compile_for_args = partial(_on_new_types, compiled)
    return cast(Function, compiled)


def _on_new_types(compiled: Any, *arguments: Any) -> Any:
    """What Numba calls when Python gives a kernel types of which no version is loaded."""
    if has_twin.get() and not always_waits():
        signature = tuple(map(compiled.typeof_pyval, arguments))
        is_known = _backlog.has_missed(compiled, signature)  # until then, other versions may be yet to order
        if signature not in compiled.overloads and _backlog.defers(compiled, signature):
            raise NotReadyError(_POLL_SECONDS * is_known)
    return type(compiled)._compile_for_args(compiled, *arguments)


@cache
def orders() -> Orders | None:
    """Those of this cache and this Python; None if no cache can be written."""
    with suppress(RuntimeError):
        return Orders(
            Path(FunctionCache(frozen).cache_path, f"orders.{sys.implementation.cache_tag}").resolve()
        )
    return None


class _Backlog:
    """The versions of kernels that this process has gone without.

    Where no worker delivers them, it compiles them itself once it has run on twins for as long as that takes.
    """

    def __init__(self) -> None:
        self._looked: dict[Any, float] = {}
        self._last_miss, self._unserved = time.monotonic(), 0.0

    def has_missed(self, compiled: Any, signature: Any) -> bool:
        """Whether this version has been wanted before."""
        return (compiled, signature) in self._looked

    def defers(self, compiled: Any, signature: Any) -> bool:
        """Whether the twin should run. The first miss places the order."""
        now, key, queue = time.monotonic(), (compiled, signature), orders()
        if key in self._looked and now < self._looked[key] + _POLL_SECONDS:
            return True
        if isinstance(compiled._cache, _OptionalCache):
            if compiled._cache.holds(signature, compiled.targetctx):
                return False
            if queue is not None and key not in self._looked:
                function = compiled.py_func
                queue.place(function.__module__, function.__name__, signature, numba.config.CACHE_DIR)
        if queue is None or not queue.has_worker:
            self._unserved += min(now - self._last_miss, 1.0)  # a longer pause was not spent fitting
        self._looked[key] = self._last_miss = now
        return self._unserved < _PATIENCE_SECONDS


_backlog = _Backlog()


class _OptionalCache(FunctionCache):  # type: ignore[misc]
    """A cache that is damaged or cannot be written costs a compilation, and never the fit."""

    def holds(self, signature: Any, context: Any) -> bool:
        """Whether this version is on disk. Unlike loading, this does not start the compiler."""
        with suppress(Exception):
            return self._cache_file.load(self._index_key(signature, context.codegen())) is not None
        return False

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            found = super().load_overload(signature, context)
            # Two processes that save at once may give one file's name to different versions.
            return found if found is None or found.signature.args == tuple(signature) else None
        except Exception:  # unpickling a cut file can raise anything
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(Exception):  # saving reads the index too
            super().save_overload(signature, compiled)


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
    """Tells a person at a terminal, once, why a fit pauses."""

    shown = False

    def on_start(self, compilation: Any) -> None:
        ours = compilation.data["dispatcher"].py_func.__module__.startswith("separatrix.")
        if ours and not self.shown and sys.stderr is not None and sys.stderr.isatty():
            self.shown = True
            print("separatrix: compiling kernels for this machine (once, a few seconds)", file=sys.stderr)

    def on_end(self, compilation: Any) -> None:
        """Nothing to say."""


event.register("numba:compile", _CompileNotice())
