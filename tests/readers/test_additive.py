"""Linear models, scorecards and EBMs in the whole decision, against brute force through their own predictions."""

import warnings

import numpy as np
import pandas as pd
import pytest
from brute import assert_exact, passes, quiet_explainer
from hypothesis import given, settings
from hypothesis import strategies as st
from problems import linked_problem, random_features, random_request, random_table
from sklearn import linear_model
from sklearn import preprocessing as pre
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from zoo import NUMBERS, build, ebm, features_of, scaled, scorecard, table, with_codes, xgb

import monocf
from monocf import Explainer, Feature, MonocfWarning
from monocf.model.trees import LEAF, Tree

pytestmark = pytest.mark.filterwarnings("ignore::monocf.MonocfWarning")
seeds = st.integers(0, 2**32 - 1)
POLICY = {"Size": "a >= 2", "Ratio": "b / a <= 0.05", "Either": "c <= 2 or a > 5"}


def pick(random, *choices):
    return choices[random.integers(len(choices))]


def random_outcomes(random, cases):
    numbers = cases.apply(lambda x: x.cat.codes if x.dtype == "category" else x).fillna(1).astype(float)
    return ((numbers - numbers.mean()) / numbers.std()) @ random.normal(size=cases.shape[1]) + random.normal(
        size=len(cases)
    )


def random_linear(random, model):
    bend = pick(
        random, "passthrough", pre.MinMaxScaler(clip=True), pre.PowerTransformer(), pre.FunctionTransformer(np.abs)
    )
    numbers = make_pipeline(SimpleImputer(add_indicator=random.random() < 0.5), pre.RobustScaler(), bend)
    steps = make_column_transformer(
        (pre.OneHotEncoder(), make_column_selector(dtype_include="category")), remainder=numbers, sparse_threshold=0
    )
    return make_pipeline(steps, model)


@settings(max_examples=10)
@given(seeds)
def test_linear_models_in_random_decisions(seed):
    random = np.random.default_rng(seed)
    cases, features, options = (
        linked_problem(random) if seed % 3 else (random_table(random), random_features(random), {})
    )
    outcomes, request = random_outcomes(random, cases), random_request(random)
    options["require"] = {name: rule for name, rule in POLICY.items() if random.random() < 0.2}
    if random.random() < 0.3:
        model = random_linear(random, linear_model.Ridge()).fit(cases, outcomes)
        request |= {"desired": 1, "cutoff": None}
        options |= pick(random, {"at_least": 0.7}, {"at_most": -0.4}, {"at_least": 0.2, "at_most": 0.9})
    else:
        model = random_linear(random, linear_model.LogisticRegression()).fit(cases, outcomes > 0.7)
        if random.random() < 0.3:
            options["also"] = [xgb(n_estimators=4, enable_categorical=True).fit(cases, outcomes > 0.5)]
    assert_exact(model, cases, cases.head(4), features, **request, **options, margin=pick(random, 0, 0, 0.1))


def fitted(model, continuous=False, train=None, **shape):
    cases, outcomes = table(classes=20 if continuous else 2, **shape)
    outcomes = outcomes * 1.5 + 1 if continuous else outcomes
    with warnings.catch_warnings(action="ignore"):
        return (train or (lambda model, *data: model.fit(*data)))(model, cases, outcomes), cases


def statsmodel(name, formula=None, family=None, link=None, continuous=False, **shape):
    api = pytest.importorskip("statsmodels.api")
    link = link and getattr(api.families.links, link)()
    options = {"family": getattr(api.families, family)(link)} if family else {}

    def train(make, cases, outcomes):
        if formula:
            return make.from_formula(formula, cases.assign(y=outcomes), **options).fit(disp=0)
        return make(outcomes, cases.assign(const=1.0), **options).fit(disp=0)

    return fitted(getattr(api, name), continuous, train, gaps=False, **shape)


PDO = {"scaling_method": "pdo_odds", "scaling_method_params": {"pdo": 20, "odds": 1, "scorecard_points": 600}}
FORMULA = "y ~ np.log1p(income) + C(town) + Q('debt ratio') + late + I(late ** 2)"
# A builder of the model and its cases, and the threshold.
MODELS = {
    "logit": (lambda: statsmodel("Logit"), {}),
    "logit formula": (lambda: statsmodel("Logit", FORMULA, town="str"), {"cutoff": 0.7}),
    "glm cloglog": (lambda: statsmodel("GLM", family="Binomial", link="CLogLog"), {}),
    "glm gamma": (lambda: statsmodel("GLM", FORMULA, "Gamma", "Log", True, town="category"), {"at_least": 18}),
    "ols": (lambda: statsmodel("OLS", continuous=True), {"at_least": 17, "at_most": 21}),
    "lasso": (lambda: fitted(scaled(linear_model.LassoCV(cv=2)), True, gaps=False), {"at_least": 20}),
    "poisson": (lambda: fitted(linear_model.PoissonRegressor(), True, gaps=False), {"at_least": 20}),
    "logistic": (lambda: build("logistic pipeline")[:2], {"desired": "grant", "cutoff": 0.6}),
    "scorecard": (lambda: build("scorecard")[:2], {"cutoff": 0.6}),
    "scorecard points": (
        lambda: fitted(scorecard(rounding=True, reverse_scorecard=True, **PDO), train=with_codes, town="str"),
        {"at_least": 620},
    ),
    "scorecard of amounts": (
        lambda: fitted(scorecard(linear_model.LinearRegression(), NUMBERS), True),
        {"at_least": 18},
    ),
    "ebm": (lambda: build("ebm")[:2], {}),
    "ebm regressor": (
        lambda: fitted(ebm("ExplainableBoostingRegressor", objective="gamma_deviance"), True, town="str"),
        {"at_least": 18},
    ),
}


@pytest.fixture(scope="module", params=MODELS)
def problem(request):
    builder, threshold = MODELS[request.param]
    model, cases = builder()
    features = features_of(cases)
    if "scorecard" in request.param:
        features["late"] = Feature("any", step=1, missing=[-2])
    if request.param in ("logit", "glm cloglog", "ols"):
        cases = cases.assign(const=1.0)
    refused = ~passes(model, cases, **{"desired": 1, "cutoff": None} | threshold)
    return model, cases, cases[refused].head(4), features, threshold


@pytest.fixture(scope="module")
def explainer(problem):
    model, cases, _, features, threshold = problem
    return quiet_explainer(model, cases, features, **threshold)


def test_answers_are_those_of_brute_force(problem, explainer):
    model, cases, rows, features, threshold = problem
    explanations = assert_exact(model, cases, rows, features, k=6, **threshold, explainer=explainer)
    assert any(x.status == "found" for x in explanations)


def test_so_they_are_with_every_kind_of_condition(problem):
    model, cases, rows, features, threshold = problem
    companion = make_pipeline(make_column_transformer((SimpleImputer(), NUMBERS)), linear_model.LogisticRegression())
    labels = np.where(cases["income"] > 3, threshold.get("desired", 1), "refuse" if "desired" in threshold else 0)
    options = {
        "rules": ["late / (income + 1) <= 0.25"],
        "require": {"Income": "income + late >= 5"},
        "margin": 1 if "at_least" in threshold else 0.05,
        "also": [companion.fit(cases, labels)],
    }
    # The model was not trained on this formula, which makes no difference to what it reads.
    options["derived"] = {"late": "3 - income / 3"}
    cases, rows = (table.assign(late=3 - table.income / 3) for table in (cases, rows))
    features = {name: feature for name, feature in features.items() if name != "late"}
    assert_exact(model, cases, rows, features, k=3, **threshold, **options)


def summary(explanations):
    return [(x.status, x.proved, [(y.changes, y.holds_beyond) for y in x.counterfactuals]) for x in explanations]


def test_a_saved_model_answers_as_before_without_its_library(problem, explainer, tmp_path, monkeypatch):
    rows = problem[2]
    explainer.save(tmp_path / "model.mcf")

    def absent(packed):
        raise monocf.ModelError("it cannot be imported")

    monkeypatch.setattr("monocf.persistence.archive.unpack", absent)
    with pytest.warns(MonocfWarning, match="stored graph"):
        loaded = monocf.load(tmp_path / "model.mcf")
    assert summary(loaded.explain(rows)) == summary(explainer.explain(rows))


def test_statsmodels_needs_no_column_of_ones():
    model, cases = statsmodel("Logit")
    with_ones = Explainer(model, cases.assign(const=1.0), features_of(cases)).explain(cases.assign(const=1.0)[:9])
    without = Explainer(model, cases, features_of(cases)).explain(cases[:9])
    assert summary(without) == summary(with_ones)
    assert [x.probability for x in without] == pytest.approx(model.predict(cases.assign(const=1.0))[:9].tolist())


@pytest.mark.parametrize(
    ("name", "formula", "reason"), [("Logit", "y ~ income * late", "income:late"), ("Probit", None, "link function")]
)
def test_statsmodels_beyond_reach_is_proved_by_trying(name, formula, reason):
    model, cases = statsmodel(name, formula)
    cases, features = cases if formula else cases.assign(const=1.0), {"income": "up"}
    with pytest.warns(MonocfWarning, match=reason):
        explainer = Explainer(model, cases, features)
    assert "found" in assert_exact(model, cases, cases[:9], features, explainer=explainer).counts()


@pytest.mark.parametrize("end", ["at_least", "at_most"])
def test_a_scorecard_knows_its_codes_and_gives_the_probability_of_the_wanted_end(end):
    card, cases = fitted(scorecard(**PDO), train=with_codes, town="str")  # more points mean a lower P(1)
    explanations = Explainer(card, cases, {"late": "any"}, **{end: 600}).explain(cases, k=None, distinct=False)
    assert [x.score for x in explanations] == card.score(cases).tolist()
    assert [x.probability for x in explanations] == pytest.approx(card.predict_proba(cases)[:, int(end == "at_most")])
    moves = [
        (own, x.changes["late"])
        for own, each in zip(cases["late"], explanations, strict=True)
        for x in each.counterfactuals
    ]
    assert moves
    assert all(-2 not in move for move in moves)


def test_an_ebm_takes_flags_for_categories():
    cases, outcomes = table(gaps=False)
    cases = cases.assign(late=(cases["late"].abs() > 1).astype(int), owner=outcomes + cases["income"] % 4 > 1)
    features = {"income": "up", "late": "down", "owner": Feature("up", independent=True)}
    explanations = assert_exact(ebm().fit(cases, outcomes), cases, cases[outcomes == 0][:12], features)
    assert {name for x in explanations for y in x.counterfactuals for name in y.changes} >= {"income", "late"}


@given(seeds)
def test_a_table_as_a_tree_has_the_tables_cells(seed):
    random = np.random.default_rng(seed)
    cuts = [np.sort(random.choice(9, random.integers(5), replace=False)) * 1.0 for _ in range(random.integers(1, 4))]
    cells = random.integers(2, size=[len(x) + 2 for x in cuts]) * 1.0
    tree = Tree.table(range(len(cuts)), cuts, cells)
    for point in random.choice([*range(-1, 10), np.nan, np.nan], (20, len(cuts))):
        node = 0
        while tree.left[node] != LEAF:
            value = point[tree.input[node]]
            goes_left = tree.missing_left[node] if pd.isna(value) else value < tree.threshold[node]
            node = (tree.left if goes_left else tree.right)[node]
        assert (
            tree.value[node]
            == cells[tuple(-1 if pd.isna(x) else sum(c <= x) for x, c in zip(point, cuts, strict=True))]
        )
