"""One model, for the desired outcome, as a few nodes of a graph."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from monocf.model.graph import Node, Op, apply, rewrite
from monocf.model.rounding import FLOAT32_ROUNDING


@dataclass(frozen=True)
class Scores:
    """The nodes may hold a `TOLERANCE`. Where that leaves a verdict open, the user's own model is asked."""

    output: Node  # P(desired), or the prediction of a model that gives scores
    # At least 0 where the model's own predict gives the desired class. A saved graph cannot ask the model about
    # exactly 0, and gives that to the first class, so a library that breaks ties otherwise needs `links.ties_to`.
    lead: Node
    raw: Node  # the score before the link function, a weighted total of sums. Higher is better. Reasons divide it up
    # At least 0 where the model gives a result at all. What it refuses in a single column is in its `Domain` instead.
    gate: Node | None = None
    # The outputs at which the library's last bit goes up and down while the sums rise, as on the flat steps of an
    # isotonic curve in float32. It is empty for most models, and None where that can happen at any output.
    unsteady: tuple[float, ...] | None = ()

    def above(self, threshold: Node) -> Node:
        """The output less a threshold."""
        return self.near(threshold, self.output - threshold)

    def near(self, threshold: Node, test: Node) -> Node:
        """A test of the output against a threshold, marked as keeping no order if the output is unsteady there.

        The search otherwise takes the model's verdict on one point to hold for every point with higher sums.
        """
        if self.unsteady is not None and threshold.op == Op.CONSTANT:
            is_steady = all(abs(output - threshold.data[0]) >= FLOAT32_ROUNDING for output in self.unsteady)
        else:
            is_steady = self.unsteady == ()
        # The hull of a value with itself is that value, but no direction is ever inferred through a hull.
        return test if is_steady else apply(Op.HULL, test, test)

    def rewritten(self, change: Callable[[Node], Node]) -> "Scores":
        """As `graph.rewrite`."""
        gates = [] if self.gate is None else [self.gate]
        output, lead, raw, *gates = rewrite([self.output, self.lead, self.raw, *gates], change)
        return replace(self, output=output, lead=lead, raw=raw, gate=gates[0] if gates else None)
