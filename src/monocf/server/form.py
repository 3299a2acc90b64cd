"""The features as a form needs them: ranges and categories, and no row of the case base."""

from monocf.explainer.core import Explainer, problem_of
from monocf.features.column import Column
from monocf.features.feature import Feature, Level
from monocf.features.limits import Limit
from monocf.persistence.archive import model_hash
from monocf.server.messages import FeatureReply, SchemaReply


def describe(explainer: Explainer) -> SchemaReply:
    decision, settings = problem_of(explainer).decision, problem_of(explainer).settings
    limits = {limit.index: limit for limit in problem_of(explainer).limits}
    columns = [(decision.schema.columns[at], limits.get(at)) for at in decision.schema.independent]
    return SchemaReply(
        [_feature(column, settings.feature(column.name), limit) for column, limit in columns],
        dict(settings.derived),
        settings.id,
        settings.desired,
        settings.cutoff if isinstance(settings.cutoff, float) else 0.5 if len(decision.model.classes) == 2 else None,
        model_hash(problem_of(explainer)),
    )


def _feature(column: Column, feature: Feature, limit: Limit | None) -> FeatureReply:
    def cells(*values: float) -> list[Level]:
        return [cell for value in values if (cell := column.decode(value)) is not None]

    is_number = column.levels is None
    values = None if limit is None or limit.values is None else cells(*limit.values)
    ends = values if not is_number else limit and cells(limit.low, limit.high)
    return FeatureReply(
        name=column.name,
        label=feature.label or column.name,
        unit=feature.unit,
        kind="number" if is_number else "category",
        change=feature.change,
        low=column.decode(column.low),
        high=column.decode(column.high),
        levels=column.levels,
        ordered=not column.nominal,
        members=column.members,
        min=ends[0] if ends and not column.nominal else None,
        max=ends[-1] if ends and not column.nominal else None,
        step=(feature.step or column.step) if is_number else None,
        values=values,
        max_move=feature.max_move,
    )
