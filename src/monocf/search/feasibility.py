"""Is any point of a set of bins accepted, whatever it costs?

The search is given each column as a nominal feature of no cost, whose values are the numbers of its bins.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from monocf.arrays import Bools, Floats, Ints
from monocf.ensemble.ensemble import Ensemble
from monocf.model.graph import Node
from monocf.model.intervals import Program, compile_formulas
from monocf.search.arrays import NO_FORMULAS, OWN_ROUNDING, UNLIMITED, Features, Goal, Methods, Query, Rows
from monocf.search.driver import search_rows
from monocf.search.relaxation import Relaxation, relax


class Feasibility(NamedTuple):
    """By question. One that is neither found nor ruled out reached a limit."""

    found: Bools
    ruled_out: Bools
    bins: Ints  # by column: the accepted point, where one was found


def bin_starts(ensemble: Ensemble) -> Ints:
    """Where each column starts in a list of all columns' bins, each with its missing bin last."""
    return ensemble.trees.edge_starts + 2 * np.arange(len(ensemble.trees.edge_starts))


def find_accepted(
    ensemble: Ensemble,
    allowed: Bools,
    starts: Ints,
    held: Bools | None = None,
    terms: Floats | None = None,
    *,
    work_limit: int = UNLIMITED,
    threads: int = 1,
) -> Feasibility:
    """Look for a point at which an ensemble reaches 0, or is too close to call.

    Each row of `starts` is a question, with a bin for each column. A column keeps that bin or, unless it is `held`,
    takes one that is `allowed`, which has a flag for each bin as in `bin_starts`. The limit is for each question.
    Smooth terms have no bins, so `terms` must say what they add, by question and sum.
    """
    offsets, (count, width) = bin_starts(ensemble), starts.shape
    columns = np.repeat(np.arange(width), np.diff(offsets))
    bins, missing = np.arange(offsets[-1]) - offsets[columns], np.diff(offsets) - 1
    link, relaxation, thresholds = _relaxed(ensemble.link, len(ensemble.sizes))
    is_edge = (bins > 0) & (bins < missing[columns])
    trees = ensemble.trees._replace(
        edges=bins[is_edge].astype(np.float64),
        missing_ranges=np.empty((0, 2)),
        missing_starts=np.zeros(width + 1, np.int64),
    )
    errors = ensemble.errors + OWN_ROUNDING * ensemble.sizes
    goal = Goal(
        trees,
        link,
        errors,
        terms is not None,
        relaxation.weights,
        relaxation.intercepts,
        relaxation.groups,
        relaxation.curves,
    )

    limits = np.tile([-np.inf, np.inf], (count, width, 1))
    if held is not None:
        limits[held] = np.nan
    none = np.empty((count, 0))
    values, origins = np.where(starts == missing, np.nan, starts), starts.astype(np.float64)
    added = none if terms is None else np.ascontiguousarray(terms)
    unmoved = np.zeros((count, width, added.shape[1]))
    rows = Rows(values, origins, limits, none, none.astype(bool), unmoved, added, np.zeros(count), thresholds)
    query = Query(1, width, False, True, Methods(), math.inf, work_limit)
    answers = search_rows(
        goal, _features(columns[allowed], bins[allowed], width, added.shape[1]), NO_FORMULAS, rows, query, None, threads
    )

    found, points = np.zeros(count, dtype=bool), starts.astype(np.int64)
    found[answers.row] = True
    answer, slot = np.nonzero(answers.columns >= 0)
    points[answers.row[answer], answers.columns[answer, slot]] = answers.values[answer, slot]
    return Feasibility(found, ~found & ~answers.timed_out, points)


@lru_cache(maxsize=16)
def _relaxed(link: Node, n_sums: int) -> tuple[Program, Relaxation, Floats]:
    relaxation = relax(link, n_sums)
    return compile_formulas([link]), relaxation, relaxation.thresholds(np.zeros(1))


def _features(columns: Ints, bins: Ints, width: int, n_sums: int) -> Features:
    """Each of the bins is listed twice: for moves up, and negated for moves down."""
    lists, values = np.concatenate([2 * columns, 2 * columns + 1]), np.concatenate([bins, -bins])
    values = values[np.lexsort((values, lists))]
    never, free = np.zeros(width, dtype=bool), np.zeros(width)
    return Features(
        columns=np.arange(width),
        rates=free,
        fees=free,
        supply_fees=free,
        nominal=~never,
        linked=never,
        smooth=never,
        monotone=never,
        starts=np.append(0, np.bincount(lists, minlength=2 * width).cumsum()),
        values=values.astype(np.float64),
        bins=np.abs(values),
        terms=np.zeros((len(values), n_sums)),
    )
