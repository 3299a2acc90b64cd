"""Check a reading against the model itself. A misread ensemble would give false proofs."""

import numpy as np

from monocf.arrays import Bools, Floats
from monocf.ensemble.ensemble import Ensemble
from monocf.features.schema import Schema
from monocf.predictor.base import Model, NotExact
from monocf.predictor.domain import within

CASE_PROBES = 1_000
EDGE_PROBES = 3_000
# Sums match to the last bit where monocf is tested. Another platform's compiler may round them differently.
PLATFORM_SLACK = 2e-6


def takes(model: Model, schema: Schema, points: Floats) -> Bools:
    """Which points the model can be given."""
    fine = np.ones(len(points), dtype=bool)
    for column, values in model.refused(schema).items():
        fine &= ~among(points[:, column], np.array(values))
    return fine


def disagree(theirs: Floats, low: Floats, high: Floats) -> Bools:
    """Where a model's own outputs lie outside the intervals that its trees give."""
    slack = PLATFORM_SLACK * np.fmax(np.abs(theirs), 1)
    return ~((theirs >= low - slack) & (theirs <= high + slack))


def among(cells: Floats, values: Floats) -> Bools:
    found: Bools = np.isin(cells, values) | (np.isnan(cells) & np.isnan(values).any())
    return found


def probe_points(schema: Schema, ensemble: Ensemble, cases: Floats) -> Floats:
    """Case-base rows, and copies of them with one cell on each side of a threshold, or missing."""
    random = np.random.default_rng(0)
    probes = [cases[random.permutation(len(cases))[:CASE_PROBES]]]
    columns = [at for at in range(len(schema.columns)) if at not in schema.group_of]
    for at in columns:
        edges, column = ensemble.edges(at), schema.columns[at]
        share = max(EDGE_PROBES // len(columns), 8)
        edges = np.resize(random.permutation(edges), share) if len(edges) else edges
        below = np.nextafter(edges, -np.inf) if column.levels is None else edges - 1
        values = np.concatenate([edges, below, np.repeat([np.nan, *column.codes], 8)])
        points = cases[random.integers(len(cases), size=len(values))]
        points[:, at] = values
        for member in (member for member, group in schema.group_of.items() if group == at):
            points[:, member] = schema.member_values(member, values)
        probes.append(points)
    return np.concatenate(probes)


def check_parsed(
    model: Model, schema: Schema, desired: int, cases: Floats, probability: Ensemble, margin: Ensemble | None
) -> None:
    """Raise `NotExact` unless the ensembles agree with the model. `margin` is given where its own predict decides."""
    points = probe_points(schema, probability, cases)
    points = points[takes(model, schema, points)]
    theirs = model.outputs(schema, points)[:, desired]
    for column, gaps in model.out_of_range(schema).items() if model.kind != "probability" else ():
        has_score = ~within(gaps, points[:, column])
        points, theirs = points[has_score], theirs[has_score]
    low, high = probability.apply_link(probability.sums(points))
    wrong = disagree(theirs, low, high)
    if wrong.any():
        at = wrong.argmax()
        raise NotExact(
            f"its trees disagree with its own {'probabilities' if model.kind == 'probability' else 'scores'} "
            f"on {wrong.sum():,} of {len(points):,} trial rows "
            f"({(low[at] + high[at]) / 2:.6f} against {theirs[at]:.6f}, for one)"
        )
    if margin is None:
        return
    low, high = margin.apply_link(margin.sums(points))
    wrong = np.where(model.predictions(schema, points) == desired, high < -PLATFORM_SLACK, low > PLATFORM_SLACK)
    if wrong.any():
        raise NotExact(f"its trees disagree with its own predict on {wrong.sum():,} of {len(points):,} trial rows")
