"""Tables as people save them: reading, typing and writing."""

from monocf.tables.atomic import atomic_path
from monocf.tables.cells import match_levels, match_names, parse_numbers
from monocf.tables.checkpoint import Checkpoint, file_digest
from monocf.tables.kinds import are_dates, infer_types
from monocf.tables.options import PANDAS_INDEX, ROW_NUMBER, ReadOptions
from monocf.tables.parquet import pandas_dtypes
from monocf.tables.reading import count_rows, read_batches, read_table
from monocf.tables.writing import check_output, write_batches, write_stream, write_table

__all__ = [
    "PANDAS_INDEX",
    "ROW_NUMBER",
    "Checkpoint",
    "ReadOptions",
    "are_dates",
    "atomic_path",
    "check_output",
    "count_rows",
    "file_digest",
    "infer_types",
    "match_levels",
    "match_names",
    "pandas_dtypes",
    "parse_numbers",
    "read_batches",
    "read_table",
    "write_batches",
    "write_stream",
    "write_table",
]
