import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xgboost
from brute import assert_exact
from sklearn.model_selection import StratifiedKFold, cross_val_score

import monocf
from monocf import Feature, MonocfError, MonocfWarning

STUDIES = ["school", "collège", "university"]
FEATURES = {
    "income": Feature("up", step=10),
    "studies": Feature("up", levels=STUDIES),
    "area": "any",
    "late": Feature("never", better="less", missing=[-9]),
}


@pytest.fixture(scope="module")
def table():
    random, size = np.random.default_rng(0), 400
    income, studies, late = random.integers(0, 100, size), random.integers(0, 3, size), random.integers(0, 4, size)
    area = random.choice(["north", "süd", "west"], size)
    score = income / 25 + studies - late + (area == "west") + random.normal(size=size)
    return pd.DataFrame(
        {
            "key": [f"{at:04}" for at in range(size)],
            "income": np.where(random.random(size) < 0.05, np.nan, income),
            "studies": np.array(STUDIES)[studies],
            "area": area,
            "late": np.where(random.random(size) < 0.1, -9, late),
            "gender": random.choice(["f", "m"], size),
            "country": "here",
            "approved": np.where(score > 2, "Y", "N"),
        }
    )


def fit(table, **options):
    options = {"features": FEATURES, "id": "key", "ignore": ["gender"], "params": {"n_estimators": 15}, **options}
    return monocf.fit(table, **{"target": "approved", "desired": "Y", "folds": 0, **options})


@pytest.mark.parametrize("desired", ["Y", "N"])
def test_the_trained_model_is_explained_exactly(table, desired):
    explainer = fit(table, desired=desired, cutoff=0.6)
    expected = assert_exact(explainer.model, table, table[:15], FEATURES, desired, 0.6, id="key")
    assert explainer.explain(table[:15]) == expected
    assert all(answer.holds_beyond for found in expected for answer in found.counterfactuals)


def test_constraints_hold_and_codes_are_missing(table):
    model = fit(table).model
    for name, values in (("income", range(0, 100, 5)), ("studies", STUDIES), ("late", [3, 2, 1, 0])):
        assert (np.diff([model.predict_proba(table.assign(**{name: x}))[:, 1] for x in values], axis=0) >= 0).all()
    assert (model.predict_proba(table.assign(late=-9)) == model.predict_proba(table.assign(late=np.nan))).all()


def test_the_report_says_what_was_used_and_what_constraints_cost():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"x": random.normal(size=300), "same": 1, "name": [f"n{at}" for at in range(300)]})
    table["y"] = table["x"].abs() + random.normal(0, 0.3, 300) > 0.7
    report = monocf.fit(table, "y", True, {"x": "up"}, cutoff=0.4).report
    assert (report.columns, list(report.left_out)) == ({"x": "number, more is better"}, ["same", "name"])
    free = xgboost.XGBClassifier(n_estimators=100, max_depth=4, learning_rate=0.1)
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    assert report.auc_unconstrained == pytest.approx(
        cross_val_score(free, table[["x"]], table["y"], cv=folds, scoring="roc_auc").mean()
    )
    assert report.auc < report.auc_unconstrained - 0.1
    assert f"accepted when P(True) >= 0.4: {report.accepted:.0%} of rows" in str(report)


def test_every_library_and_spelling_gives_the_same_model(table):
    expected = fit(table).explain(table[:30])
    untidy = table.assign(income=table["income"].map("${:.0f}".format, na_action="ignore").fillna("n/a"))
    untidy.loc[0, "area"] = untidy.loc[0, "area"].upper()
    for other in (pl.from_pandas(table), pa.Table.from_pandas(table), untidy, table.set_axis(table.index[::-1])):
        assert fit(other).explain(other[:30]) == expected


def test_companions_must_accept_too(table):
    plain, guarded = (fit(table, companions=count).explain(table[:60], k=1) for count in (0, 3))
    assert [x.probability for x in plain] == [x.probability for x in guarded]
    pairs = [
        (a.counterfactuals[0].cost, b.counterfactuals[0].cost)
        for a, b in zip(plain, guarded, strict=True)
        if b.counterfactuals
    ]
    assert all(a <= b for a, b in pairs)
    assert any(a < b for a, b in pairs)


def test_a_derived_column_is_added_and_a_rule_may_read_an_ignored_one(table):
    rule = "gender == 'f' or income <= 20"
    explainer = fit(table, derived={"per_late": "income / (late + 1)"}, rules=[rule])
    assert "per_late" in explainer.report.columns
    assert "gender" not in explainer.report.columns
    frame = explainer.explain(table[table["income"] <= 20]).to_frame().merge(table, left_on="id", right_on="key")
    assert frame.groupby("gender")["new_income"].max().gt(20).to_dict() == {"f": True, "m": False}


def test_unlabelled_rows_are_left_out_with_a_warning(table):
    with pytest.warns(MonocfWarning, match="7 rows have no approved"):
        assert fit(table.assign(approved=table["approved"].mask(table.index < 7))).report.rows == 393


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "aproved"}, "Did you mean 'approved'"),
        ({"desired": "Yes"}, "which approved never is"),
        ({"ignore": ["gendr"]}, "Did you mean 'gender'"),
        ({"features": {"area": "up"}}, "without an order"),
        ({"features": {"gender": "any"}}, "model does not read it"),
        ({"params": {"max_dept": 3}}, "Did you mean 'max_depth'"),
        ({"params": {"max_depth": -3}}, "cannot train"),
        ({"params": {"monotone_constraints": (1,)}}, "Leave it out"),
    ],
)
def test_bad_settings_are_named(table, options, message):
    with pytest.raises(MonocfError, match=message):
        fit(table, **options)


def test_a_bad_cell_is_named(table):
    spoilt = table.assign(income=table["income"].astype(object).mask(table.index == 4, "lots"))
    with pytest.raises(MonocfError, match=r"(?s)(?=.*income)(?=.*'lots')(?=.*\b5\b)"):
        fit(spoilt)
