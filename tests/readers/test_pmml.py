"""PMML files, against pypmml and against the results that their own tools gave."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from brute import assert_exact
from pmml import (
    JOBS,
    Classifier,
    Engine,
    among,
    call,
    derived_field,
    document,
    equation,
    model,
    people,
    segments,
    simple,
    tree,
    xml,
)

import monocf
from monocf import DataError, Explainer, Feature, ModelError

pytestmark = pytest.mark.filterwarnings("ignore::monocf.MonocfWarning")
CASES = people()
FEATURES = {"income": Feature("up", step=1), "debt": Feature("any", step=1), "job": Feature("any", weight=0.7)}


@pytest.fixture
def write(tmp_path):
    def written(body, classes=0, **parts):
        (tmp_path / "model.pmml").write_text(document(body, classes, **parts), encoding="utf-8")
        return (Classifier if classes else Engine)(tmp_path / "model.pmml")

    return written


def refusing_most(scores):
    """A threshold that some rows miss, even where most share the lowest score."""
    scores = scores[np.isfinite(scores)]
    return max(np.quantile(scores, 0.7), np.unique(scores)[1]) - 1e-7


def assert_agrees(path, cases=CASES, searches=3, by_class=True):
    """Every case gets pypmml's result or none where it has none, and a few get the advice of brute force."""
    if isinstance(path, Classifier):
        theirs, threshold = path.predict_proba(cases)[:, 1], {}
    else:
        theirs = path.predict(cases)
        threshold = {"at_least": refusing_most(theirs)}
    scored = np.isfinite(theirs)
    found = Explainer(path, cases, FEATURES, **threshold).explain(cases, k=1)
    assert [x.status != "unreadable" for x in found] == scored.tolist()
    ours = np.array([x.score if threshold else x.probability for x in found], dtype=float)
    assert ours[scored] == pytest.approx(theirs[scored], abs=1e-9)
    assert len(np.unique(theirs[scored])) > 1
    accepted = np.array([x.status == "already" for x in found])
    if not threshold and by_class:
        assert accepted[scored].tolist() == (path.predict(cases) == 1)[scored].tolist()
    if searches:
        threshold = threshold or {"cutoff": refusing_most(theirs)}
        assert_exact(path, cases, cases[scored & ~accepted][:searches], FEATURES, k=3, **threshold)


@pytest.mark.parametrize("no_child", ["returnNullPrediction", "returnLastPrediction"])
@pytest.mark.parametrize("strategy", ["none", "lastPrediction", "nullPrediction", "defaultChild"])
@pytest.mark.parametrize("classes", [0, 2])
def test_each_missing_value_strategy(write, strategy, no_child, classes):
    root = tree(np.random.default_rng(len(strategy) + classes), 4, classes)
    options = {"missingValueStrategy": strategy, "noTrueChildStrategy": no_child}
    path = write(model("TreeModel", root, classes=classes, **options), classes)
    # pypmml lets the second strategy override the first.
    assert_agrees(path, CASES.dropna() if (strategy, no_child) == ("nullPrediction", "returnLastPrediction") else CASES)


@pytest.mark.parametrize("strategy", ["weightedConfidence", "aggregateNodes"])
def test_strategies_that_give_a_blank_no_probability(write, strategy):
    root = tree(np.random.default_rng(1), 2, 2)
    assert_agrees(write(model("TreeModel", root, classes=2, missingValueStrategy=strategy), 2))


@pytest.mark.parametrize(
    ("style", "depth", "options"),
    [
        ("gaps", 2, {}),
        ("gaps", 3, {"noTrueChildStrategy": "returnLastPrediction"}),
        ("surrogate", 2, {"missingValueStrategy": "defaultChild"}),
        ("surrogate", 5, {"missingValueStrategy": "defaultChild"}),
    ],
)
@pytest.mark.parametrize("as_columns", [False, True])
def test_compound_predicates(write, style, depth, options, as_columns, monkeypatch):
    if as_columns:
        monkeypatch.setattr("monocf.readers.pmml.trees._SMALL", -1e9)
    assert_agrees(
        write(model("TreeModel", tree(np.random.default_rng(depth), depth, 3, style), classes=3, **options), 3)
    )


def test_the_first_unknown_predicate_ends_the_choice_as_the_standard_says(write):
    children = xml("Node", simple("income", "lessThan", 5), id="a", score=1), xml("Node", xml("True"), id="b", score=2)
    root = xml("Node", xml("True"), *children, defaultChild="a")
    explainer = Explainer(
        write(model("TreeModel", root, missingValueStrategy="defaultChild")), CASES, FEATURES, at_least=2
    )
    assert [x.score for x in explainer.explain(CASES)] == np.where(CASES["income"] >= 5, 2, 1).tolist()


FIRST = {"income": 0.31, "debt": -0.43, "job": [0.5, -0.7, 0.2]}
SECOND = {"income": -0.12, "debt": 0.05, "job": [0.1]}


@pytest.mark.parametrize(
    ("method", "tables"),
    [
        *((method, [equation(-0.6, **FIRST)]) for method in ("none", "exp", "logit", "cloglog", "cauchit")),
        *((method, [equation(-0.6, 1, **FIRST), equation(0, 0)]) for method in ("softmax", "logit", "loglog")),
        ("logit", [equation(0, 0), equation(-0.6, 1, **FIRST)]),
        ("cloglog", [equation(-0.6, 0, **FIRST), equation(0, 1)]),
        ("none", [equation(0.13, 1, income=0.1), equation(0, 0)]),
        ("softmax", [equation(-0.6, 1, **FIRST), equation(0.2, 0, **SECOND)]),
        ("softmax", [equation(-0.6, 1, **FIRST), equation(0.2, 2, **SECOND), equation(0, 0)]),
        ("simplemax", [equation(5, 1, **FIRST), equation(5, 2, **SECOND), equation(4.1, 0)]),
    ],
)
def test_regressions(write, method, tables):
    classes = 0 if len(tables) == 1 else len(tables)
    assert_agrees(write(model("RegressionModel", *tables, classes=classes, normalizationMethod=method), classes))


def test_powers_and_interactions(write):
    terms = [xml("NumericPredictor", name="debt", exponent=n, coefficient=x) for n, x in ((2, -0.3), (3, 0.04))]
    terms += [xml("PredictorTerm", xml("FieldRef", field="income"), xml("FieldRef", field="debt"), coefficient=0.11)]
    assert_agrees(write(model("RegressionModel", xml("RegressionTable", *terms, intercept=1))))


@pytest.mark.parametrize(
    ("classes", "modelled", "options"),
    [
        (0, [None], {"modelType": "regression"}),
        (0, [None], {"modelType": "generalizedLinear", "linkFunction": "log", "offsetVariable": "debt"}),
        (2, [1], {"modelType": "generalizedLinear", "linkFunction": "logit", "distribution": "binomial"}),
        (2, [0], {"modelType": "multinomialLogistic"}),
        (3, [0, 1], {"modelType": "multinomialLogistic"}),
    ],
)
def test_general_regressions(write, classes, modelled, options):
    cells = [(1, "income", 1), (2, "debt", 2), (3, "job", "cook"), (4, "job", "clerk"), (4, "income", 1)]
    betas = np.random.default_rng(classes + 1).normal(0, 0.2, (3, 5))
    body = (
        xml("ParameterList", *(xml("Parameter", name=f"p{at}") for at in range(5))),
        xml("FactorList", xml("Predictor", name="job")),
        xml("CovariateList", xml("Predictor", name="income"), xml("Predictor", name="debt")),
        xml("PPMatrix", *(xml("PPCell", value=x, predictorName=name, parameterName=f"p{at}") for at, name, x in cells)),
        xml(
            "ParamMatrix",
            *(
                xml("PCell", targetCategory=label, parameterName=f"p{at}", beta=beta)
                for label, own in zip(modelled, betas, strict=False)
                for at, beta in enumerate(own)
            ),
        ),
    )
    path = write(model("GeneralRegressionModel", *body, classes=classes, **options), classes)
    assert_agrees(path, CASES.dropna(subset="job"))


def members(count, classes=0, **options):
    random, options = np.random.default_rng(count), {"missingValueStrategy": "defaultChild"} | options
    return [model("TreeModel", tree(random, 3, classes), classes=classes, **options) for _ in range(count)]


WHERE = [simple("income", "lessThan", 4), among(JOBS[:2]), simple("debt", "greaterThan", 1)]


@pytest.mark.parametrize(
    ("classes", "segmentation"),
    [
        *((0, segments(method, members(4))) for method in ("sum", "weightedSum", "average", "weightedAverage")),
        *((2, segments(method, members(4, 2))) for method in ("majorityVote", "average", "weightedAverage")),
        (3, segments("majorityVote", members(5, 3))),
        (0, segments("sum", members(3, missingValueStrategy="none"))),
        (0, segments("average", members(3, missingValueStrategy="none"), missingPredictionTreatment="skipSegment")),
        (0, segments("average", members(3), WHERE)),
        (2, segments("selectFirst", members(3, 2, missingValueStrategy="none"), WHERE)),
        (0, segments("selectFirst", [model("RegressionModel", equation(1, **x)) for x in (FIRST, SECOND)], WHERE)),
    ],
    ids=lambda x: x if isinstance(x, int) else x.split('"')[1],
)
def test_ensembles(write, classes, segmentation):
    assert_agrees(write(model("MiningModel", segmentation, classes=classes), classes))


def test_boosted_trees_in_a_chain(write):
    scale = xml("Targets", xml("Target", rescaleFactor=0.4, rescaleConstant=-0.1))
    total = xml("OutputField", name="total", feature="predictedValue", dataType="double", isFinalResult="false")
    boosted = model("MiningModel", scale, segments("sum", members(6, target=False)), outputs=[total], target=False)
    tables = equation(0, 1, total=1.5), equation(0, 0)
    link = model("RegressionModel", *tables, classes=2, inputs=["total"], normalizationMethod="logit")
    path = write(model("MiningModel", segments("modelChain", [boosted, link]), classes=2), 2)
    assert_agrees(path)
    # JPMML leaves the outputs to the last segment, and names them in the verification.
    fields = (xml("VerificationField", field=x, column=y) for x, y in (("income", "a"), ("p1", "b")))
    wrong = xml("ModelVerification", xml("VerificationFields", *fields), table((3, 0.999)))
    path = write(model("MiningModel", segments("modelChain", [boosted, link]), wrong, classes=2, outputs=[]), 2)
    with pytest.raises(ModelError, match=r"expects p1 to be 0\.999"):
        Explainer(path, CASES, FEATURES)


def test_float32_inputs_meet_float32_thresholds(tmp_path):
    root = xml("Node", xml("True"), xml("Node", simple("income", "lessOrEqual", 0.1), score=0), score=1)
    text = document(model("TreeModel", root, noTrueChildStrategy="returnLastPrediction"))
    (path := tmp_path / "model.pmml").write_text(text.replace('dataType="double"', 'dataType="float"', 1))
    cases = CASES[:3].assign(income=[0.1, 0.100000003, 0.10000001])
    assert [x.score for x in Explainer(path, CASES, FEATURES, at_least=1).explain(cases)] == [0, 0, 1]


def table(*rows):
    return xml("InlineTable", *(xml("row", *map(xml, "abc", row)) for row in rows))


def interval(closure, low=None, high=None):
    return xml("Interval", closure=closure, leftMargin=low, rightMargin=high)


KNOTS = [xml("LinearNorm", orig=x, norm=y) for x, y in ((2, 0), (5, 2), (9, 2.5))]
BINS = [
    xml("DiscretizeBin", interval(*x), binValue=y) for x, y in ((("openClosed", None, 3), 1), (("openOpen", 3, 8), 4))
]
REST = xml("DiscretizeBin", interval("closedOpen", 6), binValue=7)
PAIRS = [xml("FieldColumnPair", field=name, column=column) for name, column in (("job", "a"), ("debt", "c"))]
EXPRESSIONS = {
    "ratio": call("/", "debt", call("+", "income", 1.0)),
    "logarithms": call("-", call("ln", call("+", "income", 1.0)), call("log10", call("+", "debt", 3.0))),
    "rounding": call("+", call("round", call("/", "debt", 2.0)), call("ceil", call("sqrt", "income"))),
    "modulo": call("+", call("modulo", "debt", 3.0), call("threshold", "income", 4.0), mapMissingTo=-1),
    "extremes": call("-", call("max", "income", "debt", 3.0), call("min", "income", call("abs", "debt"))),
    "totals": call("+", call("sum", "income", "debt"), call("avg", "income", "debt"), defaultValue=2),
    "choice": call("if", call("isIn", "job", "'cook'", "'nurse'"), "income", call("pow", "debt", 2.0)),
    "no else": call("if", call("greaterThan", "income", 2.0), call("exp", "debt")),
    "blank": call("if", call("isMissing", "income"), 3.5, call("*", "income", 2.0)),
    "logic": call(
        "if", call("or", call("lessThan", "debt", 2.0), call("not", call("equal", "job", "'cook'"))), 1.0, 0.0
    ),
    "texts": call("stringLength", call("concat", call("trimBlanks", call("substring", "job", 1, 5)), "'x'")),
    "reference": xml("FieldRef", field="income", mapMissingTo=4),
    "indicator": xml("NormDiscrete", field="job", value="cook", mapMissingTo=0.5),
    **{
        x: xml("NormContinuous", *KNOTS, field="income", outliers=x)
        for x in ("asIs", "asMissingValues", "asExtremeValues")
    },
    "bins": xml("Discretize", *BINS, REST, field="income", mapMissingTo=2, dataType="double"),
    "map": xml(
        "MapValues", PAIRS[0], table(("cook", 2), ("clerk", 3)), outputColumn="b", mapMissingTo=1, dataType="double"
    ),
    "map of two": xml(
        "MapValues",
        *PAIRS,
        table(("cook", 2, 1), ("clerk", 3, 1), ("cook", 5, 2)),
        outputColumn="b",
        defaultValue=0,
        dataType="double",
    ),
    "own function": call("twice", "debt"),
}
TWICE = xml("DefineFunction", xml("ParameterField", name="x"), call("*", "x", 2.0), name="twice", optype="continuous")


@pytest.mark.parametrize("name", EXPRESSIONS)
def test_derived_fields(write, name):
    path = write(model("RegressionModel", equation(0, z=1)), derived=[TWICE, derived_field("z", EXPRESSIONS[name])])
    # In these pypmml makes a number of a blank, where the standard passes the blank on.
    assert_agrees(path, CASES.dropna() if name in ("rounding", "modulo", "choice", "logic", "texts") else CASES, 1)


def scores(path):
    found = Explainer(path, CASES, FEATURES, at_least=-99).explain(CASES)
    return pytest.approx(np.array([x.score for x in found], dtype=float), nan_ok=True)


INCOME, DEBT, JOB = (CASES[name] for name in CASES)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        (call("round", call("/", "debt", 2.0)), np.floor(DEBT / 2 + 0.5)),
        (EXPRESSIONS["choice"], INCOME.where(JOB.isin(["cook", "nurse"]), DEBT**2).mask(JOB.isna())),
        (
            xml("Discretize", *BINS, field="income", mapMissingTo=2, defaultValue=7),
            np.select([INCOME <= 3, INCOME < 8, INCOME >= 8], [1, 4, 7], 2),
        ),
    ],
    ids=["round", "if", "bins"],
)
def test_expressions_in_which_pypmml_departs_from_the_standard(write, expression, expected):
    path = write(model("RegressionModel", equation(0, z=1)), derived=[derived_field("z", expression)])
    assert scores(path) == np.asarray(expected)


@pytest.mark.parametrize("as_column", [False, True])
def test_exclusive_or(write, as_column, monkeypatch):
    if as_column:
        monkeypatch.setattr("monocf.readers.pmml.trees._SMALL", -1e9)
    either = xml("CompoundPredicate", simple("debt", "lessThan", 4), among(["cook"]), booleanOperator="xor")
    root = xml("Node", xml("True"), xml("Node", either, score=1), xml("Node", xml("True"), score=0))
    expected = ((DEBT < 4) ^ (JOB == "cook")) & DEBT.notna() & JOB.notna()
    assert scores(write(model("TreeModel", root))) == expected.to_numpy(float)


def test_a_contrast_matrix(write):
    rows = (xml("Array", row, type="real") for row in ("1 0 0", "0 1 0", "0 0 1", "-1 -1 -1"))
    factor = xml(
        "Predictor", xml("Categories", *(xml("Category", value=x) for x in JOBS)), xml("Matrix", *rows), name="job"
    )
    body = (
        xml("ParameterList", *(xml("Parameter", name=job) for job in JOBS[:3])),
        xml("FactorList", factor),
        xml("PPMatrix", *(xml("PPCell", value=job, predictorName="job", parameterName=job) for job in JOBS[:3])),
        xml("ParamMatrix", *(xml("PCell", parameterName=job, beta=2**at) for at, job in enumerate(JOBS[:3]))),
    )
    path = write(model("GeneralRegressionModel", *body, modelType="generalLinear"))
    assert scores(path) == JOB.map(dict(zip(JOBS, [1, 2, 4, -7], strict=True))).to_numpy(float)


def test_a_division_by_zero_leaves_no_result_unless_it_is_on_the_other_branch(write):
    root = xml("Node", xml("True"), xml("Node", simple("z", "lessThan", 1), score=1), score=2)
    body, cases = model("TreeModel", root, noTrueChildStrategy="returnLastPrediction"), CASES.dropna()
    ratio = call("/", "debt", "income")
    for z, lost in (
        (ratio, cases["income"] == 0),
        (call("if", call("equal", "income", 0), 0, ratio), cases["income"] < 0),
    ):
        found = Explainer(write(body, derived=[derived_field("z", z)]), cases, FEATURES, at_least=2).explain(cases)
        assert [x.status == "unreadable" for x in found] == lost.tolist()


@pytest.mark.parametrize(
    "treat",
    [
        {},
        {"income": {"invalidValueTreatment": "asIs"}, "job": {"invalidValueTreatment": "asMissing"}},
        {
            "income": {"invalidValueTreatment": "asMissing", "missingValueReplacement": 5},
            "job": {"invalidValueTreatment": "asValue", "invalidValueReplacement": "cook"},
            "debt": {"outliers": "asExtremeValues", "lowValue": 0, "highValue": 5},
        },
        {
            "debt": {"outliers": "asMissingValues", "lowValue": 0, "highValue": 5},
            "job": {"missingValueReplacement": "cook"},
        },
    ],
)
def test_invalid_missing_and_outlying_inputs(write, treat):
    valid = {"income": [interval("closedOpen", 1, 10)], "job": [xml("Value", value=job) for job in JOBS[:3]]}
    assert_agrees(write(model("RegressionModel", equation(0, **FIRST), treat=treat), **valid))


def test_a_code_for_missing_is_never_advised(write):
    body = model("RegressionModel", equation(0, income=1), treat={"income": {"missingValueReplacement": 100}})
    path = write(body, income=[xml("Value", value=3, property="missing")])
    assert_agrees(path, searches=0)
    row = {"income": 1, "debt": 0, "job": "cook"}
    assert Explainer(path, CASES, FEATURES, at_least=7).explain_one(row).counterfactuals[0].changes == {"income": 7}


def attribute(predicate, points, code=None):
    if isinstance(points, str):
        return xml("Attribute", predicate, xml("ComplexPartialScore", points), reasonCode=code)
    return xml("Attribute", predicate, partialScore=points, reasonCode=code)


def card(top=45.5, *more, **options):
    middle = xml(
        "CompoundPredicate",
        simple("income", "greaterOrEqual", 3),
        simple("income", "lessThan", 8),
        booleanOperator="and",
    )
    both = xml("CompoundPredicate", among(JOBS[:2]), simple("debt", "lessThan", 1), booleanOperator="and")
    income = [attribute(simple("income", "isMissing"), 2, "I0"), attribute(simple("income", "lessThan", 3), 5)]
    income += [attribute(middle, 20, "I2"), attribute(xml("True"), top)]
    debt = [attribute(simple("debt", "lessOrEqual", 2), 30), attribute(simple("debt", "lessThan", 7), 11)]
    parts = [
        xml("Characteristic", *income, name="earnings", reasonCode="I1", baselineScore=25),
        xml("Characteristic", *debt, name="owing", reasonCode="D1", baselineScore=30),
        xml(
            "Characteristic",
            attribute(both, 9),
            attribute(xml("True"), 1),
            name="work",
            reasonCode="J1",
            baselineScore=2,
        ),
    ]
    return model("Scorecard", xml("Characteristics", *parts), *more, initialScore=100, **options)


@pytest.mark.parametrize("top", [45.5, call("*", "income", 5.0)], ids=["plain", "complex"])
def test_scorecards(write, top):
    assert_agrees(write(card(top, useReasonCodes="false")))


@pytest.mark.parametrize("shared", [False, True])
def test_a_scorecards_reason_codes_are_ranked_as_by_pypmml(write, shared):
    outputs = [xml("OutputField", name="result", feature="predictedValue", dataType="double")]
    outputs += [xml("OutputField", name=f"r{x}", feature="reasonCode", rank=x, dataType="string") for x in (1, 2, 3)]
    body = card(outputs=outputs)
    path, cases = write(body.replace("J1", "D1") if shared else body), CASES[CASES["debt"] < 7]
    theirs = path.results(cases)
    found = Explainer(path, cases, FEATURES, at_least=140).reasons(cases)
    refused = np.flatnonzero(theirs["result"] < 140)
    assert [[x.code for x in found[at].reasons] for at in refused] == [
        theirs.iloc[at, 1:].dropna().unique().tolist() for at in refused
    ]
    assert {"I0", "I1", "I2", "D1"} <= set(found.to_frame()["code"])


def test_it_is_saved_and_pickled_whole_and_serves_as_a_companion(write, tmp_path):
    path = write(model("MiningModel", segments("average", members(3, 2)), classes=2), 2)
    explainer = Explainer(path, CASES, FEATURES, also=[path])
    explainer.save(tmp_path / "model.mcf")
    expected = explainer.explain(CASES).to_frame()
    with warnings.catch_warnings(action="error", category=monocf.MonocfWarning):
        others = monocf.load(tmp_path / "model.mcf"), pickle.loads(pickle.dumps(explainer))
    for other in others:
        pd.testing.assert_frame_equal(other.explain(CASES).to_frame(), expected)


def verification(expected):
    names = {"income": "a", "result": "b", "debt": "c"}
    fields = (xml("VerificationField", field=name, column=column) for name, column in names.items())
    return xml(
        "ModelVerification", xml("VerificationFields", *fields), table((1, 136, 0), (9, expected, 4), (9, "", 9))
    )


def test_the_files_own_examples_are_run(write):
    assert Explainer(write(card(45.5, verification(157.5))), CASES, FEATURES, at_least=150).model.verified == 2
    with pytest.raises(ModelError, match=r"expects result to be 157.6 for row 2 .* gets 157.5"):
        Explainer(write(card(45.5, verification(157.6))), CASES, FEATURES, at_least=150)


def test_points_that_a_file_makes_of_its_probability(write):
    share = xml("OutputField", name="p", feature="probability", value=1, dataType="double")
    points = xml("OutputField", call("*", "p", 1000.0), name="points", feature="transformedValue", dataType="double")
    tables = equation(-0.6, 1, **FIRST), equation(0, 0)
    path = write(model("RegressionModel", *tables, classes=2, normalizationMethod="logit", outputs=[share, points]), 2)
    cases = CASES.dropna()
    found = Explainer(path, cases, FEATURES, at_least=600).explain(cases)
    assert [x.score for x in found] == pytest.approx(path.results(cases)["points"].tolist())


LINEAR = document(
    model("RegressionModel", equation(0, z=1, job=[1])), derived=[derived_field("z", call("abs", "income"))]
)
TWO_SCORES = '<OutputField name="more" feature="transformedValue"><FieldRef field="result"/></OutputField></Output>'


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"abs"', '"erf"', "line 1 .* the function erf"),
        ("RegressionModel", "NeuralNetwork", "the element NeuralNetwork"),
        ("<RegressionTable", "<Surprise/><RegressionTable", "the element Surprise"),
        ("FieldRef", "Lag", "The Lag on line 1"),
        ('functionName="regression"', 'functionName="regression" normalizationMethod="probit"', "probit"),
        ('functionName="regression"', 'functionName="regression" isScorable="false"', "not for scoring"),
        ('"debt" optype="continuous" dataType="double"', '"debt" optype="continuous" dataType="date"', "date"),
        ('field="income"', 'field="z"', "defined by itself"),
        ('field="income"', 'field="age"', "names 'age'"),
        ('coefficient="1"', 'coefficient="1,5"', "where a number is expected"),
        ("</Output>", TWO_SCORES, "could be its output 'result' or 'more'"),
        ("</PMML>", "", "is not XML"),
        ("<PMML", '<!DOCTYPE PMML [<!ENTITY a "1">]><PMML', "entities"),
        ("<FieldRef", '<Apply function="abs">' * 300 + "<FieldRef", "250 deep"),
    ],
    ids=lambda text: text[:20],
)
def test_what_is_not_read_is_refused_by_name(tmp_path, old, new, message):
    (tmp_path / "model.pmml").write_text(LINEAR.replace(old, new))
    with pytest.raises(ModelError, match=message):
        Explainer(tmp_path / "model.pmml", CASES, FEATURES, at_least=3)


def test_functions_that_multiply_without_end_are_stopped(write, monkeypatch):
    monkeypatch.setattr("monocf.readers.pmml.scopes.MOST_EXPRESSIONS", 5_000)
    bodies = [call("+", call(f"f{at + 1}", "x"), call(f"f{at + 1}", "x")) for at in range(40)] + [call("abs", "x")]
    functions = [
        xml("DefineFunction", xml("ParameterField", name="x"), x, name=f"f{at}") for at, x in enumerate(bodies)
    ]
    path = write(
        model("RegressionModel", equation(0, z=1)), derived=[*functions, derived_field("z", call("f0", "debt"))]
    )
    with pytest.raises(ModelError, match="5,000"):
        Explainer(path, CASES, FEATURES, at_least=3)


def test_a_category_in_another_case_is_not_taken_for_an_unknown_one(tmp_path):
    (tmp_path / "model.xml").write_text(LINEAR, encoding="utf-16")
    with pytest.raises(DataError, match="'Clerk', which the model spells 'clerk'"):
        Explainer(tmp_path / "model.xml", CASES.replace("clerk", "Clerk"), FEATURES, at_least=3)


# Each file's column of P(1), and how many decimals its tool wrote.
EXPORTS = {
    "knime-DecisionTree": ("P (Adjusted=1)", 12),
    "knime-GeneralRegression": ("P (Adjusted=1)", 12),
    "rattle-LogisticRegression": ("Probability_1", 10),
    "rattle-RandomForest": ("Probability_1", 10),
    "sas-LogisticRegression": ("EM_EVENTPROBABILITY", 7),
}


class Export(Engine):
    def predict_proba(self, rows):
        results = self.results(rows)
        (name,) = (x for x in results if x.rstrip(")").endswith("1") and x.startswith("P"))
        return np.column_stack([1 - results[name].astype(float), results[name].astype(float)])


@pytest.mark.parametrize("name", EXPORTS)
def test_real_exports(public_data, name):
    folder, (column, decimals) = public_data / "pmml", EXPORTS[name]
    cases, expected = pd.read_csv(folder / "Audit.csv").drop(columns="Adjusted"), pd.read_csv(folder / f"{name}.csv")
    features = {"Hours": Feature("up", step=5, max=70), "Deductions": Feature("up", step=700), "Education": "any"}
    path = Export(folder / f"{name}.pmml")
    found = Explainer(path, cases, features).explain(cases, k=1)
    assert len(found) == 1899
    assert [x.probability for x in found] == pytest.approx(expected[column].tolist(), abs=10.0**-decimals, rel=0)
    assert [x.status == "already" for x in found] == (expected.get("U_Adjusted", expected["Adjusted"]) == 1).tolist()
    assert all(x.proved for x in found)
    rows = cases[expected[column].between(0.1, 0.45)][:5]
    assert "found" in {x.status for x in assert_exact(path, cases, rows, features, cutoff=0.5)}
