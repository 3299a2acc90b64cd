import pickle

import numpy as np
import pandas as pd
import pytest
import tomlkit
from stumps import model_of, whole_numbers

import monocf
from monocf import Explainer, Feature
from monocf.cli.jobs.spec import read_spec
from monocf.explainer.core import problem_of
from monocf.results.sentences import show
from monocf.surface import decision_surface

SPEC = """
target = "good"
desired = 1
ignore = ["sex"]
folds = 0
[features]
status = { change = "any", names = { A11 = "overdrawn", A12 = "in credit", A13 = "not in the table" } }
grade = { change = "up", levels = [1, 2], names = { 1 = "bronze", 2 = "silver" } }
late = { change = "never", missing = [-7, -8], label = "the gap", unit = "months", names = { -7 = "exempt" } }
sex = { change = "never", names = { 1 = "men", 2 = "women" } }
"""


@pytest.fixture(scope="module")
def coded(tmp_path_factory):
    random, folder = np.random.default_rng(0), tmp_path_factory.mktemp("names")
    choices = {"status": ["A11", "A12"], "grade": [1, 2], "late": [-8, -7, 1, 5, 9, 30], "sex": [1, 2]}
    table = pd.DataFrame({name: random.choice(cells, 800) for name, cells in choices.items()})
    table["good"] = ((table.status == "A12") & (table.grade == 2) & (table.late > 0)).astype(int)
    (folder / "spec.toml").write_text(SPEC)
    fitted = monocf.fit(table, **read_spec(folder / "spec.toml"))
    fitted.save(folder / "m.mcf")
    return fitted, monocf.load(folder / "m.mcf"), table


def test_names_reach_advice_and_survive_saving(coded):
    fitted, loaded, _ = coded
    assert loaded.features == fitted.features
    assert loaded.features["late"].names == {-7: "exempt"}
    for explainer in (fitted, loaded, pickle.loads(pickle.dumps(fitted))):
        (answer,) = explainer.explain_one({"status": "A11", "grade": 1, "late": 5}).counterfactuals
        assert answer.advice == "Change status from overdrawn to 'in credit' and change grade from bronze to silver"
        assert answer.changes == {"status": "A12", "grade": 2}


def test_a_missing_code_is_never_an_amount(coded):
    rows = pd.DataFrame({"status": "A12", "grade": 2, "late": [-7, -8]})
    facts = ["the gap is exempt", "the gap has no amount on record (code -8)"]
    reasons = ["The gap (exempt)", "Having no amount on record for the gap"]
    for fact, reason, diagnosis, row in zip(
        facts, reasons, coded[1].diagnose(rows), coded[1].reasons(rows), strict=True
    ):
        assert fact in " ".join(diagnosis.summary)
        assert row.reasons[0].text == f"{reason} lowered the score."


def test_names_reach_plots_and_audits(coded):
    _, explainer, table = coded
    surface = decision_surface(problem_of(explainer), {"status": "A11", "grade": 1, "late": 5}, ["status", "grade"])
    assert [axis.levels for axis in surface.axes] == [("overdrawn", "in credit"), ("bronze", "silver")]
    audit = explainer.audit(table[:100], by="sex")
    figures = audit.to_dict()
    assert {x["group"]: x["rows"] for x in figures["by"][0]["groups"]} == {
        "men": (table.sex[:100] == 1).sum(),
        "women": (table.sex[:100] == 2).sum(),
    }
    assert "overdrawn" in audit.to_html()
    assert Feature(**tomlkit.loads(tomlkit.dumps(figures["spec"]["features"]["late"])).unwrap()).names == {-7: "exempt"}


def test_mistaken_names_are_refused(coded):
    row = {"status": "A11", "grade": 1, "late": 5}
    with pytest.raises(monocf.MonocfError, match=r"'A111', which is not a category\. Did you mean 'A11'"):
        coded[0].explain_one(row, features={"status": {"names": {"A111": "overdrawn"}}})
    with pytest.raises(monocf.MonocfError, match="late holds numbers, but names has the key 'seven'"):
        coded[0].explain_one(row, features={"late": {"names": {"seven": "exempt"}}})
    for names in (["a"], {"a": 1}, {"a": " "}):
        with pytest.raises(monocf.MonocfError, match="Expected words for each category"):
            Feature("any", names=names)


def test_keys_are_the_same_as_text_or_numbers():
    typed, text = (dict.fromkeys(keys, "x") for keys in ((np.int64(-7), 0.5, "007"), ("-7", "0.5", "007")))
    assert len({Feature("any", names=typed), Feature("any", names=text)}) == 1
    assert list(Feature("any", names=text).names) == [-7, 0.5, "007"]


@pytest.mark.parametrize(
    ("unit", "one"),
    [
        ("months", "month"),
        ("Years", "Year"),
        ("inquiries", "inquiry"),
        ("credit cards", "credit card"),
        ("hours a week", "hour a week"),
        ("inches", "inch"),
        ("bps", "bps"),
        ("gross", "gross"),
    ],
)
def test_one_of_a_unit_is_singular(unit, one):
    assert (show(1, unit), show(2, unit)) == (f"1 {one}", f"2 {unit}")


def test_a_good_category_is_not_blamed_without_a_word():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"late": random.choice(["No", "Yes"], 2000), "region": random.choice(list("abcd"), 2000)})
    table["income"] = random.integers(0, 100, 2000)
    table["good"] = ((table.late == "No") != (table.region == "d")) & (table.income > 50)
    explainer = monocf.fit(table, target="good", desired=True, features={"income": "up"}, folds=0)
    good, bad = explainer.diagnose(pd.DataFrame({"late": ["No", "Yes"], "region": ["d", "a"], "income": 10}))
    assert good.blockers["late"] == "No"
    assert any("not monotone" in sentence and "late" in sentence for sentence in good.summary)
    assert bad.blockers["late"] == "Yes"
    assert not any("not monotone" in sentence and "late" in sentence for sentence in bad.summary)


@pytest.mark.parametrize(("limit", "advice"), [(1, "to 0"), (2, "to at most 1")])
def test_nothing_lies_below_zero(limit, advice):
    explainer = Explainer(model_of(["late"], ("late", limit, 2, -2)), whole_numbers("late") // 2, {"late": "down"})
    (answer,) = explainer.explain_one({"late": 5}).counterfactuals
    assert (answer.advice, answer.holds_beyond) == (f"Lower late from 5 {advice}", True)


def test_an_empty_column_has_no_range_to_quote():
    cases = whole_numbers("a").assign(b=np.nan)
    with pytest.raises(monocf.MonocfError, match="b has no amounts in the case base"):
        Explainer(model_of(["a", "b"], ("a", 50, -2, 2)), cases, {"b": Feature("up", min=20)})


@pytest.mark.parametrize(
    ("trees", "better", "caveat"),
    [
        ([("late", 1, -9, ("late", 50, 0, -9))], None, "not monotone in late, so even a good value"),
        ([("late", 1, -9, 0)], "less", "not monotone in late as declared: it takes a higher value to be better"),
        (
            [("late", 1, 4, -5, True), ("late", 1, -13, -5)],
            "less",
            "not monotone in late: no amount does better, but a missing",
        ),
        ([("late", 1, -9, 0)], "more", None),
    ],
)
def test_a_good_value_is_not_blamed_without_a_word(trees, better, caveat):
    cases = whole_numbers("income", "late").astype(float)
    cases.loc[:9, "late"] = np.nan
    model = model_of(["income", "late"], ("income", 50, -2, 2), *trees)
    explainer = Explainer(model, cases, {"income": "up", "late": Feature("never", better=better)})
    summary = " ".join(explainer.diagnose(pd.DataFrame({"income": [10], "late": [0]}))[0].summary)
    assert "because late is 0." in summary
    assert caveat in summary if caveat else "monotone" not in summary
