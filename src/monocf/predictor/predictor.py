"""`Predictor`: one of the user's models, on the columns of a schema. Every question to a model goes through it."""

import sys
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from joblib import parallel_config

from monocf.arrays import Floats, Ints
from monocf.caching import Owner, kept, kept_recently
from monocf.deadline import current
from monocf.errors import ModelError, MonocfError, NotExact
from monocf.features.feature import Feature
from monocf.features.schema import Schema
from monocf.frames.dtypes import SHORT_FLOATS, Dtypes
from monocf.model.domain import Domain
from monocf.model.graph import Node, Op, reduce_with
from monocf.model.intervals import LOW, Program, bound, compile_formulas, intervals_of
from monocf.model.scores import Scores
from monocf.predictor.feed import Feed
from monocf.predictor.original import OriginalRows, some_of
from monocf.predictor.widening import Overflow, by_widening, widened_scores
from monocf.readers.own import OwnReader, as_stored
from monocf.readers.reader import Kind, Reader, several_targets, title
from monocf.readers.steps.lineage import Lineage
from monocf.readers.steps.probing import StepProbe
from monocf.readers.steps.trials import far, try_values
from monocf.readers.tracing.failures import domain_and_gate

_TRIAL_ROWS, _THRESHOLD_ROWS = 20, 2_000
# A matrix product rounds the rows left over after its last full block in another way. A row that is on the cutoff to
# the last bit would then be accepted in one batch and refused in the next, so batches are filled up.
_BLOCK = 16

_Question = Callable[["Predictor", Floats, OriginalRows | None], Any]


@dataclass(frozen=True, eq=False)
class Predictor(Owner):
    """The methods take points. One that is also given `original`, the user's own cells, asks the model about those."""

    reader: Reader
    schema: Schema
    cases: Floats
    inputs: tuple[str, ...]  # the columns that the model reads, in its order, as the case base spells them
    desired: int = 0  # the position of the desired outcome in `classes`
    takes_arrays: bool = False
    # scikit-learn keeps this setting for each thread, and a pipeline may work only as it was set for training.
    transform_output: str = "default"
    dtypes: Dtypes = Dtypes()  # noqa: RUF009 (it is frozen)
    overflows: tuple[Overflow, ...] = ()

    def __post_init__(self) -> None:
        if isinstance(self.reader, OwnReader):
            object.__setattr__(self, "reader", self.reader.bound(self.schema, self.inputs, self.desired))

    @property
    def native(self) -> Any:
        return self.reader.native

    @property
    def kind(self) -> Kind:
        return self.reader.kind

    @property
    def classes(self) -> tuple[Any, ...]:
        return self.reader.classes

    def outputs(self, points: Floats, original: OriginalRows | None = None) -> Floats:
        """The model's probabilities, one column a class, or its scores in one column. NaN where it gives none."""
        rest = np.full((len(points), len(self.classes)), np.nan)
        return np.asarray(self._where_taken(Predictor._outputs, points, original, rest))

    def predictions(self, points: Floats, original: OriginalRows | None = None) -> Ints:
        """The model's own decisions, as positions in `classes`. -1 where it gives none, or finds an outlier."""
        return np.asarray(self._where_taken(Predictor._predictions, points, original, np.full(len(points), -1)))

    def probability_beside(self, points: Floats, original: OriginalRows | None = None) -> Floats:
        """The probability of the outcome that high scores favour, where a model has that too, as a scorecard does."""
        rest = np.full(len(points), np.nan)
        if not self.reader.has_probability_beside:
            return rest
        return np.asarray(self._where_taken(Predictor._probability_beside, points, original, rest))

    @property
    def domain(self) -> Domain:
        return self._domain()

    def taken_cases(self) -> Floats:
        """The cases that the model can be given."""
        return self.cases[self.domain.takes(self.cases)]

    @kept
    def reading(self) -> Scores:
        """The model as a graph, or `NotExact`. It does not yet round cells to their dtypes, and is what is saved."""
        if isinstance(self.reader, OwnReader):
            return self.reader.scores()
        if not self.needs_tracing():
            return self._read(self._probe())
        if isinstance(traced := self._traced(), str):
            raise NotExact(traced)
        return traced[0]

    def needs_tracing(self) -> bool:
        """Whether it has a step that no rule covers, such as the user's own."""
        return any(lineage.fault for _, lineage in self._innermost())

    @kept
    def _traced(self) -> tuple[Scores, Domain] | str:
        """The graph and the domain of a pipeline that has to be traced, or why it cannot be.

        The domain comes from the trace too: where steps mix columns, trying one value at a time would not find it.
        """
        try:
            scores = self._read(probe := self._untried())
        except NotExact as reason:
            return str(reason)
        domain, gate = domain_and_gate(self.schema.columns, probe.failures)
        return replace(scores, gate=gate), domain

    @kept
    def _failing(self) -> Program | None:
        """1 where a traced step raises an error. To find such points by halving a batch would take many calls."""
        traced = self._traced() if not isinstance(self.reader, OwnReader) and self.needs_tracing() else None
        if not isinstance(traced, tuple) or (gate := as_stored(traced[0], self.schema).gate) is None:
            return None
        return compile_formulas(gate.operands)

    def _read(self, probe: StepProbe) -> Scores:
        try:
            with self._quietly():
                return self.reader.read(probe, self._start()).classes[self.desired]
        except MonocfError:
            raise
        except (ValueError, TypeError, ArithmeticError) as error:
            raise NotExact(f"a step fails on trial values ({str(error).partition(chr(10))[0][:200]})") from error

    @kept
    def scores(self) -> Scores:
        """The graph that the search works on. Its gate covers all the numbers that the model refuses."""
        if self.overflows:
            scores = widened_scores(self.schema, self.overflows, lambda names: self._widened(names).scores())
        else:
            scores = as_stored(self.reading(), self.schema) if self.reader.reads_stored_cells else self.reading()
        # Levels and blanks need no gate, since the search is never offered those that are refused.
        numbers = {at: far(column) for at, column in enumerate(self.schema.columns) if column.levels is None}
        gates: list[Node] = [gate for gate in (scores.gate, self.domain.gate(numbers)) if gate is not None]
        return replace(scores, gate=reduce_with(Op.MIN, gates) if gates else None)

    @kept
    def has_own_threshold(self) -> bool:
        """Whether its predict is more than the likeliest class. For a model that is not read, the cases must tell."""
        if self.kind != "probability" or type(self.reader) is not Reader:
            return self.reader.has_own_threshold
        cases = self.taken_cases()[:_THRESHOLD_ROWS]
        outputs = self.outputs(cases)
        return bool((outputs[np.arange(len(cases)), self.predictions(cases)] < outputs.max(axis=1) - 1e-6).any())

    def importances(self) -> Floats | None:
        """The model's own importance of each input, where it has one."""
        parts = []
        for reader, lineage in self._innermost():
            if lineage.fault or (own := reader.importances()) is None:
                return None
            parts.append(np.bincount(lineage.sources, own, minlength=len(self._start().sources)))
        return np.delete(np.mean(parts, axis=0), list(self.reader.needs.unread))

    def check_cases(self, ordered: Collection[str], features: Mapping[str, Feature]) -> None:
        """Raise where the model and the case base leave it open how a column was coded in training.

        `ordered` names the columns whose dtype or `levels` gives their categories an order.
        """
        if isinstance(self.reader, OwnReader):
            self.reader.check_cases(self.cases, features)
        for reader, lineage in self._innermost():
            if not lineage.route and not lineage.fault:
                reader.check_coding([self.schema.column_named(name) for name in self.inputs], ordered)

    @kept_recently
    def usable(self, dtypes: Dtypes) -> Dtypes:
        """As much of a table's dtypes as the model can take, and as can affect its result."""
        schema, needs = self.schema, self.reader.needs
        # Small integers are computed in float64 too, except beside a short float or inside a NumPy function.
        keeps_integers = any(dtype.name in SHORT_FLOATS for _, dtype in dtypes.small) or any(
            lineage.curved or lineage.fault or not reader.widens_integers for reader, lineage in self._innermost()
        )
        dtypes = dtypes if keeps_integers else replace(dtypes, small=())
        # A model that met NaN among its categories was trained on pandas, and would not know another library's None.
        knows_nan = any(
            None not in needs.levels.get(at, ()) and np.isnan(self.cases[:, schema.index[name]]).any()
            for at, name in enumerate(self.inputs)
            if schema.column_named(name).levels is not None
        )
        if knows_nan or needs.pandas:
            dtypes = replace(dtypes, library="pandas")
        if dtypes == Dtypes():
            return dtypes
        plain = self.retyped(schema, Dtypes())
        trial = self.cases[plain.domain.takes(self.cases)][:_TRIAL_ROWS]
        trial[:1, [schema.index[name] for name in dtypes.nones if schema.index[name] not in plain.domain.blanks]] = (
            np.nan
        )
        for candidate in (dtypes, replace(dtypes, library="pandas"), Dtypes(small=dtypes.small)):
            with self._quietly(), suppress(Exception):  # each library refuses with an error of its own
                replace(self, dtypes=candidate)._outputs(trial)
                return candidate
        return Dtypes()

    @kept_recently
    def retyped(self, schema: Schema, dtypes: Dtypes, overflows: tuple[Overflow, ...] = ()) -> "Predictor":
        """The same model for tables of other dtypes. The schema may differ only in those, or by new levels."""
        if (schema, dtypes, overflows) == (self.schema, self.dtypes, self.overflows):
            return self
        return replace(self, schema=schema, dtypes=dtypes, overflows=overflows)

    def _widened(self, names: Collection[str]) -> "Predictor":
        return self.retyped(self.schema, self.dtypes.widened(names))

    @kept
    def _domain(self) -> Domain:
        if isinstance(self.reader, OwnReader):
            return self.reader.domain()
        schema, unknown = self.schema, {}
        if self.overflows:  # a value that does not fit its column reaches the model in a wider one
            narrow, wide = (self._widened(names).domain for names in ((), [x.name for x in self.overflows]))
            return Domain(wide.ranges, narrow.blanks)
        for reader, lineage in self._innermost():
            for source, known in reader.enter(replace(lineage, levels={})).levels.items():
                if reader.confuses_unseen and known:
                    levels = schema.columns[at := self._columns()[source]].levels or ()
                    unknown[at] = [position for position, level in enumerate(levels) if level not in known]
        filled = frozenset(schema.index[name] for name, dtype in self.dtypes.small if not dtype.takes_missing)
        traced = self._traced() if self.needs_tracing() else None
        found = traced[1] if isinstance(traced, tuple) else self._probe().domain
        return Domain.shared([found, Domain.refusing(unknown), Domain(blanks=filled)])

    @kept
    def _probe(self) -> StepProbe:
        """Runs the model's steps, and only on values that trials have shown it to take."""
        known = {self.schema.index[x]: self.reader.needs.categories.get(at, ()) for at, x in enumerate(self.inputs)}
        has_steps = any(lineage.route or lineage.fault for _, lineage in self._innermost())
        lineages = [reader.enter(lineage) for reader, lineage in self._innermost()] if has_steps else []
        with self._quietly():
            return try_values(self._untried(), self._outputs, known, lineages, self.cases)

    def _untried(self) -> StepProbe:
        """A probe that does not yet know which values the model refuses."""
        floats, as_given = replace(self._feed, integers=self.reader.needs_integers).from_points, self._feed.from_points
        cases, zeros = self.cases, self.dtypes.minus_zeros
        return StepProbe(self.schema, self._columns(), floats, cases[0], Domain(), cases, as_given, zeros)

    @cached_property
    def _feed(self) -> Feed:
        integers = self.reader.needs_integers or self.needs_tracing()
        return Feed(self.reader, self.schema, self.inputs, self.dtypes, self.takes_arrays, integers)

    def _start(self) -> Lineage:
        return Lineage.start(len(self.inputs) + len(self.reader.needs.unread))

    def _innermost(self) -> Iterator[tuple[Reader, Lineage]]:
        return self.reader.innermost(self._start())

    def _columns(self) -> dict[int, int]:
        """The schema column behind each of the model's own."""
        sources = [source for source in self._start().sources if source not in self.reader.needs.unread]
        return {source: self.schema.index[name] for source, name in zip(sources, self.inputs, strict=True)}

    def _where_taken(self, ask: _Question, points: Floats, original: OriginalRows | None, rest: Any) -> Any:
        """`rest` holds the answer for each point that the model cannot be asked about."""
        taken = self.domain.takes(points)
        if not self.overflows and (failing := self._failing()):
            taken &= bound(failing, 0, intervals_of(points))[:, LOW] < 1
        if self.overflows:
            for names, which in by_widening(self.schema, self.overflows, points):
                these = which & taken
                rest[these] = self._widened(names)._where_taken(
                    ask, points[these], some_of(original, these), rest[these]
                )
        elif len(points) and taken.all():
            return self._despite_failures(ask, points, original, rest)
        elif taken.any():
            rest[taken] = self._despite_failures(ask, points[taken], some_of(original, taken), rest[taken])
        return rest

    def _despite_failures(self, ask: _Question, points: Floats, original: OriginalRows | None, rest: Any) -> Any:
        """Code that monocf cannot see into may fail on some rows. Halve the batch until those stand alone."""
        try:
            return ask(self, points, original)
        except MonocfError:
            raise
        except Exception:
            if isinstance(self.reader, OwnReader):
                raise
            ask(self, self._probe().base[None], None)  # a model that now fails on every row raises here
        for half in np.array_split(np.arange(len(points)), 2) if len(points) > 1 else ():
            current().check()
            rest[half] = self._despite_failures(ask, points[half], some_of(original, half), rest[half])
        return rest

    def _outputs(self, points: Floats, original: OriginalRows | None = None) -> Floats:
        outputs = np.asarray(self._call(self.reader.outputs, points, original), dtype=np.float64)
        if self.kind == "probability":
            return outputs
        if outputs.ndim > 1 and outputs.shape[1] > 1:
            raise several_targets(outputs.shape[1])
        return outputs.reshape(-1, 1)

    def _predictions(self, points: Floats, original: OriginalRows | None) -> Ints:
        if self.kind == "score":
            return np.zeros(len(points), dtype=np.int64)
        labels = np.asarray(self._call(self.reader.labels, points, original)).ravel()
        if self.kind == "probability":
            matches = labels[:, None] == np.array(self.classes, dtype=object)
            return np.where(matches.any(axis=1), matches.argmax(axis=1), -1)
        for label in {*labels.tolist()} - {1, -1}:
            raise ModelError(
                f"{title(self.native)} has no predict_proba, and predicts {label!r}. Expected 1 for a row that it "
                "accepts and -1 for any other, as from an outlier detector."
            )
        return np.where(labels == 1, 0, -1)

    def _probability_beside(self, points: Floats, original: OriginalRows | None) -> Any:
        return self._call(self.reader.probability_beside, points, original)

    def _call(self, method: Callable[[Any], Any], points: Floats, original: OriginalRows | None) -> Any:
        if isinstance(self.reader, OwnReader):
            return method(points)
        needs = self.reader.needs
        if needs.multiplies and len(points) % _BLOCK:
            rows = np.arange(len(points) + -len(points) % _BLOCK).clip(max=len(points) - 1)
            return np.asarray(self._call(method, points[rows], some_of(original, rows)))[: len(points)]
        with self._as_configured():
            if original is not None and (not needs.computes or original.library == self.dtypes.library):
                # Where the model refuses the table as it is, such as decimals, the user too would have to convert it.
                with suppress(Exception):
                    return method(self._feed.from_original(points, original))
            return method(self._feed.from_points(points))

    @contextmanager
    def _as_configured(self) -> Iterator[None]:
        """A forest's threads would add up its trees in whichever order they finish. This holds for one thread."""
        with ExitStack() as stack, parallel_config(backend="sequential"), np.errstate(all="ignore"):
            if transform_output() != self.transform_output:
                stack.enter_context(sys.modules["sklearn"].config_context(transform_output=self.transform_output))
            yield

    @contextmanager
    def _quietly(self) -> Iterator[None]:
        """Warnings about our trial values are no concern of the user's."""
        with self._as_configured(), warnings.catch_warnings(action="ignore"):
            yield


def transform_output() -> str:
    sklearn = sys.modules.get("sklearn")
    return str(sklearn.get_config()["transform_output"]) if sklearn else "default"
