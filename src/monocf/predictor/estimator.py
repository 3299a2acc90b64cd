"""Any estimator. Predictions come from the user's object, and trees from a reader of it."""

import sys
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import partial
from typing import Any, Self, TypeVar

import narwhals as nw
import numpy as np
import pandas as pd
from joblib import parallel_config

from monocf.arrays import Floats, Ints
from monocf.decision.agreement import takes
from monocf.errors import ModelError
from monocf.features.feature import Level
from monocf.features.schema import Schema
from monocf.frames.dtypes import SHORT_FLOATS, Dtypes, in_library
from monocf.model.trees import Input, Scores, gated
from monocf.predictor.base import Kind, Model
from monocf.predictor.domain import Domain, far, find_domain, shifted, within
from monocf.predictor.original import OriginalRows, in_pandas
from monocf.readers.reader import Reader, TreeReader, reader_for, several_targets
from monocf.readers.steps.lineage import Lineage
from monocf.readers.steps.thresholds import ThresholdMapper

_Answers = TypeVar("_Answers", bound=np.ndarray)
_TRIAL_ROWS = 20
# A matrix product rounds the rows left over after its last full block in another way. A row that is on the cutoff to
# the last bit would then be accepted in one batch and refused in the next, so batches are filled up.
_BLOCK = 16


class Classifier(Model):
    """Follows scikit-learn's conventions where the object has them."""

    takes_any_cell = True

    def __init__(self, native: Any, takes_arrays: bool = False, by_score: bool = False) -> None:
        """`takes_arrays` says that the user's own tables are NumPy arrays, and `by_score` that they want scores."""
        self.native = native
        self.reader = reader = reader_for(native)
        if by_score:
            reader.prefer_scores()
        self.kind = reader.kind
        self.classes, self.width, self.missing_codes = reader.classes, reader.width, reader.missing_codes
        self.takes_arrays = reader.names is None and (takes_arrays or self.width is not None)
        # Columns that a pipeline drops, such as ids and dates, are not asked of the user.
        self._unread = reader.unread() if reader.names else set()
        if reader.names is not None:
            self.names = tuple(name for at, name in enumerate(reader.names) if at not in self._unread)
            self.width = len(self.names)
        self._learnt: tuple[Schema, Domain] | None = None
        self._levels = self._find_levels() if self.width else {}
        self.computes = any(x.route or x.fault or not isinstance(part, TreeReader) for part, x in self._innermost())
        # A tree library that itself turns categories into codes does so reliably only for pandas.
        self._needs_pandas = any(
            (part.needs_pandas and not lineage.route and not lineage.fault)
            or part.enter(Lineage.start(part.width or 0)).levels
            for part, lineage in self._innermost()
        )
        self._multiplies = any(part.multiplies for part, _ in self._innermost())
        # scikit-learn keeps this setting for each thread, and a pipeline may work only as it was set for training.
        sklearn = sys.modules.get("sklearn")
        self.transform_output = sklearn.get_config()["transform_output"] if sklearn else "default"

    def retyped(self, dtypes: Dtypes) -> Self:
        model = super().retyped(dtypes)
        model._learnt = None
        return model

    def usable(self, dtypes: Dtypes, schema: Schema, cases: Floats) -> Dtypes:
        # Small integers are computed in float64 too, except beside a short float or inside a NumPy function.
        keeps_integers = any(dtype.name in SHORT_FLOATS for _, dtype in dtypes.small) or any(
            lineage.curved or lineage.fault or not reader.widens_integers for reader, lineage in self._innermost()
        )
        dtypes = dtypes if keeps_integers else replace(dtypes, small=())
        categories = [at for at, name in enumerate(self.inputs) if schema.column_named(name).levels is not None]
        # A model that met NaN among its categories was trained on pandas, and would not know another library's None.
        knows_nan = any(
            None not in self._levels.get(at, ()) and np.isnan(cases[:, schema.index[self.inputs[at]]]).any()
            for at in categories
        )
        if knows_nan or self._needs_pandas:
            dtypes = replace(dtypes, library="pandas")
        plain = self.retyped(Dtypes())
        if dtypes == Dtypes():
            return dtypes
        trial = cases[takes(plain, schema, cases) & plain._domain(schema).takes(cases)][:_TRIAL_ROWS]
        for at in (schema.index[name] for name in dtypes.nones):
            if not np.isnan(plain.refused(schema).get(at, ())).any():
                trial[:1, at] = np.nan
        for candidate in (dtypes, replace(dtypes, library="pandas"), Dtypes(small=dtypes.small)):
            with _quietly(), suppress(Exception):  # each library refuses with an error of its own
                self.retyped(candidate)._outputs(schema, trial)
                return candidate
        return Dtypes()

    def check_coding(self, schema: Schema, ordered: Collection[str]) -> None:
        for reader, lineage in self._innermost():
            if not lineage.route and not lineage.fault:
                reader.check_coding([schema.column_named(name) for name in self.inputs], ordered)

    def categories(self) -> Mapping[int, Sequence[Level]]:
        return {at: [level for level in levels if not pd.isna(level)] for at, levels in self._levels.items()}

    def special_codes(self) -> Mapping[int, Sequence[float]]:
        codes = self.reader.special_codes()
        return {at: codes[source] for at, source in enumerate(self._read_sources()) if source in codes}

    def refused(self, schema: Schema) -> Mapping[int, Sequence[float]]:
        refused = {at: values.tolist() for at, values in self._domain(schema).refused.items()}
        for reader, lineage in self._innermost():
            for source, known in (
                reader.enter(replace(lineage, levels={})).levels.items() if reader.confuses_unseen else ()
            ):
                at = self._columns(schema)[source]
                levels = schema.columns[at].levels or ()
                refused.setdefault(at, []).extend(i for i, level in enumerate(levels) if known and level not in known)
        for name, dtype in self.dtypes.small:
            if not dtype.takes_missing:
                refused.setdefault(schema.index[name], []).append(np.nan)
        return refused

    def out_of_range(self, schema: Schema) -> Mapping[int, Floats]:
        return self._domain(schema).finite_gaps()

    def data(self, schema: Schema, points: Floats) -> Any:
        """What the model's predict takes, for points."""
        if self.reader.takes_matrix:
            return schema.amounts(points, self.inputs)
        frame = pd.DataFrame(self._cells(schema, points, self.inputs), copy=False)
        return self._as_input(schema, in_library(frame, self.dtypes.library))

    def outputs(self, schema: Schema, points: Floats, original: OriginalRows | None = None) -> Floats:
        rest = np.full((len(points), len(self.classes)), 0.0 if self.kind == "probability" else np.nan)
        return self._where_taken(schema, points, original, self._outputs, rest)

    def predictions(self, schema: Schema, points: Floats, original: OriginalRows | None = None) -> Ints:
        return self._where_taken(schema, points, original, self._predictions, np.full(len(points), -1))

    def probability_beside(self, schema: Schema, points: Floats, original: OriginalRows | None = None) -> Floats | None:
        if not self.reader.has_probability_beside:
            return None
        ask = partial(self._ask, self.reader.probability_beside)
        return self._where_taken(schema, points, original, ask, np.full(len(points), np.nan))

    def read(self, schema: Schema, desired: int) -> Scores:
        domain = self._domain(schema)
        mapper = ThresholdMapper(schema, self._columns(schema), partial(self.data, schema), domain)
        with _quietly(), self._as_configured():
            scores = self.reader.read(mapper, self._start()).classes[desired]
        return guarded(scores, schema, domain.gaps, self.kind)

    def importances(self) -> Floats | None:
        parts = []
        for reader, lineage in self._innermost():
            if lineage.fault or (own := reader.importances()) is None:
                return None
            parts.append(np.bincount(lineage.sources, own, minlength=len(self._start().sources)))
        return np.delete(np.mean(parts, axis=0), list(self._unread))

    def _cells(self, schema: Schema, points: Floats, names: Sequence[str]) -> dict[str, Any]:
        small, columns = dict(self.dtypes.small), {}
        nones = {*self.dtypes.nones, *(self.inputs[at] for at, levels in self._levels.items() if None in levels)}
        for name in names:
            column, values = schema.column_named(name), points[:, schema.index[name]]
            if name in small:
                cells = small[name].array(column.amounts(values))
            elif column.levels is None and self.computes:
                cells = column.amounts(values).copy()
            else:
                cells = column.to_pandas(values)
            if name in nones:
                cells = pd.Series(cells).astype(object).where(~np.isnan(values), None)
            columns[name] = cells
        return columns

    def _as_input(self, schema: Schema, frame: Any) -> Any:
        """A frame of `inputs` under the model's own names, with the columns that it drops, or as an array."""
        takes_arrays = self.takes_arrays and not self.reader.needs_frames
        if isinstance(frame, pd.DataFrame):
            frame.columns = list(self.names or self.inputs)
            if self._unread:
                return frame.reindex(columns=self.reader.names)
            frame = self.reader.cast(frame, [schema.column_named(name) for name in self.inputs])
            if takes_arrays and not all(isinstance(dtype, np.dtype) for dtype in frame.dtypes):
                return frame.astype(object).to_numpy(na_value=np.nan)
            return frame.to_numpy(copy=True) if takes_arrays else frame
        table = nw.from_native(frame).rename(dict(zip(self.inputs, self.names or self.inputs, strict=True)))
        if self._unread and (names := self.reader.names):
            table = table.with_columns(**{names[at]: nw.lit(None, nw.Float64) for at in self._unread})[list(names)]
        return table.to_numpy() if takes_arrays else table.to_native()

    def _ask(self, call: Callable[[Any], Any], schema: Schema, points: Floats, original: OriginalRows | None) -> Any:
        if self._multiplies and len(points) % _BLOCK:
            rows = np.arange(len(points) + -len(points) % _BLOCK).clip(max=len(points) - 1)
            return np.asarray(self._ask(call, schema, points[rows], original and original[rows]))[: len(points)]
        with _in_order(), self._as_configured():
            if original is not None and (not self.computes or original.library == self.dtypes.library):
                # Where the model refuses the table as it is, such as decimals, the user too would have to convert it.
                with suppress(Exception):
                    return call(self._own_data(schema, points, original))
            return call(self.data(schema, points))

    def _own_data(self, schema: Schema, points: Floats, original: OriginalRows) -> Any:
        """As `data`, with the user's own cells."""
        if self.reader.takes_matrix:
            matrix = np.empty((len(self.inputs), len(points)))
            for cells, name in zip(matrix, self.inputs, strict=True):
                if name in original.columns:
                    cells[:] = _numbers(original.cells(name))
                else:
                    cells[:] = schema.column_named(name).amounts(points[:, schema.index[name]])
            return matrix.T
        others = self._cells(schema, points, [name for name in self.inputs if name not in original.columns])
        library = "pandas" if self._needs_pandas else original.library
        return self._as_input(schema, original.frame(self.inputs, others, library))

    def _as_configured(self) -> Any:
        sklearn = sys.modules.get("sklearn")
        if sklearn is None or sklearn.get_config()["transform_output"] == self.transform_output:
            return nullcontext()
        return sklearn.config_context(transform_output=self.transform_output)

    def _start(self) -> Lineage:
        return Lineage.start((self.width or len(self.inputs)) + len(self._unread))

    def _innermost(self) -> Iterator[tuple[Reader, Lineage]]:
        return self.reader.innermost(self._start())

    def _read_sources(self) -> list[int]:
        return [source for source in self._start().sources if source not in self._unread]

    def _columns(self, schema: Schema) -> dict[int, int]:
        return {source: schema.index[name] for source, name in zip(self._read_sources(), self.inputs, strict=True)}

    def _find_levels(self) -> dict[int, list[Any]]:
        """By position in `inputs`."""
        found: dict[int, dict[Any, None]] = {}
        positions = {source: at for at, source in enumerate(self._read_sources())}
        for reader, lineage in self._innermost():
            for source, levels in reader.enter(lineage).levels.items():
                found.setdefault(positions[source], {}).update(dict.fromkeys(levels))
        return {at: list(levels) for at, levels in found.items()}

    def _domain(self, schema: Schema) -> Domain:
        learnt = self._learnt
        if learnt is None or learnt[0] is not schema:
            categories = self.categories()
            known = {schema.index[name]: categories.get(at, ()) for at, name in enumerate(self.inputs)}
            with _quietly():
                domain = find_domain(schema, known, partial(self._outputs, schema), self._landmarks(schema, known))
            self._learnt = learnt = schema, domain
        return learnt[1]

    def _landmarks(self, schema: Schema, known: Mapping[int, Sequence[Level]]) -> dict[int, Floats]:
        """Where a step may start to refuse numbers: at the poles of logarithms, and beside an encoder's levels."""
        lineages = [lineage for _, lineage in self._innermost()]
        if not any(lineage.route or lineage.fault for lineage in lineages):
            return {}
        landmarks = {}
        for at, levels in known.items():
            if (column := schema.columns[at]).levels is None:
                poles = np.array([-1.0, 0.0])
                if any(
                    lineage.fault for lineage in lineages
                ):  # nothing can be inferred about what lies between two refusals
                    poles = poles[poles < column.low]
                marks = shifted(column, [*poles, *(x for x in levels if not isinstance(x, str))], [-1, 0, 1])
                landmarks[at] = np.append(marks, np.nan_to_num([column.low, column.high]))
        return landmarks

    def _where_taken(
        self,
        schema: Schema,
        points: Floats,
        original: OriginalRows | None,
        ask: Callable[..., _Answers],
        rest: _Answers,
    ) -> _Answers:
        taken = self._domain(schema).takes(points)
        if taken.all():
            return ask(schema, points, original)
        if taken.any():
            rest[taken] = ask(schema, points[taken], original and original[taken])
        return rest

    def _outputs(self, schema: Schema, points: Floats, original: OriginalRows | None = None) -> Floats:
        outputs = np.asarray(self._ask(self.reader.outputs, schema, points, original), dtype=np.float64)
        if self.kind == "probability":
            return outputs
        if outputs.ndim > 1 and outputs.shape[1] > 1:
            raise several_targets(outputs.shape[1])
        return outputs.reshape(-1, 1)

    def _predictions(self, schema: Schema, points: Floats, original: OriginalRows | None = None) -> Ints:
        if self.kind == "score":
            return np.zeros(len(points), dtype=np.int64)
        labels = np.asarray(self._ask(self.reader.labels, schema, points, original)).ravel()
        if self.kind == "label":
            for label in {*labels.tolist()} - {1, -1}:
                raise ModelError(
                    f"{type(self.native).__name__} has no predict_proba, and predicts {label!r}. Expected 1 for a row "
                    "that it accepts and -1 for any other, as from an outlier detector."
                )
            return np.where(labels == 1, 0, -1)
        return np.asarray((labels[:, None] == np.array(self.classes, dtype=object)).argmax(axis=1))


def _numbers(cells: Any) -> Any:
    """A column of any library as numbers, by that library's own conversion."""
    if isinstance(cells, np.ndarray) and cells.dtype != object:
        return cells
    return pd.Series(in_pandas(cells)).to_numpy(dtype=np.float64, na_value=np.nan)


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


def guarded(scores: Scores, schema: Schema, out_of_range: Mapping[int, Floats], kind: Kind) -> Scores:
    """Give no outcome to the numbers that a step refuses, so that the search passes them by."""
    inputs = []
    for at, gaps in out_of_range.items():
        edges = np.sort(np.concatenate([gaps[:, 0], np.nextafter(gaps[:, 1], np.inf)]))
        # Nothing leads the search to a far gap, and one more sum would slow it.
        if len(edges := edges[np.abs(edges) < far(schema.columns[at])]):
            inputs.append(Input(at, partial(_refusals, gaps), edges))
    return gated(scores, inputs, kind == "probability") if inputs else scores


def _refusals(gaps: Floats, values: Floats) -> Floats:
    return within(gaps, values).astype(np.float64)
