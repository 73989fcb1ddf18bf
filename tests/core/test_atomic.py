import os
import stat

import pytest

from separatrix.core.atomic import atomic_write

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs modes and /dev/fd")


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o666])
def test_a_draft_is_no_more_open_than_its_file(mode, tmp_path):
    (path := tmp_path / "m.json").write_text("old")
    path.chmod(mode)
    with atomic_write(path) as stream:
        assert stat.S_IMODE(os.fstat(stream.fileno()).st_mode) & ~mode == 0
        stream.write(b"new")
    assert (path.read_text(), stat.S_IMODE(path.stat().st_mode)) == ("new", mode)


def test_a_file_that_the_shell_opened_is_added_to(tmp_path):
    (path := tmp_path / "log").write_text("old ")
    with open(path, "a") as log, atomic_write(f"/dev/fd/{log.fileno()}") as stream:
        stream.write(b"new")
    assert path.read_text() == "old new"
