"""The building blocks of a .mcf file: checked JSON records, and Parquet tables of numbers.

Records spell out their fields, so that a change to monocf's own classes cannot change the format unnoticed. Whatever is
wrong with one raises `ValueError`, which the caller turns into a message about the file.
"""

import io
import json
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

import arro3.core
import arro3.io
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, StrictBool, StrictFloat, StrictInt, StrictStr

from monocf.arrays import LARGEST, Floats
from monocf.errors import DataError
from monocf.features.column import Column
from monocf.features.feature import plain
from monocf.features.schema import Schema
from monocf.frames.dtypes import SmallType
from monocf.model.storage import require

_BATCH_CELLS = 1_000_000
MAX_UNPACKED = 4 * 2**30  # bytes, of a whole file and of each table in it

Label = StrictStr | StrictBool | StrictInt | StrictFloat
_End = StrictInt | StrictFloat
Count = Annotated[int, Field(ge=0, lt=2**31)]
Finite = Annotated[float, Field(allow_inf_nan=False)]


class Record(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    def dump(self, indent: int | None = None, defaults: bool = True) -> bytes:
        return json.dumps(self.model_dump(exclude_defaults=not defaults), indent=indent).encode()

    @classmethod
    def parse(cls, data: bytes) -> Self:
        return cls.model_validate(json.loads(data))


class ColumnRecord(Record):
    name: str
    dtype: Literal[
        "float64", "float32", "float16", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"
    ]
    low: float
    high: float
    step: Annotated[Finite, Field(gt=0)]
    quartile_range: float
    levels: tuple[Label, ...] | None
    offered: Count
    ordered: bool
    dtype_levels: tuple[Label, ...] | None
    dtype_ordered: bool
    members: tuple[str, ...]
    codes: tuple[float, ...]
    in_percent: bool = True  # a file that does not say took any percentage within the column's range
    infinite: bool = False
    virtual: bool = False
    intervals: tuple[tuple[str, _End, _End, Literal["left", "right", "both", "neither"]], ...] = ()

    @classmethod
    def of(cls, column: Column) -> Self:
        fields = {name: getattr(column, name) for name in Column.__dataclass_fields__}
        intervals = [
            (level, plain(x.left), plain(x.right), x.closed)
            for level, x in fields.pop("objects")
            if isinstance(x, pd.Interval) and isinstance(plain(x.left), int | float)
        ]
        return cls(**fields, intervals=tuple(intervals))

    def restore(self) -> Column:
        fields = dict(vars(self))
        objects = tuple((level, pd.Interval(*interval)) for level, *interval in fields.pop("intervals"))
        return Column(**fields, objects=objects)


class DtypesRecord(Record):
    library: Literal["pandas", "polars", "pyarrow"]
    small: tuple[tuple[str, SmallType], ...]
    nones: tuple[str, ...]


class SchemaRecord(Record):
    columns: tuple[ColumnRecord, ...]
    inputs: tuple[str, ...]
    derived: dict[str, str]
    rules: tuple[str, ...]
    requirements: dict[str, str] = {}
    moves: dict[str, dict[str, Finite]] = {}
    outputs: tuple[str, ...] = ()

    @classmethod
    def of(cls, schema: Schema) -> Self:
        columns = tuple(map(ColumnRecord.of, schema.columns))
        return cls(
            columns=columns,
            inputs=schema.inputs,
            derived=dict(schema.derived),
            rules=schema.rules,
            requirements=dict(schema.requirements),
            moves={name: dict(rates) for name, rates in schema.rates.items()},
            outputs=schema.outputs,
        )

    def restore(self) -> Schema:
        columns = tuple(column.restore() for column in self.columns)
        schema = Schema(columns, self.inputs, self.derived, self.rules, self.requirements, self.moves, self.outputs)
        require(0 < len(columns) == len(schema.index), "the columns do not each have a name of their own")
        members = [member for column in columns for member in column.members]
        require(len({*members, *self.derived}) == len(members) + len(self.derived), "a column is defined twice")
        require(not any(schema.column_named(name).members for name in (*self.inputs, *members)), "a group is nested")
        require(all(schema.column_named(name).levels is None for name in self.derived), "a category is derived")
        for column in columns:
            size = len(column.levels or ())
            fits = column.offered <= size and not column.low > column.high
            fits &= column.levels is None or {*column.codes} <= {*range(size)}
            fits &= not column.members or size - len(column.members) in (0, 1)
            require(fits, f"the description of {column.name!r} contradicts itself")
        require(len(schema.moves.rates) == len(self.moves), "an action is unreadable")
        require(len(schema.expressions) >= len(self.derived) + len(self.rules), "a formula is unreadable")
        return schema


def dump_table(columns: Mapping[str, NDArray[Any]]) -> bytes:
    """arro3 writes and reads these, since polars would hang in a forked process."""
    if name := next((name for name in columns if "\0" in name), None):  # arro3 would end the process
        raise DataError(f"Column name {name!r} holds a NUL, and cannot be saved. Rename it.")
    arrays = [arro3.core.Array.from_numpy(np.ascontiguousarray(cells)) for cells in columns.values()]
    table, file = arro3.core.Table.from_arrays(arrays, names=list(columns)), io.BytesIO()
    arro3.io.write_parquet(table, file, compression="zstd(1)", skip_arrow_metadata=True)
    return file.getvalue()


def parse_table(data: bytes, types: Mapping[str, type]) -> dict[str, NDArray[Any]]:
    require(data[:4] == data[-4:] == b"PAR1", "a table is not Parquet")
    batches, rows = [], 0
    expected = [(name, arro3.core.Array.from_numpy(np.zeros(1, dtype)).type) for name, dtype in types.items()]
    try:
        reader = arro3.io.read_parquet(io.BytesIO(data), batch_size=_BATCH_CELLS // len(types) + 1)
        found = list(zip(reader.schema.names, reader.schema.types, strict=True))
        require(found == expected, "a table has the wrong columns")
        for batch in reader:
            rows += batch.num_rows
            require(rows * len(types) * 8 <= MAX_UNPACKED, "a table has too many rows")
            require(not any(column.null_count for column in batch.columns), "a table has null cells")
            batches.append([column.to_numpy() for column in batch.columns])
    except KeyboardInterrupt:
        raise
    except BaseException as error:  # arro3 reports a broken file as a Rust panic, which has no narrower class
        raise ValueError(error) from error
    require(rows, "a table has no rows")
    return {name: np.concatenate(parts) for name, parts in zip(types, zip(*batches, strict=True), strict=True)}


def dump_points(schema: Schema, points: Floats) -> bytes:
    return dump_table(dict(zip(schema.index, points.T, strict=True)))


def parse_points(schema: Schema, data: bytes) -> Floats:
    table = parse_table(data, dict.fromkeys(schema.index, np.float64))
    for column in schema.columns:
        cells = table[column.name][~np.isnan(table[column.name])]
        fine = np.abs(cells) <= LARGEST if column.levels is None else np.isin(cells, np.arange(len(column.levels)))
        require(fine.all(), f"{column.name!r} holds a value that it cannot have")
    return np.column_stack(list(table.values()))
