"""Model objects to and from their libraries' own formats, with what those formats omit. Nothing here is a pickle.

The message of a `ModelError` from this module completes "because ...".
"""

import sys
from collections.abc import Iterator, Mapping
from importlib import import_module
from typing import Any, Literal, NamedTuple

from monocf.errors import ModelError
from monocf.models.records import Label, Record, SchemaRecord
from monocf.models.trained import TrainedModel

Library = Literal["xgboost", "lightgbm", "catboost", "sklearn"]
_SUFFIXES = {"xgboost": "ubj", "lightgbm": "txt", "catboost": "cbm", "sklearn": "skops"}


class PackedRecord(Record):
    name: Library
    version: str
    type: str  # the class, by its name in the library
    missing: float | None = None  # XGBoost's
    classes: tuple[Label, ...] | None = None  # of a LightGBM wrapper, or of the model that `fit` trained
    encoding: SchemaRecord | None = None  # of the model that `fit` trained
    params: dict[str, Label | None] = {}  # noqa: RUF012 (pydantic copies defaults)
    fitted: bool = True  # a search or a calibrator also holds the model that it made copies of
    parts: tuple["PackedRecord", ...] = ()  # other libraries' models inside a scikit-learn object

    def file_name(self, stem: str = "model") -> str:
        return f"{stem}.{_SUFFIXES[self.name]}"

    def file_names(self) -> Iterator[str]:
        yield self.file_name()
        yield from (part.file_name(f"part-{at}") for at, part in enumerate(self.parts) if part.fitted)

    def is_current(self) -> bool:
        """Whether the libraries that wrote this are the ones now loaded."""
        return all(x.version == getattr(sys.modules.get(x.name), "__version__", None) for x in (self, *self.parts))


class Packed(NamedTuple):
    record: PackedRecord
    files: Mapping[str, bytes]


def pack(native: Any) -> Packed:
    if isinstance(native, TrainedModel):
        record, files = pack(native.xgboost)
        extras = {"classes": native.classes_, "encoding": SchemaRecord.of(native.schema)}
        return Packed(record.model_copy(update=extras), files)
    if type(native).__module__.partition(".")[0] != "xgboost":
        raise ModelError(f"a {type(native).__name__} has no file format but pickle")
    xgboost = import_module("xgboost")
    wrapped = not isinstance(native, xgboost.Booster)
    record = PackedRecord(
        name="xgboost",
        version=xgboost.__version__,
        type=type(native).__name__,
        missing=native.missing if wrapped else None,
        params={"enable_categorical": native.enable_categorical, "n_jobs": native.n_jobs} if wrapped else {},
    )
    return Packed(record, {record.file_name(): bytes((native.get_booster() if wrapped else native).save_raw("ubj"))})


def unpack(packed: Packed) -> Any:
    record, files = packed
    xgboost = import_module("xgboost")
    data = bytearray(files[record.file_name()])
    try:
        if record.type == "Booster":
            return xgboost.Booster(model_file=data)
        native = xgboost.XGBClassifier(missing=record.missing, **record.params)
        native.load_model(data)
    except Exception as error:
        raise ModelError(f"xgboost {xgboost.__version__} cannot read its file") from error
    if record.encoding and record.classes:
        return TrainedModel(native, record.encoding.restore(), (record.classes[0], record.classes[-1]))
    return native
