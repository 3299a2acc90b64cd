"""The paper's three tables, their domain knowledge, and the figures that it reports for them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import polars as pl
from sklearn.datasets import load_wine

from monocf.errors import DataError
from monocf.explainer.core import Explainer
from monocf.explainer.training import fit
from monocf.features.feature import Feature
from monocf.tables import infer_types, read_table

# As (method, monotone, max_changes), in the order of the paper's columns.
VARIANTS = [
    (method, monotone, changes) for monotone in (False, True) for method in ("mbc", "gcf") for changes in (2, 3)
]


@dataclass(frozen=True)
class Dataset:
    name: str
    target: str
    desired: str
    directions: Mapping[str, Literal["up", "down"]]  # the changeable features, and which way is better
    published: Mapping[str, Sequence[float]]  # by measure and variant
    source: str | None = None  # where to get its file, if it needs one
    id: str | None = None
    levels: Mapping[str, Sequence[str]] = field(default_factory=dict)
    held: Sequence[str] = ()  # columns that follow from a changeable one, and that the paper keeps fixed all the same

    def read(self, folder: Path | None) -> pl.DataFrame | None:
        """None where the file is not there."""
        if self.source is None:
            return _wine()
        if folder is None or not (path := folder / f"{self.name}.csv").exists():
            return None
        needed = [self.target, *self.directions, *self.held, *filter(None, [self.id])]
        table = infer_types(read_table(path, names=needed), {self.target: "category"})
        if absent := [name for name in needed if name not in table.columns]:
            raise DataError(f"{str(path)!r} has no column {absent[0]!r}. Expected {self.source}.")
        return table.drop_nulls(self.target)

    def train(self, rows: pl.DataFrame, monotone: bool, seed: int) -> Explainer:
        """The same XGBoost either way. Without constraints, changeable features may also move either way."""
        features = {
            name: Feature(direction if monotone else "any", levels=self.levels.get(name))
            for name, direction in self.directions.items()
        }
        features |= dict.fromkeys(self.held, Feature("never", independent=True))
        return fit(rows, self.target, self.desired, features, id=self.id, params={"n_jobs": 1}, seed=seed, folds=0)

    def published_value(self, measure: str, variant: tuple[Any, ...]) -> float | None:
        return self.published[measure][VARIANTS.index(variant)] if variant in VARIANTS else None


def _wine() -> pl.DataFrame:
    wine = load_wine()
    table = pl.DataFrame(wine.data, schema=list(wine.feature_names), orient="row").drop("alcohol")
    return table.with_columns(cultivar=pl.Series(["cultivar 1" if label == 1 else "other" for label in wine.target]))


# `published` holds Tables 1 to 3 of Sarathi K, Mitra, Deepak P and Chakraborti (ICCBR workshops 2022, CC BY 4.0).
DATASETS = (
    Dataset(
        "loan",
        "Loan_Status",
        "Y",
        {"ApplicantIncome": "up", "CoapplicantIncome": "up", "LoanAmount": "down"},
        {
            "sim_query": (0.975, 0.954, 0.911, 0.888, 0.981, 0.979, 0.928, 0.891),
            "sim_data": (0.975, 0.978, 0.980, 0.989, 0.981, 0.992, 0.982, 0.995),
            "coverage": (0.215, 0.344, 0.086, 0.118, 0.252, 0.417, 0.117, 0.204),
        },
        source='the training file (614 rows) of the "Loan Prediction" practice problem at analyticsvidhya.com',
        id="Loan_ID",
    ),
    Dataset(
        "wine",
        "cultivar",
        "cultivar 1",
        {"flavanoids": "down", "color_intensity": "down", "malic_acid": "down", "hue": "up"},
        {
            "sim_query": (0.943, 0.950, 0.751, 0.653, 0.922, 0.961, 0.757, 0.646),
            "sim_data": (0.930, 0.949, 0.908, 0.965, 0.923, 0.954, 0.935, 0.965),
            "coverage": (0.718, 0.894, 0.076, 0.329, 0.718, 0.824, 0.059, 0.294),
        },
    ),
    Dataset(
        "attrition",
        "Attrition",
        "No",
        {"MonthlyIncome": "up", "PercentSalaryHike": "up", "JobSatisfaction": "up", "OverTime": "down"},
        {
            "sim_query": (0.951, 0.950, 0.876, 0.782, 0.963, 0.931, 0.895, 0.819),
            "sim_data": (0.982, 0.985, 0.989, 0.995, 0.984, 0.990, 0.993, 0.998),
            "coverage": (0.581, 0.880, 0.171, 0.051, 0.385, 0.602, 0.106, 0.031),
        },
        source="IBM's fictional table of 1,470 employees, from https://github.com/IBM/employee-attrition-aif360",
        id="EmployeeNumber",
        levels={"OverTime": ("No", "Yes")},
        held=["PerformanceRating"],
    ),
)
