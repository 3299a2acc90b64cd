"""The user's settings, checked."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import MISSING, dataclass, field, fields
from numbers import Integral, Real
from typing import Any

from monocf.deadline import check_time_limit
from monocf.decision.slips import read_slips
from monocf.decision.threshold import Threshold
from monocf.errors import SettingError, suggest
from monocf.features.feature import Feature, options_of, plain, read_features
from monocf.features.limits import Limit
from monocf.search.base import EFFORT, Request


@dataclass(frozen=True)
class Settings:
    """What `Explainer` takes beside models and tables. Short forms are expanded, and everything is copied."""

    features: Mapping[str, Any] = field(default_factory=dict)
    desired: Any = 1
    cutoff: float | str | None = None
    id: str | None = None
    derived: Mapping[str, str] = field(default_factory=dict)
    rules: Sequence[str] = ()
    one_hot: Mapping[str, Sequence[str]] = field(default_factory=dict)
    margin: float = 0.0
    reason_groups: Mapping[str, Sequence[str]] = field(default_factory=dict)
    require: Mapping[str, str] = field(default_factory=dict)
    at_least: float | str | None = None
    at_most: float | str | None = None
    reason_codes: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    lasting: float | None = None
    slips: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not isinstance(self.rules, list | tuple):
            raise SettingError(f"rules is {self.rules!r}. Expected a list, such as ['debt <= income'].")
        if not isinstance(self.derived, Mapping):
            raise SettingError(
                f"derived is {self.derived!r}. Expected a mapping, such as {{'ratio': 'debt / income'}}."
            )
        if not isinstance(self.require, Mapping):
            raise SettingError(
                f"require is {self.require!r}. Expected a name for each condition, as in {{'Adult': 'age >= 18'}}."
            )
        checked = {
            **self._checked_threshold(),
            "features": read_features(self.features),
            "desired": plain(self.desired),
            "require": {str(name): source for name, source in self.require.items()},
            "id": None if self.id is None else str(self.id),
            "derived": {str(name): source for name, source in self.derived.items()},
            "rules": tuple(self.rules),
            "one_hot": _groups("one_hot", self.one_hot),
            "reason_groups": _groups("reason_groups", self.reason_groups),
            "reason_codes": _reason_codes(self.reason_codes),
            "lasting": None if self.lasting is None else _rate(self.lasting),
            "slips": read_slips(self.slips),
        }
        for name, value in checked.items():
            object.__setattr__(self, name, value)

    @classmethod
    def from_arguments(cls, arguments: Mapping[str, Any]) -> "Settings":
        """Pick the settings out of the arguments of `Explainer` or `fit`. There None stands for an empty collection."""
        given = {x.name: arguments[x.name] for x in fields(cls) if x.name in arguments}
        collections = {x.name for x in fields(cls) if x.default_factory is not MISSING or x.default == ()}
        return cls(**{name: value for name, value in given.items() if name not in collections or value})

    @property
    def by_score(self) -> bool:
        return self.at_least is not None or self.at_most is not None

    @property
    def output_name(self) -> str:
        """What requirements call the main model's output."""
        return "score" if self.by_score else "probability"

    @property
    def threshold(self) -> Threshold:
        return Threshold(self.at_least, self.at_most) if self.by_score else Threshold(self.cutoff)

    @property
    def formulas(self) -> dict[str, Any]:
        """The arguments of `infer_schema` that tie columns together, or read them."""
        tying = {name: getattr(self, name) for name in ("derived", "rules", "one_hot", "require")}
        return {**tying, "more_formulas": self.threshold.formulas}

    def feature(self, name: str) -> Feature:
        feature: Feature = self.features.get(name) or Feature("never")
        return feature

    def to_spec(self) -> dict[str, Any]:
        """Plain values, from which `Settings(**spec)` gives these settings back."""
        features = {name: options_of(feature) for name, feature in self.features.items()}
        for options in (options for options in features.values() if "names" in options):
            options["names"] = {str(key): words for key, words in options["names"].items()}
        return {**vars(self), "features": features}

    def _checked_threshold(self) -> dict[str, Any]:
        cutoff = _end("cutoff", self.cutoff, "a probability above 0, up to 1")
        low, high = (_end(name, getattr(self, name), "a finite number") for name in ("at_least", "at_most"))
        margin = _number("margin", self.margin, "a number, such as 0.05")
        if self.by_score:
            if cutoff is not None:
                raise SettingError("cutoff is for a probability, and at_least and at_most for a score. Set one kind.")
            width = high - low if isinstance(low, float) and isinstance(high, float) else math.inf
            if width < 0:
                raise SettingError(f"at_least is {low:g} and at_most is {high:g}, so no score is accepted. Swap them.")
            room = width / 2
        else:
            if isinstance(cutoff, float) and not 0 < cutoff <= 1:
                raise SettingError(f"cutoff is {self.cutoff!r}. Expected a probability above 0, up to 1, such as 0.6.")
            room = 1.0 if isinstance(cutoff, str) else round(1 - (cutoff or 0.5), 15)
        if not 0 <= margin <= room or math.isinf(margin):
            most = "or more" if math.isinf(room) else f"to {room:g}"
            raise SettingError(f"margin is {self.margin!r}. Expected 0 {most}: it adds to the cutoff.")
        return {"cutoff": cutoff, "at_least": low, "at_most": high, "margin": margin}


def make_request(
    limits: tuple[Limit, ...],
    k: Any,
    max_changes: Any,
    distinct: Any,
    time_limit: Any,
    threads: Any,
    effort: Any = EFFORT,
) -> Request:
    if not limits:
        raise SettingError(
            "No feature may change, so there is nothing to search. "
            "Set at least one to 'up', 'down' or 'any', as in features={'income': 'up'}."
        )
    check_time_limit(time_limit)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return Request(
        limits,
        count("k", k),
        count("max_changes", max_changes),
        bool(distinct),
        None if time_limit is None else float(time_limit),
        min(count("threads", threads) or cores, 4 * cores),
        count("effort", effort),
    )


def count(name: str, given: Any) -> int | None:
    if given is not None and (isinstance(given, bool) or not isinstance(given, Integral) or int(given) < 1):
        raise SettingError(f"{name} is {given!r}. Expected a whole number from 1 up, or None.")
    return None if given is None else int(given)


def _number(name: str, given: Any, expected: str) -> float:
    if isinstance(given, bool) or not isinstance(given, Real) or math.isnan(given):
        raise SettingError(f"{name} is {given!r}. Expected {expected}.")
    return float(given)


def _rate(given: Any) -> float:
    expected = "a share above 0 and below 1, such as 0.9"
    if not 0 < (rate := _number("lasting", given, expected)) < 1:
        raise SettingError(f"lasting is {given!r}. Expected {expected}: no set of models can vouch for all advice.")
    return rate


def _end(name: str, given: Any, expected: str) -> float | str | None:
    """An end of the threshold. A number in quotes is a number."""
    if isinstance(given, str):
        try:
            given = float(given)
        except ValueError:
            if given.strip().endswith("%"):
                raise SettingError(f"{name} is {given!r}. Expected {expected}, such as 0.6, or a formula.") from None
            return str(given)
    if given is not None and math.isinf(_number(name, given, f"{expected}, or a formula")):
        raise SettingError(f"{name} is {given!r}. Expected {expected}, or a formula.")
    return None if given is None else float(given)


def _groups(name: str, given: Any) -> dict[str, tuple[str, ...]]:
    if isinstance(given, Mapping):
        groups = {str(group): plain(members) for group, members in given.items()}
        if all(isinstance(members, tuple) and members for members in groups.values()):
            return {group: tuple(map(str, members)) for group, members in groups.items()}
    raise SettingError(f"{name} is {given!r}. Expected names, each with a list of columns.")


def _reason_codes(given: Any) -> dict[str, dict[str, Any]]:
    if not isinstance(given, Mapping):
        raise SettingError(f"reason_codes is {given!r}. Expected a mapping, such as {{'income': {{'code': 'R01'}}}}.")
    return {str(name): _wording(f"reason_codes: {name}", x, ("code", "text", "missing")) for name, x in given.items()}


def _wording(where: str, entry: Any, keys: Sequence[str]) -> dict[str, Any]:
    if not isinstance(entry, Mapping) or not entry:
        raise SettingError(f"{where} is {entry!r}. Expected a code, a text or both: {{'code': 'R01', 'text': '...'}}.")
    wording: dict[str, Any] = {}
    for key, given in entry.items():
        if key not in keys:
            raise SettingError(f"{where} has the key {key!r}. {suggest(key, keys)}")
        if key == "missing":
            wording[key] = _wording(f"{where}: missing", given, ("code", "text"))
        elif (isinstance(given, str) and given.strip()) or (key == "code" and type(plain(given)) is int):
            wording[key] = str(given).strip()
        else:
            raise SettingError(f"{where}: {key} is {given!r}. Expected text.")
    return wording
