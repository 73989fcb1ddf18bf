"""What only a real process shows, and what reaches the terminal."""

import os
import signal
import sys
import time
from pathlib import Path

import polars as pl
import pytest

from separatrix.cli.commands import COMMANDS

SLOW_TO_IMPORT = {"scipy.special", "sklearn", "numba", "pandas", "joblib", "psutil"}
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and terminals")


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        (["--help"], {"sklearn", "numba", "numpy", "polars"}),
        (["predict", "model.json", "loans.csv"], SLOW_TO_IMPORT),
        (["fit", "loans.csv", "--target", "status", "--max-iter", "1"], SLOW_TO_IMPORT),
        (
            ["fit", "loans.csv", "--target=status", "--C=auto", "--calibrate=platt"],
            SLOW_TO_IMPORT,
        ),
    ],
)
def test_heavy_libraries_stay_unloaded(spawn, fitted, arguments, unwanted):
    process = spawn(*arguments, python=["-X", "importtime"])
    loaded = {line.rpartition("|")[2].strip() for line in process.communicate()[1].decode().splitlines()}
    assert process.returncode == 0
    assert {"separatrix", "typer"} <= loaded
    assert not loaded & unwanted


def test_standard_input_and_an_ascii_stdout(run, spawn, loans):
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    process = spawn("fit", "-", "--target", "city", env=environment)
    out, _ = process.communicate(Path("loans.csv").read_bytes())
    assert process.returncode == 0
    assert rb"Z\xfcrich" in out
    assert sorted(set(run("predict", "model.json", "loans.csv").frame["prediction"])) == sorted(
        set(loans["city"])
    )


def test_a_closed_pipe_ends_quietly(spawn, fitted):
    pl.concat([fitted] * 100).write_csv("many.csv")
    with spawn("predict", "model.json", "many.csv") as process:
        assert process.stdout.readline() == b"prediction,p_late,p_paid\n"
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


@posix_only
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_no_file(spawn, fitted, number):
    def heed_ctrl_c():  # a background job inherits it ignored
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with spawn("predict", "model.json", "-", "-o", "out.csv", preexec_fn=heed_ctrl_c) as process:
        while len(os.listdir()) == 2 and process.poll() is None:
            time.sleep(0.02)
        time.sleep(0.05)
        process.send_signal(number)
        assert process.communicate() == (b"", b"")
    assert process.returncode == 128 + number
    assert sorted(os.listdir()) == ["loans.csv", "model.json"]


@pytest.mark.parametrize("is_terminal", [False, True])
def test_users_text_is_neither_markup_nor_an_escape(run, monkeypatch, is_terminal):
    for stream in (sys.stdout, sys.stderr):
        monkeypatch.setattr(stream, "isatty", lambda: is_terminal)
    monkeypatch.setenv("TERM", "dumb")
    label = "[/red]\x1b]0;x\x07"
    pl.DataFrame({"[b]x\x1b[2J": [1, 2, 3, 4, 5], "y": [label, "A", label, "A", label]}).write_csv("a.csv")
    shown = [run("fit", "a.csv", "--target", "y", *more) for more in ([], ["--summary"])]
    shown += [run("evaluate", "model.json", "a.csv")]
    shown += [run("predict", "model.json", "a.csv")] if is_terminal else []
    for outcome in shown:
        assert r"[/red]\x1b]0;x\x07" in outcome.out
        assert not {"\x1b", "\x07"} & set(outcome.out + outcome.err)


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(run, command):
    assert f"separatrix {command}" in run(command, "--help").out
    assert command in run().out
