import json
import re
import shlex
from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pytest
from browser import chromium, page  # noqa: F401
from scipy import stats
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeRegressor
from stumps import logit, model_of, whole_numbers
from typer.testing import CliRunner
from xgboost import XGBClassifier

import monocf
from monocf import DataError, Explainer, Feature, SettingError
from monocf.audit.groups import divide
from monocf.audit.statistics import LEVEL, Outcome, adverse_impact, compare, halving_point, share, spread
from monocf.cli import commands

FEATURES = {
    "income": Feature("up", step=100, max_move=2000, label="Income <b>"),
    "debt": Feature("down", step=100, max_move=1000),
    "defaults": Feature("never", better="less"),
}
SCRIPT = "<script>document.title='run'</script>"


def applicants(size, seed=0):
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "income": random.integers(10, 90, size) * 100,
            "debt": random.integers(0, 50, size) * 100,
            "defaults": (random.random(size) < 0.15).astype(int),
            "team": random.choice(["red", "blue"], size),
        }
    )


def history():
    table = applicants(2000, seed=1)
    return table.assign(good=(table.income - table.debt > 3000) & (table.defaults == 0))


@pytest.fixture(scope="module")
def explainer():
    params = {"n_estimators": 30, "max_depth": 3, "learning_rate": 0.3}
    return monocf.fit(history(), "good", True, FEATURES, ignore=["team"], folds=0, params=params)


def claims(audit):
    return {(x["group"], x["measure"], x["difference"] > 0) for x in audit.to_dict()["tests"] if x["disparity"]}


def test_figures_are_those_of_explaining_each_group(explainer):
    rows = applicants(400).astype({"debt": object})
    rows.loc[:9, "team"], rows.loc[[3, 50], "debt"] = None, "plenty"
    figures = explainer.audit(rows, by="team", max_changes=2).to_dict()
    groups = {group["group"]: group for group in figures["by"][0]["groups"]}
    assert list(groups) == ["blue", "red", "(missing)"]
    assert not figures["by"][0]["model_reads_it"]
    for name, part in [*rows.groupby(rows.team.fillna("(missing)")), (None, rows)]:
        group, results = groups.get(name, figures["overall"]), explainer.explain(part, k=1, max_changes=2)
        counts, best = Counter(results.counts()), [x.counterfactuals[0] for x in results if x.counterfactuals]
        refused = counts["found"] + counts["impossible"]
        assert +Counter(group["statuses"]) == counts
        assert (group["refused"]["count"], group["refused"]["of"]) == (refused, len(part) - counts["unreadable"])
        assert (group["recourse"]["count"], group["recourse"]["of"]) == (len(best), refused)
        assert group["cost"]["median"] == pytest.approx(np.median([x.cost for x in best]))
        assert sum(group["cost"]["histogram"]) == len(best)
        assert +Counter({x: s["count"] for x, s in group["asked"].items()}) == Counter(
            x for b in best for x in b.changes
        )
        stuck = part[[x.status == "impossible" for x in results]]
        assert group["blocking"]["defaults"]["count"] == stuck.defaults.sum()
        assert group["blocked_by_limits"]["count"] == len(stuck) - stuck.defaults.sum()
        first = Counter(x.reasons[0].name for x in explainer.reasons(stuck))
        assert +Counter({x: s["count"] for x, s in group["first_reason"].items()}) == first
    assert [(x["id"], x["status"]) for x in figures["exceptions"]["listed"]] == [(n, "unreadable") for n in ("3", "50")]
    assert all(feature["holds"] for feature in figures["features"].values())


def test_a_planted_lack_of_recourse_is_found(explainer):
    rows = applicants(1500)
    # Reds who are refused anyway get a default, so the refusal rate stays equal.
    rows.loc[(rows.team == "red") & ~explainer.model.predict(rows).astype(bool) & (rows.index % 2 == 0), "defaults"] = 1
    audit = explainer.audit(rows, by="team")
    assert claims(audit) == {("blue", "recourse", True)}
    assert "rows whose team is blue have recourse more often" in str(audit)


def test_a_planted_cost_is_found(explainer):
    rows = applicants(300).assign(defaults=0, debt=2000)
    rows["income"] = np.where(rows.team == "red", 3500, 3900) + rows.index % 9 * 100
    assert claims(explainer.audit(rows, by="team")) == {("blue", "high_cost", False)}


def test_groups_that_do_not_differ_are_rarely_said_to(explainer):
    rows = applicants(300)
    assert not claims(audit := explainer.audit(rows, by="team"))
    assert "No disparity by team is established in 3 tests" in str(audit)

    results = explainer.explain(rows, k=1)
    cost = np.array([x.counterfactuals[0].cost if x.counterfactuals else np.nan for x in results])
    refused, found, none = np.array([x.status != "already" for x in results]), ~np.isnan(cost), np.zeros(300, bool)
    outcomes = {
        "refused": Outcome(~none, refused, none),
        "recourse": Outcome(refused, found, none),
        "high_cost": Outcome(found, cost > halving_point(cost[found]), none),
    }
    corrected, uncorrected = [], []
    for seed in range(100):
        labels = np.random.default_rng(seed).choice(list("abcd"), 300, p=[0.5, 0.3, 0.17, 0.03]).tolist()
        tests = compare([divide("team", labels)], outcomes)
        corrected.append(any(test["disparity"] for test in tests))
        uncorrected.append(any(test["p"] <= LEVEL for test in tests))
    assert np.mean(corrected) <= LEVEL < np.mean(uncorrected) / 2


def test_undecided_rows_cannot_make_a_disparity():
    everyone, first = np.ones(80, dtype=bool), np.arange(80) < 40
    teams, true = [divide("team", np.where(first, "a", "b").tolist())], np.arange(80) % 40 < np.where(first, 10, 30)
    [test] = compare(teams, {"recourse": Outcome(everyone, true, ~everyone)})
    assert test["disparity"]
    assert test["p"] == pytest.approx(2 * stats.fisher_exact([[10, 30], [30, 10]], "less").pvalue)
    assert test["low"] < test["difference"] == -0.5 < test["high"] < 0
    assert not compare(teams, {"recourse": Outcome(everyone, true, first & ~true)})[0]["disparity"]


def test_intervals_are_exact():
    for count, of in [(0, 5), (5, 5), (3, 70), (600, 1000)]:
        figures = share(count, of)
        assert (figures["low"], figures["high"]) == pytest.approx(stats.binomtest(count, of).proportion_ci())
    for size in (6, 11, 100):
        values = np.random.default_rng(size).exponential(size=size)
        figures = spread(values)
        assert (figures["median_low"], figures["median_high"]) == stats.quantile_test(values).confidence_interval()
    assert spread(np.arange(5.0))["median_low"] is None


@pytest.mark.parametrize(
    ("cells", "sizes"),
    [
        (["Male", "male ", "Male", "Female", "", None, "n/a"], {"Female": 1, "Male": 3, "(missing)": 3}),
        ([2020.0, "2020", 3, None], {"3": 1, "2020": 2, "(missing)": 1}),
        ([True, False, True], {"False": 1, "True": 2}),
        (list(range(1, 101)), {"1 to 25": 25, "26 to 50": 25, "51 to 75": 25, "76 to 100": 25}),
        ([0] * 900 + list(range(1, 31)), {"0": 900, "1 to 30": 30}),
        ([99] * 900 + list(range(1, 31)), {"1 to 30": 30, "99": 900}),
        ([None, None], {"(missing)": 2}),
    ],
)
def test_cells_become_groups(cells, sizes):
    assert [(name, rows.sum()) for name, rows in divide("x", cells).groups] == list(sizes.items())


def test_mistakes_are_named(explainer, tmp_path):
    rows = applicants(30).assign(name=[f"n{at}" for at in range(30)])
    with pytest.raises(SettingError, match="30 different values"):
        explainer.audit(rows, by="name")
    with pytest.raises(DataError, match="Did you mean 'team'"):
        explainer.audit(rows, by="taem")
    with pytest.raises(SettingError, match="by is a Series"):
        explainer.audit(rows, by=rows.team)
    with pytest.raises(DataError, match="no rows"):
        explainer.audit(rows.head(0))
    with pytest.raises(SettingError, match=r"\.html or \.json"):
        explainer.audit(rows).save(tmp_path / "report.pdf")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("by", [None, ["team", "defaults"]])
@pytest.mark.parametrize(
    ("cells", "finding"),
    [
        ({"income": 8900, "debt": 0, "defaults": 0}, "refuses 0 of 4"),
        ({"defaults": 1}, "Fixed facts alone guarantee the refusal of 4"),
        ({"income": "?!"}, "4 could not be read"),
    ],
)
def test_a_report_with_empty_figures_still_reads(explainer, tmp_path, cells, finding, by):
    audit = explainer.audit(applicants(4).assign(**cells), by=by, max_changes=None, time_limit=float("inf"))
    assert finding in audit.to_html()
    audit.save(tmp_path / "figures.json")
    assert json.loads((tmp_path / "figures.json").read_text()) == audit.to_dict()


def test_features_that_tie_are_all_named(explainer):
    rows = pd.DataFrame({"income": [3000], "debt": [2400], "defaults": [0]})
    assert set(explainer.explain(rows)[0].counterfactuals[0].changes) == {"income", "debt"}
    assert "Most often asked: Income <b> and debt, each for 1 of 1" in str(explainer.audit(rows))


def test_a_broken_direction_is_flagged():
    table = history()
    cases = table[list(FEATURES)]
    model = XGBClassifier(n_estimators=5, max_depth=3).fit(cases, table.good & (table.income < 8000))
    audit = Explainer(model, cases, FEATURES).audit(cases.head(50))
    assert audit.to_dict()["features"]["income"]["holds"] is False
    assert "The model breaks the declared direction of Income <b>" in str(audit)


def test_a_black_box_is_called_proved_only_within_effort():
    table = history()
    cases = table[list(FEATURES)]
    model = KNeighborsClassifier().fit(cases, table.good)
    with pytest.warns(monocf.MonocfWarning, match="within effort"):
        explainer = Explainer(model, cases, FEATURES)
    assert "every result is proved" in explainer.audit(table.head(30), by="team", actions=0).to_html()
    audit = explainer.audit(table.head(30), by="team", actions=0, effort=1)
    overall = audit.to_dict()["overall"]
    assert overall["found_unproved"] > 0
    assert "recourse may be commoner" in audit.to_html()
    assert "--effort 1 " in audit.to_html()


def test_the_command_gives_the_same_figures_and_can_be_run_again(explainer, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = applicants(200)
    rows.to_csv("new rows.csv", index=False, sep=";")
    explainer.save("loan.mcf")

    def run(*words):
        return CliRunner().invoke(commands(), list(words))

    result = run("audit", "loan.mcf", "new rows.csv", "--by", "team", "--by", "income", "--json", "first.json")
    assert result.exit_code == 0, result.output
    assert "The model refuses" in result.stdout
    first, expected = (
        json.loads((tmp_path / "first.json").read_text()),
        explainer.audit(rows, ["team", "income"]).to_dict(),
    )
    assert first == expected | {"run": expected["run"] | {key: first["run"][key] for key in ("files", "date")}}
    assert explainer.audit(pl.from_pandas(rows), ["team", "income"]).to_dict()["by"] == expected["by"]

    command = (tmp_path / "audit.html").read_text().split("<pre>")[1].split("</pre>")[0].replace("&#39;", "'")
    assert run(*shlex.split(command)[1:]).exit_code == 0
    assert json.loads((tmp_path / "report.json").read_text())["tests"] == first["tests"]

    for words, message in [
        (["--by", "taem"], "Did you mean 'team'"),
        (["-o", "report.pdf"], "ends in .html"),
        (["-o", "absent/report.html"], "folder"),
    ]:
        result = run("audit", "loan.mcf", "new rows.csv", *words)
        assert (result.exit_code, message in result.stderr) == (2, True)


def test_the_page_needs_nothing_and_keeps_text_as_text(explainer, page, tmp_path):  # noqa: F811
    rows = applicants(400).rename(columns={"team": "<i>team"}).astype({"debt": object})
    rows["<i>team"] = np.where(rows.defaults, SCRIPT, np.resize(["a", "b", "c", "d", "very" * 30], 400))
    rows.loc[0, "debt"] = '"><img src=x>'
    audit, path, requests = explainer.audit(rows, by="<i>team"), tmp_path / "report.html", []
    audit.save(path)
    page.on("request", lambda request: requests.append(request.url))
    page.goto(path.as_uri())
    assert requests == [path.as_uri()]
    assert page.title() == "Recourse audit by <i>team"
    assert page.locator("script, img").count() == 0
    assert page.get_by_role("rowheader", name=SCRIPT, exact=True).first.is_visible()
    assert page.get_by_role("rowheader", name="Income <b>", exact=True).first.is_visible()
    assert f"whose <i>team is {SCRIPT} are refused more often" in page.locator("#findings").inner_text()

    # The printable width of A4.
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 672, "height": 1000})
    assert page.evaluate("document.documentElement.scrollWidth") <= 672
    assert page.get_by_text("Signature").is_visible()

    page.goto("about:blank")
    page.set_content(audit._repr_html_())
    assert page.frame_locator("iframe").get_by_role("heading", level=1).inner_text() == "Recourse audit by <i>team"


def test_adverse_impact_is_the_ratio_of_acceptance_rates(explainer):
    rows = applicants(600)
    accepted = explainer.model.predict(rows).astype(bool)
    rows.loc[~accepted & (rows.index % 3 == 0), "team"] = "green"
    rows.loc[np.flatnonzero(accepted)[:12], "team"] = ["green"] * 10 + ["tiny"] * 2
    rates = pd.Series(accepted).groupby(rows.team).mean()
    for given, reference in ((None, rates[["red", "blue"]].idxmax()), ("RED", "red"), ({"team": "green"}, "green")):
        audit = explainer.audit(rows, by="team", reference=given, actions=0)
        impact = audit.to_dict()["by"][0]["adverse_impact"]
        assert impact["reference"] == reference
        assert {x["group"]: x["ratio"] for x in impact["groups"]} == pytest.approx(dict(rates / rates[reference]))
        assert [x["group"] for x in impact["groups"] if x["below_four_fifths"]] == list(
            rates.index[rates / rates[reference] < 0.8]
        )
        assert ("for green against" in repr(audit)) == (reference != "green")
    with pytest.raises(SettingError, match="Did you mean 'green'"):
        explainer.audit(rows, by="team", reference="gren")
    with pytest.raises(SettingError, match="for each column"):
        explainer.audit(rows, by=["team", "defaults"], reference="red")


def test_the_interval_of_a_ratio_covers_it():
    sizes, chances, covered = (12, 25), (0.3, 0.6), 0.0
    grouping = divide("team", ["a"] * sizes[0] + ["b"] * sizes[1])
    for counts in np.ndindex(sizes[0] + 1, sizes[1] + 1):
        accepted = np.concatenate([np.arange(size) < count for size, count in zip(sizes, counts, strict=True)])
        everyone = np.ones(len(accepted), dtype=bool)
        group = adverse_impact(grouping, Outcome(everyone, ~accepted, ~everyone), "b")["groups"][0]
        if group["ratio"] is not None and group["low"] <= 0.5 <= group["high"]:
            covered += stats.binom.pmf(counts, sizes, chances).prod()
    assert 0.95 <= covered < 0.999


def test_the_report_speaks_of_rules_scores_and_common_actions(page):  # noqa: F811
    cases, rows = history()[list(FEATURES)], applicants(200)
    model = DecisionTreeRegressor(max_depth=6).fit(cases, cases.debt - cases.income + 3000)
    features = FEATURES | {"debt": Feature("down", step=100, max_move="90%")}
    explainer = Explainer(model, cases, features, at_most=0, require={"No <i>default": "defaults == 0"})
    audit, scores = explainer.audit(rows, by="team", actions=2, max_changes=1), model.predict(rows[list(FEATURES)])
    overall, actions = audit.to_dict()["overall"], explainer.actions(rows, 2, max_changes=1)
    assert overall["refused"]["count"] == ((scores > 0) | (rows.defaults > 0)).sum()
    assert overall["failed"]["No <i>default"]["count"] == rows.defaults.sum()
    assert overall["first_reason"]["No <i>default"]["count"] == rows.defaults.sum()
    stuck = np.array([x.status == "impossible" for x in explainer.explain(rows, k=1, max_changes=1)])
    assert overall["first_reason"]["income"]["count"] == sum(
        x.reasons[0].name == "income" for x in explainer.reasons(rows[stuck])
    )
    assert overall["score"]["median"] == np.median(scores)
    page.set_content(audit.to_html())
    assert "fail 'No <i>default'" in page.inner_text("#findings")
    assert "at_most = 0" in page.inner_text("main")
    assert page.locator("#actions tbody th").all_inner_texts() == [action.action for action in actions]
    widths = [bar.bounding_box()["width"] for bar in page.locator("#actions .added").all()]
    assert widths[1] / widths[0] == pytest.approx(actions[1].turned / actions[0].turned, abs=0.02)


def test_a_few_blanks_do_not_make_the_headline():
    explainer = Explainer(model_of(["income"], ("income", 50, -2, 2)), whole_numbers("income"), {"income": "up"})
    rows = pd.DataFrame({"income": [*[90] * 80, *[90, 0] * 6, 0], "sex": [*["f", "m"] * 40, *[None] * 13]})
    text = str(explainer.audit(rows, by="sex"))
    assert "The adverse-impact ratio by sex is 1.00 for m against f" in text
    assert "Blanks and small groups say little, but by sex the ratio is 0.46 for (missing) (13 rows)." in text


def test_the_report_speaks_of_further_models_and_a_threshold_that_moves():
    cases = whole_numbers("income", "term", "devices")
    model = model_of(["income"], ("income", 50, logit(0.65), logit(0.9)))
    whole = {"scores": {"fraud": model_of(["devices"], ("devices", 95, -4, 2))}, "require": {"Fraud": "fraud < 0.1"}}
    explainer = Explainer(
        model, cases, {"income": Feature("up", max_move=1)}, cutoff="0.7 if term > 50 else 0.6", **whole
    )
    rows = pd.DataFrame({"income": 10, "term": [70, 80, 20, 20], "devices": [0, 0, 0, 99]})
    report = explainer.audit(rows)
    counts = {name: share["count"] for name, share in report.to_dict()["overall"]["first_reason"].items()}
    assert (
        counts
        == Counter(row.reasons[0].name for row in explainer.reasons(rows) if row.reasons)
        == {"term": 2, "Fraud": 1}
    )
    assert re.search(r"Score fraud</dt><dd>\w+, which reads devices", report.to_html())
    assert "&gt;= (0.7 if term &gt; 50 else 0.6), and" in report.to_html()
