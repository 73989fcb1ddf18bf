import gzip
import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

import separatrix as sx
from separatrix.model.file import FORMAT_VERSION
from tests.model.files import FOLDER, outputs, probes

FILES = sorted(FOLDER.glob("version_*/*"))


def document(path):
    content = path.read_bytes()
    found = json.loads(gzip.decompress(content) if path.suffix == ".gz" else content)
    del found["written_by"]
    return found


def test_every_version_has_files():
    assert {document(path)["format_version"] for path in FILES} == set(range(1, FORMAT_VERSION + 1))


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_saved_file_opens_whole(path, tmp_path):
    model = sx.load(path)
    found, expected = (
        outputs(model, probes()),
        json.loads(path.parent.with_suffix(".json").read_text())[path.name],
    )
    assert found["predict"] == expected.pop("predict")
    for name, values in expected.items():
        assert_allclose(np.array(found[name], float), np.array(values, float), rtol=1e-9, atol=1e-12)
    # A difference here is a change of format, which needs a new version.
    if document(path)["format_version"] == FORMAT_VERSION:
        model.save(tmp_path / "again.json")
        assert document(tmp_path / "again.json") == document(path)
