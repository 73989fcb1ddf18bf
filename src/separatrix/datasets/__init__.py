"""Who runs a pass over the rows. Memory, disk and clusters differ only here."""

from separatrix.datasets.base import Chunk, Dataset
from separatrix.datasets.census import Census
from separatrix.datasets.memory import MemoryDataset, RowsInMemory

__all__ = ["Census", "Chunk", "Dataset", "MemoryDataset", "RowsInMemory"]
