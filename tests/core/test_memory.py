from types import SimpleNamespace

import psutil
import pytest

from separatrix.core import memory

GB = 10**9


@pytest.mark.skipif(not hasattr(psutil, "RLIMIT_AS"), reason="needs limits on a process")
@pytest.mark.parametrize(
    ("container", "process", "least"),
    [(None, -1, 8 * GB), ("max\n", -1, 8 * GB), (f"{2 * GB}\n", 4 * GB, 2 * GB), (f"{2**63 - 4096}", GB, GB)],
)
def test_the_strictest_limit_holds(container, process, least, tmp_path, monkeypatch):
    if container is not None:
        (tmp_path / "limit").write_text(container)
    monkeypatch.setattr(memory, "_CGROUP_LIMITS", [tmp_path / "limit"])
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=8 * GB))
    monkeypatch.setattr(psutil.Process, "rlimit", lambda self, kind: (process, -1))
    assert memory.available_bytes() == least
    assert (memory.has_room(least), memory.has_room(least + 1)) == (True, False)


def test_this_machine_has_some_room_but_not_all():
    assert 0 < memory.available_bytes() <= psutil.virtual_memory().total
