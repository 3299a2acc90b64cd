"""What every tool is asked, in a form that both environments can read."""

import json
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import pandas as pd


def timed(work: Callable[..., Any], *arguments: Any) -> tuple[Any, dict[str, float]]:
    wall, cpu = time.perf_counter(), time.process_time()
    result = work(*arguments)
    return result, {"wall": time.perf_counter() - wall, "cpu": time.process_time() - cpu}


class Reply(NamedTuple):
    """A tool's claim about one row. The harness checks the points and keeps the cheapest valid one."""

    claim: Literal["optimal", "impossible", "unproved", "timeout"]
    points: list[list[float]]


@dataclass(frozen=True)
class Problem:
    model: Any  # of XGBoost or LightGBM. A rival gets the latter as a `Booster`
    cases: pd.DataFrame
    features: dict[str, str]
    cutoff: float
    max_changes: int | None
    limit: float

    @cached_property
    def columns(self) -> list[str]:
        return list(self.cases.columns)

    @cached_property
    def low(self) -> np.ndarray:
        return self.cases.min().to_numpy(dtype=float)

    @cached_property
    def high(self) -> np.ndarray:
        return self.cases.max().to_numpy(dtype=float)

    @cached_property
    def scale(self) -> np.ndarray:
        return np.where(self.high > self.low, self.high - self.low, 1.0)

    def box(self, row: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The lowest and highest value that each column may take. The row is one of the cases, so it lies inside."""
        change = np.array([self.features.get(column, "never") for column in self.columns])
        may_fall, may_rise = np.isin(change, ["down", "any"]), np.isin(change, ["up", "any"])
        return np.where(may_fall, self.low, row), np.where(may_rise, self.high, row)

    def cheapest(self, row: np.ndarray, points: list[list[float]]) -> float | None:
        """The cost of the cheapest point that the model accepts and the limits allow, if any."""
        if not points:
            return None
        values, (low, high) = np.array(points, dtype=float), self.box(row)
        valid = ((low <= values) & (values <= high) & (values == values.round())).all(axis=1)
        if self.max_changes is not None:
            valid &= (values != row).sum(axis=1) <= self.max_changes
        frame = pd.DataFrame(values, columns=self.cases.columns)
        valid &= self.model.predict_proba(frame)[:, 1].astype(np.float64) >= self.cutoff
        costs = (np.abs(values - row) / self.scale).sum(axis=1)
        return float(costs[valid].min()) if valid.any() else None

    def save(self, folder: Path) -> None:
        if hasattr(self.model, "booster_"):
            self.model.booster_.save_model(folder / "model.txt")
        else:
            self.model.save_model(folder / "model.json")
        self.cases.to_csv(folder / "cases.csv", index=False)
        settings = {key: getattr(self, key) for key in ("features", "cutoff", "max_changes", "limit")}
        (folder / "settings.json").write_text(json.dumps(settings), encoding="utf-8")

    @classmethod
    def load(cls, folder: Path) -> Self:
        if (folder / "model.txt").exists():
            from lightgbm import Booster

            model = Booster(model_file=folder / "model.txt")
        else:
            from xgboost import XGBClassifier

            model = XGBClassifier(n_jobs=1)
            model.load_model(folder / "model.json")
        settings = json.loads((folder / "settings.json").read_text(encoding="utf-8"))
        return cls(model, pd.read_csv(folder / "cases.csv"), **settings)
