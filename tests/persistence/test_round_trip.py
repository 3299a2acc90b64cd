import copy
import pickle
import sys
import zipfile

import numpy as np
import pandas as pd
import processes
import pytest
from persistence.cross_version import answers, assert_same, records
from scipy.special import expit
from sklearn.impute import KNNImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from zoo import build, features_of, forest, table, xgb

import monocf
from monocf import Explainer, Feature, ModelError, MonocfWarning, SettingError
from monocf.explainer.core import problem_of
from monocf.persistence.archive import model_hash

pytestmark = pytest.mark.filterwarnings("error::monocf.MonocfWarning")

# test_conformance.py saves and loads the whole zoo.
KINDS = [
    "xgboost missing code",
    "xgboost early stopping",
    "xgboost booster",
    "lightgbm",
    "lightgbm booster",
    "catboost threshold",
    "catboost categories",
    "hgb categories",
    "forest pure leaves",
    "gb multiclass",
    "pipeline logarithms",
    "isotonic frozen",
    "tuned threshold",
]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.mcf"


@pytest.mark.parametrize("kind", KINDS)
def test_a_model_comes_back_and_its_stored_trees_can_stand_in(kind, explainer_of, path, spoil_the_library_file):
    explainer, rows = explainer_of(kind)
    expected = answers(explainer, rows)
    assert any(status == "found" for status, _, _ in expected["answers"])
    explainer.save(path)
    loaded = monocf.load(path)
    assert type(loaded.model) is type(explainer.model)
    assert answers(loaded, rows) == expected

    spoil_the_library_file(path)
    with pytest.warns(MonocfWarning, match="cannot be restored.*Going on with its stored graph"):
        stored = monocf.load(path)
    assert_same(stored, expected)
    directions = [[x.direction for x in either.monotonicity().values()] for either in (stored, explainer)]
    assert directions[0] == directions[1]


def test_everything_that_fit_knows_comes_back(path):
    cases, outcomes = table(town="str")
    cases = cases.assign(who=[f"{at:03}" for at in range(len(cases))], flag_a=outcomes * 0, flag_b=outcomes * 0 + 1)
    cases.loc[::3, ["flag_a", "flag_b"]] = 1, 0
    features = features_of(cases) | {
        "late": Feature("down", missing=[-2], max_move="50%", label="Late payments", unit="×"),  # noqa: RUF001
        "town": Feature("any", levels=["Riga", "Oslo", "Graz", "Bern"], better="none"),
    }
    links = {"derived": {"load": "income * late"}, "rules": ["income < 13"], "one_hot": {"flag": ["flag_a", "flag_b"]}}
    options = {"cutoff": 0.6, "margin": 0.02, "id": "who", "folds": 2, "companions": 1, "params": {"n_estimators": 9}}
    frame = cases.assign(y=np.where(outcomes, "Y", "N"))
    explainer = monocf.fit(frame, "y", "Y", features, reason_groups={"Money": ["income", "load"]}, **links, **options)
    explainer.save(path)
    loaded = monocf.load(path)
    assert (problem_of(loaded).settings, loaded.report, repr(loaded)) == (
        problem_of(explainer).settings,
        explainer.report,
        repr(explainer),
    )
    np.testing.assert_array_equal(problem_of(loaded).decision.cases, problem_of(explainer).decision.cases)
    pd.testing.assert_frame_equal(loaded.explain(cases[:30]).to_frame(), explainer.explain(cases[:30]).to_frame())
    np.testing.assert_array_equal(loaded.model.predict(cases), explainer.model.predict(cases))


def test_arrays_keep_their_column_names(path):
    cases, outcomes = table(gaps=False)
    array = cases.to_numpy()
    explainer = Explainer(forest().fit(array, outcomes), array, features_of(cases), columns=list(cases))
    explainer.save(path)
    assert monocf.load(path).explain(array[:9]).to_frame().equals(explainer.explain(array[:9]).to_frame())


@pytest.mark.parametrize("kind", ["xgboost", "lightgbm", "catboost", "pipeline"])
def test_the_same_explainer_gives_the_same_bytes(kind, explainer_of, path):
    explainer, _ = explainer_of(kind)
    explainer.save(path)
    first = path.read_bytes()
    explainer.save(path)
    assert path.read_bytes() == first


def test_the_hash_follows_the_model_and_not_the_settings(explainer_of, path):
    explainer, _ = explainer_of("xgboost")
    explainer.save(path)
    same = [monocf.load(path), pickle.loads(pickle.dumps(monocf.load(path))), explainer_of("xgboost", cutoff=0.7)[0]]
    assert {model_hash(problem_of(other)) for other in same} == {model_hash(problem_of(explainer))}
    others = [explainer_of("xgboost deep")[0], explainer_of("xgboost", also=[build("xgboost deep").model])[0]]
    assert len({model_hash(problem_of(other)) for other in [explainer, *others]}) == 3


def test_without_its_library_a_file_opens_and_can_be_saved_again(explainer_of, path, monkeypatch):
    explainer, rows = explainer_of("lightgbm", cutoff=0.6)
    expected = answers(explainer, rows)
    explainer.save(path)
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "lightgbm", None)
        with pytest.warns(MonocfWarning, match="pip install lightgbm"):
            stored = monocf.load(path)
        assert_same(pickle.loads(pickle.dumps(stored)), expected)
        stored.save(path.with_name("again.mcf"))
    assert path.with_name("again.mcf").read_bytes() == path.read_bytes()
    with pytest.raises(ModelError, match="only the columns and class"):
        Explainer(stored.model, build("lightgbm").cases, desired="grant")


def test_a_model_that_predicts_differently_gives_way_to_the_stored_trees(explainer_of, path, rewrite):
    explainer, rows = explainer_of("xgboost")
    explainer.save(path)
    other = bytes(build("xgboost deep").model.get_booster().save_raw("ubj"))
    rewrite(path, lambda entries: entries.update({"models/0/model.ubj": other}))
    with pytest.warns(MonocfWarning, match="predicts differently"):
        assert_same(monocf.load(path), answers(explainer, rows))


class Scorecard:
    def __init__(self, base=0.0):
        self.base = base

    def predict_proba(self, frame):
        probability = expit(self.base + frame["income"] / 5 - 3 * frame["debt ratio"])
        return np.column_stack([1 - probability, probability])


def test_a_model_with_no_safe_format_is_left_out_and_taken_back(path):
    cases, outcomes = table(gaps=False)
    with pytest.warns(MonocfWarning, match="cannot be read exactly"):
        explainer = Explainer(Scorecard(), cases, features_of(cases), also=[xgb().fit(cases, outcomes), Scorecard(0.1)])
    with pytest.warns(MonocfWarning, match="left out.*no file format for a Scorecard but pickle") as caught:
        explainer.save(path)
    assert len(caught) == 2
    for given, fault, message in [
        ({}, ModelError, r"model=\.\.\."),
        ({"model": Scorecard()}, ModelError, r"also\[1\] was left out"),
        ({"model": Scorecard(), "also": [Scorecard(0.1)]}, SettingError, "list of 2"),
        ({"model": Scorecard(0.01)}, ModelError, "predicts differently"),
        ({"model": build("forest multiclass").model}, ModelError, "its classes are"),
        ({"model": object()}, ModelError, "predict_proba"),
    ]:
        with pytest.raises(fault, match=message):
            monocf.load(path, **given)
    loaded = monocf.load(path, model=Scorecard(), also=[None, Scorecard(0.1)])
    assert_same(loaded, answers(explainer, records(cases, 5)))


@pytest.mark.parametrize(("function", "is_kept"), [(np.tanh, True), (lambda x: x * 2, False)])
def test_a_function_transformer_may_hold_only_a_ufunc(function, is_kept, path):
    cases, outcomes = table(gaps=False)
    model = make_pipeline(FunctionTransformer(function), KNNImputer(), LogisticRegression()).fit(cases, outcomes)
    with pytest.warns(MonocfWarning, match="cannot be read exactly"):
        explainer = Explainer(model, cases, features_of(cases))
    if is_kept:
        explainer.save(path)
        np.testing.assert_array_equal(monocf.load(path).model.predict_proba(cases), model.predict_proba(cases))
        return
    with pytest.warns(MonocfWarning, match="not a NumPy ufunc"):
        explainer.save(path)
    assert not any(name.endswith(".skops") for name in zipfile.ZipFile(path).namelist())


def test_a_subclass_is_left_out_but_its_trees_are_not(path):
    model, cases, features, _ = build("forest")
    model = copy.copy(model)
    model.__class__ = type("OurForest", (type(model),), {"__module__": "bank"})
    explainer = Explainer(model, cases, features)
    with pytest.warns(MonocfWarning, match="will use its stored graph"):
        explainer.save(path)
    with pytest.warns(MonocfWarning, match="was left out"):
        assert_same(monocf.load(path), answers(explainer, records(cases)))
    assert monocf.load(path, model=model).model is model


def test_saving_leaves_the_users_model_as_it_was(explainer_of, path):
    explainer, _ = explainer_of("search")
    before = pickle.dumps(explainer.model)
    explainer.save(path)
    assert pickle.dumps(explainer.model) == before
    assert type(monocf.load(path).model) is type(explainer.model.best_estimator_)


def test_loading_xgboost_needs_no_other_library_and_no_pickle(explainer_of, path):
    explainer_of("xgboost")[0].save(path)
    script = (
        "import sys, monocf, monocf.persistence.archive, xgboost\n"
        "sys.addaudithook(lambda event, _: event == 'pickle.find_class' and sys.exit(3))\n"
        "monocf.load(sys.argv[1])\n"
        "assert not {'skops', 'lightgbm', 'catboost', 'matplotlib'} & sys.modules.keys()"
    )
    processes.run(path.parent, script, path)
