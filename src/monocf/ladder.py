"""The cheapest way to each better grade or price: one search for each of several thresholds."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import narwhals as nw
import numpy as np

from monocf.caching import kept_recently
from monocf.deadline import time_limited
from monocf.decision.decision import Decision
from monocf.decision.threshold import Threshold
from monocf.errors import SettingError, about
from monocf.problem.problem import Overrides, Problem
from monocf.results.display import Line, Tabular, under
from monocf.results.explanations import Explanation, Explanations
from monocf.results.sequence import Results, rows_summary

MAX_GRADES = 50


@dataclass(frozen=True)
class Grades(Tabular):
    """One row's way to each grade. `grades["A"]` gives the same as `by_grade["A"]`.

    Attributes:
        id: As in `Explanation`.
        by_grade: What `explain` gives with `k=1` under each grade's threshold, in the order of the grades.
    """

    id: Any
    by_grade: dict[str, Explanation]

    def __getitem__(self, grade: str) -> Explanation:
        return self.by_grade[grade]

    def __str__(self) -> str:
        return "\n".join(f"{grade}, {explanation}" for grade, explanation in self.by_grade.items())

    def _lines(self) -> list[Line]:
        graded = (under({"grade": grade}, each._lines()) for grade, each in self.by_grade.items())
        return under({"id": self.id}, [{x: line[x] for x in line if x != "id"} for lines in graded for line in lines])


class Ladder(Results[Grades]):
    """One `Grades` for each input row, in input order."""

    def __init__(self, by_grade: Mapping[str, Explanations]) -> None:
        self._by_grade = dict(by_grade)

    def to_frame(self) -> Any:
        """`grade`, then the columns of `explain(k=1)`, by row and then by grade, in the input's library."""
        rows, frames = self._positions, []
        part = slice(rows.start, rows.stop if rows.stop >= 0 else None, rows.step) if rows else slice(0)
        for grade, explanations in self._by_grade.items():
            frame = nw.from_native(explanations[part].to_frame(), eager_only=True)
            frames.append(frame.with_columns(grade=nw.lit(grade, nw.String)).select("grade", *frame.columns))
        order = np.arange(len(frames) * len(rows)).reshape(len(frames), len(rows)).T.ravel()
        return nw.maybe_reset_index(nw.concat(frames)[order]).to_native()

    def _count(self) -> int:
        return len(next(iter(self._by_grade.values())))

    def _item(self, position: int, /) -> Grades:
        by_grade = {grade: explanations[position] for grade, explanations in self._by_grade.items()}
        return Grades(next(iter(by_grade.values())).id, by_grade)

    def _summary(self) -> str:
        return rows_summary(len(self), f"grades {', '.join(self._by_grade)}")


def ladder(
    problem: Problem,
    rows: Any,
    grades: Mapping[str, float | str],
    max_changes: int | None,
    threads: int | None,
    time_limit: float | None,
    overrides: Overrides,
) -> Ladder:
    problems, table = by_grade(problem, grades), problem.table(rows)
    with time_limited(time_limit, len(table) * len(problems)):
        return Ladder(
            {
                grade: own.explain(table, 1, max_changes, "exact", threads, time_limit, features=overrides)
                for grade, own in problems.items()
            }
        )


def by_grade(problem: Problem, grades: Mapping[str, float | str]) -> dict[str, Problem]:
    """The problem under each grade's threshold. Requirements, the margin and all else stay."""
    if not isinstance(grades, Mapping) or not 0 < len(grades) <= MAX_GRADES:
        raise SettingError(
            f"grades is {str(grades)[:200]}. Expected 1 to {MAX_GRADES} names, each with its threshold, such as "
            "{'B': 0.92, 'A': 0.96}."
        )
    decision, problems = problem.decision, {}
    end = "cutoff" if not decision.by_score else "at_least" if decision.sign > 0 else "at_most"
    for grade, threshold in grades.items():
        with about(f"Grade {grade!r}:"):
            if threshold is None:
                raise SettingError(f"its threshold is None. Expected a value for {end}.")
            settings = replace(problem.settings, **{end: threshold})  # type: ignore[arg-type]
            problems[str(grade)] = replace(problem, decision=_under(decision, settings.threshold), settings=settings)
    return problems


@kept_recently
def _under(decision: Decision, threshold: Threshold) -> Decision:
    """It shares the models, which are therefore not read again."""
    threshold.sources(decision.schema)  # raises for a formula that names no column of the decision
    return replace(decision, threshold=threshold)
