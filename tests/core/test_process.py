"""A fit as a guest in someone's process: threads, memory, imports and a read-only install."""

import os
import shutil
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import joblib
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_info, threadpool_limits

import separatrix as sx
from separatrix.core import threads
from separatrix.core.threads import serial_blas, share_rows, sharing, thread_count
from separatrix.datasets import MemoryDataset
from separatrix.learners import fit


@pytest.fixture(scope="module")
def large():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((350_000, 30)) + np.arange(30) ** 3
    return X, (X[:, 0] + rng.logistic(size=len(X)) > 0).astype(int)


def coefficients(X, y):
    return sx.LogisticRegression().fit(X, y).coef_


def run(code, **environment):
    done = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, env=os.environ | environment
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.strip()


def test_concurrent_fits_give_the_same_bits_and_restore_blas(large):
    alone = coefficients(*large)
    limits = [pool["num_threads"] for pool in threadpool_info()]
    with ThreadPoolExecutor(4) as pool:
        for result in pool.map(lambda _: coefficients(*large), range(8)):
            assert_array_equal(result, alone)
    assert [pool["num_threads"] for pool in threadpool_info()] == limits


def test_joblib_workers(large):
    alone = coefficients(*large)
    for result in joblib.Parallel(2)(joblib.delayed(coefficients)(*large) for _ in range(2)):
        assert_allclose(result, alone, atol=1e-9)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_can_fit(large):
    alone = coefficients(*large)
    if (child := os.fork()) == 0:
        try:
            os._exit(0 if np.array_equal(coefficients(*large), alone) else 1)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0


def test_thread_limits_are_honoured(monkeypatch):
    with threadpool_limits(1), serial_blas():
        assert thread_count() == 1
    monkeypatch.setenv("NUMBA_NUM_THREADS", "1")
    assert thread_count() == 1


def test_a_containers_quota_is_honoured(monkeypatch):
    monkeypatch.setattr(joblib, "cpu_count", lambda: 1)
    monkeypatch.setattr(threads, "_cpu_count", threads._cpu_count.__wrapped__)
    assert thread_count() == 1


def test_the_public_names_are_listed_and_load():
    assert dir(sx) == sx.__all__
    assert {"Status", "ConvergenceWarning", "plot", "losses", "__version__"} <= set(sx.__all__)
    assert all(getattr(sx, name) is not None for name in sx.__all__)
    assert not hasattr(sx, "Message")


def test_rows_are_shared_only_where_threads_are_spare():
    def runs(*_):
        return share_rows(lambda run: (run.start, run.stop), 1_000_001)

    assert runs() == [(0, 1_000_001)]
    with sharing(3):
        assert runs() == [(0, 333_333), (333_333, 666_667), (666_667, 1_000_001)]
        assert len(share_rows(lambda run: run, 1000)) == 1
        assert MemoryDataset(range(3), 3).reduce(runs) == [(0, 1_000_001)] * 3


def test_many_threads_give_the_same_fit_in_little_more_memory(monkeypatch):
    rng, rows, width = np.random.default_rng(0), 150_000, 1_000_000
    columns = (width * rng.random(rows * 30) ** 4).astype(np.int32)
    X = sp.csr_array(
        (np.full(rows * 30, 0.2), columns, np.arange(rows + 1, dtype=np.int32) * 30), (rows, width)
    )
    y = X @ rng.standard_normal(width) + rng.logistic(size=rows) > 0
    sx.LogisticRegression().fit(X, y)  # the compiler's memory is not the fit's
    peaks, objectives = [], []
    for count in (2, 64):
        monkeypatch.setattr(fit, "thread_limit", lambda _, count=count: count)
        tracemalloc.start()
        objectives.append(sx.LogisticRegression().fit(X, y).result_.objective)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert objectives[1] == pytest.approx(objectives[0], rel=1e-6)
    assert peaks[1] < 1.5 * peaks[0]


def test_large_results_use_few_lanes_however_many_threads():
    merged = MemoryDataset(range(64), 64).reduce(
        lambda part: {threading.get_ident()}, set.union, result_bytes=1 << 28
    )
    assert len(merged) <= 2


@pytest.mark.parametrize("order", ["C", "F"])
def test_no_second_copy(large, order):
    X, y = np.asarray(large[0], order=order), large[1]
    coefficients(X, y)
    tracemalloc.start()
    coefficients(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 4


def test_import_is_light_and_small_fits_load_no_compiler():
    loaded = "print(sorted({'numba', 'sklearn', 'numpy'} & set(sys.modules)))"
    fit = "sx.LogisticRegression().fit([[0], [1], [2]], [0, 1, 0]).predict([[1]])"
    assert run(f"import sys, separatrix as sx; {loaded}; {fit}; {loaded}") == "[]\n['numpy', 'sklearn']"


def test_kernels_work_when_no_cache_can_be_written(tmp_path):
    package = tmp_path / "separatrix"
    shutil.copytree(Path(sx.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    # A file where each cache folder would go stops even root from writing one.
    for folder in [package, *filter(Path.is_dir, package.rglob("*"))]:
        (folder / "__pycache__").touch()
    blocked = str(package / "__pycache__" / "nothing")
    code = (
        "import numpy as np, separatrix.blocks as b; print(b.__file__);"
        "print(b.with_kernels(b.DenseBlock(np.ones((2, 3)))).times(np.ones((3, 1))).sum())"
    )
    output = run(code, PYTHONPATH=str(tmp_path), HOME=blocked, XDG_CACHE_HOME=blocked, NUMBA_CACHE_DIR="")
    assert output.splitlines() == [str(package / "blocks" / "__init__.py"), "6.0"]


FORKED_POLARS = """
import datetime as dt, multiprocessing, numpy as np, polars as pl
random = np.random.default_rng(0)
part = pl.DataFrame({
    "x": random.normal(size=300), "n": [None, 1, 2] * 100, "flag": [True, None, False, True] * 75,
    "city": random.choice(["a", "b", "c"], 300), "day": [dt.date(2020, 1, 1 + i % 28) for i in range(300)],
    "size": pl.Series(["small", "large", None] * 100, dtype=pl.Enum(["small", "large"])),
    "kind": pl.Series(["p", "q", "r", "s", "t"] * 60, dtype=pl.Categorical),
    "y": random.choice(["no", "yes"], 300),
})
frame = pl.concat([part.sort("x"), part], rechunk=False)
X, y = frame.drop("y"), frame["y"]
def fit():
    import separatrix as sx
    model = sx.LogisticRegressionCV(Cs=[1], cv=2, missing="indicate").fit(X, y)
    return model.terms_, model.predict_proba(X).round(6).tolist()
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.apply_async(fit).get(120) == fit())
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_worker_can_fit_a_polars_frame():
    assert run(FORKED_POLARS, PYTHONWARNINGS="ignore") == "True"
