"""Scorecards as tools export them and as people type them. `cards/export.py` wrote the exports and their scores."""

import csv
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

import monocf
from monocf import Explainer, Feature, ModelError

pytestmark = pytest.mark.filterwarnings("ignore::monocf.MonocfWarning")
CARDS = Path(__file__).parent / "cards"
CASES = pd.read_csv(CARDS / "cases.csv").drop(columns="bad")
SCORES = pd.read_csv(CARDS / "scores.csv")
CODES = {"income": "up", "late": Feature("never", missing=[-9])}


def scores(card, cases=CASES, features=None):
    explainer = Explainer(card, cases, {cases.columns[0]: "any"} | (features or {}), at_least=-1e9)
    return [x.score for x in explainer.explain(cases)]


def as_workbook(rows, path):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(path.with_suffix(".xlsx"))
    return path.with_suffix(".xlsx")


def as_german_csv(rows, path):
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        spelt = [[f"{x:.15g}".replace(".", ",") if isinstance(x, float) else x for x in row] for row in rows]
        csv.writer(file, delimiter=";").writerows(spelt)
    return path


@pytest.mark.parametrize("name", SCORES)
def test_an_export_scores_every_case_as_its_library_does(name, tmp_path):
    features = CODES if "optbinning" in name else {"income": "up"}
    Explainer(CARDS / name, CASES, features, at_least=-1e9).save(tmp_path / "card.mcf")
    for model in (None, CARDS / name):
        found = monocf.load(tmp_path / "card.mcf", model=model).explain(CASES)
        assert [x.score for x in found] == pytest.approx(SCORES[name].tolist(), abs=1e-5)


@pytest.mark.parametrize("save", [as_workbook, as_german_csv])
@pytest.mark.parametrize("name", [name for name in SCORES if name.endswith(".csv")])
def test_so_it_does_after_a_spreadsheet_has_saved_it(name, save, tmp_path):
    with (CARDS / name).open(newline="") as file:
        cells = list(csv.reader(file))
    rows = [[float(x) if x.lstrip("-").replace(".", "", 1).isdigit() else x or None for x in row] for row in cells]
    found = scores(save(rows, tmp_path / name), features=CODES if "optbinning" in name else {})
    assert found == pytest.approx(SCORES[name].tolist(), abs=1e-5)


@pytest.mark.parametrize("name", ["optbinning.csv", "optbinning_detailed.csv"])
def test_optbinnings_special_codes_are_asked_for(name):
    with pytest.raises(ModelError, match=r"late, 'Special'.* missing = \[-9\]"):
        scores(CARDS / name)


def test_a_feature_can_say_that_it_has_no_codes():
    found = scores(CARDS / "optbinning.csv", features={"late": Feature("never", missing=[])})
    assert (np.isclose(found, SCORES["optbinning.csv"]) == (CASES["late"] != -9)).all()


def test_a_rounded_cut_is_never_guessed():
    with pytest.raises(ModelError, match=r"ratio.* either side.*show_digits"):
        scores(CARDS / "optbinning_detailed.csv", CASES[:280], CODES)
    row = CASES[:1].assign(ratio=0.08498)  # the table shows a cut at 0.0850
    assert Explainer(CARDS / "optbinning.csv", CASES, CODES, at_least=0).explain(row)[0].status == "unreadable"


def test_optbinnings_lost_intercept_is_asked_for(tmp_path):
    card = pd.read_csv(CARDS / "optbinning.csv")
    lowest = card.groupby("Variable")["Points"].transform("min")
    card.assign(Points=card["Points"] - lowest).to_csv(path := tmp_path / "card.csv", index=False)
    with pytest.raises(ModelError, match="intercept_based"):
        scores(path, features=CODES)
    path.write_text(f"{path.read_text()},Intercept,,{card.groupby('Variable')['Points'].min().sum()}\n")
    assert scores(path, features=CODES) == pytest.approx(SCORES["optbinning.csv"].tolist(), abs=1e-5)


def test_scorecardpys_special_value_is_never_advised():
    explanations = Explainer(CARDS / "scorecardpy.csv", CASES, {"late": "any"}, at_least=450).explain(CASES, k=None)
    advised = {x.changes["late"] for each in explanations for x in each.counterfactuals}
    assert advised == {1, 2, 3}


PEOPLE = pd.DataFrame({"age": [17, 18, 25, 26, 40, 41, None], "home": [*"ABAB", "C, D", "E_F", "A"]})
TYPED = {
    "named once": "Characteristic,Attribute,Score\nBase Score,,100\nAge,under 18,1\n,18 - 25,2\n,26 to 40,3\n,41+,4\n"
    ',N/A,5\nHome,"A, B",10\n,"C, D or E_F",20\n',
    "headings": "Variable,Band,Pts\nage,,\n,< 18,1\n,18\u201326,2\n,26-41,3\n,41 or more,4\n,Missing,5\nhome,,\n"
    ",A;B,10\n,else,20\n(Intercept),,100\n",
    "ends": "Feature,Min,Max,Category,Points\nage,,17,,1\nage,18,25,,2\nage,26,40,,3\nage,41,,,4\nage,,,missing,5\n"
    "home,,,A|B,10\nhome,,,other,20\nIntercept,,,,100\n",
    "shared ends": "Feature,From (exclusive),To (inclusive),Bin,Points\nage,,17,,1\nage,17,25,,2\nage,25,40,,3\n"
    "age,40,,,4\nage,,,missing,5\nhome,,,A|B,10\nhome,,,other,20\n,,,,100\n",
    "inequalities": "Variable,Group,Scorecard Points\nage,AGE< 18,1\nage,18<= AGE< 26,2\nage,26 -< 41,3\n"
    'age,AGE >= 41,4\nage,_MISSING_,5\nhome,"A, B",110\nhome,"C, D, E_F, _UNKNOWN_",120\n',
    "dummies": "Feature name,Coefficient,Score\nIntercept,-1.2,100\nAGE:<18,0,1\nAGE:18-25,0.1,2\nAGE:26-40,0.2,3\n"
    'AGE:>40,0.3,4\nAGE:Missing,0.4,5\nhome:A_B_RARE,1,10\n"home:E_F_C, D",2,20\n',
}


@pytest.mark.parametrize("text", TYPED.values(), ids=TYPED)
def test_a_typed_card(text, tmp_path):
    (tmp_path / "card.csv").write_text(text, encoding="utf-8")
    assert scores(tmp_path / "card.csv", PEOPLE) == [111, 112, 112, 113, 123, 124, 115]


@pytest.mark.parametrize(
    ("bins", "cells", "expected"),
    [
        (["<= 10", "10-20", "20-30"], [10, 20, 30], [0, 1, 2]),
        (["-5--1", "0", "1K-1.5K", "1-999"], [-5, -1, 0, 1000, 1], [0, 0, 1, 2, 3]),
        (["0 - 0.29", "0.3 - 1"], [0.29, 0.3], [0, 1]),
        (["$0-$99", "$100+"], [99, 100], [0, 1]),
        (["1,2", "3, 4", "[5 6]"], [1, 2, 3, 4, 5, 6], [0, 0, 1, 1, 2, 2]),
        (["< 0 DM", "0-5|1|2", "a,b", "a", "b"], ["< 0 DM", "0-5", "1|2", "a,b", "a", "b"], [0, 1, 1, 2, 3, 4]),
        (["< 1", "10+", "NA"], ["< 1", "10+", "NA"], [0, 1, 2]),
        (["Other", "other", "rent", "RENT"], ["Other", "x", "rent", "RENT"], [0, 1, 2, 3]),
        (["Others", "Blank", "b"], ["others", "blank", "b"], [0, 1, 2]),
        (["< 30%", ">= 30%"], [12, 45.5], [0, 1]),
        (["< 30%", ">= 30%"], [0.12, 0.45], "is in percent"),
        (["< 1.500", ">= 1.500"], [1.2, 3], [0, 1]),
        (["< 1.500", ">= 1.500"], [1200, 3000], "group thousands"),
        (["0-10", "10-20"], [5, 15], "shares 10 with row 2"),
        (["< 10", "10-20", "20-30", "> 30"], [5, 15], "shares 20 with row 3"),
        (["0-10", "11-20"], [5, 10.5], "gap .* has 10.5"),
        (["0-10", "12-20"], [5, 15], "leaves a gap"),
        (["0-1,500", "1,501+"], [5, 15], "two ways"),
        (["driver\u2019s mate", "b"], ["driver's mate", "b", "b"], "Did you mean"),
        (["a,b", "c"], ["a", "b", "a,b", "c"], 'two ways.*"a"'),
        (["['a' ... 'z']", "b"], ["a", "b"], "only some"),
    ],
)
def test_the_case_base_settles_a_bin_or_it_is_refused(bins, cells, expected, tmp_path):
    pd.DataFrame({"feature": "x", "bin": bins, "points": range(len(bins))}).to_csv(tmp_path / "card.csv", index=False)
    if isinstance(expected, str):
        with pytest.raises(ModelError, match=expected):
            scores(tmp_path / "card.csv", pd.DataFrame({"x": cells}))
    else:
        assert scores(tmp_path / "card.csv", pd.DataFrame({"x": cells})) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name,score\nhome:A,1\nhome:B,2\n", "none has 'C, D'.* reference category"),
        ("name,Score - Preliminary,Score - Final\nhome:A,1,1\n", "could be 'Score - Preliminary' or 'Score - Final'"),
        ("what,bin,points\nhome,A,1\n", "no column for the features.* Call that column 'feature'"),
    ],
)
def test_what_a_card_lacks_is_named(text, message, tmp_path):
    (tmp_path / "card.csv").write_text(text)
    with pytest.raises(ModelError, match=message):
        scores(tmp_path / "card.csv", PEOPLE)


def test_a_missing_column_is_not_expected_to_be_one_of_the_others():
    with pytest.raises(monocf.DataError, match=r"reads 'job', which the case base lacks. Add it"):
        scores(CARDS / "toad.csv", CASES.drop(columns="job"))


def test_an_export_serves_in_scores(tmp_path):
    options = {"scores": {"bureau": CARDS / "toad.csv"}, "require": {"Bureau": "bureau >= 600"}}
    Explainer(CARDS / "scorecardpy.csv", CASES, {"income": "up"}, at_least=400, **options).save(tmp_path / "two.mcf")
    expected = (SCORES["scorecardpy.csv"] >= 400) & (SCORES["toad.csv"] >= 600)
    assert [x.status == "already" for x in monocf.load(tmp_path / "two.mcf").explain(CASES)] == expected.tolist()
