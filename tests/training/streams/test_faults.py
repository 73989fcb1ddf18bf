import os
import signal
import subprocess
import sys
import tempfile
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import separatrix as sx
from separatrix.blocks import DenseBlock
from separatrix.core import progress
from separatrix.optimize.objective import Objective
from tests.training.streams import data

posix_only = pytest.mark.skipif(os.name != "posix", reason="uses signals and resource limits")
WRITERS = {"parquet": data.parquet, "csv": data.csv}


def when(words, action):
    """Run ``action`` once, as soon as progress mentions ``words``."""
    pending = [action]
    return progress.listening(lambda text: pending.pop()() if pending and words in text else None)


def interrupt():
    raise KeyboardInterrupt


@pytest.mark.parametrize(
    ("name", "options", "alternative"),
    [
        ("Perceptron", {}, "LogisticRegression|partial_fit"),
        ("LinearSVC", {"loss": "hinge"}, "squared_hinge"),
        ("LogisticRegression", {"l1_ratio": 1.0}, "l1_ratio=0"),
        ("LogisticRegression", {"firth": True}, "finite C"),
        ("LogisticRegression", {"solver": "sgd"}, "solver='auto'"),
        ("LogisticRegression", {"basis": "spline"}, "poly"),
    ],
)
def test_what_cannot_stream_says_so_before_reading(name, options, alternative, tmp_path):
    (tmp_path / "t.parquet").write_bytes(b"PAR1 and then nothing that could be read")
    with pytest.raises(sx.InputError, match=alternative):
        getattr(sx, name)(**options).fit(sx.scan(tmp_path, target="y"))


def test_mistaken_calls(tmp_path):
    with pytest.raises(sx.InputError, match="holds no files"):
        sx.scan(tmp_path, target="y")
    with pytest.raises(sx.InputError, match="matches no file"):
        sx.scan(tmp_path / "*.csv", target="y")
    (scan,) = data.parquet(data.table(), tmp_path, False)
    with pytest.raises(sx.InputError, match="target="):
        sx.LogisticRegression().fit(scan, [0, 1])
    with pytest.raises(sx.InputError, match="Did you mean 'region'"):
        sx.LogisticRegression().fit(sx.scan(tmp_path, target="regoin"))
    with pytest.raises(TypeError, match="only be passed to fit"):
        sx.LogisticRegression().fit(scan).predict(scan)


@pytest.mark.parametrize("suffix", WRITERS)
@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda frame: frame.rename({"a": "b"}), "other columns .* lacks 'a' and adds 'b'"),
        (lambda frame: frame.with_columns(size=pl.lit("large")), "'size'"),
    ],
)
def test_a_part_with_other_columns_is_named(suffix, change, message, tmp_path):
    frame = data.table()
    WRITERS[suffix](frame, tmp_path, False)
    getattr(change(frame), f"write_{suffix}")(tmp_path / f"z.{suffix}")
    with pytest.raises(sx.InputError, match=message) as caught:
        sx.LogisticRegression().fit(sx.scan(tmp_path, target="y"))
    assert f"z.{suffix}" in str(caught.value)


def test_columns_may_come_in_another_order(tmp_path):
    frame = data.table().select("a", "year", "y")
    frame.write_parquet(tmp_path / "1.parquet")
    frame.select("y", "year", "a").write_parquet(tmp_path / "2.parquet")
    expected = sx.LogisticRegression().fit(frame.drop("y"), frame["y"], 2.0)
    assert_allclose(sx.LogisticRegression().fit(sx.scan(tmp_path, target="y")).coef_, expected.coef_)


@pytest.mark.parametrize(
    "damage", [lambda b: b[: len(b) // 2], lambda b: b[:4] + bytes(3000) + b[3004:], lambda b: b""]
)
def test_a_damaged_part_is_named(damage, tmp_path):
    (scan,) = data.parquet(data.table(), tmp_path, False)
    part = tmp_path / "part-2.parquet"
    part.write_bytes(damage(part.read_bytes()))
    with pytest.raises(
        sx.InputError, match=r"part-2.parquet (is not a whole Parquet|is empty|cannot be read)"
    ):
        sx.LogisticRegression().fit(scan)


@pytest.mark.parametrize(("suffix", "place"), [("parquet", "row 1801"), ("csv", "line 1802")])
@pytest.mark.parametrize(("column", "value"), [("a", None), ("a", np.inf), ("w", -1.0), ("region", None)])
def test_a_bad_cell_is_named_by_its_file_and_line(suffix, place, column, value, tmp_path):
    frame = data.table()
    frame[2500, column] = value
    with pytest.raises(sx.InputError, match=f"part-2.{suffix}, {place}") as caught:
        sx.LinearDiscriminantAnalysis().fit(*WRITERS[suffix](frame, tmp_path, True))
    assert (caught.value.row, caught.value.column) == (2500, None if column == "w" else column)


@pytest.mark.filterwarnings("ignore:Left out")
@pytest.mark.parametrize(("column", "value"), [("a", None), ("w", -1.0)])
def test_the_row_of_an_error_counts_unlabelled_rows_too(column, value, tmp_path):
    frame = data.table()
    frame[2500, column] = value
    frame[[3, 2499], "y"] = None
    with pytest.raises(sx.InputError) as caught:
        sx.LogisticRegression(class_weight="balanced").fit(*data.parquet(frame, tmp_path, True))
    assert caught.value.row == 2500


@pytest.mark.parametrize("removed", [False, True])
def test_a_file_that_changes_between_passes_is_named(removed, tmp_path):
    (scan,) = data.parquet(data.table(), tmp_path, False)
    part = tmp_path / "part-2.parquet"
    change = part.unlink if removed else lambda: data.table(seed=1)[700:].write_parquet(part)
    message = "Cannot read .*part-2" if removed else "part-2.parquet changed"
    with when("objective", change), pytest.raises(sx.InputError, match=message):
        sx.LogisticRegression().fit(scan)


def test_a_csv_is_parsed_once_and_leaves_nothing_behind(tmp_path, monkeypatch):
    scratch, source = tmp_path / "scratch", tmp_path / "t.csv"
    scratch.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    data.table().write_csv(source)
    with when("objective", interrupt), pytest.raises(KeyboardInterrupt):
        sx.LogisticRegression().fit(sx.scan(source, target="y"))
    with when("pass", source.unlink):
        assert sx.LogisticRegression().fit(sx.scan(source, target="y")).result_.converged
    assert not list(scratch.iterdir())


def run_fit(tmp_path, setup):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    data.table().write_csv(tmp_path / "t.csv")
    script = f"""
import os, resource, signal, polars as pl, separatrix as sx
from separatrix.learners.fit import fit
from separatrix.learners.likelihood import LogisticLearner
{setup}
fit(LogisticLearner(), sx.scan("t.csv", target="y"))
"""
    environment = os.environ | {"TMPDIR": str(scratch), "PYTHONDONTWRITEBYTECODE": "1"}
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert not list(scratch.iterdir())
    return done


@posix_only
def test_a_full_disk_is_named(tmp_path):
    done = run_fit(tmp_path, "resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))")
    assert "InputError: The disk is full" in done.stderr
    assert "TMPDIR" in done.stderr


@posix_only
def test_termination_while_parsing_leaves_nothing_behind(tmp_path):
    done = run_fit(tmp_path, "pl.DataFrame.__setstate__ = lambda *args: signal.raise_signal(signal.SIGTERM)")
    assert done.returncode == -signal.SIGTERM


@pytest.mark.parametrize(("name", "classes", "C"), [("LogisticRegression", 2, np.inf), ("LinearSVC", 3, 1.0)])
def test_an_interrupted_fit_resumes_from_its_checkpoint(name, classes, C, tmp_path, tmp_path_factory):
    (scan,) = data.parquet(data.table(classes=classes), tmp_path, True)
    path, model = tmp_path_factory.mktemp("saved") / "fit.json", getattr(sx, name)(C=C)
    heard = []
    with progress.listening(heard.append):
        expected, coefficients = model.fit(scan).result_, model.coef_
    late = [text for text in heard if "objective" in text][-2]
    with sx.checkpoint(path), when(late, interrupt), pytest.raises(KeyboardInterrupt):
        model.fit(scan)
    assert list(path.parent.iterdir()) == [path]
    with sx.checkpoint(path):
        model.fit(scan)
    assert round(expected.passes - model.result_.passes, 9) >= 2
    assert_allclose(model.coef_, coefficients, atol=1e-7)
    assert not path.exists()


def test_a_checkpoint_of_another_fit_is_refused_and_kept(tmp_path):
    frame, path = data.table(), tmp_path / "fit.json"
    rows = data.in_memory(frame, tmp_path, False)
    with sx.checkpoint(path), pytest.warns(sx.ConvergenceWarning):
        sx.LogisticRegression(max_iter=1).fit(*rows)
    saved = path.read_bytes()
    for model, other, message in [
        (sx.LogisticRegression(C=2), rows, r"other settings \('C'\)"),
        (sx.LinearSVC(), rows, r"other settings \('estimator'\)"),
        (sx.LogisticRegression(), (rows[0][1:], rows[1][1:]), "other data"),
        (sx.LogisticRegression(), (rows[0].with_columns(a=pl.col("a").reverse()), rows[1]), "other data"),
    ]:
        with sx.checkpoint(path), pytest.raises(sx.InputError, match=message):
            model.fit(*other)
        assert path.read_bytes() == saved
    with sx.checkpoint(path):
        assert sx.LogisticRegression().fit(*rows).result_.converged
    for content in (saved[:-20], b"my notes"):
        path.write_bytes(content)
        with pytest.raises(sx.InputError, match="not a checkpoint"), sx.checkpoint(path):
            pass


def test_a_fit_resumes_though_its_solver_reported_a_rounded_objective(tmp_path, monkeypatch):
    def rounded(self):
        return self.rows.remake(lambda rows: replace(rows, X=DenseBlock(rows.X.to_dense().round(2))))

    monkeypatch.setattr(Objective, "rounded", lambda self: replace(self, rows=rounded(self)))
    X, y = np.random.default_rng(0).standard_normal((60, 150)), np.arange(60) % 4
    model, path = sx.LogisticRegression(), tmp_path / "fit.json"
    expected = model.fit(X, y).coef_
    second = f"objective {model.result_.history[1].objective:.8g}"
    with sx.checkpoint(path), when(second, interrupt), pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    monkeypatch.undo()
    with sx.checkpoint(path):
        assert model.fit(X, y).result_.solver == "l-bfgs"
    assert_allclose(model.coef_, expected, atol=1e-5)
