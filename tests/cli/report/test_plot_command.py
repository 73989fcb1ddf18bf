from pathlib import Path
from xml.etree import ElementTree

import polars as pl
import pytest
from matplotlib import pyplot
from sklearn.metrics import roc_auc_score

import separatrix as sx
from separatrix.cli.commands.plot import KINDS
from separatrix.cli.report.pictures import OF_MODEL, OF_ROWS
from tests.cli.report.pages import write_odd_table


def words(path):
    return " ".join(ElementTree.parse(path).getroot().itertext())


@pytest.fixture
def plane(run, loans):
    """A model of two numeric columns."""
    run("fit", "loans.csv", "--target", "status", "--features", "income,age", "-o", "model.json")
    return loans


def test_the_help_lists_every_picture():
    assert set(KINDS) == {*OF_ROWS, *OF_MODEL, "losses"}


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("data-space", "income"),
        ("precision-recall", "Recall"),
        ("reliability", "Observed frequency"),
        ("confusion", "True class"),
        ("cost", "hreshold"),
        ("weight-space", "income"),
        ("hulls", "hull"),
        ("lifted", "income"),
        ("coefficients", "income"),
        ("convergence", "newton"),
        ("losses", "inge"),
    ],
)
def test_each_kind_draws_its_picture(kind, expected, run, plane):
    run("plot", "model.json", "loans.csv", "--kind", kind, "-o", "out.svg")
    assert expected in words("out.svg")
    assert not pyplot.get_fignums()


def test_pictures_of_three_classes(run, refused, penguins_csv):
    pair = "bill_length_mm,bill_depth_mm"
    pl.read_csv(penguins_csv, null_values="NA").drop_nulls().write_csv("birds.csv")
    run("fit", "birds.csv", "--target", "species", "--features", pair, "--model", "qda", "-o", "qda.json")
    for kind in ("gaussians", "multiclass"):
        run("plot", "qda.json", "birds.csv", "--kind", kind, "-o", "out.svg")
        assert "Chinstrap" in words("out.svg")
    assert "two classes" in refused("plot", "qda.json", "birds.csv", "--kind", "cost")
    assert "linear" in refused("plot", "qda.json")


def test_the_path_of_a_saved_model(run, loans):
    sx.LogisticRegressionCV(cv=3).fit(loans["income", "age"], loans["status"]).save("cv.json")
    run("plot", "cv.json", "--kind", "path", "-o", "out.svg")
    assert "income" in words("out.svg")


def test_the_curve_is_that_of_the_weighted_rows(run, plane):
    run("plot", "model.json", "loans.csv", "--kind", "roc", "--weight", "id", "-o", "out.svg")
    scores = sx.load("model.json").decision_function(plane["income", "age"])
    assert f"{roc_auc_score(plane['status'], scores, sample_weight=plane['id']):.3f}" in words("out.svg")


@pytest.mark.parametrize(("format", "start"), [("png", b"\x89PNG"), ("PDF", b"%PDF"), ("svg", b"<?xml")])
def test_formats_are_by_name_and_repeatable(format, start, run, plane):
    for name in "ab":
        result = run("plot", "model.json", "-o", f"{name}.{format}", "--json").json
    picture = Path(result["output"]).read_bytes()
    assert picture.startswith(start)
    assert picture == Path(f"a.{format}").read_bytes()
    assert (result["kind"], result["format"], result["bytes"]) == (
        "coefficients",
        format.lower(),
        len(picture),
    )


def test_chosen_columns_show_as_typed(run):
    write_odd_table("odd.csv")
    pl.read_csv("odd.csv").with_columns(pl.int_range(80).mod(7).alias("$a, $b")).write_csv("odd.csv")
    run("fit", "odd.csv", "--target", "<u>y", "-o", "model.json")
    run("plot", "model.json", "odd.csv", "--columns", "<i>z,$a, $b", "-o", "out.svg")
    assert all(name in words("out.svg") for name in ("<i>z", "$a, $b", "中文"))
    run("plot", "model.json", "odd.csv", "--projection", "fisher", "-o", "out.svg")
    assert "Fisher" in words("out.svg")


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("", "Name the model"),
        ("model.json --kind pie", "--kind takes"),
        ("model.json --kind roc", "needs labelled rows"),
        ("model.json -o out.gif", ".png, .svg or .pdf"),
        ("model.json --kind path", "no regularisation path"),
        ("model.json loans.csv --kind multiclass", "--kind data-space"),
        ("model.json --kind gaussians", "LogisticRegression"),
        ("model.json loans.csv -o loans.csv", "overwrite an input"),
        ("model.json loans.csv --kind hulls --columns age,city", "city"),
        ("model.json loans.csv --kind hulls --columns age", "two numeric columns"),
        ("model.json loans.csv --columns age,incme", "income"),
        ("model.json loans.csv --projection pca", "fisher"),
        ("model.json loans.csv --kind roc --columns age,income", "--columns is for"),
    ],
)
def test_what_does_not_apply_is_refused(arguments, expected, refused, fitted):
    before = set(Path().iterdir())
    assert expected in refused("plot", *arguments.split())
    assert set(Path().iterdir()) == before
    assert not pyplot.get_fignums()
