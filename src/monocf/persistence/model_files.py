"""Open a model that its own library saved."""

import json
import re
from codecs import BOM_UTF8
from os import PathLike
from pathlib import Path
from typing import Any

from monocf.errors import ModelError, warn
from monocf.readers.onnx import Onnx, is_onnx
from monocf.readers.pmml.reader import Pmml
from monocf.readers.points.files import Card, read_card, read_json_card
from monocf.readers.points.table import PointsTable

_MLFLOW_INDEX = "MLmodel"
_TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xls", ".parquet")
_PMML = re.compile(rb"(?:\xff\xfe|\xfe\xff)?\s*(?=<).*?<(\w+:)?PMML[\s>]", re.DOTALL)
_PICKLE_SUFFIXES = (".pkl", ".pickle", ".joblib", ".sav", ".dill")
# A pickle, and joblib's compressions of one: zlib, gzip, bzip2, xz and lz4.
_PICKLE_STARTS = (
    b"\x80",
    b"\x78\x01",
    b"\x78\x5e",
    b"\x78\x9c",
    b"\x78\xda",
    b"\x1f\x8b",
    b"BZh",
    b"\xfd7zXZ",
    b'\x04"M',
)
_FORMATS = (
    "XGBoost's or CatBoost's model.save_model(...), LightGBM's model.booster_.save_model(...), "
    "or for scikit-learn skops.io.dump(model, ...)"
)


def opened(model: Any) -> Any:
    """A model as it is, or from its file. So also each of a list of folds."""
    if isinstance(model, list | tuple):
        return [opened(member) for member in model] if any(isinstance(x, str | PathLike) for x in model) else model
    return open_model(Path(model)) if isinstance(model, str | PathLike) else model


def open_model(path: Path) -> Any:
    """The contents tell the library, whatever the file is called. A folder is one that MLflow saved."""
    from monocf.persistence.packing import PackedRecord, restore

    def read_as(library: Any, kind: str, hint: str = "") -> Any:
        try:
            return restore(PackedRecord(name=library, version="", type=kind), data)
        except ModelError as reason:
            raise ModelError(f"Cannot read the model in {str(path)!r}, because {reason}.{hint}") from reason

    if path.is_dir() or (path.name == _MLFLOW_INDEX and path.is_file()):
        path = _mlflow_file(path if path.is_dir() else path.parent)
    try:
        data = path.read_bytes().removeprefix(BOM_UTF8)
    except OSError as error:
        raise ModelError(f"Cannot read {str(path)!r}: {error.strerror}. Expected the path of a saved model.") from error
    start = data[:256].lstrip()
    if start.startswith(b"PK") and b"monocf.json" in start:
        raise ModelError(
            f"{str(path)!r} is a saved explainer. Expected a model's own file: monocf.load opens this one."
        )
    if start.startswith(b"PK") and b"xl/workbook" in data:
        return _points_table(read_card(path))
    if start.startswith(b"PK"):
        from monocf.persistence.skops import other_version

        model = read_as("sklearn", "", " If you can load it yourself, pass the model to monocf.Explainer.")
        if version := other_version(data):
            message = (
                f"{str(path)!r} was saved by scikit-learn {version}, and another version is installed, under which it "
                f"may predict differently. To explain the model as it was, install {version}."
            )
            warn(message)
        return model
    if is_onnx(data[:3]) or path.suffix.lower() == ".onnx":
        return Onnx(data)
    if _PMML.match(data[:65536].replace(b"\0", b"")) or path.suffix.lower() == ".pmml":
        return Pmml(data)
    if start.startswith(b"CBM") or (start.startswith(b"{") and b'"features_info"' in data):
        model = read_as("catboost", "CatBoostClassifier")
        from monocf.readers.catboost import is_classifier

        return model if is_classifier(model) else read_as("catboost", "CatBoostRegressor")
    if start.startswith((b"tree\n", b"tree\r\n")):
        return read_as("lightgbm", "Booster")
    if start.startswith(b"{") and b"learner" in data and (b"gradient_booster" in data or b"learner" in start):
        booster = read_as("xgboost", "Booster")
        if (saved_by := json.loads(booster.attr("scikit_learn") or "null")) is None:
            return booster
        return read_as("xgboost", f"XGB{saved_by.get('_estimator_type', 'classifier').title()}")
    if start.startswith(_PICKLE_STARTS) or path.suffix.lower() in _PICKLE_SUFFIXES:
        raise ModelError(
            f"{str(path)!r} is a pickle or a joblib file, or is compressed. Opening a pickle can run any code, so "
            "monocf never does. If you trust it, load it yourself and pass the model to monocf.Explainer, "
            f"or save it again with {_FORMATS}."
        )
    if start.startswith(b"{") and (card := read_json_card(path, data)):
        return _points_table(card)
    if path.suffix.lower() in _TABLE_SUFFIXES or re.search(b"(?i)points|score", data[:4096].replace(b"\0", b"")):
        return _points_table(read_card(path))
    raise ModelError(
        f"{str(path)!r} is not a saved model that monocf knows. Expected a points table, PMML, ONNX, or a file from "
        f"{_FORMATS}."
    )


def _points_table(card: Card) -> PointsTable:
    return PointsTable(card.entries, card)


def _mlflow_file(folder: Path) -> Path:
    """Each flavor for a library that monocf reads keeps one file, named model.*, beside the index."""
    if not (folder / _MLFLOW_INDEX).is_file():
        raise ModelError(
            f"{str(folder)!r} has no file {_MLFLOW_INDEX}. Expected a saved model, or an MLflow model's folder."
        )
    files = sorted(path for path in folder.glob("model.*") if path.is_file())
    if len(files) > 1:
        raise ModelError(
            f"{str(folder)!r} holds {' and '.join(x.name for x in files)}. Pass the one that is the model."
        )
    # The files that a Python wrapper keeps under artifacts/ are not the whole model.
    if not files:
        raise ModelError(
            f"The MLflow model in {str(folder)!r} is a pickle or Python code, or its file is missing. Expected the "
            "flavor xgboost, lightgbm, catboost, or sklearn with serialization_format='skops'. If you trust it, "
            "load it yourself and pass the model to monocf.Explainer."
        )
    return files[0]
