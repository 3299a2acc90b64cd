"""The results as Markdown: our tables beside the paper's, and the verdicts."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pandas as pd

from monocf.paper.claims import AS_PAPER, SAME_ROWS, verdict

Cells = list[list[str]]  # the header, then the rows


def variant_name(row: Any) -> str:
    method = "exact" if row.method == "exact" else row.method.upper()
    return f"{method} mono {row.max_changes}" if row.monotone else f"{method} {row.max_changes}"


def main_table(results: pd.DataFrame, intervals: bool = True) -> Cells:
    """For one dataset."""
    cells = [["Variant", "Sim_query", "kept", "paper", "Sim_data", "kept", "paper", "Coverage", "paper"]]
    for row in results.itertuples():
        figures = [row.sim_query, row.sim_query_kept, row.paper_sim_query, row.sim_data, row.sim_data_kept]
        shown = intervals and pd.notna(row.coverage_low)
        interval = f" ({row.coverage_low:.2f} to {row.coverage_high:.2f})" if shown else ""
        coverage = [_figure(row.coverage) + interval, _figure(row.paper_coverage)]
        cells.append([variant_name(row), *map(_figure, [*figures, row.paper_sim_data]), *coverage])
    return cells


def verdict_table(comparisons: pd.DataFrame, differences: bool = True) -> Cells:
    datasets = list(comparisons["dataset"].unique())
    cells = [["Claim", "Basis", *map(str.title, datasets)]]
    for (claim, basis), group in comparisons.groupby(["claim", "basis"], sort=False):
        cells.append(
            [claim, basis, *(_verdict_cell(group[group["dataset"] == name], differences) for name in datasets)]
        )
    return cells


def markdown(results: pd.DataFrame, comparisons: pd.DataFrame, design: str, pictures: Sequence[str]) -> str:
    return "\n\n".join(_sections(results, comparisons, design, pictures)) + "\n"


def _sections(results: pd.DataFrame, comparisons: pd.DataFrame, design: str, pictures: Sequence[str]) -> Iterator[str]:
    yield "# Counterfactuals as Explanations for Monotonic Classifiers, rerun"
    yield (
        f"{design} Intervals are 95%, corrected for the overlap between folds. `results.csv` has every figure, and "
        "`comparisons.csv` every comparison behind a verdict."
    )
    yield "## Verdicts"
    yield (
        "A claim **holds** if every variant's interval is on its side, and **fails** if any is on the other. It holds "
        "**partly** if some are on its side and the rest include zero, and is **not shown** if all include zero. "
        "Beside each verdict are the smallest and largest of the variants' mean differences. "
        f'"{SAME_ROWS.capitalize()}" compares rows that both sides cover, over all features. "{AS_PAPER.capitalize()}" '
        "gives each side its own rows, over the features that elimination kept."
    )
    yield _table(verdict_table(comparisons))
    for name, group in results.groupby("dataset", sort=False):
        yield f"## {name.title()}"
        yield (
            'Similarities are over all features; "kept" leaves out the dropped ones, as the paper does. '
            'A variant is its method, "mono" if the model is constrained, and the most changes that it may make.'
        )
        yield _table(main_table(group))
        yield (
            '"Shared" takes the rows that all three methods cover. "Wrong way" is the share of first answers that move '
            "a feature against the domain's direction. Bare GCF tries one explanation case and does not adapt."
        )
        yield _table(_details(group))
    yield "## Pictures"
    yield from (f"![{name.removesuffix('.png')}]({name})" for name in pictures)


def _details(results: pd.DataFrame) -> Cells:
    columns = {
        "Shared Sim_query": ("shared_sim_query", 3),
        "Shared Sim_data": ("shared_sim_data", 3),
        "Changes": ("changes", 2),
        "Diversity": ("diversity", 2),
        "Wrong way": ("wrong_way", 2),
        "Features kept": ("features_kept", 1),
        "Bare coverage": ("coverage_bare", 2),
    }
    rows = [
        [variant_name(row), *(_figure(getattr(row, name), digits) for name, digits in columns.values())]
        for row in results.itertuples()
    ]
    return [["Variant", *columns], *rows]


def _verdict_cell(comparisons: pd.DataFrame, differences: bool) -> str:
    if comparisons.empty:
        return ""
    means = comparisons["difference"].dropna()
    spread = f" ({means.min():+.3f} to {means.max():+.3f})" if differences and len(means) else ""
    return verdict(list(comparisons["outcome"])) + spread


def _figure(value: float | None, digits: int = 3) -> str:
    return "" if pd.isna(value) else f"{value:.{digits}f}"


def _table(cells: Cells) -> str:
    def line(row: Iterable[str]) -> str:
        return f"| {' | '.join(row)} |"

    return "\n".join([line(cells[0]), "|---" * len(cells[0]) + "|", *map(line, cells[1:])])
