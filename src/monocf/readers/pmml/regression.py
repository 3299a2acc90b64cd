"""`RegressionModel` and `GeneralRegressionModel`."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from monocf.model.graph import Node, Op, apply, constant, reduce_with, variable, weighted_sum
from monocf.model.rounding import FLOAT64_ROUNDING, STRICTLY
from monocf.model.scores import Scores
from monocf.readers.links import from_logits, highest_wins, ties_to
from monocf.readers.pmml.elements import Element, to_number
from monocf.readers.pmml.functions import power
from monocf.readers.pmml.prediction import Prediction, position_of
from monocf.readers.pmml.scopes import Scope
from monocf.readers.pmml.values import Value, blanks

_ROUNDING = 1e-12  # of a sum that is added in another order, as a share of the size of its terms
# From the linear predictor to the mean. None of them ever falls.
_LINKS: dict[str, Callable[[Node], Node]] = {
    "none": lambda y: y,
    "logit": lambda y: apply(Op.SIGMOID, y),
    "exp": lambda y: apply(Op.EXP, y),
    "cloglog": lambda y: 1 - apply(Op.EXP, -apply(Op.EXP, y)),
    "loglog": lambda y: apply(Op.EXP, -apply(Op.EXP, -y)),
    "cauchit": lambda y: apply(Op.ATAN, y) / math.pi + 0.5,
}
_GENERAL_LINKS = {"identity": "none", "log": "exp", "logit": "logit", "cloglog": "cloglog", "loglog": "loglog"}

Term = tuple[Node, float]  # with its coefficient


class _Equations:
    """Makes the sums of one model, and gathers where they have no value."""

    def __init__(self, scope: Scope) -> None:
        self.scope, self.voids = scope, dict[Node, None]()

    def value(self, element: Element, attribute: str) -> Value:
        value = self.scope.field(element, attribute)
        self.voids.update(dict.fromkeys(value.errors))
        return value

    def total(self, intercept: float, terms: Sequence[Term]) -> Node:
        """All the terms of one category become one table."""
        shared, tables, smooth = self.scope.shared, dict[int, np.ndarray](), []
        for node, weight in terms:
            if by_level := shared.by_level(node):
                tables[by_level[0]] = tables.get(by_level[0], 0) + by_level[1] * weight
            else:
                smooth.append((node, weight))
        parts = [*smooth, *((variable(at).by_level(values), 1.0) for at, values in tables.items())]
        self.voids.update(dict.fromkeys(test for node, _ in parts for test in blanks(node)))
        total = weighted_sum([node for node, _ in parts], [weight for _, weight in parts], intercept)
        if all(node.op == Op.TREE_SUM for node, _ in smooth):
            return total
        ends = {at: np.nanmax(np.abs([x.low, x.high, 1.0])) for at, x in enumerate(shared.columns)}
        size = sum(abs(weight) * max([1.0, *map(ends.__getitem__, node.variables())]) for node, weight in parts)
        return total.within(_ROUNDING * (abs(intercept) + float(size)))


def regression_model(model: Element, scope: Scope, classes: Sequence[str]) -> Prediction:
    equations, tables = _Equations(scope), model.all("RegressionTable")
    totals = [
        equations.total(table.number("intercept"), [_term(x, equations) for x in table.children]) for table in tables
    ]
    method, voids = (
        model.choice("normalizationMethod", (*_LINKS, "softmax", "simplemax"), "none"),
        tuple(equations.voids),
    )
    if len(tables) != max(len(classes), 1):
        raise model.fault(f"has {len(tables)} of RegressionTable, where {max(len(classes), 1)} are expected")
    if not classes:
        link = _LINKS["logit" if method == "softmax" else model.choice("normalizationMethod", _LINKS, "none")]
        return Prediction.number(link(totals[0]), voids, totals[0])
    places = [position_of(table, "targetCategory", classes) for table in tables]
    if len(set(places)) < len(places):
        raise model.fault("has two tables for one class")
    is_empty = [not table.children and table.number("intercept") == 0 for table in tables]
    if method == "softmax" and not (len(classes) == 2 and any(is_empty)):
        scores = _softmax([totals[places.index(at)] for at in range(len(classes))])
    elif method == "simplemax":
        scores = _shares([totals[places.index(at)] for at in range(len(classes))])
    elif len(classes) == 2 and method != "exp":
        # The standard has the first table say it all. Some tools put the empty one first.
        main = int(is_empty[0] and not is_empty[1])
        scores = _binary("logit" if method == "softmax" else method, totals[main], places[main])
    else:
        raise model.unread(f"normalizationMethod={method!r} for {len(classes)} classes", ("softmax", "simplemax"))
    return Prediction(scores.__getitem__, voids)


def _term(element: Element, equations: _Equations) -> Term:
    if element.tag == "PredictorTerm":
        values = [equations.scope.expression(child) for child in element.children]
        equations.voids.update(dict.fromkeys(error for value in values for error in value.errors))
        node = reduce_with(Op.MULTIPLY, [value.amount(element) for value in values] or [constant(1)])
    elif element.tag == "NumericPredictor":
        node = power(equations.value(element, "name").amount(element), element.number("exponent", 1.0))
    else:  # a blank is no category, and adds nothing
        node = equations.value(element, "name").mapped([element["value"]], [1], 0, 0)
    return node, element.number("coefficient")


def _binary(link: str, total: Node, modelled: int) -> list[Scores]:
    """`total` rises with the probability of the class `modelled`. The first class wins a tie."""
    if link == "logit":
        return ties_to(0, from_logits([total if modelled else -total]))
    mean = apply(Op.MIN, apply(Op.MAX, _LINKS[link](total), 0), 1).within(FLOAT64_ROUNDING)
    own, other = Scores(mean, mean - 0.5, total), Scores(1 - mean, 0.5 - mean, -total)
    return ties_to(0, [other, own] if modelled else [own, other])


def _softmax(totals: Sequence[Node]) -> list[Scores]:
    if len(totals) == 2:
        return _binary("logit", totals[1] - totals[0], 1)
    return [replace(x, lead=x.lead - STRICTLY) if at else x for at, x in enumerate(from_logits(totals))]


def _shares(totals: Sequence[Node]) -> list[Scores]:
    """Each total over the sum of all, in a form that keeps order."""
    rests = [reduce_with(Op.ADD, [other for other in totals if other is not own]) for own in totals]
    odds = [apply(Op.LOG, own) - apply(Op.LOG, rest) for own, rest in zip(totals, rests, strict=True)]
    return highest_wins([apply(Op.SIGMOID, x).within(FLOAT64_ROUNDING) for x in odds], totals)


def general_regression_model(model: Element, scope: Scope, classes: Sequence[str]) -> Prediction:
    kinds = (
        ("multinomialLogistic", "generalizedLinear")
        if classes
        else ("regression", "generalLinear", "generalizedLinear")
    )
    kind, equations = model.choice("modelType", kinds), _Equations(scope)
    if model.get("trialsVariable") is not None or model.number("trialsValue", 1.0) != 1:
        raise model.unread("a number of trials")
    columns = _design(model, equations)
    cells: dict[int | None, list[Element]] = {}
    for cell in model.one("ParamMatrix").children:
        is_general = not classes or cell.get("targetCategory") is None
        cells.setdefault(None if is_general else position_of(cell, "targetCategory", classes), []).append(cell)

    def total(own: Sequence[Element]) -> Node:
        for cell in (cell for cell in own if cell["parameterName"] not in columns):
            raise cell.fault(f"names the parameter {cell['parameterName']!r}, which is not listed")
        pairs = [(columns[cell["parameterName"]], cell.number("beta")) for cell in own]
        terms = [(node, beta) for node, beta in pairs if node is not None]
        intercept = sum(beta for node, beta in pairs if node is None)
        if kind == "generalizedLinear" and model.get("offsetVariable") is not None:
            terms.append((equations.value(model, "offsetVariable").amount(model), 1.0))
        elif kind == "generalizedLinear":
            intercept += model.number("offsetValue", 0.0)
        return equations.total(intercept, terms)

    link = "logit" if kind == "multinomialLogistic" else "none"
    if kind == "generalizedLinear":
        link = _GENERAL_LINKS[model.choice("linkFunction", _GENERAL_LINKS)]
    if not classes:
        linear = total(cells.get(None, []))
        return Prediction.number(_LINKS[link](linear), list(equations.voids), linear)
    if cells.keys() == {None} and len(classes) == 2:
        cells = {1 - position_of(model, "targetReferenceCategory", classes): cells[None]}
    modelled = [at for at in cells if at is not None]
    if len(modelled) < max(len(cells), len(classes) - 1) or (
        kind == "generalizedLinear" and (len(modelled), len(classes)) != (1, 2)
    ):
        raise model.unread(f"parameters for {len(modelled)} of its {len(classes)} classes")
    if len(modelled) == 1:
        scores = _binary(link, total(cells[modelled[0]]), modelled[0])
    else:
        scores = _softmax([total(cells.get(at, [])) for at in range(len(classes))])
    return Prediction(scores.__getitem__, tuple(equations.voids))


def _design(model: Element, equations: _Equations) -> dict[str, Node | None]:
    """What each parameter multiplies. None is an intercept."""
    factors = {predictor["name"]: predictor for predictor in model.within("FactorList")}
    columns: dict[str, Node | None] = {parameter["name"]: None for parameter in model.within("ParameterList")}
    for cell in model.within("PPMatrix"):
        if cell.get("targetCategory") is not None:
            raise cell.unread("a targetCategory")
        value = equations.value(cell, "predictorName")
        if (factor := factors.get(cell["predictorName"])) is None:
            node = power(value.amount(cell), cell.number("value"))
        elif factor.all("Matrix"):
            node = _contrast(factor, value, cell)
        else:
            node = value.mapped([cell["value"]], [1], 0, math.nan)
        earlier = columns.get(cell["parameterName"])
        columns[cell["parameterName"]] = node if earlier is None else earlier * node
    return columns


def _contrast(factor: Element, value: Value, cell: Element) -> Node:
    """The matrix has a row for each category, and the cell names the category whose column it takes."""
    categories = [category["value"] for category in factor.one("Categories").children]
    rows = [[to_number(text) for text in row.members()] for row in factor.one("Matrix").children]
    at = categories.index(cell["value"]) if cell["value"] in categories else math.inf
    numbers = [x for row in rows if at < len(row) and (x := row[int(at)]) is not None]
    if len(numbers) != len(categories):
        raise factor.fault(f"has no column of contrasts for {cell['value']!r}")
    return value.mapped(categories, numbers, math.nan, math.nan)
