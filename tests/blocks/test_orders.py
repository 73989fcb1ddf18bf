"""A fit does not wait for a kernel that has a twin, and a later one finds it compiled."""

import os
import subprocess
import sys
import time

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import separatrix as sx
from separatrix.blocks import jit, orders, readiness
from separatrix.blocks.readiness import NotReadyError, has_twin, if_ready
from separatrix.training import problem


def doubled(value):
    return 2 * value


@pytest.fixture
def started(tmp_path, monkeypatch):
    """An empty cache, and the list of the workers that would have been started for it."""
    workers = []
    monkeypatch.delenv("SEPARATRIX_KERNELS")
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(jit, "orders", lambda: orders.Orders(tmp_path / "orders"))
    monkeypatch.setattr(jit, "_backlog", jit._Backlog())
    monkeypatch.setattr(jit, "_POLL_SECONDS", 0)
    monkeypatch.setattr(orders.Orders, "_start_worker", lambda *_: workers.append(1))
    return workers


def test_orders_share_one_worker_unless_it_has_died(started, tmp_path):
    twice = jit.kernel(doubled)
    assert [if_ready(twice, 1), if_ready(twice, 1), if_ready(twice, 1.5)] == [None] * 3
    assert (len(list(tmp_path.rglob("*.order"))), len(started)) == (2, 1)
    os.utime(tmp_path / "orders" / "busy", (0, 0))
    assert (if_ready(twice, 1j), len(started)) == (None, 2)
    assert jit.kernel(doubled)(1) == 2  # another process's copy, which waits
    assert (if_ready(twice, 3), twice.stats.cache_hits.total()) == (6, 1)


def test_a_caller_that_keeps_missing_rests_for_a_while(started, monkeypatch):
    monkeypatch.setattr(jit, "_POLL_SECONDS", 1000)
    monkeypatch.setattr(readiness, "_resting", {})
    twice, calls = jit.kernel(doubled), []

    def caller(value):
        calls.append(value)
        return twice(value)

    assert [if_ready(caller, value) for value in (1, 1.5, 2, 3)] == [None] * 4
    assert calls == [1, 1.5, 2]
    monkeypatch.setitem(readiness._resting, caller, 0.0)
    assert (twice(4), if_ready(caller, 5)) == (8, 10)


def test_without_a_worker_a_process_compiles_for_itself_in_the_end(started, monkeypatch):
    monkeypatch.setattr(sys, "frozen", True, raising=False)
    twice = jit.kernel(doubled)
    assert (if_ready(twice, 1), started) == (None, [])
    monkeypatch.setattr(jit, "_PATIENCE_SECONDS", jit._backlog._unserved)
    assert if_ready(twice, 1) == 2


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("kind", ["float32", "fortran", "sparse", "frame"])
def test_a_fit_with_no_kernel_ready_has_the_same_optimum(kind, classes, draw, monkeypatch):
    def refuse(*_):
        assert has_twin.get(), "The fit would have waited."
        raise NotReadyError

    X, y = draw(classes, 300)
    X = {
        "float32": np.tile(X, 7).astype(np.float32) + 100,
        "fortran": np.asfortranarray(X + 100),
        "sparse": sp.hstack([X, sp.random(300, 1500, 0.01, random_state=0)], "csr"),
        "frame": {"x": X[:, 0], "level": X[:, 1].round().astype(str)},
    }[kind]
    expected = sx.LogisticRegression().fit(X, y).predict_proba(X)
    monkeypatch.setattr(problem, "COMPILE_ABOVE", 0)
    monkeypatch.setattr("numba.core.registry.CPUDispatcher.__call__", refuse, raising=False)
    for solver in ("auto", "newton-cg"):
        assert_allclose(sx.LogisticRegression(solver=solver).fit(X, y).predict_proba(X), expected, atol=1e-5)


def test_small_fits_take_kernels_once_they_have_cost_as_much_as_loading_them(monkeypatch):
    monkeypatch.delenv("SEPARATRIX_KERNELS")
    monkeypatch.delitem(sys.modules, jit.__name__)
    monkeypatch.setattr(problem, "LEAST_COMPILED", 100_000)
    monkeypatch.setattr(problem, "_work_in_numpy", 0.0)
    answers = [problem.is_worth_compiling(size, size, 2) for size in (4e6, 4e6, 4e6, 1e5, 9e4)]
    assert answers == [False, False, True, True, False]


def test_a_script_that_exits_at_once_leaves_its_kernel_for_the_next(tmp_path):
    code = (
        "import numpy, separatrix.blocks.readiness as r, separatrix.optimize.losses.loss_kernels as k;"
        "print(r.if_ready(k.sum_of, numpy.ones(3)))"
    )
    env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), "SEPARATRIX_KERNELS": ""}
    first = subprocess.run([sys.executable, "-Werror", "-c", code], env=env, capture_output=True, text=True)
    assert (first.stdout, first.stderr) == ("None\n", "")
    [folder], deadline = tmp_path.rglob("orders.*"), time.monotonic() + 600
    while any(folder.iterdir()) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert [path.name.split("sum_of")[0] for path in tmp_path.rglob("*.nbc")] == ["loss_kernels."]
