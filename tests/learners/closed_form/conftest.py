import numpy as np
import polars as pl
import pytest


@pytest.fixture
def blobs():
    """Three overlapping classes, each with its own correlated covariance."""
    rng = np.random.default_rng(0)
    y = rng.choice(3, 600, p=[0.5, 0.3, 0.2])
    shapes = np.eye(4) + 0.4 * rng.standard_normal((3, 4, 4))
    return np.einsum("ij,ijk->ik", rng.standard_normal((600, 4)), shapes[y]) + rng.standard_normal((3, 4))[
        y
    ], y


@pytest.fixture
def penguins(penguins_csv):
    frame = pl.read_csv(penguins_csv, null_values=["NA", ""]).drop_nulls()
    return frame.drop("species"), frame["species"].to_numpy()
