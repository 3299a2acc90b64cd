"""The results of statsmodels' `Logit`, `GLM` and least squares, fitted on a matrix or by a formula."""

import ast
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd

from monocf.errors import DataError, ModelError, NotExact
from monocf.features.column import Column
from monocf.model.graph import Node, Op, apply
from monocf.model.rounding import FLOAT64_ROUNDING, STRICTLY
from monocf.model.scores import Scores
from monocf.readers.links import Outputs, from_logits, log_linked, regression
from monocf.readers.reader import SCORE, Reader
from monocf.readers.steps.lineage import Lineage, around
from monocf.readers.steps.probing import StepProbe
from monocf.readers.steps.summands import linear_totals

_LINKS = {"Logit": "Logit", "Poisson": "Log", "NegativeBinomial": "Log"}
_LINKS |= dict.fromkeys(("OLS", "WLS", "GLS", "RLM", "QuantReg", "MixedLM"), "Identity")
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
    """A result predicts a probability if its model is for two outcomes, and otherwise a score.

    The second class needs over a half.
    """

    needs_pandas = multiplies = True

    def __init__(self, native: Any) -> None:
        self.native, model = native, native.model
        if np.ndim(native.params) != 1:
            raise ModelError(f"A {type(model).__name__} predicts several numbers for a row. Expected one.")
        _refuse_offsets(model)
        kinds = {x.__name__ for x in (*type(model).__mro__, type(getattr(model, "family", None)))}
        self.kind, self.classes = ("probability", (0, 1)) if kinds & {"BinaryModel", "Binomial"} else ("score", SCORE)
        levels = _outcome_levels(model) if self.kind == "probability" else None
        self.classes, self.predicts_first = levels or self.classes, levels is not None
        self.by_formula = getattr(model, "formula", None) is not None
        # Variances and dispersions follow the coefficients, among the parameters and sometimes among the names too.
        count = min(len(native.params), len(model.exog_names) - getattr(model, "k_extra", 0))
        self.columns = list(map(str, model.exog_names))[:count]
        # The place and the value of a constant column, which is supplied where the user's table lacks it.
        self.constant: tuple[int, float] | None = None
        if self.by_formula:
            mentioned = {word for column in self.columns for word in _words(column)}
            self.names = tuple(name for name in _column_names(model.data.frame) if name in mentioned)
            self.width, self.needs_frames = len(self.names), True
        elif "Pandas" in type(model.data).__name__:
            if "const" in self.columns and _constant_value(model, self.columns.index("const")) == 1:
                self.constant = self.columns.index("const"), 1.0
            self.names = tuple(name for name in self.columns if name != "const" or self.constant is None)
            self.width = len(self.names)
        else:
            # statsmodels calls the first column of an array that never varies "const", be it ones or a term of 36.
            if "const" in self.columns and (value := _constant_value(model, self.columns.index("const"))) is not None:
                self.constant = self.columns.index("const"), value
            self.names, self.width = None, count if self.constant is None else None

    def check_coding(self, columns: Sequence[Column], ordered: Collection[str]) -> None:
        """An array without its constant, and with a stray column such as the outcome, is as wide as a whole one."""
        if self.constant is None or self._lacks_constant(len(columns)):
            return
        at, value = self.constant
        column = columns[at]
        fits = column.low == column.high == 1 if value == 1 else column.low <= value <= column.high
        if not fits:
            raise DataError(
                f"The model's column {at} was always {value:g} in training, and the case base has {column.name} there. "
                "Pass exactly the columns that it was trained on, in that order."
            )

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
        if self.kind == "score":
            return predicted
        return np.column_stack([predicted, 1 - predicted] if self.predicts_first else [1 - predicted, predicted])

    def labels(self, data: Any) -> Any:
        return np.array(self.classes, dtype=object)[(self.outputs(data)[:, 1] > 0.5).astype(int)]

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

    def read(self, probe: StepProbe, lineage: Lineage) -> Outputs:
        link, weights = self._link(), np.asarray(self.native.params, dtype=np.float64)[: len(self.columns)]
        if link not in ("Logit", "Log", "Identity", "CLogLog", "LogLog"):
            raise NotExact(f"monocf does not know the link function of its {link}")
        intercept = 0.0
        if self.by_formula and self.columns[0] == "Intercept":
            intercept, weights = weights[0], weights[1:]
        elif self.constant and self._lacks_constant(len(lineage.sources)):
            at, value = self.constant
            intercept, weights = weights[at] * value, np.delete(weights, at)
        (total,) = linear_totals(probe, self.enter(lineage), weights[None], np.array([intercept]))
        if link == "Logit" and self.kind == "probability":
            return Outputs(from_logits([-total if self.predicts_first else total]))
        if link == "Identity" or link == "Log":
            outputs = regression(total) if link == "Identity" else log_linked(total)
        else:
            outputs = regression(_mean(link, total).within(FLOAT64_ROUNDING), total)
        if self.kind == "score":
            return outputs
        mean = outputs.classes[0].output
        first, second, raw = (mean, 1 - mean, -total) if self.predicts_first else (1 - mean, mean, total)
        return Outputs([Scores(first, 0.5 - second, -raw), Scores(second, second - 0.5 - STRICTLY, raw)])

    def _link(self) -> str:
        model = self.native.model
        if type(model).__name__ == "GLM":
            return type(model.family.link).__name__
        return _LINKS.get(type(model).__name__, type(model).__name__)

    def _design(self, data: Any) -> Any:
        matrix = np.asarray(data, dtype=np.float64)
        if self.constant and self._lacks_constant(matrix.shape[1]):
            return np.insert(matrix, *self.constant, axis=1)
        return matrix

    def _lacks_constant(self, width: int) -> bool:
        if len(self.columns) - width not in (0, 1):
            raise DataError(
                f"The model reads {len(self.columns)} unnamed columns, of which the constant may be left out, and the "
                f"case base has {width}. Pass exactly the columns that it was trained on, in that order."
            )
        return width < len(self.columns)


def _refuse_offsets(model: Any) -> None:
    for name in ("offset", "exposure"):
        values = getattr(model, name, None)  # an exposure is kept as its logarithm, and `remove_data` leaves the flag
        if getattr(model, f"_has_{name}", False) if values is None else np.any(values):
            raise ModelError(
                f"The {type(model).__name__} was fitted with an {name}, which its predict drops for new rows, and the "
                f"result does not say which column that was. Pass a function of a frame that calls predict with the "
                f"{name}, or fit again with that column as an ordinary term."
            )


def _outcome_levels(model: Any) -> tuple[Any, ...] | None:
    """The two levels of an outcome that reached a binomial model as one flag each. It predicts the first.

    A formula does this to a bool or a text: `ok` becomes `ok[False]` and `ok[True]`, which count as successes and
    failures.
    """
    names = getattr(model, "endog_names", None)
    if not isinstance(names, list) or len(names) != 2:
        return None
    if found := re.fullmatch(r"(.+?)\[(?:T\.)?(.*)\]\n\1\[(?:T\.)?(.*)\]", "\n".join(map(str, names))):
        return _level(found[2]), _level(found[3])
    flags = model.data.orig_endog
    if isinstance(flags, pd.DataFrame) and getattr(model, "formula", None) is None and (flags.sum(axis=1) == 1).all():
        return tuple(_level(str(name)) for name in names)  # from `pd.get_dummies`
    return None


def _level(text: str) -> Any:
    if text in ("False", "True"):
        return text == "True"
    if re.fullmatch(r"-?(0|[1-9]\d*)(\.0)?", text):
        return int(text.removesuffix(".0"))
    return text


def _column_names(table: Any) -> list[str]:
    """A formula may be fitted on a frame, a dict or a record array."""
    if isinstance(table, np.ndarray):
        return list(table.dtype.names or ())
    return list(map(str, getattr(table, "columns", table)))


def _constant_value(model: Any, at: int) -> float | None:
    """What a column always held in training. None if it varied, or if `remove_data` has left no trace of it."""
    if model.data.orig_exog is None:
        return None
    matrix = np.asarray(model.data.orig_exog, dtype=np.float64)
    values = np.unique(matrix.reshape(len(matrix), -1)[:, at])
    return float(values[0]) if len(values) == 1 else None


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
