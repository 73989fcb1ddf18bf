"""Texts on the command line: the defaults, the words that are named, and several labels a row."""

import io

import numpy as np
import polars as pl
import pytest

import separatrix as sx
from separatrix.learners import rounding

FIT = ("fit", "art.csv", "--text", "title")
WORDS = {"oil": "oily", "canvas": "stretched", "ink": "inky"}


@pytest.fixture
def art(run):
    rng = np.random.default_rng(0)
    sets = [[label for label in WORDS if rng.random() < 0.5] or ["ink"] for _ in range(90)]
    titles = [" ".join([*map(WORDS.get, labels), rng.choice(["view", "study", "no. 2"])]) for labels in sets]
    frame = pl.DataFrame({"title": titles, "medium": ["; ".join(labels) for labels in sets]})
    frame.write_csv("art.csv")
    return frame


def table(outcome):
    return pl.read_csv(io.StringIO(outcome.out))


def test_flags_and_streams_give_the_librarys_model(run, art):
    flags = ["--ngrams", 3, "--char-ngrams", "2-3", "--no-punctuation", "--min-count", 3, "--max-words", 90]
    words = {"ngrams": 3, "sublinear_tf": True, "char_ngrams": (2, 3), "min_count": 3, "max_words": 90}
    expected = (
        sx.LogisticRegression(C=2, **words).fit(art["title"], art["medium"]).predict_proba(art["title"])
    )
    for way in ("--stream", "--no-stream"):
        run(*FIT, "--target", "medium", "--C", 2, *flags, way, "-o", "m.json")
        np.testing.assert_allclose(sx.load("m.json").predict_proba(art["title"]), expected, atol=1e-4)


def test_a_spam_filter_needs_no_flag(run, public_data):
    messages = pl.read_csv(public_data / "sms_spam.csv")
    messages[:1674].write_csv("train.csv")
    messages[1674:].write_csv("test.csv")
    run("fit", "train.csv", "--target", "label", "--text", "text")
    assert run("evaluate", "model.json", "test.csv", "--json").json["accuracy"] >= 0.98


def test_a_large_vocabulary_is_rounded_in_the_fit(art, monkeypatch):
    exact = sx.LogisticRegression(ngrams=2).fit(art["title"], art["medium"])
    monkeypatch.setattr(rounding, "ROUNDED_ABOVE", 10)
    short, plain = (sx.LogisticRegression(ngrams=n).fit(art["title"], art["medium"]).coef_ for n in (2, 1))
    np.testing.assert_allclose(short, exact.coef_, atol=np.abs(short).max() / 1999)
    assert (short == short.round(4)).all()
    assert (plain != plain.round(4)).any()


def test_words_are_named(run, art):
    art.with_columns(medium=pl.col("medium").str.contains("oil")).write_csv("art.csv")
    facts = run(*FIT, "--target", "medium", "--json").json
    assert facts["top_words"][1]["words"][0] == "oily"
    why = table(run("predict", "model.json", "art.csv", "--explain", "--reasons", 1)).filter("prediction")
    assert why["column_1"].str.starts_with("title:oily").all()
    assert why["reason_1_value"].str.starts_with("oily").all()
    parts = why.select(pl.sum_horizontal("baseline", "remainder", "^contribution_.*$")).to_series()
    np.testing.assert_allclose(parts, why["explained_score"])
    model = sx.load("model.json")
    assert model.reasons("an oily view")[0][0]["value"].startswith("oily")
    assert next(iter(model.explain("an oily view").largest()[0])) == "title:oily"


def test_words_beside_other_columns():
    X = {"a": ["pay now", "see you"] * 3, "city": list("xyzxyz"), "b": ["ok", "ok go"] * 3, "n": range(6)}
    model = sx.LogisticRegression(text=["a", "b"]).fit(X, [0, 1] * 3)
    terms = model._fitted.encoding.encode(X).to_dense()
    expected = dict(zip(model.terms_, (terms[1] - terms.mean(axis=0)) * model.coef_[0], strict=True))
    found = model.explain(X).largest(9)[1]
    assert found.keys() == {"a:see", "a:you", "b:ok", "b:go", "city", "n"}
    assert all(found[name] == pytest.approx(expected[name]) for name in found if ":" in name)


def test_top_labels(run, art):
    assert "--split-labels ';'" in run(*FIT, "--target", "medium").err
    every, top = (table(run("predict", "model.json", "art.csv", *flags)) for flags in ([], ["--top", 2]))
    assert top.columns == ["prediction", "label_1", "probability_1", "label_2", "probability_2"]
    assert top["label_1"].equals(every["prediction"])
    np.testing.assert_allclose(top["probability_2"], np.sort(every[:, 1:].to_numpy())[:, -2])


def test_several_labels_a_row(run, refused, art):
    assert "micro F1" in run(*FIT, "--target", "medium", "--split-labels", ";").out
    predicted = table(run("predict", "model.json", "art.csv"))
    assert predicted.columns == ["prediction", "p_canvas", "p_ink", "p_oil"]
    assert predicted["prediction"].to_list() == [";".join(sorted(cell.split("; "))) for cell in art["medium"]]
    figures = run("evaluate", "model.json", "art.csv", "--json").json
    assert (figures["micro_f1"], figures["precision_at_1"], figures["training_data"]) == (1, 1, True)
    assert "precision at 3" in run("evaluate", "model.json", "art.csv").out
    assert "canvas" in run("export", "model.json", "--format", "sql").out
    assert run("drift", "model.json", "art.csv", "--json").json["moved"] == []
    for command in (
        ["summary"],
        ["predict", "art.csv", "--prior", "uniform"],
        ["predict", "art.csv", "--explain"],
    ):
        assert "multi-label" in refused(command[0], "model.json", *command[1:])
    assert "--calibrate" in refused(*FIT, "--target", "medium", "--split-labels", ";", "--calibrate", "platt")


def test_the_most_confused_pairs():
    X, y = np.tile(np.eye(21), (3, 1)), [f"c{k}" for k in range(21)] * 3
    report = str(sx.evaluate(sx.LogisticRegression().fit(X, y), X[[0, 1, 1, 2]], ["c5", "c7", "c7", "c2"]))
    lines = report.split("most confused pairs:")[1].splitlines()
    assert [line.split()[:3] for line in lines[2:4]] == [["c7", "c1", "2"], ["c5", "c0", "1"]]
