"""Moments against NumPy's, with gaps, weights and a large offset, whole and in parts."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

from separatrix.encoding.numeric import measure


@pytest.mark.parametrize("form", [np.array, np.asfortranarray, sp.csr_array])
@pytest.mark.parametrize("cut", [0, 1, 37])
def test_moments_of_parts_add_up(form, cut):
    rng = np.random.default_rng(cut)
    values = rng.standard_normal((90, 4)) * (rng.random((90, 4)) < 0.5) + [0, 1e9, 0, 0]
    values[rng.random(90) < 0.3, 1:3] = np.nan
    values[:, 3], weights = 0.1, rng.integers(0, 4, 90).astype(float)
    found = measure(form(values[:cut]), weights[:cut]) + measure(form(values[cut:]), weights[cut:])
    repeated = np.repeat(values, weights.astype(int), axis=0)
    assert_allclose(found.means, np.nanmean(repeated, axis=0), rtol=1e-13)
    assert_allclose(found.deviations[:3], np.nanstd(repeated, axis=0)[:3], rtol=1e-6)
    assert found.deviations[3] == 0
    assert found.missing.tolist() == np.isnan(repeated).sum(axis=0).tolist()
