"""Who runs a pass over the rows. Memory, disk and clusters differ only here."""

from separatrix.datasets.base import Dataset
from separatrix.datasets.chunk import Census, Chunk
from separatrix.datasets.memory import MemoryDataset, RowsInMemory
from separatrix.datasets.response import Response, Weighting

__all__ = ["Census", "Chunk", "Dataset", "MemoryDataset", "Response", "RowsInMemory", "Weighting"]
