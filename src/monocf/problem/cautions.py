"""Warnings about settings and rows that are allowed, and probably not meant."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from monocf.arrays import Floats, evenly
from monocf.decision.decision import Decision
from monocf.errors import counted, suggest
from monocf.features.limits import Limit
from monocf.features.schema import Schema
from monocf.frames.table import Records, Table, find
from monocf.problem.combinations import EXPECTED, MOST_LEVELS, absent_pairs
from monocf.problem.flags import flag_groups
from monocf.problem.settings import Settings
from monocf.readers.function import Function

SAMPLE = 20_000
OUTLIER_RATIO = 100
_SELDOM = 0.1
_TRIALS = 50  # rows on which a change of category is tried against the rules


def cautions(decision: Decision, settings: Settings, limits: Sequence[Limit]) -> Iterator[str]:
    sample = evenly(decision.taken_cases(), SAMPLE)
    share = decision.decide(sample)[1].mean()
    if not 0.01 <= share <= 0.99:
        hint = "Check desired."
        if settings.by_score or settings.require or isinstance(settings.cutoff, str):
            hint = f"Check the rule: a row is {decision.describe()}."
        elif settings.cutoff is not None:
            hint = (
                f"cutoff is the lowest P({settings.desired}) that is accepted. If {settings.cutoff:g} is the highest "
                f"risk that you accept, set cutoff={1 - settings.cutoff:g}."
            )
        yield f"The model accepts {share:.1%} of the case base. {hint}"
    for limit in limits:
        yield from _about_limit(limit, settings)
    yield from _undeclared_groups(decision.schema, decision.cases, settings)
    for name, (free, ties) in held_by_rules(decision, limits).items():
        yield (
            f"{name} can change in {free:.0%} of the cases, because the rules tie it to {' and '.join(ties)}. "
            "Let them change together, or delete those rules."
        )
    yield from _unseen_combinations(decision, limits)
    # Whoever passes a function expects no more than that it is asked.
    if decision.misread or (decision.why_inexact is not None and not isinstance(decision.model.reader, Function)):
        proofs = "but nothing is proved" if decision.misread else "and proved for each row that is within effort"
        yield (
            f"The model cannot be read exactly, because {decision.why_inexact}. It is searched through its predictions "
            f"instead, which is slower: answers are valid, {proofs}."
        )


def misspelt_id(name: str | None, table: Table | Records, schema: Schema) -> Iterator[str]:
    """Rows may do without the id column. But where they have one much like it, positions were not what was meant."""
    if name is None or name in table.names or isinstance(table, Records) or find(table, [], [name]):
        return
    spare = [column for column in table.names if column not in schema.index]
    if (hint := suggest(name, spare)).startswith("Did"):
        yield f"id is {name!r}, which is not a column of the rows, so results carry their index or position. {hint}"


def _about_limit(limit: Limit, settings: Settings) -> Iterator[str]:
    column, feature = limit.column, settings.feature(limit.column.name)
    if feature.scale is None and column.high - column.low > OUTLIER_RATIO * column.quartile_range > 0:
        yield (
            f"{column.name} has outliers: its range, {column.high - column.low:g}, is over {OUTLIER_RATIO} times its "
            f"interquartile range, {column.quartile_range:g}, so changing it looks almost free. Set its scale."
        )
    if column.levels is None and (dropped := sorted({*(feature.values or ())} - {*(limit.values or ())})):
        yield (
            f"{column.name}: the values {dropped} will not be proposed, being missing codes or outside "
            f"{limit.low:g} to {limit.high:g}. Set min or max to allow more."
        )


def held_by_rules(decision: Decision, limits: Sequence[Limit]) -> dict[str, tuple[float, list[str]]]:
    """Changeable columns that rules tie so tightly to fixed ones that next to nobody can change them.

    Each comes with the share of cases that can, and those fixed columns.
    """
    schema, held = decision.schema, {}
    changeable, cases = {limit.index for limit in limits}, evenly(decision.cases, 1000)
    sources = {rule: schema.expression(rule).sources for rule in schema.rules}
    for limit in limits:
        rules = tuple(rule for rule, read in sources.items() if read & changeable == {limit.index} != read)
        if not rules or limit.values is None or len(limit.values) > MOST_LEVELS:
            continue
        alone, (allowed, free) = replace(schema, rules=rules, requirements={}), np.zeros((2, len(cases)), dtype=bool)
        for value in limit.values:
            after = cases.copy()
            after[:, limit.index] = value
            within = limit.allows(cases, after[:, limit.index])
            allowed |= within
            free |= within & alone.keeps_rules(cases, schema.follow(cases, after))
        if free.sum() < _SELDOM * allowed.sum():
            fixed = sorted(set[int]().union(*(sources[rule] for rule in rules)) - changeable)
            held[limit.column.name] = float(free.mean()), [schema.columns[at].name for at in fixed]
    return held


def _unseen_combinations(decision: Decision, limits: Sequence[Limit]) -> Iterator[str]:
    """One warning for all the pairs of categories that advice could join and the case base keeps apart."""
    schema, cases = decision.schema, decision.cases
    categories = [at for at in schema.independent if 1 < schema.columns[at].offered <= MOST_LEVELS]
    found: dict[frozenset[int], tuple[int, int, int, int]] = {}
    for limit, other in product((limit for limit in limits if limit.index in categories), categories):
        pair = frozenset((limit.index, other))
        if len(pair) == 2 and pair not in found:
            # Twice what `init` asks for, so that its rules leave nothing to warn of.
            unseen = absent_pairs(cases[:, limit.index], cases[:, other], 2 * EXPECTED)[1]
            for new, level in np.argwhere(unseen).tolist():
                before = cases[np.flatnonzero(cases[:, other] == level)[:_TRIALS]]
                after = before.copy()
                after[:, limit.index] = new
                allowed = limit.allows(before, after[:, limit.index])
                if (allowed & schema.keeps_rules(before, schema.follow(before, after))).any():
                    found[pair] = limit.index, new, other, level
                    break
    if found:
        at, new, other, level = next(iter(found.values()))
        first, second = (
            f"{schema.columns[x].name} {schema.columns[x].decode(y)!r}" for x, y in ((at, new), (other, level))
        )
        more = f" The same goes for {counted(len(found) - 1, 'more pair')} of columns." if len(found) > 1 else ""
        yield (
            f"Advice could combine {first} with {second}, which next to none of the {len(cases):,} cases do.{more} "
            "If that cannot happen, forbid it in rules. `monocf init` drafts them."
        )


def _undeclared_groups(schema: Schema, sample: Floats, settings: Settings) -> Iterator[str]:
    """With enough cases this is a fault, which `Consistency` reports."""
    for group in flag_groups(schema, sample):
        if not group.is_certain and any(settings.feature(name).change != "never" for name in group.names):
            yield group.message
