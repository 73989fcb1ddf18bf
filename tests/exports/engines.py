"""Running an export on a Polars frame. Each engine gives the labels, and the probabilities or scores.

The environment names throwaway servers: SEPARATRIX_POSTGRES is a connection string, which ``.ci/run`` sets.
SEPARATRIX_MYSQL (a socket; needs pymysql) and SEPARATRIX_SPARK (such as local[1]; needs pyspark) add engines.
"""

import atexit
import datetime as dt
import os
import sqlite3
import warnings
from contextlib import closing, contextmanager
from functools import cache

import duckdb
import numpy as np
import onnx
import onnxruntime
import polars as pl
import pytest

import separatrix as sx
from separatrix.encoding import TextColumn
from separatrix.model.model import model_of
from separatrix.model.scorers import MatchedScorer


def tokens(model, frame, format):
    columns = model_of(model, multilabel=True).encoding.columns or ()
    has_text = any(isinstance(column, TextColumn) for column in columns)
    return sx.to_tokens(model, frame, format=format) if has_text else {}


def assert_same(engine, model, frame, tolerance=1e-9):
    fitted = model_of(model, multilabel=True)
    if isinstance(fitted.scorer, MatchedScorer):  # it has only scores
        (scores,) = (
            onnx_outputs(model, frame) if engine is in_onnx else np.transpose(engine.rows(model, frame))
        )
        np.testing.assert_allclose(scores, model.decision_function(frame), rtol=0, atol=tolerance)
        return
    labels, values = engine(model, frame)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", sx.DataWarning)
        expected = getattr(model, "predict_proba", model.decision_function)(frame)
        if fitted.is_multilabel and engine is not in_onnx:
            assert labels == [
                fitted.label_separator.join(map(str, row)) for row in model.predict_labels(frame)
            ]
        else:
            assert labels == model.predict(frame).tolist()
    np.testing.assert_allclose(values, expected, rtol=0, atol=tolerance)


def onnx_session(model):
    exported = sx.to_onnx(model)
    onnx.checker.check_model(exported, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(exported.SerializeToString(), options, ["CPUExecutionProvider"])


def onnx_outputs(model, frame):
    session, feed = onnx_session(model), tokens(model, frame, "onnx")
    for wanted in (each for each in session.get_inputs() if each.name not in feed):
        column = frame if wanted.name == "X" else frame[wanted.name]
        if wanted.type == "tensor(string)":
            feed[wanted.name] = np.array(column.to_list(), object)
        elif column is not frame and column.dtype.is_temporal():
            micros = column.dt.total_microseconds() if column.dtype == pl.Duration else column.dt.epoch("us")
            feed[wanted.name] = micros.to_numpy() / 86400e6
        else:
            feed[wanted.name] = column.cast(pl.Float64).to_numpy()
    return session.run(None, feed)


def in_onnx(model, frame):
    labels, values = onnx_outputs(model, frame)[:2]
    is_text = labels.dtype == object
    return [None if label == ("" if is_text else -(2**63)) else label for label in labels.tolist()], values


class Database:
    """An engine that takes SQL. ``connect`` gives a function that runs a statement and returns its rows."""

    types = ("BOOLEAN", "BIGINT", "DOUBLE PRECISION", "DATE", "TIMESTAMP", "TIMESTAMPTZ", "INTERVAL", "TEXT")
    quote, slot = '"', "%s"

    def __init__(self, dialect):
        self.dialect = self.__name__ = dialect

    def __call__(self, model, frame):
        rows = self.rows(model, frame)
        values = np.array([row[1 : 1 + len(model_of(model, multilabel=True).classes)] for row in rows], float)
        return [row[0] for row in rows], values[:, 0] if values.shape[1] == 1 else values

    def rows(self, model, frame, **options):
        texts = (
            pl.Series(name, cells.tolist(), pl.String) for name, cells in tokens(model, frame, "sql").items()
        )
        with self.connect() as run:
            self.load(run, frame.with_columns(*texts).with_row_index("row"))
            query = sx.to_sql(model, dialect=self.dialect, keep="row", **options)
            return [row[1:] for row in sorted(map(tuple, run(query)))]

    def load(self, run, frame):
        names = [self.quote + name.replace(self.quote, 2 * self.quote) + self.quote for name in frame.columns]
        run(f"CREATE TABLE data ({', '.join(map('{} {}'.format, names, map(self.type_of, frame.dtypes)))})")
        rows = ", ".join([f"({', '.join([self.slot] * frame.width)})"] * frame.height)
        run(f"INSERT INTO data VALUES {rows}", [self.stored(cell) for row in frame.rows() for cell in row])

    def type_of(self, dtype):
        zone = getattr(dtype, "time_zone", None)
        kinds = dtype == pl.Boolean, dtype.is_integer(), dtype.is_float(), dtype == pl.Date
        return self.types[
            [*kinds, dtype == pl.Datetime and not zone, bool(zone), dtype == pl.Duration, 1].index(1)
        ]

    def stored(self, cell):
        return cell


class DuckDB(Database):
    @staticmethod
    @cache
    def server():
        """Starting one takes longer than most queries."""
        return duckdb.connect(config={"threads": 1})

    @contextmanager
    def connect(self):
        with self.server().cursor() as self.database:  # nothing is committed
            self.database.execute("SET TimeZone = 'America/St_Johns'; BEGIN")
            yield lambda statement: self.database.execute(statement).fetchall()

    def load(self, run, frame):
        self.database.register("data", frame.to_arrow())


class SQLite(Database):
    types, slot = ("",) * 8, "?"

    @contextmanager
    def connect(self):
        with closing(sqlite3.connect(":memory:")) as database:
            yield lambda *statement: database.execute(*statement).fetchall()

    def stored(self, cell):
        return str(cell) if isinstance(cell, dt.date | dt.timedelta) else cell


class PostgreSQL(Database):
    @contextmanager
    def connect(self):
        if not (address := os.environ.get("SEPARATRIX_POSTGRES")):
            pytest.skip("SEPARATRIX_POSTGRES names no PostgreSQL server; .ci/run starts one")
        import psycopg

        def run(*statement):
            cursor = database.execute(*statement)
            return cursor.fetchall() if cursor.description else None

        with closing(psycopg.connect(address)) as database:  # nothing is committed
            run("SET search_path = pg_temp; SET TimeZone = 'America/St_Johns'; SET jit = off")
            yield run


class MySQL(Database):
    types, quote = (
        ("BOOLEAN", "BIGINT", "DOUBLE", "DATE", "DATETIME(6)", "TIMESTAMP(6)", "TIME(6)", "TEXT"),
        "`",
    )

    @contextmanager
    def connect(self):
        import pymysql

        with pymysql.connect(unix_socket=os.environ["SEPARATRIX_MYSQL"], user="root") as database:
            cursor, name = database.cursor(), f"separatrix_test_{os.getpid()}"
            for statement in f"CREATE DATABASE {name}", f"USE {name}", "SET time_zone = '+00:00'":
                cursor.execute(statement)
            try:
                yield lambda *statement: (cursor.execute(*statement), cursor.fetchall())[1]
            finally:
                cursor.execute(f"DROP DATABASE {name}")

    def stored(self, cell):
        if isinstance(cell, float) and not np.isfinite(cell):  # it has no such numbers
            return None if np.isnan(cell) else 1e308
        return cell.astimezone(dt.UTC) if getattr(cell, "tzinfo", None) else cell


class Spark(Database):
    @staticmethod
    @cache
    def session():
        from pyspark.sql import SparkSession

        settings = {"spark.ui.enabled": "false", "spark.sql.session.timeZone": "America/St_Johns"}
        settings |= {"spark.driver.host": "127.0.0.1", "spark.sql.shuffle.partitions": "1"}
        session = (
            SparkSession.builder.master(os.environ["SEPARATRIX_SPARK"]).config(map=settings).getOrCreate()
        )
        atexit.register(session.stop)
        return session

    @contextmanager
    def connect(self):
        yield lambda statement: self.session().sql(statement).collect()

    def load(self, run, frame):
        from pyspark.sql.pandas.types import from_arrow_schema

        arrow = frame.with_columns(pl.col("row").cast(int)).to_arrow(compat_level=pl.CompatLevel.oldest())
        schema = from_arrow_schema(arrow.schema, prefer_timestamp_ntz=True)
        self.session().createDataFrame(arrow, schema).createOrReplaceTempView("data")


in_duckdb, in_sqlite, in_postgresql = DuckDB("duckdb"), SQLite("sqlite"), PostgreSQL("postgresql")
DATABASES = [in_duckdb, in_sqlite, in_postgresql]
DATABASES += [
    each for each in (MySQL("mysql"), Spark("spark")) if f"SEPARATRIX_{each.dialect.upper()}" in os.environ
]
ENGINES = [in_onnx, *DATABASES]
