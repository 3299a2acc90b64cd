"""`audit`: who has recourse and at what cost, by group."""

import copy
import hashlib
import json
import math
import platform
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from datetime import UTC, datetime
from importlib import metadata
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from monocf import __version__
from monocf.advice.lasting import given_models
from monocf.advice.narrowing import narrowings
from monocf.arrays import Bools
from monocf.audit.groups import Grouping, divide
from monocf.audit.page import findings, render
from monocf.audit.statistics import (
    LEVEL,
    Figures,
    Outcome,
    adverse_impact,
    compare,
    halving_point,
    share,
    spread,
)
from monocf.deadline import current, time_limited
from monocf.decision.decision import Decision
from monocf.diagnosis.blockers import blockers
from monocf.errors import DataError, SettingError, suggest
from monocf.frames.table import Records, Table, cells_of, find, take
from monocf.monotonicity import monotonicity
from monocf.persistence.archive import fingerprint, model_hash
from monocf.portfolio.actions import Actions, common_actions
from monocf.problem.problem import Problem
from monocf.problem.settings import Settings, make_request
from monocf.reasons.reasons import sides
from monocf.reasons.shapley import shapley_of
from monocf.reasons.ways import easier_thresholds
from monocf.results.display import framed
from monocf.results.explanations import (
    ALREADY,
    ERROR,
    FOUND,
    IMPOSSIBLE,
    STATUSES,
    TIMEOUT,
    UNREADABLE,
    Batch,
    batch_of,
)
from monocf.search.base import Request
from monocf.tables import atomic_path, match_levels, match_names
from monocf.wording.vocabulary import naming

_LISTED = 20  # rows that are unreadable or unproved
_BARS = 12
_PROOF_SECONDS = 10  # the most for the direction of one feature
_LIBRARIES = ("numpy", "scipy", "xgboost", "scikit-learn", "lightgbm", "catboost")


class Audit:
    """A finished audit. Print it for the findings."""

    def __init__(self, figures: Figures) -> None:
        self._figures = figures

    def __repr__(self) -> str:
        return "\n".join(finding.text for finding in findings(self._figures))

    def _repr_html_(self) -> str:
        return framed(self.to_html(), "Recourse audit")

    def to_dict(self) -> dict[str, Any]:
        """Every figure of the report, in plain values."""
        return copy.deepcopy(self._figures)

    def to_html(self) -> str:
        """The report as one page, which needs no script and no network."""
        return render(self._figures)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the page to a .html file, or the figures to a .json file."""
        suffix = Path(path).suffix.lower()
        if suffix not in (".html", ".htm", ".json"):
            raise SettingError(f"Cannot tell the format of {str(path)!r} from its suffix. Expected .html or .json.")
        text = json.dumps(self._figures, indent=2, allow_nan=False) + "\n" if suffix == ".json" else self.to_html()
        with atomic_path(Path(path)) as temporary:
            temporary.write_text(text, encoding="utf-8", errors="replace")


def audit(
    problem: Problem,
    rows: Any,
    by: str | Sequence[str] | None,
    max_changes: int | None,
    time_limit: float | None,
    threads: int | None,
    reference: Any = None,
    actions: int = 5,
    files: Mapping[str, str] | None = None,
) -> Audit:
    """`files` names the "explainer" and the "rows", where they came from files."""
    request = make_request(problem.limits, 1, max_changes, True, time_limit, threads, problem.effort)
    table, decision = problem.table(rows), problem.decision
    if not len(table):
        raise DataError("The table has no rows. Expected the applicants to audit.")
    groupings = _groupings(table, by, problem.settings)
    references = _references(groupings, reference)
    if isinstance(actions, bool) or not isinstance(actions, Integral) or actions < 0:
        raise SettingError(f"actions is {actions!r}. Expected a whole number from 0 up.")
    with time_limited(time_limit, len(table)):
        batch = batch_of(problem.explain(table, 1, max_changes, "exact", threads, time_limit))
        tally, common = _Tally(decision, request, batch), None
        if actions and not (batch.status == ERROR).any():
            common = common_actions(problem, table, actions, max_changes, None, time_limit, threads)
        features = _features(problem)
    deciding = [decision.schema.columns[at].name for at in sorted(decision.deciding_columns)]
    return Audit(
        {
            "overall": tally.figures(np.ones(len(table), dtype=bool)),
            "by": [
                {
                    "column": grouping.column,
                    "banded": grouping.banded,
                    "model_reads_it": bool(match_names([grouping.column], deciding)),
                    "groups": [{"group": name, **tally.figures(rows)} for name, rows in grouping.groups],
                    "adverse_impact": adverse_impact(
                        grouping, tally.outcomes["refused"], references.get(grouping.column)
                    ),
                }
                for grouping in groupings
            ],
            "actions": None if common is None else _actions(common),
            "tests": compare(groupings, tally.outcomes),
            "level": LEVEL,
            "high_cost_above": tally.high_cost_above,
            "cost_edges": tally.edges.tolist(),
            "exceptions": _exceptions(batch),
            "features": features,
            "model": _model(problem),
            "spec": json.loads(json.dumps(problem.settings.to_spec(), default=str)),
            "run": {**_run(request, batch, groupings, files), "reference": references, "actions": int(actions)},
        }
    )


def _groupings(table: Table | Records, by: Any, settings: Settings) -> list[Grouping]:
    names = [] if by is None else [by] if isinstance(by, str | int) else by
    if not isinstance(names, list | tuple) or not all(isinstance(name, str | int) for name in names):
        raise SettingError(
            f"by is a {type(by).__name__}. Expected the name of a column of the rows, or a list of names."
        )
    columns = find(table, list(dict.fromkeys(map(str, names))))
    return [divide(name, cells).named(settings.feature(name).names or {}) for name, cells in columns.items()]


def _references(groupings: Sequence[Grouping], reference: Any) -> dict[str, str]:
    """The reference group of each column for which one is chosen."""
    names = {grouping.column: [name for name, _ in grouping.groups] for grouping in groupings}
    if reference is not None and not isinstance(reference, Mapping):
        if len(names) != 1:
            raise SettingError(
                f"reference is {reference!r}, but by names {len(names)} columns. Expected one, or a reference group "
                "for each column, as in {'gender': 'male'} or --reference gender=male."
            )
        reference = dict.fromkeys(names, reference)
    chosen = {}
    for column, group in (reference or {}).items():
        if column not in names:
            raise SettingError(f"reference names the column {column!r}, which is not in by. {suggest(column, names)}")
        if not (at := match_levels([str(group)], names[column])[0]) >= 0:
            raise SettingError(f"{column} has no group {group!r} to be the reference. {suggest(group, names[column])}")
        chosen[column] = names[column][int(at)]
    return chosen


def _actions(actions: Actions) -> Figures:
    listed = [{name: value for name, value in vars(action).items() if name != "changes"} for action in actions]
    return {**{name: getattr(actions, name) for name in ("n", "refused", "turned", "upper_bound")}, "listed": listed}


class _Tally:
    """What happened to each row, and the figures of any set of rows."""

    def __init__(self, decision: Decision, request: Request, batch: Batch) -> None:
        self.attainable = batch.attainable
        self.status, self.proved, self.columns = batch.status, batch.proved, decision.schema.columns
        status, found, size = batch.status, batch.found, len(batch.status)
        self.cost = np.full(size, np.nan)
        self.cost[found.row] = [float(f"{cost:.12g}") for cost in found.cost.tolist()]  # so that ties stay ties
        costs = self.cost[found.row]
        self.high_cost_above = halving_point(costs)
        self.edges = _round_edges(float(costs.max())) if len(costs) else np.empty(0)

        self.asked = {limit.index: np.zeros(size, dtype=bool) for limit in request.limits}
        for at, rows in self.asked.items():
            rows[found.row] = (found.columns == at).any(axis=1)
        impossible = np.flatnonzero(status == IMPOSSIBLE)
        facts = blockers(decision, request, batch.rows[impossible]) if len(impossible) else []
        self.blocking = {at: np.zeros(size, dtype=bool) for at in sorted({at for x in facts for at in x or ()})}
        self.limited = np.zeros(size, dtype=bool)
        for row, columns in zip(impossible, facts, strict=True):
            self.limited[row] = not columns
            for at in columns or ():
                self.blocking[at][row] = True
        # Few facts rule out a yes whatever else changes, so the reasons say more about the other rows.
        self.first_reason = _first_reasons(decision, batch, status == IMPOSSIBLE)
        self.failed = dict(zip(decision.schema.requirements, batch.failed.T, strict=True))
        self.scores = batch.score_before

        readable, stopped = status != UNREADABLE, (status == TIMEOUT) | (status == ERROR)
        refused, has_answer = readable & (status != ALREADY), status == FOUND
        costly = self.cost > (self.high_cost_above or 0)
        # Only a row that ran out of time has both an answer and a message. A cheaper answer may exist.
        hurried = costly & np.isin(np.arange(size), list(batch.messages))
        self.outcomes = {
            "refused": Outcome(readable, refused, np.zeros(size, dtype=bool)),
            "recourse": Outcome(refused, has_answer, stopped),
            "high_cost": Outcome(has_answer | stopped, costly, stopped | hurried),
        }

    def figures(self, rows: Bools) -> Figures:
        totals = np.bincount(self.status[rows], minlength=len(STATUSES)).tolist()
        has_answer = rows & (self.status == FOUND)
        bars = np.histogram(self.cost[has_answer], self.edges)[0].tolist() if len(self.edges) else []
        return {
            "rows": sum(totals),
            "statuses": dict(zip(STATUSES, totals, strict=True)),
            "found_unproved": int((has_answer & ~self.proved).sum()),
            **{measure: outcome.share(rows) for measure, outcome in self.outcomes.items()},
            "cost": {**spread(self.cost[has_answer]), "histogram": bars},
            "failed": self._shares(self.failed, rows, sum(totals) - totals[UNREADABLE]),
            "score": None if self.scores is None else spread(self.scores[rows & ~np.isnan(self.scores)]),
            "asked": self._shares(self._named(self.asked), rows, totals[FOUND]),
            "first_reason": self._shares(self.first_reason, rows, totals[IMPOSSIBLE]),
            "blocking": self._shares(self._named(self.blocking), rows, totals[IMPOSSIBLE]),
            "held_back": share(int(((self.attainable == 1) & rows).sum()), totals[IMPOSSIBLE]),
            "never_accepted": share(int(((self.attainable == 0) & rows).sum()), totals[IMPOSSIBLE]),
            "blocked_by_limits": share(int((self.limited & rows).sum()), totals[IMPOSSIBLE]),
        }

    def _named(self, marks: Mapping[int, Bools]) -> dict[str, Bools]:
        return {self.columns[at].name: rows for at, rows in marks.items()}

    def _shares(self, marks: Mapping[str, Bools], rows: Bools, of: int) -> Figures:
        """Every group lists the features in the same order: the commonest overall first."""
        order = sorted(marks, key=lambda name: -marks[name].sum())
        return {name: share(int((marks[name] & rows).sum()), of) for name in order}


def _first_reasons(decision: Decision, batch: Batch, among: Bools) -> dict[str, Bools]:
    """The rows for which each requirement or column is the first principal reason."""
    names = [*decision.schema.requirements, *decision.schema.index]
    first, by_rule = np.full(len(among), -1), among & batch.failed.any(axis=1)
    if by_rule.any():
        first[by_rule] = batch.failed[by_rule].argmax(axis=1)
    if len(rows := batch.rows[(by_model := among & ~by_rule)]):
        scores = decision.score(rows)
        contributions = sides(decision, rows, scores)[:, None] * shapley_of(decision).values(rows)
        for row, way in easier_thresholds(decision, rows, scores, None):
            contributions[row, way.column] = -np.inf
        worst = len(decision.schema.requirements) + contributions.argmin(axis=1)
        first[by_model] = np.where(contributions.min(axis=1) < 0, worst, -1)
    reasons: dict[str, Bools] = {}
    for at in np.unique(first[first >= 0]).tolist():
        reasons[names[at]] = (first == at) | reasons.get(names[at], False)  # a rule may have its column's name
    return reasons


def _round_edges(top: float) -> Any:
    power = 10.0 ** math.floor(math.log10((top or 1) / _BARS))
    width = next(power * factor for factor in (1, 2, 5, 10) if power * factor * _BARS > top)
    edges = np.array([float(f"{width * at:.12g}") for at in range(_BARS + 2)])
    return edges[: max(int(np.searchsorted(edges, top)), 1) + 1]


def _exceptions(batch: Batch) -> Figures:
    """The rows without a proof, the gravest first."""
    rows = np.flatnonzero(~batch.proved)
    listed = rows[np.argsort(-batch.status[rows], kind="stable")]
    listed = np.array([row for row in listed.tolist() if row in batch.messages][:_LISTED], dtype=np.int64)
    return {
        "count": len(rows),
        "listed": [
            {"id": str(name), "status": STATUSES[batch.status[row]], "message": batch.messages[row]}
            for name, row in zip(cells_of(take(batch.ids, listed)), listed.tolist(), strict=True)
        ],
    }


def _features(problem: Problem) -> Figures:
    rates = {limit.column.name: limit.rate for limit in problem.limits}
    seconds = current().share(len(problem.decision.model.inputs), _PROOF_SECONDS)
    proofs, features = monotonicity(problem, seconds or _PROOF_SECONDS), {}  # 0 is no valid limit, and the call's holds
    for column in problem.decision.schema.columns:
        feature, proof = problem.settings.feature(column.name), proofs.get(column.name)
        declared, direction = (proof.declared, proof.direction) if proof else (None, None)
        known = declared is not None and direction != "unknown"
        features[column.name] = {
            **naming(column, feature)._asdict(),
            "kind": "number" if column.levels is None else "ordered" if column.ordered else "nominal",
            "change": "derived" if column.name in problem.settings.derived else feature.change,
            "cost_rate": rates.get(column.name),
            "declared": declared,
            "direction": direction,
            "holds": direction in (declared, "constant") if known else None,
        }
    return features


def _model(problem: Problem) -> Figures:
    decision, report = problem.decision, problem.report
    return {
        "type": type(decision.model.native).__name__ if report is None else "XGBoost, trained by monocf.fit",
        "hash": model_hash(problem),
        "fingerprint": fingerprint(problem),
        "rule": problem.decision.describe(),
        "threshold_reads": [decision.schema.columns[at].name for at in decision.threshold.sources(decision.schema)],
        "scores": {
            name: {"type": type(x.native).__name__, "reads": list(x.inputs)} for name, x in decision.scorers.items()
        },
        "narrowings": narrowings(decision),
        "companions": len(given_models(decision)) - len(decision.scorers) - 1,
        "lasting": None if problem.lasting is None else asdict(problem.lasting),
        "cases": len(decision.cases),
        "why_inexact": decision.why_inexact,
        "target": None if report is None else report.target,
        "left_out": None if report is None else dict(report.left_out),
        "auc": None if report is None else report.auc,
    }


def _run(request: Request, batch: Batch, groupings: Sequence[Grouping], files: Mapping[str, str] | None) -> Figures:
    # Of the values as they were read, so that a file and a data frame of the same rows agree.
    digest = hashlib.sha256(np.nan_to_num(batch.rows, nan=np.inf).astype("<f8").tobytes())
    for name, rows in (group for grouping in groupings for group in grouping.groups):
        digest.update(json.dumps(name).encode() + rows.tobytes())
    versions = {"monocf": __version__, "python": platform.python_version()}
    for library in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[library] = metadata.version(library)
    return {
        "date": datetime.now(UTC).date().isoformat(),
        "files": None if files is None else dict(files),
        "rows_hash": digest.hexdigest(),
        "max_changes": request.max_changes,
        "time_limit": None if request.time_limit == math.inf else request.time_limit,
        "effort": request.effort,
        "versions": versions,
    }
