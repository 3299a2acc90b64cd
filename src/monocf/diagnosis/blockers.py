"""The fixed facts that alone guarantee a refusal."""

from collections.abc import Generator, Iterator
from dataclasses import replace

import numpy as np

from monocf.advice.narrowing import acceptance_alone
from monocf.arrays import LARGEST, Bools, Floats, Ints
from monocf.deadline import current
from monocf.decision.decision import Decision
from monocf.ensemble.ensemble import Ensemble
from monocf.ensemble.splits import COLUMN
from monocf.model.graph import variable
from monocf.model.intervals import HIGH, LOW, MAY_BE_MISSING, bound, compile_formulas, intervals_of
from monocf.search.base import Request
from monocf.search.feasibility import bin_starts, find_accepted

# Leaves and bins that the search may visit for one question. A fact stays unless that shows it to be needless.
WORK = 5_000_000
_ROUNDING = 1e-9
_ANY_AMOUNT = 1e15  # more than any threshold asks of a sum
Facts = tuple[int, ...] | None


def blockers(decision: Decision, request: Request, rows: Floats) -> list[Facts]:
    """For each row, columns that cannot change and whose values get a refusal whatever all other features are.

    Other features run over the case base's range, the allowed range and the row's own value. None where even all the
    fixed facts together leave a yes possible, so that it is the limits that block. This is about acceptance: whatever
    only narrows the advice plays no part.
    """
    decision = acceptance_alone(decision)
    schema = decision.schema
    request = replace(request, limits=tuple(limit.covering(rows) for limit in request.limits))
    can_move = np.zeros(rows.shape, dtype=bool)
    for limit in request.limits:
        can_move[:, limit.index] = ~np.isnan(limit.window(rows)[0])
    for at, actions in schema.moves.actions_of.items():
        can_move[:, at] |= can_move[:, actions].any(axis=1) & schema.moves.is_amount(at, rows[:, at])
    results = _of_models(decision, request, rows, can_move)
    # A broken requirement that reads nothing changeable needs no search, and is the plainer cause.
    unmet = schema.constraints.unmet(rows)
    for at, clause in reversed(list(enumerate(schema.expressions[len(schema.derived) :]))):
        sources = sorted(clause.sources)
        for row in np.flatnonzero(unmet[:, at] & ~can_move[:, sources].any(axis=1)):
            results[row] = tuple(at for at in sources if not schema.columns[at].virtual) or tuple(sources)
    return results


def _of_models(decision: Decision, request: Request, rows: Floats, can_move: Bools) -> list[Facts]:
    if decision.graph is None:
        return [None] * len(rows)
    schema, ensemble = decision.schema, decision.graph.ensemble
    own = ensemble.bins(rows).astype(np.int64)
    allowed, unheld = _free_bins(decision, ensemble, request, own)
    dependent = [*schema.derivations, *ensemble.computed_expressions(schema)]
    own_terms, best_terms = _terms(decision, ensemble, request, rows)
    weights = _weights(decision, ensemble, (best_terms - own_terms).sum(axis=2))
    in_doubt = ensemble.in_doubt(rows)
    actions = [at for at in schema.independent if schema.columns[at].virtual]
    setters = schema.behind(decision.direct_columns)
    matter = [at for at in schema.independent if at not in actions]

    # Every row asks its next question in one call, and rows that share their facts share the question.
    searches = []
    for moves, weight in zip(can_move, weights.tolist(), strict=True):
        facts = [at for at in matter if not moves[at] and (weight[at] > 0 or at in setters)]
        searches.append(_minimal(sorted(facts, key=weight.__getitem__, reverse=True)))
    asking = {row: next(search) for row, search in enumerate(searches)}
    results: list[Facts] = [None] * len(rows)
    while asking and not current().passed():
        active, held = list(asking), np.zeros((len(asking), own.shape[1]), dtype=bool)
        for flags, (row, facts) in zip(held, asking.items(), strict=True):
            fixed = {*facts, *(at for at in actions if not can_move[row, at])}
            flags[facts + [x.column for x in dependent if x.sources <= fixed]] = True
            flags[len(schema.columns) :] &= ~in_doubt[row]
        starts = np.where(held, own[active], unheld[active])
        ruled_out = np.zeros(len(active), dtype=bool)
        added = np.where(held[..., None], own_terms[active], best_terms[active]).sum(axis=1)
        for these, lenient in _most_lenient(decision, request, rows[active], held):
            keys = np.hstack([2 * starts[these] + held[these], added[these]])
            _, first, same = np.unique(keys, axis=0, return_index=True, return_inverse=True)
            questions = starts[these[first]], held[these[first]], added[these[first]] if ensemble.terms else None
            outcome = find_accepted(lenient, allowed, *questions, work_limit=WORK, threads=request.threads)
            ruled_out[these] = outcome.ruled_out[same.ravel()]
        for row, refused in zip(active, ruled_out.tolist(), strict=True):
            try:
                asking[row] = searches[row].send(refused)
            except StopIteration as end:
                results[row] = end.value
                del asking[row]
    return results


def _most_lenient(decision: Decision, request: Request, rows: Floats, held: Bools) -> Iterator[tuple[Ints, Ensemble]]:
    """Groups of rows, each with the goal under the easiest threshold that the columns which are not held can give.

    Someone who fails at the threshold of every term is then not told that their term is what blocks them.
    """
    assert decision.graph is not None
    schema, ensemble = decision.schema, decision.graph.ensemble
    if not ensemble.inputs:
        yield np.arange(len(rows)), ensemble
        return
    free = intervals_of(rows)
    free[..., LOW] = np.fmin(free[..., LOW], np.fmin.reduce(decision.cases))
    free[..., HIGH] = np.fmax(free[..., HIGH], np.fmax.reduce(decision.cases))
    free[..., MAY_BE_MISSING] = np.isnan(rows) | np.isnan(decision.cases).any(axis=0)
    for limit in request.limits:
        ends = free[:, limit.index]
        ends[:, LOW], ends[:, HIGH] = np.fmin(ends[:, LOW], limit.low), np.fmax(ends[:, HIGH], limit.high)
    free[:, list(schema.followers)] = -LARGEST, LARGEST, True
    boxes, program = (
        np.where(held[:, : rows.shape[1], None], intervals_of(rows), free),
        compile_formulas(ensemble.inputs),
    )
    ends = np.hstack([bound(program, at, boxes)[:, [LOW, HIGH]] for at in range(len(ensemble.inputs))])
    distinct, group = np.unique(ends.clip(-LARGEST, LARGEST), axis=0, return_inverse=True)
    for at, own in enumerate(distinct):
        yield np.flatnonzero(group.ravel() == at), ensemble.given(own.reshape(-1, 2).tolist())


def _minimal(facts: list[int]) -> Generator[list[int], bool, Facts]:
    """Yields sets of facts, and is sent whether each guarantees a refusal.

    `facts` come weightiest first. Start from the shortest run of them that suffices, and drop what is needless.
    """
    if not (yield facts):
        return None
    count = 0
    while count < len(facts) and not (yield facts[:count]):
        count += 1
    kept = facts[:count]
    for fact in kept[-2::-1]:
        fewer = [other for other in kept if other != fact]
        if (yield fewer):
            kept = fewer
    return tuple(kept)


def _terms(decision: Decision, ensemble: Ensemble, request: Request, rows: Floats) -> tuple[Floats, Floats]:
    """By row, column and sum: what the smooth terms add as the row stands, and the most that they could."""
    points, cases = ensemble.extended(rows), ensemble.extended(decision.cases)
    own = np.zeros((*points.shape, len(ensemble.sizes) if ensemble.terms else 0))
    best, limits = own.copy(), {limit.index: limit for limit in request.limits}
    for which, term in ensemble.terms:
        at, values = term.column, points[:, term.column]
        known = np.append(cases[:, at], [limits[at].low, limits[at].high] if at in limits else [])
        low, high = np.fmin(values, np.fmin.reduce(known)), np.fmax(values, np.fmax.reduce(known))
        is_mixed = at in decision.schema.followers or at >= len(decision.schema.columns)
        if is_mixed:  # new mixes of features can give it any value
            low[:], high[:] = -LARGEST, LARGEST
        boxes = np.stack([low, high, np.isnan(values) | np.isnan(cases[:, at]).any() | is_mixed], axis=-1)
        most = bound(compile_formulas([term.formula.substitute(lambda _: variable(0))]), 0, boxes[:, None])
        # A term adds nothing where it is missing.
        highest = np.where(most[:, MAY_BE_MISSING] > 0, np.fmax(most[:, HIGH], 0), most[:, HIGH])
        own[:, at, which] += term.value(values)
        best[:, at, which] += np.fmax(highest, term.value(values)).clip(max=_ANY_AMOUNT)
    # The library adds them up in another order.
    return own + _ROUNDING * np.abs(own), best + _ROUNDING * np.abs(best)


def _weights(decision: Decision, ensemble: Ensemble, by_terms: Floats) -> Floats:
    """By row and column: how far its splits and smooth terms, and those of what follows it, can move the result."""
    trees = ensemble.trees
    splits = ensemble.reached[trees.nodes[ensemble.reached, COLUMN] >= 0]
    swing = trees.top[splits] - ensemble.bottom[splits]
    weights = by_terms + np.bincount(trees.nodes[splits, COLUMN], swing, minlength=len(trees.edge_starts) - 1)
    for expression in (*decision.schema.derivations, *ensemble.computed_expressions(decision.schema)):
        weights[:, list(expression.sources)] += weights[:, [expression.column]]
    return weights


def _free_bins(decision: Decision, ensemble: Ensemble, request: Request, own: Ints) -> tuple[Bools, Ints]:
    """The bins worth trying for columns that are not held, and for each row one more: its own, where that adds any."""
    offsets, seen = bin_starts(ensemble), ensemble.bins(decision.cases)
    missing = np.diff(offsets) - 1
    low, high = seen.min(axis=0), np.where(seen == missing, -1, seen).max(axis=0)
    may_be_missing = (seen == missing).any(axis=0)
    for limit in request.limits:
        if limit.low <= limit.high:
            first, last = np.searchsorted(ensemble.edges(limit.index), [limit.low, limit.high], "right")
            low[limit.index], high[limit.index] = min(low[limit.index], first), max(high[limit.index], last)
    # New mixes of features can give a moved or derived column any value.
    for at in (*decision.schema.followers, *range(len(decision.schema.columns), len(low))):
        low[at], high[at], may_be_missing[at] = 0, missing[at] - 1, True
    # Where the result is monotone, the best end stands for the whole range.
    rising, falling = ensemble.own_trends
    covered = (low <= high) & (own != missing) & (rising | (own >= low)) & (falling | (own <= high))
    covered |= (low <= high) & (own == missing) & may_be_missing
    best, allowed = np.where(rising, high, low), np.zeros(offsets[-1], dtype=bool)
    for at in np.flatnonzero(low <= high).tolist():
        allowed[offsets[at] + (best[at] if rising[at] or falling[at] else np.arange(low[at], high[at] + 1))] = True
    allowed[offsets[1:] - 1] = may_be_missing
    return allowed, np.where(covered, best, own)
