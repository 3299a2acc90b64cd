"""The scores that are accepted."""

from typing import Any, NamedTuple

from monocf.arrays import Floats
from monocf.features.schema import Schema
from monocf.model.graph import Node, constant


class Threshold(NamedTuple):
    """Each end is a number, a formula, or None. A cutoff is `at_least` a probability.

    With neither end, the model's own `predict` decides.
    """

    at_least: float | str | None = None
    at_most: float | str | None = None

    @property
    def is_set(self) -> bool:
        return self.at_least is not None or self.at_most is not None

    @property
    def formulas(self) -> list[str]:
        return [end for end in self if isinstance(end, str)]

    def sources(self, schema: Schema) -> list[int]:
        """The features on which it depends."""
        return sorted({at for source in self.formulas for at in schema.expression(source).sources})

    def ends(self, schema: Schema, points: Floats) -> tuple[Any, Any]:
        """The lowest and the highest accepted score: each a number, infinite where open, or one for each point."""
        low, high = (schema.evaluate(end, points) if isinstance(end, str) else end for end in self)
        return -float("inf") if low is None else low, float("inf") if high is None else high

    def nodes(self, schema: Schema) -> tuple[Node | None, Node | None]:
        """The same ends as nodes of a graph. None where open."""
        low, high = (
            None if end is None else schema.rounded(end) if isinstance(end, str) else constant(end) for end in self
        )
        return low, high

    def describe(self, score: str) -> str:
        """As a condition on the score, which has this name."""
        low, high = (
            None if end is None else _bracketed(end) if isinstance(end, str) else f"{end:.10g}" for end in self
        )
        return (
            f"{score} >= {low}"
            if high is None
            else f"{score} <= {high}"
            if low is None
            else f"{low} <= {score} <= {high}"
        )


def _bracketed(formula: str) -> str:
    """Otherwise "P >= 0.7 if long else 0.6" reads as a choice between a test and a number."""
    return f"({formula})" if " if " in formula else formula
