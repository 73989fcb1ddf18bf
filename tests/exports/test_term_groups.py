"""The terms of formulas, additive models and scorecards, run in the real engines."""

import datetime as dt
from dataclasses import replace
from functools import cache

import numpy as np
import polars as pl
import pytest

import separatrix as sx
from separatrix.encoding import Encoding
from separatrix.encoding.formula import Call, FormulaTerm, InputColumn, Name, Quantity
from separatrix.encoding.formula.expression import FUNCTIONS
from separatrix.model.model import model_of
from separatrix.model.ordinal import OrdinalScorer
from separatrix.model.scorers import LinearScorer
from tests.exports.engines import DATABASES, ENGINES, assert_same, in_onnx, onnx_outputs

each_engine = pytest.mark.parametrize("engine", ENGINES)


def table(seed, spread=1.0, rows=300):
    rng = np.random.default_rng(seed)
    a, b = spread * rng.standard_normal((2, rows))
    city = rng.choice(["Lima", "Oslo", "Rome"], rows)
    return pl.DataFrame(
        {
            "a": a,
            "b": b,
            "city": city,
            "size": rng.choice([4, 6, 8], rows),
            "member": rng.random(rows) < 0.4,
            "seen": [
                dt.datetime(2024, 5, 1) + dt.timedelta(hours=int(at)) for at in rng.integers(99, size=rows)
            ],
            "y": np.sin(2 * a) + 3 * (b > 0) * (city == "Oslo") + rng.logistic(size=rows) / 2 > 0.5,
        }
    )


FRESH = table(1, 1.5, 40).with_columns(pl.col("city").replace("Rome", "Kyiv"), pl.col("size").replace(8, 5))


@pytest.mark.parametrize(
    ("formula", "link"),
    [
        ("y ~ a * city + member:b + a:b + city:factor(size) + seen", "logit"),
        ("y ~ bs(a, df=5) + ns(b, df=3):city + poly(size, 2):a", "probit"),
        ("y ~ 0 + city + log(size) + factor(a > 0) + I(city == 'Oslo'):b + offset(b / size)", "cloglog"),
    ],
)
@each_engine
def test_formulas(engine, formula, link):
    model = fitted_glm(formula, link)
    assert_same(engine, model, pl.concat([table(0)[:40], FRESH]), 1e-8)
    gaps = pl.concat(
        FRESH[:1].with_columns(pl.when(False).then(name).alias(name)) for name in model.feature_names_in_
    )
    assert engine(model, gaps)[0] == [None] * len(gaps)


@each_engine
def test_bins_and_gaps_of_a_formula(engine):
    rows = table(0).with_columns(pl.when(pl.col("a") < 1).then("b"), pl.when(pl.col("a") > -1).then("city"))
    terms = "cut(size, c(-Inf, 0, 4, 6, Inf)) + ifelse(is.na(b), 0, b) + I(is.na(b) | b > 0) + is.na(city)"
    assert_same(engine, sx.glm(f"y ~ {terms}", rows), rows[:40], 1e-8)


@cache
def fitted_glm(formula, link):
    return sx.glm(formula, table(0), link=link)


@each_engine
def test_every_function_of_a_formula(engine):
    """Each is one term of a score that has no other, and has no answer where NumPy has no finite one."""
    cells = [0.0, 1, -1, 2, 0.5, -2.5, 1000, 7, 1e-200, 6.999999999999999, -14, 1e100]
    frame = pl.DataFrame({"a": np.repeat(cells, len(cells)), "b": np.tile(cells, len(cells))})
    base = model_of(sx.LinearSVC().fit({"a": [0, 1], "b": [1, 0]}, [0, 1]))
    for name, (count, function) in FUNCTIONS.items():
        arguments = (Name("a"), 7.0 if "%" in name else Name("b"), 3.0)[:count]
        arguments = (Name("a"), -2.5, 0.0, 7.0, 1e3) if name == "cut" else arguments
        term = FormulaTerm((Quantity(name, Call(name, arguments)),))
        encoding = Encoding(2, tuple(InputColumn(each, "number") for each in "ab"), True, derived=(term,))
        model = replace(
            base, encoding=encoding, scorer=LinearScorer(np.eye(1), np.zeros(1), "none"), term_means=None
        )
        rows = frame.filter(pl.col("a") < 1e9) if name in ("%%", "%/%", "sin", "cos") else frame
        rows = rows.filter(pl.col("b") != 1e-200) if name in ("/", "^") else rows
        rows = rows.filter(pl.col("a") != 1e-200) if name == "*" else rows
        with np.errstate(all="ignore"):
            expected = function(
                *(rows[each.column].to_numpy() if isinstance(each, Name) else each for each in arguments)
            )
        expected = np.where(np.abs(expected) <= 1e150, expected, np.nan)
        np.testing.assert_allclose(engine(model, rows)[1], expected, rtol=1e-12, atol=1e-14, err_msg=name)


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
@each_engine
def test_ordered_classes(engine, link):
    binary = model_of(fitted_glm("y ~ a + city + offset(b / 9)", "logit"))
    scorer = OrdinalScorer(binary.linear.coefficients, np.zeros(1), link, cuts=np.array([-1, 0.5, 2]))
    classes = {"classes": np.array(["poor", "fair", "good", "best"]), "training_prior": np.full(4, 0.25)}
    model = replace(binary, scorer=scorer, class_sizes=None, **classes)
    rows = pl.concat([table(1, 4.0, 40), table(2, 1e3, 9)])
    labels, values = engine(model, rows)
    np.testing.assert_allclose(values, model.probabilities(model.scores(rows)), atol=1e-10)
    assert labels == model.classes[model.decide(model.scores(rows))].tolist()


@pytest.mark.parametrize("engine", DATABASES)
def test_models_that_say_the_same_of_every_row(engine):
    assert_same(engine, fitted_glm("y ~ 1", "logit"), FRESH)
    empty = sx.LogisticRegression(l1_ratio=1, C=1e-9).fit(FRESH["a", "b"], FRESH["city"])
    assert_same(engine, empty, FRESH)
    assert engine.rows(empty, FRESH, reasons=1)[0][-3:] == (None,) * 3


@cache
def additive():
    """The model, and rows with gaps, unseen levels, and cells on the cuts and beyond the knots."""
    rows = table(0).with_columns(table(0)["a"].scatter(range(0, 300, 9), None))
    model = sx.AdditiveClassifier(interactions=[("b", "city"), ("a", "seen")]).fit(rows.drop("y"), rows["y"])
    pairs = model_of(model).encoding.derived
    assert len(pairs) == 2
    cuts = next(side.cuts for pair in pairs for side in (pair.first, pair.second) if side.name == "b")
    gaps = (FRESH[:1].with_columns(pl.when(False).then(name).alias(name)) for name in FRESH.columns)
    return model, pl.concat([rows[:99], FRESH, *gaps, FRESH[: len(cuts)].with_columns(b=cuts)])


@each_engine
def test_additive_models(engine):
    assert_same(engine, *additive(), 1e-7)


@pytest.mark.filterwarnings("ignore::separatrix.DataWarning")
@each_engine
def test_a_scorecard_gives_whole_points(engine):
    model, rows = additive()
    assert_same(engine, card := model.scorecard(), rows)
    points = (
        onnx_outputs(card, rows)[2] if engine is in_onnx else [row[-1] for row in engine.rows(card, rows)]
    )
    assert list(points) == card.points(rows).tolist()
    assert engine is in_onnx or type(points[0]) is int


@pytest.mark.filterwarnings("ignore::separatrix.DataWarning")
@pytest.mark.parametrize("engine", DATABASES)
def test_a_pair_is_shared_between_the_reasons_of_its_columns(engine):
    model, rows = additive()
    sizes = [row[-1] or 0 for row in engine.rows(model, rows, reasons=1)]
    np.testing.assert_allclose(sizes, model.explain(rows).contributions.max(axis=1).clip(0), atol=1e-7)
