"""A table that is awkward to read in parts, and the ways of handing it to ``fit``."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl

import separatrix as sx

FEATURES = ["a", "year", "size", "region"]


def table(rows=3000, classes=2, seed=0):
    """Sorted by label, with a far offset, weights of zero, and a level that only the last rows have."""
    rng = np.random.default_rng(seed)
    a, year, size = rng.normal(size=rows), rng.normal(2e6, 3, rows), rng.integers(0, 9, rows)
    region = rng.choice(["north", "south", "west"], rows)
    signal = a + (year - 2e6) / 5 + (region == "west") + rng.logistic(size=rows)
    codes = np.digitize(signal, [0.0, 1.5][: classes - 1])
    weight = rng.choice([0, 0.5, 1, 3], rows)
    columns = dict(zip(FEATURES, (a, year, size, region), strict=True))
    frame = pl.DataFrame(columns | {"y": np.array(["k", "l", "m"])[codes], "w": weight})
    late = frame.tail(40).with_columns(region=pl.lit("east"))
    return pl.concat([frame.head(-40).sort("y", maintain_order=True), late])


def in_memory(frame, folder, weighted):
    return frame.drop("y", "w"), frame["y"], frame["w"] if weighted else None


def _scan(source, weighted, **options):
    return (sx.scan(source, target="y", **{"weight" if weighted else "ignore": "w"}, **options),)


def _write_parts(frame, folder, suffix):
    for number, part in enumerate([frame[:700], frame[:0], frame[700:]]):
        getattr(part, f"write_{suffix}")(folder / f"part-{number}.{suffix}")
    return folder


def parquet(frame, folder, weighted, **options):
    return _scan(_write_parts(frame, folder, "parquet"), weighted, **options)


def csv(frame, folder, weighted, **options):
    return _scan(_write_parts(frame, folder, "csv") / "*.csv", weighted, **options)


def dask_frame(frame, folder, weighted):
    """With an empty partition, partitions of one class, and categories that each partition makes up."""
    whole = frame.to_pandas()
    parts = dd.from_map(
        pd.DataFrame.copy, [whole[:500], whole[:0], whole[500:2000], whole[2000:]], meta=whole[:0]
    )
    parts["region"] = parts["region"].astype("category")
    return parts.drop(columns=["y", "w"]), parts["y"], parts["w"] if weighted else None
