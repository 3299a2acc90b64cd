"""Feature code of the kinds that public credit projects use, on a small table like that of Taiwan's card clients."""

from functools import cache

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.preprocessing import LabelEncoder, StandardScaler
from sklearn.utils.validation import check_is_fitted

from monocf import Feature

BILLS, PAID, LATE = ([f"{kind}{month}" for month in (1, 2, 3)] for kind in ("bill", "paid", "late"))
FEATURES = {
    "limit": Feature("up", step=2000),
    "bill1": Feature("down", step=1000),
    "paid1": Feature("any", step=500),
    "home": "any",
}


@cache
def clients(size=500):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"limit": random.integers(1, 7, size) * 2000, "age": random.integers(21, 70, size)})
    for bill, paid, late in zip(BILLS, PAID, LATE, strict=True):
        table[bill] = random.integers(0, 8, size) * 1000
        table[paid] = random.integers(0, 6, size) * 500.0
        table[late] = random.integers(-1, 4, size)
    table["income"] = np.where(random.random(size) < 0.1, np.nan, random.lognormal(8, 0.5, size).round(2))
    table["home"] = random.choice(["own", "rent", "parents"], size)
    table["term"] = random.choice([" 36 months", " 60 months"], size)
    risk = 1.5 * table.bill1 / table.limit - table.paid1 / 900 + table[LATE].mean(axis=1) + (table.home == "rent")
    return table, (risk + random.normal(0, 0.5, size) < 0.8).astype(int)


def numbers(X):
    return X.drop(columns=["home", "term"])


class Step(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        self.fitted_ = True
        return self


def averages_and_capped_ratios(X):
    X = numbers(X)
    bills = [name for name in X.columns if name.startswith("bill")]
    X["usual_delay"], X["worst_delay"] = X[LATE].mean(axis=1), X[LATE].max(axis=1)
    X["late_months"] = (X[LATE] > 0).sum(axis=1)
    X["use"] = (X.bill1 / X.limit.replace(0, np.nan)).fillna(0).clip(0, 3)
    X["repaid"] = (X[PAID].mean(axis=1) / X[bills].mean(axis=1).replace(0, np.nan)).fillna(0).clip(0, 5)
    return X


def capped_at_a_quantile_of_the_batch(X):
    repaid = (X[PAID].mean(axis=1) / X[BILLS].mean(axis=1).replace(0, np.nan)).fillna(0)
    return numbers(X).assign(repaid=repaid.clip(upper=repaid.quantile(0.99)))


def age_bands_as_text(X):
    X = X.copy()
    X["band"] = pd.cut(X.age, [0, 25, 45, 100], labels=["young", "middle", "old"]).astype(str)
    X["use"] = X[BILLS].mean(axis=1) / X.limit.replace(0, np.nan)
    X["trend"] = X.bill1 - X.bill3
    return X


def counted_row_by_row(X):
    X = numbers(X)
    X["late_months"] = X[LATE].apply(lambda row: sum(1 for months in row if months > 0), axis=1)
    X["late_share"] = X["late_months"] / 3.0
    X["owed"] = X[BILLS].sum(axis=1) - X[PAID].sum(axis=1)
    return X


def whole_frames_at_once(X):
    X = numbers(X)
    X["age"] = X.age.replace({21: 22, 69: 68})
    use = X[BILLS].div(X.limit.replace(0, np.nan), axis=0).clip(lower=-1, upper=5)
    X["usual_use"], X["top_use"] = use.mean(axis=1).fillna(0), use.max(axis=1).fillna(0)
    X["severe"] = (X[LATE] >= 3).any(axis=1).astype(int)
    billed = X[BILLS].sum(axis=1)
    X["repaid"] = np.where(billed.abs() > 1, X[PAID].sum(axis=1) / billed.replace(0, np.nan), 0.0)
    X["repaid"] = X.repaid.replace([np.inf, -np.inf], 0).fillna(0).clip(-2, 5)
    return X


def delays_floored(X):
    delays = X[LATE].clip(lower=0)
    trend = (X.bill1 - X.bill3) / X.limit.replace(0, np.nan)
    return X.assign(usual=delays.mean(axis=1), worst=delays.max(axis=1), trend=trend)


def behaviour_on_arrays(X):
    out, limit = pd.DataFrame(index=X.index), X.limit.replace(0, np.nan)
    use = pd.DataFrame({month: X[name] / limit for month, name in enumerate(BILLS)}, index=X.index)
    history = use[[2, 1, 0]].to_numpy()
    slope = np.nansum((history - np.nanmean(history, axis=1, keepdims=True)) * np.array([-1.0, 0, 1]), axis=1) / 2
    out["slope"] = slope / use.mean(axis=1).replace(0, np.nan)
    status = X[LATE].to_numpy()
    run, unbroken = np.zeros(len(X), dtype="int8"), np.ones(len(X), dtype=bool)
    for month in range(status.shape[1]):
        unbroken &= status[:, month] > 0
        run += unbroken.astype("int8")
    out["run"], out["changes"] = run, (np.diff(status, axis=1) != 0).sum(axis=1)
    out["swing"] = X[PAID].std(axis=1) / X[PAID].mean(axis=1).replace(0, np.nan)
    out["round_sums"] = ((X[PAID] % 1000 == 0) & (X[PAID] > 0)).sum(axis=1)
    out["cleared"] = X.paid1 / X.bill2.where(X.bill2 > 0)
    shares = np.stack([(status == months).sum(axis=1) for months in range(-1, 4)], axis=1) / 3
    out["entropy"] = -(shares * np.log(np.where(shares > 0, shares, 1.0))).sum(axis=1)
    paid, billed = (X[names].to_numpy(dtype=float) for names in (PAID, BILLS))
    paid, billed = (cells - cells.mean(axis=1, keepdims=True) for cells in (paid, billed))
    norm = np.sqrt((paid**2).sum(axis=1) * (billed**2).sum(axis=1))
    out["follows_bills"] = np.where(norm > 0, (paid * billed).sum(axis=1) / norm, np.nan)
    return out.replace([np.inf, -np.inf], np.nan)


def share_of_all_bills(X):
    X = X[["limit", "age", *BILLS, *PAID, *LATE]].copy()
    X["repaid"] = (X[PAID].sum(axis=1) / X[BILLS].sum(axis=1).replace(0, np.nan)).fillna(1).clip(0, 5)
    return X


class LogsThenFences(Step):
    def _extend(self, X):
        return np.asarray(numbers(X).assign(log=np.log1p(X.income), rate=X.bill1 / (X.age + 1)), dtype=float)

    def fit(self, X, y=None):
        low, high = np.nanpercentile(self._extend(X), [25, 75], axis=0)
        self.fences_ = 2.5 * low - 1.5 * high, 2.5 * high - 1.5 * low
        return self

    def transform(self, X):
        return np.clip(self._extend(X), *self.fences_)


class Validating(Step):
    def fit(self, X, y=None):
        self.usual_ = X.groupby("home").bill1.median().to_dict()
        return self

    def _validate(self, X):
        if not isinstance(X, pd.DataFrame) or {"limit", "bill1"} - set(X.columns):
            raise TypeError("Expected the clients' frame")
        if (X.limit <= 0).any() or X.bill1.isna().any():
            raise ValueError("Expected a limit and a bill")

    def transform(self, X):
        check_is_fitted(self, "usual_")
        self._validate(X)
        above = X.bill1 - X.home.map(self.usual_).astype(float).fillna(3000)
        return numbers(X).assign(use=X.bill1 / X.limit, above=above, heavy=(X.bill1 / X.limit > 0.8).astype(float))


class DummiesLinedUp:
    def _encode(self, X):
        X = X.assign(income=X.income.fillna(self.income), term=(X.term == " 60 months").astype(int))
        return pd.get_dummies(X.assign(use=(X.bill1 / X.limit.replace(0, np.nan)).fillna(0)), columns=["home"])

    def fit(self, X, y=None):
        self.income = X.income.median()
        self.names = list(self._encode(X))
        return self

    def transform(self, X):
        X = self._encode(X)
        for name in self.names:
            if name not in X.columns:
                X[name] = 0
        return X[self.names]


def log_if_present(X):
    X = X.copy()
    if hasattr(X, "columns") and "bill1" in X.columns:
        X["bill1"] = np.log1p(X["bill1"].astype(float))
    return X


def only_new_columns(X):
    years = pd.Series(np.nan, index=X.index)
    if pd.api.types.is_numeric_dtype(X.age):
        years = 70 - X.age
    repaid = (X.paid1 / X.bill1).replace([np.inf, -np.inf], np.nan).fillna(0)
    months = pd.to_numeric(X.term.astype(str).str.extract(r"(\d+)")[0], errors="coerce")
    return pd.DataFrame({"years": years, "repaid": repaid, "instalment": X.bill1 / months}, index=X.index)


def scorecard_flags(X):
    flags = pd.DataFrame()
    flags["no income"] = np.where(X.income.isnull(), 1, 0)
    for name, low, high in [("paid1", 0, 1000), ("paid1", 1000, 9000), ("bill1", 3000, 9000), ("late1", 0, 9)]:
        flags[f"{name} {low}"] = np.where((X[name] > low) & (X[name] <= high), 1, 0)
    flags["settled"] = sum([X.home == "own", X.home == "parents"]).values
    return flags


class LogOfTotal(Step):
    def transform(self, X):
        X = X.copy()
        X["all_paid"] = X.paid1 + X.paid2
        for name in ("paid1", "bill1", "all_paid"):
            X[f"log {name}"] = np.log1p(X[name])
        return X


class OwnEncodersAndScaler(Step):
    def _extend(self, X):
        X = X.drop(["income"], axis=1)
        for name, encoder in self.encoders_.items():
            X[name] = encoder.transform(X[name])
        X["cover"], X["log"] = (X.paid1 + X.paid2) / X.limit, np.log1p(X.bill1)
        return X

    def fit(self, X, y=None):
        self.encoders_ = {name: LabelEncoder().fit(X[name]) for name in ("home", "term")}
        self.scaler_ = StandardScaler().fit(self._extend(X)[["cover", "log", "age"]])
        return self

    def transform(self, X):
        X = self._extend(X)
        X[["cover", "log", "age"]] = self.scaler_.transform(X[["cover", "log", "age"]])
        return X


def logs_in_place(X):
    X["limit"] = np.log(X["limit"])
    X["all_paid"] = np.log(X["paid1"] + X["paid2"] + 1)
    return X.drop(columns=["paid1", "paid2"])


def filled_from_the_batch(X):
    X = numbers(X).assign(home=X.home.map({"own": 1, "rent": 0}))
    X["home"] = X.home.fillna(X.home.mode()[0])
    return X.fillna({"income": X.income.median()})


def vectorized_functions(X):
    def band(bill):
        if pd.isnull(bill):
            return bill
        return 1000 if bill < 2000 else 3000 if bill <= 4000 else 6000

    def per_head(home, paid):
        try:
            return paid / (2 if home == "parents" else 1)
        except TypeError:
            return None

    X = X.assign(paid2=np.where(X.paid2 < 0, 0, X.paid2), band=X.bill1.apply(band))
    X["per_head"] = np.vectorize(per_head)(X.home, X.paid1)
    return X


def categories_from_cuts(X):
    X = X.copy()
    X["delays"] = X.late1 + X.late2 + X.late3
    X["size"] = pd.cut(X.bill1, bins=[0, 2000, 5000, 99000], labels=["low", "middle", "high"], right=False)
    X["heavy"] = (X.bill1 / X.limit > 0.9).astype(int)
    return X


def counts_as_text(X):
    X = X.assign(nothing_paid=np.where(X.paid1 == 0, "yes", "no"))
    X.loc[X.late1 > 2, "late1"] = 3
    X["late1"] = X.late1.apply(lambda months: f"months {months:.0f}")
    X["both"] = X.nothing_paid + ", " + X.late1
    X.loc[X.both.value_counts()[X.both].values < 5, "both"] = "other"
    return X


READ = [
    averages_and_capped_ratios,
    age_bands_as_text,
    counted_row_by_row,
    whole_frames_at_once,
    delays_floored,
    behaviour_on_arrays,
    share_of_all_bills,
    LogsThenFences,
    Validating,
    DummiesLinedUp,
    log_if_present,
    only_new_columns,
    scorecard_flags,
    LogOfTotal,
    OwnEncodersAndScaler,
    logs_in_place,
    categories_from_cuts,
]
# In each of these a row's result can depend on the other rows. `np.vectorize` takes its dtype from the first one.
NOT_READ = {
    capped_at_a_quantile_of_the_batch: "uses quantile",
    filled_from_the_batch: "uses mode",
    vectorized_functions: "np.vectorize",
    counts_as_text: "turns a number into text",
}
