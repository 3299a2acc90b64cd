"""What a model's predictions on the case base suggest about each feature. None of it is proof."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from monocf.arrays import Floats
from monocf.decision.decision import Decision
from monocf.features.limits import Limit
from monocf.search.base import changed

PAIRS = 256


class Witness(NamedTuple):
    """One case at a lower and a higher value of a feature."""

    case: int
    values: tuple[float, float]
    probabilities: tuple[float, float]


class Trend(NamedTuple):
    rises: bool  # some model liked a higher value better
    falls: bool
    slope: float  # of the main model's log-odds, where every pair lay on one line; else NaN
    precision: float  # of the model's arithmetic
    steepest_rise: Witness | None  # of the main model
    steepest_fall: Witness | None


def log_odds(probability: Floats) -> Floats:
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.asarray(np.clip(np.log(probability) - np.log1p(-probability), -40, 40))


def as_probability(decision: Decision, scores: Floats) -> Floats:
    """This search thinks in log-odds. For a prediction or points, the distance past the threshold stands for those."""
    if not decision.by_score:
        return scores
    whole, (low, high) = decision.parent or decision, decision.needed()
    spread = whole.once("spread", lambda: float(np.std(whole.score(whole.cases[whole.takes(whole.cases)][:PAIRS]))))
    return np.asarray(expit(np.minimum(scores - low, high - scores) / (4 * spread or 1)))


def level_of(decision: Decision) -> float:
    """What `as_probability` must reach."""
    return 0.5 if decision.by_score else float(decision.needed()[0])


def noise(scores: Floats, precision: float) -> Floats:
    """How far rounding may have moved some log-odds. A probability near 0 or 1 says little about them."""
    return np.asarray(precision * (64 + np.exp(np.abs(scores))))


def trend_of(decision: Decision, at: int) -> Trend:
    whole = decision.parent or decision
    return whole.once(("trend", at), lambda: _measure(whole, at))


def jitter_of(decision: Decision) -> float:
    """How far a probability was seen to depend on the batch around it. Matrix products round by position."""

    def measure() -> float:
        cases = decision.cases[decision.takes(decision.cases)][:PAIRS]
        together = as_probability(decision, decision.score(cases))
        closest = np.argsort(np.abs(together - level_of(decision)))[:28]
        apart = [decision.score(cases[few]) for few in np.split(closest, np.cumsum([1, 1, 1, 1, 2, 2, 3, 3, 7]))]
        return float(np.abs(as_probability(decision, np.concatenate(apart)) - together[closest]).max(initial=0))

    return (decision.parent or decision).once("jitter", measure)


def has_lower_threshold(decision: Decision) -> bool:
    """Whether some case shows that `predict` has a threshold of its own, lower than the one that we take it to have."""

    def measure() -> bool:
        probability, valid = decision.validate(decision.cases)
        return bool((valid & (probability < level_of(decision))).any())

    return not decision.threshold.is_set and decision.once("lower threshold", measure)


def spot_check(decision: Decision, limits: Sequence[Limit]) -> Iterator[str]:
    """A warning for each feature whose one allowed direction was seen to lower P(desired)."""
    for limit in limits:
        if limit.up == limit.down:
            continue
        trend, column = trend_of(decision, limit.index), limit.column
        if witness := trend.steepest_fall if limit.up else trend.steepest_rise:
            order = 1 if limit.up else -1
            old, new = (repr(column.decode(value)) for value in witness.values[::order])
            before, after = witness.probabilities[::order]
            effect = "takes the score" if decision.by_score else "lowers the probability of the desired outcome"
            digits = next(n for n in range(3, 18) if f"{before:.{n}g}" != f"{after:.{n}g}")
            yield (
                f"{column.name} may only go {'up' if limit.up else 'down'}, but that does not always help: in row "
                f"{witness.case + 1:,} of the case base, moving it from {old} to {new} {effect} "
                f"from {before:.{digits}g} to {after:.{digits}g}. Answers stay valid, but the search "
                "may miss cheaper ones. Check the direction, or train the model with a monotone constraint."
            )


def _measure(decision: Decision, at: int) -> Trend:
    schema, cases = decision.schema, decision.cases
    usable = np.flatnonzero(decision.takes(cases) & ~schema.columns[at].is_missing(cases[:, at]))
    column = schema.columns[at]
    values = np.unique(np.linspace(column.low, column.high, 25) if column.virtual else cases[usable, at])
    if len(values) < 2:
        return Trend(False, False, np.nan, 0.0, None, None)
    random = np.random.default_rng(at)
    chosen = random.choice(usable, PAIRS)
    # Pairs lie at every distance: a long move can step over a dip, and a short one can miss a slow drift.
    gaps = np.rint((len(values) - 1.0) ** np.linspace(0, 1, PAIRS)).astype(np.int64)
    lower = random.integers(len(values) - gaps)
    ends = values[np.stack([lower, lower + gaps])]
    points = changed(schema, cases[np.tile(chosen, 2)], np.full((2 * PAIRS, 1), at), ends.reshape(-1, 1))
    scores, valid = decision.validate(points)
    scores, valid = scores.reshape(2, PAIRS), valid.reshape(2, PAIRS)
    probability = as_probability(decision, scores)
    taken = ~np.isnan(probability).any(axis=0)
    points, chosen, ends = points[np.tile(taken, 2)], chosen[taken], ends[:, taken]
    scores, probability, valid = scores[:, taken], probability[:, taken], valid[:, taken]
    if not taken.any():
        return Trend(False, False, np.nan, 0.0, None, None)

    def compare(outputs: Floats, pairs: Floats) -> tuple[Floats, Floats, float]:
        single = (outputs == outputs.astype(np.float32)).all() or any(c.dtype == "float32" for c in schema.columns)
        scores, precision = log_odds(pairs), 1e-7 if single else 1e-14
        return scores[1] - scores[0], noise(scores, precision).sum(axis=0), precision

    gain, tolerance, precision = compare(scores, probability)
    rises, falls = (gain > tolerance) | (valid[1] > valid[0]), (gain < -tolerance) | (valid[1] < valid[0])
    for model in decision.models[1:]:
        outputs = model.outputs(schema, points)[:, model.desired].reshape(2, -1)
        theirs, their_tolerance, _ = compare(
            outputs, as_probability(decision, outputs) if model.kind == "score" else outputs
        )
        rises, falls = rises | (theirs > their_tolerance), falls | (theirs < -their_tolerance)

    move = ends[1] - ends[0]
    slope = float(np.average(gain / move, weights=(move / tolerance) ** 2))
    is_line = (np.abs(gain - slope * move) <= tolerance).all() and (tolerance < 1e-3).sum() >= 8

    def steepest(sign: int) -> Witness | None:
        change = np.where(sign * gain > tolerance, sign * (probability[1] - probability[0]), 0)
        pair = int(change.argmax())
        witness = Witness(int(chosen[pair]), tuple(ends[:, pair].tolist()), tuple(scores[:, pair].tolist()))
        return witness if change[pair] > 0 else None

    return Trend(
        bool(rises.any()), bool(falls.any()), slope if is_line else np.nan, precision, steepest(1), steepest(-1)
    )
