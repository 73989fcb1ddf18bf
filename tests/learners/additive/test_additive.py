"""Additive models against simulations whose truth is known, and against what must always hold."""

import datetime as dt
import warnings

import numpy as np
import polars as pl
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.utils.estimator_checks import check_estimator

import separatrix as sx
from separatrix.blocks import DenseBlock, with_kernels
from separatrix.blocks.mapped import Lookup, LookupBlock, MappedBlock

CITIES = {"Oslo": 0.8, "Rio": -0.8, "Ulm": 0.0}


def truth(X):
    gappy = X["gappy"].to_numpy()
    return (
        X["line"].to_numpy()
        + 2 * (X["step"].to_numpy() > 0.3)
        + np.sin(2 * X["wave"].to_numpy())
        + X["city"].replace_strict(CITIES, default=0.0).to_numpy()
        + np.where(np.isnan(gappy), 1.5, 0)
        + 2 * (X["city"] == "Rio").to_numpy() * (X["wave"].to_numpy() > 0)
        - 1
    )


def table(rows, seed=0):
    rng = np.random.default_rng(seed)
    X = pl.DataFrame(
        {name: rng.uniform(-2, 2, rows) for name in ("line", "step", "wave", "noise")}
        | {
            "city": rng.choice(list(CITIES), rows),
            "gappy": np.where(rng.random(rows) < 0.2, np.nan, rng.random(rows)),
        }
    )
    return X, rng.random(rows) < expit(truth(X))


def along(model, X, column, values):
    return model.decision_function(X[[0] * len(values)].with_columns(pl.Series(column, values)))


@pytest.fixture(scope="module")
def fitted():
    X, y = table(6000)
    return sx.AdditiveClassifier().fit(X, y), X, y


def test_it_comes_near_the_truth(fitted):
    model, (X, y) = fitted[0], table(20_000, 1)
    assert log_loss(y, model.predict_proba(X)) < 1.012 * log_loss(y, expit(truth(X)))
    assert [name for name in model.effects().importances if "&" in name] == ["wave & city"]


def test_each_term_has_its_own_smoothness(fitted):
    model, X, _ = fitted
    grid = np.linspace(-1.95, 1.95, 80)
    line, step = along(model, X, "line", grid), along(model, X, "step", grid)
    assert_allclose(line, np.polyval(np.polyfit(grid, line, 1), grid), atol=0.03)
    assert_allclose(
        (step - step[0])[abs(grid - 0.3) > 0.1], 2 * (grid > 0.3)[abs(grid - 0.3) > 0.1], atol=0.25
    )
    assert model.effects().importances["noise"] == 0
    assert_allclose(np.diff(along(model, X, "gappy", [0.5, np.nan])), 1.5, atol=0.3)  # three errors
    far = along(model, X, "line", [-1e9, X["line"].min(), X["line"].max(), 1e9])
    assert (far[0], far[2]) == (far[1], far[3])


def test_the_listed_effects_sum_to_the_score(fitted):
    _, X, y = fitted
    model = sx.AdditiveClassifier(interactions=0).fit(X[:1500], y[:1500])
    effects = model.effects()
    total = np.full(len(X), effects.baseline[0])
    for name in X.columns:
        listed = {row["value"]: row["effect"] for row in effects.to_dicts() if row["term"] == name}
        if name == "city":
            total += X[name].replace_strict(listed).to_numpy()
        else:
            gap, cells = listed.pop(None, np.nan), X[name].to_numpy()
            total += np.where(np.isnan(cells), gap, np.interp(cells, list(listed), list(listed.values())))
    assert_allclose(total, model.decision_function(X), atol=1e-8)
    assert_allclose(model.decision_function(X[:1500]).mean(), effects.baseline[0])
    why = fitted[0].explain(X)
    assert_allclose(why.baseline + why.contributions.sum(axis=1), fitted[0].decision_function(X), atol=1e-10)


def test_bands_cover_the_truth():
    covered = []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        x = rng.uniform(-2, 2, 1500)
        model = sx.AdditiveClassifier().fit({"x": x}, rng.random(1500) < expit(np.sin(2 * x)))
        rows = model.effects(level=0.9).to_dicts()
        covered += [r["lower"] <= np.sin(2 * r["value"]) - np.sin(2 * x).mean() <= r["upper"] for r in rows]
    assert 0.8 < np.mean(covered) < 0.99


@pytest.mark.parametrize("seed", range(3))
def test_monotone_holds_exactly_against_the_data(seed):
    X, y = table(2500, seed)
    ways = {"wave": 1, "line": -1 if seed else 1, "gappy": -1}
    pairs = [("wave", "city"), ("line", "wave"), ("gappy", "step")]
    y = y ^ ((X["line"] > 0) & (X["wave"] > 1) & (X["gappy"] > 0.5)).to_numpy()
    y &= ~((X["city"] == "Oslo") & (X["wave"] < -1)).to_numpy()
    model = sx.AdditiveClassifier(monotone=ways, interactions=pairs).fit(X, y)
    assert model.result_.converged
    assert any("&" in name for name in model.effects().importances)
    grid = np.r_[-1e6, np.linspace(-2.1, 2.1, 300), 1e6]
    for column, way in ways.items():
        rows = X[np.repeat(np.arange(60), len(grid))].with_columns(pl.Series(column, np.tile(grid, 60)))
        for scores in (model.decision_function(rows), -model.scorecard().points(rows)):
            assert (way * np.diff(scores.reshape(60, -1)) >= 0).all()
    assert np.ptp(along(model, X.filter(city="Oslo"), "wave", grid)) > 1


@pytest.mark.parametrize("library", ["polars", "pandas"])
def test_monotone_follows_ordered_levels_dates_and_booleans(library, tmp_path):
    rng, grades = np.random.default_rng(0), ["top", "absent", "fair", "bumpy", "unseen", "poor"]
    rank, flag, day = rng.choice([0, 2, 3, 5], 2000), rng.random(2000) < 0.5, rng.integers(0, 99, 2000)
    y = np.r_[0, 0, 1.5, 0.5, 0, 2][rank] * (1 + 2 * flag) + np.sin(day / 15) - 1 > rng.logistic(size=2000)

    def frame(rank, flag, day):
        grade = pl.Series([None if at < 0 else grades[at] for at in rank], dtype=pl.Enum(grades))
        X = pl.DataFrame({"grade": grade, "flag": flag, "day": pl.Series(day).cast(pl.Date)})
        return X if library == "polars" else X.to_pandas()

    X = frame(np.where(rng.random(2000) < 0.1, -1, rank), flag, day)
    model = sx.AdditiveClassifier(monotone={"grade": 1, "flag": 1, "day": -1}).fit(X, y)
    assert "grade & flag" in model.effects().importances
    model.save(tmp_path / "model.json")
    model, grid = sx.load(tmp_path / "model.json"), np.indices((6, 2, 99)).reshape(3, -1)
    rows = frame(grid[0], grid[1] == 1, grid[2])
    for scores in (model.decision_function(rows), -model.scorecard().points(rows)):
        steps = [way * np.diff(scores.reshape(6, 2, 99), axis=at) for at, way in enumerate((1, 1, -1))]
        assert all(step.min() >= 0 and step.max() > 0 for step in steps)
    if library == "pandas":
        with pytest.raises(sx.InputError, match="'grade', whose levels have no order"):
            model.fit(X.assign(grade=X["grade"].cat.as_unordered()), y)


def test_a_large_monotone_fit_finds_the_optimum_without_a_hessian(monkeypatch):
    X, y = table(1500)
    model = sx.AdditiveClassifier(monotone={"wave": 1, "line": 1})
    exact = model.fit(X, y).result_
    monkeypatch.setattr("separatrix.learners.additive.solving._SMALL_HESSIAN", 0)
    assert model.fit(X, y).result_.solver != exact.solver
    assert_allclose(model.result_.objective, exact.objective, rtol=1e-4)
    assert (np.diff(along(model, X, "wave", np.linspace(-3, 3, 500))) >= 0).all()


def test_many_classes():
    rng = np.random.default_rng(0)
    X = rng.uniform(-2, 2, (9000, 3))
    chances = softmax(np.c_[X[:, 0] ** 2, 2 * (X[:, 1] > 0), X[:, 0] * X[:, 1] + 1], axis=1)
    y = (rng.random((9000, 1)) > chances.cumsum(axis=1)).sum(axis=1)
    model = sx.AdditiveClassifier().fit(X[:3000], y[:3000])
    assert log_loss(y[3000:], model.predict_proba(X[3000:])) < 1.03 * log_loss(y[3000:], chances[3000:])
    assert {row["class"] for row in model.effects().to_dicts()} == {0, 1, 2}
    with pytest.raises(sx.InputError, match="scorecard is for two classes"):
        model.scorecard()
    with pytest.raises(sx.InputError, match="'x1'"):
        sx.AdditiveClassifier(monotone={1: 1}).fit(X, y)


def test_weights_are_copies_and_row_order_is_nothing():
    X, y = table(700)
    counts = np.random.default_rng(0).integers(0, 4, 700)
    copies = np.random.default_rng(1).permutation(np.repeat(np.arange(700), counts))
    weighted, copied = (
        sx.AdditiveClassifier().fit(X, y, counts),
        sx.AdditiveClassifier().fit(X[copies], y[copies]),
    )
    assert_allclose(weighted.decision_function(X), copied.decision_function(X), atol=1e-4)


@pytest.mark.parametrize("most", [60_000, 400])
def test_survey_weights_are_not_taken_for_evidence(most, monkeypatch):
    monkeypatch.setattr("separatrix.learners.additive.sample._SEARCHED_ROWS", most)
    (X, y), (new, later) = table(800), table(4000, 1)
    weights = np.random.default_rng(0).integers(500, 3000, 800)
    large, small = (sx.AdditiveClassifier().fit(X, y, each) for each in (weights, weights / weights.sum()))
    assert_allclose(large.decision_function(new), small.decision_function(new), atol=1e-3)
    assert log_loss(later, large.predict_proba(new)) < 1.15 * log_loss(later, expit(truth(new)))


def test_a_table_of_counts_is_believed():
    shares = np.array([0.3, 0.36, 0.3, 0.4, 0.33, 0.3])
    counts = np.rint(50_000 * np.r_[1 - shares, shares])
    model = sx.AdditiveClassifier().fit({"dose": [*range(6)] * 2}, np.arange(12) > 5, counts)
    assert_allclose(model.predict_proba({"dose": range(6)})[:, 1], shares, atol=0.005)


def test_class_weights_are_not_taken_for_evidence():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(3000, 4)), rng.random(3000) < 0.02
    assert sx.AdditiveClassifier(class_weight="balanced").fit(X, y).decision_function(X).std() < 0.3


def test_a_stream_gives_the_model_of_memory(tmp_path):
    X, y = table(1500)
    frame = X.with_columns(y=y).fill_nan(None)
    for at in range(3):
        frame[500 * at : 500 * at + 500].write_parquet(tmp_path / f"{at}.parquet")
    streamed = sx.AdditiveClassifier(monotone={"line": 1}).fit(sx.scan(tmp_path, target="y"))
    held = sx.AdditiveClassifier(monotone={"line": 1}).fit(X, y)
    assert_allclose(streamed.decision_function(X), held.decision_function(X), atol=1e-3)


def test_terms_chosen_on_a_sample_are_fitted_to_all_rows(monkeypatch):
    dd = pytest.importorskip("dask.dataframe")
    monkeypatch.setattr("separatrix.learners.additive.sample._SEARCHED_ROWS", 1500)
    X, y = table(6000)
    for module in "problem", "preparation":
        monkeypatch.setattr(f"separatrix.training.{module}.ROWS_HELD", 1500)
    frame = dd.from_pandas(X.with_columns(y=y).to_pandas(), npartitions=3)
    for data in ((X, y), (frame.drop(columns="y"), frame["y"])):
        model = sx.AdditiveClassifier().fit(*data)
        assert_allclose(model.predict_proba(X)[:, 1].mean(), y.mean(), atol=1e-4)
        assert log_loss(y, model.predict_proba(X)) < 1.02 * log_loss(y, expit(truth(X)))


def test_odd_tables_give_sound_models():
    rng = np.random.default_rng(0)
    y = np.arange(30) % 2
    days = [dt.date(2024, 1, 1) + dt.timedelta(int(n)) for n in rng.integers(0, 99, 30) + 100 * y]
    X = pl.DataFrame(
        {"same": [7.0] * 30, "none": [np.nan] * 30, "one": ["a"] * 30, "day": days, "u": rng.random(30)}
    )
    model = sx.AdditiveClassifier().fit(X, y)
    assert model.score(X, y) > 0.9
    assert model.effects().to_dicts()[0]["value"] == str(min(days))
    assert len(model.scorecard().points(X)) == 30
    assert_allclose(sx.AdditiveClassifier().fit(X["same", "one"], y).predict_proba(X["same", "one"]), 0.5)
    names, y = {"id": [f"k{n}" for n in range(20_000)]}, rng.random(20_000) < 0.5
    assert sx.AdditiveClassifier(categorical="id").fit(names, y).decision_function(names).std() < 0.1


@pytest.mark.filterwarnings("ignore::separatrix.DataWarning")
def test_an_identifier_changes_nothing():
    X, y = table(600)
    named = X.select(pl.format("k{}", pl.int_range(600)).alias("id"), pl.all())
    model, plain = sx.AdditiveClassifier().fit(named, y), sx.AdditiveClassifier().fit(X, y)
    assert_allclose(model.decision_function(named), plain.decision_function(X), atol=1e-6)
    assert model.effects().importances.keys() == plain.effects().importances.keys()
    assert_array_equal(model.scorecard().points(named), plain.scorecard().points(X))


def test_a_new_gap_or_level_gets_the_average_effect(fitted):
    model, X, _ = fitted
    with pytest.warns(sx.DataWarning) as caught:
        why = model.explain(X[:1].with_columns(line=np.nan, city=pl.lit("Bern")))
    assert any("The average effect was used" in str(each.message) for each in caught)
    assert_allclose(why.contributions[0, [0, 4]], 0, atol=0.3)
    assert abs(why.contributions[0, 0]) < 1e-9


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"monotone": {"lime": 1}}, "'lime' is not a column"),
        ({"monotone": {"city": 1}}, "'city'.*no order"),
        ({"monotone": {"line": "up"}}, "'up' for 'line'"),
        ({"monotone": [1, 0]}, "must map columns"),
        ({"interactions": [("line", "line")]}, "'line' with itself"),
        ({"interactions": [("line", "x")]}, "'x' is not a column"),
        ({"interactions": -1}, "must be auto"),
        ({"missing": "error"}, "'gappy' has a missing value"),
    ],
)
def test_bad_options_are_named(options, words):
    with pytest.raises(sx.InputError, match=words):
        sx.AdditiveClassifier(**options).fit(*table(50))


@pytest.mark.parametrize(("positive", "pdo"), [(True, 20), (False, 20), (True, 1)])
def test_a_scorecard_keeps_its_scale(fitted, tmp_path, positive, pdo):
    model, X, y = fitted
    card = model.scorecard(points=500, odds=10, pdo=pdo, positive=positive)
    points, chances = card.points(X), card.predict_proba(X)[:, int(positive)]
    assert points.dtype.kind == "i"
    assert_allclose((1 - chances) / chances, 10 * 2 ** ((points - 500) / pdo))
    assert_allclose(chances.mean(), (y == positive).mean(), atol=0.005 if pdo > 1 else 0.06)
    bins = pl.DataFrame(card.to_dicts())
    assert len(bins.filter(column="noise")) == 1
    assert bins["share"].min() >= 0.01
    assert bins["column"].value_counts()["count"].max() <= 11
    assert_allclose((bins["points"] * bins["share"]).sum(), points.mean())
    assert_allclose(card.auc_["model"], roc_auc_score(y, model.decision_function(X)), atol=1e-6)
    assert_allclose(
        card.auc_["rounded"], roc_auc_score(y == positive, -points), atol=2e-4 if pdo > 1 else 6e-3
    )
    card.save(tmp_path / "card.json")
    assert repr(sx.load(tmp_path / "card.json")) == repr(card)
    assert_array_equal(sx.load(tmp_path / "card.json").points(X), points)


@pytest.mark.parametrize("seed", range(3))
def test_a_long_tail_does_not_unsettle_the_search(seed):
    rng = np.random.default_rng(seed)
    wealth = rng.lognormal(0, 1.5, 3000)
    y = 3 * np.minimum(wealth, 1.5) - 3 + rng.logistic(size=3000) > 0
    y[wealth.argmax()] = False
    card = sx.AdditiveClassifier().fit({"wealth": wealth}, y).scorecard()
    assert_allclose(card.decision_function({"wealth": wealth[wealth > 2]}), 1.5, atol=0.5)


def test_a_scorecard_keeps_rare_levels_shrunk():
    rng = np.random.default_rng(0)
    branch, effects = rng.permutation(np.arange(3000) % 1000), rng.normal(0, 0.7, 1000)
    y, later = effects[branch] + rng.logistic(size=(2, 3000)) > 0
    model = sx.AdditiveClassifier(categorical="branch").fit(X := {"branch": branch}, y)
    assert log_loss(later, model.scorecard().predict_proba(X)) < 1.005 * log_loss(
        later, model.predict_proba(X)
    )


def test_rounding_costs_nothing_where_the_bins_part_the_classes():
    y = np.arange(200) % 4 == 0
    assert sx.AdditiveClassifier().fit({"leak": y}, y).scorecard().auc_["rounded"] > 0.9999


def test_a_scorecard_reads_plainly():
    rng = np.random.default_rng(0)
    state = rng.choice([f"state {n}" for n in range(60)], 1500)
    X = {"same": np.ones(1500), "late": rng.random(1500) < 0.3, "state": state}
    y = 2 * X["late"] + 2 * np.char.endswith(state, "1") - 1 + rng.logistic(size=1500) > 0
    card = sx.AdditiveClassifier().fit(X, y).scorecard()
    same, false, true = card.to_dicts()[:3]
    assert (same["points"], false["bin"], true["bin"]) == (0, "false or (missing)", "true")
    table, notes = repr(card).split("\n\n")[1:]
    assert notes.endswith("No points: same.")
    assert max(map(len, table.splitlines())) < 80
    assert table.count("state") == 61


def test_a_column_that_acts_through_a_pair_is_not_called_idle():
    a, b, noise = np.indices((2, 2, 2, 50)).reshape(4, -1)[:3]
    effects = sx.AdditiveClassifier().fit({"a": a, "b": b, "noise": noise}, a == b).effects()
    assert repr(effects).endswith("Only in pairs: a, b.\nNo effect: noise.")


def test_a_scorecard_follows_a_prior(fitted):
    model, X, y = fitted
    shift = model.with_prior({True: 0.1}).scorecard().points(X) - model.scorecard().points(X)
    assert_allclose(shift, 20 * np.log2(y.mean() / (1 - y.mean()) * 9), atol=1)


def test_a_saved_model_gives_the_same_bits(fitted, tmp_path):
    model, X, _ = fitted
    model.save(tmp_path / "model.json")
    loaded = sx.load(tmp_path / "model.json")
    assert_array_equal(loaded.decision_function(X), model.decision_function(X))
    assert loaded.effects().to_dicts() == model.effects().to_dicts()
    assert loaded.scorecard().to_dicts() == model.scorecard().to_dicts()


def test_a_mapped_block_is_its_product():
    rng = np.random.default_rng(0)
    X, mapping, weights = rng.normal(size=(9, 5)), rng.normal(size=(5, 3)), rng.random(9)
    block, product = MappedBlock(DenseBlock(X), sp.csr_array(mapping)), X @ mapping
    assert_allclose(block.times(np.eye(3)), product)
    assert_allclose(block.transpose_times(np.eye(9)), product.T)
    assert_allclose(block.gram(weights), product.T * weights @ product)
    assert_allclose(block.take(slice(2, 5)).take_terms(np.array([2])).to_dense(), product[2:5, 2:])


@pytest.mark.parametrize("form", [lambda block: block, with_kernels])
def test_a_lookup_block_interpolates(form):
    rng = np.random.default_rng(0)
    lower, places, levels = rng.integers(0, 255, 40), rng.random(40), rng.integers(0, 3, 40)
    lookups = Lookup.of(lower, 256, places), Lookup.of(levels, 3), Lookup.of(levels, 4, places.round())
    hats = np.maximum(1 - abs((lower + places)[:, None] - np.arange(256)), 0)
    X = np.c_[hats, np.eye(3)[levels], np.eye(4)[levels + (places > 0.5)]][5:]
    block = form(LookupBlock(lookups)).take(slice(5, None))
    for product in (block.to_dense(), block.times(np.eye(263)), block.transpose_times(np.eye(35)).T):
        assert_allclose(product, X, atol=1e-7)


def test_scikit_learns_checks():
    with warnings.catch_warnings(action="ignore"):
        results = check_estimator(sx.AdditiveClassifier(), on_fail=None)
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []


def test_sql_gives_the_same_probabilities_and_points(fitted):
    duckdb = pytest.importorskip("duckdb")
    model, card, data = fitted[0], fitted[0].scorecard(), fitted[1][:300].fill_nan(None)
    connection = duckdb.connect().register("data", data)
    scored = connection.sql(sx.to_sql(model)).pl()
    assert_allclose(scored[:, -1], model.predict_proba(data)[:, 1], atol=1e-7)
    assert_array_equal(connection.sql(card.to_sql()).pl()["points"], card.points(data))


def test_it_works_wherever_a_linear_model_does(fitted):
    model, X, y = fitted
    record = X.row(0, named=True)
    assert_allclose(model.predict_proba(record), model.predict_proba(X[:1]))
    assert model.scorecard().points(record) == model.scorecard().points(X[:1])
    assert {reason["column"] for row in model.reasons(X[:50], n=2) for reason in row} >= {"line", "step"}
    assert not any(row["moved"] for row in sx.drift(model, X).to_dicts())
    assert (
        sx.compare(
            X[:900], y[:900], models=["logistic", "additive"], missing="indicate", cv=2, by="log_loss"
        ).best
        == "additive"
    )
    assert sx.Calibrated(sx.AdditiveClassifier(interactions=0), cv=2).fit(X[:500], y[:500]).score(X, y) > 0.7
    with pytest.raises(sx.InputError, match="all the classes at once"):
        sx.OneVsRest(sx.AdditiveClassifier()).fit(X, y)


def test_a_scorecard_keeps_a_rare_flag_only_if_it_is_strong():
    rng = np.random.default_rng(0)
    X = {
        "strong": rng.random(5000) < 0.02,
        "weak": rng.random(5000) < 0.02,
        "rarer": rng.random(5000) < 0.005,
    }
    y = 3 * X["strong"] + 0.3 * X["weak"] + 3 * X["rarer"] - 1 + rng.logistic(size=5000) > 0
    columns = [row["column"] for row in sx.AdditiveClassifier().fit(X, y).scorecard().to_dicts()]
    assert columns == ["strong", "strong", "weak", "rarer"]
