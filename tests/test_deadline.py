"""Every call that searches keeps its deadline. The clock here is a fake, so no test depends on the machine's speed."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn.neighbors import KNeighborsClassifier
from stumps import model_of, whole_numbers

from monocf import Explainer, MonocfWarning, SettingError, deadline
from monocf.deadline import Cancelled, Deadline, current, time_limited
from monocf.search import masks
from monocf.search.black_box import enumeration

HOUR = 3600
ENDLESS = {"k": None, "max_changes": None, "distinct": False}


@pytest.fixture(scope="module")
def hard():
    """An explainer and rows whose answers could not all be listed in a lifetime."""
    cases = pd.DataFrame(np.random.default_rng(0).normal(0, 9, (1000, 30)).round()).add_prefix("x")
    model = xgboost.XGBClassifier(n_estimators=40, max_depth=4).fit(cases, cases.sum(axis=1) > 0)
    return Explainer(model, cases, dict.fromkeys(cases, "any")), cases[model.predict(cases) == 0].head(2), cases


@pytest.fixture
def racing(monkeypatch):
    """Makes each look at the clock take so many seconds."""
    return lambda seconds: monkeypatch.setattr(deadline, "monotonic", itertools.count(0, seconds).__next__)


def test_rows_share_what_is_left_and_an_inner_call_ends_with_the_outer(monkeypatch):
    now = [0]
    monkeypatch.setattr(deadline, "monotonic", lambda: now[0])
    with time_limited(2, rows=5):
        now[0] = 4
        assert (current().share(1, 2), current().share(6, 2)) == (2, 1)
        with time_limited(None) as inner:
            assert (inner.left(), inner.passed()) == (6, False)
            now[0] = 11
            assert (inner.left(), inner.passed()) == (0, True)
    assert current().left() == math.inf


@pytest.mark.parametrize("threads", [1, 2])
def test_the_compiled_search_ends_with_the_call(hard, racing, threads):
    explainer, rows, _ = hard
    racing(HOUR / 5)
    assert not any(x.proved for x in explainer.explain(rows, **ENDLESS, threads=threads, time_limit=HOUR))


@pytest.mark.parametrize("threads", [1, 2])
def test_a_cancelled_call_leaves_the_compiled_search(hard, monkeypatch, threads):
    (explainer, rows, _), request, looks = hard, Deadline(), itertools.count()
    monkeypatch.setattr(deadline, "monotonic", lambda: (next(looks) >= 10 and request.cancel()) or 0)
    with request.applied(), pytest.raises(Cancelled) as raised:
        explainer.explain(rows, **ENDLESS, threads=threads, time_limit=None)
    assert any(entry.name.endswith("Searcher.run") for entry in raised.traceback)


@pytest.mark.parametrize("method", ["exact", "mbc", "gcf"])
def test_time_spent_before_the_search_counts(hard, racing, method):
    explainer, rows, _ = hard
    racing(10 * HOUR)
    assert explainer.explain(rows, method=method, time_limit=HOUR).counts() == {"timeout": 2}


def test_a_model_that_cannot_be_read_is_not_searched_past_the_deadline(hard, racing):
    *_, cases = hard
    model = KNeighborsClassifier().fit(cases, cases.sum(axis=1) > 30)
    with pytest.warns(MonocfWarning):
        explainer = Explainer(model, cases, {"x0": "up", "x1": "up"})
    racing(10 * HOUR)
    assert explainer.explain(cases[model.predict(cases) == 0][:2], time_limit=HOUR).counts() == {"timeout": 2}


def test_points_are_not_counted_past_the_deadline(hard, monkeypatch):
    """With no cap, hundreds of ever larger counts come before the model is first asked. Each takes an hour here."""
    *_, cases = hard
    explainer, counts, shell = (
        Explainer(lambda x: x.sum(axis=1) > 150, cases, dict.fromkeys(cases, "any")),
        [],
        enumeration.shell,
    )
    monkeypatch.setattr(enumeration, "shell", lambda *arguments: counts.append(1) or shell(*arguments))
    monkeypatch.setattr(deadline, "monotonic", lambda: len(counts) * HOUR)
    assert explainer.explain(cases[:1], max_changes=None, time_limit=HOUR).counts() == {"timeout": 1}
    assert len(counts) == 1


def test_common_actions_past_the_deadline_claim_nothing(hard, racing):
    explainer, rows, _ = hard
    racing(10 * HOUR)
    actions = explainer.actions(rows, time_limit=HOUR)
    assert (actions.turned, actions.upper_bound) == (0, 2)


def test_monotonicity_past_the_deadline_proves_nothing(racing):
    """The model rises with `x`, which only a search can show, since one of its two trees falls."""
    explainer = Explainer(model_of(["x"], ("x", 50, 0, 2), ("x", 50, 0, -1)), whole_numbers("x"), {"x": "up"})
    assert explainer.monotonicity()["x"].direction == "increasing"
    racing(10 * HOUR)
    assert explainer.monotonicity(HOUR)["x"].direction == "unknown"


def test_masks_that_would_be_too_large_are_not_begun(hard, monkeypatch):
    explainer, rows, cases = hard
    monkeypatch.setattr(masks, "MAX_BYTES", 1000)
    monkeypatch.delattr(masks, "build_tables")
    assert Explainer(explainer.model, cases, {"x0": "any"}).explain(rows)[0].proved


def test_reasons_past_the_deadline_are_all_given_and_claim_no_turn(hard, racing):
    explainer, rows, _ = hard
    whole = explainer.reasons(rows[:1], k=2)[0].reasons
    assert None not in [x.could_turn for x in whole]
    racing(10 * HOUR)
    hurried = explainer.reasons(rows[:1], k=2, time_limit=HOUR)[0].reasons
    assert [(x.text, x.could_turn) for x in hurried] == [(x.text, None) for x in whole]


@pytest.mark.filterwarnings("ignore:Letters name columns")
def test_no_other_call_searches_past_its_deadline(hard, racing):
    explainer, rows, _ = hard
    racing(10 * HOUR)
    limits = {"max_changes": None, "time_limit": HOUR}
    assert {x["A"].status for x in explainer.ladder(rows, {"A": 0.9}, **limits)} == {"timeout"}
    assert not any(x.proved for x in explainer.diagnose(rows, **limits))
    assert [x.text for x in explainer.certify(rows, **limits)] == [None, None]
    assert explainer.compare(explainer, rows, **limits).to_frame()["answers"].tolist() == [0, 0]
    assert {x.could_turn for letter in explainer.notices(rows, **limits) for x in letter.reasons} == {None}


def test_an_audits_proofs_of_direction_end_with_it(monkeypatch):
    """The clock stands still but for the common actions, so a proof with a limit of its own would finish."""
    explainer = Explainer(model_of(["x"], ("x", 50, -1, 3), ("x", 50, 0, -1)), whole_numbers("x"), {"x": "up"})
    assert explainer.audit([{"x": 0}]).to_dict()["features"]["x"]["direction"] == "increasing"
    now = [0]
    monkeypatch.setattr(deadline, "monotonic", lambda: now[0])
    monkeypatch.setattr("monocf.audit.audit.common_actions", lambda *_: now.__setitem__(0, HOUR))
    assert explainer.audit([{"x": 0}]).to_dict()["features"]["x"]["direction"] == "unknown"


def test_a_calibration_that_runs_out_of_time_says_so(racing):
    cases = whole_numbers("x")
    model, *retrained = (model_of(["x"], ("x", at, -1, 1)) for at in range(50, 55))
    racing(10 * HOUR)
    with pytest.raises(SettingError, match="could not be calibrated in 10 s for each of 50 cases"):
        Explainer(model, cases, {"x": "up"}, lasting=0.5, retrained=retrained)
