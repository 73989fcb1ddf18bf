"""Anything that a user may pass, made into one prepared problem: from memory, disk or Dask."""
