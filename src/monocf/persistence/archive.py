"""Explainers to and from .mcf files. docs/file-format.md describes the format."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import Field

from monocf.advice.lasting import Lasting, consensus_of, given_models, with_consensus
from monocf.arrays import evenly
from monocf.caching import kept
from monocf.decision.decision import MAIN_OUTPUTS, Decision
from monocf.decision.slips import each_slip
from monocf.errors import ModelError, SettingError, warn
from monocf.features.limits import Limit
from monocf.features.schema import Schema
from monocf.frames.table import Table
from monocf.persistence.container import damage_in, read_entries, write_entries
from monocf.persistence.model_files import opened
from monocf.persistence.packing import unpack
from monocf.persistence.records import Count, Label, Record, SchemaRecord, dump_points, parse_points
from monocf.persistence.saved import SavedModel
from monocf.persistence.stored import ModelRecord, StoredGraph, StoredModel
from monocf.predictor.predictor import Predictor
from monocf.problem.consistency import Implied
from monocf.problem.problem import Problem
from monocf.problem.report import FitReport
from monocf.problem.settings import Settings
from monocf.readers.points.table import PointsTable
from monocf.search.base import changed

_CONSENSUS_FILES = "lasting/graph.json", "lasting/trees.parquet"


class _Spec(Record):
    features: dict[str, dict[str, Label | tuple[Label, ...] | dict[str, Label]]]
    desired: Label
    cutoff: float | str | None
    id: str | None
    derived: dict[str, str]
    rules: tuple[str, ...]
    one_hot: dict[str, tuple[str, ...]]
    margin: float
    reason_groups: dict[str, tuple[str, ...]]
    require: dict[str, str] = {}  # noqa: RUF012 (pydantic copies defaults)
    at_least: float | str | None = None
    at_most: float | str | None = None
    reason_codes: dict[str, dict[str, str | dict[str, str]]] = {}  # noqa: RUF012
    lasting: float | None = None
    slips: dict[str, tuple[float | str, ...]] = {}  # noqa: RUF012


class _Report(Record):
    target: str
    rows: Count
    columns: Annotated[dict[str, str], Field(min_length=1)]
    left_out: dict[str, str]
    rule: str
    accepted: float
    auc: float | None
    auc_unconstrained: float | None
    folds: Count


class _Manifest(Record):
    spec: _Spec
    table: SchemaRecord
    array_columns: tuple[str, ...]
    report: _Report | None
    implied: tuple[tuple[str, str, str], ...] = ()
    lasting: Lasting | None = None
    models: Annotated[tuple[ModelRecord, ...], Field(min_length=1)]
    model_hash: Annotated[str, Field(pattern="^[0-9a-f]{64}$")]


class _Role(NamedTuple):
    """Where a model stands among the arguments of `Explainer` and of `load`."""

    argument: str
    key: Any

    @property
    def name(self) -> str:
        return "The model" if self.argument == "model" else f"The model {self.argument}[{self.key!r}]"

    @property
    def how_to_pass(self) -> str:
        value = {"model": "...", "also": "[...]", "scores": f"{{{self.key!r}: ...}}"}[self.argument]
        return f"monocf.load(path, {self.argument}={value})"


def save(problem: Problem, path: str | PathLike[str]) -> None:
    decision, models = problem.decision, []
    roles = _roles(decision.schema, len(given_models(decision)))
    for saved, model, role in zip(_saved(decision), given_models(decision), roles, strict=True):
        models.append(saved := saved.with_file(model.native))
        if saved.packed is None and not isinstance(model.reader, StoredModel):
            outcome = (
                "Loading will use its stored graph, unless you pass it" if saved.graph else "Pass it when you load"
            )
            message = (
                f"{role.name} is left out of {str(path)!r}, because {saved.record.left_out}. "
                f"{outcome}: {role.how_to_pass}."
            )
            warn(message)
    manifest = _Manifest(
        spec=_Spec(**problem.settings.to_spec()),
        table=SchemaRecord.of(decision.schema),
        array_columns=problem.array_columns,
        implied=problem.implied,
        lasting=problem.lasting,
        report=None if problem.report is None else _Report(**vars(problem.report)),
        models=tuple(saved.record for saved in models),
        model_hash=problem.saved_hash or _hash(models),
    )
    entries = {"explainer.json": manifest.dump(indent=1), "cases.parquet": dump_points(decision.schema, decision.cases)}
    entries |= {f"models/{at}/{name}": data for at, saved in enumerate(models) for name, data in saved.files()}
    if consensus := consensus_of(decision):
        graph = StoredGraph.of(consensus.reading())
        entries |= dict(zip(_CONSENSUS_FILES, (graph.outline, graph.trees), strict=True))
    write_entries(Path(path), entries)


def open_problem(
    path: str | PathLike[str],
    model: Any = None,
    also: Sequence[Any] | None = None,
    scores: Mapping[str, Any] | None = None,
    *,
    reads_files: bool,
) -> Problem:
    """As `monocf.load`. With `reads_files`, rows always reach a model in the case base's frame library."""
    if not isinstance(path, str | PathLike):
        raise SettingError(f"path is a {type(path).__name__}. Expected the path of a .mcf file.")
    path = Path(path)
    entries = read_entries(path)
    with damage_in(path):
        manifest = _Manifest.parse(entries["explainer.json"])
        settings, schema = Settings(**vars(manifest.spec)), manifest.table.restore()
        cases, models = parse_points(schema, entries["cases.parquet"]), []
        roles = _roles(schema, len(manifest.models))
        for at, (record, role) in enumerate(zip(manifest.models, roles, strict=True)):
            files = {name.removeprefix(f"models/{at}/"): data for name, data in entries.items()}
            is_held = settings.threshold.is_set and record.gives == manifest.models[0].gives
            uses_predict = role.argument != "scores" and (not is_held or (at > 0 and record.has_own_threshold))
            models.append(SavedModel.parse(record, files, schema, cases, uses_predict))
    count, names = sum(role.argument == "also" for role in roles), [x.key for x in roles if x.argument == "scores"]
    if also is not None and (not isinstance(also, list | tuple) or len(also) != count):
        raise SettingError(
            f"also must be a list of {count}, since {str(path)!r} was saved with that many more models. "
            "Put None for each that the file holds."
        )
    if scores is not None and not (isinstance(scores, Mapping) and scores.keys() <= {*names}):
        raise SettingError(f"scores must hold models under the names that {str(path)!r} was saved with: {names}.")
    passed = [model, *(also or [None] * count), *((scores or {}).get(name) for name in names)]
    predictors = [
        _restored(saved, role, path) if given is None else _taken_back(saved, given, settings, role, path)
        for saved, role, given in zip(models, roles, passed, strict=True)
    ]
    margin = max(settings.margin, manifest.lasting.margin) if manifest.lasting else settings.margin
    slips = each_slip(settings.slips)
    decision = Decision(schema, cases, tuple(predictors), settings.threshold, margin, slips, reads_files=reads_files)
    report = None if manifest.report is None else FitReport(**vars(manifest.report))
    with damage_in(path):
        if manifest.lasting and manifest.lasting.members:
            decision = with_consensus(decision, StoredGraph(*(entries[x] for x in _CONSENSUS_FILES)).restore(schema))
        problem = Problem(
            decision,
            settings,
            manifest.array_columns,
            report,
            tuple(Implied(*x) for x in manifest.implied),
            saved_hash=manifest.model_hash,
            lasting=manifest.lasting,
        )
        faults = problem.faults()
    for saved, role, given, predictor in zip(models, roles, passed, predictors, strict=True):
        if saved.record.may_be_inverted and given is None:
            _check_old_glm(predictor, problem.limits, role, path)
    for fault in faults:
        warn(f"Answers from {str(path)!r} may be wrong, so build it again. {fault}")
    return problem


def model_hash(problem: Problem) -> str:
    """The SHA-256 of the explainer's models as it reads them. Saving and loading keep it."""
    return problem.saved_hash or _hash_of(problem.decision)


def fingerprint(problem: Problem) -> str:
    """16 hexadecimal digits of a hash of all that decides a row. Limits on advice, labels and wording are left out."""
    decision, schema = problem.decision, problem.decision.schema
    codes = {column.name: list(map(float, column.codes)) for column in schema.columns if column.codes}
    parts = model_hash(problem), decision.model.desired, decision.threshold, schema.requirements, schema.derived, codes
    names = [list(decision.scorers)] if decision.scorers else []  # which model a requirement means
    return hashlib.sha256(json.dumps([*parts, *names], sort_keys=True).encode()).hexdigest()[:16]


@kept
def _hash_of(decision: Decision) -> str:
    return _hash(_saved(decision))


def _hash(models: Sequence[SavedModel]) -> str:
    return hashlib.sha256(b"".join(saved.fingerprint() for saved in models)).hexdigest()


def _saved(decision: Decision) -> list[SavedModel]:
    return [SavedModel.of(model, decision.held_to(model)[1]) for model in given_models(decision)]


def _restored(saved: SavedModel, role: _Role, path: Path) -> Predictor:
    """The library's own model where it comes back as it was, and else the stored graph."""
    trouble = f"{role.name} was left out of {str(path)!r}, because {saved.record.left_out}."
    if saved.packed:
        try:
            model = saved.adopt(unpack(saved.packed))
            # Another version of the library may predict the same, and yet lay out its trees in a way new to monocf.
            if saved.graph and not saved.packed.record.is_current():
                again = SavedModel.of(model, saved.uses_predict)
                if again.graph is None:
                    raise ModelError("monocf cannot read the trees of the version that is installed")
            return model
        except ModelError as reason:
            library = saved.packed.record
            trouble = (
                f"{role.name} in {str(path)!r}, saved by {library.name} {library.version}, cannot be restored, "
                f"because {reason}."
            )
    if saved.graph is None:
        raise ModelError(f"{trouble} Pass it from Python: {role.how_to_pass}.")
    with damage_in(path):
        model = saved.stand_in()
    message = (
        f"{trouble} Going on with its stored graph, which matches its predictions on {len(saved.probes.points):,} "
        f"trial rows. To have answers checked by the model itself, pass it: {role.how_to_pass}."
    )
    warn(message)
    return model


def _check_old_glm(model: Predictor, limits: Sequence[Limit], role: _Role, path: Path) -> None:
    """The file does not say whether its graph is inverted. The features that may move only one way show it."""
    cases, gain = evenly(model.taken_cases(), 200), 0.0
    for limit in (limit for limit in limits if limit.up != limit.down):
        columns = np.full((len(cases), 1), limit.index)
        ends = [changed(model.schema, cases, columns, np.full(columns.shape, end)) for end in (limit.low, limit.high)]
        low, high = (model.outputs(points)[:, model.desired] for points in ends)
        gain += np.nansum(high - low if limit.up else low - high)
    if not gain > 0:
        raise ModelError(
            f"{role.name} in {str(path)!r} is a binomial statsmodels GLM, which monocf 0.2 inverted if its outcome was "
            "a bool, a text or a category, and the directions of the features do not rule that out. Pass the fit, "
            f"which settles it: {role.how_to_pass}, and save again. Or build a new Explainer."
        )
    warn(
        f"{role.name} in {str(path)!r} is a statsmodels GLM from monocf 0.2, which left out any offset. "
        f"To have that checked, pass the fit: {role.how_to_pass}, and save again."
    )


def _taken_back(saved: SavedModel, given: Any, settings: Settings, role: _Role, path: Path) -> Predictor:
    if role.argument == "scores" and isinstance(given, tuple) and isinstance(given[-1], str | int | float):
        given = given[0]  # the file knows the label
    given = opened(given)
    if isinstance(given, PointsTable):
        cases = Table.wrap(saved.schema.to_pandas(saved.cases, saved.schema.stored))
        given = given.settled(cases, settings.features, settings.derived)
    try:
        return saved.adopt(given)
    except ModelError as reason:
        raise ModelError(
            f"{role.name} that was passed is not the {saved.record.kind} that {str(path)!r} was saved with: "
            f"{str(reason).rstrip('.')}. Pass that one, or build a new Explainer."
        ) from reason


def _roles(schema: Schema, count: int) -> list[_Role]:
    scorers = [_Role("scores", name) for name in schema.outputs if name not in MAIN_OUTPUTS]
    return [_Role("model", None), *(_Role("also", at) for at in range(count - 1 - len(scorers))), *scorers]
