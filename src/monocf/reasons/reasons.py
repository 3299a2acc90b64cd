"""The principal reasons for a refusal: broken requirements, then the factors furthest behind a reference group's."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from monocf.arrays import LARGEST, Bools, Floats, Ints
from monocf.deadline import time_limited
from monocf.decision.decision import REFITTED, Decision
from monocf.decision.intake import take_in
from monocf.errors import ModelError, SettingError, suggest, warn
from monocf.features.schema import Schema
from monocf.frames.ids import ids_of
from monocf.problem.problem import Problem
from monocf.problem.settings import Settings, count
from monocf.reasons.account import check_names, coded
from monocf.reasons.factors import Factor, factors_of
from monocf.reasons.policy import breaches_of, sides_in_policy
from monocf.reasons.protected import looks_protected
from monocf.reasons.reference import REFERENCES, reference_for
from monocf.reasons.results import Reasons
from monocf.reasons.shapley import shapley_of
from monocf.reasons.turning import could_turn
from monocf.reasons.ways import easier_thresholds
from monocf.wording.catalogue import Wording, english

_DECIMALS = 10  # beyond which a shortfall is rounding noise


def principal_reasons(
    problem: Problem,
    rows: Any,
    k: int | None,
    reference: str,
    groups: Mapping[str, Sequence[str]] | None = None,
    *,
    fall_back: bool = False,
    wording: Wording | None = None,
    time_limit: float | None = 10,
) -> Reasons:
    """With `fall_back`, a row that is behind the average of all cases on nothing is compared with those who pass.

    Only `could_turn` is searched for, so it alone is left unknown at the time limit.
    """
    if reference not in REFERENCES:
        raise SettingError(f"reference is {reference!r}. {suggest(reference, REFERENCES)}")
    k, schema, settings = count("k", k), problem.decision.schema, problem.settings
    if groups is not None:
        settings = replace(settings, reason_groups=groups)
    factors, wording = factors_of(schema, settings.reason_groups), wording or english()
    check_names(wording, schema, settings)

    table = problem.table(rows)
    with time_limited(time_limit, len(table)) as deadline:
        decision, points, faults, original = take_in(problem.decision, table, problem.limits)
    readable = np.ones(len(points), dtype=bool)
    readable[list(faults)] = False
    scores, probability, passes = np.full(len(points), np.nan), np.full(len(points), np.nan), ~readable
    cells = None if original is None else original[readable]
    scores[readable], passes[readable] = decision.passes(points[readable], cells)
    probability[readable] = decision.probability(points[readable], scores[readable], cells)
    if decision.has_drifted(points[readable], scores[readable]):
        raise ModelError(REFITTED)
    failed = np.zeros((len(points), len(schema.requirements)), dtype=bool)
    failed[readable] = decision.failed(points[readable], cells, scores[readable])
    # A blank that the model cannot take is a refusal where it may be supplied. The row then has no score to explain.
    unscored = readable & np.isnan(scores)
    signs = np.where(passes | unscored, 0, sides(decision, points, scores))
    on_outputs = np.zeros((len(points), len(schema.constraints.on_outputs)), dtype=bool)
    extended = np.pad(points, ((0, 0), (0, len(schema.outputs))))
    if schema.constraints.on_outputs:
        extended[readable] = decision.with_outputs(points[readable], cells, scores[readable])
        on_outputs[readable] = decision.unmet_on_outputs(extended[readable])
        signs[readable] = np.where(passes[readable], sides_in_policy(decision, extended[readable]), signs[readable])

    is_missing = np.column_stack([x.is_missing(points[:, at]) for at, x in enumerate(decision.schema.columns)])
    contributions, shortfalls, extreme = _compared(decision, points, signs, reference, factors if fall_back else ())
    own = decision.model.reader.coded_reasons(points, signs)
    if own is not None and own.shortfalls is not None and reference == "all":
        has_one = (own.shortfalls > 0).any(axis=1)
        shortfalls[has_one] = own.shortfalls[has_one]
    missing = _missing(decision.schema, factors, points, is_missing, shortfalls, on_outputs)
    totals = _totals(factors, shortfalls)
    ways, grounds = breaches_of(decision, extended, failed, on_outputs)
    weights = np.hstack([np.where(failed, np.inf, 0), totals[:, failed.shape[1] :].round(_DECIMALS)])
    homes = {column: at for at, factor in enumerate(factors) if not factor.is_requirement for column in factor.columns}
    for column in homes.keys() & decision.domain.blanks if unscored.any() else ():
        blank = unscored & np.isnan(points[:, column])
        weights[blank, homes[column]], missing[blank, homes[column]] = LARGEST, True
    lacking: dict[int, list[int]] = {}
    for row, at in np.argwhere(missing & (weights > 0)).tolist():
        lacking.setdefault(row, []).append(at)
    refused, thresholds = np.flatnonzero(~passes & ~unscored), []
    cells = None if original is None else original[refused]
    for place, way in easier_thresholds(decision, points[refused], scores[refused], cells):
        thresholds.append(cell := (int(refused[place]), homes[way.column]))
        ways[cell], weights[cell], missing[cell] = [[way]], LARGEST, False
    ranked, turns = _ranked(settings, factors, weights, missing, k), np.full(totals.shape, np.nan)
    given = np.zeros(totals.shape, dtype=bool)
    given[[row for row, chosen in enumerate(ranked) for _ in chosen], [at for x in ranked for at in x]] = True
    for at in np.flatnonzero(given.any(axis=0)).tolist():
        behind, these = factors[at].facts, given[:, at]
        cells = None if original is None else original[these]
        with deadline.applied():
            turns[these, at] = could_turn(decision, settings.features, behind, points[these], cells)
        _warn_if_protected(factors[at], [schema.columns[x].name for x in (*factors[at].columns, *behind)], settings)
    for at, columns in sorted({(at, tuple(columns)) for (_, at), columns in grounds.items()}):
        _warn_if_protected(factors[at], [schema.columns[x].name for x in columns], settings)
    for row, at in thresholds:
        turns[row, at] = turns[row, at] if failed[row].any() else 1
    return Reasons(
        decision.schema,
        settings,
        wording,
        factors,
        not shapley_of(decision).exact,
        decision.has_score,
        table.library,
        ids_of(table, settings.id),
        points,
        probability,
        scores if decision.by_score else np.full(len(points), np.nan),
        ~passes | failed.any(axis=1),
        faults,
        passes,
        unscored,
        signs,
        ranked,
        shortfalls > 0,
        np.where(is_missing, 0, extreme),
        _totals(factors, contributions),
        totals,
        missing,
        turns,
        lacking,
        ways,
        grounds,
        None if own is None else _model_codes(factors, own.codes, shortfalls),
    )


def sides(decision: Decision, points: Floats, scores: Floats) -> Ints:
    """For rows that the model refuses: 1 where the score is too low, and -1 where it is too high."""
    return np.where(scores > decision.threshold.ends(decision.schema, points)[1], -1, 1)


def _compared(
    decision: Decision, points: Floats, signs: Ints, reference: str, must_have_one: Sequence[Factor]
) -> tuple[Floats, Floats, Ints]:
    """By row and column: the contribution, its shortfall, and whether the value is too low (-1) or too high (1)."""
    contributions, shortfalls, middle = np.zeros(points.shape), np.zeros(points.shape), np.full(points.shape, np.nan)
    refused = signs != 0
    contributions[refused] = signs[refused, None] * shapley_of(decision).values(points[refused])

    def compare(rows: Bools, name: str) -> None:
        average, middle[rows] = reference_for(decision, name, points[rows], signs[rows])
        shortfalls[rows] = signs[rows, None] * average - contributions[rows]

    compare(refused, reference)
    if must_have_one:
        with suppress(SettingError):  # no case passes
            compare(refused & ~(_totals(must_have_one, shortfalls).round(_DECIMALS) > 0).any(axis=1), "cutoff")
    trend = 0 if decision.graph is None else np.subtract(*decision.graph.score_ensemble.trends, dtype=np.int64)
    better = signs[:, None] * trend
    return contributions, shortfalls, np.where(better * (points - middle) < 0, -better, 0)


def _totals(factors: Sequence[Factor], by_column: Floats) -> Floats:
    none = np.full(len(by_column), np.nan)
    return np.column_stack([none if x.is_requirement else by_column[:, x.columns].sum(axis=1) for x in factors])


def _model_codes(factors: Sequence[Factor], codes: Any, shortfalls: Floats) -> Any:
    """By row and factor: the code of the column that is furthest behind."""
    found = np.full((len(codes), len(factors)), None, dtype=object)
    for at, factor in enumerate(factors):
        if not factor.is_requirement:
            worst = np.array(factor.columns)[shortfalls[:, factor.columns].argmax(axis=1)]
            found[:, at] = codes[np.arange(len(codes)), worst]
    return found


def _missing(
    schema: Schema, factors: Sequence[Factor], points: Floats, is_missing: Bools, shortfalls: Floats, on_outputs: Bools
) -> Bools:
    """By row and factor: whether it counts against the row for want of a value.

    A group does when its worst column is missing, and a requirement when each of its broken clauses lacks an input.
    """
    missing, unmet = np.ones((len(points), len(factors)), dtype=bool), schema.constraints.unmet(points)
    for clause, owner in enumerate(schema.constraints.requirement.tolist()):
        if owner >= 0:
            inputs = list(schema.constraints.formulas[clause].variables())
            missing[:, owner] &= ~unmet[:, clause] | is_missing[:, inputs].any(axis=1)
    for (owner, lead), is_unmet in zip(schema.constraints.on_outputs, on_outputs.T, strict=True):
        inputs = [at for at in lead.variables() if at < len(schema.columns)]
        missing[:, owner] &= ~is_unmet | is_missing[:, inputs].any(axis=1)
    for at, factor in enumerate(factors):
        if not factor.is_requirement:
            worst = np.array(factor.columns)[shortfalls[:, factor.columns].argmax(axis=1)]
            missing[:, at] = is_missing[np.arange(len(points)), worst]
    return missing


def _ranked(
    settings: Settings, factors: Sequence[Factor], weights: Floats, missing: Bools, k: int | None
) -> list[list[int]]:
    """Every broken requirement, whatever `k` is. Then factors, but none with a name or code that is given already.

    Nor one that would read the same: `log(income)` is told as the income, like the income itself.
    """

    def marks_of(at: int, factor: Factor, is_missing: bool) -> set[Any]:
        entry = coded(settings.reason_codes, factor, is_missing)
        is_told_by_facts = factor.kind == "column" or (
            factor.kind == "derived" and not settings.feature(factor.name).label
        )
        return {factor.name, ("code", entry.get("code", at)), factor.facts if is_told_by_facts and not entry else at}

    order, sizes = np.argsort(-weights, axis=1, kind="stable"), (weights > 0).sum(axis=1).tolist()
    marks = [[marks_of(at, x, is_missing) for is_missing in (False, True)] for at, x in enumerate(factors)]
    ranked: list[list[int]] = []
    for row, size in enumerate(sizes):
        chosen: list[int] = []
        given: set[Any] = set()
        for at in order[row, :size].tolist():
            own = marks[at][bool(missing[row, at])]
            if not factors[at].is_requirement and len(chosen) >= (k or size):
                break
            if factors[at].is_requirement or given.isdisjoint(own):
                chosen.append(at)
                given |= own
        ranked.append(chosen)
    return ranked


def _warn_if_protected(factor: Factor, names: Sequence[str], settings: Settings) -> None:
    for name in dict.fromkeys(
        x for x in names if looks_protected(x) or looks_protected(settings.feature(x).label or "")
    ):
        through = "" if factor.name == name else f", under {factor.name!r}"
        warn(
            f"{name!r} is given as a reason for refusal{through}, and its name suggests a protected attribute. "
            "Check that the decision may use it."
        )
