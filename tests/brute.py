"""The contract by brute force, through the model's own predict. It shares no code with monocf."""

import itertools
import math
import re
import sys
import warnings
from decimal import Decimal
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from brute_rules import holds, keeps_rule

from monocf import Explainer, Feature, MonocfWarning


def accepts(model, frame, desired, cutoff):
    """P(desired) and the verdict for each row."""
    if len(frame) % 16 and isinstance(frame, pd.DataFrame) and np.ndim(cutoff) == 0:
        # BLAS rounds the last few rows of a table in a way of their own.
        filled = frame.iloc[np.arange(len(frame) + -len(frame) % 16) % len(frame)]
        return tuple(x[: len(frame)] for x in accepts(model, filled, desired, cutoff))
    if hasattr(model, "predict_proba"):
        classes = list(getattr(model.estimator_ if hasattr(model, "table") else model, "classes_", (0, 1)))
        probabilities = np.asarray(model.predict_proba(frame))
        labels = np.ravel(model.predict(frame)) if cutoff is None else None
    else:
        if type(model).__module__.startswith("xgboost"):
            import xgboost

            frame = xgboost.DMatrix(frame, enable_categorical=True)
        result = np.asarray(model.predict(frame))
        probabilities = np.column_stack([1 - result, result]) if result.ndim == 1 else result
        classes, labels = list(range(probabilities.shape[1])), probabilities.argmax(axis=1)
    probability = probabilities[:, classes.index(desired)].astype(np.float64)
    return probability, labels == desired if cutoff is None else probability >= cutoff


def scores_of(model, frame):
    """A regressor's predictions. A scorecard, which has a table, gives its points by `score`."""
    if type(model).__module__ == "xgboost.core":
        frame = sys.modules["xgboost"].DMatrix(frame, enable_categorical=True)
    return np.ravel(model.score(frame) if hasattr(model, "table") else model.predict(frame)).astype(np.float64)


def passes(model, frame, desired, cutoff, spare=0, at_least=None, at_most=None, **_):
    """Whether a model accepts each row, with so much to spare. Thresholds may be formulas."""

    if hasattr(getattr(model, "forest", model), "score_samples") and not hasattr(model, "predict_proba"):
        return model.predict(frame) == 1  # an outlier detector

    def end(given, otherwise):
        return (
            otherwise
            if given is None
            else _evaluate(frame, given).round(12).to_numpy()
            if isinstance(given, str)
            else given
        )

    if at_least is None and at_most is None:
        probability, accepted = accepts(model, frame, desired, end(cutoff, None))
        return accepted & (probability >= np.round(end(cutoff, 0.5) + spare, 12)) if spare else accepted
    if hasattr(model, "predict_proba") and not hasattr(model, "table"):  # a classifier beside a regressor
        return accepts(model, frame, desired, None)[1]
    scores = scores_of(model, frame)
    return (scores >= end(at_least, -np.inf) + spare) & (scores <= end(at_most, np.inf) - spare)


def failed(frame, require=None, derived=None, missing=None, scores=None, **_):
    """For each requirement, which rows break it."""
    for name, model in (scores or {}).items():
        frame = frame.assign(**{name: accepts(model, frame[list(model.feature_names_in_)], 1, 0.5)[0]})
    return {name: ~holds(rule, frame, derived, missing) for name, rule in (require or {}).items()}


def own_limits(feature, row, missing):
    """The feature with its formulas worked out for one row. None if they allow nothing."""
    numbers = {}
    for option in ("max_move",) if feature.levels else ("min", "max", "max_move"):
        if isinstance(source := getattr(feature, option), str) and not source.endswith("%"):
            numbers[option] = round(float(_evaluate(row.mask(row.isin(missing)), source).iloc[0]), 9)
    if "max_move" in numbers and not numbers["max_move"] > 0:
        numbers["max_move"] = 1e-9
    return None if any(map(math.isnan, numbers.values())) else SimpleNamespace(**vars(feature) | numbers)


def supplies(column, feature, codes):
    """The values that may fill a blank, as `moves` gives them. The distance is the rank, the least demanding first."""
    codes = [*codes, *(feature.missing or ())]
    cells = [cell for cell in column.dropna().tolist() if cell not in codes]
    free = SimpleNamespace(**vars(feature) | {"change": "any", "max_move": None})
    # Whatever a person could change to from one of two far-apart values.
    starts = sorted(set(cells))[:2] if not pd.api.types.is_numeric_dtype(column.dtype) else [-1e9]
    lists = [moves(column, start, free, codes) for start in starts]
    values, nominal = {x for axis, _ in lists for x, *_ in axis}, lists[0][1]
    if nominal:
        order = column.cat.categories.tolist() if isinstance(column.dtype, pd.CategoricalDtype) else sorted(values)
        return [(x, 1, feature.supply) for x in order if x in values], True
    levels = feature.levels or (column.cat.categories.tolist() if column.dtype == "category" else None)
    place = list(levels).index if levels else float
    best = {"up": -1e6, "down": 1e6, "any": np.median([place(cell) for cell in cells])}[feature.change]
    ranked = sorted((round(abs(place(x) - best), 8), place(x), x) for x in values)
    return [(x, rank + 1, feature.supply, gap) for rank, (gap, _, x) in enumerate(ranked)], False


def moves(column, own, feature, codes=()):
    """Each allowed new value as (value, signed distance, cost), and whether the column is nominal."""
    if pd.isna(own) and feature.supply:
        return supplies(column, feature, codes)
    codes, weight = [*codes, *(feature.missing or ())], feature.weight or 1
    known = [cell for cell in column.dropna().unique().tolist() if cell not in codes]
    levels = feature.levels or ([False, True] if column.dtype == bool else None)
    if levels is None and isinstance(column.dtype, pd.CategoricalDtype) and column.dtype.ordered:
        levels = column.cat.categories.tolist()
    nominal = levels is None and (feature.kind == "category" or not pd.api.types.is_numeric_dtype(column.dtype))
    if pd.isna(own) or own in codes:
        return [], nominal
    if nominal:
        order = column.cat.categories.tolist() if isinstance(column.dtype, pd.CategoricalDtype) else sorted(known)
        return [(x, 1, weight) for x in order if x in (feature.values or known) and x != own], True
    if levels is not None:
        place = {level: at for at, level in enumerate(levels)}
        distances = {x: place[x] - place[own] for x in levels if x in (feature.values or levels)}
        scale, reach = feature.scale or len(levels) - 1, feature.max_move or math.inf
    else:
        known = [float(str(column.dtype.type(x))) for x in known] if column.dtype == np.float32 else known
        low = min(known) if feature.min is None else feature.min
        high = max(known) if feature.max is None else feature.max
        step = Decimal(str(feature.step or _default_step(column.dropna()[~column.dropna().isin(codes)])))
        counts = range(math.ceil(Decimal(str(low)) / step), math.floor(Decimal(str(high)) / step) + 1)
        grid = sorted(feature.values) if feature.values else [float(count * step) for count in counts]
        itself = float(str(column.dtype.type(own))) if column.dtype == np.float32 else own
        distances = {x: x - float(own) for x in grid if low <= x <= high and x not in codes and x != itself}
        scale, reach = feature.scale or (max(known) - min(known)) or 1, feature.max_move or math.inf
        reach = abs(own) * float(reach.rstrip("%")) / 100 if isinstance(reach, str) else reach
    signs = {"up": (1,), "down": (-1,), "any": (1, -1)}[feature.change]
    return [
        (x, distance, weight * abs(distance) / scale)
        for x, distance in distances.items()
        if np.sign(distance) in signs and abs(distance) <= reach * (1 + 1e-6)
    ], False


def brute_force(model, cases, row, *arguments, **options):
    """As `brute_force_each`, for a frame of one row."""
    return brute_force_each(model, cases, row, *arguments, **options)[0]


def brute_force_each(
    model, cases, rows, features, desired=1, cutoff=None, k=5, max_changes=3, distinct=True, **options
):
    """Each row's answers, as (changes, cost), best first. None for a row that is accepted already.

    With `every_valid=True`, all allowed changes that work, minimal or not.
    """
    features = {name: Feature(x) if isinstance(x, str) else x for name, x in features.items()}
    missing = {name: list(feature.missing) for name, feature in features.items() if feature.missing}
    rates = {name: feature.moves for name, feature in features.items() if feature.moves}
    accepted = np.array(passes(model, rows, desired, cutoff, **options))
    for broken in failed(rows, missing=missing, **options).values():
        accepted &= ~broken
    grids = {
        at: _grid(model, cases, rows.iloc[[at]], features, max_changes, missing, options.get("one_hot") or {})
        for at in np.flatnonzero(~accepted)
    }
    trials = {at: (rows.iloc[[at]], grid.changes) for at, grid in grids.items() if grid.changes}
    answers = [None if is_accepted else [] for is_accepted in accepted]
    if trials:
        verdicts = _validity(model, list(trials.values()), desired, cutoff, missing=missing, rates=rates, **options)
        for at, valid in zip(trials, verdicts, strict=True):
            answers[at] = _best(grids[at], valid, k, distinct, options.get("every_valid"))
    return answers


def _grid(model, cases, row, features, max_changes, missing, groups):
    """Every allowed set of changes to a frame of one row. A pick holds a position on each axis, 0 for no change."""
    # An action that is not a column runs from 0 to its max.
    actions = {name: feature.max for name, feature in features.items() if feature.moves and name not in cases}
    cases = cases.assign(**{name: np.resize([0, most], len(cases)) for name, most in actions.items()})
    names = [name for name, feature in features.items() if feature.change != "never"]
    names.sort(key=lambda name: min(map(list(cases.columns).index, groups.get(name, [name]))))
    first = model[0] if hasattr(model, "steps") else None
    code = getattr(model, "missing", getattr(first, "missing_values", None) or None)
    codes = [code] if isinstance(code, int | float) and not math.isnan(code) else []
    axes, nominal, frames = [], [], (cases, row.assign(**dict.fromkeys(actions, 0)))
    for name in names:
        column, own = (_ungroup(frame, groups[name]) if name in groups else frame[name] for frame in frames)
        is_number = pd.api.types.is_numeric_dtype(column.dtype)
        limits = own_limits(features[name], row, missing) if is_number else features[name]
        axis, is_nominal = moves(column, own.iloc[0], limits, codes) if limits else ([], False)
        axes.append([(None, 0, 0), *axis])
        nominal.append(is_nominal)
    picks = [
        pick
        for pick in itertools.product(*(range(len(axis)) for axis in axes))
        if 0 < len(pick) - pick.count(0) <= (max_changes or len(names))
    ]
    changes = [{n: axis[i][0] for n, axis, i in zip(names, axes, pick, strict=True) if i} for pick in picks]
    return SimpleNamespace(axes=axes, nominal=np.array(nominal), picks=np.array(picks), changes=changes)


def _best(grid, valid, k, distinct, every_valid):
    """Of a grid's valid changes, those with no other valid one on the way, in the contract's order."""
    axes, picks, changes = grid.axes, grid.picks[valid], list(itertools.compress(grid.changes, valid))
    if not changes or every_valid:
        return [
            (x, sum(axis[i][2] for axis, i in zip(axes, p, strict=True))) for x, p in zip(changes, picks, strict=True)
        ]
    steps, costs = (
        np.column_stack([np.array([move[field] for move in axis])[picks[:, at]] for at, axis in enumerate(axes)])
        for field in (1, 2)
    )
    signs, lengths, unchanged, rough_costs = np.sign(steps), np.abs(steps), picks == 0, costs.sum(axis=1)
    ranked, kinds, enough = [], set(), math.inf
    for at in np.argsort(rough_costs):
        if rough_costs[at] > enough:
            break
        pick, step, change = picks[at], steps[at], changes[at]
        no_further = (signs == np.sign(step)) & (lengths <= np.abs(step))
        between = unchanged | np.where(grid.nominal, picks == pick, no_further)
        if between.all(axis=1).sum() == 1:
            cost, where = sum(axis[i][2] for axis, i in zip(axes, pick, strict=True)), np.flatnonzero(pick).tolist()
            sizes = [float(f"{abs(x):.11e}") for x in step]
            sizes = [axis[i][3] if len(axis[i]) > 3 else x for axis, i, x in zip(axes, pick, sizes, strict=True)]
            ranked.append(((float(f"{cost:.11e}"), len(where), where, sizes, pick.tolist()), change, cost))
            kinds.add(tuple(where) if distinct else at)
            if len(kinds) == k:  # only a tie can still come before the last of these
                enough = min(enough, cost * (1 + 1e-6))
    answers = []
    for _, change, cost in sorted(ranked, key=lambda entry: entry[0]):
        if not distinct or all(change.keys() != other.keys() for other, _ in answers):
            answers.append((change, cost))
    return answers[:k]


def are_valid(model, row, changes, desired=1, cutoff=None, **options):
    """Whether each set of changes to a frame of one row gets the outcome, from every model and within the rules."""
    return _validity(model, [(row, changes)], desired, cutoff, **options)[0]


def _validity(model, trials, desired, cutoff, **options):
    """`are_valid` for each (row, changes). A model is asked once about them all: a call costs far more than a row."""
    links = [options.get(name) for name in ("derived", "one_hot", "rates", "missing")]
    frames = [apply_changes(row, changes, *links) for row, changes in trials]
    frame = pd.concat(frames, ignore_index=True)
    slips = [
        (name, x) for name, given in (options.get("slips") or {}).items() for x in np.ravel(np.array(given, object))
    ]
    valid = np.ones(len(frame), dtype=bool)
    for version in (frame, *(_slipped(frame, name, amount, **options) for name, amount in slips)):
        valid &= passes(model, version, desired, cutoff, options.get("margin") or 0, **options)
        for broken in failed(version, **options).values():
            valid &= ~broken
        for other in options.get("also") or ():
            valid &= passes(other, version, desired, cutoff, **options)
    verdicts = np.split(np.array(valid), np.cumsum([len(part) for part in frames])[:-1])
    for (row, _), part, verdict in zip(trials, frames, verdicts, strict=True):
        for rule in options.get("rules") or ():
            verdict &= keeps_rule(rule, row, part, options.get("derived"), options.get("missing"))
    return verdicts


def _slipped(frame, name, amount, derived=None, rates=None, missing=None, **_):
    """The frame with one column off by an amount, worked out in decimals. An action need not be in the frame."""
    after, moved, distance = frame.copy(), {name}, amount

    def off_by(cell):
        exact = Decimal(str(cell))
        return float(
            exact * (1 + Decimal(amount[:-1]) / 100) if isinstance(amount, str) else exact + Decimal(str(amount))
        )

    def is_code(column):
        return frame[column].isin((missing or {}).get(column, ()))

    if name in frame and frame[name].dtype == "category":
        codes, dtype = frame[name].cat.codes, frame[name].dtype
        after[name] = pd.Categorical.from_codes(
            (codes + amount).clip(0, len(dtype.categories) - 1).where(codes >= 0, -1), dtype=dtype
        )
    elif name in frame:
        after[name] = frame[name].map(off_by).mask(is_code(name), frame[name])
        distance = (after[name] - frame[name]).fillna(0)
    for target, rate in (rates or {}).get(name, {}).items():
        after[target] = (frame[target] + distance * rate).mask(is_code(target), frame[target])
        moved.add(target)
    for column, formula in (derived or {}).items():
        if moved.intersection(re.findall(r"\w+", formula)):
            after[column] = _evaluate(after, formula)
            moved.add(column)
    return after


def apply_changes(row, changes, derived=None, one_hot=None, rates=None, missing=None):
    """One copy of a frame of one row for each set of changes. `rates` holds each feature's `moves`."""
    columns = list(row.columns)
    row = row.assign(**{name: 0 for name in rates or () if name not in row})
    frame = row.iloc[[0] * len(changes)].reset_index(drop=True)
    moved = {name: np.array([name in change for change in changes]) for name in set().union(*changes)}
    for name in list(moved):
        for member in (one_hot or {}).get(name, [name]):
            own, dtype = row[member].iloc[0], row[member].dtype
            cells = [(x[name] if member == name else x[name] == member) if name in x else own for x in changes]
            is_fractional = pd.api.types.is_integer_dtype(dtype) and any(cell != int(cell) for cell in cells)
            frame[member], moved[member] = pd.Series(cells).astype(float if is_fractional else dtype), moved[name]
    for action in sorted(moved.keys() & (rates or {}).keys(), key=list(row.columns).index):
        for name, rate in rates[action].items():
            if row[name].iloc[0] not in (missing or {}).get(name, ()):
                frame[name] = frame[name] + (frame[action] - row[action].iloc[0]) * rate
            moved[name] = moved.get(name, False) | moved[action]
    for name, formula in (derived or {}).items():
        stale = [moved[word] for word in re.findall(r"\w+", formula) if word in moved]
        moved[name] = np.any(stale, axis=0) if stale else np.zeros(len(frame), dtype=bool)
        frame[name] = _evaluate(frame, formula).where(moved[name], frame[name])
    return frame[list(dict.fromkeys([*columns, *(derived or ())]))]


def quiet_explainer(*arguments, **options):
    with warnings.catch_warnings(action="ignore", category=MonocfWarning):
        return Explainer(*arguments, **options)


def assert_exact(model, cases, rows, features, desired=1, cutoff=None, k=5, max_changes=3, distinct=True, **options):
    """Explain some rows, and compare every status, change and cost with brute force.

    A test that has built an explainer with these very arguments may pass it as `explainer`, to save building another.
    """
    explainer = options.pop("explainer", None)
    if explainer is None:
        explainer = quiet_explainer(model, cases, features, desired=desired, cutoff=cutoff, **options)
    explanations = explainer.explain(rows, k=k, max_changes=max_changes, distinct=distinct, time_limit=None)
    answers = brute_force_each(model, cases, rows, features, desired, cutoff, k, max_changes, distinct, **options)
    for at, (got, expected) in enumerate(zip(explanations, answers, strict=True)):
        context = f"row {rows.iloc[at].to_dict()}\nexpected {expected}\ngot {got}"
        assert got.status == ("already" if expected is None else "found" if expected else "impossible"), context
        assert got.proved, context
        assert got.lower_bound == pytest.approx(0 if expected is None else expected[0][1] if expected else math.inf)
        assert [answer.changes for answer in got.counterfactuals] == [change for change, _ in expected or ()], context
        assert [answer.cost for answer in got.counterfactuals] == pytest.approx([cost for _, cost in expected or ()])
    return explanations


def assert_widest_ranges(results, model, cases, rows, features, max_changes=3, **options):
    """Every allowed point of each answer's `ranges` is valid, and one more step of any side adds one that is not."""
    each_valid = brute_force_each(model, cases, rows, features, max_changes=max_changes, every_valid=True, **options)
    features = {name: Feature(x) if isinstance(x, str) else x for name, x in features.items()}
    missing = {name: list(feature.missing) for name, feature in features.items() if feature.missing}
    for at, (result, valid) in enumerate(zip(results, each_valid, strict=True)):
        if not result.counterfactuals:
            continue
        row, valid = rows.iloc[[at]], {frozenset(changes.items()) for changes, _ in valid}
        allowed = _grid(model, cases, row, features, max_changes, missing, options.get("one_hot") or {}).changes
        for answer in result.counterfactuals:
            changes, ranges = answer.changes, answer.ranges
            assert ranges.keys() == {name for name, value in changes.items() if not isinstance(value, str)}
            alike = [x for x in allowed if x.keys() == changes.keys()]
            alike = [x for x in alike if all(x[name] == changes[name] for name in x.keys() - ranges.keys())]
            assert all(low <= changes[name] <= high for name, (low, high) in ranges.items()), answer
            assert _inside(alike, ranges) <= valid, answer
            for name, (low, high) in ranges.items():
                values, own = sorted({x[name] for x in alike}), row.iloc[0].get(name, 0)
                wider = [(x, high) for x in values[: values.index(low)][-1:] if not x < own < low]
                wider += [(low, x) for x in values[values.index(high) + 1 :][:1] if not high < own < x]
                assert not any(_inside(alike, ranges | {name: ends}) <= valid for ends in wider), answer


def _inside(changes, ranges):
    return {frozenset(x.items()) for x in changes if all(low <= x[n] <= high for n, (low, high) in ranges.items())}


def _default_step(column):
    if (column == column.round()).mean() >= 0.95:
        return 1
    return Decimal(10) ** (math.floor(math.log10(column[column != 0].abs().median())) - 1)


def _ungroup(frame, members):
    flags = frame[members].astype(int)
    levels = flags.idxmax(axis=1).where(flags.sum(axis=1) > 0, "other")
    return levels.astype(pd.CategoricalDtype([*members, "other"]))


def _evaluate(frame, formula):
    values = pd.Series(frame.eval(formula, engine="python"), index=frame.index, dtype=float)
    return values.where(np.isfinite(values))
