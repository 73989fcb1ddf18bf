import gzip
import json
from functools import cache

import pytest

import separatrix as sx
from separatrix.model.file import FORMAT_VERSION
from tests.model.files import FOLDER, read, recorded

FILES = sorted(FOLDER.glob("version_*/*"))
each_file = pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.name}")


def document(path):
    content = path.read_bytes()
    found = json.loads(gzip.decompress(content) if path.suffix == ".gz" else content)
    del found["written_by"]
    return found


@cache
def expected_of(folder):
    """What was recorded, and for the oldest files also what they gave on the day that they were written."""
    first = json.loads(path.read_text()) if (path := folder.with_suffix(".json")).exists() else {}
    return {name: values | first.get(name, {}) for name, values in recorded(folder).items()}


def assert_holds(found, expected, where):
    """A later release may say more, but not something else."""
    if isinstance(expected, dict):
        assert expected.keys() <= found.keys(), where
        for key, item in expected.items():
            assert_holds(found[key], item, f"{where}.{key}")
    elif isinstance(expected, list):
        assert len(found) == len(expected), where
        for at, item in enumerate(expected):
            assert_holds(found[at], item, f"{where}[{at}]")
    elif isinstance(expected, float) and found != expected:
        assert found == pytest.approx(expected, rel=1e-8, abs=1e-11, nan_ok=True), where
    else:
        assert found == expected, where


def test_every_version_has_a_file_of_every_estimator_that_it_had():
    estimators = [
        {document(path)["estimator"] for path in FILES if document(path)["format_version"] == version}
        for version in range(1, FORMAT_VERSION + 1)
    ]
    assert all(len(names) >= 14 for names in estimators)
    assert estimators[-1] == {name for name in sx.__all__ if hasattr(getattr(sx, name), "predict")}


@each_file
def test_a_saved_file_opens_whole_and_survives_saving(path, tmp_path):
    model, expected = sx.load(path), expected_of(path.parent)[path.name]
    assert_holds(read(model, expected), expected, "opened")
    model.save(tmp_path / "again.json")
    again = document(tmp_path / "again.json")
    if document(path)["format_version"] == FORMAT_VERSION:
        assert again == document(path), "a change of format needs a new version"
    else:
        assert again["format_version"] == FORMAT_VERSION
        assert_holds(read(sx.load(tmp_path / "again.json"), expected), expected, "saved again")
