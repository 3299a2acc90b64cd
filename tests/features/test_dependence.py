"""Columns that follow from changeable ones, and formulas that the table contradicts."""

import tomllib

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.tree import DecisionTreeClassifier

import monocf
from monocf import Explainer, Feature
from monocf.cli.jobs.draft import draft_spec
from monocf.explainer.core import explainer_of, problem_of
from monocf.problem.problem import Problem
from monocf.problem.settings import Settings

ROWS = 600


def people(rows=ROWS, seed=0):
    random = np.random.default_rng(seed)
    income = random.lognormal(np.log(50), 0.4, rows).round(1)
    return pd.DataFrame(
        {
            "income": income,
            "loan": (income**0.5 * random.lognormal(1, 0.4, rows)).round(1),
            "savings": random.gamma(2, 30, rows).round(),
            "age": random.integers(18, 80, rows),
        }
    )


def model_of(table):
    return DecisionTreeClassifier(max_depth=2, random_state=0).fit(table, people(len(table)).income >= 50)


def build(table, features=None, cases=None, **options):
    cases = table if cases is None else cases
    return Explainer(model_of(table), cases, features or {"income": "up"}, desired=True, **options)


FUNCTIONS = {
    "log": lambda t: np.log(t.income),
    "rounded log": lambda t: np.log1p(t.income).round(1),
    "copy": lambda t: t.income,
    "monthly": lambda t: (t.income / 12).round(2),
    "parabola": lambda t: (t.income - 50) ** 2,
    "wave": lambda t: np.sin(t.income / 5),
    "capped": lambda t: t.income.clip(upper=40),
    "flag": lambda t: t.income > 70,
    "window": lambda t: t.income.between(40, 55).astype(int),
    "band": lambda t: t.income // 20,
    "weight of evidence": lambda t: np.array([0.3, -0.2, 0.9, 0.1])[np.digitize(t.income, [35, 50, 70])],
}
ARITHMETIC = {
    "sum": lambda t: t.income + t.savings,
    "difference": lambda t: t.income - t.loan,
    "long sum": lambda t: t.income + t.savings - t.loan,
    "mean": lambda t: ((t.income + t.loan + t.age) / 3).round(1),
    "product": lambda t: t.income * t.age,
    "ratio": lambda t: t.loan / t.income,
    "rounded ratio": lambda t: (t.loan / t.income).round(2),
    "float32 ratio": lambda t: (t.income / t.age).astype("float32"),
    "percentage": lambda t: (100 * t.loan / t.income).round(),
    "truncated": lambda t: (1200 * t.loan / t.income).astype(int),
    "capped ratio": lambda t: (t.loan / t.income).clip(upper=0.85),
}


@pytest.mark.parametrize("blank", [None, np.nan, -999])
@pytest.mark.parametrize("kind", [*FUNCTIONS, *ARITHMETIC])
def test_a_column_that_follows_from_a_changeable_one_is_refused(kind, blank):
    table = people().assign(extra=(FUNCTIONS | ARITHMETIC)[kind])
    if blank is not None:
        table = table.astype(float).mask(np.random.default_rng(1).random(table.shape) < 0.15, blank)
    with pytest.raises(monocf.SettingError, match=r"case base extra .*income.*pipeline.*independent=True on extra"):
        build(table)


def test_each_way_out_works():
    table = people().assign(monthly=lambda t: t.income / 12)
    row = table[table.income.between(44, 46)][:1]
    derived = Explainer(
        DecisionTreeClassifier().fit(table[["monthly"]], table.income >= 50),
        table,
        {"income": "up"},
        desired=True,
        derived={"monthly": "income / 12"},
    )
    assert derived.explain(row)[0].counterfactuals[0].changes == {"income": 50}
    assert build(table.drop(columns="monthly"), cases=table).explain(row)[0].status == "found"
    assert build(table, {"income": "up", "monthly": Feature("never", independent=True)}).features["monthly"].independent
    build(table, {"income": Feature("up", moves={"monthly": 1 / 12})})
    build(table, {"savings": "up"})


def test_a_ratio_is_found_where_the_model_does_not_read_its_other_part():
    table = people().assign(ratio=ARITHMETIC["rounded ratio"])
    with pytest.raises(monocf.SettingError, match="ratio is loan / income"):
        build(table.drop(columns="loan"), cases=table)
    as_read = pl.from_pandas(table.assign(ok=np.arange(ROWS) % 2).astype(str))
    with pytest.raises(monocf.SettingError, match="ratio is loan / income"):
        monocf.fit(as_read, "ok", 1, {"income": "up"}, ignore=["loan"], folds=0, params={"n_estimators": 2})
    build(table.drop(columns="ratio"), cases=table)
    build(table.drop(columns="loan"), {"ratio": "down"}, cases=table)


@pytest.mark.parametrize("kind", ["band", "ratio"])
def test_a_changeable_column_may_not_leave_its_sources_behind(kind):
    with pytest.raises(monocf.SettingError, match="case base extra"):
        build(people().assign(extra=(FUNCTIONS | ARITHMETIC)[kind]), {"extra": "any"})


def test_a_band_of_a_derived_column_is_refused():
    table = people().assign(ratio=ARITHMETIC["ratio"], stretched=lambda t: t.ratio > 0.5)
    with pytest.raises(monocf.SettingError, match="stretched follows from ratio"):
        build(table, derived={"ratio": "loan / income"})


def test_a_call_cannot_free_a_column_past_the_check(tmp_path):
    table = people().assign(ratio=ARITHMETIC["rounded ratio"])
    for explainer in (build(table, {"age": "up"}), build(table.drop(columns="loan"), {"age": "up"}, cases=table)):
        explainer.save(tmp_path / "saved.mcf")
        for each in (explainer, monocf.load(tmp_path / "saved.mcf")):
            with pytest.raises(monocf.SettingError, match="ratio is loan / income"):
                each.explain(table[:1], features={"income": "up"})
        assert explainer.explain(
            table[:1], features={"income": "up", "ratio": {"change": "never", "independent": True}}
        )


@pytest.mark.parametrize(("derived", "words"), [({}, "follows from income"), ({"extra": "income * 2"}, "differs from")])
def test_a_file_saved_with_such_a_column_opens_with_a_warning(tmp_path, derived, words):
    from monocf.explainer.assembly import assemble

    table, settings = people().assign(extra=FUNCTIONS["log"]), Settings({"income": "up"}, True, derived=derived)
    explainer_of(Problem(assemble([model_of(table)], table, None, settings), settings)).save(tmp_path / "old.mcf")
    with pytest.warns(monocf.MonocfWarning, match=f"may be wrong.*extra {words}"):
        explainer = monocf.load(tmp_path / "old.mcf")
    assert len(explainer.explain(table[:3], features={"income": {"max_move": 5}})) == 3


@pytest.mark.parametrize("rows", [8, 25, 60, 2000])
def test_correlation_and_chance_are_no_dependence(rows):
    for seed in range(5):
        random, table = np.random.default_rng(100 + seed), people(rows, seed)
        table["declared"] = table.income * random.lognormal(0, 0.1, rows)
        table["rich"] = table.income + random.normal(0, 12, rows) > 60
        table["assets"] = table.savings + table.loan + random.normal(0, 5, rows)
        table["late"] = random.poisson(0.05, rows)
        for cases in (table, pd.concat([table] * 20)):
            explainer = build(table, dict.fromkeys(table, "any"), cases=cases)
            assert problem_of(explainer).faults() == []


def test_a_formula_that_the_table_contradicts_is_an_error():
    table = people().assign(dti=lambda t: 100 * t.loan / t.income)
    with pytest.raises(monocf.SettingError, match="dti differs from its formula 'loan / income' in 100%"):
        build(table, derived={"dti": "loan / income"})


def test_a_row_that_does_not_fit_the_formula_is_unreadable():
    table = people().assign(ratio=ARITHMETIC["rounded ratio"], rich=lambda t: (t.income > 70).astype(int))
    explainer = build(table, derived={"ratio": "loan / income", "rich": "income > 70"})
    rows = table[:40].copy()
    rows.loc[0, "ratio"] += 0.03
    rows.loc[1, "ratio"] = np.nan
    rows.loc[2, "rich"] = 1 - rows.rich[2]
    results = explainer.explain(rows)
    assert [result.status == "unreadable" for result in results] == [True] * 3 + [False] * 37
    assert results[1].message.startswith("ratio is missing, but loan / income is 0.")
    assert explainer.reasons(rows)[0].status == "unreadable"


def drafted(table):
    return tomllib.loads(draft_spec(pl.from_pandas(table), "ok", "1", None))


@pytest.mark.parametrize(
    ("kind", "formula"),
    [
        ("rounded ratio", "round(loan / income, 2)"),
        ("percentage", "round(100 * loan / income)"),
        ("truncated", "floor(1200 * loan / income)"),
        ("log", "log(income)"),
        ("long sum", "income + savings - loan"),
        ("sum", "income + savings"),
        ("difference", "income - loan"),
        ("monthly", "round(income / 12, 2)"),
        ("window", "(income >= 40) - (income >= 55)"),
    ],
)
def test_the_draft_derives_what_fit_would_refuse(kind, formula):
    table = people().assign(extra=(FUNCTIONS | ARITHMETIC)[kind], ok=lambda t: (t.income + t.age / 2 > 75) * 1)
    spec = drafted(table) | {"folds": 0, "params": {"n_estimators": 5}}
    spec["features"]["income"]["change"] = "up"
    assert spec["derived"] == {"extra": formula}
    results = monocf.fit(table, **spec).explain(table[:50])
    assert {result.status for result in results} >= {"found", "already"}
    with pytest.raises(monocf.SettingError, match="case base extra"):
        monocf.fit(table, **spec | {"derived": {}})


def test_the_draft_derives_the_share_and_leaves_the_balance_free():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"u": random.uniform(0, 1, ROWS).round(2), "limit": random.integers(10, 200, ROWS) * 100})
    table = table.assign(balance=table.limit * table.u, ok=np.arange(ROWS) % 2)
    assert drafted(table)["derived"] == {"u": "balance / limit"}


def test_columns_that_repeat_a_category_get_a_note_in_place_of_rules():
    random = np.random.default_rng(0)
    job = random.integers(0, 24, 3000)
    table = pd.DataFrame(
        {"job": [f"job {x}" for x in job], "job_code": 7 * job % 24, "team": [f"t{x // 4}" for x in job]}
    )
    table = table.assign(pay=random.integers(20, 90, 3000), ok=np.arange(3000) % 2)
    text = draft_spec(pl.from_pandas(table), "ok", "1", None)
    assert "rules" not in tomllib.loads(text)
    assert text.count("follows from job:") == 2
    with pytest.raises(monocf.SettingError, match="team follows from job"):
        monocf.fit(table, "ok", 1, {"team": "any"}, folds=0, params={"n_estimators": 2})


def test_fit_reads_a_cut_column_as_an_ordered_category(tmp_path):
    table = people().assign(ok=lambda t: (t.income + t.savings > 110) * 1)
    table["savings"] = pd.cut(table.savings, [-1, 20, 50, 100, 1000])
    fitted = monocf.fit(table, "ok", 1, {"savings": "up"}, folds=0, params={"n_estimators": 20})
    assert fitted.report.columns["savings"] == "ordered category, 4 levels, more is better"
    fitted.save(tmp_path / "cut.mcf")
    bands = {str(band): band for band in table.savings.cat.categories}
    for explainer in (fitted, monocf.load(tmp_path / "cut.mcf")):
        found = [(at, x) for at, x in enumerate(explainer.explain(table[:20], k=1)) if x.status == "found"]
        after = table.iloc[[at for at, _ in found]].copy()
        after["savings"] = [bands[x.counterfactuals[0].changes["savings"]] for _, x in found]
        assert len(after) > 3
        assert fitted.model.predict(after).all()


@pytest.mark.parametrize("drop_first", [False, True])
def test_a_flag_may_not_change_apart_from_the_rest_of_its_category(drop_first):
    regions = pd.Series(np.random.default_rng(0).choice(list("ABCD"), 400), name="region")
    table = pd.get_dummies(regions.to_frame(), dtype=int, drop_first=drop_first)
    model = DecisionTreeClassifier().fit(table, regions == "D")
    with pytest.raises(monocf.SettingError, match=r"look like one category.* Declare one_hot"):
        Explainer(model, table, {"region_D": "up"})
    with pytest.raises(monocf.SettingError, match="look like one category"):
        Explainer(model, table).explain(table, features={"region_D": "up"})
    vouched = Explainer(model, table, {"region_D": Feature("up", independent=True)})
    ruled = Explainer(model, table, dict.fromkeys(table, "any"), rules=[f"{' + '.join(table)} <= 1"])
    answers = [x.explain(table[regions == "B"][:1])[0].counterfactuals[0].changes for x in (vouched, ruled)]
    assert answers == [{"region_D": 1}, {"region_B": 0, "region_D": 1}]
