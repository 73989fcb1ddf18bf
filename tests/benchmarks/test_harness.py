import json
import math
import sys
import time
from functools import partial
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.svm import LinearSVC

from benchmarks import calibration, measure, pandas_script, publish, race, tables, workloads
from benchmarks.__main__ import main, run
from benchmarks.needs import Unavailable
from benchmarks.peers import PEERS
from benchmarks.problem import Data, Problem
from benchmarks.results import OURS, Options, Result, Target, Timing
from benchmarks.scoring import lower_bound, objective
from benchmarks.suites import discover
from benchmarks.suites.command_line import in_script_units, mixed_table

X, Y = workloads.tall(400, 5)
SMALL = Problem("small", partial(workloads.tall, 400, 5), ("scikit-learn lbfgs",))


@pytest.mark.parametrize("y", [Y, Y + (X[:, 0] > 0)])
def test_objective_is_scikit_learns(y):
    model = LogisticRegression().fit(X, y)
    expected = log_loss(y, model.predict_proba(X), normalize=False) + np.sum(model.coef_**2) / 2
    assert objective("logistic", X, y, model.coef_, model.intercept_) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize(
    ("kind", "y", "model"),
    [
        ("logistic", Y, LogisticRegression(solver="newton-cholesky", tol=1e-12)),
        ("logistic", Y + (X[:, 0] > 0), LogisticRegression(solver="newton-cholesky", tol=1e-12)),
        ("l1", Y, LogisticRegression(solver="saga", l1_ratio=1, tol=1e-10, max_iter=9999, random_state=0)),
        ("svm", Y, LinearSVC(dual=False, intercept_scaling=1e3, tol=1e-14)),
    ],
)
def test_the_bound_is_tight_at_the_optimum_and_never_above_it(kind, y, model):
    model.fit(X, y)
    optimum = objective(kind, X, y, model.coef_, model.intercept_)
    assert lower_bound(kind, X, y, model.coef_, model.intercept_) == pytest.approx(optimum, rel=1e-7)
    for noise in np.random.default_rng(0).normal(0, 0.05, (10, *model.coef_.shape)):
        assert lower_bound(kind, X, y, model.coef_ + noise, model.intercept_ + 0.1) <= optimum


@pytest.mark.parametrize("name", ["scikit-learn newton-cg", "glum irls-ls", "LIBLINEAR"])
def test_peers_solve_our_objective(name):
    data = Data("logistic", X, Y)
    try:
        fit, read = PEERS[name](data)
    except Unavailable as error:
        pytest.skip(str(error))
    answer = read(fit(1e-7))
    assert data.score(*answer) == pytest.approx(lower_bound("logistic", X, Y, *answer), rel=1e-8)


def test_calibration_finds_the_loosest_rung_and_a_run_tightens_a_loose_one():
    peer, optimum = SMALL.peers[0], calibration._optimum(SMALL)["optimum"]
    found = calibration.calibrate_peer(SMALL, peer, optimum, 60, {})
    looser = calibration.rung_of(found["tolerance"]) - 1
    first, second = race._time_peer(SMALL, peer, optimum, looser, 60)
    assert first.over
    assert second.gap <= 1e-6 < first.gap


def test_only_peers_that_could_win_or_lead_their_library_are_rerun():
    seconds = {"glum a": 2.0, "scikit-learn a": 3.5, "scikit-learn b": 4.0, "LIBLINEAR": 60.0}
    peers = {name: {"tolerance": 1e-4, "seconds": value} for name, value in seconds.items()}
    assert race.worth_running(peers | {"glum b": {"seconds": 1.0}}) == {"glum a", "scikit-learn a"}


@pytest.mark.skipif(sys.platform != "linux", reason="peak memory is read from /proc")
def test_peak_memory_counts_freed_arrays_but_not_earlier_peaks():
    np.ones(20_000_000).sum()
    assert measure.once(lambda: np.ones(5_000_000).sum())[1] == pytest.approx(40e6, rel=0.2)


def test_a_process_returns_its_result_or_its_error():
    assert measure.isolated(math.hypot, 3, 4) == 5
    with pytest.raises(measure.Failed, match="ValueError"):
        measure.isolated(time.sleep, -1)


def test_a_missing_data_set_names_its_package_and_the_rest_runs(monkeypatch, tmp_path, capsys):
    monkeypatch.setattr(workloads, "FASHION", tmp_path)
    suite = {"a": lambda _: workloads.fashion(), "b": lambda _: Result("b", Timing(OURS, 1.0))}
    results, crashed = run(suite, Options())
    assert (list(results), crashed) == (["b"], False)
    assert "apt-get install dataset-fashion-mnist" in capsys.readouterr().out


def test_an_unknown_workload_lists_the_known_ones(capsys):
    with pytest.raises(SystemExit):
        main(["tal"])
    assert ", ".join(discover()) in capsys.readouterr().err


def test_one_hot_matches_pandas():
    frame = pd.DataFrame({"x": [1.0, 0.0, 3.0], "c": pd.Categorical(["b", "a", "b"])})
    matrix, names = workloads.one_hot(frame)
    expected = pd.get_dummies(frame, prefix_sep="=", dtype=float)
    assert names == list(expected)
    np.testing.assert_array_equal(matrix.toarray(), expected)


def test_coefficients_in_the_users_units_give_the_same_scores_in_the_scripts():
    table = mixed_table(300)[["x3", "plan"]]
    raw = pd.get_dummies(table.fillna({"x3": table.x3.mean()}), prefix_sep="=", dtype=float)
    raw.insert(0, "x3 is missing", table.x3.isna() * 1.0)
    model = SimpleNamespace(terms_=list(raw), coef_=np.arange(1.0, 6)[None], intercept_=np.array([2.0]))
    design, terms = pandas_script.encode(table)
    coef, intercept = in_script_units(model, terms)
    np.testing.assert_allclose(design @ coef.T + intercept, raw.to_numpy() @ model.coef_.T + 2)


def test_writing_keeps_the_prose_and_the_rows_not_rerun(tmp_path):
    for folder in ("docs", "benchmarks"):
        (tmp_path / folder).mkdir()
    page = tmp_path / "docs" / "benchmarks.md"
    page.write_text(f"before\n{publish.START}\nstale\n{publish.END}\nafter\n")
    tall = Result("t", Timing(OURS, 1.0, 1e-9), [Timing("slow", 8.0, 1e-3, over=True)])
    tall.expect_ratio(10)
    other = Result("o", Timing(OURS, 2.0), targets=[Target("wait", 2, 15)])
    for fresh in ({"tall": tall}, {"other": other}):
        publish.publish(fresh, ["tall", "other"], tmp_path)
    text = page.read_text(encoding="utf-8")
    for expected in ("before\n", "after\n", "over 8.0×", "wait 2×"):
        assert expected in text
    assert "MISSED" not in text
    assert "ratio 8× (≥ 10×): MISSED" in tables.console(tall)
    assert "wait 2× (≤ 15×): met" in tables.console(other)
    assert "stale" not in text
    assert (tmp_path / "docs" / publish.IMAGE).stat().st_size > 1000
    assert list(json.loads((tmp_path / "benchmarks" / "results.json").read_text())) == ["tall", "other"]
