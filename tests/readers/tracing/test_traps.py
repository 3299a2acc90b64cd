"""Code that would be misread only at points that no case holds, so that trial rows alone cannot show the error."""

import warnings
from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from brute import assert_exact
from readers.tracing.feature_code import FEATURES, Step, clients, numbers
from readers.tracing.test_pipelines import around, assert_read, assert_saved_alike, own, refused, trees, why_unread
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import VotingClassifier
from sklearn.pipeline import make_pipeline, make_union
from zoo import encoders

from monocf import Explainer, Feature

pytestmark = pytest.mark.filterwarnings("ignore")
ODD = 12_345  # no case, and no trial row, has this limit
AGES = pd.DataFrame({"rate": [2.0]}, index=[17])


def catches_a_rare_error(X):
    X = numbers(X)
    try:
        X["room"] = (X.limit.fillna(0).clip(0, 1e6) - ODD).rdiv(1e5).astype(int)
    except ValueError:
        X["room"] = 0
    return X


def has_numpy_raise(X):
    try:
        with np.errstate(divide="raise"):
            return numbers(X).assign(room=1 / (X.limit.to_numpy(float) - ODD))
    except FloatingPointError:
        return numbers(X).assign(room=0.0)


def hands_a_cell_to_compiled_code(X):
    return numbers(X).assign(room=X.limit.apply(lambda x: float(Decimal(x)) if x == ODD else 0.0))


def catches_what_a_stand_in_raises(X):
    def room(limit):
        try:
            return float(Decimal(limit)) if limit == ODD else 0.0
        except TypeError:
            return 0.0

    return numbers(X).assign(room=X.limit.apply(room))


def fills_while_converting(X):
    return numbers(X).assign(room=X.limit.fillna(0).replace(ODD, np.nan).to_numpy(na_value=-1.0))


def maps_by_intervals(X):
    return numbers(X).assign(room=X.limit.map(pd.Series([1.0], pd.IntervalIndex.from_breaks([ODD - 1, ODD]))))


def lines_up_by_index(X):
    return numbers(X).assign(room=pd.Series(np.where(X.limit > 4000, 1, 0)))


def sorts_by_index(X):
    return numbers(X).sort_index()


def treats_integers_apart(X):
    X = numbers(X)
    for name in X.columns:
        if X[name].dtype == "int64":
            X[name] = X[name].replace(ODD, 0)
    return X


def picks_integers(X):
    X = numbers(X)
    names = X.select_dtypes("int64").columns
    return X.assign(**X[names].replace(ODD, 0))


def divides_arrays_of_integers(X):
    return numbers(X).assign(room=X.age.to_numpy() // (X.limit.to_numpy() - ODD))


def overflows_past_the_cases(X):
    return numbers(X).assign(room=X.limit * X.limit * X.limit * X.limit * 400)


def caps_an_array_of_integers(X):
    limits = X.limit.to_numpy(copy=True)
    limits[limits == ODD] = 0.5
    return numbers(X).assign(limit=limits)


def fills_like_integers(X):
    return numbers(X).assign(room=np.where(X.limit == ODD, np.full_like(X.limit.to_numpy(), 0.5), 0))


def this_year():
    return date.today().year


def counts_years_to_today(X):
    return numbers(X).assign(born=this_year() - X.age)


def counts_days_to_today(X):
    return numbers(X).assign(days=X.home.map(lambda _: (pd.Timestamp("today") - pd.Timestamp("2001-02-03")).days))


class KeepsAColumnOnItself(Step):
    @property
    def is_odd(self):
        return self.odd_

    def transform(self, X):
        self.odd_ = X.limit == ODD
        return numbers(X).assign(room=self.is_odd)


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        (catches_a_rare_error, "catches an error that some rows raise"),
        (has_numpy_raise, "has NumPy raise errors"),
        (hands_a_cell_to_compiled_code, "hands a number to a function"),
        (catches_what_a_stand_in_raises, "hands a number to a function"),
        (fills_while_converting, "to_numpy"),
        (maps_by_intervals, "looks numbers up among"),
        (lines_up_by_index, "by their index"),
        (sorts_by_index, "other rows"),
        (treats_integers_apart, "treats integers and floats differently"),
        (picks_integers, "treats integers and floats differently"),
        (divides_arrays_of_integers, "an integer 0"),
        (caps_an_array_of_integers, "treats integers and floats differently"),
        (fills_like_integers, "treats integers and floats differently"),
        (counts_years_to_today, "today's date"),
        (counts_days_to_today, "today's date"),
        (KeepsAColumnOnItself, "from an earlier call"),
    ],
    ids=lambda x: getattr(x, "__name__", ""),
)
def test_it_is_named_with_its_line(code, reason):
    found = why_unread(code() if isinstance(code, type) else own(code))
    assert reason in str(found)
    assert "of test_traps.py: `" in found


def test_integers_that_overflow_are_put_to_the_model_as_integers():
    cases, outcomes = clients()
    step = own(lambda X: overflows_past_the_cases(X).drop(columns="limit"))
    model, features = make_pipeline(step, trees()).fit(cases, outcomes), {"limit": Feature("any", step=500, max=20_000)}
    assert "integers" in str(Explainer(model, cases, features)._problem.decision.why_inexact)
    assert_exact(model, cases, refused(model, cases, 20), features, k=1)


def spells_codes_by_the_batch(X):
    """Beside one blank home, every other row's code is spelt "1.0" or the like, which the encoder never saw."""
    return X.assign(home=X.home.map({"own": 1, "rent": 2, "parents": 3}).astype(str))


def test_a_step_in_which_one_blank_changes_the_other_rows_is_proved_by_trying():
    model, cases = around(spells_codes_by_the_batch), clients()[0]
    explainer = Explainer(model, cases, FEATURES)
    assert_exact(model, cases, refused(model, cases[cases.home == "rent"]), FEATURES, k=3, explainer=explainer)
    assert "one value for their column 'home' alone" in explainer._problem.decision.why_inexact


def test_a_row_that_holds_minus_zero():
    cases, features = clients()[0].astype({"bill1": float}), {"paid1": Feature("up", step=500)}
    step = own(lambda X: (X.paid1 / X.bill1).clip(-1, 1).to_frame("repaid").fillna(0))
    model = make_pipeline(step, trees()).fit(cases, (cases.paid1 > 0.3 * cases.bill1) * 1)
    assert_read(model, cases, cases.head(2).assign(paid1=0.0, bill1=[0.0, -0.0]), features)


@pytest.mark.parametrize("before", ["passthrough", own(lambda X: X.assign(use=X.bill1 / X.limit))])
def test_a_rule_that_gives_up_says_why_where_tracing_fails_too(before):
    encoder = encoders().TargetEncoder(cols=["home", "term"], composite_cols=[("age", "late1")])
    assert why_unread(before, encoder) == "its TargetEncoder joins columns (train it without composite_cols)"


def caps_in_place(X):
    X.loc[X.limit == ODD, "limit"] = 0
    return numbers(X)


class HoldsAStep(Step):
    def fit(self, X, y=None):
        self.step_ = own(caps_in_place).fit(X)
        return self

    def transform(self, X):
        return self.step_.transform(X).assign(room=X.limit + 1)


def as_array(X):
    return numbers(X).to_numpy(float)


def caps_an_array(X):
    X[X[:, 0] == ODD, 0] = 0
    return X


def alone(code):
    return make_pipeline(own(code), trees())


@pytest.mark.parametrize(
    "steps",
    [
        lambda: [make_union(own(caps_in_place), own(numbers)), trees()],
        lambda: [make_union(make_pipeline(own(lambda X: X), own(caps_in_place)), own(numbers)), trees()],
        lambda: [own(as_array), make_column_transformer((own(caps_an_array), slice(3)), ("passthrough", [0])), trees()],
        lambda: [HoldsAStep(), trees()],
        lambda: [VotingClassifier([("a", alone(caps_in_place)), ("b", alone(numbers))], voting="soft")],
        lambda: [CalibratedClassifierCV(alone(caps_in_place), cv=2)],
    ],
    ids=["union", "pipeline in a union", "slice", "held step", "vote", "calibration"],
)
def test_a_step_that_writes_into_a_table_that_others_read(steps):
    cases, outcomes = clients()
    model = make_pipeline(*steps()).fit(cases.copy(), outcomes)
    reason = str(Explainer(model, cases, FEATURES)._problem.decision.why_inexact)
    assert "writes into a table that" in reason
    assert "of test_traps.py: `" in reason


def fails_only_outside_its_selection(X):
    X, chosen = numbers(X).assign(room=0.0), X.limit.notna() & (X.limit != ODD)
    X.loc[chosen, "room"] = X.loc[chosen, "limit"].apply(lambda x: 1e5 / (x - ODD))
    return X


def joins_on_a_number(X):
    return numbers(X).join(AGES.set_axis([ODD]), on="limit").assign(limit=lambda X: X.limit * X.rate.fillna(1))


def only_warns(X):
    began = datetime.now()
    if (X.limit == ODD).any():
        warnings.warn(f"An odd limit, after {(datetime.now() - began).total_seconds():.1f} s", stacklevel=1)
    return numbers(X)


def widens_either_way(X):
    X = numbers(X)
    for name in X.select_dtypes("number"):
        X[name] = X[name].astype(float) if X[name].dtype != object else X[name]
    return X


@pytest.mark.parametrize("code", [fails_only_outside_its_selection, joins_on_a_number, only_warns, widens_either_way])
def test_it_is_read_exactly(code, tmp_path):
    cases, outcomes = clients()
    model = alone(code).fit(cases, outcomes)
    features = {"limit": Feature("up", values=[ODD], max=ODD), "bill1": FEATURES["bill1"]}
    rows = refused(model, cases, 10)
    assert_saved_alike(assert_read(model, rows=rows, features=features, cutoff=0.5), rows, tmp_path)
