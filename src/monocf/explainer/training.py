"""`fit`: from a raw table to an explainer of a monotone XGBoost model."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import numpy as np
import xgboost
from scipy.stats import rankdata
from sklearn.model_selection import StratifiedKFold

from monocf.advice.lasting import JUDGES, MEMBERS
from monocf.arrays import Bools, Floats, Ints
from monocf.errors import DataError, SettingError, checks_keywords, suggest, warn
from monocf.explainer.assembly import assemble
from monocf.explainer.core import Explainer, explainer_of, problem_of
from monocf.features.column import Column, describe
from monocf.features.feature import Feature, formulas_of
from monocf.features.inference import infer_schema
from monocf.features.schema import Schema
from monocf.frames.table import Table, cells_of, typed
from monocf.problem.problem import Overrides
from monocf.problem.report import FitReport
from monocf.problem.settings import Settings
from monocf.readers.plausibility import PlausibilityModel
from monocf.readers.trained import TrainedModel, training_matrix
from monocf.tables import are_dates, match_levels

DEFAULT_PARAMS = {"n_estimators": 100, "max_depth": 4, "learning_rate": 0.1}
_RESERVED = ("monotone_constraints", "feature_types", "enable_categorical", "missing", "objective")
_GIVEAWAY_AUC, _GIVEAWAY_SAMPLE = 0.995, 5_000
_SIGNS = {"more": 1, "up": 1, "less": -1, "down": -1}


@checks_keywords
def fit(
    table: Any,
    target: str,
    desired: Any,
    features: Overrides = None,
    *,
    cutoff: float | str | None = None,
    id: str | None = None,
    ignore: Sequence[str] | None = None,
    params: Mapping[str, Any] | None = None,
    seed: int = 0,
    folds: int = 5,
    companions: int = 0,
    plausible: float | None = None,
    derived: Mapping[str, str] | None = None,
    rules: Sequence[str] | None = None,
    one_hot: Mapping[str, Sequence[str]] | None = None,
    margin: float = 0.0,
    also: Sequence[Any] | None = None,
    reason_groups: Mapping[str, Sequence[str]] | None = None,
    require: Mapping[str, str] | None = None,
    reason_codes: Mapping[str, Mapping[str, Any]] | None = None,
    scores: Mapping[str, Any] | None = None,
    lasting: float | None = None,
    retrained: Sequence[Any] | None = None,
    slips: Mapping[str, Any] | None = None,
) -> Explainer:
    """Train monotone XGBoost on a raw table, and return its explainer. `explainer.report` describes the model.

    Args:
        table: The training rows. Text categories and empty cells are fine.
        target: The column with the outcome.
        desired: The outcome that people want. All others count as a refusal.
        features: What may change, and with `better`, which way each column must move the model.
        ignore: Columns to keep from the model, such as protected attributes.
        params: Options for `xgboost.XGBClassifier`. By default 100 trees of depth 4, with a learning rate of 0.1.
        seed: Seeds training, the folds and the resamples.
        folds: How many folds the reported AUC comes from. 0 skips it.
        companions: How many more models to train on resamples of the rows. They must all accept an answer too.
        plausible: Train an isolation forest on the accepted rows, and allow only answers that it finds usual. This is
            the share of those rows that it must find usual, such as 0.95.
        lasting: The share of answers that a retrained model should accept, such as 0.9. Unless `retrained` is given,
            30 more models are trained on resamples to find out what that takes.

    The other arguments are those of `Explainer`. Constant columns, dates, and text that differs in nearly every row are
    left out. The report says so, and gives the cross-validated AUC with and without the constraints.

    Examples:
        >>> fitted = monocf.fit(loans, "approved", "yes", {"income": "up"}, id="applicant_id", ignore=["gender"])
    """
    settings = Settings.from_arguments(locals())
    for name, given in (("seed", seed), ("folds", folds), ("companions", companions)):
        if isinstance(given, bool) or not isinstance(given, Integral) or not 0 <= given < 2**32:
            raise SettingError(f"{name} is {given!r}. Expected a whole number from 0 up.")
    if plausible is not None and (
        isinstance(plausible, bool) or not isinstance(plausible, Real) or not 0 < plausible <= 1
    ):
        raise SettingError(f"plausible is {plausible!r}. Expected a share above 0 and at most 1, such as 0.95.")
    raw = Table.wrap(table)
    left_out = _roles(raw, target, settings, ignore or ())
    wanted, known, classes = _outcomes(raw, target, settings.desired)
    # Formulas may read a column that the model does not, so ignored columns stay in the case base.
    in_formulas = " ".join(
        map(
            str, [*settings.derived.values(), *settings.rules, *settings.require.values(), *settings.threshold.formulas]
        )
    )
    in_formulas += " ".join(
        f" {x}" for f in settings.features.values() for x in (*formulas_of(f).values(), *(f.moves or ()))
    )
    cases = typed(raw, settings.features, keep=[name for name in left_out if name not in in_formulas])
    cases = Table.wrap(cases.frame[np.flatnonzero(known)].to_native())
    left_out |= _useless(cases, settings, left_out)
    inputs = [name for name in dict.fromkeys([*cases.names, *settings.derived]) if name not in left_out]
    if not inputs:
        raise DataError(f"No column is left to predict {target} from. Left out: {', '.join(left_out)}.")

    outputs = [settings.output_name, *map(str, scores or ())]
    schema = infer_schema(cases, inputs, settings.features, model_levels={}, outputs=outputs, **settings.formulas)
    matrix = training_matrix(schema, schema.encode_all(cases))
    signs = [_sign(schema.column_named(name), settings.feature(name)) for name in inputs]
    constant = _constant(schema, matrix)
    for name in (name for name in constant if settings.feature(name).change != "never"):
        warn(f"{name} is the same in every row, so the model learns nothing from it, and changing it can do nothing.")
    for name, alone in _giveaways(schema, matrix, wanted):
        warn(
            f"{name} alone predicts {target} with an AUC of {alone:.3f}, so it may give the outcome away. "
            "If it is known only after the decision, list it in ignore."
        )
    trainer = _Trainer(schema, params or {}, seed)
    random = np.random.default_rng(seed)
    samples = [np.arange(len(wanted)), *(_resample(wanted, random) for _ in range(companions))]
    complete = tuple(name for name, cells in zip(inputs, matrix.T, strict=True) if not np.isnan(cells).any())

    def trained_on(rows: Ints) -> TrainedModel:
        return TrainedModel(trainer.train(matrix[rows], wanted[rows], signs), schema, classes, complete)

    main, *others = map(trained_on, samples)
    if lasting is not None and retrained is None:
        retrained = [trained_on(_resample(wanted, random, is_stratified=False)) for _ in range(MEMBERS + JUDGES)]
    options = {**vars(settings), "desired": classes[1]}
    frame, also = cases.frame.to_native(), [*others, *(also or ())]
    if plausible is not None:
        alone = assemble([main], frame, None, replace(settings, desired=classes[1]), scores)
        also.append(PlausibilityModel.fit(schema, matrix[alone.decide(alone.cases)[1]], plausible, seed))
    problem = problem_of(Explainer(main, frame, also=also, scores=scores, retrained=retrained, **options))

    folds = min(folds, int(wanted.sum()), int((~wanted).sum()))
    auc = trainer.cross_validate(matrix, wanted, signs, folds) if folds > 1 else None
    report = FitReport(
        str(target),
        len(wanted),
        {
            name: "the same in every row" if name in constant else _in_words(schema.column_named(name), sign)
            for name, sign in zip(inputs, signs, strict=True)
        },
        {name: why for name, why in left_out.items() if name != target},
        problem.decision.describe().replace(f"the model predicts {classes[1]}", f"P({classes[1]}) > 0.5"),
        float(problem.decision.decide(problem.decision.cases)[1].mean()),
        auc,
        trainer.cross_validate(matrix, wanted, [0] * len(signs), folds) if folds > 1 and any(signs) else auc,
        folds if folds > 1 else 0,
    )
    return explainer_of(replace(problem, report=report))


class _Trainer:
    def __init__(self, schema: Schema, params: Mapping[str, Any], seed: int) -> None:
        if not isinstance(params, Mapping):
            raise SettingError(f"params is {params!r}. Expected a mapping, such as {{'max_depth': 3}}.")
        for name in params.keys() & set(_RESERVED):
            raise SettingError(f"params sets {name}, which fit works out from the table and features. Leave it out.")
        known = {*xgboost.XGBClassifier().get_params(), "eta", "lambda", "alpha", "rate_drop", "skip_drop", "one_drop"}
        for name in params.keys() - known:
            raise SettingError(f"params names {name!r}, which XGBClassifier does not take. {suggest(name, known)}")
        defaults = {name: x for name, x in DEFAULT_PARAMS.items() if not (name == "learning_rate" and "eta" in params)}
        self.seed = seed
        self.params = {**defaults, "random_state": seed, **params, "enable_categorical": True}
        self.params["feature_types"] = ["c" if schema.column_named(name).nominal else "q" for name in schema.inputs]

    def train(self, matrix: Floats, wanted: Bools, signs: Sequence[int]) -> Any:
        try:
            return xgboost.XGBClassifier(**self.params, monotone_constraints=tuple(signs)).fit(
                matrix, wanted.astype(int)
            )
        except (ValueError, TypeError) as error:
            raise SettingError(f"XGBoost cannot train with these params: {str(error).splitlines()[0]}") from error

    def cross_validate(self, matrix: Floats, wanted: Bools, signs: Sequence[int], folds: int) -> float:
        scores = []
        for train, test in StratifiedKFold(folds, shuffle=True, random_state=self.seed).split(matrix, wanted):
            model = self.train(matrix[train], wanted[train], signs)
            scores.append(_auc(model.predict_proba(matrix[test])[:, 1].astype(np.float64), wanted[test]))
        return float(np.mean(scores))


def _roles(table: Table, target: str, settings: Settings, ignore: Sequence[str]) -> dict[str, str]:
    """The columns that the user keeps from the model, and why."""
    if isinstance(ignore, str):
        raise SettingError(f"ignore is {ignore!r}. Expected a list of columns, such as [{ignore!r}].")
    roles = [*((name, "ignore") for name in ignore), (settings.id, "id"), (target, "target")]
    for name, role in roles:
        if name is not None and str(name) not in table.names:
            raise SettingError(f"{role} names {name!r}, which is not a column. {suggest(name, table.names)}")
    if target in settings.features:
        raise SettingError(f"{target!r} is both the target and a feature. Take it out of features.")
    return {str(name): "ignored" if role == "ignore" else f"the {role}" for name, role in roles if name is not None}


def _outcomes(table: Table, target: str, desired: Any) -> tuple[Bools, Bools, tuple[Any, Any]]:
    """Which labelled rows have the desired outcome, which rows are labelled, and the two classes."""
    alone = Table.wrap(table.frame.select(table.names[str(target)]).to_native())
    cells = typed(alone, {str(target): Feature("never", kind="category")})[str(target)]
    column = describe(str(target), cells, Feature("never", kind="category"))
    labels, positions = (column.levels or ())[: column.offered], column.encode(cells)[0]
    at = match_levels([desired], labels)[0] if isinstance(desired, str | int | float) else -1
    if not at >= 0:
        raise SettingError(f"desired is {desired!r}, which {target} never is. {suggest(desired, labels)}")
    known = ~np.isnan(positions)
    if (positions[known] == at).all():
        raise DataError(f"{target} is {desired!r} in every row. Expected some rows with another outcome to learn from.")
    if not known.all():
        warn(f"{(~known).sum():,} rows have no {target}, and are left out.")
    label, others = labels[int(at)], [x for position, x in enumerate(labels) if position != at]
    if len(others) > 1:
        shown = ", ".join(map(repr, others[:8])) + (", ..." if len(others) > 8 else "")
        warn(f"Every {target} but {label!r} counts as a refusal: {shown}.")
    return positions[known] == at, known, (others[0] if len(others) == 1 else f"not {label}", label)


def _useless(table: Table, settings: Settings, left_out: Mapping[str, str]) -> dict[str, str]:
    """Columns that the user did not mention and that a model could learn nothing from, or only by rote."""
    mentioned = {*left_out, *settings.features, *settings.derived, *(x for g in settings.one_hot.values() for x in g)}
    useless = {}
    for name in (name for name in table.names if name not in mentioned):
        series = table[name]
        if series.dtype.is_temporal() or series.dtype.is_nested():
            useless[name] = f"its type is {series.dtype}"
            continue
        if not series.dtype.is_numeric() and are_dates(cells_of(series.drop_nulls().head(1000))):
            useless[name] = "dates"
            continue
        distinct, filled = series.drop_nulls().n_unique(), len(series) - series.null_count()
        if distinct == 0 or (distinct == 1 and filled == len(series)):
            useless[name] = "the same in every row"
        elif not series.dtype.is_numeric() and distinct > 20 and distinct > 0.9 * filled:
            useless[name] = "different text in nearly every row, like an id"
    return useless


def _constant(schema: Schema, matrix: Floats) -> list[str]:
    """The model's inputs that have one value wherever they are filled, and that no formula reads."""
    read = {schema.columns[at].name for expression in schema.derivations for at in expression.sources}
    read.update(schema.rates)
    varies = np.fmin.reduce(matrix) < np.fmax.reduce(matrix)
    return [name for name, x in zip(schema.inputs, varies, strict=True) if not x and name not in read]


def _giveaways(schema: Schema, matrix: Floats, wanted: Bools) -> Iterator[tuple[str, float]]:
    """The inputs that predict the outcome almost perfectly on their own, each with its AUC."""
    rows = np.random.default_rng(0).permutation(len(wanted))[:_GIVEAWAY_SAMPLE]
    wanted = wanted[rows]
    if min(wanted.sum(), (~wanted).sum()) < 10:  # With so few, a column can do that by chance.
        return
    for name, cells in zip(schema.inputs, matrix[rows].T, strict=True):
        codes = np.unique(cells, return_inverse=True)[1]  # Missing cells come last.
        if schema.column_named(name).nominal:
            # A row is scored by the other rows of its level, or else many rare levels would look like knowledge.
            others = np.bincount(codes)[codes] - 1
            candidates = [(np.bincount(codes, wanted)[codes] - wanted + wanted.mean()) / (others + 1)]
        else:
            missing_first = np.where(np.isnan(cells), -1, codes)
            candidates = [codes, -codes, missing_first, -missing_first]
        if (auc := max(_auc(scores, wanted) for scores in candidates)) >= _GIVEAWAY_AUC:
            yield name, auc


def _auc(scores: Any, wanted: Bools) -> float:
    ones = int(wanted.sum())
    return float(rankdata(scores)[wanted].mean() - (ones + 1) / 2) / (len(wanted) - ones)


def _sign(column: Column, feature: Feature) -> int:
    sign = _SIGNS.get(feature.better or feature.change, 0)
    if sign and column.nominal:
        raise SettingError(
            f"{column.name} is a category without an order, so it has no more or less, and no up or down. "
            f"Order it with levels={list((column.levels or ())[: min(column.offered, 6)])}, or use 'any'."
        )
    return sign


def _resample(wanted: Bools, random: np.random.Generator, is_stratified: bool = True) -> Ints:
    """A bootstrap sample that has both outcomes. If stratified, it has as many rows of each as the table."""
    count = wanted.sum() if is_stratified else np.clip(random.binomial(len(wanted), wanted.mean()), 1, len(wanted) - 1)
    return np.concatenate(
        [random.choice(np.flatnonzero(wanted), count), random.choice(np.flatnonzero(~wanted), len(wanted) - count)]
    )


def _in_words(column: Column, sign: int) -> str:
    kind = column.kind if column.levels is None else f"{column.kind}, {column.offered} levels"
    return kind + ("", ", more is better", ", less is better")[sign]
