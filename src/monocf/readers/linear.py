"""scikit-learn's linear classifiers and regressors."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from monocf.model.graph import Node, Op, apply, reduce_with
from monocf.model.rounding import link_rounding
from monocf.model.scores import Scores
from monocf.readers.links import Outputs, from_logits, log_linked, regression
from monocf.readers.reader import Reader, several_targets
from monocf.readers.steps.lineage import Lineage
from monocf.readers.steps.probing import StepProbe
from monocf.readers.steps.summands import linear_totals


class Linear(Reader):
    widens_integers = multiplies = True

    def read(self, probe: StepProbe, lineage: Lineage) -> Outputs:
        coefficients, intercepts = self.coefficients()
        single = coefficients.dtype == np.float32
        return self.link(linear_totals(probe, self.enter(lineage), coefficients, intercepts, single), single)

    def coefficients(self) -> tuple[Any, Any]:
        """A row of weights and an intercept for each total."""
        model = self.native
        coefficients = np.atleast_2d(model.coef_.toarray() if sparse.issparse(model.coef_) else model.coef_)
        if self.kind == "score" and len(coefficients) > 1:
            raise several_targets(len(coefficients))
        return coefficients, np.broadcast_to(np.asarray(model.intercept_, dtype=np.float64), len(coefficients))

    def link(self, totals: Sequence[Node], single: bool) -> Outputs:
        rounding = link_rounding(single)
        if self.kind == "score":
            link = getattr(getattr(self.native, "_base_loss", None), "link", None)
            return log_linked(totals[0], single) if type(link).__name__ == "LogLink" else regression(totals[0])
        return Outputs(self._classes(totals, rounding), totals, single)

    def _classes(self, totals: Sequence[Node], rounding: float) -> list[Scores]:
        model = self.native
        if getattr(model, "loss", None) == "modified_huber":
            shares = [(apply(Op.MIN, apply(Op.MAX, total, -1.0), 1.0) + 1) / 2 for total in totals]
        elif len(totals) > 1 and _is_one_versus_rest(model):
            shares = [apply(Op.SIGMOID, total) for total in totals]
        else:
            return from_logits(totals, rounding)
        if len(totals) == 1:
            probabilities = [1 - shares[0], shares[0]]
        else:  # each class's share of the total, in a form that keeps order
            logs = [apply(Op.LOG, share) for share in shares]
            rests = [reduce_with(Op.ADD, [other for other in shares if other is not own]) for own in shares]
            probabilities = [apply(Op.SIGMOID, own - apply(Op.LOG, x)) for own, x in zip(logs, rests, strict=True)]
        pairs = zip(probabilities, from_logits(totals, rounding), strict=True)
        return [Scores(probability.within(rounding), x.lead, x.raw) for probability, x in pairs]


def _is_one_versus_rest(model: Any) -> bool:
    """Before scikit-learn 1.8, a logistic regression could be either."""
    chosen = getattr(model, "multi_class", "auto")
    by_solver = chosen != "multinomial" and getattr(model, "solver", None) == "liblinear"
    return hasattr(model, "loss") or chosen == "ovr" or by_solver
