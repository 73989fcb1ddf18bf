import pytest

from separatrix.training import cluster
from separatrix.training.scanning import cache, parquet


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    """Tables of a few thousand rows then come in many pieces."""
    monkeypatch.setattr(parquet, "PIECE_CELLS", 8 * 512)
    monkeypatch.setattr(cache, "BLOCK_BYTES", 1 << 16)


@pytest.fixture(scope="package")
def workers():
    """A scheduler and two worker processes on loopback."""
    with cluster.cluster("local", workers=2) as client:
        yield client
