"""Files as people save them, read into typed columns; and results written back to files."""

from separatrix.core.column_format import ColumnFormat, Kind
from separatrix.tables.fingerprint import Fingerprint
from separatrix.tables.identifiers import identifier_columns
from separatrix.tables.reading import file_format, load_table, read_batches, read_table
from separatrix.tables.request import find_column, find_columns
from separatrix.tables.sources import FORMATS, ReadOptions
from separatrix.tables.table import Table
from separatrix.tables.writing import OUTPUT_FORMATS, write_batches

__all__ = [
    "FORMATS",
    "OUTPUT_FORMATS",
    "ColumnFormat",
    "Fingerprint",
    "Kind",
    "ReadOptions",
    "Table",
    "file_format",
    "find_column",
    "find_columns",
    "identifier_columns",
    "load_table",
    "read_batches",
    "read_table",
    "write_batches",
]
