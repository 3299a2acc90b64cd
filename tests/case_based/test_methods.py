"""MBC, GCF and their explanation cases against the paper's definitions in plain loops, on random problems."""

import numpy as np
import pandas as pd
import pytest
import xgboost
from brute import accepts, are_valid, brute_force, moves
from by_hand import Pairs, window_corners
from problems import random_features, random_model, random_request, random_table, rejected_rows

from monocf import GCF, MBC, Explainer, Feature
from monocf.case_based import cases as cases_module
from monocf.case_based import gcf as gcf_module

pytestmark = pytest.mark.filterwarnings("ignore::monocf.MonocfWarning")


def small_problem(seed, size=60):
    random = np.random.default_rng(seed)
    table = random_table(random, 200)
    model = random_model(random, table)
    options = {"tolerance": random.choice([0.02, 0.15]), "min_share": random.choice([0.0, 0.01, 0.05])}
    rows = rejected_rows(model, table[size:], {"desired": 1, "cutoff": None}, 6)[:-1]
    return model, table[:size], rows, random_features(random), int(random.integers(1, 4)), options


def without_codes(features):
    return {name: x for name, x in features.items() if not x.missing} or {"a": Feature("any")}


@pytest.mark.parametrize("max_changes", [2, 3])
def test_mbc_finds_the_corners_of_a_sliding_window(max_changes):
    directions, sizes = {"a": "up", "b": "down", "c": "up", "d": "down"}, set()
    for seed in range(4):
        random = np.random.default_rng(seed)
        table = pd.DataFrame(random.integers(0, 9, (400, 5)), columns=[*directions, "fixed"])
        label = table @ [1, -1, 1, -1, 0.5] + random.normal(size=400) > 3
        model = xgboost.XGBClassifier(n_estimators=25, max_depth=3, monotone_constraints=(1, -1, 1, -1, 0))
        model, cases = model.fit(table, label), table[:90]
        rows = table[90:][model.predict(table[90:]) == 0].head(6)
        pairs = Pairs(model, cases, max_changes, 0.02, 0.01)
        got = Explainer(model, cases, directions).explain(rows, None, max_changes, "mbc", distinct=False)
        for at, record in enumerate(rows.to_dict("records")):
            neighbour, expected = pairs.nearest(record, pairs.rejected)[0], set()
            for names in pairs.sets_of(neighbour, directions):
                axes = {x: range(record[x], 9) if directions[x] == "up" else range(record[x], -1, -1) for x in names}
                expected |= window_corners(model, rows.iloc[[at]], axes)
            assert {frozenset(answer.changes.items()) for answer in got[at].counterfactuals} == expected
            assert (got[at].status, got[at].proved) == ("found" if expected else "not_found", False)
            sizes |= set(map(len, expected))
            for answer in got[at].counterfactuals:
                assert answer.precedent[0] == neighbour
                assert answer.changes.keys() <= pairs.pairs[answer.precedent]
    assert sizes == set(range(1, max_changes + 1))


def test_mbc_gives_the_cheapest_minimal_points_within_its_sets_on_any_model():
    answered = 0
    for seed in range(12):
        model, cases, rows, features, max_changes, options = small_problem(seed)
        features, pairs = without_codes(features), Pairs(model, cases, max_changes, **options)
        got = Explainer(model, cases, features).explain(rows[:3], 3, max_changes, MBC(**options))
        for at, record in enumerate(rows[:3].to_dict("records") if pairs.rejected else ()):
            sets = pairs.sets_of(pairs.nearest(record, pairs.rejected)[0], features)
            every = brute_force(model, cases, rows.iloc[[at]], features, k=None, max_changes=max_changes)
            expected = [changes for changes, _ in every if any(changes.keys() <= names for names in sets)][:3]
            assert [answer.changes for answer in got[at].counterfactuals] == expected
            answered += bool(expected)
    assert answered >= 8


def test_gcf_and_explanation_cases_match_plain_loops(monkeypatch):
    kinds = set()
    for seed in range(12):
        model, cases, rows, features, max_changes, options = small_problem(seed)
        features, pairs = without_codes(features), Pairs(model, cases, max_changes, **options)
        explainer = Explainer(model, cases, features)
        summary = explainer.explanation_cases(GCF(**options), max_changes)
        assert (summary.count, list(summary.kept), summary.estimated) == (len(pairs.pairs), pairs.kept, False)
        assert summary.share == pytest.approx(pairs.share)
        explanations = explainer.explain(rows, max_changes=max_changes, method=GCF(**options))
        with monkeypatch.context() as patch:
            patch.setattr(gcf_module, "_PATIENCE", 1)
            assert list(explainer.explain(rows, max_changes=max_changes, method=GCF(**options))) == list(explanations)
        for at, got in enumerate(explanations):
            expected = pairs.gcf_cost(rows.iloc[[at]], features)
            assert [answer.cost for answer in got.counterfactuals] == pytest.approx([expected[0]] if expected else [])
            assert all(answer.changes.keys() <= pairs.pairs[answer.precedent] for answer in got.counterfactuals)
            kinds.add("none" if expected is None else "adapted" if expected[1] else "copied")
    assert kinds == {"none", "adapted", "copied"}


@pytest.mark.parametrize("method", ["mbc", "gcf"])
def test_answers_obey_every_limit_and_exact_does_at_least_as_well(method):
    answered = cheaper = 0
    for seed in range(16):
        random = np.random.default_rng(seed)
        table, features, request = random_table(random), random_features(random), random_request(random)
        model, rule = random_model(random, table), {name: request.pop(name) for name in ("desired", "cutoff")}
        rows = table[~accepts(model, table, **rule)[1]].head(25)
        # The limits arrive with the call, on top of an explainer that allows something else.
        standing = {name: Feature("never", missing=feature.missing) for name, feature in features.items()}
        explainer = Explainer(model, table, {**standing, "fixed": "any"}, **rule)
        request["features"] = {**features, "fixed": "never"}
        results = zip(
            explainer.explain(rows, method=method, **request), explainer.explain(rows, **request), strict=True
        )
        for at, (got, exact) in enumerate(results):
            assert got.status in ("found", "not_found")
            assert not got.proved
            if got.status == "not_found":
                assert "exact" in got.message
                continue
            best = got.counterfactuals[0]
            assert exact.counterfactuals[0].cost <= best.cost * (1 + 1e-9)
            answered, cheaper = answered + 1, cheaper + (exact.counterfactuals[0].cost < best.cost * 0.99)
            if at < 3:
                assert are_valid(model, rows.iloc[[at]], [x.changes for x in got.counterfactuals], **rule).all()
                for answer in got.counterfactuals:
                    assert len(answer.changes) <= (request["max_changes"] or 5)
                    costs = [
                        {new: cost for new, _, cost in moves(table[name], rows[name].iloc[at], features[name])[0]}[
                            value
                        ]
                        for name, value in answer.changes.items()
                    ]
                    assert answer.cost == pytest.approx(sum(costs))
    assert answered > 50
    assert cheaper > 0


@pytest.mark.parametrize("method", ["mbc", "gcf"])
def test_results_do_not_depend_on_threads_batches_or_row_order(method, monkeypatch):
    random = np.random.default_rng(3)
    table = random_table(random)
    features = dict.fromkeys(["a", "b", "c", "colour", "grade"], "any")
    explainer = Explainer(random_model(random, table, 3), table[:150], features)
    together = explainer.explain(table[150:], method=method, threads=1)
    assert together.counts()["found"] > 20
    assert explainer.explain(table[150:][::-1], method=method, threads=3)[::-1] == list(together)
    monkeypatch.setattr(gcf_module, "_BATCH", 5)
    monkeypatch.setattr(gcf_module, "_OPEN_CELLS", 450)
    assert explainer.explain(table[150:162], method=method) == together[:12]


def test_a_sampled_count_is_close_to_the_true_one(monkeypatch):
    random = np.random.default_rng(1)
    table = random_table(random, 1000)
    model = random_model(random, table, 3)
    counted = Explainer(model, table, {"a": "any"}).explanation_cases()
    monkeypatch.setattr(cases_module, "_MAX_PAIRS", 50_000)
    sampled = Explainer(model, table, {"a": "any"}).explanation_cases()
    assert (counted.estimated, sampled.estimated, sampled.kept) == (False, True, counted.kept)
    assert sampled.count == pytest.approx(counted.count, rel=0.08)
    assert str(sampled).startswith("about ")
