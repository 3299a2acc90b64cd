"""How the files beside this one were made, with monocf 0.2.0 on the path. Never write them again.

They stand for the files that users hold. All their data is synthetic. Each .json has some rows, with what that
release said of them once it had opened the file again.
"""

import json
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import monocf
from monocf import Explainer, Feature

TOWNS, GRADES = ["Bern", "Graz", "Köln", "Riga"], ["poor", "fair", "good"]
NUMBERS = ["income", "debt", "late"]
FEATURES = {"income": Feature("up", step=1), "debt": Feature("down", step=0.1), "late": Feature("any", step=1)}
WITH_TOWN = FEATURES | {"town": Feature("any", weight=0.4)}
CARD = """feature,bin,points
,,400.5
income,< 5,10
income,"[5, 11)",45
income,>= 11,80
income,missing,30
debt,<= 0.3,70
debt,> 0.3,20
late,-2,25
late,0,40
late,other,0
late,missing,5
town,Bern|Köln,35
town,other,0
"""


def said_of(explainer, rows):
    """All that a file must keep, as plain values. It uses only public names, so that every release can run it."""
    results = explainer.explain(rows, k=3, threads=1, time_limit=None)
    return [
        {
            "status": result.status,
            "proved": result.proved,
            "failed": list(result.failed),
            "outputs": [result.probability, result.score],
            "changes": [found.changes for found in result.counterfactuals],
            "numbers": [
                number
                for found in result.counterfactuals
                for number in (found.cost, found.probability, found.score, *found.derived.values())
            ],
        }
        for result in results
    ]


def table(blanks=(), size=200):
    """Applicants, and a score from which outcomes follow."""
    random = np.random.default_rng(0)
    cases = pd.DataFrame(
        {
            "income": 2.0 * random.integers(1, 9, size),
            "town": random.choice(TOWNS, size),
            "debt": random.integers(0, 10, size) / 10,
            "late": random.integers(-2, 4, size).astype(float),
        }
    )
    score = cases.income / 5 - 3 * cases.debt - cases.late.abs() / 2 + cases.town.isin(TOWNS[::2])
    score += random.normal(0, 0.5, size)
    for name in blanks:
        cases[name] = cases[name].mask(random.random(size) < 0.1)
    return cases, score - score.quantile(0.6)


def xgboost(kind="XGBClassifier", **options):
    import xgboost

    return getattr(xgboost, kind)(**{"n_estimators": 6, "max_depth": 3, "learning_rate": 0.5, "n_jobs": 1} | options)


def lightgbm(kind="LGBMClassifier", **options):
    import lightgbm

    usual = {"n_estimators": 6, "num_leaves": 6, "learning_rate": 0.4, "min_child_samples": 5, "min_data_per_group": 5}
    return getattr(lightgbm, kind)(**usual | options, n_jobs=1, verbose=-1)


def prepared(model):
    from sklearn.compose import make_column_transformer
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    numbers = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
    towns = make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder(drop="first", sparse_output=False))
    return make_pipeline(make_column_transformer((numbers, NUMBERS), (towns, ["town"])), model)


def fit():
    cases, score = table(blanks=["income"])
    cases.insert(0, "who", [f"synthetic-{at:03}" for at in range(len(cases))])
    features = WITH_TOWN | {"late": Feature("down", missing=[-2], label="late payments", names={-2: "no file"})}
    options = {"companions": 1, "plausible": 0.95, "folds": 2, "params": {"n_estimators": 8, "learning_rate": 0.5}}
    labelled = cases.assign(outcome=np.where(score > 0, "yes", "no"))
    return monocf.fit(labelled, "outcome", "yes", features, id="who", **options), cases


def pipeline():
    from sklearn.ensemble import RandomForestClassifier

    cases, score = table(blanks=["income", "town"])
    model = prepared(RandomForestClassifier(4, max_depth=4, random_state=0)).set_output(transform="pandas")
    model.fit(cases, np.where(score > 0, "grant", "refuse"))
    return Explainer(model, cases, WITH_TOWN | {"income": Feature("up", step=1, supply=0.3)}, desired="grant"), cases


def logistic():
    from sklearn.compose import make_column_transformer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, PowerTransformer, StandardScaler

    cases, score = table()
    cases["burden"] = cases.debt / cases.income
    steps = make_column_transformer(
        (FunctionTransformer(np.log1p), ["income"]),
        (StandardScaler(), ["debt", "burden"]),
        (PowerTransformer(), ["late"]),
        (OneHotEncoder(), ["town"]),
    )
    model = make_pipeline(steps, LogisticRegression()).fit(cases, score > 0)
    return Explainer(model, cases, WITH_TOWN, desired=True, cutoff=0.6, derived={"burden": "debt / income"}), cases


def sigmoid():
    from sklearn.calibration import CalibratedClassifierCV

    cases, score = table(blanks=["late"])
    cases = cases[NUMBERS].astype({"debt": "float32", "income": "int16"})
    model = CalibratedClassifierCV(xgboost(), cv=2).fit(cases, (score > 0).astype(int))
    return Explainer(model, cases, FEATURES), cases


def isotonic():
    from sklearn.calibration import CalibratedClassifierCV
    from sklearn.ensemble import GradientBoostingClassifier

    cases, score = table(blanks=["income"])
    inner = prepared(GradientBoostingClassifier(n_estimators=6, learning_rate=0.4, random_state=0))
    model = CalibratedClassifierCV(inner, method="isotonic", cv=2, ensemble=False).fit(cases, (score > 0).astype(int))
    return Explainer(model, cases, WITH_TOWN, cutoff=0.7), cases


def regressor():
    cases, score = table(blanks=["income"])
    cases = cases.astype({"town": "category"}).assign(term=np.where(cases.index % 3, 36, 60))
    model = lightgbm("LGBMRegressor", objective="gamma").fit(cases.drop(columns="term"), 600 + 30 * score)
    return Explainer(model, cases, WITH_TOWN, at_least="600 + 10 * (term == 60)", margin=1), cases


def band():
    cases, score = table()
    cases = cases[NUMBERS]
    model = xgboost("XGBRegressor", missing=-2).fit(cases, score)
    return Explainer(model, cases, FEATURES, at_least=0.1, at_most=0.6), cases


def points():
    cases, _ = table(blanks=["income", "late"])
    with tempfile.TemporaryDirectory() as folder:
        (card := Path(folder, "card.csv")).write_text(CARD, encoding="utf-8")
        codes = {"income": {"code": "R01", "text": "Income too low"}}
        return Explainer(card, cases, WITH_TOWN, at_least=560.5, reason_codes=codes), cases


def scorecard():
    import optbinning
    from sklearn.linear_model import LogisticRegression

    cases, score = table(blanks=["income"])
    special = {"late": {"special_codes": [-2], "monotonic_trend": None}}
    process = optbinning.BinningProcess(list(cases), binning_fit_params=special, max_n_prebins=6)
    scale = {"scaling_method": "min_max", "scaling_method_params": {"min": 300, "max": 850}}
    card = optbinning.Scorecard(process, LogisticRegression(), **scale)
    card.fit(cases, (score <= 0).astype(int), metric_special="empirical", metric_missing="empirical")
    features = WITH_TOWN | {"late": Feature("any", step=1, missing=[-2])}
    return Explainer(card, cases, features, desired=0, at_least=620), cases


def ebm():
    from interpret.glassbox import ExplainableBoostingClassifier

    cases, score = table(blanks=["income", "town"])
    short = {"outer_bags": 1, "max_rounds": 30, "smoothing_rounds": 5, "interaction_smoothing_rounds": 5}
    model = ExplainableBoostingClassifier(**short, learning_rate=0.1, max_interaction_bins=6, interactions=2, n_jobs=1)
    return Explainer(model.fit(cases, (score > 0).astype(int)), cases, WITH_TOWN), cases


def refusing_steps():
    """The logarithm raises on a `late` of 0 or less, and the bands on an income over 17."""
    from feature_engine.discretisation import ArbitraryDiscretiser
    from feature_engine.encoding import MeanEncoder
    from feature_engine.transformation import LogTransformer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline

    cases, score = table()
    cases["late"] = cases.late.abs() + 1
    bands = ArbitraryDiscretiser({"income": [0, 5, 9, 13, 17]}, return_object=True, errors="raise")
    model = make_pipeline(LogTransformer(["late"]), bands, MeanEncoder(unseen="raise"), LogisticRegression(C=10))
    features = WITH_TOWN | {"income": Feature("up", step=1, max=30), "late": Feature("any", step=1, min=-3)}
    return Explainer(model.fit(cases, (score > 0).astype(int)), cases, features, cutoff=0.8), cases


def refusing_regressor():
    """It raises on a `late` of -1 or less."""
    from sklearn.ensemble import GradientBoostingRegressor
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import FunctionTransformer

    cases, score = table()
    cases = cases[NUMBERS].abs()
    model = make_pipeline(FunctionTransformer(np.log1p), GradientBoostingRegressor(n_estimators=6, learning_rate=0.4))
    features = FEATURES | {"late": Feature("any", step=1, min=-3)}
    return Explainer(model.fit(cases, -score), cases, features, at_most=-0.2), cases


def policy():
    cases, score = table(blanks=["late"])
    cases["years"] = np.arange(len(cases)) % 5 / 2
    cases["grade"] = pd.Categorical.from_codes(np.arange(len(cases)) % 3, GRADES, ordered=True)
    flags = pd.get_dummies(cases.pop("town"), prefix="in", dtype=int)
    cases = cases.join(flags)
    outcomes = (score + cases.years / 2 + cases.grade.cat.codes / 2 > 1).astype(int)
    model = xgboost(enable_categorical=True, n_estimators=10).fit(cases, outcomes)
    features = FEATURES | {
        "income": Feature("up", step=1, max="8 + 4 * years", unit="$"),
        "late": Feature("down", values=[0, 1, 3], missing=[-2]),
        "town": Feature("any", weight=0.4),
        "grade": "up",
        "wait": Feature("up", step=6, max=24, weight=0.3, moves={"years": 1 / 12}),
    }
    settings = {
        "cutoff": 0.55,
        "margin": 0.03,
        "one_hot": {"town": list(flags)},
        "rules": ["income <= 14"],
        "require": {"Burden": "debt * 10 / income <= 1.5", "Settled": 'years >= 1 or grade == "good"'},
        "reason_groups": {"Money": ["income", "debt"]},
    }
    return Explainer(model, cases, features, **settings), cases


def three_classes():
    from catboost import CatBoostClassifier

    cases, score = table(blanks=["income"])
    quiet = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
    model = CatBoostClassifier(6, 0.5, 3, cat_features=["town"], one_hot_max_size=10, **quiet)
    model.fit(cases, pd.qcut(score, 3, labels=["refuse", "refer", "grant"]).astype(str))
    return Explainer(model, cases, WITH_TOWN, desired="grant"), cases


def arrays():
    """A model without names that has its own threshold, and an outlier detector beside it."""
    from sklearn.ensemble import HistGradientBoostingClassifier, IsolationForest
    from sklearn.model_selection import FixedThresholdClassifier

    cases, score = table()
    array = cases[NUMBERS].to_numpy()
    inner = HistGradientBoostingClassifier(max_iter=6, max_leaf_nodes=6, learning_rate=0.4, min_samples_leaf=5)
    model = FixedThresholdClassifier(inner, threshold=0.65).fit(array, (score > 0).astype(int))
    detector = IsolationForest(n_estimators=4, max_samples=32, contamination=0.1, random_state=0).fit(array)
    return Explainer(model, array, FEATURES, columns=NUMBERS, also=[detector]), cases[NUMBERS]


def unread():
    """That release could not read this model, so the file has no stored graph."""
    from sklearn.naive_bayes import GaussianNB

    cases, score = table()
    cases = cases[NUMBERS]
    return Explainer(GaussianNB().fit(cases, (score > 0).astype(int)), cases, FEATURES), cases


if __name__ == "__main__":
    assert monocf.__version__ == "0.2.0"
    warnings.simplefilter("ignore")
    builders = [fit, pipeline, logistic, sigmoid, isotonic, regressor, band, points, scorecard, ebm]
    builders += [refusing_steps, refusing_regressor, policy, three_classes, arrays, unread]
    for build in builders:
        explainer, cases = build()
        explainer.save(path := Path(__file__).with_name(f"{build.__name__}.mcf"))
        explainer = monocf.load(path)
        rows = cases.head(16).astype(object).where(cases.notna(), None).to_dict("records")
        said = {"fingerprint": explainer.fingerprint, "rows": rows, "results": said_of(explainer, rows)}
        path.with_suffix(".json").write_text(json.dumps(said) + "\n")
