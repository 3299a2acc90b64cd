"""`compare` on advice that was sent, against the challenger's own predictions."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from brute import apply_changes, quiet_explainer
from xgboost import XGBClassifier

from monocf import DataError, Feature, MonocfWarning
from monocf.tables import read_table, write_table

HOMES = ["-none-", "rent", "own"]  # a CSV file gets an apostrophe before the first
DERIVED = {"load": "debt / income"}
_random = np.random.default_rng(0)
CASES = pd.DataFrame({"income": _random.integers(5, 20, 300), "debt": _random.integers(0, 9, 300)})
CASES = CASES.assign(home=pd.Categorical(_random.choice(HOMES, 300), HOMES), load=CASES.eval(DERIVED["load"]))
GOOD = 2 * (CASES["home"] == "-none-") - 6 * CASES["load"] + 1 + _random.logistic(size=300) > 0
ROWS = CASES.head(30).assign(ref=[f"{at:04}" for at in range(30)])
FEATURES = {"income": "up", "debt": "down", "home": Feature("any", weight=0.2)}


def explainer_on(rows, **options):
    model = XGBClassifier(n_estimators=6, max_depth=2, enable_categorical=True).fit(CASES[rows], GOOD[rows])
    return quiet_explainer(model, CASES, FEATURES, derived=DERIVED, **options)


@pytest.fixture(scope="module")
def pair():
    return explainer_on(slice(None), id="ref"), explainer_on(slice(150, None))


def test_the_advice_that_was_sent_is_judged_and_no_other(pair, tmp_path):
    explainer, challenger = pair
    sent = explainer.explain(pl.from_pandas(ROWS), k=3, features={"debt": {"max_move": 1}})
    rows = ROWS.sample(frac=1, random_state=0)
    got = explainer.compare(challenger, rows, advice=sent).to_frame()
    for suffix in ("csv", "xlsx", "parquet", "jsonl"):
        write_table(sent.to_frame().reverse(), file := tmp_path / f"sent.{suffix}")
        assert got.equals(explainer.compare(challenger, rows, advice=read_table(file)).to_frame()), suffix
    assert not got["answers_holding"].equals(explainer.compare(challenger, rows, k=3).to_frame()["answers_holding"])
    got = got.set_index("id")
    for at, result in enumerate(sent):
        changes, line = [answer.changes for answer in result.counterfactuals], got.loc[result.id]
        assert (line["answers"], line["accepted_before"]) == (len(changes), result.status == "already")
        if changes:
            holds = challenger.model.predict(apply_changes(CASES.iloc[[at]], changes, DERIVED)) == 1
            lapsed = "; ".join(map(str, np.flatnonzero(~holds) + 1))
            assert (line["advice_holds"], line["answers_holding"]) == (holds[0], holds.sum())
            assert line["ranks_lapsed"] == lapsed if lapsed else pd.isna(line["ranks_lapsed"])
    assert 0 < got["answers_holding"].sum() < got["answers"].sum()


def test_advice_that_does_not_fit_the_rows_is_never_judged_in_silence(pair):
    explainer, challenger = pair
    sent = explainer.explain(ROWS, k=2).to_frame()
    for rows, advice, message in [
        (ROWS, ROWS, "Expected id"),
        (ROWS, sent.rename(columns={"new_debt": "new_debts"}), "Did you mean 'debt'"),
        (ROWS, sent.drop(columns=["new_debt", "new_home"]), "changes nothing"),
        (ROWS, sent.assign(new_income="lots"), "new_income is 'lots'"),
        (ROWS, pd.concat([sent, sent]), "two answers of rank 1"),
        (pd.concat([ROWS, ROWS]), sent, "2 rows have the id"),
        (ROWS.assign(ref="x" + ROWS["ref"]), sent, "share none"),
    ]:
        with pytest.raises(DataError, match=message):
            explainer.compare(challenger, rows, advice=advice)
    with pytest.warns(MonocfWarning, match="That advice is left out"):
        explainer.compare(challenger, ROWS.head(15), advice=sent)
    with pytest.warns(MonocfWarning, match="changed since"):
        explainer.compare(challenger, ROWS.assign(debt=0, load=0.0), advice=sent)
    with pytest.raises(DataError, match="only positions"):
        challenger.compare(explainer, CASES[30:60].reset_index(drop=True), advice=challenger.explain(CASES.head(30)))
