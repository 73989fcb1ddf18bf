"""Starting or joining a Dask cluster, and scans whose files are read on its workers."""

import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from importlib.util import find_spec
from typing import Any

from separatrix.core.errors import InputError
from separatrix.core.messages import option
from separatrix.core.threads import thread_count
from separatrix.datasets import Dataset
from separatrix.datasets.stream import Pipeline
from separatrix.tables import ReadOptions, Table, file_format, load_table
from separatrix.tables.request import Request
from separatrix.training.batch import Batch
from separatrix.training.scanning.files import OpenScan, Piece, head_of
from separatrix.training.scanning.scan import Scan, Stamp
from separatrix.training.scanning.sizes import fits_in_memory

CONNECT_SECONDS = 4
WORKER_SECONDS = 20


@contextmanager
def cluster(address: str, *, workers: int | None = None) -> Iterator[Any]:
    """The current ``Client`` for the block. The address "local" starts a cluster on loopback."""
    _require_dask()
    from distributed import Client, LocalCluster

    with ExitStack() as stack:
        where: Any = address
        if address == "local":
            local = LocalCluster(
                n_workers=workers or thread_count(),
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address=None,
                # Even without a dashboard the scheduler serves a status page, by default on every interface.
                scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
                worker_dashboard_address="127.0.0.1:0",
                silence_logs=logging.CRITICAL,
            )
            where = stack.enter_context(local)
        try:
            client = stack.enter_context(Client(where, timeout=CONNECT_SECONDS))
        except (OSError, ValueError, RuntimeError) as error:
            raise InputError(
                f"Cannot reach a Dask scheduler at {address} ({str(error).rstrip('.')}). Check the "
                "address, such as tcp://HOST:8786, and that it is running; or use 'local'."
            ) from error
        try:
            client.wait_for_workers(1, timeout=WORKER_SECONDS)
        except TimeoutError as error:
            raise InputError(
                f"The scheduler at {address} has no workers. Start some, and try again."
            ) from error
        yield client


def _require_dask() -> None:
    if find_spec("distributed") is None:
        raise InputError('A cluster needs Dask. From the Separatrix folder, run: pip install ".[dask]"')


@dataclass(frozen=True)
class _WholeFile:
    """A file that can only be parsed from its start, and so by one worker."""

    stamp: Stamp
    options: ReadOptions
    request: Request

    def read(self) -> Table:
        stamp, request = self.stamp, self.request
        stamp.require_unchanged()
        if not fits_in_memory([stamp.path]):
            raise InputError(
                f"{stamp.name} is too large for one worker, and only Parquet can be shared among several. "
                "Split it, convert it to Parquet, or stream it without a cluster."
            )
        with _warning_the_client():
            table = load_table(
                stamp.path,
                self.options,
                target=request.target,
                columns=request.columns,
                ignore=request.ignore,
            )
        stamp.require_unchanged()
        return replace(table, origin=replace(table.origin, name=stamp.name))


@contextmanager
def _warning_the_client() -> Iterator[None]:
    import distributed

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield
    for notice in caught:
        distributed.warn(notice.message, notice.category)


class ClusterScan(OpenScan):
    """Workers read the rows. This process reads Parquet's index and text columns, and sees the first rows."""

    def __init__(self, scan: Scan) -> None:
        _require_dask()
        from separatrix.datasets.dask import has_client

        if not has_client():
            raise InputError(
                option("distributed", True) + " needs a current Dask Client. Create one before calling fit."
            )
        super().__init__(scan)

    def _parsed_pieces(self, request: Request) -> Sequence[Piece]:
        options = self.scan.options
        if len(self.stamps) > 1 and file_format(self.stamps[0].path, options) == "libsvm":
            options = replace(options, zero_based=bool(options.zero_based))  # no worker may guess its own
        return [_WholeFile(stamp, options, request) for stamp in self.stamps]

    def _read_head(self) -> Table:
        from dask.delayed import delayed

        from separatrix.datasets.dask import opaque

        head: Table = delayed(lambda box: head_of(box.value))(opaque(self._pieces)).compute()
        return head

    def _dataset(self, pieces: list[Any], pipeline: Pipeline, threads: int) -> Dataset[Batch]:
        from separatrix.datasets.dask import DaskDataset, opaque

        batches = DaskDataset[Batch]([opaque(piece) for piece in pieces], self.reads, pipeline)
        return batches.kept() if isinstance(self._pieces[0], _WholeFile) else batches
