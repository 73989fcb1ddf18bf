"""``glm`` against R's figures for 18 models of published data, where those lie beside the checkout."""

import json

import pandas as pd
import pytest

import separatrix as sx

CASES = [
    *("main effects", "interactions", "one spline and a transform", "intercept only", "baseline level"),
    *("offset", "HC3", "AUC interval", "counts, logit", "counts, cloglog", "ordinal", "matched sets"),
    *("sampling weights", "strata", "sampling weights in clusters", "two-way clusters", "complete cases"),
    "penalty factors and bounds",
]


@pytest.fixture(scope="module")
def folder(public_data):
    if not (folder := public_data.parent / "glm").is_dir():
        pytest.skip("R's figures are not beside this checkout")
    return folder


def plain(name):
    """What our name for a term shares with R's."""
    return "".join(letter for letter in name.lower() if letter not in "=()[] ")


def column(summary, key):
    return {plain(row["term"]): row[key] for row in summary.to_dicts()}


def like(figures, tolerance=1e-5):
    return pytest.approx({plain(name): value for name, value in figures.items()}, rel=tolerance, abs=1e-7)


def test_every_case_is_listed(folder):
    assert list(json.loads((folder / "figures.json").read_text())) == CASES


@pytest.mark.parametrize("name", CASES[:-1])
@pytest.mark.parametrize("read", [pd.read_csv, str], ids=["frame", "path"])
def test_a_formula_gives_the_figures_of_r(folder, name, read, tmp_path):
    case = json.loads((folder / "figures.json").read_text())[name]
    data, figures = read(folder / case["data"]), case["figures"]
    sx.glm(case["formula"], data, **case["options"]).save(tmp_path / "m.json")
    fit = sx.load(tmp_path / "m.json")
    summary = fit.summary()
    if "estimate" in figures:
        assert list(column(summary, "estimate")) == list(map(plain, figures["estimate"]))
        assert column(summary, "estimate") == like(figures.pop("estimate"))
    if "std_error" in figures:
        assert column(summary, "std_error") == like(
            figures.pop("std_error"), 1e-3 if name == "ordinal" else 1e-5
        )
    for key in figures.keys() & {"log_likelihood", "rows", "deviance", "aic"}:
        assert summary.statistics[key] == pytest.approx(figures.pop(key), rel=1e-7)
    if "drop1" in figures:
        assert {row["term"]: row["p_value"] for row in fit.drop1(data).to_dicts()} == like(
            figures.pop("drop1")
        )
    if "contrast" in figures:
        found = fit.contrast((expected := figures.pop("contrast")).pop("of"))
        assert {key: getattr(found, key) for key in expected} == like(expected)
    if "profile_lower" in figures:
        profiled = sx.glm(case["formula"], data, interval="profile").summary()
        for end in ("lower", "upper"):
            assert column(profiled, end) == like(figures.pop(f"profile_{end}"), 1e-3)
    if "auc" in figures:
        rows = pd.read_csv(folder / case["data"])
        found = sx.evaluate(fit, rows, rows["low"]).to_dict()
        expected = {key: figures.pop(key) for key in ("auc", "auc_lower", "auc_upper")}
        assert {key: found[key] for key in expected} == like(expected)
    assert not figures


def test_penalty_factors_and_bounds_give_the_figures_of_glmnet(folder):
    case = json.loads((folder / "figures.json").read_text())[CASES[-1]]
    data = pd.read_csv(folder / case["data"])
    model = sx.LogisticRegression(**case["estimator"]).fit(data[case["columns"]], data[case["target"]])
    found = dict(zip(["intercept", *model.terms_], [*model.intercept_, *model.coef_[0]], strict=True))
    assert found == like(case["figures"]["estimate"])
