"""Exports, run in the real engines, against the library's own answers."""

import datetime as dt
import warnings
from functools import cache
from itertools import count

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import ndtr

import separatrix as sx
from separatrix.exports.sql_dialects import DIALECTS
from separatrix.model.model import model_of
from tests.exports.engines import ENGINES, assert_same, in_onnx, in_sqlite
from tests.model.files import FOLDER, penguins

pytestmark = pytest.mark.parametrize("engine", ENGINES)


def reads_durations(engine):
    return engine is in_onnx or "duration" in DIALECTS[engine.dialect].readers


def holds_nul(engine):
    return engine is in_onnx or DIALECTS[engine.dialect].has_nul


_FITTED = {}


@pytest.fixture
def once(request):
    """``once(estimator, X, y)`` fits for the first engine, and gives the others the same model."""
    case = {name: value for name, value in request.node.callspec.params.items() if name != "engine"}
    calls = count()

    def fit(estimator, *data):
        if (key := (request.node.originalname, repr(case), next(calls))) not in _FITTED:
            _FITTED[key] = estimator.fit(*data)
        return _FITTED[key]

    return fit


@cache
def table(classes, seed=0, rows=240):
    rng = np.random.default_rng(seed)
    z, city = rng.standard_normal((rows, 3)), rng.integers(0, 3, rows)
    start = dt.datetime(2024, 5, 1)
    frame = pl.DataFrame(
        {
            "count": (z[:, 0] * 5).astype(int),
            "city": np.array(["Oslo", "Rome", "Lima"])[city],
            "far": 1e12 + z[:, 1],
            "seen": [start + dt.timedelta(hours=hours) for hours in z[:, 2]],
            "day": [start.date() + dt.timedelta(int(days)) for days in rng.integers(0, 9, rows)],
            "member": rng.random(rows) < 0.4,
        }
    )
    scores = np.column_stack([z, city - 1]) @ rng.standard_normal((4, classes))
    return frame, np.array(list("abcd"))[(scores / 2 + rng.gumbel(size=scores.shape)).argmax(axis=1)]


def with_gaps(frame, columns):
    row = pl.int_range(pl.len())
    return frame.with_columns(
        pl.when(row % 11 != at).then(name).alias(name) for at, name in enumerate(columns)
    )


MODELS = {
    "logistic": lambda: sx.LogisticRegression(),
    "reference levels": lambda: sx.LogisticRegression(C=np.inf),
    "lasso": lambda: sx.LogisticRegression(C=0.05, l1_ratio=1),
    "probit": lambda: sx.ProbitRegression(),
    "svm": lambda: sx.LinearSVC(),
    "least squares": lambda: sx.LeastSquaresClassifier(1.0),
    "cubic": lambda: sx.LogisticRegression(basis="poly:3", standardize=True, C=0.1),
    "products": lambda: sx.LogisticRegression(basis="products", standardize=True),
    "one vs rest": lambda: sx.OneVsRest(sx.LogisticRegression()),
    "one vs one": lambda: sx.OneVsOne(sx.LinearSVC()),
    "isotonic": lambda: sx.Calibrated(sx.LogisticRegression(), method="isotonic"),
    "platt": lambda: sx.Calibrated(sx.LinearSVC(), method="platt"),
    "temperature": lambda: sx.Calibrated(sx.LinearSVC(), method="temperature"),
}


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("name", MODELS)
def test_each_model_with_unseen_levels(engine, once, name, classes):
    frame, y = table(classes)
    fresh = table(classes, seed=1)[0].with_columns(pl.col("city").replace("Rome", "Kyiv"))
    assert_same(engine, once(MODELS[name](), frame, y), pl.concat([frame, fresh]), 1e-6)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("kind", [sx.LinearDiscriminantAnalysis, sx.QuadraticDiscriminantAnalysis])
def test_gaussian_models(engine, kind, classes):
    frame, y = table(classes)
    frame = frame.select("count", "far", constant=1.0, twice=2 * pl.col("count"))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", sx.DataWarning)
        model = kind().fit(frame, y)
    assert_same(engine, model.with_prior("uniform"), frame)
    assert engine(model, with_gaps(frame, ["constant"]))[0][0] is None


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("kind", [sx.LogisticRegression, sx.ProbitRegression])
def test_priors_thresholds_and_costs(engine, once, kind, classes):
    frame, y = table(classes)
    frame = frame.select("count", "far", "city")
    model = once(kind(), frame, y)
    shifted = model.with_prior({"a": 0.8})
    for changed in shifted, model.with_threshold(0.15, positive="b"), shifted.with_costs({"b": 9}):
        assert (changed.predict(frame) != model.predict(frame)).any()
        assert_same(engine, changed, frame)


@pytest.mark.parametrize("classes", [2, 3])
def test_a_threshold_on_scores(engine, classes):
    frame, y = table(classes)
    assert_same(engine, sx.LinearSVC().fit(frame, y).with_threshold(-0.3, positive="a"), frame, 1e-6)


@pytest.mark.parametrize("options", [{}, {"C": np.inf}, {"basis": "products", "standardize": True}])
@pytest.mark.parametrize("in_training", [["count", "city", "seen", "member"], []])
def test_missing_cells_are_filled(engine, once, options, in_training):
    frame, y = table(2)
    model = once(sx.LogisticRegression(missing="indicate", **options), with_gaps(frame, in_training), y)
    assert_same(
        engine, model, with_gaps(frame, frame.columns).with_columns(pl.col("far").fill_null(np.nan)), 1e-6
    )


@pytest.mark.parametrize("name", ["lasso", "probit", "svm", "one vs rest"])
@pytest.mark.parametrize("rule", [False, True])
def test_a_row_that_predict_refuses_gets_no_answer(engine, once, name, rule):
    frame, y = table(3)
    model = once(MODELS[name](), frame, y)
    model = model.with_threshold(0.0, positive="c") if rule else model
    odd = frame.head(3).with_columns(far=pl.Series([np.nan, -np.inf, 1e200]))
    labels, values = engine(model, pl.concat([odd, with_gaps(frame, frame.columns).head(7)]))
    assert labels[:9] == [None] * 9
    assert np.isnan(values[:9]).all()
    assert labels[9] == model.predict(frame)[6]


FILES = sorted(set(FOLDER.glob("version_2/*")) - {FOLDER / "version_2" / "too-wide-to-keep.json.gz"})
FILES += [*sorted(FOLDER.glob("version_1/levels-[cqv]*")), FOLDER / "version_1" / "text-first.json.gz"]


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}-{path.name.split('.')[0]}")
def test_every_kind_of_model_file(engine, path):
    model = sx.load(path)
    encoding, names = (
        model_of(model, multilabel=True).encoding,
        [f"x{at}" for at in range(model.n_features_in_)],
    )
    if not encoding.named:
        frame = pl.DataFrame(np.sin(np.arange(5 * len(names))).reshape(5, -1), names)
    else:
        rows = penguins() if encoding.missing == "indicate" else penguins().drop_nulls()
        rows = rows.with_columns(count=1, wait=pl.duration(hours=7), born=pl.date(1950, 3, 25))
        frame = rows.select(encoding.column_names)[3::8]
    if pl.Duration in frame.dtypes and not reads_durations(engine):
        with pytest.raises(sx.InputError, match="duration"):
            engine(model, frame)
    else:
        assert_same(engine, model, frame, 1e-7)


@pytest.mark.filterwarnings("ignore:Every row, or none")
@pytest.mark.parametrize(("kind", "labels"), [(sx.ProbitRegression, 4), (sx.LinearSVC, 2)])
def test_several_labels_a_row(engine, once, kind, labels):
    frame, y = table(3)
    marks = np.column_stack([y == "a", frame["count"] > -4, y == "c", y == "never"])[:, :labels]
    model = once(sx.OneVsRest(kind()), frame := frame.select("count", "far"), marks)
    assert len(np.unique(model.predict(frame), axis=0)) > 2
    assert_same(engine, model, frame)
    found, values = engine(model, with_gaps(frame, ["far"])[:1])
    assert found == [[-1] * labels if engine is in_onnx else None]
    assert np.isnan(values).all()


def test_text_with_repeated_unknown_and_no_words(engine, once):
    texts = ["Pay NOW, pay!", "see you at the café", "你好世界 now", "it's 100% \\ fine", "the cafe", "?"]
    frame = pl.DataFrame({"a": texts * 2, "b": texts[::-1] + texts, "x": np.arange(12.0)})
    fresh = pl.DataFrame(
        {"a": ["pay pay pay now", "", "zebra", None], "b": ["CAFÉ", "世界", None, "you"], "x": 1.0}
    )
    runs = {"ngrams": 2, "char_ngrams": (2, 4), "punctuation": True, "sublinear_tf": True}
    for missing, words in ("indicate", runs), ("error", {}):
        model = once(
            sx.LogisticRegression(text=["a", "b"], missing=missing, **words), frame, np.arange(12) % 3
        )
        assert_same(engine, model, pl.concat([frame, fresh[: 4 if missing == "indicate" else 2]]))
    assert engine(model, fresh)[0][2:] == [None, None]


@pytest.mark.parametrize("basis", ["spline:5", "rbf:7"])
def test_curves_on_and_beyond_their_knots(engine, once, basis):
    frame, y = table(3)
    frame = with_gaps(frame.select("count", "far", "day", "member"), ["far"])
    model = once(sx.LogisticRegression(basis=basis, missing="indicate"), frame, y)
    beyond = frame[:40].with_columns(pl.col("count") * 9, far=1e12 + 5 * (pl.col("far") - 1e12))
    assert_same(engine, model, pl.concat([frame, beyond]))


def test_a_threshold_on_a_flat_stretch_of_an_isotonic_curve(engine, once):
    frame, y = table(2)
    model = once(sx.Calibrated(sx.LogisticRegression(), method="isotonic"), frame.select("count"), y)
    for chance in np.unique(model.predict_proba(frame)[:, 1])[[0, -1]]:
        assert_same(
            engine, model.with_threshold(chance, positive="b"), frame.with_columns(pl.col("count") + 0.5)
        )


def test_probit_tails_have_relative_accuracy(engine):
    model = sx.ProbitRegression().fit({"x": [0.0, 1, 2, 3]}, [0, 1, 0, 1])
    model.coef_, model.intercept_ = [1.0], 0.0
    x = np.concatenate([np.linspace(-34, 34, 681), [-1e140, 1e140, 1e-9]])
    labels, values = engine(model, pl.DataFrame({"x": x}))
    np.testing.assert_allclose(values, ndtr(np.column_stack([-x, x])), rtol=1e-11, atol=0)
    assert labels == (x > 0).tolist()


@pytest.mark.parametrize("kind", [sx.LogisticRegression, sx.ProbitRegression])
def test_huge_scores_do_not_overflow_and_ties_go_to_the_first_class(engine, kind):
    model = kind().fit({"x": [0.0, 1, 2, 3, 4, 5]}, [1, 2, 3, 1, 2, 3])
    model.coef_, model.intercept_ = [[1.0], [2.0], [3.0]], [0, 0, 0]
    assert_same(engine, model, pl.DataFrame({"x": [0.0, 1e3, -1e3, 1e90, -1e90]}))


AWKWARD = [
    "it's",
    'say "hi"',
    "back\\",
    "'); DROP TABLE data; --",
    "select",
    "x0",
    "{0}",
    "?",
    "雪 ☃",
    "a\nb",
    "%s",
]


def test_awkward_names_levels_and_labels(engine):
    rng = np.random.default_rng(0)
    levels = [
        *AWKWARD,
        *["nul\0a", "nul\0b"] * holds_nul(engine),
        "nul",
        "Nul",
        "nul ",
        "",
        "None",
        "007",
        "7",
        "${x}",
    ]
    frame = pl.DataFrame(
        {name: [levels[i] for i in rng.integers(len(levels), size=99)] for name in AWKWARD[:6]}
        | {name: rng.random(99) for name in [*AWKWARD[6:], "prediction", "source", "constant_0"]}
    )
    assert_same(engine, sx.LogisticRegression().fit(frame, rng.choice(AWKWARD, 99)), frame)


@settings(max_examples=8)
@given(levels=st.lists(st.text(st.characters(codec="utf-8")), min_size=2, max_size=6, unique=True))
def test_any_text_is_a_level(engine, levels):
    levels = levels if holds_nul(engine) else [level.replace("\0", "nul") for level in levels]
    frame = pl.DataFrame({"c": [level for at, level in enumerate(levels) for _ in range(at + 1)]})
    assert_same(engine, sx.LogisticRegression().fit(frame, np.arange(len(frame)) % 3 == 0), frame)


@pytest.mark.parametrize(
    "levels",
    [
        [1, 2, 30],
        [1.0, 2.0, 30.0],
        [0.1 + 0.2, 1e-5, 2.5],
        [True, False, True],
        [dt.date(2024, 1, day) for day in (1, 2, 3)],
        [dt.datetime(2024, 1, 1), dt.datetime(2024, 1, 1, 6), dt.datetime(2024, 1, 1, 6, 0, 0, 500000)],
        [dt.datetime(2024, 7, 1, *time, tzinfo=dt.UTC) for time in ((), (6,), (6, 0, 0, 500000))],
        [dt.timedelta(hours=1), dt.timedelta(days=2, microseconds=5), dt.timedelta(minutes=-1)],
    ],
)
def test_levels_that_are_not_text(engine, levels):
    frame = pl.DataFrame({"c": levels * 3})
    if frame["c"].dtype == pl.Duration and not reads_durations(engine):
        pytest.skip("this database has no durations")
    model = sx.LogisticRegression(categorical=["c"]).fit(frame, [0, 1, 0, 0, 1, 1, 0, 1, 0])
    assert_same(engine, model, frame)


def test_zones_microseconds_and_durations(engine):
    start = dt.datetime(2024, 3, 31, tzinfo=dt.UTC)
    moments = pl.Series([start + dt.timedelta(microseconds=999_700 * step) for step in range(20)])
    frame = pl.DataFrame(
        {"at": moments.dt.convert_time_zone("Asia/Kolkata"), "wait": moments.reverse() - start}
    )
    frame = frame.with_columns(pl.col("wait").shuffle(0)) if reads_durations(engine) else frame.drop("wait")
    assert_same(engine, sx.LogisticRegression(standardize=True).fit(frame, np.arange(20) > 8), frame, 1e-6)


def test_thousands_of_terms(engine, once):
    rng = np.random.default_rng(0)
    frame = pl.DataFrame(rng.standard_normal((20, 64)))
    model = once(sx.LeastSquaresClassifier(1.0, basis="products"), frame, np.arange(20) % 2)
    assert model.coef_.size > 2000
    assert_same(engine, model, frame)


def test_hundreds_of_classes(engine):
    classes = {in_onnx: 300, in_sqlite: 251}.get(engine, 60)
    frame = pl.DataFrame({"x": np.random.default_rng(0).standard_normal(3 * classes)})
    model = sx.LinearDiscriminantAnalysis().fit(frame, np.arange(len(frame)) % classes)
    assert len(sx.to_sql(model)) < 600 * classes
    assert_same(engine, model, frame)
