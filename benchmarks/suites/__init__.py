"""The workloads, one file for each suite. A new file here is found without being listed anywhere.

A suite defines ``WORKLOADS``, a dict from a name to a function that takes ``results.Options`` and returns a
``results.Result``, and may define ``ORDER``, its place in the table. Import peers inside functions, after
``needs.need_module``, and time each contender with ``measure.isolated`` and ``measure.best_of``.
"""

import importlib
import pkgutil


def discover():
    """Every workload, by name, in the table's order."""
    suites = [importlib.import_module(f"{__name__}.{found.name}") for found in pkgutil.iter_modules(__path__)]
    workloads = {}
    for suite in sorted(suites, key=lambda suite: getattr(suite, "ORDER", 100)):
        if taken := workloads.keys() & suite.WORKLOADS.keys():
            raise ValueError(f"{suite.__name__} reuses the workload names {sorted(taken)}. Rename them.")
        workloads |= suite.WORKLOADS
    return workloads
