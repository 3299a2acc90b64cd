"""A scorecard as a table."""

import numpy as np
import openpyxl
import pandas as pd
import pytest
from brute import assert_exact
from zoo import features_of, table, xgb

import monocf
from monocf import Explainer, Feature, ModelError

CARD = """feature,bin,points
,,500.1
income,< 4,0
income,"[4, 9]",20.7
income,"(9, inf)",45
income,missing,10
debt ratio,<= 0.3,60
debt ratio,"(0.3,0.7)",30.2
debt ratio,>= 0.7,-5
late,"[-2, 2)",25
late,0,40
late,-2|missing,3
late,≥ 2,0
town,Bern|Oslo,15
town,graz,-10
town,other,0
"""
CASES, OUTCOMES = table(town="str")


class ByHand(str):
    """The path of the card above, with its score in tenths of a point."""

    def predict(self, rows):
        income, ratio, late, town = (rows[name] for name in ("income", "debt ratio", "late", "town"))
        tenths = 5001 + np.select([income < 4, income <= 9, income > 9], [0, 207, 450], 100)
        tenths += np.select([ratio <= 0.3, ratio < 0.7], [600, 302], -50)
        tenths += np.select([late == 0, late == -2, late < 2, late >= 2], [400, 30, 250, 0], 30)
        return (tenths + np.select([town.isin(["Bern", "Oslo"]), town == "Graz"], [150, -100], 0)) / 10


@pytest.fixture
def write(tmp_path):
    def written(text=CARD):
        (tmp_path / "card.csv").write_text(text, encoding="utf-8")
        return ByHand(tmp_path / "card.csv")

    return written


@pytest.mark.parametrize(
    "options",
    [
        {"at_least": 591},  # reached exactly by 500.1 + 20.7 + 30.2 + 40
        {"at_most": 560},
        {"at_least": "600 + 10 * (town == 'Riga')", "require": {"Income": "income >= 5"}, "margin": 5},
        {"at_least": 591, "derived": {"late": "3 - income / 3"}, "rules": ["income + late <= 11"], "also": True},
    ],
)
def test_answers_are_those_of_brute_force(write, options):
    features = features_of(CASES)
    if "also" in options:
        options["also"] = [xgb(enable_categorical=True).fit(CASES.astype({"town": "category"}), OUTCOMES)]
        del features["late"]
    if "require" in options:
        del features["town"]
    cases = CASES.astype({"town": "category"}).assign(late=3 - CASES.income / 3) if "also" in options else CASES
    explanations = assert_exact(write(), cases, cases[:12], features, **options)
    assert any(x.status == "found" for x in explanations)


def test_a_workbook_scores_as_the_text_does_and_is_saved_whole(write, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Scorecard 7"])
    book.active.append(["Points", "Feature", "Bin"])
    for feature, bin, points in pd.read_csv(write(), keep_default_na=False).to_numpy().tolist():
        book.active.append([points, feature or None, 0 if bin == "0" else bin or None])
    book.save(tmp_path / "card.xlsx")
    Explainer(tmp_path / "card.xlsx", CASES, {"income": "up"}, at_least=600).save(tmp_path / "card.mcf")
    scores = [x.score for x in monocf.load(tmp_path / "card.mcf").explain(CASES)]
    assert scores == write().predict(CASES).tolist()


def test_a_value_in_no_bin_is_unreadable_and_never_advised(write):
    explainer = Explainer(write(), CASES, {"late": Feature("down", min=-9)}, at_most=500)
    row = {"income": 2, "debt ratio": 0.9, "late": -1, "town": "Riga"}
    fine, low, blank = explainer.explain([row, row | {"late": -5}, row | {"debt ratio": None}], k=None, distinct=False)
    assert [x.changes for x in fine.counterfactuals] == [{"late": -2}]
    assert explainer.explain_one(row | {"income": 5}).status == "impossible"
    assert (low.status, blank.status) == ("unreadable", "unreadable")
    assert "late is -5" in low.message


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[4, 9]", "[5, 9]", r"Row 4 .* gap after row 3"),
        ('"[4, 9]",20.7', '"[4, 8)",20.7\nincome,other,1', r"Row 6 .* gap after row 4"),
        ("Bern|Oslo", "Berne|Oslo", r"Row 14 .* names 'Berne'.* Did you mean 'Bern'"),
        ("Bern|Oslo", "Bern|Kristiania", r"Row 14 .* names 'Kristiania'.* 'Oslo'"),
        (CARD, "feature,bin,points\nincome,>= 4000,5\nlate,other,1\n", r"no score to .* income is in no bin"),
        (CARD, "feature,bin,points\nlate,other,1\ntown,Bern,5\n", r"no score to .* town is in no bin"),
        ("[4, 9]", "[4, 9)", r"Row 5 .* gap after row 4"),
        ("(9, inf)", "[9, inf)", r"Row 5 .* overlaps row 4"),
        ("graz", "OSLO", r"Row 15 .* overlaps row 14"),
        ("late,0,", "late,-2.0,", r"Row 12 .* overlaps row 11"),
        ("[4, 9]", "4 till 9", r"Row 4 .* cannot be read"),
        ("[4, 9]", "04-Sep", r"Row 4 .* is a date"),
        ("[4, 9]", "[4, 9", r"Row 4 .* cannot be read"),
        ("[4, 9]", "[9, 4]", r"Row 4 .* empty interval"),
        ("< 4", '"< 4,000"', r"Row 3 .* two ways"),
        ("income,missing", "\n\nincome,", r"Row 8 .* empty bin"),
        ("income,missing", ",missing", r"Row 6 .* names no feature"),
        ("20.7", "", r"Row 4 .* Expected a number"),
        ('"[4, 9]"', "[4, 9]", r"Row 4 has 4 cells"),
        ("points", "weight", r"no column for the points.* Call that column 'points'"),
        (CARD, "feature,bin,points\nincome,poor,5\nincome,other,9\n", r"Row 2 .* income holds numbers"),
        (CARD, "feature,bin,points\ntown,< 3,5\ntown,other,9\n", r"Row 2 .* town holds text"),
    ],
)
def test_a_faulty_table_is_refused_with_its_row(write, old, new, message):
    with pytest.raises(ModelError, match=message):
        Explainer(write(CARD.replace(old, new, 1)), CASES, {"income": "up"}, at_least=600)


def test_decimal_commas_are_read(write):
    card = write('feature;bin;points\ndebt ratio;< 0,25;1,5\ndebt ratio;"[0,25; 0,5)";2,5\ndebt ratio;>= 0,5;4\n')
    rows = [{"debt ratio": x} for x in (0.2, 0.25, 0.5)]
    assert [x.score for x in Explainer(card, CASES, {"debt ratio": "up"}, at_least=3).explain(rows)] == [1.5, 2.5, 4]


def scores(card, cases, features=None):
    return [x.score for x in Explainer(card, cases, features or {"job": "any"}, at_least=3).explain(cases)]


def test_a_rare_category_is_declared(write):
    card, cases = (
        write("feature,bin,points\njob,clerk|judge,5\njob,other,1\n"),
        pd.DataFrame({"job": ["clerk", "cook"]}),
    )
    assert scores(card, cases, {"job": Feature("any", levels=["cook", "clerk", "judge"])}) == [5, 1]


def test_categories_that_are_called_other_or_missing(write):
    card = write('feature,bin,points\njob,"clerk%,%nurse",5\njob,Other,1\njob,missing,2\n')
    assert scores(card, pd.DataFrame({"job": ["clerk", "nurse", "Other", "Missing", None]})) == [5, 5, 1, 2, 2]
    with pytest.raises(ModelError, match=r"Row 3 .* could be the category 'Other'.* 'cook'"):
        scores(card, pd.DataFrame({"job": ["clerk", "nurse", "Other", "cook"]}))
