"""A Parquet file, or a folder of them as Spark and Dask write it, as chunks of typed columns."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import arro3.core
import arro3.io
import polars as pl

from monocf.errors import DataError
from monocf.tables.layout import Wanted
from monocf.tables.options import PANDAS_INDEX

_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_CHUNK_CELLS = 2_000_000
_NUMBERS = [f"{sign}Int{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)] + ["Float32", "Float64"]
_NULLABLE = {getattr(pl, name)(): name for name in _NUMBERS} | {pl.Boolean(): "boolean"}  # pandas' name for each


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
    with _reading():
        return sum(_Part(file, path).rows for file in parts_of(path))


def parquet_chunks(path: Path, wanted: Wanted) -> Iterator[pl.DataFrame]:
    with _reading():
        parts = [_Part(file, path) for file in parts_of(path)]
        schema = _shared_schema(parts)
        # An unnamed pandas index is not a feature. It names the rows if it has one level, and is more than a count.
        is_id = PANDAS_INDEX in wanted.names and any(part.has_ids for part in parts)
        found = [x for x in schema if not x.startswith("__index_level_") or (is_id and x == PANDAS_INDEX)]
        kept = {found[at]: name for at, name in wanted.select(found).items()}
        dtypes = {name: schema[name] for name in kept}
        yield pl.DataFrame(schema=dtypes).rename(kept)
        for part in parts:
            yield from (chunk.rename(kept) for chunk in part.chunks(dtypes))


def pandas_dtypes(path: str | Path) -> dict[str, Any]:
    """The categorical and nullable dtypes that a Parquet file records. Any other file has none."""
    import pandas as pd

    if not Path(path).is_file():
        return {}
    try:
        with _reading():
            part = _Part(Path(path), Path(path))
    except DataError:
        return {}
    enums = {name: dtype for name, dtype in part.schema.items() if isinstance(dtype, pl.Enum)}
    dtypes = {name: pd.CategoricalDtype(dtype.categories.to_list(), ordered=True) for name, dtype in enums.items()}
    for column in part.pandas.get("columns", []):
        name, dtype = column["field_name"], part.schema.get(column["field_name"])
        if column["pandas_type"] == "categorical" and dtype == pl.Categorical and part.rows:
            dtypes[name] = pd.CategoricalDtype(part.categories(name), column["metadata"]["ordered"])
        elif re.fullmatch(r"U?Int\d+|Float\d+|boolean|.*\[pyarrow]", column["numpy_type"]) and dtype in _NULLABLE:
            dtypes[name] = pd.api.types.pandas_dtype(_NULLABLE[dtype])
    return dtypes


@contextmanager
def _reading() -> Iterator[None]:
    # polars otherwise refuses a whole file for a time zone such as +05:30, and has no argument for this.
    os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, json.JSONDecodeError) as error:
        raise DataError(f"It is not a readable Parquet file ({error}). Export it again.") from error


class _Part:
    """One file, with the columns that it does not store: a pandas range index, and the key=value of its folders."""

    def __init__(self, file: Path, root: Path) -> None:
        self.file = file
        self.stored = pl.scan_parquet(file, glob=False, hive_partitioning=False)
        self.schema = {name: _in_known_zone(dtype) for name, dtype in self.stored.collect_schema().items()}
        self.rows: int = self.stored.select(pl.len()).collect().item()
        with file.open("rb") as stream:
            self.pandas = json.loads(pl.read_parquet_metadata(stream).get("pandas", "{}"))
        folders = (name.partition("=") for name in file.relative_to(root).parts[:-1] if "=" in name)
        self.keys = {
            unquote(key): None if value == _NULL_PARTITION else unquote(value)
            for key, _, value in folders
            if unquote(key) not in self.schema
        }
        index = self.pandas.get("index_columns", [])
        self.has_ids = index == [PANDAS_INDEX]
        self.ranges: dict[str, range] = {}
        for entry in (entry for entry in index if isinstance(entry, dict)):
            name, ids = entry["name"], range(entry["start"], entry["stop"], entry["step"])
            name = PANDAS_INDEX if name is None else str(name)
            # Other tools copy this metadata, even when they drop rows.
            if len(ids) == self.rows and name not in self.schema:
                self.ranges[name] = ids
                self.has_ids = name == PANDAS_INDEX and ids != range(self.rows)
        self.schema |= dict.fromkeys(self.ranges, pl.Int64()) | dict.fromkeys(self.keys, pl.String())

    def categories(self, name: str) -> list[str]:
        """In the order of their codes, which may be all that a model knows of them, and which polars does not keep."""
        # A batch that spans two row groups would get a new dictionary, in another order and without unused categories.
        first_row = next(arro3.io.read_parquet(self.file, batch_size=1))
        stored = arro3.core.dictionary_dictionary(first_row[name]).to_pylist()
        used = self.stored.select(pl.col(name).drop_nulls().unique(maintain_order=True)).collect().to_series()
        return list(dict.fromkeys([*stored, *used]))

    def chunks(self, dtypes: dict[str, pl.DataType]) -> Iterator[pl.DataFrame]:
        # A file can be one row group, and polars unpacks only the slice that it is asked for.
        size = max(_CHUNK_CELLS // max(len(self.schema), 1), 5000)
        for start in range(0, self.rows, size):
            chunk = self.stored.slice(start, size).collect()
            columns = {column.name: column for column in chunk}
            columns |= {name: pl.Series(name, [key] * len(chunk), pl.String) for name, key in self.keys.items()}
            for name in self.ranges.keys() & dtypes.keys():
                columns[name] = pl.Series(name, self.ranges[name][start : start + size])
            yield pl.DataFrame([columns[name].cast(dtype) for name, dtype in dtypes.items()])


def _shared_schema(parts: list[_Part]) -> dict[str, pl.DataType]:
    """Each column's dtype, widened to hold that of every part."""
    first, *others = parts
    for part in others:
        if odd := sorted(part.schema.keys() ^ first.schema.keys()):
            raise DataError(
                f"Only one of {first.file.name!r} and {part.file.name!r} has the column {odd[0]!r}. "
                "Expected parts of one table."
            )
    if all(part.schema == first.schema for part in others):
        return first.schema
    return pl.concat([pl.DataFrame(schema=part.schema) for part in parts], how="diagonal_relaxed").schema


def _in_known_zone(dtype: pl.DataType) -> pl.DataType:
    """polars cannot compute in a time zone such as +05:30, so it gets the same instants in UTC."""
    if isinstance(dtype, pl.Datetime) and (dtype.time_zone or "").startswith(("+", "-")):
        return pl.Datetime(dtype.time_unit, "UTC")
    return dtype
