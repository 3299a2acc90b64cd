"""Explain a Dask or a Spark DataFrame, one partition at a time."""

import hashlib
import io
import pickle
import sys
import threading
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd
from threadpoolctl import threadpool_limits

from monocf.errors import DataError, SettingError, checks_keywords, suggest
from monocf.explainer.core import Explainer, explainer_of, problem_of
from monocf.problem.problem import Overrides, Problem
from monocf.search.base import EFFORT, Method
from monocf.tables import match_names

__all__ = ["explain"]

_KEPT_PER_PROCESS = 2
_unpacked: dict[str, Explainer] = {}
_unpacking = threading.Lock()


@checks_keywords
def explain(
    explainer: Explainer,
    frame: Any,
    k: int | None = 5,
    max_changes: int | None = 3,
    method: str | Method = "exact",
    *,
    time_limit: float | None = 10,
    distinct: bool = True,
    features: Overrides = None,
    id: str | None = None,
    effort: int | None = EFFORT,
) -> Any:
    """A lazy DataFrame of the same library, with the columns of `Explanations.to_frame`.

    Args:
        explainer: It is sent to each worker once. Workers need monocf and the model's library.
        frame: A Dask or Spark DataFrame.
        id: The column that names the rows. By default the explainer's; one is needed, as rows have no position.

    The other arguments are those of `Explainer.explain`. Each task uses one thread.
    """
    if not isinstance(explainer, Explainer):
        raise SettingError(f"explainer is a {type(explainer).__name__}. Expected an Explainer, and then the frame.")
    # Whoever has a Dask or Spark frame has imported its library, so neither is imported here.
    if (dask := sys.modules.get("dask.dataframe")) and isinstance(frame, dask.DataFrame):
        run = _on_dask
    elif (spark := sys.modules.get("pyspark.sql")) and isinstance(frame, spark.DataFrame):
        run = _on_spark
    else:
        raise DataError(
            f"Got a {type(frame).__module__.partition('.')[0]} {type(frame).__name__}. "
            "Expected a Dask or Spark DataFrame: use explainer.explain for a table in memory."
        )
    id, columns = _columns(explainer, list(frame.columns), id)
    problem = problem_of(explainer)
    explainer = explainer_of(Problem(problem.decision, replace(problem.settings, id=str(id))))
    options = {"k": k, "max_changes": max_changes, "method": method, "time_limit": time_limit, "effort": effort}
    return run(explainer, frame, columns, {**options, "distinct": distinct, "features": features, "threads": 1})


def _columns(explainer: Explainer, present: list[Any], id: str | None) -> tuple[Any, list[Any]]:
    """The id column, and all the columns that workers need, as the frame spells them."""
    id = problem_of(explainer).settings.id if id is None else str(id)
    if id is None:
        raise SettingError(
            "The rows of a distributed frame have no position. Name the column that tells them apart: id="
        )
    spelt = {str(name): name for name in present}
    found = match_names(list(dict.fromkeys([id, *problem_of(explainer).decision.schema.index])), list(spelt))
    if id not in found:
        raise DataError(f"The frame has no id column {id!r}. {suggest(id, spelt)}")
    return spelt[found[id]], [spelt[name] for name in found.values()]


def _on_dask(explainer: Explainer, frame: Any, columns: list[Any], options: dict[str, Any]) -> Any:
    import cloudpickle  # type: ignore[import-untyped]
    import dask.dataframe

    # Explaining an empty frame checks the options, and gives the result's dtypes.
    empty = explainer.explain(dask.dataframe.utils.make_meta(frame), **options).to_frame()
    text = [name for name, dtype in empty.dtypes.items() if name != "id" and not pd.api.types.is_numeric_dtype(dtype)]
    meta = empty.astype(dict.fromkeys(text, pd.StringDtype("pyarrow")))
    packed = _pack(explainer, cloudpickle)
    task = _Task(_digest(packed), options)
    # As a node of Dask's task graph, and not scattered, it can be sent again when a worker dies.
    node = dask.delayed(packed, name=f"monocf-explainer-{task.key}", traverse=False)
    return (
        frame[columns].map_partitions(_dask_partition, node, task, dict(meta.dtypes[1:]), meta=meta).clear_divisions()
    )


def _dask_partition(rows: Any, packed: bytes, task: "_Task", dtypes: dict[str, Any]) -> Any:
    return task.run(packed, rows).astype(dtypes)


def _on_spark(explainer: Explainer, frame: Any, columns: list[Any], options: dict[str, Any]) -> Any:
    import pyarrow as pa
    from pyspark import cloudpickle
    from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema
    from pyspark.sql.types import StructField, StructType

    if type(frame).__module__.startswith("pyspark.sql.connect"):
        raise DataError("Got a Spark Connect frame, which cannot broadcast the explainer. Use a classic SparkSession.")
    # Spark would take the dot in a name for the field of a struct, so columns travel under their positions.
    present = frame.columns
    rows = frame.toDF(*(f"c{at}" for at in range(len(present)))).select([f"c{present.index(x)}" for x in columns])
    empty = explainer.explain(rows.limit(0).toArrow().rename_columns(columns), **options).to_frame()
    # The id keeps its Spark type, and goes back as it came.
    results = from_arrow_schema(pa.schema([(field.name, _spark_type(field.type)) for field in empty.schema][1:]))
    schema = StructType([StructField("id", rows.schema[0].dataType), *results])
    arrow_schema, packed = to_arrow_schema(results), _pack(explainer, cloudpickle)
    task, shared = _Task(_digest(packed), options), frame.sparkSession.sparkContext.broadcast(packed)

    def partition(batches: Iterator[Any]) -> Iterator[Any]:
        for batch in batches:
            table = pa.Table.from_batches([batch]).rename_columns(columns)
            result = task.run(shared.value, table)
            yield from result.cast(arrow_schema.insert(0, result.field("id"))).to_batches()

    return rows.mapInArrow(partition, schema)


def _spark_type(arrow_type: Any) -> Any:
    import pyarrow as pa

    if pa.types.is_unsigned_integer(arrow_type):
        return pa.int64()
    return pa.string() if pa.types.is_dictionary(arrow_type) or pa.types.is_large_string(arrow_type) else arrow_type


@dataclass(frozen=True)
class _Task:
    key: str
    options: dict[str, Any]

    def run(self, packed: bytes, rows: Any) -> Any:
        with _unpacking:
            explainer = _unpacked[self.key] = _unpacked.pop(self.key) if self.key in _unpacked else _unpack(packed)
            for key in list(_unpacked)[:-_KEPT_PER_PROCESS]:
                del _unpacked[key]
        with threadpool_limits(1, "openmp"):  # This holds for the calling thread alone.
            return explainer.explain(rows, **self.options).to_frame()


def _digest(packed: bytes) -> str:
    return hashlib.sha256(packed).hexdigest()[:32]


def _pack(explainer: Explainer, cloudpickle: Any) -> bytes:
    """The explainer, and then each object in it that has its own thread count, however deep in a pipeline it lies."""
    threaded: dict[int, Any] = {}

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def persistent_id(self, item: Any) -> None:
            if not isinstance(item, type) and ("n_jobs" in getattr(item, "__dict__", ()) or _is_booster(item)):
                threaded[id(item)] = item

    pickler = Pickler(file := io.BytesIO())
    pickler.dump(explainer)
    pickler.dump(list(threaded.values()))
    return file.getvalue()


def _unpack(packed: bytes) -> Explainer:
    """The worker's own copy, whose models use one thread: Dask or Spark already runs a task on each core."""
    unpickler = pickle.Unpickler(io.BytesIO(packed))
    explainer: Explainer = unpickler.load()
    for model in unpickler.load():
        if _is_booster(model):
            model.set_param({"nthread": 1})
        else:
            vars(model)["n_jobs"] = 1
    return explainer


def _is_booster(item: Any) -> bool:
    return "xgboost" in sys.modules and isinstance(item, sys.modules["xgboost"].Booster)
