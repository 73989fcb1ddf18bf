"""Formulas give R's model matrices, run no code, and refuse bad input at its place."""

import json
import warnings
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from separatrix import DataWarning, InputError
from separatrix.model.schema import ENCODING
from separatrix.training.formula.syntax import Syntax
from separatrix.training.study import Roles, read_study

R = json.loads(Path(__file__).with_name("r_matrices.json").read_text())
DATA = pl.DataFrame(R["data"])


def encoding_of(formula, data=DATA, **roles):
    return read_study(Syntax.of(formula), data, Roles(**roles)).encoding


def names(formula, data=DATA, **roles):
    return [term.name for term in encoding_of(formula, data, **roles).terms]


@pytest.mark.parametrize("formula", R["sums"])
def test_the_model_matrix_is_that_of_r_for_many_rows_or_one_and_after_saving(formula):
    encoding = encoding_of(formula)
    matrix = encoding.encode(DATA, training=True).to_dense()
    whole = np.hstack([np.ones((60, int(encoding.formula.has_intercept))), matrix])
    assert_allclose(np.arange(1, 61) @ whole, R["sums"][formula], rtol=1e-9, atol=1e-9)
    loaded = ENCODING.read(json.loads(json.dumps(ENCODING.write(encoding))), "encoding")
    assert loaded == encoding
    for row in (0, 7):
        assert_allclose(loaded.encode(DATA[row], training=True).to_dense(), matrix[[row]], rtol=1e-13)


def test_terms_are_named_and_ordered_as_written():
    assert names("y ~ h:x + log(z) + g + x + bs(z, df=3) + factor(k > 2)", baseline={"g": "b"}) == [
        *("log(z)", "g=a", "g=c", "x", "bs(z, df=3)[1]", "bs(z, df=3)[2]", "bs(z, df=3)[3]"),
        *("factor(k > 2)=True", "h=v:x", "h=w:x", "h=x:x"),
    ]


@pytest.mark.parametrize(
    "term",
    [
        "relevel(factor(g), ref='c')",
        "relevel(as.factor(g), 'c')",
        "C(g, ref='c')",
        "relevel(g, 'c')",
        "C(g, Treatment('c'))",
        "factor(g, levels=c('c', 'a', 'b'))",
    ],
)
def test_ways_to_choose_a_reference(term):
    assert names(f"y ~ {term}") == ["g=a", "g=b"]


@pytest.mark.parametrize("left", ["g == 'a'", "(x > 0)", " g %in% c('a', 'b') ", "`a~b` >= 3 & x < 1"])
def test_a_comparison_on_the_left_needs_no_wrapping(left):
    data = DATA.rename({"k": "a~b"})
    bare, wrapped = (encoding_of(f"{side} ~ z", data).formula for side in (left, f"I({left})"))
    assert (bare.response, bare.outcome) == (wrapped.response, left.strip())


def test_names_with_spaces_and_dots():
    data = DATA.rename({"y": "is ill", "z": "dose (mg)", "x": "Sepal.Length"})
    found = names(
        "`is ill` ~ `dose (mg)` + log(`dose (mg)`) + I(Sepal.Length^2) + sqrt(Q('dose (mg)'))", data
    )
    assert found == ["dose (mg)", "log(`dose (mg)`)", "I(Sepal.Length^2)", "sqrt(Q('dose (mg)'))"]


def test_a_dot_leaves_out_the_outcome_the_offset_and_the_design():
    assert names("y ~ . + offset(log(z)) - b - g", cluster="h", weights="k") == ["x", "k0"]


def test_levels_and_their_interactions_stay_codes():
    block = encoding_of("y ~ g * h * C(k) + I(x > 0)").encode(DATA)
    assert (block.shape[1], block.entries) == (3 * 4 * 5 - 1 + 1, 60 * 8)


def test_knots_come_from_every_row_that_has_the_value_as_in_r():
    gapped = DATA.with_columns(z=pl.when(pl.col("x") < 1).then("z"))
    assert encoding_of("y ~ z + ns(x, 3)", gapped).derived == encoding_of("y ~ ns(x, 3)").derived


@pytest.mark.parametrize("formula", ["y ~ g * h", "y ~ g:h", "y ~ g * x + g:h:x"])
def test_an_unseen_level_is_the_average_of_its_column_in_every_term(formula):
    encoding = encoding_of(formula)
    with pytest.warns(DataWarning, match="not seen in training") as caught:
        found = encoding.encode({"g": ["new", "b"], "h": ["w", "w"], "x": [2, 2]}).to_dense()
    each = encoding.encode({"g": list("abc"), "h": ["w"] * 3, "x": [2] * 3}).to_dense()
    assert_allclose(found, [[(DATA["g"] == level).mean() for level in "abc"] @ each, each[1]])
    assert len(caught) == 1


def test_only_a_spline_that_bends_beyond_its_knots_gives_a_notice():
    far = {"x": [5.0, 6.0, 7.0]}
    assert_allclose(np.diff(encoding_of("y ~ ns(x, 3)").encode(far).to_dense(), 2, axis=0), 0, atol=1e-12)
    with pytest.warns(DataWarning, match="beyond the boundary knots"):
        encoding_of("y ~ bs(x, 4)").encode(far)


@pytest.mark.parametrize(
    ("formula", "place", "words"),
    [
        ("y ~ x +", 8, "a term is missing"),
        ("y ~ x z", 7, "backticks"),
        ("y ~ (x + z", 5, "no partner"),
        ("y ~ log(x", 5, "never closed"),
        ("y ~ log(x +)", 12, "expected a column"),
        ("y ~ x $ z", 7, "out of place"),
        ("y ~ x + (1 | g)", 12, "random effects"),
        ("x + z", 1, "needs an outcome"),
        ("y ~ x + sqrtt(z)", 9, r"nearest is sqrt\(\)"),
        ("y ~ bs(x, dof=4)", 5, "takes x, df"),
        ("y ~ bs(x, knots=9)", 5, "must lie between"),
        ("y ~ poly(k, 7)", 5, "degree of 4 at most"),
        ("y ~ log(bs(z))", 5, "cannot stand there"),
        ("y ~ x + I(g == 'q')", 9, "no level 'q'"),
        ("y ~ x:offset(z)", 7, "cannot interact"),
        ("y ~ x + y", 9, "is the outcome"),
        ("y ~ I(z > 0)", 5, "in every complete row"),
    ],
)
def test_a_fault_is_shown_at_its_place(formula, place, words):
    with pytest.raises(InputError, match=f"at character {place} .*{words}"):
        encoding_of(formula)


def test_a_misspelt_column_gets_the_nearest_name():
    with pytest.raises(InputError, match="nearest name to 'wieght' is 'weight'") as caught:
        encoding_of("y ~ log(wieght)", DATA.rename({"z": "weight"}))
    assert caught.value.column == "wieght"


def test_the_log_of_a_negative_names_the_row_among_all_that_were_given():
    data = {"y": [0, None, 1, 0, 1], "x": [1, -1, 2, -3, 4]}
    with pytest.raises(InputError, match=r"log\(-3\), of a negative") as caught:
        encoding_of("y ~ I(log(x) > 1)", data)
    assert (caught.value.row, caught.value.column) == (3, "x")
    with pytest.raises(InputError, match=r"in row 1: it takes log\(0\)"):
        encoding_of("y ~ log(z)").encode({"z": [1, 0]})


@pytest.mark.parametrize(
    "call", ["open('{}', 'w')", "I(open('{}', 'w'))", "np.save('{}', x)", "bs(x, df=open('{}', 'w'))"]
)
def test_a_formula_runs_no_code(call, tmp_path):
    with pytest.raises(InputError, match=r"(open|np\.save)\(\) is not a function"):
        encoding_of("y ~ " + call.format(tmp_path / "made"))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ (" + " + ".join(f"I(x + {i})" for i in range(40)) + ")^40",
        "y ~ " + "(x:" * 500 + "z" + ")" * 500,
        "y ~ I(" + "-" * 5000 + "x)",
        "y ~ I(" + "x + " * 5000 + "x)",
        "y ~ " + "x + " * 30_000 + "x",
        "y ~ C(x) * C(z) * C(k0)",
    ],
    ids=range(6),
)
def test_a_formula_past_a_limit_is_refused(formula):
    with pytest.raises(InputError, match="limit"):
        encoding_of(formula)


def test_a_long_sum_is_no_deep_one():
    assert len(names("y ~ " + " + ".join(f"I(x + {i})" for i in range(1100)))) == 1100


PIECES = [
    *"xzgk.01~+-*:/^()[]{},=`'\"%|! ",
    "log(",
    "bs(",
    "C(",
    "I(",
    "c(",
    "offset(",
    "%in%",
    "df=",
    "2",
    "1e999",
]


@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=7), min_size=10, max_size=10))
def test_any_text_is_a_formula_or_is_refused(texts):
    for pieces in texts:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", DataWarning)
                encoding = encoding_of("y ~ " + "".join(pieces))
        except InputError:
            continue
        assert np.isfinite(encoding.encode(DATA, training=True).to_dense()).all()
