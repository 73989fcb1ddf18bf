import pytest

from separatrix.learners import training


@pytest.fixture
def tuned(monkeypatch):
    """Dense data of a million values takes the kernels, as it otherwise would only at ten times that."""
    monkeypatch.setattr(training, "COMPILE_ABOVE", training.COMPILE_ABOVE // 10)
