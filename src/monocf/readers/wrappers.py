"""scikit-learn's estimators that hold another."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from monocf.features.column import Column
from monocf.model.graph import constant
from monocf.readers.links import Outputs, ties_to
from monocf.readers.reader import Reader, reader_for
from monocf.readers.steps.lineage import Lineage
from monocf.readers.steps.probing import StepProbe
from monocf.readers.steps.registry import dropped_by, through_all


class Wrapper(Reader):
    """An estimator around others, whose readers are `inner`. As it stands, it adds nothing to the first of them."""

    delegates_predict = True  # its predict is that of the estimator inside, with any threshold that this has
    shares_table = False  # the table that it is given goes to other estimators too

    def __init__(self, native: Any) -> None:
        super().__init__(native)
        self.inner = self.readers()
        self.has_own_threshold |= self.delegates_predict and self.inner[0].has_own_threshold
        if self.kind != "probability":
            self.kind, self.classes = self.inner[0].kind, self.inner[0].classes
        if self.passes_table_on():
            first = self.inner[0]
            self.names, self.width = self.names or first.names, first.width or self.width
            self.missing_codes = tuple(set.intersection(*(set(reader.missing_codes) for reader in self.inner)))
            self.needs_frames = any(reader.needs_frames for reader in self.inner)
            if len(self.inner) > 1:
                self.share_table()

    def share_table(self) -> None:
        for reader in self.inner:
            if isinstance(reader, Wrapper):
                reader.shares_table = True
                reader.share_table()

    def estimators(self) -> Sequence[Any]:
        return [self.native.estimator]

    def readers(self) -> list[Reader]:
        return [reader_for(estimator) for estimator in self.estimators()]

    def passes_table_on(self) -> bool:
        """Whether the estimators inside are given the user's table unchanged."""
        return True

    def prefer_scores(self) -> None:
        if self.kind == "label":
            self.inner[0].prefer_scores()
            self.kind, self.classes = self.inner[0].kind, self.inner[0].classes

    def cast(self, frame: Any, columns: Sequence[Column]) -> Any:
        for reader in self.inner if self.passes_table_on() else ():
            frame = reader.cast(frame, columns)
        return frame

    def unread(self) -> set[int]:
        return set.intersection(*(reader.unread() for reader in self.inner))

    def innermost(self, lineage: Lineage) -> Iterator[tuple[Reader, Lineage]]:
        for reader in self.inner:
            yield from reader.innermost(lineage)

    def read(self, probe: StepProbe, lineage: Lineage) -> Outputs:
        return self.inner[0].read(probe, lineage)


class Searched(Wrapper):
    """A search for parameters, such as `GridSearchCV`."""

    def estimators(self) -> Sequence[Any]:
        return [self.native.best_estimator_]


class Piped(Wrapper):
    """A pipeline. Its steps are followed by their rules in `steps`. If any of them has none, they are traced."""

    def __init__(self, native: Any) -> None:
        # Those that it runs to predict. In imbalanced-learn's pipeline, that leaves out the resamplers.
        self.steps = [step for *_, step in native._iter(with_final=False)]
        super().__init__(native)
        if self.steps:  # a pipeline itself asks only its first step, even one that is skipped
            first = self.steps[0]
            names = getattr(first, "feature_names_in_", getattr(first, "variable_names", None))  # or optbinning's word
            self.width = getattr(first, "n_features_in_", None if names is None else len(names))
            # category_encoders numbers the columns of an array.
            self.names = None if names is None or list(names) == [*range(len(names))] else tuple(map(str, names))

    def estimators(self) -> Sequence[Any]:
        return [self.native[-1]]

    def passes_table_on(self) -> bool:
        return not self.steps

    def unread(self) -> set[int]:
        return dropped_by(self.steps[0]) if self.steps else super().unread()

    def innermost(self, lineage: Lineage) -> Iterator[tuple[Reader, Lineage]]:
        return super().innermost(through_all(self.steps, lineage))

    def read(self, probe: StepProbe, lineage: Lineage) -> Outputs:
        if (after := through_all(self.steps, lineage)).fault:
            from monocf.readers.tracing.reading import read_traced  # most models have no need of it

            return read_traced(self.steps, self.inner[0], probe, lineage, self.shares_table)
        return super().read(probe, after)


class Thresholded(Wrapper):
    """Predicts its positive class from a threshold upwards."""

    has_own_threshold = True

    def estimators(self) -> Sequence[Any]:
        return [getattr(self.native, "estimator_", self.native.estimator)]

    def read(self, probe: StepProbe, lineage: Lineage) -> Outputs:
        outputs, native = super().read(probe, lineage), self.native
        by_decision = native.response_method == "decision_function"
        if hasattr(native, "best_threshold_"):
            label, threshold = native._curve_scorer._get_pos_label(), native.best_threshold_
        else:
            label, threshold = native.pos_label, native.threshold
        if threshold == "auto":
            threshold = 0.0 if by_decision else 0.5
        positive = 1 if label is None else self.classes.index(label)
        bar = constant(threshold)
        lead = (
            outputs.decisions[0] * (1.0 if positive else -1.0) - bar
            if by_decision
            else outputs.classes[positive].above(bar)
        )
        classes = [replace(x, lead=lead if at == positive else -lead) for at, x in enumerate(outputs.classes)]
        return replace(outputs, classes=ties_to(positive, classes))
