"""The experiment's pictures: the measures beside the paper's, and the paper's two figures on held-out rows."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
from matplotlib.figure import Figure

from monocf import plots
from monocf.arrays import Ints
from monocf.explainer.core import Explainer
from monocf.paper.datasets import Dataset
from monocf.paper.experiment import against_domain
from monocf.paper.report import variant_name
from monocf.results.explanations import Batch, batch_of

_COLOURS = {"mbc": "#0072B2", "gcf": "#D55E00", "exact": "#009E73"}  # from Okabe and Ito's colour-blind safe palette
_PANELS = {
    "coverage": "Coverage",
    "sim_query_kept": "Sim_query, kept features",
    "sim_data_kept": "Sim_data, kept features",
}
_LEGIBLE = 12  # corners in one picture


def measures(results: pd.DataFrame) -> Figure:
    """Similarities are drawn as the paper defines them, so that the two can be read side by side."""
    groups = list(results.groupby("dataset", sort=False))
    figure = Figure(figsize=(10, 0.6 + 3 * len(groups)), layout="constrained")
    for (dataset, group), row in zip(groups, figure.subplots(len(groups), 3, sharey=True, squeeze=False), strict=True):
        places = np.arange(len(group))
        for ax, (name, title) in zip(row, _PANELS.items(), strict=True):
            colours = [_COLOURS[method] for method in group["method"]]
            ax.hlines(places, group[f"{name}_low"], group[f"{name}_high"], colours)
            ours = ax.scatter(group[name], places, c=colours, zorder=3)
            published = group[f"paper_{name.removesuffix('_kept')}"].astype(float)
            theirs = ax.scatter(published, places, marker="x", color="black", linewidths=1.2, zorder=4)
            ax.set_title(f"{str(dataset).title()}: {title}", fontsize=10, loc="left")
            ax.set_yticks(places, [variant_name(variant) for variant in group.itertuples()])
            ax.set_ylim(len(group) - 0.4, -0.6)
            ax.grid(axis="y", color="0.92")
            ax.set_axisbelow(True)
            ax.spines[["top", "right"]].set_visible(False)
    figure.legend([ours, theirs], ["This run, with its 95% interval", "The paper"], loc="outside upper center", ncols=2)
    return figure


def of_rows(dataset: Dataset, train: pl.DataFrame, test: pl.DataFrame, seed: int) -> Iterator[tuple[str, Figure]]:
    """Rows and features are chosen to have much to show, so these are illustrations, not typical cases."""
    constrained, free = dataset.train(train, True, seed), dataset.train(train, False, seed)
    numbers = [name for name in dataset.directions if name not in dataset.levels]

    def richest(size: int, score: Any) -> tuple[dict[str, Any], Any]:
        choices = list(combinations(numbers, size))
        scores = np.array([score(features) for features in choices])
        choice, row = divmod(int(scores.argmax()), len(test))
        return test.row(row, named=True), choices[choice]

    def corners(features: Sequence[str]) -> Ints:
        batch = _corners(constrained, test, features)
        counts = np.bincount(batch.found.row, minlength=len(test))
        return np.where(counts > 0, np.maximum(_LEGIBLE - np.abs(counts - _LEGIBLE), 1), 0)

    def contrast(features: Sequence[str]) -> Ints:
        batch = _corners(free, test, features)
        wrong_way = np.bincount(batch.found.row[against_domain(dataset, batch)], minlength=len(test))
        return np.asarray(np.sign(corners(features)) * (1 + _LEGIBLE * wrong_way) + corners(features))

    row, features = richest(2, corners)
    figure = Figure(figsize=(7.5, 5.5), layout="constrained")
    plots.surface(constrained, row, features=features, ax=figure.add_subplot())
    yield "surface", figure

    figure = Figure(figsize=(9, 4.5), layout="constrained")
    plots.alternatives(constrained, row, ax=figure.add_subplot())
    yield "alternatives", figure

    row, features = richest(3, corners)
    figure = Figure(figsize=(7.5, 6.5), layout="constrained")
    plots.surface_3d(constrained, row, features=features, ax=figure.add_subplot(projection="3d"))
    yield "surface-3d", figure

    row, features = richest(2, contrast)
    figure = Figure(figsize=(11, 5), layout="constrained")
    plots.compare(constrained, free, row, features=features, axes=figure.subplots(1, 2, sharey=True))
    yield "constraints", figure


def _corners(explainer: Explainer, rows: pl.DataFrame, features: Sequence[str]) -> Batch:
    fixed = {name: "never" for name in explainer.features if name not in features}
    return batch_of(explainer.explain(rows, k=None, distinct=False, time_limit=None, threads=1, features=fixed))
