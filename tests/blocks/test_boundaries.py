"""Storage is known only within blocks/, and a cached kernel is never older than what it was made from."""

import ast
import dis
import inspect
import re
from importlib import import_module
from pathlib import Path
from types import CodeType, ModuleType

import numpy as np
import pytest
from numba.core.dispatcher import Dispatcher

import separatrix
from separatrix.blocks import jit

PACKAGE = Path(separatrix.__file__).parent
SOURCES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts): path.read_text("utf-8")
    for path in PACKAGE.rglob("*.py")
}
KERNEL_MODULES = sorted(name for name, text in SOURCES.items() if "separatrix.blocks.jit import" in text)


def test_no_source_outside_blocks_asks_for_the_class_of_a_block():
    checks = [
        f"{name}:{node.lineno}"
        for name, text in SOURCES.items()
        if not name.startswith("separatrix.blocks.") and re.search(r"\wBlock\b", text)
        for node in ast.walk(ast.parse(text))
        if re.search(r"\wBlock\b", classes_asked_for(node))
    ]
    assert not checks


def classes_asked_for(node):
    if isinstance(node, ast.Call) and getattr(node.func, "id", None) in ("isinstance", "issubclass"):
        return ast.unparse(node.args[1])
    is_type_test = isinstance(node, ast.Compare) and ast.unparse(node.left).startswith("type(")
    return ast.unparse(node) if is_type_test or isinstance(node, ast.MatchClass) else ""


def names_in(code):
    for instruction in dis.get_instructions(code):
        if instruction.opname == "LOAD_GLOBAL":
            yield instruction.argval
        elif isinstance(instruction.argval, CodeType):
            yield from names_in(instruction.argval)


def compiled_into(value, found):
    """Follow the bytecode as Numba does, and collect the names that ``jit.ingredients`` must have."""
    function = getattr(value, "py_func", getattr(value, "_defn", value))
    for writer in inspect.getclosurevars(function).nonlocals.values() if hasattr(value, "_defn") else ():
        if inspect.isfunction(writer):
            compiled_into(writer, found)
    if hasattr(function, "versions"):
        for version in function.versions.values():
            compiled_into(version, found)
        return
    module = function.__globals__["__name__"]
    found.add(module)
    for name in set(names_in(function.__code__)) & set(function.__globals__):
        used = function.__globals__[name]
        if isinstance(used, int | float | np.ndarray):
            found.add(f"{module}:{name}")
        elif isinstance(used, ModuleType):
            assert not used.__name__.startswith("separatrix"), "Import the piece itself."
        elif inspect.isroutine(used) or hasattr(used, "py_func") or hasattr(used, "_defn"):
            if used.__module__.startswith("separatrix."):
                compiled_into(used, found)
        elif inspect.isclass(used) and used.__module__.startswith("separatrix."):
            found.add(used.__module__)
        else:  # what writes LLVM runs as plain Python, and is covered by its source
            assert "intrinsic" in function.__globals__, f"The cache key cannot see {name} in {module}."


@pytest.mark.parametrize("module", KERNEL_MODULES)
def test_the_cache_key_covers_all_that_is_compiled_in(module):
    defined = vars(import_module(module))
    on_demand = [defined["_compiled_epoch"]()] if "_compiled_epoch" in defined else []
    for value in [*defined.values(), *on_demand]:
        if isinstance(value, Dispatcher):
            needed = set()
            compiled_into(value, needed)
            assert needed <= jit.ingredients(value.__module__).keys()


def test_the_cache_key_is_the_same_in_another_process(monkeypatch):
    fused = import_module("separatrix.optimize.fused_kernels").__name__
    monkeypatch.setattr("separatrix.core.threads._FIRST_PID", -1)
    assert jit._stamp.__wrapped__(fused) == jit._stamp(fused)


def test_the_cache_key_follows_a_constant_of_an_imported_piece(monkeypatch):
    fused = import_module("separatrix.optimize.fused_kernels").__name__
    before = jit._stamp.__wrapped__(fused)
    monkeypatch.setattr("separatrix.optimize.losses.tails._DEPTH", 21)
    assert jit._stamp.__wrapped__(fused) != before
