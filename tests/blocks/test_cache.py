"""A kernel runs whatever has become of its cache."""

import numba
import pytest
from numba.core.caching import IndexDataCacheFile

from separatrix.blocks.jit import kernel


def doubled(value):
    return 2 * value


@pytest.fixture(autouse=True)
def _cache_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
def test_a_cut_file_is_written_again(pattern, tmp_path):
    kernel(doubled)(1)
    [path] = tmp_path.rglob(pattern)
    path.write_bytes(path.read_bytes()[:9])
    assert kernel(doubled)(2) == 4
    again = kernel(doubled)
    assert (again(3), again.stats.cache_hits.total()) == (6, 1)


def test_a_full_disk_costs_only_the_cache(monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(IndexDataCacheFile, "_open_for_write", full)
    assert kernel(doubled)(2) == 4
