import math
import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

from separatrix.training import problem

ROOT = Path(__file__).parent.parent

# Kernels are tested where a test asks for them, and small fits do not wait for them.
os.environ["SEPARATRIX_KERNELS"], problem.LEAST_COMPILED = "wait", math.inf

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def public_data():
    """The folder of public data sets, which are not distributed with the project."""
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data sets are not beside this checkout")
    return folder


@pytest.fixture(scope="session")
def penguins_csv():
    return ROOT / "examples" / "penguins.csv"


def pytest_make_parametrize_id(val, argname):
    """Raw bytes make long names, and gzipped ones differ between the processes that share the tests."""
    return argname if isinstance(val, bytes) else None


@pytest.fixture
def tuned(monkeypatch):
    """Dense data of a million values takes the kernels, as it otherwise would only at ten times that."""
    monkeypatch.setattr(problem, "COMPILE_ABOVE", problem.COMPILE_ABOVE // 10)


def _draw(classes, rows, seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rows, 3))
    scores = X @ np.random.default_rng(5).standard_normal((3, classes)) + rng.gumbel(size=(rows, classes))
    return X, scores.argmax(axis=1)


@pytest.fixture
def draw():
    """Rows from one fixed softmax model."""
    return lambda classes=2, rows=200, seed=0: _draw(classes, rows, seed)
