"""Streams, clusters and checkpoints."""

import os
import socket

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import separatrix as sx


def fit(file, *flags):
    return ("fit", file, "--target", "status", "-o", "other.json", *flags)


def assert_same_model():
    ours, theirs = sx.load("other.json"), sx.load("model.json")
    np.testing.assert_allclose(ours.coef_, theirs.coef_, rtol=1e-5, atol=1e-12)


@pytest.fixture
def parts(fitted):
    os.mkdir("parts")
    fitted[:70].write_csv("parts/a.csv")
    fitted[70:].write_csv("parts/b.csv")


@pytest.mark.parametrize("arguments", [("loans.csv", "--stream"), ("parts",), ("parts/*.csv",)])
def test_a_stream_gives_the_same_model(run, parts, arguments):
    facts = run(*fit(*arguments, "--json")).json
    assert (facts["streamed"], facts["rows"], list(facts["left_out"])) == (True, 150, ["id"])
    assert_same_model()
    assert "streamed in" in run(*fit(*arguments)).out


def test_predict_and_evaluate_take_many_files(run, parts):
    assert_frame_equal(
        *(run("predict", "model.json", file).frame for file in ("parts", "loans.csv")), rel_tol=1e-12
    )
    run(*fit("loans.csv", "--stream"))
    figures = run("evaluate", "other.json", "parts/*.csv", "--stream", "--json").json
    assert (figures["rows"], figures["training_data"]) == (150, True)


def test_a_file_too_large_is_streamed_unasked(run, refused, fitted, monkeypatch):
    monkeypatch.setattr("separatrix.training.scanning.sizes.has_room", lambda size: size < 1000)
    assert "so it is streamed" in run(*fit("loans.csv")).err
    assert_same_model()
    assert "--no-stream" in refused(*fit("loans.csv", "--firth"))
    assert not run(*fit("loans.csv", "--firth", "--no-stream", "--json")).json["streamed"]


def test_a_column_that_starts_empty_is_kept(run):
    rng = np.random.default_rng(0)
    late = pl.Series([None] * 20_500 + rng.normal(size=500).tolist())
    pl.DataFrame({"late": late, "status": rng.integers(0, 2, 21_000)}).write_parquet("late.parquet")
    assert run(*fit("late.parquet", "--stream", "--json")).json["columns"][0]["name"] == "late"


def test_a_column_with_no_values_is_left_out_as_in_memory(run, fitted):
    fitted.with_columns(blank=None).write_csv("blank.csv")
    assert run(*fit("blank.csv", "--stream", "--json")).json["left_out"]["blank"] == "no values"
    assert_same_model()


def test_a_checkpoint_resumes(run, fitted):
    assert not run(*fit("loans.csv", "--stream", "--checkpoint", "c", "--max-iter", 1, "--json")).json[
        "converged"
    ]
    assert "Resuming" in run(*fit("loans.csv", "--stream", "--checkpoint", "c")).err
    assert not os.path.exists("c")
    assert_same_model()


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--stream --model perceptron", "--model logistic"),
        ("--stream --balance weights", "--class-weight balanced"),
        ("--stream --model svm --loss hinge", "--loss squared-hinge"),
        ("--stream --C auto", "on a sample"),
        ("--cluster local --firth", "finite --C"),
        ("--cluster local --no-stream", "always streamed"),
        ("--checkpoint c --model lda", "--checkpoint is for"),
        ("--checkpoint c --calibrate platt", "--calibrate"),
        ("--checkpoint other.json", "same file"),
        ("--checkpoint loans.csv", "not a checkpoint"),
    ],
)
def test_refusals(refused, loans, flags, words):
    assert words in refused(*fit("loans.csv", *flags.split()))


def test_an_output_is_never_one_of_the_parts(refused, parts):
    assert "overwrite" in refused("predict", "model.json", "parts/*.csv", "-o", "parts/b.csv")
    assert "2 files" in refused("check", "parts", "--target", "status")


def test_a_local_cluster_gives_the_same_model(spawn, parts):
    pytest.importorskip("distributed")
    process = spawn(*fit("parts", "--cluster", "local"))
    err = process.communicate()[1]
    assert process.returncode == 0, err
    assert_same_model()


def test_a_scheduler_at_an_address_does_the_work_and_is_left_running(spawn, parts):
    distributed = pytest.importorskip("distributed")
    loopback = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": "127.0.0.1:0"}
    status_page = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(
        n_workers=1, processes=False, protocol="tcp://", scheduler_kwargs=status_page, **loopback
    ) as local:
        process = spawn(*fit("parts", "--cluster", local.scheduler_address))
        err = process.communicate()[1]
        assert process.returncode == 0, err
        assert local.scheduler.n_tasks > 0
        assert local.scheduler.status.name == "running"
    assert_same_model()


def test_a_scheduler_that_is_not_there(refused, loans, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr("separatrix.training.cluster.CONNECT_SECONDS", 0.3)
    with socket.socket() as closed:  # ours while the test runs, and never listening
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        assert f"Cannot reach a Dask scheduler at {address}" in refused(
            *fit("loans.csv", "--cluster", address)
        )


UNLIKE_PARTS = {
    "codes": (["789", "555"], ["00123", "789"]),
    "a word among numbers": (["1", "2"], ["1", "A"]),
    "floats that prove to be words": (["1.50", "2.50"], ["1.50", "A", "B", "C", "D", "E", "F"]),
    "empty at first": ([""], ["1.5", "2.5"]),
    "spellings": (["Oslo", "Rome"], ["oslo", "Oslo", "Rome"]),
    "Namibia": (["NA", "DE"], ["NA", "DE", "FR"]),
    "dates": (["01/02/2020", "03/04/2020"], ["21/02/2020"]),
}


def write_parts(cells, suffix="csv"):
    """Two parts whose column c holds these cells, and all their rows in whole.csv."""
    rng, frames = np.random.default_rng(0), []
    os.mkdir("split")
    for index, values in enumerate(cells):
        c = pl.Series(rng.choice(values, 60)).replace("", None)
        frames.append(pl.DataFrame({"x": rng.normal(size=60), "c": c, "y": rng.integers(0, 2, 60)}))
        frame = frames[-1].select(frames[-1].columns[:: 1 - 2 * index])
        (frame.write_csv if suffix == "csv" else frame.write_ndjson)(f"split/{index}.{suffix}")
    pl.concat(frames).write_csv("whole.csv")


@pytest.mark.parametrize(
    ("case", "suffix"), [*((case, "csv") for case in UNLIKE_PARTS), ("empty at first", "jsonl")]
)
def test_parts_that_look_unlike_give_the_model_of_the_whole(run, case, suffix):
    write_parts(UNLIKE_PARTS[case], suffix)
    predictions = []
    for file in ("split", "whole.csv"):
        run("fit", file, "--target", "y", "-o", "m.json")
        predictions.append(run("predict", "m.json", "whole.csv").frame)
    assert_frame_equal(*predictions, abs_tol=1e-6)


def test_a_stray_cell_is_placed_in_its_own_part(run, refused):
    write_parts([[str(n / 7) for n in range(50)]] * 2)
    with open("split/0.csv", "a") as part:
        part.write("0.5,oops,1\n")
    assert "split/0.csv, line 62" in refused("fit", "split", "--target", "y")


def test_small_parts_are_judged_by_more_than_the_first(run, fitted):
    os.mkdir("split")
    fitted[:3].write_csv("split/a.csv")
    fitted[3:].write_csv("split/b.csv")
    assert list(run(*fit("split", "--json")).json["left_out"]) == ["id"]
    assert run("evaluate", "other.json", "split", "--json").json["training_data"]


def test_a_stream_names_the_target(refused, loans):
    loans.filter(status="paid").write_csv("paid.csv")
    assert "The target 'status' has only one class" in refused(*fit("paid.csv", "--stream"))


@pytest.mark.parametrize("flags", [("--weight", ""), ("--weight=",), ("-o", ""), ("--cluster", "")])
def test_an_empty_value_is_not_the_default(refused, loans, flags):
    assert f"{flags[0].rstrip('=')} is empty" in refused(*fit("loans.csv", *flags))
