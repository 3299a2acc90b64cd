"""What `init` finds in a table whose links are known, and whether advice then keeps them."""

import tomllib
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest

import monocf
from monocf.cli.jobs.draft import draft_spec

ROWS = 2000


def draft(table):
    spec = tomllib.loads(draft_spec(pl.from_pandas(table), "stays", "1", None))
    assert spec.pop("id", None) is None
    return spec


@pytest.fixture(scope="module")
def customers():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"internet": random.choice(["DSL", "Fibre", "No"], ROWS)})
    for add_on in ("backup", "TV (HD)"):
        table[add_on] = np.where(table.internet == "No", "It's offline", random.choice(["Yes", "No"], ROWS))
    table["phone"] = np.where(table.internet == "DSL", random.integers(0, 2, ROWS), 1)
    table["accounts"] = random.integers(0, 30, ROWS)
    table["open"] = random.integers(0, table.accounts + 1)
    table["discount"] = random.integers(1, 40, ROWS)
    table["tier"] = np.where(table.discount >= 20, "gold", "basic")
    table["income"], table["debt"] = random.integers(1000, 9000, ROWS), random.integers(100, 5000, ROWS)
    table["burden"] = (table.debt / table.income).round(3)
    score = 2 * (table.backup == "It's offline") + (table["TV (HD)"] == "Yes") - table.phone + (table.tier == "gold")
    score += (table.open - table.accounts) / 6 - table.burden + 1
    return table.assign(stays=(score + random.normal(0, 0.3, ROWS) > 0).astype(int))


def contradictions(table):
    offline = table.internet == "No"
    return (
        ((table.backup == "It's offline") != offline)
        | ((table["TV (HD)"] == "It's offline") != offline)
        | ((table.phone == 0) & (table.internet != "DSL"))
        | (table.open > table.accounts)
        | ((table.tier == "gold") != (table.discount >= 20))
    )


def fitted(table, spec, changeable):
    features = {name: x | {"change": "any"} if name in changeable else x for name, x in spec["features"].items()}
    return monocf.fit(
        table, **spec | {"features": features}, folds=0, params={"n_estimators": 15, "learning_rate": 0.3}
    )


def advised(explainer, rows):
    results = explainer.explain(rows, k=3)
    records = zip(rows.to_dict("records"), results, strict=True)
    return pd.DataFrame([row | answer.changes for row, result in records for answer in result.counterfactuals])


def test_each_link_is_written_once(customers):
    spec = draft(customers)
    assert spec["rules"] == [
        """(internet == 'No') == (backup == "It's offline")""",
        """(internet == 'No') == (`TV (HD)` == "It's offline")""",
        "phone != 0 or internet == 'DSL'",
        "(tier == 'gold') == (20 <= discount)",
        "open <= accounts",
    ]
    assert spec["derived"] == {"burden": "round(debt / income, 3)"}


@pytest.mark.parametrize(
    "changeable",
    [
        ("backup", "TV (HD)", "phone", "open"),
        ("internet", "accounts"),
        ("internet", "backup", "TV (HD)", "phone", "tier", "discount", "open", "accounts"),
    ],
)
def test_advice_keeps_the_links_whatever_may_change(customers, changeable):
    spec = draft(customers)
    with warnings.catch_warnings():
        warnings.simplefilter("error", monocf.MonocfWarning)
        after = advised(fitted(customers, spec, changeable), customers[:150])
    assert len(after) > 20
    assert not contradictions(after).any()

    with pytest.warns(monocf.MonocfWarning, match="Advice could combine .* none of the 2,000 cases"):
        careless = fitted(customers, spec | {"rules": [rule for rule in spec["rules"] if "tier" in rule]}, changeable)
    assert contradictions(advised(careless, customers[:150])).any()


def test_a_rule_does_not_hide_a_band_of_a_fixed_or_changeable_column(customers):
    spec = draft(customers)
    with pytest.raises(monocf.SettingError, match="tier follows from discount"):
        fitted(customers, spec, ["discount"])
    with pytest.warns(monocf.MonocfWarning, match="tier can change in 0% .* the rules tie it to discount"):
        fitted(customers, spec, ["tier"])


def test_no_warning_where_limits_rule_the_combination_out_or_cases_are_few(customers):
    options = {"target": "stays", "desired": 1, "folds": 0, "params": {"n_estimators": 5}}
    with warnings.catch_warnings():
        warnings.simplefilter("error", monocf.MonocfWarning)
        monocf.fit(customers[:100], features={"backup": "any"}, **options)
        online = customers.assign(backup=customers.backup.where(customers.internet != "No", "No"))
        monocf.fit(online, features={"backup": monocf.Feature("any", values=["No"])}, **options)


@pytest.mark.parametrize("seed", range(5))
def test_independent_columns_have_no_links(seed):
    random = np.random.default_rng(seed)
    columns = {f"count{n}": random.poisson(n, ROWS) for n in range(1, 9)}
    columns |= {f"kind{n}": random.choice(list("abcdefgh"), ROWS, p=random.dirichlet(np.ones(8))) for n in range(8)}
    columns |= {f"flag{n}": (random.random(ROWS) < 0.5**n).astype(int) for n in range(1, 6)}
    assert not draft(pd.DataFrame(columns).assign(stays=np.arange(ROWS) % 2)).keys() & {"rules", "derived"}


def test_a_few_slips_hide_no_link_and_amounts_are_not_tied_to_sex(customers):
    table = customers[["open", "accounts", "stays"]].assign(sex=np.where(customers.accounts > 15, "f", "m"))
    table.loc[:2, "open"] = 29
    assert draft(table)["rules"] == ["open <= accounts"]


def test_limits_and_words():
    random = np.random.default_rng(0)

    def some(share, value, others):
        return np.where(random.random(ROWS) < share, value, others)

    table = pd.DataFrame(
        {
            "BILL_AMT1": some(0.02, -300, random.integers(1, 9000, ROWS)),
            "profit": random.integers(-900, 900, ROWS),
            "weight": some(0.05, 0, random.integers(50, 120, ROWS)),
            "savings": some(0.3, 0, random.integers(1, 9000, ROWS)),
            "DebtRatio": some(0.2, np.nan, random.uniform(0, 60, ROWS)),
            "years_in_job": random.integers(0, 25, ROWS),
            "travel": random.choice(["Travel_Rarely", "Never", "unknown"], ROWS),
            "term": random.choice(["< 1 year", "1 year", "2 years", "10+ years"], ROWS),
            "stays": np.arange(ROWS) % 2,
        }
    )
    text = draft_spec(pl.from_pandas(table), "stays", "1", None)
    features = tomllib.loads(text)["features"]

    def option(name):
        return {column: options[name] for column, options in features.items() if name in options}

    assert (option("min"), option("missing"), option("supply")) == (
        {"BILL_AMT1": 0},
        {"weight": [0]},
        {"DebtRatio": 0.2},
    )
    assert option("label") == {"BILL_AMT1": "bill amount 1", "DebtRatio": "debt ratio", "years_in_job": "years in job"}
    assert option("values") == {"travel": ["Never", "Travel_Rarely"]}
    assert features["travel"]["names"]["Travel_Rarely"] == "Travel Rarely"
    assert features["years_in_job"]["max_move"] == 3
    assert f"{(table.savings == 0).sum()} zeros: if they mean unknown" in text
    assert 'levels = ["< 1 year", "1 year", "2 years", "10+ years"]' in text
