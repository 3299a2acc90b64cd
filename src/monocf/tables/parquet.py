"""A Parquet file, or a folder of them as Spark and Dask write it, as chunks of typed columns."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from monocf.errors import DataError
from monocf.tables.layout import Wanted
from monocf.tables.options import PANDAS_INDEX

_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def parts_of(path: Path) -> list[Path]:
    """The file itself, or a folder's data files in order, with part.2 before part.10."""
    if not path.is_dir():
        return [path]
    if any((path / log).exists() for log in ("_delta_log", ".hoodie")) or any(path.glob("metadata/*.metadata.json")):
        raise DataError(
            "It is a Delta, Hudi or Iceberg table, whose files hold deleted rows too. Export it as Parquet."
        )
    # Writers mark what is not data, such as _SUCCESS and checksums, with a leading underscore or dot.
    names = [file.relative_to(path) for file in path.rglob("*") if file.is_file()]
    names = [name for name in names if not any(x[0] in "_." and "=" not in x for x in name.parts)]
    for name in names:
        with (path / name).open("rb") as file:
            if file.read(4) != b"PAR1":
                raise DataError(f"It is a folder, and {str(name)!r} in it is not a Parquet file. Name one file.")
    if not names:
        raise DataError("It is a folder with no Parquet files. Name a file.")
    return [path / name for name in sorted(names, key=lambda x: re.sub(r"\d+", lambda n: n[0].zfill(20), str(x)))]


def parquet_rows(path: Path) -> int:
    return sum(pq.read_metadata(part).num_rows for part in parts_of(path))


def parquet_chunks(path: Path, wanted: Wanted) -> Iterator[pl.DataFrame]:
    try:
        parts = [_Part(file, path) for file in parts_of(path)]
        schema = _shared_schema(parts)
        # An unnamed pandas index is not a feature. It names the rows if it has one level, and is more than a count.
        is_id = PANDAS_INDEX in wanted.names and any(part.has_labels for part in parts)
        found = [x for x in schema.names if not x.startswith("__index_level_") or (is_id and x == PANDAS_INDEX)]
        kept = {found[at]: name for at, name in wanted.select(found).items()}
        schema = pa.schema([(name, _for_polars(schema.field(name).type)) for name in kept])
        yield pl.DataFrame(pa.Table.from_batches([], schema)).rename(kept)
        for part in parts:
            for batch in part.batches(schema):
                yield pl.DataFrame(batch).rename(kept)
    except (pa.ArrowException, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise DataError(f"It is not a readable Parquet file ({error}). Export it again.") from error


class _Part:
    """One file, with the columns that it does not store: a pandas range index, and the key=value of its folders."""

    def __init__(self, file: Path, root: Path) -> None:
        self.file = file
        with file.open("rb") as stream, pq.ParquetFile(stream) as parquet:
            stored, rows = parquet.schema_arrow, parquet.metadata.num_rows
        folders = (name.partition("=") for name in file.relative_to(root).parts[:-1] if "=" in name)
        self.keys = {
            unquote(key): None if value == _NULL_PARTITION else unquote(value)
            for key, _, value in folders
            if unquote(key) not in stored.names
        }
        index = (stored.pandas_metadata or {}).get("index_columns", [])
        self.has_labels = len(index) == 1 and index[0] == PANDAS_INDEX
        self.ranges: dict[str, range] = {}
        for entry in (entry for entry in index if isinstance(entry, dict)):
            name, labels = entry["name"], range(entry["start"], entry["stop"], entry["step"])
            name = PANDAS_INDEX if name is None else str(name)
            # Other tools copy this metadata, even when they drop rows.
            if len(labels) == rows and name not in stored.names:
                self.ranges[name] = labels
                self.has_labels = name == PANDAS_INDEX and labels != range(rows)
        added = [*((name, pa.int64()) for name in self.ranges), *((name, pa.string()) for name in self.keys)]
        self.schema = pa.schema([*stored, *(pa.field(*field) for field in added)])

    def batches(self, schema: Any) -> Iterator[Any]:
        stored, start = [name for name in schema.names if name not in self.keys and name not in self.ranges], 0
        # Without a buffer a whole row group is read at once, and a file can be one row group.
        with self.file.open("rb") as stream, pq.ParquetFile(stream, pre_buffer=False, buffer_size=1 << 16) as parquet:
            for batch in parquet.iter_batches(batch_size=25_000, columns=stored, use_threads=False):
                batch.validate(full=True)  # polars trusts that text is UTF-8.
                rows = batch.num_rows
                columns = {name: batch[name] for name in stored}
                columns |= {name: pa.repeat(pa.scalar(x, pa.string()), rows) for name, x in self.keys.items()}
                columns |= {name: pa.array(x[start : start + rows], pa.int64()) for name, x in self.ranges.items()}
                start += rows
                yield pa.record_batch([columns[x.name].cast(x.type) for x in schema], schema=schema)


def _shared_schema(parts: list[_Part]) -> Any:
    first, *others = parts
    for part in others:
        if odd := sorted(set(part.schema.names) ^ set(first.schema.names)):
            raise DataError(
                f"Only one of {first.file.name!r} and {part.file.name!r} has the column {odd[0]!r}. "
                "Expected parts of one table."
            )
    return pa.unify_schemas([part.schema for part in parts], promote_options="permissive") if others else first.schema


def _for_polars(kind: Any) -> Any:
    """polars knows no time zone such as +05:30, so it gets the same instants in UTC."""
    if pa.types.is_timestamp(kind) and re.fullmatch(r"[+-]\d\d:?(?!00)\d\d", kind.tz or ""):
        return pa.timestamp(kind.unit, "UTC")
    return kind
