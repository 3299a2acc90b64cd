"""PMML files made up for tests, and pypmml, an independent engine, to score them."""

import shutil
from functools import cache
from pathlib import Path
from xml.sax.saxutils import quoteattr

import numpy as np
import pandas as pd
import pytest

JOBS = ["clerk", "cook", "self employed", "nurse"]


class Engine(str):
    """The path of a regression or a scorecard, with pypmml's predictions."""

    def results(self, rows):
        if not shutil.which("java"):
            pytest.skip("pypmml needs Java")
        return _loaded(Path(self).read_bytes()).predict(rows.reset_index(drop=True))

    def predict(self, rows):
        return self.results(rows).iloc[:, 0].astype(float).to_numpy()


class Classifier(Engine):
    """The same for a file whose outputs are the class, and then the probabilities of 0, 1 and so on."""

    def predict_proba(self, rows):
        return self.results(rows).iloc[:, 1:].astype(float).to_numpy()


@cache
def _loaded(data):
    return pytest.importorskip("pypmml").Model.fromString(data.decode())


def people(count=150, blanks=0.12, seed=0):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "income": random.integers(0, 12, count) * 1.0,
            "debt": random.integers(-2, 8, count) * 1.0,
            "job": np.array(JOBS, dtype=object)[random.integers(4, size=count)],
        }
    )
    return table.mask(random.random(table.shape) < blanks)


def xml(tag, *children, **attributes):
    spelt = "".join(f" {name}={quoteattr(str(value))}" for name, value in attributes.items() if value is not None)
    return f"<{tag}{spelt}>{''.join(map(str, children))}</{tag}>"


def document(body, classes=0, income=(), job=(), derived=()):
    """`income` and `job` are children of those data fields."""
    target = xml("DataField", name="y", optype="continuous", dataType="double")
    if classes:
        values = (xml("Value", value=at) for at in range(classes))
        target = xml("DataField", *values, name="y", optype="categorical", dataType="string")
    fields = xml(
        "DataDictionary",
        xml("DataField", *income, name="income", optype="continuous", dataType="double"),
        xml("DataField", name="debt", optype="continuous", dataType="double"),
        xml("DataField", *job, name="job", optype="categorical", dataType="string"),
        target,
    )
    parts = xml("Header"), fields, xml("TransformationDictionary", *derived), body
    return xml("PMML", *parts, version="4.4", xmlns="http://www.dmg.org/PMML-4_4")


def model(tag, *body, classes=0, inputs=("income", "debt", "job"), treat=None, outputs=None, target=True, **attributes):
    """`treat` holds more attributes for some mining fields."""
    fields = [xml("MiningField", name=name, **(treat or {}).get(name, {})) for name in inputs]
    fields += [xml("MiningField", name="y", usageType="target")] if target else []
    if outputs is None:
        kind = {"dataType": "string", "optype": "categorical"} if classes else {"dataType": "double"}
        outputs = [xml("OutputField", name="result", feature="predictedValue", **kind)]
        outputs += [
            xml("OutputField", name=f"p{at}", feature="probability", value=at, dataType="double")
            for at in range(classes)
        ]
    function = "classification" if classes else "regression"
    return xml(tag, xml("MiningSchema", *fields), xml("Output", *outputs), *body, functionName=function, **attributes)


def simple(field, operator, value=None):
    return xml("SimplePredicate", field=field, operator=operator, value=value)


def among(jobs, operator="isIn"):
    members = xml("Array", " ".join(f'"{job}"' for job in jobs), type="string")
    return xml("SimpleSetPredicate", members, field="job", booleanOperator=operator)


def opposites(random, field=None):
    """Two predicates, of which one is true unless the field is blank."""
    field = field or random.choice(["income", "debt", "job"])
    if field == "job":
        jobs = random.choice(JOBS, 2, replace=False)
        return among(jobs), among(jobs, "isNotIn")
    pairs = [("lessThan", "greaterOrEqual"), ("greaterThan", "lessOrEqual"), ("equal", "notEqual")]
    cut = random.integers(1, 8)
    return tuple(simple(field, operator, cut) for operator in pairs[random.choice(3, p=[0.45, 0.45, 0.1])])


def tree(random, depth, classes=0, style="binary", predicate=None, name="0"):
    """A random `Node`. With the style "gaps", some rows find no true child."""
    children = []
    if depth:
        tests = opposites(random)
        if style == "surrogate":
            pairs = [opposites(random, field) for field in random.permutation(["income", "debt", "job"])]
            tests = [xml("CompoundPredicate", *side, booleanOperator="surrogate") for side in zip(*pairs, strict=True)]
        elif style == "gaps":
            operator = random.choice(["and", "or"])
            tests = [xml("CompoundPredicate", tests[0], opposites(random)[0], booleanOperator=operator)]
            tests += [simple("debt", "isMissing"), opposites(random)[0], opposites(random)[1]]
        children = [tree(random, depth - 1, classes, style, test, f"{name}.{at}") for at, test in enumerate(tests)]
    counts = random.permutation(40)[:classes] + 1
    shares = [xml("ScoreDistribution", value=at, recordCount=count) for at, count in enumerate(counts)]
    return xml(
        "Node",
        predicate or xml("True"),
        *shares,
        *children,
        id=name,
        score=counts.argmax() if classes else round(random.normal(), 2),
        recordCount=counts.sum() or 1,
        defaultChild=f"{name}.{random.integers(2)}" if depth else None,
    )


def equation(intercept, category=None, **coefficients):
    terms = [xml("NumericPredictor", name=name, coefficient=x) for name, x in coefficients.items() if name != "job"]
    jobs = zip(JOBS, coefficients.get("job", ()), strict=False)
    terms += [xml("CategoricalPredictor", name="job", value=job, coefficient=x) for job, x in jobs]
    return xml("RegressionTable", *terms, intercept=intercept, targetCategory=category)


def segments(method, members, predicates=None, **attributes):
    tests = predicates or [xml("True")] * len(members)
    parts = [xml("Segment", tests[at], member, id=at, weight=at + 1) for at, member in enumerate(members)]
    return xml("Segmentation", *parts, multipleModelMethod=method, **attributes)


def call(function, *arguments, **attributes):
    """A number or a quoted text is a constant, and a bare word a field."""

    def expression(x):
        if not isinstance(x, str):
            return xml("Constant", x, dataType="double" if isinstance(x, float) else "integer")
        if x.startswith("'"):
            return xml("Constant", x.strip("'"), dataType="string")
        return x if x.startswith("<") else xml("FieldRef", field=x)

    return xml("Apply", *map(expression, arguments), function=function, **attributes)


def derived_field(name, expression, data_type="double"):
    optype = "categorical" if data_type == "string" else "continuous"
    return xml("DerivedField", expression, name=name, optype=optype, dataType=data_type)
