import shlex
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from sklearn import metrics

import separatrix as sx
from separatrix.cli import batches
from separatrix.cli.labelled import label_map, map_label_flag

EVALUATE = ("evaluate", "model.json")


def test_figures_over_many_batches_equal_scikit_learns(run, fitted, monkeypatch):
    monkeypatch.setattr(batches, "read_batches", partial(batches.read_batches, block_bytes=40_000))
    row = pl.int_range(pl.len())
    many = pl.concat([fitted] * 30).with_columns(pl.when(row % 7 > 0).then("status"), w=row % 4 / 2)
    many.write_csv("many.csv")
    figures = run(*EVALUATE, "many.csv", "--weight", "w", "--json").json
    known = many.drop_nulls()
    y, weights, model = known["status"], {"sample_weight": known["w"].to_numpy()}, sx.load("model.json")
    p, predicted = model.predict_proba(known)[:, 1], model.predict(known)
    assert figures["accuracy"] == pytest.approx(metrics.accuracy_score(y, predicted, **weights))
    assert figures["log_loss"] == pytest.approx(metrics.log_loss(y, p, **weights))
    assert figures["auc"] == pytest.approx(metrics.roc_auc_score(y, p, **weights))
    np.testing.assert_allclose(figures["confusion"], metrics.confusion_matrix(y, predicted, **weights))
    assert figures["rows_without_label"] == many["status"].null_count()


def test_the_training_data_is_recognised(run, fitted):
    assert "(the training data)" in run(*EVALUATE, "loans.csv").out
    for other in (fitted[:-1], fitted.with_columns(pl.col("age") + 1)):
        other.write_csv("other.csv")
        outcome = run(*EVALUATE, "other.csv")
        assert "training data" not in outcome.out + outcome.err


def test_the_training_weights_are_used_where_present(run, loans):
    loans.with_columns(w=pl.col("age") / 10).write_csv("weighted.csv")
    training = run("fit", "weighted.csv", "--target", "status", "--weight", "w", "--json").json["training"]
    assert run(*EVALUATE, "weighted.csv", "--json").json["log_loss"] == pytest.approx(training["log_loss"])
    absent = run(*EVALUATE, "loans.csv", "--json")
    assert "each row counts once" in absent.err
    unweighted = run(*EVALUATE, "weighted.csv", "--no-weight", "--json").json
    assert absent.json["log_loss"] == unweighted["log_loss"] != pytest.approx(training["log_loss"])


def test_the_flags_in_the_error_mend_it(run, refused, fitted):
    expected = run(*EVALUATE, "loans.csv", "--json").json["confusion"]
    fitted.with_columns(pl.col("status") + "='s.").write_csv("odd.csv")
    message = refused(*EVALUATE, "odd.csv")
    assert "odd.csv, line 2" in message
    assert (
        run(*EVALUATE, "odd.csv", "--json", *shlex.split(message.split("add: ")[1])).json["confusion"]
        == expected
    )


def test_labels_of_another_type_or_case(run, refused, fitted):
    expected = run(*EVALUATE, "loans.csv", "--json").json["confusion"]
    fitted.with_columns(pl.col("status").str.to_uppercase()).write_csv("a.csv")
    assert run(*EVALUATE, "a.csv", "--json").json["confusion"] == expected
    fitted.with_columns((pl.col("status") == "paid").cast(pl.Float64)).write_csv("b.csv")
    assert "say which class each stands for" in refused(*EVALUATE, "b.csv")
    assert "NEW is one of the classes 'late', 'paid'" in refused(*EVALUATE, "b.csv", "--map-label", "1=good")
    mapped = run(*EVALUATE, "b.csv", "--json", "--map-label", "1=paid", "--map-label", "0=late")
    assert mapped.json["confusion"] == expected
    run("fit", "b.csv", "--target", "status", "-o", "model.json")
    mapped = run(*EVALUATE, "loans.csv", "--json", "--map-label", "paid=1", "--map-label", "late=0")
    assert mapped.json["confusion"] == expected


def test_one_class_or_none(run, refused, fitted):
    fitted.filter(status="paid").write_csv("a.csv")
    assert run(*EVALUATE, "a.csv", "--json").json["auc"] is None
    Path("a.csv").write_text(fitted[:0].write_csv())
    assert "no rows" in refused(*EVALUATE, "a.csv")
    fitted.drop("status").write_csv("a.csv")
    assert "no column 'status'" in refused(*EVALUATE, "a.csv")


LABELS = st.text("a=<'\\,", min_size=1, max_size=4)


@given(LABELS, st.lists(LABELS, min_size=2, max_size=4, unique=True))
def test_any_label_can_be_mapped_to_any_class(old, classes):
    assume(old not in classes)
    _, pair = shlex.split(map_label_flag(old, classes[0], classes))
    assert label_map([pair], classes) == {old: classes[0]}
