"""The harness must catch wrong answers and hold its limits. Scripted rivals run through the real worker process."""

import json
import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
from matplotlib.image import imread
from xgboost import XGBClassifier

from benchmarks import chart, compare, serve, speed, workloads
from benchmarks.rivals.problem import Problem
from benchmarks.rivals.process import ROOT, Rival

SCRIPTED = """
import itertools
import numpy as np
from benchmarks.rivals.problem import Reply

class BruteForce:
    def __init__(self, problem, threads):
        self.problem = problem
    def solve(self, row):
        print("noise on standard output")
        grid = np.array(list(itertools.product(*(np.arange(a, b + 1) for a, b in zip(*self.problem.box(row))))))
        points = grid[self.problem.model.predict_proba(grid)[:, 1] >= 0.6]
        points = points[(points != row).sum(axis=1) <= self.problem.max_changes]
        return Reply("optimal" if len(points) else "impossible", points.tolist())
"""
# These never look at the model, whose library takes seconds to import.
UNHELPFUL = """
import time
from benchmarks.rivals.problem import Problem, Reply

Problem.load = lambda folder: None

class Denies:
    def __init__(self, problem, threads):
        pass
    def solve(self, row):
        return Reply("impossible", [])

class Hangs(Denies):
    def solve(self, row):
        time.sleep(600)

class GivesUp(Denies):
    def solve(self, row):
        return Reply("timeout", [])

class Crashes(Denies):
    def solve(self, row):
        raise ValueError("the rival's own words")
"""
RIVALS_PYTHON = Path(os.environ.get("MONOCF_RIVALS_PYTHON", ROOT / ".venv-rivals/bin/python"))


@pytest.fixture(scope="module")
def workload():
    """Accepts a + b - c + fixed >= 4, on columns that run from -3 to 3."""
    cases = pd.DataFrame(np.random.default_rng(0).integers(-3, 4, (4000, 4)), columns=["a", "b", "c", "fixed"])
    label = cases.a + cases.b - cases.c + cases.fixed >= 4
    model = XGBClassifier(n_estimators=40, max_depth=4, n_jobs=1, random_state=0).fit(cases, label)
    rejected = cases[model.predict_proba(cases)[:, 1] < 0.6].head(50)
    return workloads.Workload("A", model, cases, {"a": "up", "b": "any", "c": "down"}, 0.6, 2, rejected)


@pytest.fixture
def run(workload, tmp_path, monkeypatch):
    (tmp_path / "scripted.py").write_text(SCRIPTED)
    (tmp_path / "unhelpful.py").write_text(UNHELPFUL)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setattr(workloads, "load", lambda *_: workload)
    for name in ("BruteForce", "Denies", "Hangs", "GivesUp", "Crashes"):
        module = "scripted" if name == "BruteForce" else "unhelpful"
        monkeypatch.setitem(compare.RIVALS, name, Rival(name, f"{module}:{name}", "numpy", True, "A"))

    def run(options, python=sys.executable):
        code = compare.main(["-o", str(tmp_path), "--workloads", "A", "--rivals-python", str(python), *options.split()])
        results = json.loads((tmp_path / "results.json").read_text(encoding="utf-8"))
        return code, results["workloads"]["A"], (tmp_path / "results.md").read_text(encoding="utf-8")

    return run


@pytest.mark.parametrize(
    ("point", "cost"),
    [
        ([3, 3, 0, 0], 1.0),
        ([1, 0, 0, 0], None),  # rejected by the model
        ([3, 3, -1, 0], None),  # over the cap
        ([3, 0, 0, 3], None),  # a fixed feature
        ([4, 3, 0, 0], None),  # out of range
        ([2.5, 3, 0, 0], None),  # not whole
        ([np.nan, 3, 0, 0], None),
    ],
)
def test_answers_are_checked_and_costed(workload, point, cost):
    problem = Problem(workload.model, workload.cases, workload.features, 0.6, 2, 1)
    assert problem.cheapest(np.zeros(4), [point]) == cost


def test_the_cheapest_answer_in_an_allowed_direction_counts(workload):
    problem = Problem(workload.model, workload.cases, workload.features, 0.6, 2, 1)
    row, backwards = np.array([3.0, -3, 0, 0]), [2, 3, 0, 0]
    assert workload.model.predict_proba([backwards])[0, 1] > 0.6
    assert problem.cheapest(row, [backwards]) is None
    assert problem.cheapest(row, [[3, 3, 0, 0], backwards, [3, 2, 0, 0]]) == pytest.approx(5 / 6)


def tool(claim, cost, exact=True, seconds=1.0, threads=1):
    row = {"id": 7, "claim": claim, "cost": cost, "answered": cost is not None or claim == "optimal"}
    return {"label": claim, "exact": exact, "threads": threads, "rows": [row | {"seconds": seconds}]}


@pytest.mark.parametrize(
    ("ours", "theirs", "fails"),
    [
        (("optimal", 0.5), ("optimal", 0.5 + 1e-12), False),
        (("optimal", 0.5), ("optimal", 0.499), True),
        (("optimal", 0.5), ("optimal", 0.501), True),
        (("optimal", 0.5), ("impossible", None), True),
        (("impossible", None), ("optimal", 0.5), True),
        (("impossible", None), ("impossible", None), False),
        (("optimal", 0.5), ("timeout", 0.9), False),
        (("optimal", 0.5), ("unproved", 0.4, False), True),
        (("timeout", None), ("optimal", 0.5), True),
        (("optimal", None), ("timeout", None), True),
        (("error", None), ("timeout", None), True),
    ],
)
def test_disagreements(ours, theirs, fails):
    assert bool(compare.disagreements({"monocf": tool(*ours), "rival": tool(*theirs)})) == fails


def test_speed_up_is_over_the_fastest_exact_rival_on_one_thread():
    tools = {
        "monocf": tool("optimal", 1, seconds=0.5),
        "slow": tool("optimal", 1, seconds=50),
        "fastest": tool("timeout", None, seconds=10),
        "parallel": tool("optimal", 1, seconds=2, threads=8),
        "inexact": tool("unproved", 1, exact=False),
    }
    assert chart.speed_up({"tools": tools}) == {"rival": "timeout", "times": 20, "at_least": True}


def test_monocf_agrees_with_brute_force(run, tmp_path):
    code, entry, table = run("--tools monocf BruteForce")
    assert (code, entry["disagreements"]) == (0, [])
    assert {row["claim"] for row in entry["tools"]["monocf"]["rows"]} == {"optimal", "impossible"}
    assert "| 40 of the 40 that a rival proved |" in table
    assert imread(tmp_path / "results.png").std() > 0


def test_a_false_proof_fails_the_run(run):
    code, _, table = run("--tools BruteForce Denies --rows 5")
    assert code == 1
    assert "Denies says impossible, but BruteForce has an answer" in table


def test_a_hung_rival_is_killed_and_given_up(run):
    before = set(psutil.Process().children())
    code, entry, table = run("--tools Hangs --rows 5 --limit 0.1")
    assert set(psutil.Process().children()) <= before
    assert code == 0
    assert [row["seconds"] for row in entry["tools"]["Hangs"]["rows"]] == [0.1] * 3
    assert "3 of 3 rows timed out; stopped with 2 rows left" in table
    assert "≥ 100 ms" in table


def test_no_give_up_runs_every_row_and_a_crash_keeps_earlier_results(run):
    code, _, table = run("--tools GivesUp Crashes --rows 5 --no-give-up")
    assert code == 1
    assert "5 of 5 rows timed out" in table
    assert "the rival's own words" in table


def test_an_interrupted_run_keeps_what_it_has(run, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(compare, "run_ours", interrupt)
    with pytest.raises(KeyboardInterrupt):
        run("--tools BruteForce monocf --rows 2")
    table = (tmp_path / "results.md").read_text(encoding="utf-8")
    assert "unfinished" in table
    assert "| BruteForce |" in table


@pytest.mark.parametrize(("cpu", "flagged"), [(0.95, False), (0.85, True)])
def test_a_busy_machine_is_flagged(cpu, flagged):
    quiet = {"wall": 1, "cpu": 1}
    rival = tool("optimal", 1) | {"setup": quiet, "version": "1"}
    rival["rows"][0].update(wall=1, cpu=cpu)
    entry = {"sample": 1, "predict_proba": quiet, "tools": {"rival": rival}, "crashes": [], "disagreements": []}
    table = chart.table({"complete": True, "limit": 1, "machine": compare.machine(), "workloads": {"A": entry}})
    assert ("**busy**" in table) == flagged


@pytest.mark.skipif(not RIVALS_PYTHON.is_file(), reason="the rivals' environment is not installed")
def test_the_real_rivals_agree_with_brute_force(run):
    code, entry, _ = run("--tools BruteForce ocean treecf-exact treecf-genetic dice nice --rows 12", RIVALS_PYTHON)
    assert (code, entry["crashes"], entry["disagreements"]) == (0, [], [])
    for rival in entry["tools"].values():
        assert any(row["cost"] for row in rival["rows"])
        assert not rival["exact"] or all(row["claim"] in ("optimal", "impossible") for row in rival["rows"])


@pytest.mark.parametrize(("seconds", "proved", "verdict"), [(30, 200, "met"), (31, 200, "MISSED"), (30, 199, "MISSED")])
def test_a_target_needs_the_ratio_and_every_proof(monkeypatch, capsys, seconds, proved, verdict):
    timings = {speed.Job("I"): speed.Timing(1, 1, 200, 200), speed.Job("I", k=5): speed.Timing(seconds, 1, proved, 200)}
    monkeypatch.setattr(speed, "measure", lambda job, _: timings[job])
    assert speed.main(["--parts", "search", "--workloads", "I"]) == (verdict == "MISSED")
    assert capsys.readouterr().out.endswith(f"| At most 30 times I, k=1 | {verdict} |\n")


def test_a_row_counts_once_however_many_answers_it_has(workload, tmp_path, monkeypatch):
    monkeypatch.setattr(workloads, "load", lambda *_: workload)
    timing = speed.measure(speed.Job("A", k=5, rows=30), tmp_path)
    assert (timing.proved, timing.rows) == (30, 30)


def test_the_load_test_tells_right_replies_from_wrong_ones(tmp_path):
    _, cases = serve.set_up(path := tmp_path / "loan.mcf")
    one_of = {case.expected[0]["status"]: case for case in cases}
    found, impossible = one_of["found"], one_of["impossible"]
    with serve.serving(path) as (address, _):
        replies = serve.together(address, [found, impossible, found._replace(body=impossible.body)], 3, 1)
    assert [right for _, right in replies] == [True, True, False]


def test_a_missing_table_is_named_with_its_source(tmp_path):
    with pytest.raises(workloads.MissingDataError, match=r"heloc\.csv is missing.*FICO.*--data"):
        workloads.load("A", tmp_path)


def test_heloc_workloads(public_data):
    a, d, e = (workloads.load(name, public_data) for name in "ADE")
    assert a.cases.shape == (9861, 23)
    assert a.cases.min().min() == 0
    assert len(a.features) == 12
    assert a.rejected.index.equals(a.cases.index[a.model.predict_proba(a.cases)[:, 1] < 0.6])
    assert d.features == dict.fromkeys(a.features, "any")
    assert (a.max_changes, e.max_changes) == (3, None)
    assert e.rows.equals(a.rows.head(2000))
    j = workloads.load("J", public_data)
    assert (j.features, j.max_changes) == (dict.fromkeys(a.cases, "any"), None)
    assert j.rows.equals(d.rows.head(200))
