"""Steps that each have the kinds of operation in the feature code of one public credit project."""

import time
import warnings
from functools import cache
from types import SimpleNamespace

import numpy as np
import pandas as pd
from readers.tracing.feature_code import BILLS, LATE, PAID, Step, clients
from sklearn.preprocessing import OneHotEncoder

DATES = ["opened", "applied"]
SETTINGS = SimpleNamespace(low=SimpleNamespace(income=2000), most_use=3.0)


@cache
def applications():
    """The clients, with dates and amounts as text, a month, and a trade code."""
    (table, outcomes), random = clients(), np.random.default_rng(1)
    more = {
        "opened": random.choice(["Jan-65", "Mar-99", "Aug-04", "Dec-11"], len(table)),
        "applied": random.choice(["Feb-15", "Jul-16", "Nov-16"], len(table)),
        "asked": random.choice(["$1,500.00 ", "$20,000.00 ", "$800.00 "], len(table)),
        "used": random.choice(["45%", "0.3", " 80 %", "12"], len(table)),
        "month": random.integers(1, 13, len(table)),
        "trade": random.choice([0, 236115, 451120, 722410], len(table)),
    }
    return table.assign(**more), outcomes


class CountsBlanksThenMaps(Step):
    def fit(self, X, y=None):
        self.by_home_ = X.groupby("home").bill1.mean()
        return self

    def transform(self, X):
        for names, is_needed in ((["limit", "bill1"], True), (["income", "paid2"], False)):
            blanks = X[names].isnull()
            cells, rows, each = blanks.sum().sum(), blanks.any(axis=1).sum(), blanks.sum().to_dict()
            if cells > 0:
                words = f"{cells} {'blank' if cells == 1 else 'blanks'} in {rows} {'row' if rows == 1 else 'rows'}"
                if is_needed:
                    raise ValueError(f"{words}: {each}")
                print(words, each)
        X = X.copy()
        for name in X.columns:
            X[name] = X[name].apply(lambda x: x.strip().lower().replace(" ", "_") if isinstance(x, str) else x)
        X["long"] = X.term.map({"60_months": True, "36_months": False})
        X["roots"] = X.home.map({"own": "deep"}).fillna("shallow")
        X["usual"] = X.home.map(self.by_home_)
        return X


class ParsesEveryColumnAsText(Step):
    def _parse(self, cells):
        text = cells.astype("string").str.strip()
        is_blank = text.isna() | text.str.casefold().isin({"", "n/a"})
        amounts = pd.to_numeric(text.str.replace("[$,]", "", regex=True).mask(is_blank), errors="coerce").astype(float)
        if bool((wrong := ~is_blank & ~np.isfinite(amounts)).any()):
            raise ValueError(text.loc[wrong].drop_duplicates().head(3).tolist())
        return amounts

    def fit(self, X, y=None):
        self.encoder_, self.usual_ = OneHotEncoder(sparse_output=False).fit(X[["home"]]), X[["income"]].median()
        return self

    def transform(self, X):
        out = pd.DataFrame({name: self._parse(X[name]) for name in ("asked", "income", "limit", "bill1", "paid1")})
        out["burden"] = out.bill1 / out.income.where(out.income > 0)
        homes = pd.DataFrame(self.encoder_.transform(X[["home"]]), columns=self.encoder_.get_feature_names_out())
        return pd.concat([out.fillna(self.usual_).reset_index(drop=True), homes], axis=1)


class LearntBinsAndAJoin(Step):
    @staticmethod
    def _ratios(X):
        def cells(name):
            return X[name] if name in X.columns else pd.Series(np.nan, index=X.index)

        X = X.assign(odd=(cells("late1") == -1).astype(int), late1=cells("late1").replace({-1: np.nan}))
        return X.assign(use=X.bill1 / X.limit.replace(0, np.nan), car=cells("car").notna().astype(int))

    def fit(self, X, y=None):
        self.edges_ = np.unique(np.nanquantile(X.income, np.linspace(0, 1, 6)))
        self.history_ = X.groupby("age")[["bill2", "paid2"]].mean().add_prefix("past ").iloc[3:]
        return self

    def transform(self, X):
        X = self._ratios(X)
        X["fifth"] = pd.cut(X.income, bins=self.edges_, labels=False, include_lowest=True)
        X = X.join(self.history_, how="left", on="age")
        X.replace([np.inf, -np.inf], np.nan, inplace=True)
        X.columns = ["".join(x if x.isalnum() else "_" for x in name) for name in X.columns]
        return X


def flags_from_settings(X):
    out, housed = X.copy(), X.home.ne("parents").astype(int)
    out["poor"] = (X.income.isna() | (X.income < SETTINGS.low.income)).astype(int)
    out["lodger"], out["paid_if_housed"] = 1 - housed, X.paid1 * housed
    out["use"] = (X.bill1 / X.limit.clip(lower=1.0)).clip(upper=SETTINGS.most_use)
    out["band"] = pd.cut(X.limit, bins=[0, 4000, 8000, 12000], labels=["small", "fair", "large"]).astype("category")
    return out


def medians_of_peers(X):
    X = X.assign(band=X.age.apply(lambda age: next((at for at, top in enumerate([30, 50]) if age <= top), 2)))
    X["usual_bill"], X["spread"] = np.nanmedian(X[BILLS], axis=1), np.var(X[BILLS], axis=1)
    peers = X.groupby(["home", "band"]).usual_bill.median().rename("peers").reset_index()
    return X.merge(peers, on=["home", "band"], how="left")


class TriesEachLine(Step):
    def transform(self, X):
        began = time.perf_counter()
        for name, make in {
            "use": lambda: X.bill1 / X.limit,
            "absent": lambda: X["deposit"] / X.limit,
            "sin": lambda: np.sin((X.month - 1) * (2 * np.pi / 12)),
            "cos": lambda: np.cos((X.month - 1) * (2 * np.pi / 12)),
            "tan": lambda: X["sin"] / X["cos"],
        }.items():
            try:  # noqa: SIM105
                X[name] = make()
            except:  # noqa: E722
                pass
        print(f"{time.perf_counter() - began:0.5} s")
        return X


def two_ratios_in_place(X):
    X["use"], X["repaid"] = X.bill1 / X.limit, X.paid1 / X.bill1
    X["late1"] = X.late1.replace(-1, np.nan)
    return X


def instalment(amount, percent, months):
    rate = percent / 12 / 100
    return amount * rate * (1 + rate) ** months / ((1 + rate) ** months - 1)


def annuity_row_by_row(X):
    if X is None or X.empty:
        return X
    X["risk"] = X.late1.apply(lambda late: "high" if late >= 2 else "some" if late >= 1 else "low")
    X["due"] = X.apply(lambda row: instalment(row["bill1"], row["month"], row["age"]), axis=1)
    X["burden"] = X.apply(lambda row: row["due"] / row["limit"] * 100, axis=1)
    return X


def spread_filled_from_the_batch(X):
    X = X.assign(spread=X[["income", "limit"]].std(axis=1), use=X.bill1 / X.limit)
    X["spread"] = X.spread.fillna(X.spread.mean())
    return X.replace([np.inf, -np.inf], np.nan)


def above_the_batch_median(X):
    X = X.assign(size=np.log1p(X.bill1), year=pd.to_datetime(X.applied, format="%b-%y").dt.year)
    X["large_lodger"] = ((X.home == "rent") & (X.bill1 > X.bill1.median())).astype(int)
    return X.assign(term=X.term.astype("category").cat.codes)


class RoundedInstalment(Step):
    def transform(self, X):
        X = X.copy()
        X["monthly"] = X.limit // 12
        X["due"] = round((X.bill1 * (X.month / 100) + X.bill1) / X.age, 2)
        X["burden"] = np.where(X.monthly <= 0, 0, X.due / X.monthly)
        X["stress"] = X.burden * X.paid2 / (X.age + 1e-6)
        return X.drop(columns=["limit"])


class CappedLogarithms(Step):
    def fit(self, X, y=None):
        self.caps_ = np.nanquantile(np.asarray(X[["income", "limit", "bill1", "paid1"]], dtype=float), 0.8, axis=0)
        return self

    def transform(self, X):
        cells = np.asarray(X[["income", "limit", "bill1", "paid1"]], dtype=float)
        return np.log1p(np.clip(cells, a_min=0, a_max=self.caps_))


def money_codes_and_centuries(X):
    X = X.drop(columns=["name", "used"], errors="ignore")
    X["asked"] = pd.to_numeric(X.asked.astype(str).str.replace(r"[$, ]", "", regex=True), errors="coerce")
    for name in ("asked", "bill1"):
        X[name] = np.log1p(pd.to_numeric(X[name], errors="coerce").clip(lower=0))
    X["trade"] = X.trade.astype(str).str[:2].replace({"0": "unknown"})
    opened = pd.to_datetime(X.opened, format="%b-%y", errors="coerce")
    opened.loc[opened.dt.year > 2030] -= pd.DateOffset(years=100)
    X["days"] = (opened - pd.Timestamp("1970-01-01")).dt.days.fillna(-1)
    X["behind"] = (~pd.to_numeric(X.late1, errors="coerce").fillna(0).isin([-1, 0])).astype(int)
    return X.drop(columns=DATES)


def percentages_and_years_of_history(X):
    out = pd.DataFrame(index=X.index)
    for name in ("limit", "bill1", "paid1"):
        out[name] = pd.to_numeric(X[name], errors="coerce")
    out["term"] = pd.to_numeric(X.term.astype("string").str.extract(r"(\d+)", expand=False), errors="coerce")
    text = X.used.astype("string").str.strip()
    share = pd.to_numeric(text.str.rstrip("%"), errors="coerce").astype("float64")
    share = share.where(~text.str.endswith("%", na=False), share / 100)
    out["used"], out["home"], out["tenure"] = share.where(share <= 1, share / 100), X.home, np.nan
    opened, applied = (pd.to_datetime(X[name], format="%b-%y", errors="coerce") for name in DATES)
    years = (applied - opened.where(opened <= applied, opened - pd.DateOffset(years=100))).dt.days / 365.25
    out["history"] = years.where(years >= 0)
    return out.reindex(columns=sorted(out.columns))


def share(top, bottom):
    return top / bottom.where(bottom > 1e-9)


def guarded_shares(X, settings=None):
    out = X.assign(burden=100.0 * share(share(X.bill1, X.age), X.income * float((settings or {}).get("months", 12))))
    out["rich"] = np.where(X.income.isna(), np.nan, (X.income > 4000).astype(float))
    return out


def seasons_and_pairs_of_codes(X):
    X = X.assign(**{name: pd.to_datetime(X[name], format="%b-%y") for name in DATES})
    X["wait"], X["quarter"] = (X.applied - X.opened).dt.days, X.applied.dt.quarter
    X["month_end"], X["weekday"] = (X.applied.dt.day >= 25).astype(int), X.applied.dt.dayofweek
    X["burden"] = X.bill1 / (X.age + 1e-6) / (X.income + 1e-6)
    X["builder"] = ((X.trade == 236115) & X.home.isin(["own", "rent"])).astype(int)
    X["has_home"] = (X.home.notna() & (X.home != "parents")).astype(int)
    X["pair"] = X.trade.astype(str) + "_" + X.home.astype(str)
    return X.drop(columns=DATES)


def quotient(top, bottom):
    try:
        result = top / bottom
    except ZeroDivisionError:
        return 0.0
    return 0.0 if result != result or abs(result) == float("inf") else result


def of_one_applicant(cells):
    cells = dict(cells)
    cells["home"] = float({"own": 1, "rent": 2}.get(cells.get("home", ""), 0))
    cells["first"] = float(cells.get("month", 1) == 1)
    for name in PAID:
        cells[f"log {name}"] = float(np.log1p(max(cells.get(name, 0.0), 0.0)))
    for bill, paid, late in zip(BILLS, PAID, LATE, strict=True):
        cells[f"repaid {bill}"] = quotient(max(cells[paid] - cells[late], 0), cells[bill] + 1)
    return cells


def a_dictionary_for_each_row(X):
    with warnings.catch_warnings(action="ignore"):
        return pd.DataFrame([of_one_applicant(row) for row in X.to_dict("records")], index=X.index)


def tenure_and_months_between(X):
    out = X[["limit", "bill1", "paid1", "income"]].copy()
    out["home"] = X.home.where(X.home.isin(["own", "rent"]) | X.home.isna(), "other")
    out["months"] = (
        X.term.str.extract(r"(\d+)", expand=False).astype(float).mask(X.term.str.contains("3", na=False), 0.0)
    )
    opened, applied = (pd.to_datetime(X[name], format="%b-%y").dt for name in DATES)
    out["history"] = (12 * (applied.year - opened.year) + applied.month - opened.month).astype(float)
    return out[sorted(out)]


def guarded_ratios_row_by_row(X):
    X = X[["limit", "age", *BILLS, *PAID, *LATE]].copy()
    for top, bottom in [("bill1", "limit"), ("paid1", "bill1")]:
        X[f"{top} share"] = X.apply(lambda row: row[top] / row[bottom] if row[bottom] > 0 else 0, axis=1)  # noqa: B023
    X["thirties"], X["late1"] = ((X.age >= 30) & (X.age <= 39)).astype(int), X.late1.replace({-1: 0, 3: 2})
    print([name for name in X.columns if " " in name], X.shape)
    return X


class RepairsCodesThenTotals(Step):
    def transform(self, X):
        if not isinstance(X, pd.DataFrame) or sorted({*BILLS, *PAID} - set(X.columns)):
            raise ValueError("Expected bills and payments")
        X = X.copy()
        for late, bill in zip(LATE, BILLS, strict=True):
            X.loc[(X[late] == -1) | (X[late] == -2), late] = 0
            X[bill] = X[bill].abs()
        X["owed"] = X[BILLS].sum(axis=1) - X[PAID].sum(axis=1)
        return X.drop(columns=["bill2", "bill9"], errors="ignore").loc[:, ["limit", "late1", "bill1", "owed"]]


def looks_a_cell_up_by_its_row(X):
    due = X.bill1 + X.get("rent", pd.Series(0, index=X.index))
    X["spare"] = (X.income - due).round(2)
    X["cover"] = X.apply(lambda row: round(quotient(row["limit"], due.loc[row.name]), 4), axis=1)
    return X


READ = [
    CountsBlanksThenMaps,
    LearntBinsAndAJoin,
    flags_from_settings,
    TriesEachLine,
    two_ratios_in_place,
    annuity_row_by_row,
    RoundedInstalment,
    CappedLogarithms,
    money_codes_and_centuries,
    percentages_and_years_of_history,
    guarded_shares,
    seasons_and_pairs_of_codes,
    tenure_and_months_between,
    guarded_ratios_row_by_row,
    RepairsCodesThenTotals,
]
NOT_READ = {
    ParsesEveryColumnAsText: "turns numbers into text",
    a_dictionary_for_each_row: "uses to_dict",
    looks_a_cell_up_by_its_row: "takes a single cell",
    medians_of_peers: "uses groupby",
    spread_filled_from_the_batch: "takes the mean of the rows",
    above_the_batch_median: "takes the median of the rows",
}
