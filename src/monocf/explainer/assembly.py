"""Put a decision together from the user's models, case base and settings."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from monocf.advice.lasting import FEWEST_MODELS, JUDGES, MEMBERS, calibrate
from monocf.arrays import Floats, evenly
from monocf.decision.agreement import CASE_PROBES, PLATFORM_SLACK, check_row_by_row
from monocf.decision.decision import MAIN_OUTPUTS, Decision
from monocf.decision.intake import dtypes_of
from monocf.decision.slips import each_slip
from monocf.errors import DataError, ModelError, MonocfError, SettingError, suggest, warn
from monocf.features.column import categories_of
from monocf.features.feature import plain
from monocf.features.inference import infer_schema, table_names
from monocf.features.schema import Schema
from monocf.formulas.language import names_in
from monocf.frames.table import Table
from monocf.persistence.model_files import opened
from monocf.predictor.original import OriginalRows
from monocf.predictor.predictor import Predictor, transform_output
from monocf.problem.problem import Problem
from monocf.problem.settings import Settings, make_request
from monocf.readers.function import Function
from monocf.readers.points.table import PointsTable
from monocf.readers.reader import Needs, Reader, reader_for, title
from monocf.tables import match_levels

_CALIBRATION_SECONDS = 2  # for one case in one trial


def assemble(
    natives: Sequence[Any],
    data: Any,
    columns: Sequence[str] | None,
    settings: Settings,
    scores: Mapping[str, Any] | None = None,
) -> Decision:
    """`natives` are the main model and its companions."""
    is_array = isinstance(data, np.ndarray)
    readers = [reader_for(opened(native), settings.by_score) for native in natives]
    _check_kinds(readers, settings)
    if columns is not None and not is_array:
        raise SettingError("columns names the columns of a NumPy array. A data frame has its own names: leave it out.")
    table = Table.wrap(data, readers[0].needs.names if columns is None else [str(name) for name in columns])
    if settings.id is not None and settings.id in settings.features:
        raise SettingError(f"{settings.id!r} is both the id and a feature. Take it out of one.")
    labels, scorers = [settings.desired] * len(readers), _scorers(scores or {}, table, settings, is_array)
    readers, labels = [*readers, *(x for x, _ in scorers.values())], [*labels, *(x for _, x in scorers.values())]
    readers = [
        x.settled(table, settings.features, settings.derived) if isinstance(x, PointsTable) else x for x in readers
    ]
    inputs: list[tuple[str, ...]] = []
    for reader in readers:
        inputs.append(_inputs(reader.needs, table, settings, inputs[0] if inputs else ()))
    # Where several models know a column, the first has the last word.
    needs = [(reader.needs, names) for reader, names in zip(readers, inputs, strict=True)][::-1]
    schema = infer_schema(
        table,
        inputs[0],
        settings.features,
        more_inputs=[name for names in inputs[1:] for name in names],
        model_levels={names[at]: levels for own, names in needs for at, levels in own.categories.items()},
        model_codes=_missing_codes(readers, inputs, settings.derived),
        special_codes={names[at]: codes for own, names in needs for at, codes in own.codes.items()},
        passes_through=all(reader.takes_any_cell for reader in readers),
        outputs=[settings.output_name, *scorers],
        **settings.formulas,
    )
    cases, found = schema.encode_all(table), schema.columns_in(table)
    original, predictor = OriginalRows.of(schema, table, found), _predictors(schema, cases, table, settings, is_array)
    models = list(map(predictor, readers, inputs, labels))
    decision = Decision(schema, cases, tuple(models), settings.threshold, settings.margin, each_slip(settings.slips))
    _try_out(decision)
    misread = None if original is None else _misreading(decision, original)
    decision = replace(decision, misread=misread) if misread else decision
    for model in models if decision.graph is None else ():
        check_row_by_row(model)
    return decision


def with_lasting(problem: Problem, retrained: Any, data: Any, columns: Sequence[str] | None) -> Problem:
    """The problem whose advice lasts as its settings ask. `data` and `columns` are as `assemble` had them."""
    decision, settings = problem.decision, problem.settings
    if settings.lasting is None:
        if retrained is not None:
            raise SettingError("retrained is given, and only lasting reads it. Add a rate, such as lasting=0.9.")
        return problem
    if not isinstance(retrained, list | tuple) or len(retrained) < FEWEST_MODELS:
        got = len(retrained) if isinstance(retrained, list | tuple) else retrained and f"a {type(retrained).__name__}"
        raise SettingError(
            f"lasting needs retrained, a list of {FEWEST_MODELS} or more models, and got {got or 'none'}. Train "
            f"{MEMBERS + JUDGES} as you would retrain this one, each on its own resample of the rows."
        )
    main, schema = decision.model, decision.schema
    table = Table.wrap(data, main.reader.needs.names if columns is None else [str(name) for name in columns])
    predictor, models = _predictors(schema, decision.cases, table, settings, isinstance(data, np.ndarray)), []
    for at, native in enumerate(retrained):
        try:
            reader = reader_for(opened(native), settings.by_score)
            if isinstance(reader, PointsTable):
                reader = reader.settled(table, settings.features, settings.derived)
            if reader.kind != main.kind:
                raise ModelError(f"it gives a {reader.kind}. Expected a {main.kind}, as from the main model.")
            inputs = _inputs(reader.needs, table, settings, main.inputs)
            for name in (name for name in inputs if name not in schema.index):
                raise ModelError(f"it reads {name!r}, which the decision does not. Expected the main model's columns.")
            models.append(predictor(reader, inputs, settings.desired))
            _try_out(replace(decision, models=(models[-1], *decision.scorers.values())))
        except MonocfError as error:
            raise ModelError(f"retrained[{at}]: {error}") from error
    request = make_request(problem.limits, 1, 3, True, _CALIBRATION_SECONDS, None)
    decision, report = calibrate(decision, models, settings.lasting, request)
    return replace(problem, decision=decision, lasting=report)


def with_model(problem: Problem, native: Any) -> Problem:
    """Another model under the same threshold and policy."""
    schema = problem.decision.schema
    cases = schema.to_pandas(problem.decision.cases, schema.stored)
    cases, columns = (cases.to_numpy(), list(cases)) if problem.array_columns else (cases, None)
    scores = {name: (x.native, x.classes[x.desired]) for name, x in problem.decision.scorers.items()}
    return Problem(assemble([native], cases, columns, problem.settings, scores), problem.settings)


def _missing_codes(
    readers: Sequence[Reader], inputs: Sequence[Sequence[str]], derived: Mapping[str, str]
) -> Callable[[str], list[float]]:
    """For a column, the numbers that mean missing to the models that read it, or if none does, to the main model.

    A fraud model that takes 0 for missing must not keep advice from lowering late payments, which it never sees, to 0.
    """
    reads = [set(names) for names in inputs]
    for names in reads:
        while behind := {source for name in names & derived.keys() for source in names_in(derived[name])} - names:
            names |= behind

    def codes(name: str) -> list[float]:
        own = [reader for reader, names in zip(readers, reads, strict=True) if name in names]
        return [code for reader in own or readers[:1] for code in reader.missing_codes]

    return codes


def _predictors(
    schema: Schema, cases: Floats, table: Table, settings: Settings, is_array: bool
) -> Callable[[Reader, tuple[str, ...], Any], Predictor]:
    """Makes the predictor of a reader, given the columns that it reads and the label of its desired class."""
    found = schema.columns_in(table)
    original = OriginalRows.of(schema, table, found)
    ordered = {name for name, feature in settings.features.items() if feature.levels is not None}
    ordered |= {name for name in found if name in table.names and categories_of(table[name]) is not None}

    def predictor(reader: Reader, names: tuple[str, ...], label: Any) -> Predictor:
        desired = _position(label, reader) if reader.kind == "probability" else 0
        takes_arrays = reader.names is None and (is_array or reader.width is not None)
        model = Predictor(reader, schema, cases, names, desired, takes_arrays, transform_output())
        model.check_cases(ordered, settings.features)
        if not reader.needs.computes:
            return model
        return model.retyped(schema, model.usable(dtypes_of(model, schema, found, original, cases, files=False)))

    return predictor


def _scorers(
    scores: Mapping[str, Any], table: Table, settings: Settings, is_array: bool
) -> dict[str, tuple[Reader, Any]]:
    """The models of `scores` that requirements read, each with the label of its class."""
    if not isinstance(scores, Mapping):
        raise SettingError(f"scores is a {type(scores).__name__}. Expected names with models: {{'fraud': model}}.")
    scorers, read = {}, {name for source in settings.require.values() for name in names_in(source)}
    for name, given in ((str(name), given) for name, given in scores.items()):
        if name in MAIN_OUTPUTS:
            raise SettingError(
                f"scores calls a model {name!r}, which is the main model's output. Give it another name."
            )
        if name in {*table.names, *settings.derived, *settings.one_hot, *settings.features}:
            warn(
                f"{name!r} is both in scores and a column, so requirements read the column. Rename the score to use it."
            )
        elif name not in read:
            warn(f"No requirement reads the score {name!r}, so it decides nothing. Add one, such as '{name} < 0.05'.")
        else:
            scorers[name] = _scorer(name, given, is_array)
    return scorers


def _scorer(name: str, given: Any, is_array: bool) -> tuple[Reader, Any]:
    has_label = isinstance(given, tuple) and len(given) == 2 and isinstance(plain(given[1]), str | int | float)
    native = opened(given[0] if has_label else given)
    reader = reader_for(native)
    if isinstance(reader, Function):
        reader.prefer_scores()  # requirements compare its number as it is, so it need not be a probability
    if reader.kind == "label" and (reader := reader_for(native, by_score=True)).kind == "label":
        raise ModelError(f"The score {name!r} is a {title(native)}. Expected a classifier, or a regressor.")
    if reader.needs.names is None and reader.needs.width is not None and not is_array:
        raise ModelError(
            f"The model of the score {name!r} does not know the names of its columns. Train it on a data frame, "
            "or pass a function of a frame that picks them."
        )
    return reader, plain(given[1]) if has_label else reader.classes[-1]


def _check_kinds(models: Sequence[Reader], settings: Settings) -> None:
    name, kind = title(models[0].native), models[0].kind
    if kind == "label":
        raise ModelError(
            f"Got a {name}. Expected a fitted classifier with predict_proba, or a regressor with at_least or at_most. "
            "An outlier detector goes in also."
        )
    if settings.by_score and kind != "score":
        raise SettingError(f"at_least and at_most are for scores, and {name} gives probabilities. Set cutoff instead.")
    for model in models:
        if model.kind == "score" and not settings.by_score:
            raise ModelError(
                f"The {title(model.native)} gives a number, and no probabilities. Expected a classifier with "
                "predict_proba, or at_least or at_most to say which numbers are accepted."
            )


def _inputs(needs: Needs, table: Table, settings: Settings, main_inputs: tuple[str, ...]) -> tuple[str, ...]:
    if needs.names is not None:
        return table_names(needs.names, table, settings.derived)
    inputs = tuple(name for name in table.names if name != settings.id)
    if needs.width is not None and len(inputs) != needs.width:
        inputs = main_inputs or inputs
    if needs.width is not None and len(inputs) != needs.width:
        raise DataError(
            f"The model reads {needs.width} unnamed columns, and the case base has {len(inputs)}. "
            "Pass exactly the columns that it was trained on, in that order, and name any id column with id=."
        )
    return inputs


def _position(desired: Any, model: Reader) -> int:
    position = match_levels([desired], model.classes)[0] if isinstance(desired, str | int | float) else -1
    if not position >= 0:
        raise SettingError(
            f"desired is {desired!r}, which is not a class of the model. {suggest(desired, model.classes)}"
        )
    return int(position)


def _misreading(decision: Decision, original: OriginalRows) -> str | None:
    """The trees are checked against a model's answers for points, so those must be its answers for the user's cells."""
    rows = evenly(np.flatnonzero(decision.takes(decision.cases)), CASE_PROBES)
    for model in decision.models:
        ours, theirs = (model.outputs(decision.cases[rows], cells) for cells in (None, original[rows]))
        relative = PLATFORM_SLACK if model.kind == "score" else 0
        if count := (~np.isclose(ours, theirs, relative, PLATFORM_SLACK, equal_nan=True)).any(axis=1).sum():
            return f"it scores {count:,} of {len(rows):,} cases differently once their cells are converted"
    return None


def _try_out(decision: Decision) -> None:
    """Fail now, and clearly, if a model cannot score the case base."""
    usable = decision.taken_cases()[:20]
    if not len(usable):
        names = ", ".join(decision.schema.columns[at].name for at in decision.domain.columns)
        raise DataError(
            f"The model can take no row of the case base. Check the categories and empty cells of: {names}."
        )
    for source in decision.threshold.formulas:
        if np.isnan(decision.schema.evaluate(source, decision.cases)).all():
            raise DataError(f"{source!r} has no value for any row of the case base. Check the columns that it reads.")
    for model in decision.models:
        try:
            shape = model.outputs(usable).shape
        except MonocfError:
            raise
        except Exception as error:
            raise ModelError(
                f"The model cannot score the case base: {type(error).__name__}: {error}. "
                "Pass a fitted model, and the table as it saw it in training."
            ) from error
        if shape != (len(usable), len(model.classes)):
            raise ModelError(f"predict_proba gave the shape {shape}. Expected one row a case and one column a class.")
        if model.kind == "label":
            model.predictions(usable)
