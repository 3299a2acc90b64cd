"""One run of the experiment, from the tables to the files."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryFile

import pandas as pd
import polars as pl
from matplotlib.figure import Figure

from monocf.frames.convert import from_pandas
from monocf.paper import claims, estimates, pictures, report
from monocf.paper.datasets import Dataset
from monocf.paper.experiment import run_fold, splits
from monocf.tables import atomic_path, write_table
from monocf.tables.atomic import write_failure


class Study:
    """Building one checks the settings and the folder, so that a mistake costs no waiting."""

    def __init__(
        self, tables: Sequence[tuple[Dataset, pl.DataFrame]], folder: Path, repeats: int, folds: int, seed: int
    ) -> None:
        self.tables = [(dataset, table, splits(dataset, table, repeats, folds, seed)) for dataset, table in tables]
        self.folder, self.repeats, self.folds, self.seed = folder, repeats, folds, seed
        try:
            folder.mkdir(parents=True, exist_ok=True)
            TemporaryFile(dir=folder).close()
        except OSError as error:
            raise write_failure(folder, error) from error

    def measure(self, advance: Callable[[int], None]) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The results of each variant, and the comparisons behind each claim. `advance` is told of each fold."""
        parts: list[pd.DataFrame] = []
        for dataset, table, folds in self.tables:
            for fold, (train, test) in enumerate(folds):
                variants = pd.concat(run_fold(dataset, table[train], table[test], self.seed))
                parts.append(variants.assign(dataset=dataset.name, fold=fold))
                advance(1)
        queries = pd.concat(parts, ignore_index=True)
        return estimates.summarise(queries, self.folds), claims.compare(queries, self.folds)

    def write(self, results: pd.DataFrame, comparisons: pd.DataFrame) -> None:
        for name, frame in (("results.csv", results), ("comparisons.csv", comparisons)):
            write_table(from_pandas(frame.round(6), "polars"), self.folder / name)
        names = []
        for name, figure in self._pictures(results):
            with atomic_path(self.folder / name) as temporary:
                figure.savefig(temporary, format="png", dpi=110)
            names.append(name)
        design = f"Means over {self.repeats} x {self.folds}-fold stratified cross-validation, with seed {self.seed}."
        with atomic_path(self.folder / "report.md") as temporary:
            temporary.write_text(report.markdown(results, comparisons, design, names), encoding="utf-8")

    def _pictures(self, results: pd.DataFrame) -> Iterator[tuple[str, Figure]]:
        yield "measures.png", pictures.measures(results)
        for dataset, table, ((train, test), *_) in self.tables:
            for name, figure in pictures.of_rows(dataset, table[train], table[test], self.seed):
                yield f"{dataset.name}-{name}.png", figure
