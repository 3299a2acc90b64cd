"""Check a reading against the model itself. A misread ensemble would give false proofs."""

import numpy as np

from monocf.arrays import Bools, Floats
from monocf.caching import kept
from monocf.ensemble.ensemble import Ensemble
from monocf.ensemble.lowering import lower
from monocf.errors import ModelError, NotExact
from monocf.frames.dtypes import SHORT_FLOATS
from monocf.predictor.predictor import Predictor
from monocf.readers.reader import title

CASE_PROBES = 1_000
EDGE_PROBES = 3_000
# Sums match to the last bit where monocf is tested. Another platform's compiler may round them differently.
PLATFORM_SLACK = 2e-6
_BATCH_PROBES = 200
_BATCH_ROUNDING = 1e-4  # of the range of the scores: a float32 matrix product rounds by a row's place in its batch


def disagree(theirs: Floats, low: Floats, high: Floats) -> Bools:
    """Where a model's own outputs lie outside the intervals that its trees give."""
    slack = PLATFORM_SLACK * np.fmax(np.abs(theirs), 1)
    return ~((theirs >= low - slack) & (theirs <= high + slack))


def probe_points(model: Predictor, ensemble: Ensemble) -> Floats:
    """Case-base rows, and copies of them with one cell on each side of a threshold, or missing.

    The model takes them all, and none hangs on a last bit that only the model knows.
    """
    schema, cases, random = model.schema, model.taken_cases(), np.random.default_rng(0)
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
    points = np.concatenate(probes)
    for name, dtype in model.dtypes.small:
        if dtype.name not in SHORT_FLOATS:  # a column of small integers is never given a fraction
            cells = points[:, schema.index[name]]
            cells[:] = np.floor(cells).clip(*dtype.range)
    return points[model.domain.takes(points) & ~ensemble.in_doubt(points).any(axis=1)]


@kept
def checked_output(model: Predictor) -> Ensemble:
    """The model's output as the engine reads it. Raises `NotExact` unless that agrees with the model."""
    ensemble = lower(model.schema, model.scores().output)
    points = _trial_points(model, ensemble)
    theirs, (low, high) = model.outputs(points)[:, model.desired], ensemble.at(points)
    if (wrong := disagree(theirs, low, high)).any():
        at = wrong.argmax()
        raise NotExact(
            f"its trees disagree with its own {'probabilities' if model.kind == 'probability' else 'scores'} "
            f"on {wrong.sum():,} of {len(points):,} trial rows "
            f"({(low[at] + high[at]) / 2:.6f} against {theirs[at]:.6f}, for one)"
        )
    return ensemble


@kept
def checked_lead(model: Predictor) -> Ensemble:
    """The same for the model's own predict."""
    ensemble, points = lower(model.schema, model.scores().lead), _trial_points(model, checked_output(model))
    low, high = ensemble.at(points)
    wrong = np.where(model.predictions(points) == model.desired, high < -PLATFORM_SLACK, low > PLATFORM_SLACK)
    if wrong.any():
        raise NotExact(f"its trees disagree with its own predict on {wrong.sum():,} of {len(points):,} trial rows")
    return ensemble


def check_row_by_row(model: Predictor) -> None:
    """Raise if a row's score depends on the other rows of its batch, or on chance. There is then no one decision."""
    cases = model.taken_cases()
    cases = cases[np.random.default_rng(0).permutation(len(cases))[:_BATCH_PROBES]]
    together = model.outputs(cases)
    # Batches of low scores and of high ones differ most from the whole.
    order = np.argsort(together[:, model.desired], kind="stable")
    spread = np.ptp(together[np.isfinite(together)]) if np.isfinite(together).any() else 0
    for rows in (*np.array_split(order, 2), order[:1], order[len(order) // 2 :][:1], order[-1:]):
        apart = model.outputs(cases[rows])
        if (differs := np.abs(apart - together[rows]) > _BATCH_ROUNDING * spread + PLATFORM_SLACK).any():
            raise ModelError(
                f"The {title(model.native)} gives one row {together[rows][differs][0]:.6g} in one batch, and "
                f"{apart[differs][0]:.6g} in another. Expected a score that depends on the row alone. Look for a step "
                "that reads other rows, such as X - X.mean(), and learn that value in its fit; or fix its random seed."
            )


def _trial_points(model: Predictor, ensemble: Ensemble) -> Floats:
    points = probe_points(model, ensemble)
    if (gate := model.scores().gate) is None:
        return points
    lowered = lower(model.schema, gate)
    return points[(lowered.at(points)[0] >= 0) & ~lowered.in_doubt(points).any(axis=1)]
