"""Equal rows are found alike by the kernel, by its twin and by NumPy's own search."""

import numpy as np
import pytest

from separatrix.encoding.cells import Coded, Numbers
from separatrix.training import patterns
from separatrix.training.pattern_kernels import hashed_patterns


@pytest.fixture
def cells():
    rng, rows = np.random.default_rng(0), 500
    codes = [Coded([None] * 2000, rng.choice([0, 1999], rows).astype(np.int16)) for _ in range(4)]
    return [
        *codes,
        Numbers(rng.integers(0, 2, rows) + 2**60, "number"),
        Numbers(rng.choice([0.1, 7], rows), "number"),
    ]


@pytest.mark.parametrize("find", [hashed_patterns, patterns._sorted_patterns])
def test_patterns_are_the_distinct_rows_in_order(find, cells):
    table = [(c.codes if isinstance(c, Coded) else c.values == c.values[0]) for c in cells]
    first, of_row = find(list(patterns._words(cells)), 500)
    assert first.tolist() == sorted(np.unique(table, axis=1, return_index=True)[1])
    assert all((column[first][of_row] == column).all() for column in table)


def test_keys_that_collide_merge_no_unequal_rows(cells, monkeypatch):
    monkeypatch.setattr(patterns, "mixed", lambda _, word: word * np.uint64(0))
    words = list(patterns._words(cells))
    first, of_row = patterns._sorted_patterns(words, 500)
    assert all((word[first][of_row] == word).all() for word in words)
