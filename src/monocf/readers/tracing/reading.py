"""Read a pipeline that has a step to trace.

The steps up to the last such one become a node for each of their results. Those results then count as the columns of a
table of their own, for which the remaining steps and the estimator are read as usual. Last, the nodes take their place.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import zip_longest
from typing import TYPE_CHECKING, Any

import narwhals as nw
import numpy as np
from scipy import sparse

from monocf.arrays import LARGEST, Floats
from monocf.errors import MonocfError, NotExact
from monocf.features.column import Column
from monocf.features.schema import Schema
from monocf.frames.convert import to_pandas
from monocf.model.domain import Domain
from monocf.model.graph import Node, Op, rewrite
from monocf.readers.links import Outputs
from monocf.readers.steps.lineage import Lineage, Stop
from monocf.readers.steps.probing import StepProbe, cuts_of
from monocf.readers.steps.registry import is_skipped, through_all
from monocf.readers.steps.trials import try_values
from monocf.readers.tracing.columns import Columns, like
from monocf.readers.tracing.curves import exact_for, with_exact_jumps
from monocf.readers.tracing.inputs import bounds, check, compare, entering, integer_columns, trial_points, whole_points
from monocf.readers.tracing.numbers import NAN, SINGLE, Number
from monocf.readers.tracing.steps import follow, follow_all, new_trace
from monocf.readers.tracing.trace import ROWS, Curve, Trace, Unfollowed, tracing
from monocf.readers.tracing.values import Listed, Value, working

if TYPE_CHECKING:
    from monocf.readers.reader import Reader

_SUMS = (Op.TREE_SUM, Op.WEIGHTED_SUM)
_BEYOND_THE_CASES = 8  # an answer's values, and so their rounding, may be larger than any case's


def read_traced(steps: Sequence[Any], inner: "Reader", probe: StepProbe, lineage: Lineage, shared: bool) -> Outputs:
    """Adds to `probe.failures`. `shared` says that other models are given the same table afterwards."""
    if lineage.fault or not all(lineage.intact):
        raise NotExact(lineage.fault or "its pipeline is given columns that monocf cannot follow")
    steps, given = [x for x in steps if not is_skipped(x)], partial(probe.arriving, Stop(lineage.route, (), {}))
    sample = _sample(probe.cases, lambda points: inner.outputs(_run(steps, given(points))))
    table = partial(_given, probe, lineage)
    try:
        with tracing(new_trace()) as trace:
            trace.library = "polars" if nw.dependencies.is_polars_dataframe(given(sample[:1])) else None
            columns, done = entering(probe, table, lineage.sources, sample)._replace(shared=shared), 0
            points = trial_points(probe, sample, filled={at for x in trace.failures for at in x.variables()})
            while True:
                if not (rest := _lineage(steps[done:], columns)).fault:
                    later = _later_probe(probe, sample, columns, steps[done:], inner, rest)
                    # Steps are probed with finite numbers, and so say nothing of an infinity that they let through.
                    if done == len(steps) or not _takes_infinities(later):
                        break
                columns, done = follow(steps[done], columns), done + 1
            failures = list(dict.fromkeys(map(trace.shared, trace.failures)))
            run = partial(_run, steps[:done])
            check(probe, lambda x: run(table(x)), columns.values, failures, points)
            if probe.with_integers and integer_columns(probe):
                as_given = replace(probe, table=probe.with_integers)
                points = whole_points(probe, points)
                points = points[~(bounds(probe, failures, points)[:, 1] > 0).any(axis=0)]
                compare(probe, columns.values, points, lambda x: run(_given(as_given, lineage, x)), whole=True)
                if trace.asks_dtypes:
                    _check_operations(trace, steps[:done], as_given, lineage, sample)
    except Unfollowed as reason:
        raise NotExact(str(reason) if trace.is_named else f"its pipeline {reason}") from None
    except MonocfError:
        raise
    except Exception as error:  # a user's code may raise anything
        raise NotExact(f"a step fails on trial values ({error!r:.200})") from error

    outputs = inner.read(later, rest)
    nodes = with_exact_jumps([trace.shared(_node(value)) for value in columns.values], trace.curves)
    change = partial(_with_nodes, nodes, trace.curves, partial(bounds, probe, points=sample))
    probe.failures.extend([*failures, *_refusals(later, columns.values, nodes), *rewrite(later.failures, change)])
    return _rewritten(outputs, change)


def _given(probe: StepProbe, lineage: Lineage, points: Floats) -> Any:
    return to_pandas(probe.arriving(Stop(lineage.route, (), {}), points))


def _check_operations(trace: Trace, steps: Sequence[Any], probe: StepProbe, lineage: Lineage, sample: Floats) -> None:
    """The reading is for floats, since an answer or a blank may make them of any column. Integers must fare alike."""
    with tracing(new_trace()) as again:
        columns = entering(probe, partial(_given, probe, lineage), lineage.sources, sample)
        try:
            follow_all(steps, columns)
        except Unfollowed as reason:
            raise NotExact(str(reason)) from None
    for ours, theirs in zip_longest(trace.log, again.log):
        if ours != theirs:
            raise Unfollowed(f"treats integers and floats differently{(theirs or ours)[-1]}")


def _node(value: Value) -> Node:
    return value.node if isinstance(value, Number) else value.code


def _run(steps: Sequence[Any], data: Any) -> Any:
    return reduce(lambda data, step: step.transform(data), steps, data)


def _sample(cases: Floats, predict: Callable[[Floats], Any]) -> Floats:
    """Cases that the pipeline takes, among them any blank that a column has."""
    order = np.random.default_rng(0).permutation(len(cases))
    blanks = order[np.isnan(cases[order]).argmax(axis=0)]
    rows = working(lambda rows: predict(cases[rows]), np.array(list(dict.fromkeys([*blanks, *order[:ROWS]]))))
    if not len(rows):
        raise NotExact("its steps fail on the cases")
    return cases[np.resize(rows, ROWS)]


def _lineage(steps: Sequence[Any], columns: Columns) -> Lineage:
    lineage = Lineage.start(len(columns.values))
    if sparse.issparse(columns.sample):  # with a step on its route, XGBoost's reader tries what becomes of a 0
        lineage = lineage.then(type(columns.sample), altered=())
    return through_all(steps, lineage)


def _later_probe(
    probe: StepProbe, sample: Floats, columns: Columns, steps: Sequence[Any], inner: "Reader", lineage: Lineage
) -> StepProbe:
    """A probe whose columns are the results so far."""
    nodes = list(map(_node, columns.values))
    low, high, _ = bounds(probe, nodes, sample).transpose(1, 2, 0)
    cases = np.where(low > high, NAN, low.clip(-LARGEST, LARGEST))
    own = tuple(_column(probe, nodes[at], x, cases[:, at], at) for at, x in enumerate(columns.values))
    is_unbounded = np.array([column.infinite for column in own])

    def table(points: Floats) -> Any:
        amounts = np.where(is_unbounded & (np.abs(points) == LARGEST), np.copysign(np.inf, points), points)
        cells = [
            numbers.astype(column.dtype)
            if isinstance(x, Number)
            else x.cells.iloc[np.nan_to_num(numbers).astype(np.intp)].reset_index(drop=True)
            for column, x, numbers in zip(own, columns.values, amounts.T, strict=True)
        ]
        return like(columns.sample, cells)

    positions = dict(enumerate(range(len(own))))
    later = StepProbe(Schema(own, tuple(x.name for x in own)), positions, table, cases[0], Domain(), cases)
    parts = list(inner.innermost(lineage))
    if any(end.fault for _, end in parts):  # a pipeline further in is traced too, and finds its own failures
        return later
    lineages = [reader.enter(end) for reader, end in parts] if any(end.route for _, end in parts) else []
    known = dict.fromkeys(positions, ())
    return try_values(later, lambda points: inner.outputs(_run(steps, table(points))), known, lineages, cases)


def _column(probe: StepProbe, node: Node, value: Value, cells: Floats, at: int) -> Column:
    name = f"the result {at} of its steps, from {', '.join(probe.schema.columns[x].name for x in node.variables())}"
    if isinstance(value, Listed):
        return Column(name, levels=tuple(range(len(value.cells))), offered=len(value.cells))
    cells = cells[np.abs(cells) < LARGEST]
    low, high = (cells.min(), cells.max()) if len(cells) else (0.0, 0.0)
    dtype = "float32" if value.dtype == SINGLE else "float64"
    return Column(name, dtype, float(low), float(high), infinite=max(-value.low, value.high) > LARGEST)


def _takes_infinities(probe: StepProbe) -> bool:
    ends = np.array([-LARGEST, LARGEST])
    return any(x.infinite and not probe.domain.refuses(at, ends).all() for at, x in enumerate(probe.schema.columns))


def _refusals(later: StepProbe, values: Sequence[Value], nodes: Sequence[Node]) -> list[Node]:
    """For each result that a later step or the estimator may refuse, a node that is 1 where it does."""
    refusals = []
    for at in later.domain.columns:
        lows, highs = later.domain.ranges.get(at, np.empty((0, 2))).T
        edges = np.unique([0.0, *lows, *np.nextafter(highs, np.inf)])
        edges = edges[(edges > -LARGEST) & (edges <= LARGEST)]
        refused = later.domain.refuses(at, np.array([-LARGEST, *edges, NAN]))
        refused[-1] &= isinstance(value := values[at], Number) and value.blank
        if refused.any():
            refusals.append(nodes[at].lookup(edges, refused))
    return refusals


def _with_nodes(
    nodes: Sequence[Node], curves: Mapping[Node, Curve], at_cases: Callable[[Sequence[Node]], Floats], node: Node
) -> Node:
    """A part of the estimator's graph, with the steps' results in place of its variables."""
    if node.op == Op.VARIABLE:
        return nodes[node.data]  # type: ignore[no-any-return]
    if node.op == Op.LOOKUP and node.operands[0] in nodes:
        return replace(node, operands=(exact_for(node.operands[0], node.data.edges, curves),))
    if node.op == Op.TREE_SUM and curves:
        cuts = cuts_of(node.data.trees, range(len(node.operands)))
        exact = (exact_for(x, cuts[at], curves) if at in cuts else x for at, x in enumerate(node.operands))
        return replace(node, operands=tuple(exact))
    is_linear = node.op == Op.WEIGHTED_SUM and not any(x.op in _SUMS for own in node.operands for x in own.parts())
    if is_linear and node.has_tolerance():  # the search takes smooth terms as they are, so the total bears their doubt
        low, high, _ = at_cases(node.operands).transpose(1, 0, 2)
        widths = np.where(low < high, high - low, 0).max(axis=1)
        return node.within(float(_BEYOND_THE_CASES * widths @ np.abs(node.data.each)))
    return node


def _rewritten(outputs: Outputs, change: Callable[[Node], Node]) -> Outputs:
    roots = [root for x in outputs.classes for root in (x.output, x.lead, x.raw, x.gate) if root is not None]
    roots += outputs.decisions
    new = dict(zip(roots, rewrite(roots, change), strict=True))
    classes = [
        replace(x, output=new[x.output], lead=new[x.lead], raw=new[x.raw], gate=None if x.gate is None else new[x.gate])
        for x in outputs.classes
    ]
    return replace(outputs, classes=classes, decisions=[new[x] for x in outputs.decisions])
