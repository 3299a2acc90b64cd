import copy
import pickle
import sys

import joblib
import numpy as np
import pytest
import skops.io
from sklearn.model_selection import GridSearchCV, KFold, StratifiedKFold, TunedThresholdClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from zoo import build, calibrated, hgb, kind, tree

from monocf import Explainer, ModelError, MonocfWarning
from monocf.persistence.model_files import open_model

FORMATS = {
    "xgboost.json": ("xgboost early stopping", lambda model, path: model.save_model(path)),
    "xgboost.ubj": ("xgboost categories", lambda model, path: model.save_model(path)),
    "booster.ubj": ("xgboost booster", lambda model, path: model.save_model(path)),
    "lightgbm.txt": ("lightgbm categories", lambda model, path: model.booster_.save_model(path)),
    "catboost.cbm": ("catboost threshold", lambda model, path: model.save_model(path)),
    "catboost.json": ("catboost", lambda model, path: model.save_model(path, format="json")),
    "pipeline.skops": ("pipeline", skops.io.dump),
    "hgb.skops": ("hgb categories", skops.io.dump),
}


def saved(name, folder):
    kind, save = FORMATS[name]
    save(build(kind).model, str(folder / name))
    return build(kind), folder / name


@pytest.mark.parametrize("name", FORMATS)
def test_a_file_gives_the_answers_of_the_model_that_was_saved(name, tmp_path):
    (model, cases, features, labels), path = saved(name, tmp_path)
    path = path.rename(tmp_path / "model")
    frames = [Explainer(x, cases, features, desired=labels[1]).explain(cases[:15]).to_frame() for x in (model, path)]
    assert (
        frames[0]
        .drop(columns=["probability", "probability_before"])
        .equals(frames[1].drop(columns=["probability", "probability_before"]))
    )
    np.testing.assert_allclose(frames[0].probability, frames[1].probability, rtol=1e-12)


@pytest.mark.parametrize("name", FORMATS)
def test_a_file_cut_short_is_an_error_and_never_a_crash(name, tmp_path):
    _, path = saved(name, tmp_path)
    data = path.read_bytes()
    for size in [*np.linspace(0, len(data) - 3, 40).astype(int)]:
        path.write_bytes(data[:size])
        with pytest.raises(ModelError, match=name):
            open_model(path)


@pytest.mark.parametrize("suffix", ["json", "ubj"])
def test_multi_output_trees_of_another_layout_are_an_error_and_never_a_crash(suffix, tmp_path):
    model, path = build("xgboost vector leaves")[0], tmp_path / f"model.{suffix}"
    model.save_model(path)
    assert open_model(path).n_classes_ == 3
    data, old, new = path.read_bytes(), b"base_weights", b"leaf_weights"
    path.write_bytes(data.replace(new, b"some_weights") if new in data else data.replace(old, new))
    with pytest.raises(ModelError, match="multi-output trees need XGBoost"):
        open_model(path)


def test_a_lightgbm_file_that_went_through_windows(tmp_path):
    (model, cases, _, _), path = saved("lightgbm.txt", tmp_path)
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    np.testing.assert_array_equal(open_model(path).predict(cases), model.predict_proba(cases)[:, 1])


@pytest.mark.parametrize("compress", [None, 0, 3, "gzip", "bz2", "xz"])
def test_pickles_are_refused_whatever_they_are_called(compress, tmp_path):
    model, path = build("xgboost").model, tmp_path / "model.json"
    if compress is None:
        path.write_bytes(pickle.dumps(model))
    else:
        joblib.dump(model, path, compress=compress)
    with pytest.raises(ModelError, match=r"is a pickle or a joblib file.*save_model"):
        open_model(path)


def test_a_missing_library_is_named(tmp_path, monkeypatch):
    _, path = saved("catboost.cbm", tmp_path)
    monkeypatch.setitem(sys.modules, "catboost", None)
    with pytest.raises(ModelError, match="pip install catboost"):
        open_model(path)


def test_what_is_not_a_model_is_named(tmp_path, explainer_of):
    path = tmp_path / "model.json"
    with pytest.raises(ModelError, match="No such file"):
        open_model(path)
    explainer_of("xgboost")[0].save(path)
    with pytest.raises(ModelError, match="is a saved explainer"):
        open_model(path)


def mlflow_folder(folder, *files):
    (folder / "MLmodel").write_text("flavors: {}\n")
    for name in ("conda.yaml", "requirements.txt", *files):
        (folder / name).write_bytes(pickle.dumps(None))
    return folder


@pytest.mark.parametrize(
    ("name", "in_mlflow"),
    [
        ("xgboost.ubj", "model.ubj"),
        ("lightgbm.txt", "model.lgb"),
        ("catboost.cbm", "model.cb"),
        ("hgb.skops", "model.skops"),
    ],
)
def test_an_mlflow_folder_opens(name, in_mlflow, tmp_path):
    (model, cases, features, labels), path = saved(name, mlflow_folder(tmp_path))
    path.rename(tmp_path / in_mlflow)
    found, expected = (Explainer(x, cases, features, desired=labels[1]).explain(cases[:9]) for x in (tmp_path, model))
    assert found.to_frame()["advice"].equals(expected.to_frame()["advice"])


@pytest.mark.parametrize(("file", "message"), [("model.pkl", "is a pickle"), ("python_model.pkl", "pickle or Python")])
def test_an_mlflow_folder_with_a_pickle_is_refused(file, message, tmp_path):
    with pytest.raises(ModelError, match=message):
        open_model(mlflow_folder(tmp_path, file))


def test_skops_files_may_hold_only_trusted_types_and_sound_trees(tmp_path):
    path, tree = tmp_path / "model.skops", copy.deepcopy(build("tree").model)
    skops.io.dump(make_pipeline(FunctionTransformer(print), tree), path)
    with pytest.raises(ModelError, match=r"holds builtins\.print"):
        open_model(path)
    tree.tree_.children_left[0] = 10**6
    skops.io.dump(tree, path)
    with pytest.raises(ModelError, match="trees is damaged"):
        open_model(path)


@pytest.mark.parametrize(
    "make",
    [
        lambda: GridSearchCV(tree(), {"max_depth": [2, 4]}, cv=2),
        lambda: GridSearchCV(tree(), {"max_depth": [2, 4]}, cv=KFold(2), scoring="roc_auc"),
        lambda: TunedThresholdClassifierCV(hgb(), cv=2, thresholds=12),
        lambda: calibrated(tree(max_depth=4), cv=StratifiedKFold(2)),
    ],
)
def test_a_skops_file_may_say_how_its_model_was_tuned(make, tmp_path):
    model, cases, features, _ = kind(make)()
    skops.io.dump(model, path := tmp_path / "model.skops")
    found, expected = (Explainer(given, cases, features).explain(cases[:8]).to_frame() for given in (path, model))
    assert found.equals(expected)
    assert (found["proved"] & (found["status"] == "found")).any()


@pytest.mark.filterwarnings("error::monocf.MonocfWarning")
def test_a_skops_file_of_another_version_gets_a_warning(tmp_path, monkeypatch):
    skops.io.dump(build("hgb").model, tmp_path / "new.skops")
    open_model(tmp_path / "new.skops")
    with monkeypatch.context() as patch:
        patch.setattr("sklearn.base.__version__", "1.4.0")
        skops.io.dump(build("hgb").model, tmp_path / "old.skops")
    with pytest.warns(MonocfWarning, match=r"saved by scikit-learn 1\.4\.0"):
        open_model(tmp_path / "old.skops")
