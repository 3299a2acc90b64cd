"""The whole decision as two nodes over the graphs of its models."""

from collections.abc import Sequence
from dataclasses import dataclass

from monocf.caching import Owner, kept, kept_recently
from monocf.ensemble.ensemble import Ensemble
from monocf.ensemble.lowering import lower
from monocf.features.schema import Schema
from monocf.model.domain import Domain
from monocf.model.graph import Node, Op, apply
from monocf.model.scores import Scores


@dataclass(frozen=True, eq=False)
class Graph(Owner):
    """Requirements and rules that read only columns are not in these nodes: they are the schema's `constraints`."""

    schema: Schema
    scores: tuple[Scores, ...]  # by model, the main one first
    accepted: Node  # at least 0 where the main model meets the threshold
    valid: Node  # at least 0 where a point also clears the margin, and every companion accepts it
    fixed: frozenset[int]  # the columns that the threshold reads, which no answer changes
    score_ensemble: Ensemble  # the main model's output

    @property
    def ensemble(self) -> Ensemble:
        """`valid`, as the engine reads it."""
        return self._lowered()

    @kept_recently
    def demanding(self, filled: tuple[int, ...]) -> Ensemble:
        """The same for rows with a blank in some of these columns, which an answer must fill."""
        gate = Domain().gate({}, filled)
        return self.ensemble if gate is None else lower(self.schema, apply(Op.MIN, self.valid, gate), self.fixed)

    @kept
    def _lowered(self) -> Ensemble:
        return lower(self.schema, self.valid, self.fixed)


def between(scores: Scores, ends: Sequence[Node | None]) -> list[Node]:
    """For each end that is not open, a node that is at least 0 where the output is on the right side of it."""
    low, high = ends
    return [*([] if low is None else [scores.above(low)]), *([] if high is None else [-scores.above(high)])]
