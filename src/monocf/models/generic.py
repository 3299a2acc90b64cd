"""Any classifier with `predict_proba`. Predictions come from the user's object, and trees from a reader of it."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from joblib import parallel_config

from monocf.arrays import Floats, Ints
from monocf.features.feature import Level
from monocf.features.formula import Op, apply
from monocf.features.schema import Schema
from monocf.models.base import Model
from monocf.models.domain import Domain, far, find_domain, shifted, within
from monocf.models.feed import Feed
from monocf.models.flow import Flow
from monocf.models.reader import Reader, reader_for
from monocf.models.trees import LEAF, Input, Scores, Tree, TreeSum

_Answers = TypeVar("_Answers", bound=np.ndarray)


class Classifier(Model):
    """Follows scikit-learn's conventions where the object has them."""

    def __init__(self, native: Any, takes_arrays: bool = False) -> None:
        """`takes_arrays` says that the user's own tables are NumPy arrays."""
        self.native = native
        self.reader = reader = reader_for(native)
        self.classes, self.width, self.missing_codes = reader.classes, reader.width, reader.missing_codes
        self.takes_arrays = reader.names is None and (takes_arrays or self.width is not None)
        # Columns that a pipeline drops, such as ids and dates, are not asked of the user.
        self._unread = reader.unread() if reader.names else set()
        if reader.names is not None:
            self.names = tuple(name for at, name in enumerate(reader.names) if at not in self._unread)
            self.width = len(self.names)
        self._learnt: tuple[Schema, Domain] | None = None
        self._levels = self._find_levels() if self.width else {}

    def categories(self) -> Mapping[int, Sequence[Level]]:
        return {at: [level for level in levels if not pd.isna(level)] for at, levels in self._levels.items()}

    def refused(self, schema: Schema) -> Mapping[int, Sequence[float]]:
        refused = {at: values.tolist() for at, values in self._domain(schema).refused.items()}
        for reader, flow in self._innermost():
            for source, known in (
                reader.enter(replace(flow, levels={})).levels.items() if reader.confuses_unseen else ()
            ):
                at = self._columns(schema)[source]
                levels = schema.columns[at].levels or ()
                refused.setdefault(at, []).extend(i for i, level in enumerate(levels) if known and level not in known)
        return refused

    def out_of_range(self, schema: Schema) -> Mapping[int, Floats]:
        return self._domain(schema).gaps

    def data(self, schema: Schema, points: Floats) -> Any:
        frame = schema.to_pandas(points, self.inputs)
        for at, levels in self._levels.items():
            if None in levels:  # scikit-learn tells None from NaN, and the model was trained on None
                frame.isetitem(at, frame.iloc[:, at].astype(object).where(frame.iloc[:, at].notna(), None))
        frame = frame.set_axis(self.names or self.inputs, axis=1)
        if self._unread:
            return frame.reindex(columns=self.reader.names)
        frame = self.reader.cast(frame, [schema.column_named(name) for name in self.inputs])
        return frame.to_numpy() if self.takes_arrays and not self.reader.needs_frames else frame

    def probabilities(self, schema: Schema, points: Floats) -> Floats:
        return self._where_taken(schema, points, self._probabilities, np.zeros((len(points), len(self.classes))))

    def predictions(self, schema: Schema, points: Floats) -> Ints:
        return self._where_taken(schema, points, self._predictions, np.full(len(points), -1))

    def read(self, schema: Schema, desired: int) -> Scores:
        domain = self._domain(schema)
        feed = Feed(schema, self._columns(schema), partial(self.data, schema), domain)
        with _quietly():
            return _guarded(self.reader.read(feed, self._start()).classes[desired], schema, domain)

    def importances(self) -> Floats | None:
        parts = []
        for reader, flow in self._innermost():
            if flow.fault or (own := reader.importances()) is None:
                return None
            parts.append(np.bincount(flow.sources, own, minlength=len(self._start().sources)))
        return np.delete(np.mean(parts, axis=0), list(self._unread))

    def _start(self) -> Flow:
        return Flow.start((self.width or len(self.inputs)) + len(self._unread))

    def _innermost(self) -> Iterator[tuple[Reader, Flow]]:
        return self.reader.innermost(self._start())

    def _read_sources(self) -> list[int]:
        return [source for source in self._start().sources if source not in self._unread]

    def _columns(self, schema: Schema) -> dict[int, int]:
        return {source: schema.index[name] for source, name in zip(self._read_sources(), self.inputs, strict=True)}

    def _find_levels(self) -> dict[int, list[Any]]:
        """By position in `inputs`."""
        found: dict[int, dict[Any, None]] = {}
        positions = {source: at for at, source in enumerate(self._read_sources())}
        for reader, flow in self._innermost():
            for source, levels in reader.enter(flow).levels.items():
                found.setdefault(positions[source], {}).update(dict.fromkeys(levels))
        return {at: list(levels) for at, levels in found.items()}

    def _domain(self, schema: Schema) -> Domain:
        learnt = self._learnt
        if learnt is None or learnt[0] is not schema:
            categories = self.categories()
            known = {schema.index[name]: categories.get(at, ()) for at, name in enumerate(self.inputs)}
            with _quietly():
                domain = find_domain(
                    schema, known, partial(self._probabilities, schema), self._landmarks(schema, known)
                )
            self._learnt = learnt = schema, domain
        return learnt[1]

    def _landmarks(self, schema: Schema, known: Mapping[int, Sequence[Level]]) -> dict[int, Floats]:
        """Where a step may start to refuse numbers: at the poles of logarithms, and beside an encoder's levels."""
        flows = [flow for _, flow in self._innermost()]
        if not any(flow.route or flow.fault for flow in flows):
            return {}
        landmarks = {}
        for at, levels in known.items():
            if (column := schema.columns[at]).levels is None:
                poles = np.array([-1.0, 0.0])
                if any(flow.fault for flow in flows):  # nothing can be inferred about what lies between two refusals
                    poles = poles[poles < column.low]
                marks = shifted(column, [*poles, *(x for x in levels if not isinstance(x, str))], [-1, 0, 1])
                landmarks[at] = np.append(marks, np.nan_to_num([column.low, column.high]))
        return landmarks

    def _where_taken(
        self, schema: Schema, points: Floats, ask: Callable[[Schema, Floats], _Answers], rest: _Answers
    ) -> _Answers:
        taken = self._domain(schema).takes(points)
        if taken.all():
            return ask(schema, points)
        if taken.any():
            rest[taken] = ask(schema, points[taken])
        return rest

    def _probabilities(self, schema: Schema, points: Floats) -> Floats:
        with _in_order():
            return np.asarray(self.reader.probabilities(self.data(schema, points)), dtype=np.float64)

    def _predictions(self, schema: Schema, points: Floats) -> Ints:
        with _in_order():
            labels = np.asarray(self.reader.labels(self.data(schema, points))).ravel()
        return np.asarray((labels[:, None] == np.array(self.classes, dtype=object)).argmax(axis=1))


@contextmanager
def _in_order() -> Iterator[None]:
    """A forest's threads add up its trees in whichever order they finish. Both settings hold for this thread alone."""
    with parallel_config(backend="sequential"), np.errstate(all="ignore"):
        yield


@contextmanager
def _quietly() -> Iterator[None]:
    """Warnings about our trial values are no concern of the user's."""
    with _in_order(), warnings.catch_warnings(action="ignore"):
        yield


def _guarded(scores: Scores, schema: Schema, domain: Domain) -> Scores:
    """Give no outcome to the numbers that a step refuses, so that the search passes them by."""
    inputs = []
    for at, gaps in domain.gaps.items():
        edges = np.sort(np.concatenate([gaps[:, 0], np.nextafter(gaps[:, 1], np.inf)]))
        # Nothing leads the search to a far gap, and one more sum would slow it.
        if len(edges := edges[np.abs(edges) < far(schema.columns[at])]):
            inputs.append(Input(at, partial(_refusals, gaps), edges))
    if not inputs:
        return scores
    left, right, leaves = np.array([1, LEAF, LEAF]), np.array([2, LEAF, LEAF]), np.array([0.0, 0.0, -2.0])
    stumps = [Tree(left, right, np.full(3, at), np.full(3, 0.5), left > 0, leaves) for at in range(len(inputs))]
    guard = TreeSum(stumps, inputs).total
    ceiling = apply(Op.MAX, guard + 2.0, 0.0)
    # `replace` keeps the type, in which a calibrated probability says how it meets a cutoff.
    probability = replace(scores.probability, op=Op.MIN, operands=(scores.probability, ceiling), data=None)
    return Scores(probability, apply(Op.MIN, scores.lead, guard + 1.0), scores.raw)


def _refusals(gaps: Floats, values: Floats) -> Floats:
    return within(gaps, values).astype(np.float64)
