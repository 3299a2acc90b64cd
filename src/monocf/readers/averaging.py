"""Soft voting and bagging: the weighted mean of several models' probabilities or predictions."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
from scipy import sparse

from monocf.ensemble.lowering import lower
from monocf.errors import ModelError, NotExact
from monocf.features.schema import Schema
from monocf.model.graph import Node, Op, apply, weighted_sum
from monocf.model.rounding import FLOAT64_ROUNDING
from monocf.readers.calibration import unsteady
from monocf.readers.links import Outputs, highest_wins, regression
from monocf.readers.reader import Reader, reader_for
from monocf.readers.steps.lineage import Lineage, take
from monocf.readers.steps.probing import StepProbe
from monocf.readers.wrappers import Wrapper


class Voting(Wrapper):
    delegates_predict = False

    def __init__(self, native: Any) -> None:
        super().__init__(native)
        if self.passes_table_on() and self.names:
            self.names = best_spelt(reader.names or self.names for reader in self.inner)

    def estimators(self) -> Sequence[Any]:
        return list(self.native.estimators_)

    def readers(self) -> list[Reader]:
        try:
            readers = [reader_for(estimator) for estimator in self.estimators()]
        except ModelError as reason:
            raise NotExact(f"one of its estimators cannot be read ({str(reason).partition('.')[0]})") from reason
        for reader in readers if self.kind == "score" else ():
            reader.prefer_scores()
        if any((reader.kind, len(reader.classes)) != (self.kind, len(self.classes)) for reader in readers):
            raise NotExact("one of its estimators lacks a class, or gives no probabilities")
        return readers

    def weights(self) -> Sequence[float]:
        return [float(weight) for weight in self.native._weights_not_none or [1] * len(self.inner)]

    def lineages(self, lineage: Lineage) -> Sequence[Lineage]:
        """What reaches each estimator."""
        return [lineage] * len(self.inner)

    def rounding(self, single: bool) -> float:
        """How far the library's mean may be from ours, as a share of the largest value that goes into it."""
        return (len(self.inner) + 2) * (2.0**-23 if single else FLOAT64_ROUNDING)

    def innermost(self, lineage: Lineage) -> Iterator[tuple[Reader, Lineage]]:
        for reader, own in zip(self.inner, self.lineages(lineage), strict=True):
            yield from reader.innermost(own)

    def read(self, probe: StepProbe, lineage: Lineage) -> Outputs:
        if min(self.weights()) < 0:
            raise NotExact("one of its weights is below 0")
        members = [reader.read(probe, own) for reader, own in zip(self.inner, self.lineages(lineage), strict=True)]
        single = any(member.single for member in members)
        rounding, by_class = self.rounding(single), list(zip(*(member.classes for member in members), strict=True))
        raws = [self._mean([scores.raw for scores in own]) for own in by_class]
        outputs = [[scores.output for scores in own] for own in by_class]
        if self.kind == "score":
            # An exponential has no useful ceiling, and takes its share of the rounding as a relative tolerance.
            parts = [apply(Op.EXP, x.operands[0].within(rounding)) if x.op == Op.EXP else x for x in outputs[0]]
            size = max((size_of(probe.schema, part) for part in parts if part.op != Op.EXP), default=0.0)
            return regression(self._mean(parts).within(rounding * size), raws[0], single)
        classes = highest_wins([self._mean(own).within(rounding) for own in outputs], raws)
        if any(scores.unsteady != () for scores in by_class[0]):
            classes = [unsteady(scores, None) for scores in classes]
        return Outputs(classes, single=single)

    def _mean(self, formulas: Sequence[Node]) -> Node:
        weights = self.weights()
        return weighted_sum(list(compress(formulas, weights)), list(filter(None, weights))) / sum(weights)


class Bagging(Voting):
    def passes_table_on(self) -> bool:
        return False

    def weights(self) -> Sequence[float]:
        return [1.0] * len(self.inner)

    def lineages(self, lineage: Lineage) -> Sequence[Lineage]:
        return [lineage.then(partial(_columns, at), at, altered=()) for at in self.native.estimators_features_]

    def rounding(self, single: bool) -> float:
        """A classifier adds in float64 and in order, as we do. Its trees often tie, so that this must be exact."""
        return super().rounding(single) if self.kind == "score" else 0.0

    def unread(self) -> set[int]:
        return set()


def best_spelt(spellings: Iterable[tuple[str, ...]]) -> tuple[str, ...]:
    """Of several models' names for the same columns, the user's own. LightGBM turns spaces into underscores."""
    return min(spellings, key=lambda names: "".join(names).count("_"))


def _columns(positions: Sequence[int], data: Any) -> Any:
    """Bagging makes one array of its table first, which may change the columns' types."""
    return take(positions, data if sparse.issparse(data) else np.asarray(data))


def size_of(schema: Schema, prediction: Node) -> float:
    """The most that a prediction can be in magnitude, with smooth terms taken over the case base's range."""
    ensemble = lower(schema, prediction)
    reach = ensemble.sizes.copy()
    ends = ensemble.extended(np.array([(column.low, column.high) for column in schema.columns]).T)
    for at, term in ensemble.terms:
        reach[at] += np.abs(term.value(ends[:, term.column])).max()
    return float(np.abs(ensemble.apply_link(np.array([-reach, reach]))).max())
