"""`slips`, `lasting` and `ranges` among all the other options, against brute force, before and after saving.

Set MONOCF_ACTION_SEEDS for a longer run.
"""

import os

import numpy as np
import pytest
from advice.test_slips import with_slips
from brute import assert_exact, assert_widest_ranges, brute_force_each, quiet_explainer
from scipy.special import expit, logit
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingClassifier, IsolationForest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

import monocf

pytestmark = pytest.mark.filterwarnings("ignore::monocf.MonocfWarning")

SEEDS = int(os.environ.get("MONOCF_ACTION_SEEDS", "0"))
FULL = (15, 16, 23)  # seeds that get every option, and whose rows have answers under them all
NARROWINGS = ("margin", "also", "rules", "slips")


def with_products(frame):
    return frame.assign(load=frame["a"] * frame["b"], share=(frame["c"] / (frame["a"].abs() + 1)).clip(upper=2))


def encoded(last):
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    return [make_column_transformer((OneHotEncoder(), ["colour", "grade"]), remainder=numbers), last]


class MeanLessReserve:
    """What `lasting` adds, from the retrained models' own predictions."""

    def __init__(self, models, reserve, desired):
        self.models, self.reserve = models, reserve if desired else -reserve

    def predict_proba(self, frame):
        each = np.array([model.predict_proba(frame)[:, 1] for model in self.models], dtype=float)
        mean = expit(logit(each).mean(axis=0) - self.reserve)
        return np.column_stack([1 - mean, mean])

    def predict(self, frame):
        return self.predict_proba(frame).argmax(axis=1)


def draw(seed):
    """Trees, a linear model or traced feature code in turn."""
    trees, table, _, features, options = with_slips(seed + 7_000)
    random = np.random.default_rng(seed)
    slips, scores, plausible, lasting = (random.random(4) < [0.7, 0.4, 0.3, 0.6]) | (seed in FULL)
    label = trees.predict(table) ^ (random.random(len(table)) < 0.15)
    boosted = GradientBoostingClassifier(n_estimators=5, learning_rate=0.6, random_state=0)
    linear, traced = encoded(LogisticRegression()), [FunctionTransformer(with_products), *encoded(boosted)]
    model = [clone(trees), make_pipeline(*linear), make_pipeline(*traced)][seed % 3].fit(table, label)
    if not slips:
        del options["slips"]
    if scores:
        fraud = clone(boosted).fit(table[["a", "fixed"]], table.eval("a % 3 == 0 and fixed > -0.5").astype(int))
        options |= {"scores": {"fraud": fraud}, "require": options.get("require", {}) | {"Fraud": "fraud < 0.7"}}
    if plausible:
        forest = make_pipeline(*encoded(IsolationForest(n_estimators=4, contamination=0.1, random_state=0)))
        options["also"] = [*options.get("also", ()), forest.fit(table)]
    samples = random.integers(len(table), size=(4 if lasting else 0, len(table)))
    # Only the first two are read, to form the mean. The others only judge, so any model will do.
    # They are stricter than the main model, since advice that survives its slips would often last as it is.
    kinds, chance = [model, model, trees, trees], model.predict_proba(table)[:, options["desired"]]
    label = np.where(chance < np.quantile(chance, 0.62), 1 - options["desired"], options["desired"])
    retrained = [clone(kind).fit(table.iloc[rows], label[rows]) for kind, rows in zip(kinds, samples, strict=False)]
    return model, table, features, options, retrained


def built(model, table, features, options, retrained):
    """An explainer, and the options that mean the same to brute force. Few cases may leave no rate to be had."""
    if retrained:
        try:
            explainer = quiet_explainer(model, table, features, **options, lasting=0.8, retrained=retrained)
        except monocf.SettingError as error:
            if not str(error).startswith("lasting is"):
                raise
        else:
            if (report := explainer.lasting).reserve is None:
                return explainer, options
            assert (report.members, report.scale) == (2, "log-odds")
            mean = MeanLessReserve(retrained[:2], report.reserve, options["desired"])
            return explainer, options | {"also": [*options.get("also", ()), mean]}
    return quiet_explainer(model, table, features, **options), options


def telling_rows(explainer, table, cap):
    """A few of each kind, since rows taken at random often have no answer at all."""
    frame = explainer.explain(table, 1, cap).to_frame(ranges=True)
    low, high = (frame.filter(regex=f"^{end}_").to_numpy(float, na_value=np.nan) for end in ("low", "high"))
    kinds = frame["status"].astype(str).mask((low < high).any(axis=1), "wide")
    return table[kinds.groupby(kinds).cumcount() < kinds.map({"wide": 2, "found": 1, "impossible": 2, "already": 1})]


@pytest.mark.parametrize("seed", range(SEEDS) or FULL)
def test_answers_ranges_and_messages_are_those_of_brute_force(seed, tmp_path, monkeypatch):
    monkeypatch.setattr("monocf.advice.lasting._MOST_TRIALS", 3)  # any reserve must be searched exactly
    model, table, features, options, retrained = draw(seed)
    request = {name: options.pop(name) for name in ("k", "max_changes", "distinct")}
    request["k"], cap = min(request["k"] or 4, 4), request["max_changes"]
    explainer, options = built(model, table, features, options, retrained)
    rows = telling_rows(explainer, table, cap)
    results = assert_exact(model, table, rows, features, **request, **options, explainer=explainer)
    assert_widest_ranges(results, model, table, rows, features, cap, **options)
    if seed in FULL:
        assert explainer.lasting.reserve is not None
        assert any(low < high for x in results for answer in x.counterfactuals for low, high in answer.ranges.values())

    plain = {name: option for name, option in options.items() if name not in NARROWINGS}
    accepted = brute_force_each(model, table, rows, features, k=1, max_changes=cap, **plain)
    for result, diagnosis, answers in zip(results, explainer.diagnose(rows, cap), accepted, strict=True):
        if result.status == "impossible":
            assert result.message.startswith("Some allowed change" if answers else "No allowed change"), result
            assert not answers or diagnosis.blockers is None, diagnosis

    explainer.save(tmp_path / "all.mcf")
    saved, columns = monocf.load(tmp_path / "all.mcf").explain(rows, **request), "^(status|advice|new_|low_|high_)"
    assert saved.to_frame(ranges=True).filter(regex=columns).equals(results.to_frame(ranges=True).filter(regex=columns))
