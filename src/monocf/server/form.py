"""The features as a form needs them: ranges and categories, and no row of the case base."""

from monocf.arrays import evenly
from monocf.caching import kept
from monocf.decision.decision import Decision
from monocf.features.feature import Level
from monocf.persistence.archive import fingerprint, model_hash
from monocf.problem.problem import Problem
from monocf.server.messages import FeatureReply, SchemaReply
from monocf.wording.vocabulary import SHARE, Vocabulary

_SCORED_CASES = 2_000


def describe(problem: Problem) -> SchemaReply:
    decision, settings, schema = problem.decision, problem.settings, problem.decision.schema
    is_even_odds = not decision.threshold.is_set and len(decision.model.classes) == 2
    words = Vocabulary(schema, settings.features)
    return SchemaReply(
        features=[_feature(problem, words, at) for at in schema.independent],
        derived=dict(settings.derived),
        derived_features=[_feature(problem, words, each.column, each.sources) for each in schema.derivations],
        require=dict(settings.require),
        scores=_score_range(decision) if decision.by_score else None,
        id=settings.id,
        desired=settings.desired,
        cutoff=settings.cutoff if isinstance(settings.cutoff, float) else 0.5 if is_even_odds else None,
        threshold_reads=[schema.columns[at].name for at in decision.threshold.sources(schema)],
        model_hash=model_hash(problem),
        fingerprint=fingerprint(problem),
        lasting=problem.lasting,
        slips=dict(settings.slips),
    )


@kept
def _score_range(decision: Decision) -> tuple[float, float]:
    cases = decision.taken_cases()
    scores = decision.score(evenly(cases, _SCORED_CASES))
    return float(scores.min()), float(scores.max())


def _feature(problem: Problem, words: Vocabulary, at: int, sources: frozenset[int] = frozenset()) -> FeatureReply:
    columns = problem.decision.schema.columns
    column, feature = columns[at], problem.settings.feature(columns[at].name)
    limit = next((limit for limit in problem.limits if limit.index == at), None)

    def cells(*values: float) -> list[Level]:
        return [cell for value in values if (cell := column.decode(value)) is not None]

    is_number = column.levels is None
    values = None if limit is None or limit.values is None else cells(*limit.values)
    ends = values if values or not is_number else limit and cells(limit.low, limit.high)
    formulas = dict(limit.formulas) if limit else {}
    named = [*column.codes, *words.names[at]] if column.levels is None else range(len(column.levels))
    times = 100 if words.units[at] == SHARE else 1

    def affixes(number: int) -> tuple[str, str]:
        before, _, after = words.amount(at, number / times).partition(str(number))
        return before, after

    return FeatureReply(
        name=column.name,
        label=words.labels[at],
        unit=words.units[at],
        kind="number" if is_number else "category",
        change=feature.change,
        low=column.decode(column.low),
        high=column.decode(column.high),
        levels=column.levels,
        ordered=not column.nominal,
        members=column.members,
        min=formulas.get("min", ends[0] if ends and not column.nominal else None),
        max=formulas.get("max", ends[-1] if ends and not column.nominal else None),
        step=(feature.step or column.step) if is_number else None,
        values=values,
        max_move=feature.max_move,
        missing=cells(*column.codes),
        sources=[columns[source].name for source in sorted(sources)],
        names=[*words.names[at].items()],
        supply=feature.supply,
        moves=dict(feature.moves or {}),
        in_rows=not column.virtual,
        words=[(cell, words.plain(at, float(value))) for value in named for cell in cells(float(value))],
        times=times,
        affixes={"one": affixes(1), "other": affixes(2)},
    )
