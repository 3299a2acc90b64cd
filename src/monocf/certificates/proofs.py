"""Have the engine log its proof for each row, and name what the steps refer to as the checker knows it."""

import math
from typing import Any

import numpy as np

from monocf._core.search import Searcher
from monocf.arrays import Floats
from monocf.certificates.checker import COST_ALLOWANCE, INTERCEPT_ALLOWANCE, MAX_BYTES, SCALE
from monocf.certificates.model_file import ModelFile
from monocf.deadline import current
from monocf.decision.decision import Decision
from monocf.features.limits import Limit
from monocf.search.arrays import Methods, Query
from monocf.search.exact import search_for

# The engine keeps a little more than the checker will, so that it closes all that the checker leaves open.
_BUDGET = 1 - float(COST_ALLOWANCE) / 2


class Prover:
    def __init__(
        self,
        decision: Decision,
        file: ModelFile,
        rows: Floats,
        limits: tuple[Limit, ...],
        max_changes: int | None,
        time_limit: float | None,
    ) -> None:
        search = search_for(decision, rows, limits)
        ensemble, schema = search.ensemble, decision.schema
        goal, features, formulas, stated = search.with_every_move(rows, limits)
        # The checker's own allowances: for the library's sums, for XGBoost's intercept, and for its whole numbers.
        parts = len(goal.trees.roots) + len(ensemble.terms) + len(limits)
        errors = 1.02 * goal.errors + 2 * INTERCEPT_ALLOWANCE * ensemble.sizes * goal.trees.single + 4 * parts / SCALE
        query = Query(1, min(max_changes or len(limits), len(limits)), True, False, Methods(), time_limit or math.inf)
        self._searcher = Searcher(goal._replace(errors=errors), features, formulas, stated, query, None, current().left)
        self._first_trees, self._scale = (goal.trees.sum_starts + file.skipped_trees).tolist(), file.scale

        places = [(file.place(node), sign) for node, sign in ensemble.summands]
        self._sums = [x for x in places if x[0] is not None]
        self._numbers = [self._sums.index(x) if x in self._sums else -1 for x in places]
        # The engine's variables are the features, and then the derived columns, the schema's and the model's own.
        width = len(schema.columns)
        derived = [
            schema.columns[at].name if at < width else file.place(ensemble.computed[at - width].formula)
            for at in formulas.targets[: formulas.n_derived].tolist()
        ]
        self._computed = [x for x in derived if x is not None]
        self._variables: list[Any] = [limit.column.name for limit in limits]
        self._variables += np.cumsum([0, *(x is not None for x in derived)]).tolist()

    def fields(self, row: int, cost: float) -> dict[str, Any]:
        """Those of a certificate that prove that no valid point costs less. It may raise `NoProof`."""
        steps, cuts = self._searcher.proof(row, cost * _BUDGET, self._numbers, self._first_trees, MAX_BYTES // 2)
        for step in (step for step in steps if isinstance(step, dict) and self._scale != 1):
            step |= {name: round(step[name] / self._scale) for name in ("cost", "change")}
        named = [(self._variables[variable], value) for variable, value in cuts]
        return {"sums": self._sums, "computed": self._computed, "cuts": named, "proof": steps}
