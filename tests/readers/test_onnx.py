"""ONNX files, against brute force through onnxruntime itself."""

import pickle
import sys

import numpy as np
import pandas as pd
import pmml
import pytest
from brute import assert_exact
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingClassifier, GradientBoostingRegressor, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import monocf
from monocf import Explainer, Feature, ModelError

onnx, runtime, skl2onnx = map(pytest.importorskip, ("onnx", "onnxruntime", "skl2onnx"))
pytestmark = pytest.mark.filterwarnings("ignore::monocf.MonocfWarning", "ignore:::sklearn", "ignore:::skl2onnx")

CASES = pmml.people(blanks=0).astype({"debt": int})
NUMBERS = CASES[["income", "debt"]]
AMOUNT = CASES["income"] - CASES["debt"] + 2 * (CASES["job"] == "nurse") + np.random.default_rng(0).normal(size=150)
FEATURES = {"income": Feature("up", step=0.5), "debt": "down"}


class Scores(str):
    """A file's path, which runs it."""

    def run(self, rows):
        session = runtime.InferenceSession(self)
        if len(inputs := session.get_inputs()) == 1:
            return session.run(None, {inputs[0].name: rows.to_numpy(np.float32)})
        types = {"income": np.float32, "debt": np.int64, "job": object}
        return session.run(None, {name: rows[[name]].to_numpy(kind) for name, kind in types.items()})

    def predict(self, rows):
        return self.run(rows)[0]


class Classes(Scores):
    def predict_proba(self, rows):
        return pd.DataFrame(self.run(rows)[1]).to_numpy()


def exported(model, cases, outcomes, path, **options):
    sample = cases[:1].astype({"income": np.float32}) if "job" in cases else cases[:1].to_numpy(np.float32)
    model.fit(cases if "job" in cases else cases.to_numpy(), outcomes)
    path.write_bytes(skl2onnx.to_onnx(model, sample, options=options or None).SerializeToString())
    file = (Classes if hasattr(model, "classes_") else Scores)(path)
    file.classes_ = getattr(model, "classes_", None)
    return file


@pytest.mark.parametrize("zipmap", [True, False])
@pytest.mark.parametrize(
    ("model", "outcomes", "options"),
    [
        (GradientBoostingClassifier(n_estimators=9), (AMOUNT > 4) * 1, {}),
        (
            MLPClassifier((4,), max_iter=300, random_state=0),
            np.where(AMOUNT > 4, "grant", "refuse"),
            {"desired": "grant"},
        ),
        (RandomForestClassifier(7, random_state=0), np.digitize(AMOUNT, [1, 5]) * 10, {"desired": 20, "cutoff": 0.6}),
    ],
    ids=["boosted", "network", "three classes"],
)
def test_a_classifier_of_one_matrix(model, outcomes, options, zipmap, tmp_path):
    path = exported(model, NUMBERS, outcomes, tmp_path / "model", zipmap=zipmap)
    assert "found" in {x.status for x in assert_exact(path, NUMBERS, NUMBERS[:6], FEATURES, **options)}


def test_a_regressor(tmp_path):
    path = exported(GradientBoostingRegressor(n_estimators=20), NUMBERS, AMOUNT, tmp_path / "model.onnx")
    assert "found" in {x.status for x in assert_exact(path, NUMBERS, NUMBERS[:6], FEATURES, at_least=5)}


def test_named_inputs_are_matched_by_name_and_survive_saving(tmp_path):
    steps = make_column_transformer((OneHotEncoder(), ["job"]), remainder="passthrough")
    path = exported(make_pipeline(steps, LogisticRegression()), CASES, (AMOUNT > 4) * 1, tmp_path / "model.onnx")
    features, cases = FEATURES | {"job": "any"}, CASES[["job", "debt", "income"]]
    assert_exact(path, cases, cases[:6], features)
    explainer = Explainer(path, cases, features, also=[path])
    explainer.save(tmp_path / "model.mcf")
    (tmp_path / "model.onnx").unlink()
    rows = pd.concat([cases[:6], cases[:1].assign(job=None), cases[:1].assign(debt=0.5)], ignore_index=True)
    expected = explainer.explain(rows)
    assert [x.status for x in expected][-2:] == ["unreadable"] * 2
    for other in (monocf.load(tmp_path / "model.mcf"), pickle.loads(pickle.dumps(explainer))):
        pd.testing.assert_frame_equal(other.explain(rows).to_frame(), expected.to_frame())


def test_onnx_and_pmml_files_serve_in_scores(tmp_path):
    steps = make_column_transformer((OneHotEncoder(), ["job"]), remainder="passthrough")
    fraud = exported(make_pipeline(steps, LogisticRegression()), CASES, (AMOUNT < 4) * 1, tmp_path / "fraud.onnx")
    tables = pmml.equation(-3, 1, income=0.5), pmml.equation(0, 0)
    body = pmml.model("RegressionModel", *tables, classes=2, inputs=["income"], normalizationMethod="logit")
    (tmp_path / "risk.pmml").write_text(pmml.document(body, 2))
    scores = {"fraud": fraud, "default": (tmp_path / "risk.pmml", 0)}
    require = {"Fraud": "fraud < 0.1", "Default": "default < 0.2"}
    Explainer(tmp_path / "risk.pmml", CASES, FEATURES, scores=scores, require=require).save(tmp_path / "all.mcf")
    found = monocf.load(tmp_path / "all.mcf").explain(CASES[:40], k=1)
    expected = (fraud.predict_proba(CASES)[:, 1] < 0.1) & (0.5 * CASES["income"] - 3 > np.log(4))
    assert [x.status for x in found] == np.where(expected[:40], "already", "found").tolist()
    assert all(x.proved for x in found)


def network(path, last="Sigmoid", batch=None):
    make, kind = onnx.helper, onnx.TensorProto.FLOAT
    weights = onnx.numpy_helper.from_array(np.array([[0.4], [-0.9]], dtype=np.float32), "w")
    nodes = [make.make_node("MatMul", ["x", "w"], ["z"]), make.make_node(last, ["z"], ["y"])]
    x, y = (make.make_tensor_value_info(name, kind, [batch, width]) for name, width in (("x", 2), ("y", 1)))
    model = make.make_model(make.make_graph(nodes, "g", [x], [y], [weights]), opset_imports=[make.make_opsetid("", 17)])
    model.ir_version = 9
    path.write_bytes(model.SerializeToString())
    return model


@pytest.mark.parametrize("batch", [None, 1])
def test_one_sigmoid_is_the_probability_of_1(batch, tmp_path):
    network(tmp_path / "model.onnx", batch=batch)
    found = Explainer(tmp_path / "model.onnx", NUMBERS, FEATURES).explain(NUMBERS[:9])
    expected = 1 / (1 + np.exp(-NUMBERS[:9] @ [0.4, -0.9]))
    assert [x.probability for x in found] == pytest.approx(expected.tolist(), abs=1e-6)


def test_a_bad_file_names_its_cause(tmp_path, monkeypatch):
    def refused(message):
        with pytest.raises(ModelError, match=message):
            Explainer(path, NUMBERS, FEATURES)

    model = network(path := tmp_path / "model.onnx", last="Identity")
    refused("gives a number, and no probabilities")
    path.write_bytes(path.read_bytes()[:40])
    refused("damaged")
    onnx.save_model(model, path, save_as_external_data=True, size_threshold=0, location="weights")
    refused("weights in other files")
    network(path, last="Surprise")
    refused("cannot run the file.*Surprise")
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    refused(r"monocf\[onnx\]")
