"""Many rows under one time limit."""

import logging
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import polars as pl

from monocf.arrays import Ints
from monocf.deadline import within_seconds
from monocf.decision.intake import unfamiliar_blanks
from monocf.explainer.core import Explainer, explainer_of, problem_of
from monocf.frames.table import Records
from monocf.ladder import by_grade
from monocf.persistence.archive import fingerprint, model_hash
from monocf.results.explanations import ALREADY, ERROR, UNREADABLE, Explanation, Explanations, batch_of, stated_ranges
from monocf.server import bounds
from monocf.server.bounds import Refusal
from monocf.server.files import id_column
from monocf.server.messages import ExplainReply, ExplainRequest, LadderReply, LadderRequest
from monocf.server.overrides import read_overrides

_log = logging.getLogger("monocf.server")
_NO_TIME = 1e-6


def time_left(deadline: float) -> float:
    return max(deadline - time.monotonic(), _NO_TIME)


def explain_request(explainer: Explainer, request: ExplainRequest, arrived: float) -> ExplainReply:
    if request.method == "gcf" and not 0 < (request.max_changes or 0) <= bounds.GCF_CHANGES:
        message = f"gcf borrows values from real cases, so max_changes may be at most {bounds.GCF_CHANGES} here."
        raise Refusal(422, message, "body", "max_changes")
    problem = problem_of(explainer)
    options = {name: getattr(request, name) for name in ("k", "max_changes", "method", "distinct", "effort")}
    options["features"] = read_overrides(problem, request.features)
    results: dict[int, Explanation] = {}
    blank_notes: set[str] = set()
    for positions, explanations in _rounds(explainer, request.rows, arrived + request.time_limit, options):
        results.update(zip(positions.tolist(), explanations, strict=True))
        batch = batch_of(explanations)
        blank_notes.update(unfamiliar_blanks(problem.decision, batch.rows[batch.status != UNREADABLE]).values())
    shown: list[Any] = [x if request.method == "exact" else _without_cases(x) for x in results.values()]
    if request.ranges:
        with within_seconds(time_left(arrived + request.time_limit)):
            shown = list(map(_with_ranges, shown, results.values()))
    return ExplainReply(shown, model_hash(problem), fingerprint(problem), sorted(blank_notes))


def ladder_request(explainer: Explainer, request: LadderRequest, arrived: float) -> LadderReply:
    problem = problem_of(explainer)
    options = {name: getattr(request, name) for name in ("k", "max_changes", "effort")}
    options["features"] = read_overrides(problem, request.features)
    rows: list[dict[str, Explanation]] = [{} for _ in request.rows]
    grades = by_grade(problem, request.grades)
    for done, (grade, own) in enumerate(grades.items()):
        deadline = time.monotonic() + time_left(arrived + request.time_limit) / (len(grades) - done)
        for positions, explanations in _rounds(explainer_of(own), request.rows, deadline, options):
            for position, explanation in zip(positions.tolist(), explanations, strict=True):
                rows[position][grade] = explanation
    return LadderReply(rows, fingerprint(problem))


def explain_table(
    explainer: Explainer, table: pl.DataFrame, arrived: float, first_row: int, ranges: bool, **options: Any
) -> pl.DataFrame:
    """The frame that `monocf explain` would write. Rows without ids are numbered from `first_row`."""
    has_ids = id_column(explainer, table) is not None
    frames: list[pl.DataFrame] = []
    for positions, explanations in _rounds(explainer, table, arrived + bounds.SEARCH_SECONDS, options):
        with within_seconds(time_left(arrived + bounds.SEARCH_SECONDS)):
            frame: pl.DataFrame = explanations.to_frame(ranges or None)
        row = pl.Series("row", positions).gather((frame["rank"].fill_null(1) == 1).cum_sum() - 1)
        frames = [earlier.filter(~pl.col("row").is_in(positions.tolist())) for earlier in frames]
        frames.append(frame.with_columns(row, id=frame["id"] if has_ids else row + first_row))
    return pl.concat(frames).sort("row", maintain_order=True).drop("row")


def _rounds(
    explainer: Explainer, rows: Sequence[Mapping[str, Any]] | pl.DataFrame, deadline: float, options: dict[str, Any]
) -> Iterator[tuple[Ints, Explanations]]:
    """Rows share the time equally. Those that run out go again, with what the quick ones left over."""
    positions, share = np.arange(len(rows)), 0.0
    while len(positions) or not share:
        if (new_share := time_left(deadline) / max(len(positions), 1)) <= 2 * share:
            return
        share, chosen = new_share, positions.tolist()
        some = rows[chosen] if isinstance(rows, pl.DataFrame) else chosen and Records([rows[x] for x in chosen], chosen)
        explanations = explainer.explain(some, time_limit=share, threads=1, **options)
        batch = batch_of(explanations)
        if (batch.status == ERROR).any():
            _log.error("A row has the status 'error': the model rejected an answer. This is a bug in monocf.")
        with within_seconds(time_left(deadline)):
            stated_ranges(batch)  # the sentences need them, and would otherwise take a time limit of their own
        yield positions, explanations
        positions = positions[~np.isin(batch.status, (ALREADY, UNREADABLE))][batch.found.timed_out]


def _with_ranges(shown: Explanation, found: Explanation) -> dict[str, Any]:
    reply = asdict(shown)
    for cells, answer in zip(reply["counterfactuals"], found.counterfactuals, strict=True):
        cells["ranges"] = answer.ranges
    return reply


def _without_cases(explanation: Explanation) -> Explanation:
    """MBC and GCF say which cases they followed, and that would let a caller piece those cases together."""
    answers = tuple(replace(answer, precedent=None) for answer in explanation.counterfactuals)
    nothing = "Nothing was found, but this method does not cover every allowed change. Try method 'exact'."
    message = nothing if explanation.status == "not_found" else explanation.message
    return replace(explanation, counterfactuals=answers, message=message)
