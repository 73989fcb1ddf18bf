import matplotlib.pyplot as plt
import polars as pl
import pytest


@pytest.fixture(autouse=True)
def _figures():
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def penguins(penguins_csv):
    return pl.read_csv(penguins_csv, null_values=["NA", ""])


@pytest.fixture(scope="module")
def pair(penguins):
    """Two measurements, and the species."""
    complete = penguins.drop_nulls()
    return complete.select("bill_length_mm", "flipper_length_mm").to_numpy(), complete["species"].to_numpy()
