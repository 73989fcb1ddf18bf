"""Data beyond memory: a Parquet file streamed on one machine, and a Dask array on two workers.

SEPARATRIX_STREAM_ROWS and SEPARATRIX_DASK_ROWS set smaller sizes, for a quick look.
"""

import os
import resource
import signal
import sys
import time
import warnings

import numpy as np
from scipy.special import expit

import separatrix as sx
from benchmarks.cache import cache_path
from benchmarks.measure import isolated, once, time_cap
from benchmarks.needs import need_module
from benchmarks.results import OURS, Result, Target, Timing
from separatrix.core.atomic import atomic_write

ORDER = 70
COLUMNS = 30
STREAM_ROWS = int(os.environ.get("SEPARATRIX_STREAM_ROWS", 50_000_000))
DASK_ROWS = int(os.environ.get("SEPARATRIX_DASK_ROWS", 4_000_000))
PARTITIONS = 8
PEER_SOLVERS = ("newton", "lbfgs", "admm")  # the default is last: its tasks run on after it is stopped
PEER_SECONDS = 45


class _TooLong(BaseException):
    pass


def _rows(count, seed):
    """Correlated columns of unequal scales, with labels from a logistic model."""
    design, rng = np.random.default_rng(0), np.random.default_rng([1, seed])
    mixing = np.eye(COLUMNS) + design.normal(size=(COLUMNS, COLUMNS)) / 12
    scales, truth = np.geomspace(1 / 3, 3, COLUMNS), design.normal(size=COLUMNS) / 3
    X = rng.standard_normal((count, COLUMNS), dtype=np.float32) @ (mixing * scales).astype(np.float32)
    return X, (rng.random(count) < expit(X @ (truth / scales) - 1)).astype(np.int8)


def tall_parquet(rows):
    """The path of one file of float32 columns, in row groups of 131,072 compressed with Snappy."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    path, group = cache_path(_rows, ".parquet", rows), 1 << 17
    if not path.exists():
        schema = pa.schema([*((f"x{j}", pa.float32()) for j in range(COLUMNS)), ("y", pa.int8())])
        with atomic_write(path) as file, pq.ParquetWriter(file, schema, use_dictionary=False) as writer:
            for start in range(0, rows, group):
                X, y = _rows(min(group, rows - start), start)
                writer.write_table(pa.table([*np.ascontiguousarray(X.T), y], schema=schema))
    return path


def _stream(path):
    """The time, the peak memory of the whole process, and the result of a fit with standard errors."""
    model, start = sx.LogisticRegression(C=np.inf), time.perf_counter()
    errors = [row["std_error"] for row in model.fit(sx.scan(path, target="y")).summary().to_dicts()]
    seconds = time.perf_counter() - start
    assert model.result_.converged
    assert np.isfinite(errors).all()
    return Timing(OURS, seconds, model.result_.gap, _peak_bytes()), model.result_.passes


def _peak_bytes():
    if sys.platform == "linux":  # getrusage would also count the parent's memory before it was replaced
        with open("/proc/self/status") as status:
            return 1024 * int(status.read().split("VmHWM:")[1].split()[0])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def streamed(options):
    need_module("pyarrow")
    tenth, whole = (isolated(tall_parquet, rows) for rows in (STREAM_ROWS // 10, STREAM_ROWS))
    isolated(_stream, isolated(tall_parquet, 200_000))  # so that neither measurement holds a compiler
    (small, _), (ours, passes) = isolated(_stream, tenth), isolated(_stream, whole)
    targets = [
        Target("peak memory", ours.memory / 1e9, 1, style="{:.2f} GB"),
        Target("memory over that of a tenth of the rows", ours.memory / small.memory, 1.25),
        Target("passes", passes, 8, style="{:.0f}"),
    ]
    note = "Unpenalised, with standard errors. The values are float32. Memory is that of the whole process."
    title = f"streaming {STREAM_ROWS:,} × {COLUMNS} from Parquet"
    return Result(title, ours, targets=targets, notes=[note], passes=passes)


def _partition(number):
    X, y = _rows(DASK_ROWS // PARTITIONS, number)
    return np.column_stack([X, y]).astype(np.float64)


def _on_workers():
    import dask
    import dask.array as da
    from distributed import wait

    shape = DASK_ROWS // PARTITIONS, COLUMNS + 1
    table = da.concatenate(
        [da.from_delayed(dask.delayed(_partition)(n), shape, float) for n in range(PARTITIONS)]
    )
    X, y = dask.persist(*(part.map_blocks(np.ascontiguousarray) for part in (table[:, :-1], table[:, -1])))
    wait([X, y])
    return X, y


def _objective(model, X, y):
    """scikit-learn's objective at C=1, computed alike for every contender."""
    import dask.array as da

    weights = np.ravel(model.coef_)
    scores = X @ weights + float(np.ravel(model.intercept_)[0])
    return float((da.logaddexp(0, scores) - y * scores).sum().compute()) + float(weights @ weights) / 2


def _peer(solver, X, y, optimum):
    """dask-ml at its default tolerance, stopped if it takes too long."""
    from dask_ml.linear_model import LogisticRegression

    def stop(*_):
        raise _TooLong

    model, who = LogisticRegression(solver=solver), f"dask-ml {solver}"
    signal.signal(signal.SIGALRM, stop)  # an exception, unlike time_cap, lets the cluster close
    try:
        with time_cap(PEER_SECONDS), warnings.catch_warnings(action="ignore"):
            seconds = once(lambda: model.fit(X, y))[0]
    except _TooLong:
        return Timing(who, PEER_SECONDS, over=True)
    return Timing(who, seconds, _objective(model, X, y) / optimum - 1)


def _race(solvers):
    from separatrix.training.cluster import cluster

    with cluster("local", workers=2):
        X, y = _on_workers()
        model = sx.LogisticRegression().fit(X, y)  # the workers load their libraries
        seconds = min(once(lambda: model.fit(X, y))[0] for _ in range(2))
        optimum = _objective(model, X, y)
        if solvers:
            _peer("newton", X[:2000], y[:2000], np.inf)
        peers = [_peer(solver, X, y, optimum) for solver in solvers]
        return Timing(OURS, seconds, model.result_.gap), model.result_.passes, peers


def distributed(options):
    need_module("distributed")
    if not options.ours_only:
        need_module("dask_ml", "dask-ml")
    ours, passes, peers = isolated(_race, () if options.ours_only else PEER_SOLVERS)
    result = Result(f"{DASK_ROWS:,} × {COLUMNS} on two Dask workers", ours, peers, passes=passes)
    if gaps := [peer.gap for peer in peers if not peer.over]:
        result.targets.append(Target("objective above the lowest peer's", -min(gaps), 1e-12, style="{:.0e}"))
    if peers:
        default = peers[-1]
        result.targets.append(Target("ratio to its default solver", default.seconds / ours.seconds, 5, True))
    result.expect_ratio(5)
    return result


WORKLOADS = {"stream": streamed, "dask": distributed}
