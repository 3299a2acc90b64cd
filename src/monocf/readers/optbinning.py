"""optbinning's `Scorecard`, on probability or on points. With rounded points, those are two different models."""

from numbers import Real
from typing import Any

import numpy as np

from monocf.errors import NotExact
from monocf.features.feature import plain
from monocf.model.graph import variable, weighted_sum
from monocf.model.rounding import first_reaching_float32
from monocf.readers.links import Outputs, regression
from monocf.readers.reader import SCORE, Reader, not_fitted, reader_for
from monocf.readers.steps.lineage import Lineage, around
from monocf.readers.steps.optbinning import special_codes
from monocf.readers.steps.probing import StepProbe


class Scorecard(Reader):
    needs_pandas = needs_frames = widens_integers = multiplies = True

    def __init__(self, native: Any) -> None:
        if not native._is_fitted:
            raise not_fitted(native)
        self.native, process = native, native.binning_process_
        self.inner = reader_for(native.estimator_) if hasattr(native.estimator_, "predict_proba") else None
        self.kind, self.classes = ("score", SCORE) if self.inner is None else ("probability", self.inner.classes)
        self.has_probability_beside = self.inner is not None
        self.names, self.width = tuple(map(str, process.variable_names)), len(process.variable_names)
        self.kept = process.get_support(indices=True).tolist()
        self.binnings = [process.get_binned_variable(process.variable_names[at]) for at in self.kept]

    def prefer_scores(self) -> None:
        self.kind, self.classes = "score", SCORE

    def unread(self) -> set[int]:
        return set(range(len(self.names or ()))) - set(self.kept)

    def outputs(self, data: Any) -> Any:
        return self.native.score(data) if self.kind == "score" else self.native.predict_proba(data)

    def probability_beside(self, data: Any) -> Any:
        # Scaling turns every variable's points the same way, with or against its part of the log-odds.
        table = self.native.table(style="detailed")
        table = table[table["Count"] > 0]
        points = table["Points"] - table.groupby("Variable")["Points"].transform("mean")
        return self.native.predict_proba(data)[:, int((points * table["Coefficient"] * table["WoE"]).sum() > 0)]

    def enter(self, lineage: Lineage) -> Lineage:
        """To the weights of evidence, or to each variable's points."""
        levels, breaks = {}, {}
        for at, binning in zip(self.kept, self.binnings, strict=True):
            if "PW" in type(binning).__name__:
                return lineage.lost("its binning is piecewise polynomial")
            if binning.dtype == "numerical":
                cuts = np.asarray(binning.splits, dtype=np.float64)
                breaks[at] = np.concatenate([cuts, first_reaching_float32(cuts), around(_codes(binning))])
            else:
                levels[at] = [level for members in binning.splits for level in members]
                breaks[at] = around([*levels[at], *_codes(binning)])
        step = self._points if self.kind == "score" else self._evidence
        codes = dict(zip(self.kept, map(special_codes, self.binnings), strict=True))
        return lineage.encoding(levels).marking(codes).imputing(self.kept).breaking(breaks).then(step, self.kept)

    def read(self, probe: StepProbe, lineage: Lineage) -> Outputs:
        if (lineage := self.enter(lineage)).fault:
            raise NotExact(lineage.fault)
        if self.inner is not None and self.kind == "probability":
            return self.inner.read(probe, lineage)
        marks = probe.marks(lineage, ())
        seen = probe.run(lineage, {at: np.append(values, np.nan) for at, values in marks.items()})
        # In the order in which it adds them, so that a tie with the cutoff falls the same way.
        owners = [probe.columns[source] for source in lineage.sources]
        points = [variable(at).lookup(marks[at][1:], seen[at][:, 0]) for at in owners]
        return regression(weighted_sum(points) + float(np.squeeze(self.native.intercept_)))

    def _evidence(self, data: Any) -> Any:
        card = self.native
        return card.binning_process_.transform(data, None, card._metric_special, card._metric_missing)

    def _points(self, data: Any) -> Any:
        slots = self.native.binning_process_.transform(data, "indices", "empirical", "empirical")
        table = self.native.table()
        return np.column_stack([table["Points"][table["Variable"] == x].to_numpy()[slots[x]] for x in slots])


def _codes(binning: Any) -> list[float]:
    codes = plain(special_codes(binning))
    return [float(code) for code in codes if isinstance(code, Real) and np.isfinite(float(code))]
