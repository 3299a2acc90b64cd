"""The results of statsmodels' `Logit`, `GLM` and least squares, fitted on a matrix or by a formula."""

import ast
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd

from monocf.errors import ModelError
from monocf.model.graph import Node, Op, apply
from monocf.model.trees import FLOAT64_ROUNDING, STRICTLY, Outputs, Scores, linked, log_linked, regression
from monocf.predictor.base import NotExact
from monocf.readers.reader import SCORE, Reader
from monocf.readers.steps.lineage import Lineage, around
from monocf.readers.steps.summands import linear_totals
from monocf.readers.steps.thresholds import ThresholdMapper

_LINKS = {"Logit": "Logit", "Poisson": "Log", **dict.fromkeys(("OLS", "WLS", "GLS", "RLM", "QuantReg"), "Identity")}
# The functions that a formula may call on one column. Each keeps one direction between the values listed.
_TURNS = {
    np.log: [0.0],
    np.log2: [0.0],
    np.log10: [0.0],
    np.log1p: [-1.0],
    np.sqrt: [0.0],
    np.square: [0.0],
    np.abs: [0.0],
}


class Statsmodels(Reader):
    """A result predicts P(1) if its model is for two outcomes, and otherwise a score. Class 1 needs over a half."""

    needs_pandas = multiplies = True

    def __init__(self, native: Any) -> None:
        self.native, model = native, native.model
        if np.ndim(native.params) != 1:
            raise ModelError(f"A {type(model).__name__} predicts several numbers for a row. Expected one.")
        kinds = {x.__name__ for x in (*type(model).__mro__, type(getattr(model, "family", None)))}
        self.kind, self.classes = ("probability", (0, 1)) if kinds & {"BinaryModel", "Binomial"} else ("score", SCORE)
        self.by_formula = getattr(model, "formula", None) is not None
        self.columns = list(map(str, model.exog_names))[: len(native.params)]
        if self.by_formula:
            mentioned = {word for column in self.columns for word in _words(column)}
            self.names = tuple(name for name in map(str, model.data.frame.columns) if name in mentioned)
            self.needs_frames = True
        else:
            # The intercept's column is supplied here, so the user's table may have it or not.
            self.constant = next((at for at, name in enumerate(self.columns) if name == "const"), None)
            is_named = "Pandas" in type(model.data).__name__
            self.columns = [name for name in self.columns if name != "const"]
            self.names = tuple(self.columns) if is_named else None
        self.width = len(self.names or self.columns)

    def outputs(self, data: Any) -> Any:
        if self.by_formula:
            predicted = np.asarray(self.native.predict(data), dtype=np.float64)
            if any("(" in name and not name.startswith("C(") for name in self.columns):
                # The logarithm of 0 would pass for a probability of exactly 0 or 1.
                is_finite = np.isfinite(
                    self.native.predict(data, which="linear") if self._link() != "Identity" else predicted
                )
                predicted = np.where(is_finite, predicted, np.nan)
        else:
            predicted = np.asarray(self.native.predict(self._design(data)), dtype=np.float64)
        return predicted if self.kind == "score" else np.column_stack([1 - predicted, predicted])

    def labels(self, data: Any) -> Any:
        return (self.outputs(data)[:, 1] > 0.5).astype(int)

    def innermost(self, lineage: Lineage) -> Iterator[tuple[Reader, Lineage]]:
        """A formula is a step, which may refuse some numbers as any other may."""
        yield self, lineage.then(pd.DataFrame, altered=()) if self.by_formula else lineage

    def enter(self, lineage: Lineage) -> Lineage:
        if not self.by_formula:
            return super().enter(lineage)
        data = self.native.model.data
        design: Any = getattr(data, "model_spec", None) or getattr(data, "design_info", None)
        if not hasattr(design, "factor_infos"):
            return lineage.lost("its formula was not read by patsy")
        origins, functions = [], []
        levels: dict[int, Any] = {}
        breaks: dict[int, Any] = {}
        for term, columns in design.term_slices.items():
            if not term.factors:
                continue
            factor = design.factor_infos[term.factors[0]]
            found = _one_column(term.factors[0].code, self.names or ())
            if len(term.factors) > 1 or found is None:
                return lineage.lost(
                    f"its formula has {term.name()}, which mixes columns or is not a term that monocf knows"
                )
            at, function = found
            turns = factor.categories or _TURNS.get(function, ())
            breaks[at] = np.append(breaks.get(at, []), around(turns))
            levels |= {at: factor.categories} if factor.type == "categorical" else {}
            count = columns.stop - columns.start
            origins += [at] * count
            functions += [None if factor.type == "categorical" else function] * count
        lineage = lineage.encoding(levels).breaking(breaks)
        lineage = lineage.then(partial(_matrix, design), origins)
        histories = tuple(
            own if function is None else ((function, 0),)
            for own, function in zip(lineage.histories, functions, strict=True)
        )
        return replace(lineage, histories=histories, curved=any(function in _TURNS for function in functions))

    def read(self, mapper: ThresholdMapper, lineage: Lineage) -> Outputs:
        link, parameters = self._link(), np.asarray(self.native.params, dtype=np.float64)
        if link not in ("Logit", "Log", "Identity", "CLogLog", "LogLog"):
            raise NotExact(f"monocf does not know the link function of its {link}")
        at = self.constant if not self.by_formula else 0 if self.columns[0] == "Intercept" else None
        intercept, weights = (0.0, parameters) if at is None else (parameters[at], np.delete(parameters, at))
        (total,) = linear_totals(mapper, self.enter(lineage), weights[None], np.array([intercept]))
        if link == "Logit" and self.kind == "probability":
            return Outputs(linked([total]))
        if link == "Identity" or link == "Log":
            outputs = regression(total) if link == "Identity" else log_linked(total)
        else:
            outputs = regression(_mean(link, total).within(FLOAT64_ROUNDING), total)
        if self.kind == "score":
            return outputs
        one = outputs.classes[0].output
        return Outputs([Scores(1 - one, 0.5 - one, -total), Scores(one, one - 0.5 - STRICTLY, total)])

    def _link(self) -> str:
        model = self.native.model
        if type(model).__name__ == "GLM":
            return type(model.family.link).__name__
        return _LINKS.get(type(model).__name__, type(model).__name__)

    def _design(self, data: Any) -> Any:
        matrix = np.asarray(data, dtype=np.float64)
        return matrix if self.constant is None else np.insert(matrix, self.constant, 1.0, axis=1)


def _mean(link: str, total: Node) -> Node:
    if link == "Logit":
        return apply(Op.SIGMOID, total)
    if link == "LogLog":
        return apply(Op.EXP, -apply(Op.EXP, -total))
    return 1 - apply(Op.EXP, -apply(Op.EXP, total))


def _words(column: str) -> set[str]:
    """The names and quoted texts in the name of a column of the design matrix, which may end in a level."""
    return {
        part
        for match in re.findall(r"\"([^\"]*)\"|'([^']*)'|([^\W\d]\w*)(?![\w.(])", re.sub(r"\[[^\]]*\]", "", column))
        for part in match
    }


def _one_column(code: str, names: tuple[str, ...]) -> tuple[int, Any] | None:
    """The column that a factor reads, and the function of it that it is. None unless it is such a function."""
    node = ast.parse(code.strip(), mode="eval").body
    function: Any = np.positive
    if isinstance(node, ast.Call) and node.args and ast.unparse(node.func) == "C":
        node = node.args[0]
    elif isinstance(node, ast.Call) and len(node.args) == 1 and ast.unparse(node.func).startswith(("np.", "numpy.")):
        function, node = getattr(np, ast.unparse(node.func).partition(".")[2], None), node.args[0]
        if function not in _TURNS:
            return None
    elif squared := re.fullmatch(r"I\((\w+|Q\('[^']*'\)) \*\* 2\)", ast.unparse(node)):
        function, node = np.square, ast.parse(squared[1], mode="eval").body
    if isinstance(node, ast.Call) and ast.unparse(node.func) == "Q" and isinstance(node.args[0], ast.Constant):
        name = node.args[0].value
    else:
        name = getattr(node, "id", None)
    return (names.index(name), function) if name in names else None


def _matrix(design: Any, frame: pd.DataFrame) -> Any:
    """The design matrix without its intercept."""
    patsy = import_module("patsy")  # statsmodels requires it
    (matrix,) = patsy.build_design_matrices([design], frame, NA_action=patsy.NAAction(NA_types=[]))
    return np.asarray(matrix)[:, design.column_names[0] == "Intercept" :]
