"""Nothing is lost or left behind, whatever becomes of the streams and the terminal."""

import os
import signal
import time
from pathlib import Path

import polars as pl
import pytest

from separatrix.tables import write_batches

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs signals and devices")


def test_standard_output_by_name_keeps_a_log(spawn, fitted):
    Path("log").write_text("precious\n")
    with open("log", "a") as log:
        spawn("predict", "model.json", "loans.csv", "-o", "/dev/stdout", stdout=log).communicate()
    lines = Path("log").read_text().splitlines()
    assert (lines[0], len(lines)) == ("precious", len(fitted) + 2)


def test_a_fit_is_saved_though_no_one_reads_its_notices(spawn, loans):
    reader, writer = os.pipe()
    os.close(reader)
    process = spawn("fit", "loans.csv", "--target", "status", stdin=None, stdout=writer, stderr=writer)
    os.close(writer)
    assert (process.wait(), Path("model.json").exists()) == (0, True)


def test_a_closed_terminal_leaves_no_draft(spawn, fitted):
    os.mkfifo("rows.csv")
    before = set(os.listdir())
    command = ("predict", "model.json", "rows.csv", "-o", "out.csv")
    with spawn(*command, preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL)) as process:
        while set(os.listdir()) == before and process.poll() is None:
            time.sleep(0.02)
        process.send_signal(signal.SIGHUP)
    assert (process.returncode, set(os.listdir())) == (128 + signal.SIGHUP, before)


@pytest.mark.parametrize("format", ["csv", "jsonl"])
@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical])
def test_no_escape_code_reaches_a_terminal(format, dtype):
    screen, terminal = os.openpty()
    with write_batches(os.ttyname(terminal), format=format) as write:
        write(pl.DataFrame({"a\x1b[2J": pl.Series(["b\x1b[31m\x9b\u202e"], dtype=dtype)}))
    shown = b""
    while b"202e" not in shown and b"\xe2" not in shown:
        shown += os.read(screen, 999)
    os.close(screen), os.close(terminal)
    assert shown.isascii()
    assert b"\x1b" not in shown


def test_labels_are_not_changed_without_a_word(run, loans):
    loans.with_columns(pl.col("status").replace({"paid": "+ve", "late": "-ve"})).write_csv("signs.csv")
    run("fit", "signs.csv", "--target", "status")
    assert run("predict", "model.json", "signs.csv").err.count("apostrophe") == 1
    assert '"+ve"' in run("predict", "model.json", "signs.csv", "--output-format", "jsonl").out
