"""From a table and a spec to an explainer, of a new model or of the user's own."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from monocf.arrays import Bools, Floats
from monocf.cli.jobs.spec import model_files
from monocf.decision.agreement import PLATFORM_SLACK
from monocf.decision.decision import Decision
from monocf.errors import DataError, SettingError, counted, suggest
from monocf.explainer.assembly import assemble
from monocf.explainer.core import Explainer, problem_of
from monocf.frames.convert import to_pandas
from monocf.frames.table import Table, typed
from monocf.persistence.model_files import open_model
from monocf.problem.settings import Settings
from monocf.readers.reader import Reader, reader_for
from monocf.tables import match_levels, match_names, parse_numbers

_TRAINING_KEYS = ("params", "seed", "folds", "companions", "plausible")
_SCHEMA_KEYS = ("id", "derived", "rules", "one_hot")
_FORMULA_KEYS = ("derived", "rules", "require", "cutoff", "at_least", "at_most")
CLEAR_AUC = 0.55
_NOT_COMPARED = "Not compared with recorded scores. To confirm that it reads the table rightly, pass --scores COLUMN."


def build(
    raw: pl.DataFrame,
    spec: Mapping[str, Any],
    files: Sequence[Path],
    scores: str | None = None,
    dtypes: Mapping[str, Any] | None = None,
) -> tuple[Explainer, list[str]]:
    """The explainer, and a description of it. `scores` names a column of recorded scores. `dtypes` are the file's.

    `files` hold the user's own model, or its folds. Without any, one is trained.
    """
    model = None if not files else files[0] if len(files) == 1 else list(files)
    if model is None and scores is not None:
        raise SettingError("--scores checks your own model against its recorded scores. Pass --model too.")
    if scores is not None and scores not in raw.columns:
        raise SettingError(f"--scores names {scores!r}, which is not a column. {suggest(scores, raw.columns)}")
    if model is None and "target" not in spec:
        raise SettingError('The spec has no target. Add the column to predict, such as target = "approved".')
    if model is not None and (unused := [key for key in _TRAINING_KEYS if key in spec]):
        raise SettingError(f"With --model nothing is trained, so take {' and '.join(unused)} out of the spec.")
    if raw.is_empty():
        raise DataError("The table has no rows. Expected the rows to train on.")
    for key, names in (("target", [spec.get("target")]), ("id", [spec.get("id")]), ("ignore", spec.get("ignore", ()))):
        for name in (name for name in names if name is not None and name not in raw.columns):
            raise SettingError(f"{key} names {name!r}, which is not a column. {suggest(name, raw.columns)}")

    by_score = "at_least" in spec or "at_most" in spec
    if model is None and by_score:
        raise SettingError("at_least and at_most are for your own regressor or scorecard. Pass --model, or set cutoff.")
    models = {path: reader_for(open_model(path), by_score) for path in (*files[:1], *spec.get("also", ()))}
    everyone = models | {path: reader_for(open_model(path)) for path in model_files(spec) if path not in models}
    cases = _cases(raw.drop(scores or []), spec, everyone, dtypes or {}) if everyone else raw
    desired, notes = (spec.get("desired", 1), []) if by_score else _desired_class(raw, cases, spec, models)
    if model is None:
        from monocf.explainer.training import fit

        if desired != spec["desired"]:
            raw = raw.with_columns(_as_classes(raw[spec["target"]], spec["desired"], desired))
        explainer = fit(raw, **{**spec, "desired": desired})
        return explainer, [*notes, str(explainer.report)]

    settings = {key: value for key, value in spec.items() if key not in ("target", "ignore")}
    explainer = Explainer(model, cases, **{**settings, "desired": desired})
    decision = problem_of(explainer).decision
    accepted = decision.decide(decision.taken_cases())[1].mean()
    kind = f"{len(files)} folds" if len(files) > 1 else type(explainer.model).__name__
    return explainer, [
        f"Read {kind} from {', '.join(map(str, files))}, with {len(cases):,} rows as the case base.",
        f"It reads {len(decision.schema.inputs)} columns: {', '.join(decision.schema.inputs)}",
        *decision.model.reader.as_read(decision.cases),
        *notes,
        _compare_scores(decision, raw[scores]) if scores else _NOT_COMPARED,
        f"Rule: {problem_of(explainer).decision.describe()}: {accepted:.0%} of rows",
    ]


def _compare_scores(decision: Decision, cells: pl.Series) -> str:
    """Check the model against the user's own record of its scores, to as many decimals as that has."""
    recorded, bad = parse_numbers(cells.cast(pl.String))
    is_scored = ~np.isnan(decision.score(decision.cases))
    rows, unscored = np.flatnonzero(is_scored & ~np.isnan(recorded)), (~is_scored & ~np.isnan(recorded)).sum()
    recorded, by_score = recorded[rows], decision.by_score
    if bad.any() or not len(rows) or not (by_score or ((recorded >= 0) & (recorded <= 1)).all()):
        expected = "numbers" if by_score else "probabilities from 0 to 1"
        raise DataError(f"--scores names {cells.name!r}. Expected {expected} there, or empty cells.")
    tried = range(0 if by_score else 2, 6)
    decimals = next((n for n in tried if np.allclose(recorded.round(n), recorded, rtol=0, atol=1e-7)), 6)
    outputs = decision.model.outputs(decision.cases[rows])
    slack = 0.5 * 10.0**-decimals + PLATFORM_SLACK * np.fmax(np.abs(outputs), 1)
    wrong = ~(np.abs(outputs - recorded[:, None]) <= slack)
    best = int(np.lexsort([np.abs(outputs - recorded[:, None]).sum(axis=0), wrong.sum(axis=0)])[0])
    name = "score" if by_score else f"P({decision.model.classes[best]})"
    if wrong[:, best].any():
        at = wrong[:, best].argmax()
        raise DataError(
            f"The model's {name} differs from {cells.name} in {wrong[:, best].sum():,} of {len(rows):,} rows, "
            f"such as row {rows[at] + 1:,}: {outputs[at, best]:.6f} against {recorded[at]:g}. Check that "
            "this is the same model, with each column's type and each category's order (levels) as in training."
        )
    text = f"Compared with {cells.name}: it is the model's {name} in all {len(rows):,} rows, to {decimals} decimals."
    return f"{text} Left out as unreadable, though scored there: {counted(unscored, 'row')}." if unscored else text


def _cases(raw: pl.DataFrame, spec: Mapping[str, Any], models: Mapping[Path, Reader], dtypes: Mapping[str, Any]) -> Any:
    """The table as saved models take it: without the target and ignored columns, and with text read."""
    left_out = dict.fromkeys(spec.get("ignore", ()), "ignore") | {spec.get("target"): "target"}
    spelt = {}
    for path, model in models.items():
        found = match_names(model.needs.names or (), raw.columns)
        for name in (name for name in found.values() if name in left_out):
            raise SettingError(f"{path} reads {name!r}, which the spec has as {left_out[name]}. Take it out there.")
        for at, levels in model.needs.categories.items():
            if model.needs.names and model.needs.names[at] in found and any(isinstance(level, str) for level in levels):
                cells = raw[found[model.needs.names[at]]]
                spelt[cells.name] = _respelt(cells.cast(pl.String), list(levels))
    in_formulas = " ".join(map(str, [spec.get(key, "") for key in _FORMULA_KEYS]))
    kept = [spelt.get(cells.name, cells) for cells in raw if cells.name not in left_out or cells.name in in_formulas]
    table = typed(Table.wrap(pl.DataFrame(kept)), spec["features"], keep=[spec.get("id", ""), *spelt])
    cases = to_pandas(table.frame.to_native())
    for name in (dtypes.keys() & table.names.keys()) - spelt.keys():
        cases[name] = pd.array(raw[name].to_list(), dtype=dtypes[name])
    return cases


def _respelt(cells: pl.Series, levels: list[Any]) -> pl.Series:
    """Categories as the model spells them, which may be with a space in front, or as digits."""
    distinct = cells.drop_nulls().unique().to_list()
    found = zip(distinct, match_levels(distinct, levels), strict=True)
    return cells.replace({cell: levels[int(at)] if at >= 0 else None for cell, at in found if not at < 0})


def _desired_class(
    raw: pl.DataFrame, cases: Any, spec: Mapping[str, Any], models: Mapping[Path, Reader]
) -> tuple[Any, list[str]]:
    """What the saved models call the desired outcome.

    Most model files know their classes only as 0 and 1, and a wrong guess would advise people how to get refused. So
    each model is scored against the target, even where the label is spelt like one of its classes.
    """
    if not models or "target" not in spec:
        return spec["desired"], []
    target, desired = spec["target"], spec["desired"]
    labels = raw[target].drop_nulls().unique().sort().to_list()
    outcomes = _as_classes(raw[target], desired, 1).to_numpy()
    if not (outcomes == 1).any():
        raise SettingError(
            f"desired is {desired!r}, which {target} never is. {suggest(desired, labels)} To name a class of the "
            "model instead, take target out of the spec and list that column in ignore."
        )
    chosen: dict[Path, Any] = {}
    notes = []
    for path, model in models.items():
        if model.kind == "label" and chosen:  # an outlier detector in also has no class for the outcome
            continue
        settings = Settings({}, model.classes[-1], **{key: spec[key] for key in _SCHEMA_KEYS if key in spec})
        decision = assemble([model], cases, None, settings)
        usable = decision.takes(decision.cases) & ~np.isnan(outcomes)
        scores = decision.model.outputs(decision.cases[usable])
        aucs = {label: _clear_auc(scores[:, at], outcomes[usable] == 1) for at, label in enumerate(model.classes)}
        clear = [label for label, auc in aucs.items() if auc]
        named = match_levels([desired], model.classes)[0]
        same_labels = named >= 0 and not (match_levels(labels, model.classes) < 0).any()
        if same_labels and (not clear or model.classes[int(named)] in clear):
            chosen[path] = model.classes[int(named)]
        elif not same_labels and len(clear) == 1:
            chosen[path] = clear[0]
            notes.append(
                f"Class {clear[0]} of {path} is {target} = {desired}: its AUC for that is {aucs[clear[0]]:.3f}."
            )
        else:
            finding = f"it is class {clear[0]!r} that predicts" if len(clear) == 1 else "no one class clearly predicts"
            raise SettingError(
                f"{path} has the classes {list(model.classes)}, and in this table {finding} {target} = {desired!r}. "
                f"Say which is meant: take target out of the spec, list {target!r} in ignore, and set desired to the "
                "model's own class for the outcome that people want."
            )
    first, *others = chosen.values()
    if any(other != first for other in others):
        each = ", ".join(f"{label!r} in {path}" for path, label in chosen.items())
        raise SettingError(f"The desired outcome is {each}. Expected models that were trained on the same labels.")
    return (first if notes else desired), notes


def _as_classes(cells: pl.Series, desired: Any, position: Any) -> pl.Series:
    """Outcomes as a saved model numbers them: `position` for the desired one, and another number for the rest."""
    distinct = cells.drop_nulls().unique()
    found = match_levels(distinct.to_list(), [desired])
    classes = [None if np.isnan(at) else position if at == 0 else int(not position) for at in found]
    return cells.replace_strict(distinct, classes, default=None, return_dtype=pl.Int64)


def _clear_auc(scores: Floats, wanted: Bools) -> float | None:
    """The area under the ROC curve, if it is well above a half and four standard errors from chance."""
    ones, zeros = int(wanted.sum()), int((~wanted).sum())
    if not ones or not zeros:
        return None
    auc = float(pl.Series(scores).rank().to_numpy()[wanted].mean() - (ones + 1) / 2) / zeros
    error = math.sqrt((ones + zeros + 1) / (12 * ones * zeros))
    return auc if auc >= max(CLEAR_AUC, 0.5 + 4 * error) else None
