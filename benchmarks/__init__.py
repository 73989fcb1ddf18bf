"""Separatrix timed beside its peers: ``python -m benchmarks [WORKLOAD ...]``. See docs/benchmarks.md."""

import os

os.environ.setdefault("SEPARATRIX_KERNELS", "wait")  # else a first call could time the NumPy twins
