"""The whole decision as two nodes over the graphs of its models."""

from collections.abc import Sequence
from dataclasses import dataclass

from monocf.caching import Owner, kept_recently
from monocf.ensemble.ensemble import Ensemble
from monocf.ensemble.lowering import lower
from monocf.features.limits import Limit
from monocf.features.schema import Schema
from monocf.model.domain import Domain
from monocf.model.graph import Node, Op, apply
from monocf.model.scores import Scores


@dataclass(frozen=True, eq=False)
class Graph(Owner):
    """Requirements and rules that read only columns are not in these nodes: they are the schema's `constraints`."""

    schema: Schema
    scores: tuple[Scores, ...]  # by model, the main one first
    policy: tuple[Node, ...]  # all are at least 0 where the requirements on the models' outputs hold
    accepted: Node  # at least 0 where the main model also meets the threshold
    valid: Node  # at least 0 where a point also clears the margin, and every companion accepts it
    direct_columns: frozenset[int]  # those that the threshold reads, or a requirement on a model's output
    score_ensemble: Ensemble  # the main model's output

    @property
    def ensemble(self) -> Ensemble:
        """`valid` as the engine reads it, where no direct column changes. A search uses `searched`."""
        return self._lowered(self.direct_columns, ())

    def fixed(self, limits: Sequence[Limit]) -> frozenset[int]:
        """The direct columns that no allowed change reaches."""
        changeable = {limit.index for limit in limits}
        return frozenset(at for at in self.direct_columns if changeable.isdisjoint(self.schema.behind([at])))

    def searched(self, limits: Sequence[Limit], filled: tuple[int, ...] = ()) -> Ensemble:
        """`valid` for a search within these limits, whose answers must have no blank in the columns `filled`."""
        return self._lowered(self.fixed(limits), filled)

    @kept_recently
    def _lowered(self, fixed: frozenset[int], filled: tuple[int, ...]) -> Ensemble:
        gate = Domain().gate({}, filled)
        return lower(self.schema, self.valid if gate is None else apply(Op.MIN, self.valid, gate), fixed)


def between(scores: Scores, ends: Sequence[Node | None]) -> list[Node]:
    """For each end that is not open, a node that is at least 0 where the output is on the right side of it."""
    low, high = ends
    return [*([] if low is None else [scores.above(low)]), *([] if high is None else [-scores.above(high)])]
