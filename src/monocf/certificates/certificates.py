"""`Explainer.certify`, and what it returns."""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

from monocf._core.proofs import NoProof
from monocf.arrays import Floats
from monocf.certificates import checker
from monocf.certificates.model_file import model_file
from monocf.certificates.proofs import Prover
from monocf.certificates.terms import terms_of
from monocf.deadline import time_limited
from monocf.decision.decision import Decision
from monocf.decision.intake import take_in
from monocf.errors import MonocfError
from monocf.features.schema import Schema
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
        write_file(path, self.text.encode())

    def _lines(self) -> list[Line]:
        return [{"id": self.id, "status": self.status, "certified": self.text is not None, "message": self.message}]


class Certificates(Results[Certificate]):
    """One `Certificate` for each input row, in input order."""

    def __init__(self, certificates: list[Certificate], model: bytes | None) -> None:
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
        """Write the file for `monocf verify --model`: the model's own, or else its graph. It holds no cases."""
        if self._model is None:
            raise MonocfError("The model is not read exactly, so it has no certificates, and no file to check them by.")
        write_file(path, self._model)


def certify(
    problem: Problem, rows: Any, max_changes: int | None, time_limit: float | None, overrides: Overrides
) -> Certificates:
    """As `Explainer.certify`."""
    certificates: list[Certificate] = []
    return Certificates(
        certificates, certify_each(problem, rows, max_changes, time_limit, overrides, certificates.append)
    )


def certify_each(
    problem: Problem,
    rows: Any,
    max_changes: int | None,
    time_limit: float | None,
    overrides: Overrides,
    deliver: Callable[[Certificate], None],
) -> bytes | None:
    """Deliver each row's certificate as it is made, and return the model's file.

    A graph depends on the table's dtypes and categories, so rows that are to share one file must come in one call.
    """
    table, (features, limits) = problem.table(rows), problem.limits_with(overrides)
    with time_limited(time_limit, len(table)):
        taken, cap = take_in(problem.decision, table, limits), count("max_changes", max_changes)
        decision, limits = taken.decision, taken.fitted(limits)
        file = None if decision.graph is None else model_file(decision)
        terms = file and terms_of(decision, features, limits, cap, file)
        explanations = problem.explain(table, 1, max_changes, time_limit=time_limit, features=overrides)
        messages, batch = [_nothing_to_certify(x, decision) for x in explanations], batch_of(explanations)
        rows = batch.rows[[message is None for message in messages]]
        prover, number = Prover(decision, file, rows, limits, cap, time_limit) if file and len(rows) else None, 0
        for explanation, message in zip(explanations, messages, strict=True):
            text = None
            if file and prover and message is None:
                try:
                    stated = _claim(explanation, decision.schema, rows[number]) | {"terms": terms}
                    # The model itself gave the verdicts on the row and the answer. The checker may find them too close.
                    checker.Claim(json.loads(json.dumps(stated | {"proof": []})), file.model)
                    cost = min((best.cost for best in explanation.counterfactuals), default=math.inf)
                    text = _text(stated | prover.fields(number, cost))
                except (checker.Rejected, NoProof) as reason:
                    message = f"It cannot be certified, because {reason}."
                number += 1
            deliver(Certificate(explanation.id, explanation.status, text, message))
    return file.data if file else None


def _nothing_to_certify(explanation: Explanation, decision: Decision) -> str | None:
    if explanation.status == "already":
        return "It is accepted already."
    if decision.graph is None and explanation.status != "unreadable":
        reason = f"A certificate needs a model that is read exactly, and here {decision.why_inexact}."
        if explanation.proved:
            return f"It was proved by trying points, and a checker cannot ask the model about them. {reason}"
        return reason
    if not explanation.proved:
        return explanation.message or "Its answer is not proved to be the cheapest."
    return None


def _claim(explanation: Explanation, schema: Schema, point: Floats) -> dict[str, Any]:
    row = {column.name: column.decode(value) for column, value in zip(schema.columns, point.tolist(), strict=True)}
    for name in (name for name, cell in row.items() if cell in (math.inf, -math.inf)):
        raise NoProof(f"{name} is infinite")
    stated = {"format": checker.FORMATS[-1], "id": str(explanation.id), "row": row}
    for best in explanation.counterfactuals:
        stated["answer"] = {"changes": best.changes, "cost": best.cost}
    return stated


def _text(fields: dict[str, Any]) -> str:
    """A line for each field, so that a person can read the claim without the proof."""
    lines = (f"{json.dumps(name)}: {json.dumps(value, separators=(',', ':'))}" for name, value in fields.items())
    text = "{\n" + ",\n".join(lines) + "\n}\n"
    if len(text) > checker.MAX_BYTES:
        raise NoProof("its proof would be too long for a certificate. Allow fewer changes")
    return text


def write_file(path: str | PathLike[str], data: bytes) -> None:
    with atomic_path(Path(path)) as temporary:
        temporary.write_bytes(data)
