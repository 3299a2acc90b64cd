"""A decision, and what a person may change to turn it. This is all that an `Explainer` holds."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from monocf.advice.batch import explain_rows
from monocf.advice.lasting import Lasting
from monocf.advice.methods import method_for
from monocf.deadline import time_limited
from monocf.decision.decision import Decision
from monocf.errors import DataError, SettingError, suggest, warn
from monocf.features.feature import Feature, FeatureLike, overridden, read_features
from monocf.features.limits import Limit, resolve_limits
from monocf.frames.table import Records, Table, rows_of
from monocf.problem.cautions import misspelt_id
from monocf.problem.consistency import Consistency, Implied
from monocf.problem.report import FitReport
from monocf.problem.settings import Settings, count, make_request
from monocf.results.explanations import ERROR, Explanations
from monocf.search.base import EFFORT, Method
from monocf.wording.vocabulary import display_names

Overrides = Mapping[str, FeatureLike] | None


@dataclass(frozen=True, eq=False)
class Problem:
    decision: Decision
    settings: Settings
    array_columns: tuple[str, ...] = ()  # the names of the case base's columns, where it was a NumPy array
    report: FitReport | None = None
    implied: tuple[Implied, ...] = ()  # ties between columns that show only in the user's whole table
    effort: int | None = EFFORT  # the most points to try for one row, where a model has no graph
    saved_hash: str | None = None  # of the models, where it came from a file: letters carry it, so it must not change
    lasting: Lasting | None = None  # what calibration found. `decision` already makes its demand
    limits: tuple[Limit, ...] = field(init=False)  # of the mutable features, in column order

    def __post_init__(self) -> None:
        for name in (name for group in self.settings.reason_groups.values() for name in group):
            self.decision.schema.column_named(name)
        schema = self.decision.schema
        reasons = [*schema.requirements, *self.settings.reason_groups]
        reasons += [name for name, at in schema.index.items() if at not in schema.group_of]
        for name in (name for name in self.settings.reason_codes if name not in reasons):
            raise SettingError(
                f"reason_codes names {name!r}, which is not a column that the decision reads, a reason group or a "
                f"requirement. {suggest(name, reasons)}"
            )
        object.__setattr__(self, "limits", self._resolve(self.settings.features))

    @cached_property
    def consistency(self) -> Consistency:
        return Consistency(self.decision.schema, self.decision.cases, self.implied)

    def faults(self) -> list[str]:
        """Where the settings contradict the case base. A new explainer refuses these, and a saved one warns of them."""
        # What follows from a column must follow its slip, as it must a change.
        slipping = {name: replace(self.settings.feature(name), change="any") for name in self.settings.slips}
        return [
            *self.consistency.wrong_formulas(),
            *self.consistency.undeclared({**self.settings.features, **slipping}),
        ]

    def explain(
        self,
        rows: Any,
        k: int | None,
        max_changes: int | None,
        method: str | Method = "exact",
        threads: int | None = None,
        time_limit: float | None = 10,
        *,
        distinct: bool = True,
        features: Overrides = None,
    ) -> Explanations:
        """As `Explainer.explain`."""
        merged, limits = self.limits_with(features)
        request = make_request(limits, k, max_changes, distinct, time_limit, threads, self.effort)
        decision, table, id = self.decision, self.table(rows), self.settings.id
        with time_limited(time_limit, len(table)):
            batch = explain_rows(decision, table, id, merged, method_for(method), request)
        for caution in misspelt_id(id, table, decision.schema):
            warn(caution)
        if len(failed := np.flatnonzero(batch.status == ERROR)):
            message = (
                f"{len(failed):,} of {len(batch.status):,} rows have the status 'error'. {batch.messages[failed[0]]}"
            )
            warn(message)
        return Explanations(batch)

    def with_effort(self, effort: Any) -> "Problem":
        """For one call, all of whose searches may try so many points a row."""
        if (effort := count("effort", effort)) == self.effort:
            return self
        problem = copy.copy(self)
        object.__setattr__(problem, "effort", effort)
        return problem

    def limits_with(self, overrides: Overrides) -> tuple[Mapping[str, Feature], tuple[Limit, ...]]:
        """The features and their limits for one call, whose own `features` argument is `overrides`."""
        if not overrides:
            return self.settings.features, self.limits
        schema, merged = self.decision.schema, dict(self.settings.features)
        for name, override in read_features(overrides, merged).items():
            if name not in schema.index and name not in merged:
                raise SettingError(f"features names {name!r}, which is not a feature. {suggest(name, schema.index)}")
            merged[name] = overridden(name, merged.get(name), override)
        limits, standing = self._resolve(merged), self.settings.features
        checked = [x.column.name for x in self.limits]
        if any(x.independent and not merged[name].independent for name, x in standing.items()):
            checked = []
        for fault in self.consistency.undeclared(merged, checked):
            raise SettingError(fault)
        return merged, limits

    def table(self, rows: Any) -> Table | Records:
        has_all = isinstance(rows, np.ndarray) and rows.shape[-1:] == (len(self.array_columns),)
        return rows_of(rows, self.array_columns if has_all else self.decision.schema.inputs)

    def table_of_one(self, row: Any) -> Table | Records:
        if isinstance(row, pd.Series):
            return Records([dict(zip(row.index, row.array, strict=True))], None if row.name is None else [row.name])
        if isinstance(row, Mapping):
            return Records([row])
        table = self.table(row[None] if isinstance(row, np.ndarray) and row.ndim == 1 else row)
        if len(table) != 1:
            raise DataError(f"Got {len(table):,} rows. Expected one: use explain for a table.")
        return table

    def _resolve(self, features: Mapping[str, Feature]) -> tuple[Limit, ...]:
        schema = self.decision.schema
        for name in (name for name, feature in features.items() if feature.names and name in schema.index):
            display_names(schema.column_named(name), features[name])
        return resolve_limits(schema, features, self.decision.cases)
