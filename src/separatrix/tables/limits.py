"""What the reader refuses, so that a wrong file gives a message instead of exhausting memory."""

MAX_COLUMNS = 100_000
MAX_LINE_BYTES = 32 * 2**20
MAX_JSON_DEPTH = 32
MAX_LIBSVM_INDEX = 100_000_000
MAX_UNUSED_FEATURES = 2**24
MAX_DENSE_CELLS = 50_000_000
MAX_WORKBOOK_BYTES = 2 * 2**30
