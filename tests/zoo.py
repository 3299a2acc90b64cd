"""A small fitted model of every kind that monocf reads exactly. `ZOO` maps names to builders, and `build` caches."""

import sys
import warnings
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn import ensemble
from sklearn import preprocessing as pre
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer, make_column_selector, make_column_transformer
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import (
    ExtraTreesClassifier,
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.feature_selection import SelectKBest, VarianceThreshold
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV, TunedThresholdClassifierCV
from sklearn.pipeline import make_pipeline, make_union
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from monocf import Feature

NUMBERS = ["income", "debt ratio", "late"]
TOWNS = ["Bern", "Graz", "Oslo", "Riga"]
FOREIGN_TOWNS = ["Genève", "Köln", "Łódź", "Zürich"]


class Specimen(NamedTuple):
    model: Any
    cases: pd.DataFrame
    features: dict
    labels: list  # the model's classes


def table(gaps=True, town=None, classes=2, towns=TOWNS, dtype=float, size=400):
    """Applicants and outcomes. `town` is the type of a category column: "str", "category", "ordered" or "int"."""
    random = np.random.default_rng(0)
    cases = pd.DataFrame(
        {
            # Even numbers put the midpoints, where libraries split, on values that answers may take.
            "income": 2 * random.integers(0, 8, size),
            "debt ratio": random.integers(0, 10, size) / 10,
            "late": random.integers(-2, 4, size),
        },
        dtype=dtype,
    )
    place = random.integers(0, 4, size)
    score = cases["income"] / 5 - 3 * cases["debt ratio"] - 0.5 * cases["late"].abs() + random.normal(0, 0.6, size)
    if town:
        score += np.array([0.8, -0.8, 0.3, -0.3])[place]
        names = pd.Series(np.array(towns)[place])
        kinds = {"ordered": pd.CategoricalDtype(towns[::-1], ordered=True), "category": "category", "str": names.dtype}
        cases.insert(1, "town", 10 * place + 5 if town == "int" else names.astype(kinds[town]))
    for name in ["income", "late", *(["town"] if town and gaps == "all" else [])] if gaps else []:
        cases[name] = cases[name].mask(random.random(size) < 0.1)
    return cases, pd.qcut(score, classes, labels=False).to_numpy()


def features_of(cases):
    features = {
        "income": Feature("up", step=1),
        "debt ratio": Feature("down", step=0.1),
        "late": Feature("any", step=1),
    }
    if "town" in cases:
        ordered = getattr(cases["town"].dtype, "ordered", False)
        features["town"] = Feature("any", weight=0.4, kind=None if ordered else "category")
    return features


def kind(make, *, labels=None, train=None, sklearn=None, **shape):
    """A builder. `train` replaces a plain fit, `sklearn` is the version needed, and `shape` goes to `table`."""

    def builder():
        pytest.importorskip("sklearn", sklearn)
        cases, outcomes = table(**shape)
        outcomes = outcomes if labels is None else np.array(labels)[outcomes]
        with warnings.catch_warnings(action="ignore"):
            model = make().fit(cases, outcomes) if train is None else train(make(), cases, outcomes)
        features = features_of(cases)
        if train is with_codes or "binningprocess" in getattr(model, "named_steps", ()):
            features["late"] = Feature("any", step=1, missing=[-2])
        return Specimen(model, cases, features, np.unique(outcomes).tolist())

    return builder


def xgb(**options):
    return xgboost.XGBClassifier(**{"n_estimators": 12, "max_depth": 3, "n_jobs": 1} | options)


def lgb(**options):
    usual = {"n_estimators": 12, "num_leaves": 8, "learning_rate": 0.3, "min_child_samples": 5, "n_jobs": 1}
    small = {"min_data_per_group": 5, "cat_smooth": 1, "max_cat_to_onehot": 2, "verbose": -1}
    return pytest.importorskip("lightgbm").LGBMClassifier(**usual | small | options)


def cat(**options):
    usual = {"iterations": 12, "depth": 3, "learning_rate": 0.4, "one_hot_max_size": 10, "thread_count": 1}
    return pytest.importorskip("catboost").CatBoostClassifier(**usual | options, verbose=0, allow_writing_files=False)


hgb = partial(HistGradientBoostingClassifier, max_iter=8, max_leaf_nodes=8, learning_rate=0.3, random_state=0)
hgb = partial(hgb, categorical_features="from_dtype")  # the default from scikit-learn 1.6
gb = partial(GradientBoostingClassifier, n_estimators=12, learning_rate=0.3, random_state=0)
forest = partial(RandomForestClassifier, n_estimators=6, random_state=0)
tree = partial(DecisionTreeClassifier, random_state=0)
calibrated = partial(CalibratedClassifierCV, cv=2)
WORDS = ["refuse", "grant", "refer"]


def stop_early(model, cases, outcomes, **options):
    return model.fit(cases[:200], outcomes[:200], eval_set=[(cases[200:], outcomes[200:])], **options)


def stop_lightgbm(model, cases, outcomes):
    import lightgbm

    data, held_out = (lightgbm.Dataset(cases[rows], outcomes[rows]) for rows in (slice(200), slice(200, None)))
    params = {"objective": "binary", "learning_rate": 0.7, "min_data": 3, "num_threads": 1, "verbose": -1}
    stop = [lightgbm.early_stopping(3, verbose=False)]
    return lightgbm.train(params, data, 50, [held_out], callbacks=stop, keep_training_booster=True)


def then(change):
    return lambda model, cases, outcomes: change(model.fit(cases, outcomes)) or model


def frozen(wrap):
    def train(model, cases, outcomes):
        fitted = pytest.importorskip("sklearn.frozen").FrozenEstimator(model.fit(cases[:200], outcomes[:200]))
        return wrap(fitted).fit(cases[200:], outcomes[200:])

    return train


def columns(numbers, towns, model, **options):
    """A pipeline with a list of steps for the numbers, and one for the town."""
    parts = [("numbers", make_pipeline(*numbers), NUMBERS), ("town", make_pipeline(*towns), ["town"])]
    return make_pipeline(ColumnTransformer(parts, **options), model)


def usual_pipeline(model):
    return columns(
        [SimpleImputer(add_indicator=True), pre.StandardScaler()],
        [SimpleImputer(strategy="constant", fill_value="unknown"), pre.OneHotEncoder(drop="first")],
        model,
    )


def nested_pipeline():
    inner = make_column_transformer(
        (pre.RobustScaler(), [1]), (pre.MinMaxScaler(clip=True), [0]), remainder="passthrough"
    )
    outer = make_column_transformer(
        (make_pipeline(SimpleImputer(strategy="median"), inner), make_column_selector(dtype_include="number")),
        remainder=pre.OrdinalEncoder(encoded_missing_value=-1),
    )
    return make_pipeline(outer, "passthrough", VarianceThreshold(), gb()).set_output(transform="pandas")


def passing_categories(model):
    steps = make_column_transformer((pre.StandardScaler(), NUMBERS), remainder="passthrough")
    return make_pipeline(steps.set_output(transform="pandas").set_params(verbose_feature_names_out=False), model)


def logarithms(model):
    logs = make_pipeline(pre.FunctionTransformer(np.log1p), pre.FunctionTransformer(np.negative))
    steps = make_column_transformer(
        (logs, ["income"]), (pre.FunctionTransformer(np.abs), ["late"]), remainder="passthrough"
    )
    return make_pipeline(steps, model)


def bins(encode="onehot"):
    return pre.KBinsDiscretizer(5, encode=encode, strategy="uniform")


def scaled(model):
    return make_pipeline(pre.StandardScaler(), model)


def scorecard(estimator=None, names=("income", "town", "debt ratio", "late"), **options):
    """`late` has the special code -2."""
    optbinning = pytest.importorskip("optbinning")
    process = optbinning.BinningProcess(
        list(names), binning_fit_params={"late": {"special_codes": [-2], "monotonic_trend": None}}
    )
    return optbinning.Scorecard(process, estimator or LogisticRegression(), **options)


def with_codes(card, cases, outcomes):
    return card.fit(cases, outcomes, metric_special="empirical", metric_missing="empirical")


def ebm(name="ExplainableBoostingClassifier", **options):
    usual = {"outer_bags": 1, "max_rounds": 30, "smoothing_rounds": 5, "interaction_smoothing_rounds": 5, "n_jobs": 1}
    usual |= {"learning_rate": 0.1, "max_interaction_bins": 6, "interactions": 3}
    return getattr(pytest.importorskip("interpret.glassbox"), name)(**usual | options)


XGBOOST = {
    "xgboost": kind(xgb),
    "xgboost float32": kind(xgb, dtype=np.float32),
    "xgboost deep": kind(lambda: xgb(max_depth=12, min_child_weight=0, reg_lambda=0, n_estimators=5)),
    "xgboost pruned": kind(lambda: xgb(tree_method="exact", max_depth=6, gamma=2)),
    "xgboost missing code": kind(lambda: xgb(missing=-2)),
    "xgboost early stopping": kind(
        lambda: xgb(n_estimators=60, learning_rate=0.9, early_stopping_rounds=4), train=partial(stop_early, verbose=0)
    ),
    "xgboost booster": kind(
        lambda: xgb(n_estimators=60, learning_rate=0.9, early_stopping_rounds=4, enable_categorical=True),
        train=lambda *given: stop_early(*given, verbose=0).get_booster(),
        town="category",
    ),
    "xgboost dart": kind(lambda: xgb(booster="dart", rate_drop=0.3, base_score=0.3)),
    "xgboost dart booster": kind(
        lambda: xgb(booster="dart", rate_drop=0.3, base_score=0.3), train=lambda m, x, y: m.fit(x, y).get_booster()
    ),
    "xgboost parallel trees": kind(lambda: xgb(num_parallel_tree=3, subsample=0.7, n_estimators=4), classes=3),
    "xgboost categories": kind(lambda: xgb(enable_categorical=True, max_cat_to_onehot=1), town="category", gaps="all"),
    "xgboost foreign categories": kind(lambda: xgb(enable_categorical=True), town="category", towns=FOREIGN_TOWNS),
    "xgboost softmax": kind(lambda: xgb(objective="multi:softmax"), classes=3),
    "xgboost vector leaves": kind(lambda: xgb(multi_strategy="multi_output_tree"), classes=3),
    "xgboost logitraw": kind(lambda: xgb(objective="binary:logitraw")),
}
LIGHTGBM = {
    "lightgbm": kind(lgb, labels=WORDS),
    "lightgbm booster": kind(lgb, train=stop_lightgbm, town="category"),
    "lightgbm dart": kind(lambda: lgb(boosting_type="dart", sigmoid=0.7), dtype=np.float32),
    "lightgbm rf": kind(lambda: lgb(boosting_type="rf", subsample=0.6, subsample_freq=1)),
    "lightgbm categories": kind(lgb, town="category", gaps="all", towns=FOREIGN_TOWNS),
    "lightgbm ordered categories": kind(lgb, town="ordered"),
    "lightgbm coded categories": kind(lgb, town="int", train=lambda m, x, y: m.fit(x, y, categorical_feature=["town"])),
    "lightgbm zero as missing": kind(lambda: lgb(zero_as_missing=True)),
    "lightgbm no missing": kind(lambda: lgb(use_missing=False)),
    "lightgbm advanced": kind(lambda: lgb(monotone_constraints=[1, -1, -1], monotone_constraints_method="advanced")),
    "lightgbm multiclass": kind(lgb, classes=3, labels=WORDS),
    "lightgbm one versus all": kind(lambda: lgb(objective="multiclassova", sigmoid=1.3), classes=3),
}
CATBOOST = {
    "catboost": kind(cat, labels=WORDS),
    "catboost depthwise": kind(lambda: cat(grow_policy="Depthwise", nan_mode="Max", cat_features=["town"]), town="int"),
    "catboost categories": kind(lambda: cat(cat_features=["town"]), town="str", towns=FOREIGN_TOWNS),
    "catboost target statistics": kind(lambda: cat(cat_features=["town"], one_hot_max_size=2), town="str"),
    "catboost early stopping": kind(
        lambda: cat(iterations=60, learning_rate=0.9, early_stopping_rounds=3, boost_from_average=True),
        train=stop_early,
    ),
    "catboost threshold": kind(cat, train=then(lambda model: model.set_probability_threshold(0.7))),
    "catboost scaled": kind(cat, train=then(lambda model: model.set_scale_and_bias(0.7, 0.2)), labels=[False, True]),
    "catboost multiclass": kind(cat, classes=3, labels=WORDS),
    "catboost one versus all": kind(
        lambda: cat(loss_function="MultiClassOneVsAll", grow_policy="Lossguide"), classes=3
    ),
}
SCIKIT_LEARN = {
    "hgb": kind(lambda: hgb(max_iter=40, early_stopping=True, n_iter_no_change=2), labels=WORDS),
    "hgb categories": kind(hgb, town="category", gaps="all"),
    "hgb multiclass": kind(lambda: hgb(categorical_features=["town"]), town="int", classes=3),
    "gb": kind(lambda: gb(n_estimators=60, n_iter_no_change=2), gaps=False),
    "gb exponential": kind(lambda: gb(loss="exponential", init="zero"), gaps=False, dtype=np.float32),
    "gb multiclass": kind(gb, gaps=False, classes=3, labels=WORDS),
    "forest": kind(forest),
    "forest pure leaves": kind(forest, size=40),
    "forest shallow": kind(lambda: forest(max_depth=4, class_weight="balanced"), labels=WORDS),
    "forest multiclass": kind(forest, classes=3),
    "extra trees": kind(lambda: ExtraTreesClassifier(4, random_state=0), sklearn="1.6"),
    "tree": kind(tree, labels=[False, True]),
}
PIPELINES = {
    "pipeline": kind(lambda: usual_pipeline(forest(max_depth=5)), town="str", gaps="all", labels=WORDS),
    "pipeline nested": kind(nested_pipeline, town="str", gaps="all"),
    "pipeline sparse xgboost": kind(
        lambda: columns([pre.MaxAbsScaler()], [pre.OneHotEncoder()], xgb(), sparse_threshold=1), town="int"
    ),
    "pipeline missing code": kind(
        lambda: make_pipeline(pre.MinMaxScaler(), SimpleImputer(missing_values=0, add_indicator=True), xgb(missing=1)),
        gaps=False,
    ),
    "pipeline union": kind(
        lambda: make_pipeline(make_union(SimpleImputer(), MissingIndicator()), SelectKBest(k=4), gb())
    ),
    "pipeline target encoder": kind(
        lambda: columns([pre.QuantileTransformer(n_quantiles=20)], [pre.TargetEncoder()], lgb()), town="str", classes=3
    ),
    "pipeline bins": kind(
        lambda: columns([SimpleImputer(), bins()], [pre.OneHotEncoder(max_categories=3)], lgb()), town="category"
    ),
    "pipeline encoded bins": kind(lambda: make_pipeline(bins("ordinal"), pre.OneHotEncoder(), tree()), gaps=False),
    "pipeline power float32": kind(lambda: make_pipeline(pre.PowerTransformer(), xgb()), dtype=np.float32),
    "pipeline logarithms": kind(lambda: logarithms(forest(max_depth=5))),
    "pipeline hgb codes": kind(
        lambda: columns([pre.StandardScaler()], [pre.OrdinalEncoder()], hgb(categorical_features=[3])), town="str"
    ),
    "pipeline xgboost categories": kind(lambda: passing_categories(xgb(enable_categorical=True)), town="category"),
    "pipeline lightgbm categories": kind(lambda: passing_categories(lgb()), town="category"),
    "pipeline catboost categories": kind(lambda: passing_categories(cat(cat_features=["town"])), town="str"),
}
WRAPPERS = {
    "sigmoid": kind(lambda: calibrated(xgb())),
    "sigmoid frozen": kind(hgb, train=frozen(calibrated), labels=WORDS, town="category"),
    "sigmoid multiclass": kind(lambda: calibrated(lgb(), ensemble=False), classes=3),
    "isotonic": kind(lambda: calibrated(usual_pipeline(gb()), method="isotonic"), town="str"),
    "isotonic frozen": kind(xgb, train=frozen(partial(calibrated, method="isotonic"))),
    "isotonic multiclass": kind(lambda: calibrated(forest(max_depth=4), method="isotonic", ensemble=False), classes=3),
    "temperature": kind(lambda: calibrated(lgb(), method="temperature"), town="category", sklearn="1.8"),
    "temperature forest": kind(
        lambda: calibrated(forest(max_depth=4), ensemble=False, method="temperature"), sklearn="1.8"
    ),
    "temperature multiclass": kind(
        lambda: calibrated(xgb(), ensemble=False, method="temperature"), classes=3, sklearn="1.8"
    ),
    "fixed threshold": kind(lambda: FixedThresholdClassifier(forest(), threshold=0.5, pos_label="grant"), labels=WORDS),
    "fixed decision threshold": kind(
        lambda: FixedThresholdClassifier(hgb(), threshold=0.4, pos_label=0, response_method="decision_function")
    ),
    "tuned threshold": kind(lambda: TunedThresholdClassifierCV(calibrated(cat()), cv=2, thresholds=12)),
    "search": kind(
        lambda: GridSearchCV(
            usual_pipeline(FixedThresholdClassifier(xgb())), {"fixedthresholdclassifier__threshold": [0.3, 0.6]}, cv=2
        ),
        town="str",
    ),
}
LINEAR = {
    "logistic": kind(LogisticRegression, gaps=False),
    "logistic pipeline": kind(lambda: usual_pipeline(LogisticRegression()), town="str", gaps="all", labels=WORDS),
    "logistic float32": kind(lambda: scaled(LogisticRegression()), gaps=False, dtype=np.float32),
    "logistic multiclass": kind(lambda: usual_pipeline(LogisticRegression()), town="str", classes=3),
    "logistic logarithms": kind(lambda: logarithms(LogisticRegression()), gaps=False),
    "logistic missing code": kind(
        lambda: make_pipeline(
            SimpleImputer(missing_values=-1, add_indicator=True), pre.PowerTransformer(), LogisticRegression()
        ),
        gaps=False,
    ),
    "logistic bins": kind(
        lambda: columns(
            [SimpleImputer(), make_union(bins(), bins("ordinal"))], [pre.TargetEncoder()], LogisticRegression()
        ),
        town="str",
    ),
    "logistic quantiles": kind(
        lambda: make_pipeline(pre.QuantileTransformer(n_quantiles=20), SimpleImputer(), LogisticRegression())
    ),
    "logistic calibrated": kind(lambda: calibrated(scaled(LogisticRegression()), method="isotonic"), gaps=False),
    "logistic threshold": kind(lambda: FixedThresholdClassifier(LogisticRegression(), threshold=0.7), gaps=False),
    "sgd": kind(lambda: scaled(SGDClassifier("log_loss", alpha=0.01, random_state=0)), gaps=False, classes=3),
    "sgd huber": kind(lambda: scaled(SGDClassifier("modified_huber", alpha=0.1, random_state=0)), gaps=False),
    "discriminant": kind(LinearDiscriminantAnalysis, gaps=False, classes=3),
}
ADDITIVE = {
    "scorecard": kind(scorecard, town="str", gaps="all", train=with_codes),
    "ebm": kind(ebm, town="str", gaps="all"),
    "ebm multiclass": kind(lambda: ebm(interactions=0), classes=3, labels=WORDS, dtype=np.float32),
    "ebm triple": kind(lambda: ebm(interactions=[(0, 1), (0, 2, 3)]), town="category"),
}


def encoders():
    return pytest.importorskip("category_encoders")


def engine(name, **options):
    """A step of feature-engine, such as "encoding.MeanEncoder"."""
    module, _, step = name.partition(".")
    return getattr(pytest.importorskip(f"feature_engine.{module}"), step)(**options)


def resampled(*steps):
    sampler = pytest.importorskip("imblearn.over_sampling").SMOTE(random_state=0)
    return pytest.importorskip("imblearn.pipeline").make_pipeline(*steps[:-1], sampler, steps[-1])


def binned(model):
    names = ["income", "town", "debt ratio", "late"]
    process = pytest.importorskip("optbinning").BinningProcess(names, special_codes=[-2], max_n_prebins=6)
    return make_pipeline(process, model)


def voting(*models, **options):
    named = [(f"model {at}", model) for at, model in enumerate(models)]
    if hasattr(models[0], "predict_proba"):
        return ensemble.VotingClassifier(named, voting="soft", **options)
    return ensemble.VotingRegressor(named, **options)


OTHER_STEPS = {
    "resampler": kind(lambda: resampled(SimpleImputer(), pre.StandardScaler(), xgb())),
    "binning process": kind(lambda: binned(gb()), town="str", gaps="all"),
    "category encoders": kind(lambda: make_pipeline(encoders().BinaryEncoder(), xgb()), town="str"),
    "feature-engine capping": kind(
        lambda: make_pipeline(
            engine("imputation.AddMissingIndicator"),
            engine("imputation.MeanMedianImputer"),
            engine("imputation.CategoricalImputer"),
            engine(
                "outliers.Winsorizer",
                capping_method="quantiles",
                tail="both",
                fold=0.15,
                add_indicators=True,
                variables=NUMBERS,
            ),
            engine("encoding.OneHotEncoder", drop_last=True),
            engine(
                "wrappers.SklearnTransformerWrapper", transformer=pre.StandardScaler(), variables=["late", "income"]
            ),
            gb(),
        ),
        town="str",
        gaps="all",
    ),
    "feature-engine bins": kind(
        lambda: make_pipeline(
            engine("discretisation.EqualFrequencyDiscretiser", q=7, return_object=True),
            engine("encoding.RareLabelEncoder", tol=0.12, n_categories=2),
            engine("encoding.MeanEncoder"),
            xgb(),
        ),
        town="str",
        gaps=False,
    ),
}
MEANS = {
    "voting": kind(
        lambda: voting(xgb(enable_categorical=True), "drop", lgb(), usual_pipeline(gb()), weights=[2, 9, 1, 0.5]),
        town="category",
        labels=WORDS,
    ),
    "voting on codes": kind(lambda: voting(lgb(), cat(cat_features=("town",))), town="int"),
    "bagging": kind(lambda: ensemble.BaggingClassifier(n_estimators=4, max_features=2, random_state=0)),
    "bagging multiclass": kind(
        lambda: ensemble.BaggingClassifier(xgb(n_estimators=4), 2, bootstrap_features=True, random_state=0), classes=3
    ),
}
ZOO = LINEAR | ADDITIVE | XGBOOST | LIGHTGBM | CATBOOST | SCIKIT_LEARN | PIPELINES | WRAPPERS | OTHER_STEPS | MEANS


def regressor(make, train=None, **shape):
    """A builder of a model that predicts a salary."""

    def fit(model, cases, grades):
        salaries = 30_000.0 + 5_000 * grades
        return model.fit(cases, salaries) if train is None else train(model, cases, salaries)

    return kind(make, train=fit, classes=10, **shape)


def like(classifier, **options):
    """The same library's regressor, with the classifier's options."""
    name = type(classifier).__name__.replace("Classifier", "Regressor")
    given = {
        key: value for key, value in classifier.get_params().items() if key not in ("objective", "use_label_encoder")
    }
    return getattr(sys.modules[type(classifier).__module__], name)(**given | options)


REGRESSORS = {
    "xgboost regressor": regressor(lambda: like(xgb(enable_categorical=True)), town="category"),
    "xgboost gamma": regressor(lambda: like(xgb(), objective="reg:gamma", base_score=5e4)),
    "xgboost quantile booster": regressor(
        lambda: like(xgb(), objective="reg:quantileerror", quantile_alpha=0.3),
        lambda m, x, y: m.fit(x, y).get_booster(),
    ),
    "xgboost share": regressor(lambda: like(xgb(), objective="reg:logistic"), lambda m, x, y: m.fit(x, y / 1e5)),
    "lightgbm regressor": regressor(lambda: like(lgb(boosting_type="rf", subsample=0.6, subsample_freq=1))),
    "lightgbm tweedie booster": regressor(
        lambda: like(lgb(), objective="tweedie"), lambda m, x, y: m.fit(x, y).booster_, town="category"
    ),
    "catboost regressor": regressor(
        lambda: like(cat(cat_features=["town"])), then(lambda model: model.set_scale_and_bias(0.7, 4e4)), town="str"
    ),
    "catboost poisson": regressor(lambda: like(cat(), loss_function="Poisson"), lambda m, x, y: m.fit(x, y / 2e4)),
    "hgb regressor": regressor(
        lambda: ensemble.HistGradientBoostingRegressor(max_iter=8, categorical_features="from_dtype"), town="category"
    ),
    "hgb poisson": regressor(lambda: ensemble.HistGradientBoostingRegressor("poisson", max_iter=8)),
    "gb regressor": regressor(lambda: ensemble.GradientBoostingRegressor(loss="huber", n_estimators=12), gaps=False),
    "forest regressor": regressor(lambda: ensemble.RandomForestRegressor(5, max_depth=5, random_state=0)),
    "tree regressor": regressor(lambda: usual_pipeline(DecisionTreeRegressor(max_depth=6, random_state=0)), town="str"),
    "voting regressor": regressor(lambda: voting(like(xgb()), like(lgb(), objective="gamma"), weights=[1, 2])),
    "bagging regressor": regressor(lambda: ensemble.BaggingRegressor(like(xgb()), 3, max_features=2, random_state=0)),
    # It refuses a `late` of -1 or less.
    "regressor after a logarithm": regressor(
        lambda: make_pipeline(pre.FunctionTransformer(np.log1p), ensemble.GradientBoostingRegressor(n_estimators=12)),
        lambda m, x, y: m.fit(x.abs(), y),
        gaps=False,
    ),
}
isolation = partial(ensemble.IsolationForest, n_estimators=10, contamination=0.3, random_state=0)
DETECTORS = {
    "isolation forest": kind(isolation, sklearn="1.6"),  # the first version to take missing values
    "isolation forest of some features": kind(lambda: isolation(max_features=2, contamination="auto"), gaps=False),
    "isolation forest in a pipeline": kind(lambda: usual_pipeline(isolation(bootstrap=True)), town="str", gaps="all"),
}


@cache
def build(name):
    """Tests share the result, and must not change it."""
    return (ZOO | REGRESSORS | DETECTORS)[name]()
