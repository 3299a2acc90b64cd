"""What `fit` found out about the model that it trained."""

from dataclasses import dataclass

from monocf.results.display import Line, Tabular


@dataclass(frozen=True)
class FitReport(Tabular):
    """Print it for a summary.

    Attributes:
        target: The column that the model predicts.
        rows: How many rows it was trained on.
        columns: Each column that it reads, with its kind and constraint in words.
        left_out: Each column that it does not read, with the reason.
        rule: When a row is accepted, in words.
        accepted: The share of the training rows that are accepted.
        auc: The cross-validated area under the ROC curve. None where that was not measured.
        auc_unconstrained: The same for a model trained without the monotone constraints.
        folds: How many folds those figures come from.
    """

    target: str
    rows: int
    columns: dict[str, str]
    left_out: dict[str, str]
    rule: str
    accepted: float
    auc: float | None
    auc_unconstrained: float | None
    folds: int

    def __str__(self) -> str:
        width = max(map(len, [*self.columns, *self.left_out]))
        lines = [f"Trained XGBoost on {self.rows:,} rows to predict {self.target}, from {len(self.columns)} columns:"]
        lines += [f"  {name:<{width}}  {kind}" for name, kind in self.columns.items()]
        if self.left_out:
            lines += ["Left out:", *(f"  {name:<{width}}  {why}" for name, why in self.left_out.items())]
        return "\n".join([*lines, self._summary()])

    def _lines(self) -> list[Line]:
        roles = self.columns | {name: f"left out: {why}" for name, why in self.left_out.items()}
        return [{"column": name, "role": role} for name, role in roles.items()]

    def _summary(self) -> str:
        lines = [f"Rule: {self.rule}: {self.accepted:.0%} of rows"]
        if self.auc is not None:
            lines.append(
                f"AUC, {self.folds}-fold cross-validated: {self.auc:.3f} with the monotone constraints, "
                f"{self.auc_unconstrained:.3f} without"
            )
        return "\n".join(lines)
