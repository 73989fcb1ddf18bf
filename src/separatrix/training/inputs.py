"""Recognising data that comes in parts, without loading any library for data that does not."""

import sys
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from separatrix.core.errors import InputError
from separatrix.encoding import EncodingOptions

if TYPE_CHECKING:
    from separatrix.training.preparation import Parts
    from separatrix.training.scanning.files import OpenScan
    from separatrix.training.scanning.scan import Scan


def is_dask(data: Any) -> bool:
    """Whether this is a Dask array, frame or series."""
    return hasattr(type(data), "__dask_graph__") and data.__dask_graph__() is not None


def comes_in_parts(X: Any) -> bool:
    """Whether X is a scan or a Dask collection."""
    return _is(X, "scanning.scan", "Scan") or _is(X, "preparation", "Parts") or is_dask(X)


def _is(thing: object, module: str, name: str) -> bool:
    return isinstance(thing, getattr(sys.modules.get(f"separatrix.training.{module}"), name, ()))


def parts_of(X: Any, y: Any, sample_weight: Any, options: EncodingOptions) -> "Parts":
    """The data, ready for its first pass."""
    if is_dask(X):
        from separatrix.training.dask_parts import DaskParts

        return DaskParts(X, y, sample_weight)
    if y is not None or sample_weight is not None:
        raise InputError(
            "A scan holds its own labels and weights. Name their columns with target= and weight=, and call "
            "fit with the scan alone."
        )
    if not _is(X, "scanning.scan", "Scan"):
        return X  # type: ignore[no-any-return]
    # The reader must know these columns too, or the code 007 would become the number 7.
    read = X.options
    categorical = [*read.categorical, *(name for name in options.categorical if isinstance(name, str))]
    text = [*read.text, *(name for name in options.text if isinstance(name, str))]
    return open_scan(replace(X, options=replace(read, categorical=categorical, text=text)))


def open_scan(scan: "Scan") -> "OpenScan":
    """Check the files and parse those that need it, here or on the workers."""
    if scan.distributed:
        from separatrix.training.cluster import ClusterScan

        return ClusterScan(scan)
    from separatrix.training.scanning.files import OpenScan

    return OpenScan(scan)
