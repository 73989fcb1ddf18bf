import os
import pickle
import signal
import socket

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import separatrix as sx
from separatrix.datasets.dask import DaskDataset
from separatrix.training import cluster
from tests.training.streams import data
from tests.training.streams.test_faults import when


def arrays(rows=2000):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 6))
    return X, (X[:, 0] + rng.logistic(size=rows) > 0).astype(int), rng.random(rows)


def unknown_sizes(X, y, w):
    X, y, w = (da.from_array(np.concatenate([each, each]), chunks=700) for each in (X, y, w))
    first_copy = da.arange(4000, chunks=700) < 2000
    return X[first_copy], y[first_copy], w[first_copy]


LAYOUTS = {
    "split columns": lambda X, y, w: (
        da.from_array(X, (300, 2)),
        da.from_array(y, 300),
        da.from_array(w, 300),
    ),
    "other cuts": lambda X, y, w: (da.from_array(X, ((0, 900, 0, 1100), 6)), da.from_array(y, 170), w),
    "in memory": lambda X, y, w: (da.from_array(X, 300), y.tolist(), w),
    "unknown sizes": unknown_sizes,
    "unknown beside known": lambda X, y, w: (unknown_sizes(X, y, w)[0], y, da.from_array(w, 1000)),
    "sparse": lambda X, y, w: (da.from_array(X, 500).map_blocks(sp.csr_matrix), y, w),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_arrays_however_they_are_cut(layout):
    with dask.config.set(scheduler="threads"):
        model = sx.LogisticRegression().fit(*LAYOUTS[layout](*arrays()))
    assert_allclose(model.coef_, sx.LogisticRegression().fit(*arrays()).coef_, atol=1e-8)


def test_rows_stay_with_their_labels_through_a_shuffle(workers):
    frame = data.table().to_pandas()
    shuffled = dd.from_pandas(frame, npartitions=5).shuffle("size", ignore_index=True)
    model = sx.LogisticRegression().fit(shuffled[data.FEATURES], shuffled["y"])
    assert_allclose(
        model.coef_, sx.LogisticRegression().fit(frame[data.FEATURES], frame["y"]).coef_, atol=1e-7
    )


def test_bad_input_on_a_worker_is_named(workers):
    X, y, _ = arrays()
    with pytest.raises(sx.InputError, match="2,000 and 1,999"):
        sx.LogisticRegression().fit(da.from_array(X, 500), da.from_array(y[1:], 500))
    X[1203, 4] = np.nan
    with pytest.raises(sx.InputError, match=r"'x4' has a missing value .* in partition 2, row 203") as caught:
        sx.LogisticRegression().fit(da.from_array(X, 500), y)
    assert (caught.value.row, caught.value.column) == (1203, "x4")


def test_what_cannot_be_distributed_computes_nothing():
    X = da.from_delayed(dask.delayed(pytest.fail)("X was computed"), (10, 2), float)
    with pytest.raises(sx.InputError, match="squared_hinge"):
        sx.LinearSVC(loss="hinge").fit(X, np.arange(10) % 2)


def test_only_small_sums_come_back(workers, monkeypatch):
    reduce, sizes = DaskDataset.reduce, []

    def measured(*args, **kwargs):
        sizes.append(len(pickle.dumps(result := reduce(*args, **kwargs))))
        return result

    monkeypatch.setattr(DaskDataset, "reduce", measured)
    X, y, _ = arrays(160_000)
    model = sx.LogisticRegression(C=np.inf).fit(da.from_array(X, 40_000), da.from_array(y, 40_000))
    assert max(sizes) < 4000
    assert model.result_.passes <= 9
    assert_allclose(
        model.result_.objective, sx.LogisticRegression(C=np.inf).fit(X, y).result_.objective, 1e-8
    )


def test_a_worker_killed_in_mid_fit_leaves_the_result_unchanged(workers):
    X, y, w = (da.from_array(each, 100) for each in arrays())
    expected, killed = sx.LogisticRegression().fit(X, y, w), []

    def kill_the_fullest():
        held = workers.has_what()
        killed.append(workers.run(os.getpid)[max(held, key=lambda worker: len(held[worker]))])
        os.kill(killed[0], getattr(signal, "SIGKILL", signal.SIGTERM))

    with when("objective", kill_the_fullest):
        model = sx.LogisticRegression().fit(X, y, w)
    workers.wait_for_workers(2, timeout=120)
    assert killed[0] not in workers.run(os.getpid).values()
    assert_array_equal(model.coef_, expected.coef_)
    assert model.result_ == expected.result_


def test_a_local_cluster_listens_only_on_loopback(workers):
    import psutil

    processes = [psutil.Process(pid) for pid in (os.getpid(), *workers.run(os.getpid).values())]
    listening = [c for process in processes for c in process.net_connections() if c.status == "LISTEN"]
    assert {connection.laddr.ip for connection in listening} == {"127.0.0.1"}


def test_lazy_scores_follow_a_corrected_prior():
    X, y, _ = arrays()
    model = sx.ProbitRegression().fit(X, y).with_prior({0: 0.9, 1: 0.1})
    lazy = model.decision_function(da.from_array(X, 700))
    assert_allclose(lazy.compute(scheduler="sync"), model.decision_function(X))


def test_an_unreachable_scheduler_is_named(monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.3)
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))  # held, but not listening
        address = f"tcp://127.0.0.1:{ours.getsockname()[1]}"
        with pytest.raises(sx.InputError, match=f"Cannot reach .* {address}"), cluster.cluster(address):
            pass


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("method", ["predict", "predict_proba", "predict_log_proba", "decision_function"])
def test_prediction_is_lazy(method, classes):
    frame = data.table(classes=classes)
    X, y, _ = data.in_memory(frame, None, False)
    numbers = X.drop("region").to_numpy()
    for rows, lazy in [
        (X, data.dask_frame(frame, None, False)[0]),
        (numbers, da.from_array(numbers, (700, 2))),
    ]:
        predict = getattr(sx.LogisticRegression().fit(rows, y), method)
        with dask.config.set(scheduler=lambda *args, **kwargs: pytest.fail("computed too soon")):
            result = predict(lazy)
        expected, computed = predict(rows), result.compute(scheduler="sync")
        assert isinstance(result, da.Array)
        assert (result.dtype, result.shape[1:]) == (expected.dtype, expected.shape[1:])
        (assert_array_equal if method == "predict" else assert_allclose)(computed, expected)
