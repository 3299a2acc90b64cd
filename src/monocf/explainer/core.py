"""`Explainer`: a model, its case base, and what may change."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
import pandas as pd

from monocf.errors import DataError, SettingError, checks_keywords, suggest, warn
from monocf.explainer.assembly import assemble
from monocf.explainer.batch import explain_rows
from monocf.explainer.cautions import cautions, misspelt_id, unfamiliar_gaps
from monocf.explainer.results import ERROR, UNREADABLE, Explanation, Explanations
from monocf.explainer.settings import Settings, make_request
from monocf.features.feature import Feature, FeatureLike, overridden, read_features
from monocf.features.frames import Records, Table, rows_of
from monocf.features.limits import Limit, resolve_limits
from monocf.methods import method_for
from monocf.methods.base import Method
from monocf.methods.problem import Problem

if TYPE_CHECKING:
    from monocf.analysis.audit import Audit
    from monocf.analysis.diagnosis import Diagnoses
    from monocf.analysis.monotonicity import Monotonicity
    from monocf.analysis.reasons import Reasons
    from monocf.explainer.report import FitReport
    from monocf.methods.cases import ExplanationCases

Overrides = Mapping[str, FeatureLike] | None


@checks_keywords
@dataclass(frozen=True, init=False, repr=False, eq=False)
class Explainer:
    """Finds the cheapest changes that get a rejected row the desired outcome. Immutable, thread-safe and picklable.

    Args:
        model: A fitted classifier, or the path of one saved in its library's own format.
        cases: The case base, usually the training rows. It sets ranges and categories.
        features: What may change: for each column "up", "down", "any", "never" or a `Feature`.
        desired: The label of the desired outcome.
        cutoff: The lowest P(desired) that is accepted. Without one, the model's own `predict` decides.
        id: The column that names the rows.
        columns: The names of the columns, where `cases` is a NumPy array.
        derived: Columns that follow from others, such as `{"ratio": "debt / income"}`.
        rules: Conditions that an answer may not newly break, such as `["debt <= income"]`.
        one_hot: Groups of 0/1 columns that are one category each.
        margin: How far above the cutoff an answer must land.
        also: More models, which must all accept an answer too.
        reason_groups: Columns that count as one principal reason, under a label.
    """

    _problem: Problem
    _settings: Settings
    _limits: tuple[Limit, ...]
    _array_columns: tuple[str, ...]
    report: "FitReport | None"  # what `monocf.fit` found out, where it trained the model

    def __init__(
        self,
        model: Any,
        cases: Any,
        features: Overrides = None,
        *,
        desired: Any = 1,
        cutoff: float | None = None,
        id: str | None = None,
        columns: Sequence[str] | None = None,
        derived: Mapping[str, str] | None = None,
        rules: Sequence[str] | None = None,
        one_hot: Mapping[str, Sequence[str]] | None = None,
        margin: float = 0.0,
        also: Sequence[Any] | None = None,
        reason_groups: Mapping[str, Sequence[str]] | None = None,
    ) -> None:
        if also is not None and not isinstance(also, list | tuple):
            raise SettingError(f"also is a {type(also).__name__}. Expected a list of models.")
        settings = Settings(
            features or {}, desired, cutoff, id, derived or {}, rules or (), one_hot or {}, margin, reason_groups or {}
        )
        problem = assemble([model, *(also or ())], cases, columns, settings)
        self._set(problem, settings, tuple(map(str, () if columns is None else columns)), None)
        for caution in cautions(problem, settings, self._limits):
            warn(caution)

    @classmethod
    def _restore(
        cls, problem: Problem, settings: Settings, array_columns: tuple[str, ...], report: "FitReport | None"
    ) -> Self:
        explainer = cls.__new__(cls)
        explainer._set(problem, settings, array_columns, report)
        return explainer

    def _set(self, problem: Problem, settings: Settings, array_columns: tuple[str, ...], report: Any) -> None:
        for name in (name for group in settings.reason_groups.values() for name in group):
            problem.schema.column_named(name)
        limits = resolve_limits(problem.schema, settings.features)
        vars(self).update(
            _problem=problem, _settings=settings, _limits=limits, _array_columns=array_columns, report=report
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return self._restore, (self._problem, self._settings, self._array_columns, self.report)

    def __repr__(self) -> str:
        names = ", ".join(limit.column.name for limit in self._limits) or "nothing"
        shown = f"<Explainer of {type(self.model).__name__}: {self._rule}; may change: {names}>"
        return shown if self.report is None else f"{shown}\n{self.report}"

    @property
    def model(self) -> Any:
        """The model object. One from `fit` has `predict_proba` and `predict` for raw tables."""
        return self._problem.model.native

    @property
    def features(self) -> Mapping[str, Feature]:
        return MappingProxyType(self._settings.features)

    @property
    def desired(self) -> Any:
        return self._settings.desired

    @property
    def cutoff(self) -> float | None:
        return self._settings.cutoff

    def explain(
        self,
        rows: Any,
        k: int | None = 5,
        max_changes: int | None = 3,
        method: str | Method = "exact",
        threads: int | None = None,
        time_limit: float | None = 10,
        *,
        distinct: bool = True,
        features: Overrides = None,
    ) -> Explanations:
        """Explain each row of a table.

        Args:
            rows: A pandas, polars or pyarrow table, a NumPy array, or a list of mappings.
            k: How many answers a row gets at most. None gives all.
            max_changes: How many features an answer may change. None lifts the cap.
            method: "exact", "mbc" or "gcf", or an `MBC` or `GCF` with options.
            threads: By default, one for each core.
            time_limit: Seconds for one row, or None.
            distinct: Give at most one answer for each set of changed features.
            features: Limits for this call only. An option that is left out keeps the explainer's value.
        """
        merged, limits = self._limits_with(features)
        request = make_request(limits, k, max_changes, distinct, time_limit, threads)
        problem, table, id = self._problem, self._table(rows), self._settings.id
        batch = explain_rows(problem, table, id, merged, method_for(method), request)
        gaps = unfamiliar_gaps(problem, batch.rows[batch.status != UNREADABLE])
        for caution in (*misspelt_id(id, table, problem.schema), *gaps):
            warn(caution)
        if len(failed := np.flatnonzero(batch.status == ERROR)):
            message = (
                f"{len(failed):,} of {len(batch.status):,} rows have the status 'error'. {batch.messages[failed[0]]}"
            )
            warn(message)
        return Explanations(batch)

    def explain_one(self, row: Any, *arguments: Any, **options: Any) -> Explanation:
        """Explain a mapping, a pandas Series or a table of one row. It takes the same options as `explain`."""
        table = self._table_of_one(row)
        return self.explain(table, *arguments, **options)[0]

    def diagnose(
        self, rows: Any, max_changes: int | None = 3, *, time_limit: float | None = 10, features: Overrides = None
    ) -> "Diagnoses":
        """For rows where nothing works: how near they can get, what blocks them, and which limit to loosen."""
        from monocf.analysis.diagnosis import diagnose

        return diagnose(self, rows, max_changes, time_limit, features)

    def reasons(
        self,
        rows: Any,
        k: int | None = 4,
        *,
        reference: Literal["all", "cutoff"] = "all",
        groups: Mapping[str, Sequence[str]] | None = None,
    ) -> "Reasons":
        """The principal reasons for each refusal: the factors that fall furthest below a reference group's.

        `reference` is all cases, or those just above the cutoff. `groups` replaces the explainer's `reason_groups`.
        """
        from monocf.analysis.reasons import principal_reasons

        return principal_reasons(self, rows, k, reference, groups)

    def audit(
        self,
        rows: Any,
        by: str | Sequence[str] | None = None,
        *,
        max_changes: int | None = 3,
        time_limit: float | None = 10,
        threads: int | None = None,
    ) -> "Audit":
        """Who has recourse and at what cost, overall and for each group of the `by` columns."""
        from monocf.analysis.audit import audit

        return audit(self, rows, by, max_changes, time_limit, threads)

    def monotonicity(self, time_limit: float | None = 10) -> "dict[str, Monotonicity]":
        """For each feature, the proved direction of P(desired), or two rows that show there is none.

        `time_limit` is seconds for one feature.
        """
        from monocf.analysis.monotonicity import monotonicity

        return monotonicity(self, time_limit)

    def explanation_cases(self, method: str | Method = "mbc", max_changes: int | None = 3) -> "ExplanationCases":
        """The pairs of cases that MBC and GCF work from: how many there are, and which features were dropped."""
        from monocf.methods.cases import explanation_cases

        return explanation_cases(self._problem, method_for(method), max_changes)

    def save(self, path: str | PathLike[str]) -> None:
        """Write a .mcf file. It holds the case base, so guard it like the training data."""
        from monocf.explainer.archive import save

        save(self, path)

    @property
    def _rule(self) -> str:
        if self.cutoff is None:
            return f"accepted when the model predicts {self.desired}"
        return f"accepted when P({self.desired}) >= {self.cutoff:g}"

    def _limits_with(self, overrides: Overrides) -> tuple[Mapping[str, Feature], tuple[Limit, ...]]:
        if not overrides:
            return self._settings.features, self._limits
        schema, merged = self._problem.schema, dict(self._settings.features)
        for name, override in read_features(overrides, merged).items():
            if name not in schema.index and name not in merged:
                raise SettingError(f"features names {name!r}, which is not a feature. {suggest(name, schema.index)}")
            merged[name] = overridden(name, merged.get(name), override)
        return merged, resolve_limits(schema, merged)

    def _table(self, rows: Any) -> Table | Records:
        has_all = isinstance(rows, np.ndarray) and rows.shape[-1:] == (len(self._array_columns),)
        return rows_of(rows, self._array_columns if has_all else self._problem.schema.inputs)

    def _table_of_one(self, row: Any) -> Table | Records:
        if isinstance(row, pd.Series):
            return Records([dict(zip(row.index, row.array, strict=True))], None if row.name is None else [row.name])
        if isinstance(row, Mapping):
            return Records([row])
        table = self._table(row[None] if isinstance(row, np.ndarray) and row.ndim == 1 else row)
        if len(table) != 1:
            raise DataError(f"Got {len(table):,} rows. Expected one: use explain for a table.")
        return table
