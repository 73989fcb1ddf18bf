from types import SimpleNamespace

import joblib
import psutil
import pytest

from separatrix.core import cgroups, memory, threads

GB = 10**9


@pytest.fixture
def control_group(tmp_path, monkeypatch):
    def lay_out(membership, files):
        for name, text in (files | {"membership": membership}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    monkeypatch.setattr(cgroups, "_ROOT", tmp_path)
    monkeypatch.setattr(cgroups, "_MEMBERSHIP", tmp_path / "membership")
    return lay_out


@pytest.mark.skipif(not hasattr(psutil, "RLIMIT_AS"), reason="needs limits on a process")
@pytest.mark.parametrize(
    ("membership", "files", "process", "least"),
    [
        ("0::/", {"memory.max": "max"}, -1, 8),
        ("0::/", {"memory.max": 3 * GB, "memory.stat": f"anon {GB}\nfile {GB}"}, -1, 2),
        ("0::/jobs/7", {"jobs/memory.max": 3 * GB, "jobs/7/memory.max": "max"}, -1, 3),
        ("4:memory:/docker/a", {"memory/memory.limit_in_bytes": 2 * GB}, 9 * GB, 2),
        ("4:memory:/", {"memory/memory.limit_in_bytes": 2**63 - 4096}, 5 * GB, 4),
    ],
)
def test_what_the_strictest_limit_leaves(membership, files, process, least, control_group, monkeypatch):
    control_group(membership, files)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=8 * GB))
    monkeypatch.setattr(psutil.Process, "rlimit", lambda self, kind: (process, -1))
    monkeypatch.setattr(psutil.Process, "memory_info", lambda self: SimpleNamespace(vms=GB, data=GB // 2))
    assert memory.available_bytes() == least * GB
    assert (memory.has_room(least * GB), memory.has_room(least * GB + 1)) == (True, False)


@pytest.mark.parametrize(
    ("membership", "files", "count"),
    [
        ("0::/", {"cpu.max": "max 100000"}, 64),
        ("0::/jobs/7", {"jobs/7/cpu.max": "250000 100000"}, 3),
        ("2:cpu,cpuacct:/", {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100}, 64),
        ("2:cpu,cpuacct:/a", {"cpu/a/cpu.cfs_quota_us": 50, "cpu/a/cpu.cfs_period_us": 100}, 1),
    ],
)
def test_threads_keep_within_a_quota(membership, files, count, control_group, monkeypatch):
    control_group(membership, files)
    monkeypatch.setattr(joblib, "cpu_count", lambda: 64)
    assert threads._cpu_count.__wrapped__() == count


def test_this_machine_has_some_room_but_not_all():
    assert 0 < memory.available_bytes() <= psutil.virtual_memory().total
