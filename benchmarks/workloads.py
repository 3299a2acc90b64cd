"""The benchmark workloads. Nothing here imports monocf, so that no tool has a say in its own test."""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import IsolationForest, RandomForestClassifier, StackingClassifier, VotingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBClassifier

TITLES = {
    "A": "HELOC, monotone, 100 trees of depth 4; at most 3 of 12 features",
    "B": "A with 500 trees of depth 6",
    "C": "Synthetic, monotone, 300 trees of depth 6; at most 3 of 50 features",
    "D": "A, not monotone; features move either way",
    "E": "A with no cap on changes",
    "F": "An optbinning scorecard on HELOC; at most 3 of 23 features, either way",
    "G": "E with a scaled logistic regression",
    "H": "D with a default explainable boosting machine",
    "I": "D with no cap",
    "J": "I with all 23 features",
    "K": "I with 300 trees of depth 6",
    "L": "C with no cap",
    "M": "D with a default XGBoost model",
    "N": "D with a default CatBoost model",
    "O": "D with LightGBM, 1,000 trees of 63 leaves",
    "P": "A, where an isolation forest must also find the answer plausible",
    "Q": "D with a default random forest",
    "R": "D, calibrated in 5 folds",
    "S": "D with a soft vote of its model, LightGBM and a logistic regression",
    "T": "D with a stack of the same three",
    "U": "R with no cap",
    "V": "S with no cap",
}
NAMES = "".join(TITLES)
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
    model: Any
    cases: pd.DataFrame
    features: dict[str, str]
    cutoff: float
    max_changes: int | None
    rejected: pd.DataFrame
    missing: tuple[int, ...] = ()
    also: tuple[Any, ...] = ()

    @property
    def rows(self) -> pd.DataFrame:
        """The rejected rows that are explained: fewer where each takes longer."""
        if self.name in "NOQRSTUV":
            return self.rejected.sample(30 if self.name in "UV" else 200, random_state=1)
        return self.rejected[: 200 if self.name in "IJKL" else 2000 if self.name in "BCDEHM" else None]


@cache
def load(name: str, data_dir: Path = DEFAULT_DATA) -> Workload:
    """Train a workload's model. Every column holds whole numbers, and class 1 is the desired one."""
    if name == "F":
        return _scorecard(data_dir)
    cases, label, signs = _wide() if name in "CL" else heloc(data_dir)
    either_way = name in "DHIJKMNOQRSTUV"
    # Some take minutes to train.
    cached = joblib.Memory("build/workloads" if name in "BCHKLMNOQRSTUV" else None, verbose=0).cache
    if name == "G":
        model = make_pipeline(StandardScaler(), LogisticRegression()).fit(cases, label)
    elif name in "HMNOQRSTUV":
        model = cached(_large_model)({"U": "R", "V": "S"}.get(name, name), cases, label)
    else:
        trees, depth = (500, 6) if name == "B" else (300, 6) if name in "CKL" else (100, 4)
        constraints = None if either_way else tuple(signs[column] for column in cases)
        model = cached(_boosted)(trees, depth, constraints, cases, label)
    features = {
        column: "any" if either_way else "up" if signs[column] > 0 else "down"
        for column in cases
        if name == "J" or (signs[column] and column not in FIXED)
    }
    accepted = model.predict_proba(cases)[:, 1].astype(np.float64) >= CUTOFF
    # As with `fit(plausible=0.95)`, 95% of the accepted cases count as plausible.
    also = (IsolationForest(contamination=0.05, random_state=0).fit(cases[accepted]),) if name == "P" else ()
    cap = None if name in "EGIJKLUV" else 3
    return Workload(name, model, cases, features, CUTOFF, cap, cases[~accepted], also=also)


def _boosted(trees: int, depth: int, constraints: Any, cases: pd.DataFrame, label: np.ndarray) -> XGBClassifier:
    options = {"learning_rate": 0.1, "random_state": 0, "n_jobs": 1, "monotone_constraints": constraints}
    return XGBClassifier(n_estimators=trees, max_depth=depth, **options).fit(cases, label)


def _large_model(name: str, cases: pd.DataFrame, label: np.ndarray) -> Any:
    from catboost import CatBoostClassifier
    from interpret.glassbox import ExplainableBoostingClassifier
    from lightgbm import LGBMClassifier

    common = {"random_state": 0, "n_jobs": 1}
    small = XGBClassifier(n_estimators=100, max_depth=4, learning_rate=0.1, **common)
    linear = make_pipeline(StandardScaler(), LogisticRegression())
    members = [("xgboost", small), ("lightgbm", LGBMClassifier(verbose=-1, **common)), ("linear", linear)]
    models = {
        "H": ExplainableBoostingClassifier(),
        "M": XGBClassifier(**common),
        "N": CatBoostClassifier(random_seed=0, verbose=0, allow_writing_files=False),
        "O": LGBMClassifier(n_estimators=1000, num_leaves=63, learning_rate=0.02, verbose=-1, **common),
        "Q": RandomForestClassifier(**common),
        "R": CalibratedClassifierCV(small, cv=5),
        "S": VotingClassifier(members, voting="soft"),
        "T": StackingClassifier(members, cv=3),
    }
    return models[name].fit(cases, label)


def _scorecard(data_dir: Path) -> Workload:
    from optbinning import BinningProcess, Scorecard

    (cases, label), codes = _heloc_as_published(data_dir), (-9, -8, -7)
    model = Scorecard(BinningProcess(list(cases), special_codes=list(codes)), LogisticRegression()).fit(cases, label)
    rejected = cases[model.predict_proba(cases)[:, 1] < 0.5]
    return Workload("F", model, cases, dict.fromkeys(cases, "any"), 0.5, 3, rejected, missing=codes)


def _heloc_as_published(data_dir: Path) -> tuple[pd.DataFrame, np.ndarray]:
    for file, source in _SOURCES.items():
        if not (data_dir / file).is_file():
            raise MissingDataError(f"{data_dir / file} is missing. {source} Name its folder with --data.")
    table = pd.read_csv(data_dir / "heloc.csv")
    return table, (table.pop("RiskPerformance") == "Good").to_numpy(dtype=int)


def heloc(data_dir: Path) -> tuple[pd.DataFrame, np.ndarray, dict[str, int]]:
    table, label = _heloc_as_published(data_dir)
    scored = (table["ExternalRiskEstimate"] != -9).to_numpy()
    table, label = table[scored].reset_index(drop=True), label[scored]
    # Negative values are codes for "no record". They are filled in because several rivals refuse missing values.
    amounts = table.where(table >= 0)
    cases = amounts.fillna(amounts.median().round()).astype("int64")
    return cases, label, json.loads((data_dir / "heloc_monotone.json").read_text(encoding="utf-8"))


def taiwan(data_dir: Path) -> tuple[pd.DataFrame, np.ndarray]:
    if not (path := data_dir / "taiwan_two_headers.csv").is_file():
        source = "It is I-Cheng Yeh's Default of Credit Card Clients, from the UCI repository, saved as CSV."
        raise MissingDataError(f"{path} is missing. {source} Name its folder with --data.")
    table = pd.read_csv(path, header=1).drop(columns="ID")
    return table, 1 - table.pop("default payment next month").to_numpy()


def _wide() -> tuple[pd.DataFrame, np.ndarray, dict[str, int]]:
    rng = np.random.default_rng(0)
    values = rng.normal(0, 100, (20_000, 50)).round().astype("int64")
    score = values @ rng.uniform(0, 1, 50)
    label = (score + rng.normal(0, score.std() / 2, len(score)) > 0).astype(int)
    cases = pd.DataFrame(values, columns=[f"x{i}" for i in range(50)])
    return cases, label, dict.fromkeys(cases, 1)
