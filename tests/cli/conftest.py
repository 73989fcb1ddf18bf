import io
import json
import subprocess
import sys
from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

from separatrix.cli import main


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        def refuse(constant):
            raise AssertionError(f"{constant} is not JSON")

        return json.loads(self.out, parse_constant=refuse)

    @property
    def frame(self):
        return pl.read_csv(io.StringIO(self.out))


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Run a command in this process, in an empty folder, and require that it succeeds."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        capsys.readouterr()
        outcome = Outcome(main([str(argument) for argument in arguments]), *capsys.readouterr())
        assert outcome.status == status, outcome.err
        return outcome

    return run


@pytest.fixture
def refused(run):
    """The message of a command that must fail with one error and no result."""

    def refused(*arguments):
        outcome = run(*arguments, status=2)
        errors = [line for line in outcome.err.splitlines() if not line.startswith("notice: ")]
        assert (outcome.out, len(errors)) == ("", 1)
        assert "in Python)" not in errors[0]
        return errors[0]

    return refused


@pytest.fixture
def loans(run):
    """A frame with a column of each kind, which is also in loans.csv."""
    rng, rows = np.random.default_rng(1), 150
    income, age = rng.normal(40_000, 9_000, rows).round(2), rng.integers(18, 80, rows)
    city = rng.choice(["Zürich", "São Paulo", "Oslo"], rows)
    score = (income - 40_000) / 6_000 + (city == "Oslo") + rng.logistic(size=rows)
    frame = pl.DataFrame(
        {
            "id": np.arange(1001, 1001 + rows),
            "income": income,
            "age": age,
            "city": city,
            "joined": [date(2020, 1, 1) + timedelta(int(days)) for days in rng.integers(0, 900, rows)],
            "member": rng.random(rows) < 0.5,
            "status": np.where(score > 0, "paid", "late"),
        }
    )
    frame.write_csv("loans.csv")
    return frame


@pytest.fixture
def fitted(run, loans):
    """The loans, with their model in model.json."""
    run("fit", "loans.csv", "--target", "status", "-o", "model.json")
    return loans


@pytest.fixture
def spawn(run):
    """Start a real process."""

    def spawn(*arguments, python=(), **options):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen([sys.executable, *python, "-m", "separatrix", *arguments], **pipes | options)

    return spawn
