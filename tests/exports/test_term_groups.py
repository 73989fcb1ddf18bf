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
from separatrix.model.scorers import LinearScorer
from tests.exports.engines import ENGINES, assert_same

pytestmark = pytest.mark.parametrize("engine", ENGINES)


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
def test_formulas(engine, formula, link):
    model = fitted_glm(formula, link)
    assert_same(engine, model, pl.concat([table(0)[:40], FRESH]), 1e-8)
    gaps = pl.concat(
        FRESH[:1].with_columns(pl.when(False).then(name).alias(name)) for name in model.feature_names_in_
    )
    assert engine(model, gaps)[0] == [None] * len(gaps)


@cache
def fitted_glm(formula, link):
    return sx.glm(formula, table(0), link=link)


def test_every_function_of_a_formula(engine):
    """Each is one term of a score that has no other, and has no answer where NumPy has no finite one."""
    cells = [0.0, 1, -1, 2, 0.5, -2.5, 1000, 7, 1e-200, 6.999999999999999, -14, 1e100]
    frame = pl.DataFrame({"a": np.repeat(cells, len(cells)), "b": np.tile(cells, len(cells))})
    base = model_of(sx.LinearSVC().fit({"a": [0, 1], "b": [1, 0]}, [0, 1]))
    for name, (count, function) in FUNCTIONS.items():
        arguments = (Name("a"), 7.0 if "%" in name else Name("b"), 3.0)[:count]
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
