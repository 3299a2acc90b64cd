"""`Explainer.certify`, and what it returns."""

import json
import math
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

from monocf.caching import kept
from monocf.certificates import checker
from monocf.certificates.prover import prove
from monocf.certificates.terms import cannot, check_covered, model_file, terms_of
from monocf.deadline import time_limited
from monocf.decision.decision import Decision
from monocf.decision.intake import take_in
from monocf.errors import MonocfError
from monocf.frames.table import Records, Table
from monocf.problem.problem import Overrides, Problem
from monocf.problem.settings import count
from monocf.results.display import Line, Tabular
from monocf.results.explanations import Explanation, Status, batch_of
from monocf.results.sequence import Results
from monocf.tables.atomic import atomic_path


@dataclass(frozen=True)
class Certificate(Tabular):
    """The proof for one row.

    Attributes:
        id: The id column's value, else the pandas index, else the position.
        status: The row's status from `explain`. Only "found" and "impossible" have something to prove.
        text: The certificate as JSON, or None where there is none.
        message: Why there is none.
    """

    id: Any
    status: Status
    text: str | None = field(default=None, repr=False)
    message: str | None = None

    def save(self, path: str | PathLike[str]) -> None:
        """Write the file that `monocf verify` checks. It holds this row's cells, and no other row's."""
        if self.text is None:
            raise MonocfError(f"Row {self.id!r} has no certificate. {self.message}")
        _write(path, self.text.encode())

    def _lines(self) -> list[Line]:
        return [{"id": self.id, "status": self.status, "certified": self.text is not None, "message": self.message}]


class Certificates(Results[Certificate]):
    """One `Certificate` for each input row, in input order."""

    def __init__(self, certificates: list[Certificate], model: bytes) -> None:
        self._certificates, self._model = certificates, model

    def _count(self) -> int:
        return len(self._certificates)

    def _item(self, position: int) -> Certificate:
        return self._certificates[position]

    def _summary(self) -> str:
        return f"Certificates for {sum(x.text is not None for x in self):,} of {len(self):,} rows"

    def __repr__(self) -> str:
        return f"<{self._summary()}>"

    def save_model(self, path: str | PathLike[str]) -> None:
        """Write the model's own file, for `monocf verify --model`. Unlike a .mcf file, it holds no cases."""
        _write(path, self._model)


def certify(
    problem: Problem, rows: Any, max_changes: int | None, time_limit: float | None, overrides: Overrides
) -> Certificates:
    """As `Explainer.certify`."""
    table = problem.table(rows)
    with time_limited(time_limit, len(table)):
        return _certify(problem, table, max_changes, time_limit, overrides)


def _certify(
    problem: Problem, table: Table | Records, max_changes: int | None, time_limit: float | None, overrides: Overrides
) -> Certificates:
    features, limits = problem.limits_with(overrides)
    check_covered(problem.settings, features)
    dump, reading, stops_early = model_file(problem.decision)
    try:
        model = _checkers_model(problem.decision)
    except checker.Rejected as reason:
        cannot(f"the checker refuses its model: {reason}")
    explanations = problem.explain(table, 1, max_changes, time_limit=time_limit, features=overrides)
    decision, batch = take_in(problem.decision, table, limits).decision, batch_of(explanations)
    rounds = model.best_rounds if stops_early else None
    terms = terms_of(decision, features, limits, count("max_changes", max_changes), reading, rounds)
    certificates = []
    for explanation, point in zip(explanations, batch.rows.tolist(), strict=True):
        text, message = None, explanation.message
        if explanation.status == "already":
            message = "It is accepted already."
        elif not explanation.proved:
            message = message or "Its answer is not proved to be the cheapest."
        else:
            row = {column.name: column.decode(value) for column, value in zip(batch.schema.columns, point, strict=True)}
            try:
                with time_limited(time_limit):
                    text, message = _certificate(explanation, row, terms, model), None
            except checker.Rejected as reason:
                message = f"It cannot be certified, because {reason}."
        certificates.append(Certificate(explanation.id, explanation.status, text, message))
    return Certificates(certificates, dump)


def _certificate(explanation: Explanation, row: dict[str, Any], terms: Any, model: checker.Model) -> str:
    for name in (name for name, cell in row.items() if cell in (math.inf, -math.inf)):
        raise checker.Rejected(f"{name} is infinite")
    stated = {"format": checker.FORMAT, "id": str(explanation.id), "row": row}
    for best in explanation.counterfactuals:
        stated["answer"] = {"changes": best.changes, "cost": best.cost}
    stated = json.loads(json.dumps(stated | {"terms": terms, "proof": []}))
    stated["proof"] = prove(checker.Claim(stated, model))
    # A line for each field, so that a person can read the claim without the proof.
    lines = (f"{json.dumps(name)}: {json.dumps(value, separators=(',', ':'))}" for name, value in stated.items())
    return "{\n" + ",\n".join(lines) + "\n}\n"


def _write(path: str | PathLike[str], data: bytes) -> None:
    with atomic_path(Path(path)) as temporary:
        temporary.write_bytes(data)


@kept
def _checkers_model(decision: Decision) -> checker.Model:
    return checker.Model(model_file(decision)[0])
