"""Separatrix timed beside its peers: ``python -m benchmarks [WORKLOAD ...]``. See docs/benchmarks.md."""
