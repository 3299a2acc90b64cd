"""scikit-learn's stacks: a linear model of what several other models predict."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from monocf.errors import NotExact
from monocf.model.graph import Node, weighted_sum
from monocf.readers.averaging import Voting, size_of
from monocf.readers.linear import Linear
from monocf.readers.links import Outputs
from monocf.readers.reader import reader_for, title
from monocf.readers.steps.lineage import Lineage, as_numbers
from monocf.readers.steps.probing import StepProbe
from monocf.readers.steps.summands import linear_totals


class Stacking(Voting):
    def __init__(self, native: Any) -> None:
        super().__init__(native)
        self.multiplies = True

    def read(self, probe: StepProbe, lineage: Lineage) -> Outputs:
        head = reader_for(self.native.final_estimator_)
        if not isinstance(head, Linear):
            raise NotExact(f"its final_estimator is a {title(head.native)}, and not a linear model")
        members = [reader.read(probe, lineage) for reader in self.inner]
        pairs = [x for pair in zip(members, self.native.stack_method_, strict=True) for x in self._features(*pair)]
        (coefficients, intercepts), (features, raws) = head.coefficients(), zip(*pairs, strict=True)
        single = coefficients.dtype == np.float32 or all(member.single for member in members)
        weights, passed = np.split(coefficients.astype(np.float64), [len(features)], axis=1)
        rest: Sequence[Node | float] = intercepts.tolist()
        if self.native.passthrough:
            rest = linear_totals(probe, lineage.then(as_numbers, altered=()), passed, intercepts, single)
        sizes = [size_of(probe.schema, feature) for feature in features]
        rounding = (len(features) + 2) * (2.0**-23 if single else 2.0**-50)
        totals = [
            (weighted_sum(features, own) + more).within(rounding * float(np.abs(own) @ sizes + abs(intercept)))
            for own, more, intercept in zip(weights, rest, intercepts, strict=True)
        ]
        # Reasons divide up a score that is linear in the members' sums. So the head weighs those, and not their links.
        linear = head.link([weighted_sum(raws, own) + more for own, more in zip(weights, rest, strict=True)], single)
        outputs = head.link(totals, single)
        unsteady = None if any(member.classes[0].unsteady != () for member in members) else ()
        classes = [
            replace(x, raw=y.raw, unsteady=unsteady) for x, y in zip(outputs.classes, linear.classes, strict=True)
        ]
        return replace(outputs, classes=classes)

    def _features(self, member: Outputs, method: str) -> list[tuple[Node, Node]]:
        """What one member hands to the head, each with the score before its link function."""
        if self.kind == "score" or method == "predict_proba":
            # Of two probabilities, the first is left out.
            return [(scores.output, scores.raw) for scores in member.classes[len(member.classes) == 2 :]]
        if method == "decision_function" and member.decisions:
            return [(decision, decision) for decision in member.decisions]
        raise NotExact(f"it stacks the {method} of one of its estimators")
