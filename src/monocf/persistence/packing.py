"""Model objects to and from their libraries' own formats, with what those formats omit. Nothing here is a pickle.

The message of a `ModelError` from this module completes "because ...".
"""

import json
import re
import sys
import tempfile
from collections.abc import Iterator, Mapping
from importlib import import_module
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from monocf.errors import ModelError
from monocf.features.feature import plain
from monocf.persistence.records import Count, Finite, Label, Record, SchemaRecord
from monocf.readers.onnx import Onnx
from monocf.readers.plausibility import PlausibilityModel
from monocf.readers.pmml.reader import Pmml
from monocf.readers.points.bins import Entry
from monocf.readers.points.table import PointsTable
from monocf.readers.trained import TrainedModel

_SUFFIXES = {"xgboost": "ubj", "lightgbm": "txt", "catboost": "cbm", "sklearn": "skops", "monocf": "json"}
_OWN_FILES = {"Pmml": Pmml, "Onnx": Onnx}  # kept as the user gave them
_TYPES = {
    "xgboost": ("Booster", "XGBClassifier", "XGBRFClassifier", "XGBRegressor", "XGBRFRegressor", "XGBRanker"),
    "lightgbm": ("Booster", "LGBMClassifier", "LGBMRegressor", "LGBMRanker"),
    "catboost": ("CatBoost", "CatBoostClassifier", "CatBoostRegressor", "CatBoostRanker"),
}
_VECTOR_LEAVES = re.compile(rb'size_leaf_vector(?:":\s*"|SL\0{7}.)(?![01]\D)', re.DOTALL)  # in JSON or UBJSON


class PackedRecord(Record):
    name: Literal["xgboost", "lightgbm", "catboost", "sklearn", "monocf"]
    version: str
    type: str  # the class, by its name in the library
    missing: float | None = None  # XGBoost's
    classes: tuple[Label, ...] | None = None  # of a LightGBM wrapper, or of the model that `fit` trained
    encoding: SchemaRecord | None = None  # of a model that `fit` trained
    complete: tuple[str, ...] = ()  # of the same model
    stand_ins: tuple[tuple[Finite, ...], ...] | None = None  # of the isolation forest that `fit` trained
    params: dict[str, Label | None] = {}  # noqa: RUF012 (pydantic copies defaults)
    fitted: bool = True  # a calibrator also holds the model that it fitted copies of
    parts: tuple["PackedRecord", ...] = ()  # other libraries' models inside a scikit-learn object

    def file_name(self, part: int | None = None) -> str:
        suffix = self.type.lower() if self.type in _OWN_FILES else _SUFFIXES[self.name]
        return f"{'model' if part is None else f'part-{part}'}.{suffix}"

    def file_names(self) -> Iterator[str]:
        yield self.file_name()
        yield from (part.file_name(at) for at, part in enumerate(self.parts) if part.fitted)

    def is_current(self) -> bool:
        """Whether the libraries that wrote this are the ones now loaded."""
        return all(x.version == getattr(sys.modules.get(x.name), "__version__", None) for x in (self, *self.parts))


class _Points(Record):
    rows: tuple[tuple[Count, str, str, Finite], ...]


class Packed(NamedTuple):
    record: PackedRecord
    files: Mapping[str, bytes]


def library_of(native: Any) -> str:
    """The package that defines an object's own class. A user's subclass may predict in a way that no file records."""
    return type(native).__module__.partition(".")[0]


def is_boosted(native: Any) -> bool:
    return type(native).__name__ in _TYPES.get(library_of(native), ())


def pack(native: Any) -> Packed:
    if isinstance(native, TrainedModel):
        record, files = pack(native.xgboost)
        extras = {"classes": native.classes_, "encoding": SchemaRecord.of(native.schema), "complete": native.complete}
        return Packed(record.model_copy(update=extras), files)
    if isinstance(native, PlausibilityModel):
        record, files = pack(native.forest)
        encoding = SchemaRecord.of(native.schema)
        return Packed(record.model_copy(update={"encoding": encoding, "stand_ins": native.stand_ins}), files)
    if isinstance(native, PointsTable):
        record = PackedRecord(name="monocf", version=import_module("monocf").__version__, type="PointsTable")
        return Packed(record, {record.file_name(): _Points(rows=native.entries).dump()})
    if isinstance(native, Pmml | Onnx):
        record = PackedRecord(name="monocf", version=import_module("monocf").__version__, type=type(native).__name__)
        return Packed(record, {record.file_name(): native.data})
    if is_boosted(native):
        record, data = _pack_boosted(native)
        return Packed(record, {record.file_name(): data})
    if type(native).__name__ == "CVBooster":
        native = native.boosters
    if isinstance(native, list | tuple):  # folds, of which skops writes the list
        native = list(native)
    elif library_of(native) != "sklearn":
        raise ModelError(f"monocf knows no file format for a {type(native).__name__} but pickle")
    from monocf.persistence.skops import dump_estimator

    data, inner = dump_estimator(native, is_boosted)
    parts = list(map(_pack_boosted, inner))
    version, records = import_module("sklearn").__version__, tuple(part for part, _ in parts)
    record = PackedRecord(name="sklearn", version=version, type=type(native).__name__, parts=records)
    files = {part.file_name(at): content for at, (part, content) in enumerate(parts) if part.fitted}
    return Packed(record, {record.file_name(): data, **files})


def unpack(packed: Packed) -> Any:
    record, files = packed
    parts = [restore(part, files.get(part.file_name(at), b"")) for at, part in enumerate(record.parts)]
    return restore(record, files[record.file_name()], *parts)


def restore(record: PackedRecord, data: bytes, *parts: Any) -> Any:
    """One library's model from its file."""
    try:
        library = import_module(record.name)
    except (ImportError, OSError) as error:
        raise ModelError(f"{record.name} cannot be imported (pip install {record.name})") from error
    try:
        if record.name == "monocf" and record.type in _OWN_FILES:
            return _OWN_FILES[record.type](data)
        if record.name == "monocf":
            return PointsTable([Entry(*row) for row in _Points.parse(data).rows])
        if record.name == "sklearn":
            from monocf.persistence.skops import load_estimator

            native = load_estimator(data, parts)
            if record.encoding and record.stand_ins:
                return PlausibilityModel(native, record.encoding.restore(), record.stand_ins)
            return native
        if record.type not in _TYPES[record.name]:
            raise ModelError(f"{record.type} is not a model of {record.name}")
        if not record.fitted:
            return getattr(library, record.type)(**record.params)
        return {"xgboost": _xgboost, "lightgbm": _lightgbm, "catboost": _catboost}[record.name](library, record, data)
    except ModelError:
        raise
    except Exception as error:  # each library has errors of its own
        # C++ libraries start with a time or a source line, and go on with a stack trace.
        detail = re.sub(r"^.*\.(cc|cpp|h):\d+: ", "", str(error).strip().partition("\n")[0])[:200].rstrip(".:")
        raise ModelError(f"{record.name} {library.__version__} cannot read the file ({detail})") from error


def _pack_boosted(native: Any) -> tuple[PackedRecord, bytes]:
    name, kind = library_of(native), type(native).__name__
    fields: dict[str, Any] = {"name": name, "version": import_module(name).__version__, "type": kind}
    if kind != "Booster":
        given = {key: plain(value) for key, value in native.get_params().items()}
        # The device and the folder for logs belong to the machine that trained.
        kept = sorted(given.keys() - {"missing", "device", "device_type", "task_type", "train_dir"})
        fields["params"] = {key: given[key] for key in kept if isinstance(given[key], str | int | float)}
        fields["missing"] = given.get("missing")
        if not (native.is_fitted() if name == "catboost" else native.__sklearn_is_fitted__()):
            return PackedRecord(**fields, fitted=False), b""
    if name == "xgboost":
        data = bytes((native if kind == "Booster" else native.get_booster()).save_raw("ubj"))
    elif name == "lightgbm":
        fields["classes"] = plain(native.classes_) if kind == "LGBMClassifier" else None
        data = (native if kind == "Booster" else native.booster_).model_to_string().encode()
    else:
        with tempfile.TemporaryDirectory() as folder:
            native.save_model(str(path := Path(folder, "model.cbm")))
            data = path.read_bytes()
    return PackedRecord(**fields), data


def _xgboost(xgboost: Any, record: PackedRecord, data: bytes) -> Any:
    # XGBoost reads past the end of a UBJSON file that is cut short, and can crash. Its last key is the version.
    if data.startswith(b"{L") and not (data.endswith(b"}") and b"version[" in data[-64:]):
        raise ModelError("the end of the file is missing")
    # XGBoost 3.2 changed how leaves with a value for each class are stored, and crashes on those of other versions.
    is_new = tuple(map(int, xgboost.__version__.split(".")[:2])) >= (3, 2)
    if _VECTOR_LEAVES.search(data) and (b"leaf_weights" in data) != is_new:
        needed = "before 3.2" if is_new else "3.2 or later"
        raise ModelError(f"its multi-output trees need XGBoost {needed}, and {xgboost.__version__} is installed")
    if record.type == "Booster":
        return xgboost.Booster(model_file=bytearray(data))
    native = getattr(xgboost, record.type)(
        missing=np.nan if record.missing is None else record.missing, **record.params
    )
    native.load_model(bytearray(data))
    if record.encoding and record.classes:
        return TrainedModel(native, record.encoding.restore(), (record.classes[0], record.classes[-1]), record.complete)
    return native


def _lightgbm(lightgbm: Any, record: PackedRecord, data: bytes) -> Any:
    # With `tree_sizes` LightGBM parses trees in threads, where any fault, even Windows line ends, aborts the process.
    text = re.sub(r"(?m)^tree_sizes=.*\n", "", data.decode("utf-8-sig").replace("\r\n", "\n"))
    if "\nend of trees\n" not in text or not re.search(r"\npandas_categorical:.*\n?\Z|\nend of parameters\s*\Z", text):
        raise ModelError("the end of the file is missing")
    booster = lightgbm.Booster(model_str=text)
    if record.type == "Booster":
        return booster
    from sklearn.preprocessing import LabelEncoder

    # The wrapper has no loader. This is the state that its `fit` leaves.
    native, width = getattr(lightgbm, record.type)(**record.params), booster.num_feature()
    if record.classes:
        encoder = LabelEncoder()
        encoder.classes_ = np.array(record.classes)
        vars(native).update(_le=encoder, _classes=encoder.classes_, _n_classes=len(encoder.classes_))
    objective = re.search(r"(?m)^objective=(\w+)", text)  # LightGBM 4.3 leaves `booster.params` empty
    vars(native).update(
        _Booster=booster,
        _objective=objective[1] if objective else None,
        _n_features=width,
        _n_features_in=width,
        _fitted_with_feature_names=booster.feature_name() != [f"Column_{at}" for at in range(width)],
        _best_iteration=0,
        fitted_=True,
    )
    return native


def _catboost(catboost: Any, record: PackedRecord, data: bytes) -> Any:
    is_binary = data.startswith(b"CBM")
    # CatBoost takes as much of a JSON file as it can parse, and loads even one that holds no trees.
    if not is_binary and "features_info" not in json.loads(data):
        raise ModelError("it holds no CatBoost model")
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "model")).write_bytes(data)
        return getattr(catboost, record.type)().load_model(str(path), "cbm" if is_binary else "json")
