import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from scipy.stats import binomtest
from sklearn import metrics

import separatrix as sx
from separatrix.cli.report.verdict import against_baseline
from separatrix.evaluation.evaluator import Evaluator
from separatrix.learners import LEARNERS
from tests.cli.report.pages import ODD, Page, write_odd_table


@pytest.fixture
def without_pictures(monkeypatch):
    """Drawing is most of a report's time."""
    monkeypatch.setattr("separatrix.cli.report.page.gallery", lambda subject: ([], []))


def test_the_page_stands_alone(run, fitted):
    result = run("report", "model.json", "loans.csv", "--json").json
    page, source = Page(result["output"]), Path("report.html").read_text("utf-8")
    assert result["bytes"] == Path("report.html").stat().st_size
    assert set(result["pictures"]) == {
        *("confusion", "roc", "precision-recall", "reliability", "cost", "data-space", "coefficients")
    }
    assert [tag for tag, _ in page.tags].count("svg") == 7
    assert list(page.text)[1:] == ["verdict", "metrics", "pictures", "coefficients", "columns", "model"]
    assert max(map(int, re.findall(r"min-width: (\d+)px; max", source))) <= 390 - 32  # legible on a phone
    ids = page.values("id")
    assert len(ids) == len(set(ids))
    links = [*page.values("href"), *page.values("src"), *re.findall(r"url\((.*?)\)", source)]
    assert {link for link in links if not link.startswith("data:")} <= {f"#{name}" for name in ids}
    assert not re.search("<script|https?:|@import", source)


def test_users_text_stays_text(run):
    write_odd_table("odd.csv")
    run("fit", "odd.csv", "--target", "<u>y", "-o", "model.json")
    run("report", "model.json", "odd.csv")
    page = Page()
    assert not {"script", "i", "u"} & {tag for tag, _ in page.tags}
    assert {ODD, "level=bell\\x07"} <= set(page.table("coefficients"))
    assert any(f"level={ODD}" in text for text in page.text.values())  # the reference, in the table's notes
    assert "Predicting <u>y" in page.text[""]
    assert {"<b>$1 & $2", "中文", "<i>z"} <= set(page.drawn)


@pytest.mark.usefixtures("without_pictures")
def test_figures_agree_with_peers(run, loans):
    run("fit", "loans.csv", "--target", "status", "--features", "income,age", "--C", "inf", "-o", "m.json")
    run("report", "m.json", "loans.csv")
    page, y = Page(), (loans["status"] == "paid").to_numpy()
    peer = sm.Logit(y, sm.add_constant(loans["income", "age"].to_numpy())).fit(disp=0)
    shown, p = page.table("metrics"), peer.predict()
    assert shown["Accuracy"][:2] == [f"{np.mean((p > 0.5) == y):.4f}", f"{max(y.mean(), 1 - y.mean()):.4f}"]
    assert shown["ROC AUC"][0] == f"{metrics.roc_auc_score(y, p):.4f}"
    assert shown["Log loss"][:2] == [f"{metrics.log_loss(y, q):.4f}" for q in (p, np.full(len(y), y.mean()))]
    for j, term in enumerate(["intercept", "income", "age"]):
        low, high = peer.conf_int()[j]
        assert page.table("coefficients")[term][:2] == [f"{peer.params[j]:.4g}", f"{low:.4g} to {high:.4g}"]


@pytest.mark.usefixtures("without_pictures")
def test_it_says_when_the_file_is_the_training_data(run, fitted):
    fitted.head(100).write_csv("part.csv")
    sx.LogisticRegression().fit(fitted[["income"]], fitted["status"]).save("python.json")
    for arguments, answer, words in [
        (["model.json", "loans.csv"], True, "This file is the training data"),
        (["model.json", "part.csv"], False, "This is not the training file"),
        (["python.json", "loans.csv", "--target", "status"], None, "is not known"),
    ]:
        result = run("report", *arguments, "--json").json
        assert result["training_data"] is answer
        assert words in Page(result["output"]).text["verdict"]
    assert result["output"] == "report-3.html"


@pytest.mark.usefixtures("without_pictures")
@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ([], "The fit converged."),
        (["--max-iter", "1"], "did not converge"),
        (["--C", "inf"], "no finite answer"),
    ],
)
def test_it_says_how_the_fit_ended(flags, words, run, loans):
    loans.with_columns(leak=pl.col("status") == "paid").write_csv("leak.csv")
    run("fit", "leak.csv", "--target", "status", "-o", "m.json", *flags)
    run("report", "m.json", "leak.csv")
    verdict = Page().text["verdict"]
    assert words in verdict
    assert "'leak' alone gives the target" in verdict
    assert ("This model has a penalty" in verdict) == ("inf" not in flags)
    run("report", "m.json", "leak.csv", "--no-check", "-o", "report.html")
    assert "alone gives the target" not in Page().text["verdict"]


@pytest.mark.usefixtures("without_pictures")
def test_weights_count_and_findings_name_the_files_line(run, fitted):
    weights = np.arange(150) % 3
    income = fitted["income"].scatter(10, 9e12)
    fitted.with_columns(income, w=weights).write_csv("new.csv")
    run("report", "model.json", Path("new.csv").resolve(), "--weight", "w")
    assert " in new.csv, line 12" in Page().text["verdict"]
    expected = run("evaluate", "model.json", "new.csv", "--weight", "w", "--json").json["accuracy"]
    assert Page().table("metrics")["Accuracy"][0] == f"{expected:.4f}"


@pytest.mark.parametrize(("wins", "losses"), [(0, 0), (3, 5), (4, 0), (5, 0), (12, 6), (30, 10)])
def test_a_small_lead_is_called_luck(wins, losses):
    evaluator, counts = Evaluator(np.array(["a", "b"])), [100, losses, 7, wins]
    evaluator.add(np.repeat([0, 0, 1, 1], counts), np.repeat([0, 1, 0, 1], counts))
    is_sure = wins > losses and binomtest(wins, wins + losses, alternative="greater").pvalue <= 0.05
    tone = "good" if is_sure else "caution" if wins > losses else "bad"
    assert against_baseline(evaluator.result().to_dict()).tone == tone


@pytest.mark.parametrize("name", LEARNERS)
def test_every_model_of_three_classes(name, run, penguins_csv):
    features = "bill_length_mm,bill_depth_mm,body_mass_g"
    run("fit", penguins_csv, "--target", "species", "--features", features, "--model", name, "-o", "m.json")
    pictures = run("report", "m.json", penguins_csv, "--json").json["pictures"]
    assert {"confusion", "roc", "data-space"} <= set(pictures)
    assert ("reliability" in pictures) == (name in ("logistic", "probit", "lda", "qda", "additive"))
    assert ("no single set" in Page().text["coefficients"]) == (name == "qda")


@pytest.mark.parametrize(
    ("fit", "words"),
    [
        (lambda X, y: sx.LogisticRegression().fit(X, y).with_costs([[0, 5], [1, 0]]), "least expected cost"),
        (lambda X, y: sx.LinearSVC().fit(X, y).with_threshold(0.25), "'paid' from a score of 0.25 up"),
        (lambda X, y: sx.LogisticRegression(basis="poly:2", fit_intercept=False).fit(X, y), "poly:2"),
        (lambda X, y: sx.OneVsOne(sx.LinearSVC()).fit(X, y), "OneVsOne"),
    ],
)
def test_models_made_in_python(fit, words, run, loans):
    fit(loans["income", "age", "city"], loans["status"]).save("m.json")
    result = run("report", "m.json", "loans.csv", "--target", "status", "--json").json
    assert {"cost", "data-space"} <= set(result["pictures"])
    assert words in Page().text["model"]
    assert ("predictions cost" in Page().text["verdict"]) == ("cost" in words)


@pytest.mark.usefixtures("without_pictures")
def test_the_positive_class_is_the_one_named_to_fit(run, loans):
    run("fit", "loans.csv", "--target", "status", "--positive", "late", "-o", "m.json")
    run("report", "m.json", "loans.csv")
    assert Page().table("metrics")["Average precision"][1] == f"{(loans['status'] == 'late').mean():.4f}"


def test_a_text_model_shows_the_words_that_matter(run):
    rng = np.random.default_rng(0)
    labels = rng.choice(["ham", "spam"], 600)
    words = rng.integers(0, 2500, (600, 20))
    texts = [
        " ".join(f"w{n}" for n in row) + " prize" * (label == "spam")
        for row, label in zip(words, labels.tolist(), strict=True)
    ]
    pl.DataFrame({"body": texts, "label": labels}).write_csv("mail.csv")
    run("fit", "mail.csv", "--target", "label", "--text", "body", "-o", "m.json")
    assert run("report", "m.json", "mail.csv", "--json").json["bytes"] < 400_000
    rows = Page().rows["coefficients"]
    assert len(rows) == 41
    assert "prize" in rows[1][0]
    assert "columns=" not in Page().text["pictures"]
    assert "does not check text" in Page().text["verdict"]


@pytest.mark.usefixtures("without_pictures")
def test_columns_beside_text_are_checked(run, loans):
    loans.with_columns(note="lives in " + pl.col("city"), site=7).write_csv("notes.csv")
    run("fit", "notes.csv", "--target", "status", "--text", "note", "-o", "m.json")
    run("report", "m.json", "notes.csv")
    assert "'site' is constant" in Page().text["verdict"]
    assert "The text in 'note' was not checked" in Page().text["verdict"]


def test_libsvm_features_go_by_their_index(run):
    rng = np.random.default_rng(0)
    lines = [f"{1 if a + rng.normal() > 0 else -1} 1:{a} 2:5 3:{b}" for a, b in rng.normal(size=(60, 2))]
    Path("rows.svm").write_text("\n".join(lines))
    run("fit", "rows.svm", "-o", "m.json")
    run("report", "m.json", "rows.svm")
    page = Page()
    assert list(page.table("coefficients"))[2:] == ["feature 1", "feature 2", "feature 3"]
    assert "feature 1" in page.drawn
    assert "'feature 2' is constant" in page.text["verdict"]


def test_many_rows_make_a_small_page(run):
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, 100_000))
    pl.DataFrame({"a": a, "b": b, "y": a + rng.logistic(size=len(a)) > 0}).write_parquet("many.parquet")
    sx.LogisticRegression().fit(np.c_[a, b][:200], a[:200] > b[:200]).save("m.json")
    assert run("report", "m.json", "many.parquet", "--target", "y", "--json").json["bytes"] < 700_000


def test_a_file_of_one_class_says_what_is_missing(run, fitted):
    fitted.filter(status="paid").write_csv("paid.csv")
    assert "roc" not in run("report", "model.json", "paid.csv", "--json").json["pictures"]
    assert "There is no roc picture" in Page().text["pictures"]
    assert "does not beat" in Page().text["verdict"]


def test_refusals_leave_files_alone(refused, fitted):
    Path("old.html").write_text("old")
    assert "overwrite an input" in refused("report", "model.json", "loans.csv", "-o", "loans.csv")
    assert ".html" in refused("report", "model.json", "loans.csv", "-o", "report.pdf")
    assert "absent.csv" in refused("report", "model.json", "absent.csv", "-o", "old.html")
    assert Path("old.html").read_text() == "old"
