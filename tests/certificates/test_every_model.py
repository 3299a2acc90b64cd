"""Every model of the conformance suite is certified and verified, and a graph is tied to the model's own scores.

Traced pipelines and released files are certified in their own tests, which have read them already.
"""

import json
from functools import cache

import numpy as np
import pandas as pd
import pmml
import pytest
from advice.test_slips import with_slips
from brute import accepts, passes, scores_of
from certificates.forging import assert_certified, can_be_proved, report, without_answer
from decision import test_several_models as several
from readers import test_cards as cards
from readers import test_pmml
from readers.test_conformance import some_rows
from sklearn.linear_model import LinearRegression
from zoo import DETECTORS, REGRESSORS, ZOO, build

from monocf import Explainer, Feature, MonocfError, fit
from monocf.certificates.checker import Model, Rejected

pytestmark = pytest.mark.filterwarnings("ignore::monocf.MonocfWarning")


@pytest.mark.parametrize("name", ZOO)
def test_a_classifier_is_certified(name, tmp_path):
    model, cases, features, labels = build(name)
    desired = labels[-1] if labels[0] in (0, False) else "refer" if "refer" in labels else "grant"
    cutoff = None if len(name) % 2 else 0.55
    probability, accepted = accepts(model, cases, desired, cutoff)
    recorded = cases.assign(probability=probability, predicted=accepted.astype(int))[:50]
    explainer = Explainer(model, cases, features, desired=desired, cutoff=cutoff)
    assert_certified(explainer, some_rows(cases, ~accepted), recorded, tmp_path)


@pytest.mark.parametrize("name", REGRESSORS)
def test_a_regressor_is_certified(name, tmp_path):
    model, cases, features, _ = build(name)
    cases = cases.abs() if "logarithm" in name else cases
    scores = scores_of(model, cases)
    low, high = np.quantile(scores, [0.45, 0.8]) * 1.0001
    options = [{"at_least": high}, {"at_most": low}, {"at_least": low, "at_most": high}][len(name) % 3]
    features = features | {"income": Feature("any", step=1), "debt ratio": Feature("any", step=0.1)}
    rows = some_rows(cases, ~passes(model, cases, 1, None, **options))
    assert_certified(Explainer(model, cases, features, **options), rows, cases.assign(score=scores)[:50], tmp_path)


@pytest.mark.parametrize("name", DETECTORS)
def test_a_model_with_an_outlier_detector_is_certified(name, tmp_path):
    detector, cases, features, _ = build(name)
    model = build("pipeline" if "town" in cases else "xgboost").model
    probability, accepted = accepts(model, cases, model.classes_[1], 0.41)
    recorded = cases.assign(probability=probability, **{"also[0].predicted": (detector.predict(cases) == 1) * 1})
    explainer = Explainer(model, cases, features, desired=model.classes_[1], cutoff=0.41, also=[detector])
    assert_certified(explainer, some_rows(cases, ~accepted), recorded[:50], tmp_path)


@pytest.mark.parametrize("name", several.DECISIONS)
def test_requirements_on_outputs_and_cutoffs_that_move_are_certified(name, tmp_path):
    model, rows = several.SMOOTH if len(name) % 2 else several.REPAY, several.ROWS
    options = {"cutoff": 0.6} | several.DECISIONS[name][0]
    features = several.FEATURES if options.get("scores", {}).keys() - {"loss"} else several.WITHOUT_DEVICES
    explainer = Explainer(model, several.LOANS, features, **options)
    assert_certified(explainer, rows, rows.assign(probability=several.chance(model, rows)), tmp_path)


@pytest.mark.parametrize("name", several.MIXTURES)
def test_folds_and_stacks_are_certified(name, tmp_path):
    (model, score), rows = several.MIXTURES[name](), several.ROWS
    explainer = Explainer(model, several.LOANS, several.FEATURES, cutoff=0.7, **several.DECISIONS["fraud"][0])
    recorded = rows.assign(probability=score(rows), fraud=several.chance(several.CHEAT, rows))
    assert_certified(explainer, rows, recorded, tmp_path)


@pytest.mark.parametrize("seed", range(8))
def test_slips_are_certified_and_no_answer_that_fails_one_is(seed, tmp_path):
    model, cases, rows, features, options = with_slips(seed)
    cap, options = (
        options["max_changes"],
        {x: y for x, y in options.items() if x not in ("k", "max_changes", "distinct")},
    )
    made = Explainer(model, cases, features, **options).certify(rows, cap)
    made.save_model(tmp_path / "model")
    certificates = {at: json.loads(x.text) for at, x in enumerate(made) if x.status != "already"}
    held, printed = report(tmp_path, tmp_path / "model", *certificates.values())
    assert held, printed
    checked = Model((tmp_path / "model").read_bytes())
    plain = Explainer(model, cases, features, **options | {"slips": {}}).explain(rows, 1, cap)
    for at, certificate in certificates.items():
        assert "answer" not in certificate or not can_be_proved(without_answer(certificate), checked)
        for best in (x for x in plain[at].counterfactuals if x.cost < certificate.get("answer", {}).get("cost", 1e9)):
            assert not can_be_proved(certificate | {"answer": {"changes": best.changes, "cost": best.cost}}, checked)


@pytest.mark.parametrize("name", cards.SCORES)
def test_an_exported_card_is_certified(name, tmp_path):
    """A threshold of whole points, so that answers meet it exactly."""
    features = dict.fromkeys(cards.CASES, "any") | (cards.CODES if "optbinning" in name else {})
    explainer = Explainer(cards.CARDS / name, cards.CASES, features, at_least=round(cards.SCORES[name].quantile(0.7)))
    assert_certified(explainer, cards.CASES[:12], cards.CASES.assign(score=cards.SCORES[name]), tmp_path)


EQUATIONS = [pmml.model("RegressionModel", pmml.equation(1, **x)) for x in (test_pmml.FIRST, test_pmml.SECOND)]
PMML = {
    "scorecard": test_pmml.card(45, useReasonCodes="false"),
    "trees": pmml.model("MiningModel", pmml.segments("sum", test_pmml.members(3))),
    "segments": pmml.model("MiningModel", pmml.segments("selectFirst", EQUATIONS, test_pmml.WHERE)),
}


@pytest.mark.parametrize("name", PMML)
def test_a_pmml_file_is_certified(name, tmp_path):
    (file := tmp_path / "model.pmml").write_text(pmml.document(PMML[name], 0), encoding="utf-8")
    cases = test_pmml.CASES.assign(score=pmml.Engine(file).predict(test_pmml.CASES))
    explainer = Explainer(file, test_pmml.CASES, test_pmml.FEATURES, at_least=cases.score.quantile(0.7) - 1e-6)
    assert_certified(explainer, test_pmml.CASES[cases.score.notna()][:12], cases, tmp_path)


def test_a_blank_that_fit_never_met_must_be_filled_though_the_trees_would_pass_it(tmp_path):
    cases = pd.DataFrame(np.random.default_rng(0).integers(0, 15, (200, 2)), columns=["income", "debt"])
    features = {"income": Feature("up", supply=0.3), "debt": "down"}
    explainer = fit(cases.assign(good=cases.income > cases.debt), "good", True, features, folds=0)
    rows = pd.DataFrame({"income": np.nan, "debt": [0, 7, 14]})
    assert explainer.model.predict(rows)[0]
    assert_certified(explainer, rows, rows, tmp_path)


def test_a_score_cannot_take_the_name_of_the_models_verdict():
    options = {"scores": {"predicted": several.CHEAT}, "require": {"Fraud": "predicted < 0.3"}}
    with pytest.raises(MonocfError, match="Rename it"):
        Explainer(several.REPAY, several.LOANS, several.FEATURES, **options).certify(several.ROWS)


def test_a_row_that_was_proved_by_trying_points_is_told_why_it_has_no_certificate(tmp_path):
    _, cases, features, _ = build("logistic")
    explainer = Explainer(lambda frame: frame.income > 9, cases, features)
    rows = cases[cases.income < 9][:2]
    assert all(explanation.proved for explanation in explainer.explain(rows, k=1))
    certificates = explainer.certify(rows)
    assert all(x.text is None and "proved by trying points" in x.message for x in certificates)
    with pytest.raises(MonocfError, match="not read exactly"):
        certificates.save_model(tmp_path / "model")


def test_labels_that_a_plain_points_table_would_confuse_are_certified_through_a_graph(tmp_path):
    (card := tmp_path / "card.csv").write_text('feature,bin,points\njob,"""Other""",0\njob,nurse,9\njob,other,4\n')
    cases = pd.DataFrame({"job": ["Other", "nurse", "clerk"]})
    explainer = Explainer(card, cases, {"job": Feature("any", values=["clerk"])}, at_least=3)
    assert_certified(explainer, cases, cases.assign(score=[0, 9, 4]), tmp_path)


@cache
def one_certificate(cutoff):
    """Of a graph, with a table of the outputs that the model itself gives."""
    model, cases, features, _ = build("logistic pipeline")
    probability, accepted = accepts(model, cases, "grant", cutoff)
    certificates = Explainer(model, cases, features, desired="grant", cutoff=cutoff).certify(cases[~accepted][:1])
    return certificates, cases.assign(probability=probability.round(6), predicted=accepted)[:30]


@pytest.mark.parametrize(
    ("edit", "said"),
    [
        (lambda text: text, "agrees with all 30 rows"),
        (lambda text: "\ufeff" + text.replace("\n", "\r\n") + "\r\n", "agrees with all 30 rows"),
        (lambda text: text.replace("predicted", "verdict"), "NOT COMPARED: the graph's 'predicted'"),
        (lambda text: text.replace("Oslo", "Riga"), "DIFFERENT: the graph's 'probability'"),
        (lambda text: text.replace("Oslo", "Olso"), "has 'Olso' for 'town'"),
        (lambda text: text.replace(",", ";").replace(".", ","), "agrees with all 30 rows"),
        (lambda text: "\n" + text.replace(",,", ",NA,").replace(",", "\t"), "agrees with all 30 rows"),
        (lambda text: "Scores for May\n" + text, "does not name each of"),
        (lambda text: text.replace("probability,predicted", "p,y"), "no column of recorded outputs"),
        (lambda text: text.partition("\n")[0], "no rows"),
        (lambda text: text + "1,2\n", "line 32 has 2 cells"),
    ],
)
def test_verify_says_how_far_a_graph_was_compared_with_recorded_scores(edit, said, tmp_path):
    certificates, recorded = one_certificate(None)
    certificates.save_model(tmp_path / "model")
    (tmp_path / "scores.csv").write_bytes(edit(recorded.to_csv(index=False)).encode())
    try:
        held, printed = report(
            tmp_path, tmp_path / "model", certificates[0].text.encode(), scores=tmp_path / "scores.csv"
        )
    except Rejected as reason:
        held, printed = False, str(reason)
    assert said in printed
    assert held == said.startswith(("agrees", "NOT COMPARED"))


def test_the_last_line_says_whether_a_graph_is_tied_and_a_vague_one_is_not(tmp_path):
    certificates, recorded = one_certificate(0.5)
    certificates.save_model(file := tmp_path / "model")
    recorded.to_csv(scores := tmp_path / "scores.csv")

    def last_line(**options):
        return report(tmp_path, file, certificates[0].text.encode(), **options)[1].splitlines()[-1]

    assert last_line() == "1 of 1 verified, against a graph that is NOT TIED TO PRODUCTION."
    assert last_line(scores=scores).endswith("against a graph that agrees with the recorded scores of 30 rows.")
    graph = json.loads(file.read_text())
    graph["nodes"].append(["tolerance", [graph["outputs"]["probability"]], 0.001])
    file.write_text(json.dumps(graph | {"outputs": {"probability": len(graph["nodes"]) - 1}}))
    assert last_line(scores=scores).endswith("is NOT TIED TO PRODUCTION in ['probability'].")
    file.write_text(json.dumps(graph | {"nodes": [*graph["nodes"], ["constant", [], np.nan]]}))
    with pytest.raises(Rejected, match="Cannot check against"):
        last_line()


def test_an_input_that_is_called_score_is_not_taken_for_the_recorded_one(tmp_path):
    cases = pd.DataFrame({"score": np.arange(20.0)})
    model = LinearRegression().fit(cases, cases.score * 2)
    explainer = Explainer(model, cases, {"score": "up"}, at_least=15)
    assert_certified(explainer, cases[:3], cases.assign(**{"recorded score": model.predict(cases)}), tmp_path)
