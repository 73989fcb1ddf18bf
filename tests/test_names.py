import re

import pytest

import separatrix as sx


@pytest.mark.parametrize("name", sx._OURS)
def test_a_name_from_scikit_learn_points_to_one_of_ours(name):
    with pytest.raises(AttributeError, match=f"no {name}") as caught:
        getattr(sx, name)
    assert re.search(r"Use sx\.(\w+)", str(caught.value))[1] in sx.__all__
    assert not hasattr(sx, name)


def test_so_does_importing_one():
    with pytest.raises(ImportError, match="LeastSquaresClassifier"):
        from separatrix import RidgeClassifier  # noqa: F401
