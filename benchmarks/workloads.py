"""The five benchmark workloads. Nothing here imports monocf, so that no tool has a say in its own test.

A  HELOC, a monotone model of 100 trees of depth 4, twelve changeable features, at most 3 changes
B  A with 500 trees of depth 6
C  20,000 synthetic rows of 50 features, all changeable, 300 trees of depth 6
D  A trained without constraints, features moving either way
E  A with no cap on changes
"""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from xgboost import XGBClassifier

NAMES = "ABCDE"
DEFAULT_DATA = Path("../shared/data")
CUTOFF = 0.6

# Constrained in the model, but history that an applicant cannot act on.
FIXED = {
    "ExternalRiskEstimate",
    "MSinceOldestTradeOpen",
    "MaxDelq2PublicRecLast12M",
    "MaxDelqEver",
    "NumTrades60Ever2DerogPubRec",
    "NumTrades90Ever2DerogPubRec",
}
_SOURCES = {
    "heloc.csv": "It is heloc_dataset_v1.csv of FICO's Explainable Machine Learning Challenge (2018), from "
    "https://community.fico.com/s/explainable-machine-learning-challenge.",
    "heloc_monotone.json": "It maps each HELOC column to 1 (more is better), -1 (less is better) or 0 (free), after "
    "the data dictionary of FICO's Explainable Machine Learning Challenge (2018), from "
    "https://community.fico.com/s/explainable-machine-learning-challenge.",
}


class MissingDataError(FileNotFoundError):
    """A workload's table is not in the data folder."""


@dataclass(frozen=True)
class Workload:
    name: str
    model: XGBClassifier
    cases: pd.DataFrame
    features: dict[str, str]
    cutoff: float
    max_changes: int | None
    rejected: pd.DataFrame


def load(name: str, data_dir: str | Path = DEFAULT_DATA) -> Workload:
    """Train the model of workload "A" to "E". Every column holds whole numbers, and class 1 is the desired one."""
    if name not in set(NAMES):
        raise ValueError(f"There is no workload {name!r}; choose one of {', '.join(NAMES)}.")
    cases, label, signs = _wide() if name == "C" else heloc(Path(data_dir))
    trees, depth = {"B": (500, 6), "C": (300, 6)}.get(name, (100, 4))
    model = XGBClassifier(
        n_estimators=trees,
        max_depth=depth,
        learning_rate=0.1,
        random_state=0,
        n_jobs=1,
        monotone_constraints=None if name == "D" else tuple(signs[column] for column in cases),
    ).fit(cases, label)
    features = {
        column: "any" if name == "D" else "up" if signs[column] > 0 else "down"
        for column in cases
        if signs[column] and column not in FIXED
    }
    rejected = cases[model.predict_proba(cases)[:, 1].astype(np.float64) < CUTOFF]
    return Workload(
        name=name,
        model=model,
        cases=cases,
        features=features,
        cutoff=CUTOFF,
        max_changes=None if name == "E" else 3,
        rejected=rejected if name == "A" else rejected.head(2000),
    )


def heloc(data_dir: Path) -> tuple[pd.DataFrame, np.ndarray, dict[str, int]]:
    for file, source in _SOURCES.items():
        if not (data_dir / file).is_file():
            raise MissingDataError(f"{data_dir / file} is missing. {source} Name its folder with --data.")
    table = pd.read_csv(data_dir / "heloc.csv")
    table = table[table["ExternalRiskEstimate"] != -9].reset_index(drop=True)
    label = (table.pop("RiskPerformance") == "Good").to_numpy(dtype=int)
    # Negative values are codes for "no record". They are filled in because several rivals refuse missing values.
    amounts = table.where(table >= 0)
    cases = amounts.fillna(amounts.median().round()).astype("int64")
    return cases, label, json.loads((data_dir / "heloc_monotone.json").read_text(encoding="utf-8"))


def _wide() -> tuple[pd.DataFrame, np.ndarray, dict[str, int]]:
    rng = np.random.default_rng(0)
    values = rng.normal(0, 100, (20_000, 50)).round().astype("int64")
    score = values @ rng.uniform(0, 1, 50)
    label = (score + rng.normal(0, score.std() / 2, len(score)) > 0).astype(int)
    cases = pd.DataFrame(values, columns=[f"x{i}" for i in range(50)])
    return cases, label, dict.fromkeys(cases, 1)
