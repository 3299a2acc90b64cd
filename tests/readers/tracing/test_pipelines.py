"""Pipelines with steps to trace, against brute force through the pipeline itself."""

import logging
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from brute import assert_exact, brute_force
from certificates.forging import assert_certified
from lightgbm import LGBMClassifier
from problems import assert_exact_with_each_bound
from readers.tracing.feature_code import (
    BILLS,
    FEATURES,
    NOT_READ,
    PAID,
    READ,
    Step,
    clients,
    numbers,
    whole_frames_at_once,
)
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier, VotingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import (
    FunctionTransformer,
    KBinsDiscretizer,
    Normalizer,
    OneHotEncoder,
    PolynomialFeatures,
    PowerTransformer,
    QuantileTransformer,
    StandardScaler,
)
from sklearn.utils import check_array
from xgboost import XGBClassifier
from zoo import encoders

from monocf import Explainer, Feature, load
from monocf.certificates import checker

pytestmark = pytest.mark.filterwarnings("ignore")
own = FunctionTransformer
TEXT = ["home", "term"]


def trees(**options):
    return LGBMClassifier(n_estimators=20, min_child_samples=10, verbose=-1, n_jobs=1, **options)


def one_hot(names=TEXT, rest="passthrough", **options):
    return make_column_transformer((OneHotEncoder(handle_unknown="ignore"), names), remainder=rest, **options)


def around(code, table=clients):
    """A pipeline that starts with some feature code."""
    (cases, outcomes), step = table(), code() if isinstance(code, type) else own(code)
    made = pd.DataFrame(step.fit(cases.copy()).transform(cases.copy()))
    text = list(made.select_dtypes(exclude=["number", "bool"]))
    return make_pipeline(own(lambda X: X.copy()), step, one_hot(text) if text else "passthrough", trees()).fit(
        cases.copy(), outcomes
    )


def refused(model, cases, count=3):
    return cases[model.predict(cases.copy()) == 0].head(count)


def assert_read(model, cases=None, rows=None, features=FEATURES, check=assert_exact, **options):
    cases = clients()[0] if cases is None else cases
    rows = refused(model, cases) if rows is None else rows
    explainer = Explainer(model, cases, features, **options)
    assert explainer._problem.decision.graph is not None, explainer._problem.decision.why_inexact
    check(model, cases, rows, features, k=3, **options, explainer=explainer)
    return explainer


def assert_saved_alike(explainer, rows, folder):
    explainer.save(folder / "model.mcf")
    before, after = (x.explain(rows, k=3) for x in (explainer, load(folder / "model.mcf")))
    assert [(x.status, x.proved) for x in after] == [(x.status, True) for x in before]
    assert [[y.changes for y in x.counterfactuals] for x in after] == [
        [y.changes for y in x.counterfactuals] for x in before
    ]


def why_unread(*steps):
    cases, outcomes = clients()
    return Explainer(
        make_pipeline(*steps, trees()).fit(cases.copy(), outcomes), cases, FEATURES
    )._problem.decision.why_inexact


@pytest.mark.parametrize("code", READ, ids=lambda code: code.__name__)
def test_feature_code_like_that_of_public_projects_is_read_and_certified(code, tmp_path):
    model, cases = around(code), clients()[0]
    recorded = cases[:30].assign(probability=model.predict_proba(cases[:30].copy())[:, 1])
    assert_certified(assert_read(model, rows=(rows := refused(model, cases)), cutoff=0.5), rows, recorded, tmp_path)


@pytest.mark.parametrize(("code", "cause"), NOT_READ.items(), ids=lambda x: getattr(x, "__name__", ""))
def test_feature_code_that_reads_other_rows_is_not(code, cause, monkeypatch):
    monkeypatch.setattr("monocf.explainer.assembly.check_row_by_row", lambda model: None)
    reason = Explainer(around(code), clients()[0], FEATURES)._problem.decision.why_inexact
    assert cause in reason
    assert "of feature_code.py: `" in reason


def ratios(X):
    return X.assign(use=X.bill1 / X.limit, repaid=(X.paid1 / X.bill1).replace(np.inf, np.nan))


def bare_ratio(X):
    """0 / 0 is NaN, and anything else over 0 is infinite."""
    return numbers(X).drop(columns="income").assign(repaid=X.paid1 / X.bill1)


def array_ratios(X):
    return np.c_[X, X[:, 2] / (np.abs(X[:, 0]) + 1), np.maximum(X[:, 3], X[:, 6])]


def ratio_of_two(X):
    X = np.asarray(X)
    return X[:, [0]] / X[:, [1]]


def feature_engine_steps():
    from feature_engine.creation import MathFeatures, RelativeFeatures

    return [own(numbers), MathFeatures(PAID, ["sum", "max", "std"]), RelativeFeatures(BILLS, ["limit"], ["div", "sub"])]


def cleaned(*steps):
    return make_pipeline(SimpleImputer(add_indicator=True), *steps)


PIPELINES = {
    "before an imputer, a scaler and a linear model": lambda: [
        own(ratios),
        one_hot(rest=cleaned(StandardScaler())),
        LogisticRegression(),
    ],
    "before a forest": lambda: [own(ratios), one_hot(rest=cleaned()), RandomForestClassifier(8, random_state=0)],
    "before quantiles": lambda: [own(ratios), one_hot(rest=cleaned(QuantileTransformer(n_quantiles=20))), trees()],
    "before bins and a sparse matrix": lambda: [
        own(ratios),
        one_hot(rest=cleaned(KBinsDiscretizer(4, strategy="uniform")), sparse_threshold=1),
        XGBClassifier(n_estimators=10, n_jobs=1),
    ],
    "after an imputer and a scaler": lambda: [own(numbers), cleaned(StandardScaler()), own(array_ratios), trees()],
    "after a power transform": lambda: [own(numbers), cleaned(PowerTransformer()), own(array_ratios), trees()],
    "after an encoder": lambda: [one_hot(), own(lambda X: np.hstack([X, X[:, [0]] * X[:, [7]]])), trees()],
    "in a ColumnTransformer": lambda: [
        make_column_transformer(
            (cleaned(own(ratio_of_two), StandardScaler()), ["bill1", "limit"]),
            (own(lambda cells: np.log1p(cells).to_frame()), "paid1"),
            (OneHotEncoder(), TEXT),
            (cleaned(KBinsDiscretizer(3, encode="ordinal", strategy="uniform")), ["income", "late1"]),
        ),
        LogisticRegression(),
    ],
    "in a FeatureUnion": lambda: [
        make_union(own(numbers), own(lambda X: (X[["paid1"]] + 1).rdiv(X.bill1, axis=0))),
        HistGradientBoostingClassifier(max_iter=10),
    ],
    "with categories for LightGBM": lambda: [
        own(
            lambda X: (
                ratios(X).assign(size=pd.cut(X.bill1, [-1, 2e3, 5e3, 9e3])).astype(dict.fromkeys(TEXT, "category"))
            )
        ),
        own(lambda X: X.assign(size=X["size"].cat.codes)),
        trees(),
    ],
    "that fills text with 0, and joins a table": lambda: [
        own(lambda X: X.fillna(0).merge(pd.DataFrame({"home": ["own", "rent"], "rate": [1, 2.5]}), "left", "home")),
        own(lambda X: numbers(X).assign(cost=X.rate * X.bill1)),
        trees(),
    ],
    "that lets infinities through": lambda: [own(bare_ratio), trees()],
    "in float32": lambda: [
        own(lambda X: ratios(numbers(X).astype("float32"))),
        XGBClassifier(n_estimators=10, n_jobs=1),
    ],
    "polynomials": lambda: [own(numbers), cleaned(StandardScaler(), PolynomialFeatures(2)), LogisticRegression()],
    "cubes": lambda: [
        make_column_transformer((PolynomialFeatures(3), ["limit", "bill1", "paid1"]), (OneHotEncoder(), TEXT)),
        trees(),
    ],
    "principal components": lambda: [own(numbers), cleaned(StandardScaler(), PCA(4, whiten=True)), trees()],
    "a norm": lambda: [
        make_column_transformer((Normalizer(), ["limit", "bill1", "paid1"]), (OneHotEncoder(), TEXT)),
        trees(),
    ],
    "feature-engine": lambda: [*feature_engine_steps(), trees()],
    "an encoder that calls a function": lambda: [encoders().TargetEncoder(handle_unknown=lambda *_: 0.5), trees()],
    "inside calibration": lambda: [CalibratedClassifierCV(make_pipeline(own(bare_ratio), trees()), cv=2)],
    "inside a vote": lambda: [
        own(numbers),
        VotingClassifier([("a", make_pipeline(own(ratios), trees())), ("b", trees())], voting="soft"),
    ],
}


@pytest.mark.parametrize("name", PIPELINES)
def test_a_traced_step_anywhere(name, tmp_path):
    if name == "feature-engine":
        pytest.importorskip("feature_engine")
    cases, outcomes = clients()
    model = make_pipeline(*PIPELINES[name]()).fit(cases, outcomes)
    # Without a cutoff the model's own predict decides, which takes a second call for every question.
    explainer = assert_read(model, cutoff=None if "inside" in name or "linear" in name else 0.5)
    assert_saved_alike(explainer, refused(model, cases, 10), tmp_path)


def test_a_certificate_is_checked_without_the_code(tmp_path):
    model = around(whole_frames_at_once)
    certificates = Explainer(model, clients()[0], FEATURES).certify(refused(model, clients()[0], 1))
    certificates[0].save(tmp_path / "proof.json")
    certificates.save_model(tmp_path / "graph.json")
    words = [checker.__file__, tmp_path / "proof.json", "--model", tmp_path / "graph.json"]
    subprocess.run([sys.executable, "-I", *words], check=True, capture_output=True)


def test_with_other_options():
    cases, outcomes = clients()
    cases = cases.assign(owed=cases.bill1 - cases.paid1)
    model = make_pipeline(own(lambda X: bare_ratio(X).assign(share=X.owed / X.limit)), trees()).fit(cases, outcomes)
    options = {"derived": {"owed": "bill1 - paid1"}, "rules": ["paid1 <= bill1"], "cutoff": 0.6, "margin": 0.05}
    assert_read(model, cases, check=assert_exact_with_each_bound, **options)


@pytest.mark.parametrize("dtype", ["float32", "int16"])
def test_small_dtypes_compute_in_their_own_precision(dtype):
    cases, outcomes = clients()
    cases = cases.astype(dict.fromkeys(["limit", "bill1", "paid1"], dtype))
    model = make_pipeline(own(lambda X: bare_ratio(X).assign(year=X.bill1 * 12)), trees()).fit(cases, outcomes)
    assert_read(model, cases)


def test_the_model_decides_where_a_last_bit_does():
    """Thresholds lie on the very values that a sum takes in one order of addition, and misses in another."""
    random = np.random.default_rng(0)
    cases = pd.DataFrame(random.integers(0, 8, (600, 4)) / 10, columns=list("abcd"))
    total = own(lambda X: (X[list("dcba")].sum(axis=1) > 1.2).to_frame().astype(int))
    model = make_pipeline(total, trees()).fit(cases, total.transform(cases)[0])
    features = dict.fromkeys("ab", Feature("up", step=0.1))
    rows = cases[cases.sum(axis=1).between(0.9, 1.21)].head(5)
    assert_read(model, cases, rows, features, cutoff=0.5, check=assert_exact_with_each_bound)


def test_a_logarithm_of_one_column_needs_no_grid():
    cases, outcomes = clients()
    step = own(lambda X: numbers(X).assign(paid1=np.log1p(X.paid1) / 3, bill1=np.floor(np.log10(X.bill1 + 1e-9))))
    explainer = assert_read(make_pipeline(step, trees()).fit(cases, outcomes))
    assert not explainer._problem.decision.graph.ensemble.computed


class Careful:
    """What brute force needs: a row on which the pipeline raises an error is refused."""

    def __init__(self, model):
        self.model, self.classes_ = model, model.classes_

    def predict_proba(self, X):
        works, result = (X.bill1 > 0).to_numpy(), np.tile([1.0, 0.0], (len(X), 1))
        result[works] = self.model.predict_proba(X[works])
        return result

    def predict(self, X):
        return self.predict_proba(X).argmax(axis=1)


def test_no_answer_makes_a_step_fail(tmp_path):
    cases, outcomes = clients()
    works = cases.bill1 > 0
    model = make_pipeline(own(bare_ratio), StandardScaler(), LogisticRegression()).fit(cases[works], outcomes[works])
    features, cases = FEATURES | {"bill1": Feature("down", step=1000, min=0, weight=0.1)}, cases[works]
    explainer, rows = Explainer(model, cases, features), refused(model, cases, 6)
    explainer.save(tmp_path / "model.mcf")
    for each in (explainer, load(tmp_path / "model.mcf")):
        *found, failing = each.explain(pd.concat([rows, rows.head(1).assign(bill1=0)], ignore_index=True), k=3)
        assert failing.status == "unreadable"
        for at, got in enumerate(found):
            expected = brute_force(Careful(model), cases, rows.iloc[[at]], features, k=3)
            assert got.proved
            assert [answer.changes for answer in got.counterfactuals] == [changes for changes, _ in expected]
    reasons = explainer.reasons(rows).to_frame()
    assert len(reasons) >= len(rows)
    assert np.isfinite(reasons.contribution).all()


def test_an_infinite_cell_and_a_new_category():
    cases, outcomes = clients()
    model = make_pipeline(own(lambda X: bare_ratio(X).assign(owns=X.home.str.startswith("own"))), trees())
    rows = refused(model.fit(cases, outcomes), cases).assign(paid2=np.inf, home="owner")
    assert_read(model, rows=rows, features={name: x for name, x in FEATURES.items() if name != "home"})


def test_a_polars_frame_through_library_steps_but_not_through_own_code():
    cases, outcomes = clients()
    cases, features = numbers(cases).drop(columns="income"), {"limit": FEATURES["limit"], "paid1": FEATURES["paid1"]}
    frame = pl.DataFrame(cases.to_dict("list"))
    model = make_pipeline(StandardScaler(), PCA(3), trees()).fit(frame, outcomes)
    explainer, rows = Explainer(model, frame, features), cases[model.predict(frame) == 0].head(3)
    assert explainer._problem.decision.why_inexact is None
    got, expected = explainer.explain(pl.DataFrame(rows.to_dict("list"))), assert_exact(model, cases, rows, features)
    assert [[y.changes for y in x.counterfactuals] for x in got] == [
        [y.changes for y in x.counterfactuals] for x in expected
    ]
    model = make_pipeline(own(lambda X: X[["limit", "paid1"]] * 2), trees()).fit(frame, outcomes)
    assert "works on a polars table" in Explainer(model, frame, features)._problem.decision.why_inexact


def branches(X):
    return numbers(X) * (2 if X.age.iloc[0] > 200 else 1)


def swallows(X):
    X = numbers(X)
    try:
        X["rank"] = X.age.rank() * 0
    except:  # noqa: E722
        X["rank"] = 0.0
    return X


def counts_rows(X):
    return numbers(X) * (1 if len(X) < 10**6 else 2)


def asks_the_batch(X):
    X = numbers(X)
    if (X.age > 200).any():
        X["age"] = 0
    return X


def catches_an_error(X):
    X = numbers(X)
    try:
        X["age"] = X.age.astype(int)
    except ValueError:
        X["age"] = 0
    return X


def by_dtype(X):
    cells = X[["age", "limit", "bill1"]].to_numpy(copy=True)
    cells[:, 2] = cells[:, 2] / cells[:, 1]
    return cells


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        (branches, "FunctionTransformer(branches) takes a single cell out of a column, at line"),
        (swallows, "uses rank, which monocf does not follow, at line"),
        (counts_rows, "uses the number of rows in the batch"),
        (asks_the_batch, "according to the other rows, at line"),
        (catches_an_error, "catches an error"),
        (by_dtype, "trial rows of integers"),
        (lambda X: numbers(X).assign(order=np.arange(len(X)) * 0), "number of rows"),
        (lambda X: numbers(X).assign(wave=np.tan(X.age)), "calls tan"),
    ],
)
def test_what_cannot_be_followed_is_named(code, reason):
    assert reason in why_unread(own(code))


class Base(Step):
    def transform(self, X):
        return pd.concat([numbers(X), helper(X)], axis=1)


def helper(X):
    import pandas

    return pandas.DataFrame({"use": np.asarray(X.bill1) / X.limit.values}, index=X.index)


class Child(Base):
    def transform(self, X):
        X = super().transform(X)
        logging.getLogger(__name__).debug(f"{len(X)} rows, shape {X.shape}")
        view = (cells := check_array(X.drop(columns="income"), copy=True))[:, -1]
        view[view > 1] = 1
        return cells


def test_parents_helpers_imports_and_views():
    cases, outcomes = clients()
    assert_read(make_pipeline(Child(), trees()).fit(cases, outcomes))
    assert helper.__globals__["pd"] is pd


def test_reasons_and_monotonicity_speak_of_the_original_columns():
    cases, outcomes = clients()
    step = own(lambda X: pd.DataFrame({"use": X.bill1 / X.limit, "paid": np.log1p(X.paid1)}))
    model = make_pipeline(step, trees(monotone_constraints=[-1, 1])).fit(cases, outcomes)
    explainer, rows = Explainer(model, cases, FEATURES), refused(model, cases, 20)
    assert set(explainer.reasons(rows).to_frame()["name"]) == {"limit", "bill1", "paid1"}
    found = explainer.monotonicity()
    assert (found["paid1"].direction, found["age"].direction) == ("increasing", "constant")
    # A higher limit lowers the ratio only while the bill is above 0, and no tree splits on the limit itself.
    assert found["limit"].direction in ("increasing", "unknown")
    assert {x.status for x in Explainer(model, cases, {"age": "up"}).diagnose(rows.head(3))} == {"impossible"}
