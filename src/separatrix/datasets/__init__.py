"""Who runs a pass over the rows. Memory, disk and clusters differ only here."""

from separatrix.datasets.base import Chunk, Dataset
from separatrix.datasets.memory import MemoryDataset, split_rows

__all__ = ["Chunk", "Dataset", "MemoryDataset", "split_rows"]
