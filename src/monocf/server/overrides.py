"""A request's own limits, checked against the explainer's."""

from collections.abc import Mapping

from monocf.errors import SettingError
from monocf.features.feature import Feature, read_features
from monocf.features.limits import Limit
from monocf.problem.problem import Problem
from monocf.server import bounds
from monocf.server.bounds import Refusal, Refusals
from monocf.server.messages import Change, Override


def read_overrides(problem: Problem, given: Mapping[str, Change | Override] | None) -> dict[str, Feature]:
    """Each is tried by itself, so that a refusal can name the feature."""
    overrides: dict[str, Feature] = {}
    refusals = []
    for name, entry in (given or {}).items():
        options = {"change": entry} if isinstance(entry, str) else entry.model_dump(exclude_none=True)
        try:
            override = read_features({name: {"change": problem.settings.feature(name).change, **options}})
            _check_size(name, problem.limits_with(override)[1], problem.limits)
            overrides |= override
        except SettingError as error:
            refusals.append(Refusal(422, str(error), "body", "features", name))
        if len(refusals) == bounds.FAULTS:
            break
    if refusals:
        raise Refusals(refusals)
    return overrides


def _check_size(name: str, asked: tuple[Limit, ...], standing: tuple[Limit, ...]) -> None:
    """Some searches list every allowed value, and the lists are cached."""
    size, own = (
        sum((x.high - x.low) / x.step for x in limits if x.column.name == name and x.values is None)
        for limits in (asked, standing)
    )
    # A diagnosis may propose a wider range on the explainer's own step.
    if size > (most := max(bounds.GRID_VALUES, 2 * own)):
        raise SettingError(
            f"{name}: these limits allow {size:,.0f} values. Expected at most {most:,.0f}: "
            "set a larger step, or a narrower min and max."
        )
