"""Sort the rows on which traced steps fail: by one cell whatever the others hold, or by several together."""

from collections.abc import Sequence

import numpy as np

from monocf.arrays import LARGEST
from monocf.features.column import Column
from monocf.model.domain import Domain
from monocf.model.graph import Node, Op, apply, reduce_with
from monocf.model.intervals import MAY_BE_MISSING, bound, compile_formulas, intervals_of
from monocf.model.trees import Tree, tree_sum
from monocf.readers.steps.trials import far


def domain_and_gate(columns: Sequence[Column], failures: Sequence[Node]) -> tuple[Domain, Node | None]:
    """The blanks, levels and infinities that always fail, and a gate that shuts where anything else does.

    The gate's one operand is 1 at such points.
    """
    program = compile_formulas(failures := list(dict.fromkeys(failures)))
    anything = np.array(
        [(-LARGEST, LARGEST, 1) if x.levels is None else (0, len(x.levels) - 1, 1) for x in columns], float
    )
    cells = [[np.nan, *range(len(x.levels or ())), *([-LARGEST, LARGEST] if x.infinite else [])] for x in columns]
    owners, values = np.repeat(np.arange(len(columns)), list(map(len, cells))), np.concatenate(cells)
    refused = np.zeros(len(values), dtype=bool)
    for at, failure in enumerate(failures):
        tried = np.flatnonzero(np.isin(owners, failure.variables()))
        boxes = np.tile(anything, (len(tried), 1, 1))
        boxes[np.arange(len(tried)), owners[tried]] = intervals_of(values[tried])
        low, high, _ = bound(program, at, boxes).T
        refused[tried] |= (low > 0) & (low <= high)
    domain = Domain.refusing({at: values[refused & (owners == at)] for at in range(len(columns))})

    # A gate slows the search, so it leaves out what the domain covers, and what only far numbers could bring about.
    ordinary = anything.copy()
    for at, column in enumerate(columns):
        if column.levels is None and not column.infinite:
            ordinary[at, :2] = -far(column), far(column)
        ordinary[at, MAY_BE_MISSING] = at not in domain.blanks
    possible = [
        failure
        for at, failure in enumerate(failures)
        if bound(program, at, ordinary[None])[0, 1] > 0 and not _reads_one_category(columns, failure)
    ]
    possible = [apply(Op.FILL, failure, 0.0) for failure in possible]
    if not possible:
        return domain, None
    stump = Tree.table([0], [np.array([0.5])], np.array([1.0, -1.0, -1.0]))
    return domain, tree_sum([stump], [reduce_with(Op.MAX, possible)])


def _reads_one_category(columns: Sequence[Column], node: Node) -> bool:
    return len(read := node.variables()) == 1 and columns[read[0]].levels is not None
