"""What each database does in its own way: types, collations, names, limits and settings."""

import datetime as dt
from contextlib import nullcontext

import numpy as np
import polars as pl
import pytest
import sqlglot
from sqlglot import exp

import separatrix as sx
from separatrix.exports.sql_dialects import DIALECTS
from tests.exports.engines import DATABASES, in_duckdb, in_postgresql, in_sqlite
from tests.model.files import FOLDER

each_database = pytest.mark.parametrize("engine", DATABASES)


def scored(engine, model, *setup):
    """The probability of the last class in each row, through a view."""
    with engine.connect() as run:
        for statement in (*setup, "CREATE VIEW scored AS " + sx.to_sql(model, dialect=engine.dialect)):
            run(statement)
        return np.array([row[-1] for row in run("SELECT * FROM scored")], float)


def of_levels(levels):
    """A model that gives each level its own probability, and those of the levels and of an unseen one."""
    cells = [level for level in levels for _ in range(9)]
    y = [turn <= at for at in range(len(levels)) for turn in range(9)]
    model = sx.LogisticRegression(categorical=["c"], C=100).fit(pl.DataFrame({"c": cells}), y)
    with pytest.warns(sx.DataWarning):
        return (
            model,
            model.predict_proba(pl.DataFrame({"c": levels}))[:, 1],
            model.predict_proba({"c": ["?"]})[0, 1],
        )


CARELESS = {
    "duckdb": [
        "SET SESSION default_collation = 'nocase'",
        "CREATE TABLE data (c TEXT COLLATE NOCASE.NOACCENT)",
    ],
    "sqlite": ["CREATE TABLE data (c TEXT COLLATE RTRIM)"],
    "postgresql": [
        "CREATE COLLATION careless (provider = icu, locale = 'und-u-ks-level1', deterministic = false)",
        "CREATE TABLE data (c TEXT COLLATE pg_temp.careless)",
    ],
    "mysql": ["CREATE TABLE data (c TEXT CHARACTER SET latin1 COLLATE latin1_swedish_ci)"],
}


@pytest.mark.parametrize("engine", [each for each in DATABASES if each.dialect in CARELESS])
def test_a_collation_merges_no_levels(engine):
    levels = ["E", "e", "e ", "é"]
    model, known, unseen = of_levels(levels)
    rows = "INSERT INTO data VALUES " + ", ".join(f"('{level}')" for level in [*levels, "É"])
    np.testing.assert_allclose(scored(engine, model, *CARELESS[engine.dialect], rows), [*known, unseen])


@pytest.mark.parametrize("kind", ["boolean", "smallint", "bigint", "numeric(3, 1)", "real", "text"])
@pytest.mark.parametrize("cells", [[False, True], [0, 1]])
def test_postgresql_stores_truth_in_many_types(kind, cells):
    model = sx.LogisticRegression().fit({"c": cells * 3}, [0, 1, 0, 1, 1, 0])
    table = f"CREATE TABLE data AS SELECT CAST(c AS {kind}) AS c FROM (VALUES ('0'), ('1'), (NULL)) AS v (c)"
    expected = [*model.predict_proba({"c": cells})[:, 1], np.nan]
    np.testing.assert_allclose(scored(in_postgresql, model, table), expected)


def test_postgresql_settings_change_no_level():
    levels = [dt.datetime(2024, 1, 2, 10, tzinfo=dt.UTC), dt.datetime(2024, 2, 1, tzinfo=dt.UTC)]
    model, known, _ = of_levels(levels)
    rows = "VALUES (TIMESTAMPTZ '2024-01-02 15:30+05:30'), ('2024-02-01 00:00Z')"
    setup = "SET DateStyle = 'SQL, DMY'", "SET TimeZone = 'Asia/Kolkata'", f"CREATE TABLE data (c) AS {rows}"
    np.testing.assert_allclose(scored(in_postgresql, model, *setup), known)
    model, known, _ = of_levels(["a\\", "a\\\\", "a\\n"])
    setup = (
        "CREATE TABLE data (c) AS VALUES ('a\\'), ('a\\\\'), ('a\\n')",
        "SET standard_conforming_strings = off",
    )
    np.testing.assert_allclose(scored(in_postgresql, model, *setup), known)


def test_sqlite_reads_every_form_of_offset():
    moment = dt.datetime(2024, 3, 1, 12, 0, 0, 250000, tzinfo=dt.UTC)
    times = [moment + dt.timedelta(minutes=10 * step) for step in range(-9, 9)]
    model = sx.LogisticRegression(standardize=True).fit({"c": times}, np.arange(18) > 8)
    texts = ["13:00:00.25+01", "17:30:00.25+0530", "17:30:00.25+05:30", "08:30:00.25 -0330", "12:00:00.250Z"]
    texts += ["12:19:32.25+00:19:32", "12:00", "13:00+01", "12:00:00 EST", "12:00+1", "25:00"]
    values = in_sqlite(model, pl.DataFrame({"c": [f"2024-03-01T{text}" for text in texts]}))[1][:, 1]
    expected = model.predict_proba({"c": [moment] * 6 + [moment.replace(microsecond=0)] * 2})[:, 1]
    np.testing.assert_allclose(values, [*expected, np.nan, np.nan, np.nan], rtol=1e-9)


@each_database
@pytest.mark.parametrize("basis", [None, "poly:3", "spline:3", "rbf:3"])
def test_tiny_and_huge_numbers_raise_nothing(engine, basis):
    X = np.random.default_rng(0).standard_normal((60, 2)) * [1, 1e3]
    frame = pl.DataFrame(
        {"x0": [1e-200, 5e-324, 1e40, 0, 800], "x1": [1e-200, -1e-320, 1e-300, -1e40, 1e-160]}
    )
    model = sx.LogisticRegression(basis=basis, standardize=True).fit(X, np.arange(60) % 3)
    for each in (
        model.with_costs(1e-200 * (1 - np.eye(3))),
        sx.QuadraticDiscriminantAnalysis().fit(X, X[:, 0] > 0),
    ):
        np.testing.assert_allclose(engine(each, frame)[1], each.predict_proba(frame.to_numpy()), atol=1e-9)


@each_database
def test_thousands_of_levels(engine):
    frame = pl.DataFrame({"c": [f"n{at}" for at in range(2100)] * 2})
    model = sx.LogisticRegression().fit(frame, np.arange(4200) % 7 < 3)
    np.testing.assert_allclose(engine(model, frame[::700])[1], model.predict_proba(frame[::700]))


@each_database
def test_text_in_place_of_tokens_is_an_error(engine):
    model = sx.LogisticRegression(text=["t"]).fit({"t": ["an egg", "a cat"]}, [0, 1])
    with engine.connect() as run:
        engine.load(run, pl.DataFrame({"row": [0], "t_tokens": ["an egg"]}))
        with pytest.raises(Exception, match=r"(?i)json|malformed"):
            run(sx.to_sql(model, dialect=engine.dialect))


@pytest.mark.parametrize(
    ("dialect", "names", "reason"),
    [
        ("duckdb", ["a", "A"], "ignores the case"),
        ("duckdb", ["é", "É"], None),
        ("sqlserver", ["é", "É"], "ignores the case"),
        ("postgresql", ["a", "A"], None),
        ("postgresql", ["a", "é" * 30], None),
        ("postgresql", ["a", "é" * 32], "limit of 63"),
        ("mysql", ["a", "é" * 65], "limit of 64"),
        ("mysql", ["a", "b "], "' ' in the name"),
        ("bigquery", ["a", "b.c"], "'.' in the name"),
        ("spark", ["a", "${b}"], "in the name"),
    ],
)
def test_names_that_a_database_would_cut_or_confuse(dialect, names, reason):
    X = np.random.default_rng(0).standard_normal((8, 2))
    of_columns = sx.LogisticRegression().fit(dict(zip(names, X.T, strict=True)), [0, 1] * 4)
    of_labels = sx.LogisticRegression().fit(X, names * 4)
    for model, keep in (of_columns, []), (of_labels, []), (sx.LogisticRegression().fit(X, [0, 1] * 4), names):
        with pytest.raises(sx.InputError, match=reason) if reason else nullcontext():
            sx.to_sql(model, dialect=dialect, keep=keep)
    query = sqlglot.parse_one(sx.to_sql(of_labels, dialect=dialect, numbered=True), DIALECTS[dialect].sqlglot)
    assert query.named_selects == ["prediction", "p_0", "p_1"]


@pytest.mark.parametrize("dialect", ["mysql", "spark", "bigquery", "snowflake", "sqlserver"])
def test_other_dialects_parse_and_keep_text_as_text(dialect):
    spoken = DIALECTS[dialect]
    for name in "mixed", "dates", "isotonic":
        model = sx.load(FOLDER / "version_2" / f"{name}.json.gz")
        if name != "dates" or "duration" in spoken.readers:
            text = sx.to_sql(model, dialect=dialect).replace(" CHARACTER SET utf8mb4", "")  # beyond sqlglot
            query = sqlglot.parse_one(text, spoken.sqlglot)
            assert query.named_selects == ["prediction", *(f"p_{label}" for label in model.classes_)]
    for name, options in ("mixed", {"reasons": 2}), ("multi-label", {}):
        text = sx.to_sql(sx.load(FOLDER / "version_2" / f"{name}.json.gz"), dialect=dialect, **options)
        assert sqlglot.parse_one(text.replace(" CHARACTER SET utf8mb4", ""), spoken.sqlglot).named_selects
    for text in (
        "it's",
        "'); DROP TABLE data; --",
        "a\\",
        "a\\\nb",
        "${env:HOME} $(x) $$",
        '雪 "☃" `]',
        "\nGO\n",
    ):
        written = spoken.literal(text)
        assert not any(part in written for part in ("\n", "\\\\", "${", "$(", "$$"))
        pieces = sqlglot.parse_one(written, spoken.sqlglot).find_all(exp.Literal, exp.National, bfs=False)
        assert "".join(chr(int(piece.name)) if piece.is_number else piece.name for piece in pieces) == text


@each_database
@pytest.mark.parametrize(("classes", "label"), [(2, None), (2, 0), (3, None), (3, 2)])
def test_reasons_are_the_columns_that_raised_the_score(engine, classes, label):
    rng = np.random.default_rng(0)
    frame = pl.DataFrame(
        {
            "it's": rng.choice(["a", "b", "c"], 60),
            "x": rng.standard_normal(60),
            "note": [" ".join(rng.choice([*"abcdefg", "'", "é", "\\"], 6)) for _ in range(60)],
            "far": pl.Series(1e6 + rng.standard_normal(60)).scatter([1, 2, 3], None),
        }
    )
    options = {"offset": "x"} if label == 0 else {}
    model = sx.LogisticRegression(
        missing="indicate", text=["note"], basis="poly:2", punctuation=True, **options
    )
    expected = model.fit(frame, rng.integers(classes, size=60)).reasons(frame, 3, label=label)
    assert {len(reasons) for reasons in expected} >= {1, 3}
    assert any(str(reason["value"]).count(", ") == 2 for reasons in expected for reason in reasons)
    for row, reasons in zip(engine.rows(model, frame, reasons=3, label=label), expected, strict=True):
        blank = [None] * (3 - len(reasons))
        assert list(row[-9::3]) == [reason["column"] for reason in reasons] + blank
        assert list(row[-7::3]) == pytest.approx(
            [reason["contribution"] for reason in reasons] + blank, abs=1e-9
        )
        for reason, text in zip(reasons, row[-8::3], strict=False):
            value = reason["value"]
            assert (float(text) if isinstance(value, float) else text) == pytest.approx(value)


def test_a_refused_row_has_no_reasons():
    model = sx.LogisticRegression().fit({"a": [0, 1, 2, 3], "b": [0, 1, 1, 1]}, [0, 0, 1, 1])
    assert in_duckdb.rows(model, pl.DataFrame({"a": [9], "b": [np.nan]}), reasons=5) == [(None,) * 9]
