import json
import pickle
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp

import separatrix as sx
from separatrix.evaluation import profiling
from separatrix.evaluation.binning import round_edges
from separatrix.evaluation.shifts import MOVED, column_shifts
from separatrix.evaluation.tally import Tally
from separatrix.training.sample import sample_of
from tests.evaluation.populations import gaussian_rows, reloaded

pytestmark = pytest.mark.filterwarnings("ignore::separatrix.DataWarning")


def applicants(rng, rows, share=0.3):
    """Columns of every awkward shape, drawn class by class."""
    bad = rng.random(rows) < share
    X = {
        "income": rng.lognormal(10 - 0.7 * bad, 0.5),
        "age": rng.integers(18, 80, rows),
        "debt": np.where(rng.random(rows) < 0.7 - 0.3 * bad, 0, rng.pareto(1.5, rows)),
        "flag": rng.random(rows) < 0.02,
        "gappy": np.where(rng.random(rows) < 0.1, np.nan, rng.normal(size=rows)),
        "city": np.where(rng.random(rows) < 0.2 + 0.3 * bad, "Oslo", rng.choice(["Rio", "Bern"], rows)),
        "shop": np.char.add("s", np.minimum(rng.zipf(1.4, rows), 40).astype(str)),
    }
    return pl.DataFrame(X), np.where(bad, "bad", "good")


@pytest.fixture(scope="module")
def model():
    X, y = applicants(np.random.default_rng(0), 3000)
    return sx.LogisticRegression(missing="indicate").fit(X, y).with_positive("bad")


def entry(found, column):
    return next(each for each in found.to_dicts() if each["column"] == column)


@pytest.mark.parametrize(
    ("column", "change", "figure"),
    [
        ("income", pl.col("income") * 100, "out_of_range"),
        ("age", pl.lit(None, pl.Float64), "missing"),
        ("city", pl.col("city") + "!", "new_levels"),
    ],
)
def test_the_broken_column_is_named_even_in_a_few_rows(model, column, change, figure):
    X = applicants(np.random.default_rng(1), 500)[0].with_columns(change.alias(column))
    for rows in (X, X[:5]):
        found = sx.drift(model, rows)
        assert found.moved == [column]
        assert entry(found, column)[figure] > 0.99
        assert column in repr(found).splitlines()[0]


def test_psi_is_the_textbooks_and_effects_add_up_to_the_change_in_the_mean_score():
    rng = np.random.default_rng(2)
    (X, y), later = gaussian_rows(rng, 2000, [0.5, 0.5]), gaussian_rows(rng, 3000, [0.5, 0.5])[0]
    later[:, 0] += 0.8
    model = sx.LogisticRegression().fit(X, y)
    found, edges = sx.drift(model, later), model._fitted.training_profile.columns[0].edges
    then, now = (np.histogram(rows[:, 0], edges)[0] / len(rows) for rows in (X, later))
    assert entry(found, "x0")["psi"] == pytest.approx((now - then) @ np.log(now / then), rel=0.02)
    change = model.decision_function(later).mean() - model.decision_function(X).mean()
    assert sum(each["effect"] for each in found.to_dicts()) == pytest.approx(change)
    assert entry(sx.drift(model.with_positive(0), later), "x0")["effect"] == -entry(found, "x0")["effect"]


@pytest.mark.parametrize("training", [40, 400, 6000])
def test_fresh_rows_raise_under_one_percent_of_alarms_at_any_size(training):
    rng, alarms = np.random.default_rng(training), []
    pool = applicants(rng, 20_000)[0]
    for _ in range(4):
        model = sx.LogisticRegression(missing="indicate", C=0.01).fit(*applicants(rng, training))._fitted
        profile = model.training_profile
        for size in [1, 2, 5, 20, 100, 1000] * 5 + [len(pool)]:
            tally = Tally.of(model, profile, pool[rng.permutation(len(pool))[:size]], scoring=False)
            alarms += [any(s.exceeds(MOVED) for s in column_shifts(model, profile, tally, profile.weights))]
    assert np.mean(alarms) < 0.01


def test_batches_add_up_to_the_whole_and_weights_are_repeats(model, tmp_path):
    X, y = applicants(np.random.default_rng(3), 300)
    X = X.with_columns(pl.col("age") + 20)
    whole = sx.drift(model, X)
    X.with_columns(y=y).write_parquet(tmp_path / "week.parquet")
    scan = sx.scan(tmp_path / "week.parquet", target="y")
    others = [sx.drift(model, rows) for rows in (X.iter_slices(70), X.lazy(), scan)]
    for found in [
        *others,
        sx.drift(reloaded(model, tmp_path), X),
        sx.drift(pickle.loads(pickle.dumps(model)), X),
    ]:
        assert found.moved == whole.moved == ["age"]
        for ours, theirs in zip(found.to_dicts(), whole.to_dicts(), strict=True):
            assert ours == pytest.approx(theirs)
    weights = np.arange(300) % 3
    repeated = sx.drift(model, X[np.arange(300).repeat(weights)])
    assert entry(sx.drift(model, X, weights), "age")["effect"] == pytest.approx(
        entry(repeated, "age")["effect"]
    )


def test_dask_partitions_add_up():
    array = pytest.importorskip("dask.array")
    X, y = gaussian_rows(np.random.default_rng(4), 300, [0.5, 0.5])
    model = sx.LogisticRegression().fit(X, y)
    assert sx.drift(model, array.from_array(X + 2, 100)).score_psi == sx.drift(model, X + 2).score_psi


@pytest.mark.parametrize("how", ["sgd", "lda", "records", "dask"])
def test_a_fit_in_parts_has_the_profile_of_all_its_rows(how, tmp_path, monkeypatch):
    monkeypatch.setattr("separatrix.training.running_sample.SAMPLED_ROWS", 400)
    rng = np.random.default_rng(6)
    X, y = applicants(rng, 2400)
    X, later = X.drop("shop"), applicants(rng, 3000)[0]
    X = X.with_columns(X["age"].sort())  # no one part stands for the whole
    model = sx.LogisticRegression(missing="indicate", solver="auto" if how == "dask" else "sgd")
    if how == "dask":
        model.fit(pytest.importorskip("dask.dataframe").from_pandas(X.to_pandas(), 4), y)
    else:
        model = sx.LinearDiscriminantAnalysis(missing="indicate") if how == "lda" else model
        for at in range(0, len(y), 400):
            part = X[at : at + 400]
            part = part.to_dicts() if how == "records" else part.to_pandas() if at % 800 else part
            model.partial_fit(part, y[at : at + 400], classes=["bad", "good"])
            model.save(tmp_path / "so far.json")
    assert b"LabelledRows" not in pickle.dumps(model)
    for each in (model, reloaded(model, tmp_path)):
        assert sx.drift(each, later).moved == []
        assert sx.drift(each, later.with_columns(pl.col("income") * 100)).moved == ["income"]


MODELS = {
    "class weights": lambda X, y: sx.LogisticRegression(class_weight="balanced").fit(X, y),
    "undersampled": lambda X, y: sx.Balanced(sx.LogisticRegression(), method="undersample").fit(X, y),
    "calibrated": lambda X, y: sx.Calibrated(sx.LinearSVC(), cv=2).fit(X, y),
    "prior": lambda X, y: sx.LogisticRegression().fit(X, y).with_prior("uniform"),
    "qda": lambda X, y: sx.QuadraticDiscriminantAnalysis().fit(X, y),
    "formula": lambda X, y: sx.glm("y ~ a * b", X.assign(y=y == 0)),
}


@pytest.mark.parametrize("name", [*MODELS, "stream"])
def test_every_model_profiles_the_rows_as_they_were_given(name, tmp_path):
    rng = np.random.default_rng(5)
    (X, y), (later, _) = (gaussian_rows(rng, 900, [0.85, 0.1, 0.05]) for _ in range(2))
    X, later = (pd.DataFrame(rows[:, :2], columns=["a", "b"]) for rows in (X, later))
    X.assign(y=y).to_csv(tmp_path / "rows.csv", index=False)
    stream = sx.scan(tmp_path / "rows.csv", target="y")
    model = MODELS[name](X, y) if name in MODELS else MODELS["class weights"](stream, None)
    X.iloc[:] = 0.0  # the model has its own copy
    assert sx.drift(model, later).moved == []
    assert not sx.drift(model, later).score_moved
    assert sx.drift(model, later.assign(b=later["b"] + 3)).moved == ["b"]


def test_a_fit_to_complete_rows_compares_complete_rows():
    X, y = applicants(np.random.default_rng(12), 400)
    for model in (
        sx.glm("y ~ gappy * age", X.with_columns(y=y)),
        sx.LogisticRegression(missing="drop").fit(X, y),
    ):
        found = sx.drift(model, X)
        assert (found.rows, found.moved) == (X["gappy"].is_not_nan().sum(), [])


def test_a_corrected_prior_is_no_drift(model):
    later = applicants(np.random.default_rng(6), 2000, share=0.95)[0]
    assert "income" in sx.drift(model, later).moved
    corrected = sx.drift(model.with_prior({"bad": 0.95}), later)
    assert (corrected.moved, corrected.score_moved) == ([], False)


def test_texts_that_change_language_have_moved():
    rng, words = np.random.default_rng(7), np.array([f"w{at}" for at in range(300)])
    texts = [" ".join(words[np.minimum(rng.zipf(1.3, 12), 299)]) for _ in range(600)]
    model = sx.LogisticRegression(text=["body"]).fit({"body": texts[:300]}, np.arange(300) % 2)
    assert sx.drift(model, {"body": texts[300:]}).moved == []
    assert sx.drift(model, {"body": [text.replace("w", "z") for text in texts[300:]]}).moved == ["body"]


def test_wide_data_has_a_small_profile_of_the_columns_that_matter(tmp_path):
    rng = np.random.default_rng(8)
    y = np.arange(400) % 2
    X = sp.hstack(
        [sp.random_array((400, 5000), density=0.002, rng=rng), (y + rng.random(400))[:, None]]
    ).tocsr()
    model = sx.LogisticRegression().fit(X, y)
    model.save(tmp_path / "m.json")
    assert len(json.dumps(json.loads((tmp_path / "m.json").read_text())["profile"])) < 50_000
    found = sx.drift(model, X * 10)
    assert (found.moved, found.unprofiled, found.score_moved) == (["x5000"], 4801, True)


def test_a_wide_array_is_profiled_in_parts_as_it_would_be_whole(monkeypatch, tmp_path):
    rng = np.random.default_rng(0)
    X, weights = rng.standard_normal((2500, 600)), rng.integers(0, 3, 2500)
    y = X[:, 7] + rng.logistic(size=len(X)) > 0

    def profile():
        sx.LogisticRegression(C=0.001).fit(X, y, weights).save(tmp_path / "m.json")
        return json.loads((tmp_path / "m.json").read_text())["profile"]

    in_parts = profile()
    monkeypatch.setattr(
        profiling, "_measured_in_parts", lambda m, r, n: profiling._measured(m, sample_of(r, n))
    )
    assert in_parts == profile()


def test_overfitting_is_not_taken_for_drift_of_the_scores():
    rng = np.random.default_rng(0)
    texts = [" ".join(f"w{word}" for word in words) for words in rng.integers(0, 3000, (900, 8))]
    model = sx.LogisticRegression(C=30).fit(texts[:300], np.arange(300) % 2)
    found = sx.drift(model, texts[300:])
    assert (found.verdict, found.score_moved) == ("No column has moved.", None)
    assert found.score_psi > 1
    assert sx.drift(model, texts[600:], training=texts[300:600]).score_moved is False


@pytest.mark.parametrize("rows", [4, 19, 20, 45, 500])
def test_no_rows_own_value_is_kept(rows, tmp_path):
    rng = np.random.default_rng(rows)
    X = np.c_[rng.normal(size=rows), rng.permutation(rows) * 1000, rng.lognormal(9, 2, rows).round()]
    X[0, 2] = 987654321
    model = sx.LogisticRegression().fit(X, np.arange(rows) % 2)
    pickled = pickle.dumps(model)
    assert not any(cell.tobytes() in pickled for cell in X[:, 0])
    profile = reloaded(model, tmp_path)._fitted.training_profile
    for histogram, values in zip(profile.columns, X.T, strict=True):
        assert not set(histogram.edges) & set(values)
        assert bool(len(histogram.edges)) == (rows >= 20)
    assert (profile.columns[2].edges < 1e8).all()
    assert len(profile.weights) == (1 if rows < 20 else 2)


@pytest.mark.parametrize("scale", [1e-200, 1e-3, 1, 1e90])
@pytest.mark.parametrize("offset", [0, 1e9])
def test_edges_cut_near_the_deciles_at_any_scale(scale, offset):
    values = (np.random.default_rng(9).normal(size=2000) + offset) * scale
    counts = np.bincount(np.searchsorted(round_edges(values, np.ones(2000)), values), minlength=12)
    assert counts[0] == counts[-1] == 0
    assert abs(counts[1:-1] - 200).max() < 45


def test_a_model_without_a_profile_says_to_refit_or_takes_rows():
    X, y = gaussian_rows(np.random.default_rng(10), 300, [0.5, 0.5])
    old = replace(sx.LogisticRegression().fit(X, y)._fitted, profile=None)
    with pytest.raises(sx.InputError, match="Refit"):
        sx.drift(old, X)
    gapped = np.where(np.arange(X.shape[1]) == 1, np.nan, X)
    assert sx.drift(old, gapped, training=X).moved == ["x1"]
    with pytest.raises(sx.InputError, match="no rows"):
        sx.drift(old, iter([]), training=X)


def test_a_profile_that_does_not_fit_its_model_is_damage(model, tmp_path):
    model.save(path := tmp_path / "m.json")
    document = json.loads(path.read_text())
    document["profile"]["columns"][0]["position"] = 5
    path.write_text(json.dumps(document))
    with pytest.raises(sx.InputError, match="damaged"):
        sx.load(path)


def test_the_estimate_of_a_prior_tests_its_assumption(model):
    rng = np.random.default_rng(11)
    for share in (0.02, 0.3, 0.9):
        X = applicants(rng, 3000, share)[0]
        with warnings.catch_warnings(action="error"):
            estimate = sx.estimate_prior(model, X)
        assert estimate.lower[0] - 0.03 < share < estimate.upper[0] + 0.03 < share + 0.15
    for factor in (100, 1.5):
        with pytest.warns(sx.DataWarning, match="More than the class shares"):
            estimate = sx.estimate_prior(model, X.with_columns(pl.col("income") * factor))
        assert (estimate.lower.tolist(), estimate.upper.tolist()) == ([0, 0], [1, 1])
        assert estimate.moved


def test_a_few_more_rows_do_not_displace_the_profile(tmp_path):
    X, y = applicants(np.random.default_rng(7), 600)
    X = X.select("income", "age", "city")
    model = reloaded(sx.LinearDiscriminantAnalysis().fit(X, y), tmp_path)
    young = X.with_columns(age=pl.lit(18))
    for part in (slice(5), slice(5, 80)):
        model.partial_fit(young[part], y[part])
        found = sx.drift(model, X)
        assert (found.moved, found.score_moved) == ([], False)
        assert sx.drift(model, X.with_columns(pl.col("income") * 100)).moved == ["income"]


def test_the_profile_outlasts_the_arrays_behind_a_frame_and_its_weights():
    rng = np.random.default_rng(8)
    x, weights, y = rng.normal(size=200), rng.uniform(1, 2, 200), np.arange(200) % 2
    later = {"x": x + 0.5}
    first, second = (
        sx.LogisticRegression().fit(pd.DataFrame({"x": x}, copy=False), y, weights) for _ in range(2)
    )
    expected = sx.drift(first, later).to_dict()
    weights[x > 0] *= 9
    x *= 100
    assert sx.drift(second, later).to_dict() == expected
