"""Records, pandas rows and frames of one row are scored as the same rows in a batch are."""

import datetime as dt
import warnings
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest

import separatrix as sx
from separatrix.encoding.one_row import OneRow

ROWS = 40


def table():
    rng = np.random.default_rng(0)
    return pl.DataFrame(
        {
            "city": rng.choice(["Oslo", "Rio", "7"], ROWS),
            "dose": rng.normal(size=ROWS),
            "code": rng.integers(1, 4, ROWS),
            "grade": rng.choice([0.1, 0.2], ROWS).astype(np.float32),
            "member": rng.random(ROWS) < 0.5,
            "day": [dt.date(2020, 1, 1) + dt.timedelta(int(days)) for days in rng.integers(0, 90, ROWS)],
            "stamp": [
                dt.datetime(2021, 1, 1, int(hour), tzinfo=dt.UTC) for hour in rng.integers(0, 24, ROWS)
            ],
            "wait": [dt.timedelta(hours=int(hours)) for hours in rng.integers(0, 90, ROWS)],
            "note": rng.choice(["late again", "paid early", "paid late"], ROWS),
            "gappy": [None if at % 3 == 0 else float(at) for at in range(ROWS)],
            "band": pl.Series(
                [("low", "high", None)[at % 3] for at in range(ROWS)], dtype=pl.Enum(["low", "high"])
            ),
            "base": rng.normal(size=ROWS),
        }
    )


X, Y = table(), np.arange(ROWS) % 2
COLUMNS = {"missing": "indicate", "categorical": ["code", "grade"], "text": ["note"]}


@pytest.fixture(scope="module", params=[{"offset": "base"}, {"basis": "spline:3"}, {"C": np.inf}, {}])
def model(request):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return sx.LogisticRegression(**COLUMNS, **request.param).fit(X, Y)


def outcome(model, rows):
    """The first row's score, or the kind of refusal, with the kinds of notice."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            found = f"{model.decision_function(rows)[0]:.7g}"
        except sx.InputError as error:
            found = error.kind, error.column
    return found, {(warning.message.kind, warning.message.column) for warning in caught}


def test_every_form_of_one_row_agrees_with_the_batch(model):
    expected = model.decision_function(X)
    records = [record | {"grade": round(record["grade"], 1)} for record in X.to_dicts()]
    frame = pd.DataFrame(records).astype({"city": "category", "grade": np.float32})
    np.testing.assert_allclose(model.decision_function(records), expected, atol=1e-7)
    named = list(pd.DataFrame(records).itertuples())
    for at in range(6):
        backwards = dict(reversed(records[at].items()))
        for row in (records[at], [backwards], X[at], frame.iloc[at], frame.iloc[[at]], named[at]):
            assert OneRow.of(row, X.columns)
            np.testing.assert_allclose(model.decision_function(row), expected[[at]], atol=1e-7)


def test_an_odd_cell_meets_the_same_checks_alone_as_in_a_batch():
    record = X.row(1, named=True) | {"grade": 0.1}
    cells = [
        None,
        np.nan,
        np.inf,
        10**400,
        "",
        "7",
        7,
        2,
        2.0,
        "2.0",
        True,
        "yes",
        " oslo",
        "2020-02-03",
        b"Rio",
    ]
    cells += [
        dt.date(2020, 2, 3),
        pd.Timestamp("2020-02-03 04:05"),
        pd.NaT,
        pd.NA,
        dt.timedelta(1),
        dt.time(6),
    ]
    cells += [np.float32(0.1), np.int64(2), np.str_("Rio"), np.timedelta64(5, "h"), Decimal("2"), [1], {}]
    for missing, columns in (("indicate", X.columns), ("error", X.columns[:9])):
        model = sx.LogisticRegression(**COLUMNS | {"missing": missing}).fit(X[columns], Y)
        for name in columns:
            for cell in cells:
                odd = {key: record[key] for key in columns} | {name: cell}
                assert outcome(model, [odd]) == outcome(model, [odd, odd]), (name, cell)


def test_missing_and_unknown_keys_are_named():
    records = [{"dose": float(at), "arm": "ab"[at % 2]} for at in range(6)]
    model = sx.LogisticRegression().fit(records, [0, 0, 0, 1, 1, 1])
    assert model.predict({"dose": 9, "arm": "a"}).tolist() == [1]
    for rows, message in [
        ({"dose": 1, "arn": "a"}, "lacks the column.* 'arm'.* is 'arn'"),
        (pd.Series({"dose": 1}), "lacks the column.* 'arm'"),
        ([records[0], {"dose": 1, "arn": "a"}], "row 1 lacks the key 'arm', but has 'arn'"),
        ('{"dose": 1, "arm": "a"}', "json.loads"),
        ([records[0], 3], "row 1 is a int"),
        ({"dose": 1, "arm": ["a"]}, "'arm'.* holds a list"),
    ]:
        with pytest.raises(sx.InputError, match=message), warnings.catch_warnings(action="ignore"):
            model.predict(rows)
    for rows in (records[0] | {"id": 5}, [records[0], records[1] | {"id": 5}]):
        with pytest.warns(sx.DataWarning, match="key.* 'id'"):
            model.predict(rows)


def test_lists_of_named_rows_are_read_by_name_and_may_be_empty(model):
    turned = X[:3].cast({"grade": pl.String}).to_pandas().iloc[:, ::-1]
    for rows in (list(turned.itertuples()), [row for _, row in turned.iterrows()]):
        np.testing.assert_allclose(model.decision_function(rows), model.decision_function(X[:3]))
    assert model.predict_proba([]).shape == (0, 2)
    with pytest.raises(sx.InputError, match=r"list\(X\)"):
        model.predict(iter(X.to_dicts()))
