"""What a model's predictions on the case base suggest about it. None of it is proof."""

import numpy as np

from monocf.arrays import Floats
from monocf.caching import kept
from monocf.decision.decision import Decision
from monocf.search.base import changed

_PAIRS = 256
_NOISE = 1e-6  # a smaller share of a score may be float32's rounding


def lead_of(decision: Decision, points: Floats, scores: Floats) -> Floats:
    """How far each point's score is past what an answer needs there."""
    low, high = decision.needed(points)
    return np.asarray(np.minimum(scores - low, high - scores))


@kept
def jitter_of(decision: Decision) -> float:
    """How far a score was seen to depend on the batch around it. Matrix products round by position."""
    cases = decision.taken_cases()[:_PAIRS]
    together = decision.score(cases)
    closest = np.argsort(np.abs(lead_of(decision, cases, together)))[:28]
    apart = [decision.score(cases[few]) for few in np.split(closest, np.cumsum([1, 1, 1, 1, 2, 2, 3, 3, 7]))]
    return float(np.fmax.reduce(np.abs(np.concatenate(apart) - together[closest]), initial=0))


@kept
def trend_of(decision: Decision, at: int) -> tuple[bool, bool]:
    """Whether a higher value of a feature was ever seen to help, and whether to hurt."""
    cases, column = decision.cases, decision.schema.columns[at]
    usable = np.flatnonzero(decision.takes(cases) & ~column.is_missing(cases[:, at]))
    values = np.unique(np.linspace(column.low, column.high, 25) if column.virtual else cases[usable, at])
    if len(values) < 2:
        return False, False
    random = np.random.default_rng(at)
    chosen = np.tile(random.choice(usable, _PAIRS), 2)
    # Pairs lie at every distance: a long move can step over a dip, and a short one can miss a slow drift.
    gaps = np.rint((len(values) - 1.0) ** np.linspace(0, 1, _PAIRS)).astype(np.int64)
    lower = random.integers(len(values) - gaps)
    ends = values[np.concatenate([lower, lower + gaps])]
    points = changed(decision.schema, cases[chosen], np.full((len(ends), 1), at), ends[:, None])
    scores, valid = decision.validate(points)
    before, after = np.split(lead_of(decision, points, scores), 2)
    gain, noise = after - before, _NOISE * np.abs(scores[:_PAIRS])
    turns = np.where(np.isnan(gain), 0, valid[_PAIRS:].astype(int) - valid[:_PAIRS])
    return bool(((gain > noise) | (turns > 0)).any()), bool(((gain < -noise) | (turns < 0)).any())
