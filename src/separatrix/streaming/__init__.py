"""Data beyond memory, from files or Dask, made into the same ``Training`` that rows in memory give."""
