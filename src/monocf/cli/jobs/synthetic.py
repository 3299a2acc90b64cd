"""The demo's made-up loan applications. No row describes a real person, and every id says so."""

from pathlib import Path

import numpy as np
import polars as pl

from monocf.errors import MonocfError
from monocf.tables.atomic import atomic_path, write_failure

SPEC = """\
# For loans.csv and applicants.csv, which are synthetic.
target = "approved"
desired = "yes"
id = "applicant_id"
ignore = ["gender"]

[features]
income = { change = "up", step = 50, max_move = "30%", label = "monthly income", unit = "$" }
loan_amount = { change = "down", step = 500, max_move = "40%", label = "loan amount", unit = "$" }
card_debt = { change = "down", step = 100, max_move = 4000, label = "card debt", unit = "$" }
term_months = { change = "up", values = [24, 36, 48, 60], weight = 0.5, label = "term", unit = "months" }

# Facts that count, and that nobody can change.
credit_history = { change = "never", better = "more", levels = ["poor", "fair", "good"], label = "credit history" }
years_employed = { change = "never", better = "more", label = "time in the job", unit = "years" }
"""


def loans(rows: int = 2000, seed: int = 0, first_id: int = 1) -> pl.DataFrame:
    """Past applications with their outcome, `approved`. Gender plays no part in it."""
    random = np.random.default_rng(seed)
    income = np.round(random.lognormal(np.log(4000), 0.35, rows), -1)
    amount = np.round(random.lognormal(np.log(18_000), 0.4, rows) * (income / 4000) ** 0.4, -2)
    debt = np.round(random.gamma(1.5, 2000, rows), -1)
    term = random.choice([24, 36, 48, 60], rows, p=[0.2, 0.4, 0.25, 0.15])
    history = random.choice(3, rows, p=[0.12, 0.28, 0.6])
    years = np.minimum(random.geometric(0.15, rows) - 1, 35)
    burden = (1.2 * amount / term + 0.08 * debt) / income
    score = 4.2 - 16 * burden + np.array([-5.5, -0.4, 0.8])[history] + 0.08 * np.minimum(years, 10)
    return pl.DataFrame(
        {
            "applicant_id": [f"synthetic-{number:04}" for number in range(first_id, first_id + rows)],
            "gender": random.choice(["female", "male"], rows),
            "income": income.astype(np.int64),
            "loan_amount": amount.astype(np.int64),
            "term_months": term,
            "card_debt": debt.astype(np.int64),
            "years_employed": years,
            "credit_history": np.array(["poor", "fair", "good"])[history],
            "approved": np.where(score + random.logistic(size=rows) > 0, "yes", "no"),
        }
    )


def applicants(rows: int = 500, seed: int = 1) -> pl.DataFrame:
    """New applications, with no outcome yet."""
    return loans(rows, seed, first_id=2001).drop("approved")


def write_files(folder: Path) -> None:
    """Write loans.csv, applicants.csv and spec.toml, unless that would replace other content."""
    texts = {"loans.csv": loans().write_csv(), "applicants.csv": applicants().write_csv(), "spec.toml": SPEC}
    try:
        for name, text in texts.items():
            if (folder / name).exists() and (folder / name).read_bytes() != text.encode():
                raise in_the_way(folder / name)
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise write_failure(folder, error) from error
    for name, text in texts.items():
        with atomic_path(folder / name) as temporary:
            temporary.write_bytes(text.encode())


def in_the_way(path: Path) -> MonocfError:
    return MonocfError(f"{path} exists and is not the demo's own. Move it, or name another folder: monocf demo DIR")
