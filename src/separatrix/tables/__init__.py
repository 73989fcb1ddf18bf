"""Files as people save them, read into typed columns; and results written back to files."""

from separatrix.tables.identifiers import identifier_columns
from separatrix.tables.names import find_column
from separatrix.tables.options import FORMATS, ReadOptions
from separatrix.tables.reading import load_table, read_batches, read_table, settled_batches
from separatrix.tables.table import ColumnFormat, Kind, Table
from separatrix.tables.writing import OUTPUT_FORMATS, write_batches

__all__ = [
    "FORMATS",
    "OUTPUT_FORMATS",
    "ColumnFormat",
    "Kind",
    "ReadOptions",
    "Table",
    "find_column",
    "identifier_columns",
    "load_table",
    "read_batches",
    "read_table",
    "settled_batches",
    "write_batches",
]
