"""The ways in which a statsmodels result may predict something else than it seems to."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import monocf
from monocf import DataError, Explainer, Feature, ModelError, MonocfWarning, SettingError

sm = pytest.importorskip("statsmodels.api")
smf = pytest.importorskip("statsmodels.formula.api")

random = np.random.default_rng(0)
CASES = pd.DataFrame({"income": random.integers(100, size=300), "late": random.integers(5, size=300)})
OK = CASES["income"] - 5 * CASES["late"] + random.normal(0, 15, 300) > 40
INCOME = {"income": Feature("any", step=1)}


def assert_advice(explainer, yes, rows=CASES[:20]):
    """`yes` gives the user's own verdicts. The advice is the least income that gets one."""
    explanations = explainer.explain(rows, k=1)
    assert [x.status == "already" for x in explanations] == list(yes(rows))
    assert any(x.status == "found" for x in explanations)
    for (_, row), explanation in zip(rows.iterrows(), explanations, strict=True):
        if explanation.status == "found":
            incomes = pd.DataFrame([row] * 100).assign(income=range(100)).reset_index(drop=True)
            assert explanation.proved
            assert explanation.counterfactuals[0].changes == {"income": np.argmax(yes(incomes))}


@pytest.mark.parametrize("link", ["Logit", "CLogLog"])
@pytest.mark.parametrize(
    ("outcome", "desired", "is_first"),
    [
        (OK, True, False),
        (OK, 1, False),
        (np.where(OK, "yes", "no"), "yes", False),
        (np.where(OK, "good", "poor"), "good", True),
        (pd.Categorical(OK * 1), 1, False),
        (OK * 1, 1, True),
    ],
)
def test_a_glm_predicts_the_first_level_of_a_bool_or_a_text(outcome, desired, is_first, link):
    family = sm.families.Binomial(getattr(sm.families.links, link)())
    model = smf.glm("ok ~ income + late", CASES.assign(ok=outcome), family=family).fit()
    assert_advice(Explainer(model, CASES, INCOME, desired=desired), lambda x: (model.predict(x) > 0.5) == is_first)


@pytest.mark.filterwarnings("ignore:.*stored graph")
def test_a_glm_that_version_0_2_saved_never_gives_inverted_advice(tmp_path):
    """0.2.0 wrote these from the fits below. In `inverted_glm` income may move either way, elsewhere only up."""
    files = Path(__file__).parent / "files"
    inverted, upright = (
        smf.glm("ok ~ income + late", CASES.assign(ok=ok), family=sm.families.Binomial()).fit() for ok in (OK, OK * 1)
    )
    for name in ("inverted_glm", "inverted_glm_up"):
        with pytest.raises(ModelError, match=r"inverted.*model=\.\.\."):
            monocf.load(files / f"{name}.mcf")
        with pytest.raises(ModelError, match="build a new Explainer"):
            monocf.load(files / f"{name}.mcf", model=inverted)
    with pytest.warns(MonocfWarning, match="offset"):
        assert_advice(monocf.load(files / "upright_glm.mcf"), lambda x: upright.predict(x) > 0.5)
    with pytest.warns(MonocfWarning, match="left out of"):
        monocf.load(files / "upright_glm.mcf", model=upright).save(tmp_path / "again.mcf")
    assert_advice(monocf.load(tmp_path / "again.mcf"), lambda x: upright.predict(x) > 0.5)


def test_flags_for_the_outcome_name_the_classes():
    flags = pd.get_dummies(np.where(OK, "yes", "no"), dtype=float)
    model = sm.GLM(flags, sm.add_constant(CASES), family=sm.families.Binomial()).fit()
    with pytest.raises(SettingError, match="'no', 'yes'"):
        Explainer(model, CASES, INCOME)
    explainer = Explainer(model, CASES, INCOME, desired="yes", cutoff=0.7)
    assert_advice(explainer, lambda x: model.predict(sm.add_constant(x, has_constant="add")) <= 0.3)


@pytest.mark.parametrize("slim", [False, True])
@pytest.mark.parametrize(
    ("make", "name", "options"),
    [
        (smf.glm, "offset", {"family": sm.families.Binomial()}),
        (smf.glm, "exposure", {"family": sm.families.Poisson()}),
        (smf.logit, "offset", {}),
        (smf.poisson, "offset", {}),
        (smf.poisson, "exposure", {}),
    ],
)
def test_an_offset_or_an_exposure_is_refused(make, name, options, slim):
    model = make("ok ~ income", CASES.assign(ok=OK * 1), **{name: CASES["late"] / 4 + 1}, **options).fit(disp=0)
    if slim:
        model.remove_data()
    with pytest.raises(ModelError, match=f"fitted with an {name}"):
        Explainer(model, CASES, INCOME)


@pytest.mark.filterwarnings("ignore:Using dict:DeprecationWarning")
def test_a_formula_fitted_on_a_dict():
    model = smf.logit("ok ~ income + late", CASES.assign(ok=OK * 1).to_dict("list")).fit(disp=0)
    assert_advice(Explainer(model, CASES, INCOME), lambda x: model.predict(x) > 0.5)


@pytest.mark.filterwarnings("ignore:::statsmodels", "ignore::statsmodels.tools.sm_exceptions.ConvergenceWarning")
@pytest.mark.parametrize("name", ["MixedLM", "NegativeBinomial"])
def test_parameters_that_are_no_coefficients(name):
    branch = np.arange(300) % 6
    amount = np.random.default_rng(1).negative_binomial(5, 5 / (6 + CASES["income"] / 10 + branch))
    options = {"groups": branch} if name == "MixedLM" else {}
    by_formula = getattr(sm, name).from_formula("y ~ income + late", CASES.assign(y=amount), **options).fit(disp=0)
    by_matrix = getattr(sm, name)(amount, sm.add_constant(CASES), **options).fit(disp=0)
    for model in (by_formula, by_matrix):
        assert_advice(Explainer(model, CASES, INCOME, at_least=9), lambda x: by_formula.predict(x) >= 9)


@pytest.mark.parametrize("value", [36, 1])
def test_a_constant_column_of_an_array_keeps_its_value(value):
    whole = CASES.assign(term=value)[["income", "term", "late"]]
    model = sm.Logit(OK.to_numpy() * 1, whole.to_numpy()).fit(disp=0)

    def yes(rows):
        return model.predict(rows.assign(term=value)[list(whole)].to_numpy()) > 0.5

    for cases in (whole, CASES):
        assert_advice(Explainer(model, cases, INCOME), yes, cases[:20])
    with pytest.raises(DataError, match=f"always {value} in training"):
        Explainer(model, CASES.assign(ok=OK * 1), INCOME)
    with pytest.raises(DataError, match="reads 3 unnamed columns"):
        Explainer(model, CASES[["income"]], INCOME)


def test_a_column_that_is_merely_called_const_is_read():
    cases = CASES.rename(columns={"late": "const"})
    model = sm.Logit(OK * 1, cases).fit(disp=0)
    explanations = Explainer(model, cases, INCOME).explain(cases[:20])
    assert [x.probability for x in explanations] == pytest.approx(model.predict(cases[:20]).tolist())
