"""scikit-learn estimators as skops files, which build only objects of trusted types.

The message of a `ModelError` from this module completes "because ...".
"""

import io
import json
import warnings
import zipfile
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import sklearn
import skops.io
from sklearn.exceptions import InconsistentVersionWarning
from sklearn.utils import check_array

from monocf.errors import ModelError
from monocf.persistence.records import MAX_UNPACKED

# On top of what skops trusts by itself: scikit-learn's public estimators, plain values, arrays and ufuncs.
TRUSTED = (
    "builtins.object",
    "collections.OrderedDict",
    "functools.partial",
    "numpy.dtype",
    "numpy.number",
    "pandas.NAType",
    "pandas.api.typing.NAType",
    "sklearn.calibration._CalibratedClassifier",
    "sklearn.calibration._SigmoidCalibration",
    "sklearn.calibration._TemperatureScaling",
    "sklearn.compose._column_transformer._RemainderColsList",
    "sklearn.compose._column_transformer.make_column_selector",
    "sklearn.ensemble._hist_gradient_boosting.binning._BinMapper",
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    "sklearn.metrics._scorer._CurveScorer",
    "sklearn.model_selection._classification_threshold._CurveScorer",  # its place in scikit-learn 1.5
    "sklearn.tree._tree.Tree",
    "sklearn.utils._bunch.Bunch",
    "sklearn.utils.validation.check_array",
    # A user's own file of a search or a tuned threshold also says how it was tuned.
    "sklearn.metrics._classification.accuracy_score",
    "sklearn.metrics._classification.balanced_accuracy_score",
    "sklearn.metrics._classification.brier_score_loss",
    "sklearn.metrics._classification.f1_score",
    "sklearn.metrics._classification.log_loss",
    "sklearn.metrics._classification.precision_score",
    "sklearn.metrics._classification.recall_score",
    "sklearn.metrics._ranking.average_precision_score",
    "sklearn.metrics._ranking.roc_auc_score",
    "sklearn.metrics._scorer._PassthroughScorer",
    "sklearn.metrics._scorer._Scorer",
    "sklearn.model_selection._split.KFold",
    "sklearn.model_selection._split.StratifiedKFold",
    "sklearn.model_selection._split.TimeSeriesSplit",
    "sklearn.utils._metadata_requests.MetadataRequest",
    "sklearn.utils._metadata_requests.MethodMetadataRequest",
    # MLflow saves these through skops. A booster's state is its library's own model file.
    "lightgbm.basic.Booster",
    "lightgbm.sklearn.LGBMClassifier",
    "lightgbm.sklearn.LGBMRegressor",
    "xgboost.core.Booster",
    "xgboost.sklearn.XGBClassifier",
    "xgboost.sklearn.XGBRegressor",
)
# Only `fit` reads these, and they may hold any code at all.
_FOR_TRAINING = {"cv", "memory", "param_distributions", "score_func", "scoring", "_metadata_request"}
_PART = "monocf_part"


def dump_estimator(estimator: Any, is_part: Callable[[Any], bool]) -> tuple[bytes, list[Any]]:
    """The file, and the objects that are left out of it for their own libraries to save."""
    parts: dict[int, tuple[int, Any]] = {}

    def swap(value: Any) -> Any:
        if is_part(value):
            return {_PART: parts.setdefault(id(value), (len(parts), value))[0]}
        if not _is_sklearn(value):
            return value
        if "best_estimator_" in vars(value):  # a search predicts with it alone
            return _rebuilt(value.best_estimator_, swap)
        if type(value).__name__ == "_CurveScorer":  # a tuned threshold asks it only which class is positive
            return _with_state(value, {"_kwargs": {"pos_label": value._get_pos_label()}}, ["_kwargs"])
        _check(value)
        unsafe = [key for key in _FOR_TRAINING if not isinstance(vars(value).get(key), str | int | None)]
        return _with_state(value, {key: None if key in unsafe else x for key, x in vars(value).items()}, unsafe)

    try:
        data = skops.io.dumps(_rebuilt(estimator, swap))
    except ModelError:
        raise
    except Exception as error:  # skops calls each object's own __reduce__ and __getstate__
        raise ModelError(f"skops cannot write it ({type(error).__name__}: {error})") from error
    return _repeatable(data), [part for _, part in parts.values()]


def load_estimator(data: bytes, parts: Sequence[Any] = ()) -> Any:
    if sum(entry.file_size for entry in zipfile.ZipFile(io.BytesIO(data)).infolist()) > MAX_UNPACKED:
        raise ModelError(f"it unpacks to over {MAX_UNPACKED // 2**30} GiB")
    try:
        with warnings.catch_warnings():
            # In a .mcf file, trial rows show whether the version matters. For any other, `open_model` warns.
            warnings.simplefilter("ignore", InconsistentVersionWarning)
            estimator = skops.io.loads(data, trusted=list(TRUSTED))
    except skops.io.exceptions.UntrustedTypesFoundException as error:
        names = sorted({*skops.io.get_untrusted_types(data=data)} - {*TRUSTED})
        raise ModelError(f"it holds {', '.join(names)}, which monocf does not load from a file") from error

    def swap(value: Any) -> Any:
        _check(value)
        return parts[value[_PART]] if type(value) is dict and _PART in value else value

    return _rebuilt(estimator, swap)


def other_version(data: bytes) -> str | None:
    """The version of scikit-learn that wrote a file, if it is not the one installed."""
    versions: set[str] = set()

    def note(node: dict[str, Any]) -> dict[str, Any]:
        if "_sklearn_version" in node:
            versions.add(json.loads(node["_sklearn_version"]["content"]))
        return node

    json.loads(zipfile.ZipFile(io.BytesIO(data)).read("schema.json"), object_hook=note)
    return min(versions - {sklearn.__version__}, default=None)


def _is_sklearn(value: Any) -> bool:
    return type(value).__module__.startswith("sklearn.") and hasattr(value, "__dict__")


def _rebuilt(value: Any, swap: Callable[[Any], Any]) -> Any:
    """Apply `swap` to everything within an estimator. Only what holds a swapped object is copied."""
    given, value = value, swap(value)
    if isinstance(value, np.ndarray) and value.dtype == object:
        for item in value.flat:  # categories, or the trees of a GradientBoosting: there is nothing to swap
            _rebuilt(item, swap)
    elif type(value) in (list, tuple):
        items = [_rebuilt(item, swap) for item in value]
        return value if all(new is old for new, old in zip(items, value, strict=True)) else type(value)(items)
    elif (isinstance(value, dict) and value is given) or _is_sklearn(value):
        before = value if isinstance(value, dict) else vars(value)
        after = {key: _rebuilt(item, swap) for key, item in before.items()}
        changed = [key for key in after if after[key] is not before[key]]
        return type(value)(**after) if changed and before is value else _with_state(value, after, changed)
    return value


def _with_state(value: Any, state: dict[str, Any], changed: Sequence[str]) -> Any:
    if not changed:
        return value
    copy = object.__new__(type(value))
    vars(copy).update(state)
    return copy


def _check(value: Any) -> None:
    """skops vouches for types, and not for what objects of those types hold."""
    kind = type(value).__name__
    if kind == "FunctionTransformer":
        for function in (value.func, value.inverse_func):
            # HistGradientBoosting keeps `check_array` in one.
            is_check = isinstance(function, partial) and function.func is check_array
            if not (function is None or is_check or isinstance(function, np.ufunc)):
                name = getattr(function, "__name__", type(function).__name__)
                raise ModelError(f"its FunctionTransformer holds {name}, which is not a NumPy ufunc such as np.log1p")
    elif _is_sklearn(value) and "tree_" in vars(value):
        tree = value.tree_
        inner = tree.children_left != -1
        _check_nodes(inner, tree.children_left, tree.children_right, tree.feature, value.n_features_in_)
    elif _is_sklearn(value) and "_predictors" in vars(value):
        for nodes in (predictor.nodes for stage in value._predictors for predictor in stage):
            inner = nodes["is_leaf"] == 0
            _check_nodes(inner, nodes["left"], nodes["right"], nodes["feature_idx"], value.n_features_in_)


def _check_nodes(inner: Any, left: Any, right: Any, feature: Any, width: int) -> None:
    """scikit-learn follows these indices without a bounds check."""
    children, feature = np.stack([left, right])[:, inner], feature[inner]
    fine = (children > np.flatnonzero(inner)) & (children < len(inner)) & (feature >= 0) & (feature < width)
    if not (len(inner) and fine.all()):
        raise ModelError("one of its trees is damaged")


def _repeatable(data: bytes) -> bytes:
    """skops names objects by their addresses in memory, and dates its entries. Count them instead."""
    source, result = zipfile.ZipFile(io.BytesIO(data)), io.BytesIO()
    ids: dict[int, int] = {}
    files: dict[str, str] = {}

    def renumber(node: dict[str, Any]) -> dict[str, Any]:
        if isinstance(node.get("__id__"), int):
            node["__id__"] = ids.setdefault(node["__id__"], len(ids) + 1)
        if isinstance(node.get("file"), str):
            node["file"] = files.setdefault(node["file"], f"{len(files)}.{node['file'].rpartition('.')[2]}")
        return node

    schema = json.loads(source.read("schema.json"), object_hook=renumber)
    with zipfile.ZipFile(result, "w") as target:
        target.writestr(zipfile.ZipInfo("schema.json"), json.dumps(schema))
        for old, new in files.items():
            target.writestr(zipfile.ZipInfo(new), source.read(old))
    return result.getvalue()
