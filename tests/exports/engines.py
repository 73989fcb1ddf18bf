"""Running an export on a Polars frame. Each engine gives the labels, and the probabilities or scores."""

import datetime as dt
import sqlite3
from contextlib import closing

import duckdb
import numpy as np
import onnx
import onnxruntime
import polars as pl

import separatrix as sx


def onnx_session(model):
    exported = sx.to_onnx(model)
    onnx.checker.check_model(exported, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(exported.SerializeToString(), options, ["CPUExecutionProvider"])


def in_onnx(model, frame):
    session, feed = onnx_session(model), {}
    for wanted in session.get_inputs():
        column = frame[wanted.name]
        if wanted.type == "tensor(string)":
            feed[wanted.name] = np.array(column.to_list(), object)
        elif column.dtype.is_temporal():
            micros = column.dt.total_microseconds() if column.dtype == pl.Duration else column.dt.epoch("us")
            feed[wanted.name] = micros.to_numpy() / 86400e6
        else:
            feed[wanted.name] = column.cast(pl.Float64).to_numpy()
    labels, values = session.run(None, feed)
    return [None if label in ("", -(2**63)) else label for label in labels.tolist()], values


def split(rows):
    values = np.array([row[1:] for row in rows], float)
    return [row[0] for row in rows], values[:, 0] if values.shape[1] == 1 else values


def in_duckdb(model, frame):
    with duckdb.connect(config={"threads": 1}) as database:
        database.register("data", frame.to_arrow())
        return split(database.execute(sx.to_sql(model, dialect="duckdb")).fetchall())


def in_sqlite(model, frame):
    names = ", ".join('"' + name.replace('"', '""') + '"' for name in frame.columns)
    rows = [[str(cell) if isinstance(cell, dt.date) else cell for cell in row] for row in frame.rows()]
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute(f"CREATE TABLE data ({names})")
        database.executemany(f"INSERT INTO data VALUES ({', '.join('?' * frame.width)})", rows)
        return split(database.execute(sx.to_sql(model, dialect="sqlite")).fetchall())


ENGINES = [in_onnx, in_duckdb, in_sqlite]
