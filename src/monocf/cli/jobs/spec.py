"""The TOML spec, whose keys are the arguments of `monocf.fit`."""

from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from types import MappingProxyType
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from monocf.errors import SettingError, suggest
from monocf.features.feature import Feature, read_features

MAX_BYTES = 10_000_000
_DIRECTIONS = ("up", "down", "any", "never")
_NAME = (str,), 'a column\'s name in quotes, such as "approved"'
_WHOLE = (int,), "a whole number"
_SCORE = (int, float, str), "a score, such as 620, or a formula in quotes"
_TABLE = (dict,), "a section, with its name in square brackets on a line of its own"
KEYS: dict[str, tuple[tuple[type, ...], str]] = {
    "target": _NAME,
    "desired": ((str, int, float, bool), 'one label, such as "yes" or 1'),
    "id": _NAME,
    "ignore": ((list,), 'a list of columns, such as ["gender"]'),
    "cutoff": ((int, float, str), "a probability, such as 0.6, or a formula in quotes"),
    "at_least": _SCORE,
    "at_most": _SCORE,
    "margin": ((int, float), "a number, such as 0.05"),
    "rules": ((list,), 'a list of conditions, such as ["debt <= income"]'),
    "also": ((list,), 'a list of model files, such as ["challenger.json"]'),
    "lasting": ((int, float), "a share, such as 0.9"),
    "retrained": ((list,), 'a list of model files, such as ["resample_1.json", "resample_2.json"]'),
    "companions": _WHOLE,
    "plausible": ((int, float), "a share, such as 0.95"),
    "seed": _WHOLE,
    "folds": _WHOLE,
    "features": _TABLE,
    "derived": _TABLE,
    "require": _TABLE,
    "scores": _TABLE,
    "slips": _TABLE,
    "one_hot": _TABLE,
    "reason_groups": _TABLE,
    "reason_codes": _TABLE,
    "params": _TABLE,
}


def read_spec(path: Path) -> dict[str, Any]:
    """The keys that the file gives. `features` is always there, and `also`, `retrained` and `scores` hold paths."""
    spec = _parse(path)
    try:
        for key, value in spec.items():
            _check(key, value)
        if not spec.keys() & {"desired", "at_least", "at_most"}:
            raise SettingError('desired is missing. Add the outcome that people want, such as desired = "yes".')
        spec["features"] = _features(spec.get("features", {}))
        if "scores" in spec:
            spec["scores"] = {name: _score(name, entry, path.parent) for name, entry in spec["scores"].items()}
    except SettingError as error:
        raise SettingError(f"{path}: {error}") from None
    for key in spec.keys() & {"also", "retrained"}:
        spec[key] = [path.parent / file for file in spec[key]]
    return spec


def _score(name: str, entry: Any, folder: Path) -> Any:
    """A model's file, a list of folds' files, or `{ model = ..., label = ... }`."""
    if isinstance(entry, dict) and entry.keys() == {"model", "label"}:
        return _score(name, entry["model"], folder), entry["label"]
    if isinstance(entry, str):
        return folder / entry
    if isinstance(entry, list) and entry and all(isinstance(file, str) for file in entry):
        # Python's (model, label) can only be written as a list here.
        is_pair = len(entry) == 2 and not Path(entry[1]).suffix and not (folder / entry[1]).exists()
        return (folder / entry[0], entry[1]) if is_pair else [folder / file for file in entry]
    if isinstance(entry, list) and len(entry) == 2 and isinstance(entry[1], int | float):
        return _score(name, entry[0], folder), entry[1]
    raise SettingError(
        f'scores: {name} is {entry!r}. Expected a model file, such as "fraud.json", or with the class that is meant '
        '{ model = "fraud.json", label = 1 }.'
    )


def model_files(spec: Mapping[str, Any]) -> list[Path]:
    """The files of the models that a spec names."""
    scorers = [entry[0] if isinstance(entry, tuple) else entry for entry in spec.get("scores", {}).values()]
    folds = [file for entry in scorers for file in (entry if isinstance(entry, list) else [entry])]
    return [*spec.get("also", ()), *spec.get("retrained", ()), *folds]


def read_limits(path: Path, standing: Mapping[str, Feature]) -> dict[str, Feature]:
    """A file that holds only features, with or without the line `[features]`."""
    entries = _parse(path)
    try:
        if isinstance(entries.get("features"), dict) and not _is_feature(entries["features"]):
            for key in [key for key in entries if key != "features"]:
                raise SettingError(f"Expected only [features], but it also sets {key!r}. That needs a new monocf fit.")
            entries = entries["features"]
        return _features(entries, standing)
    except SettingError as error:
        raise SettingError(f"{path}: {error}") from None


def named_columns(spec: Mapping[str, Any]) -> list[str]:
    """The columns that a spec names, apart from the id. They locate a table's header."""
    groups = [group for group in spec.get("one_hot", {}).values() if isinstance(group, list)]
    names = [spec.get("target"), *spec.get("ignore", ()), *spec["features"], *(x for group in groups for x in group)]
    return [name for name in names if isinstance(name, str) and name not in spec.get("one_hot", {})]


def _parse(path: Path) -> dict[str, Any]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise SettingError(f"Cannot read {str(path)!r}: {error.strerror}. `monocf init` writes a spec.") from None
    except UnicodeError:
        raise SettingError(f"{path} is not UTF-8 text, as TOML must be. Save it with the encoding UTF-8.") from None
    if len(text) > MAX_BYTES:
        raise SettingError(f"{path} is over {MAX_BYTES // 10**6} MB. Expected a spec, as `monocf init` writes.")
    try:
        return tomlkit.parse(text).unwrap()
    except (TOMLKitError, RecursionError) as error:
        lines = text.split("\n")[getattr(error, "line", 0) - 1 :][:1] if hasattr(error, "line") else []
        where = "".join(f"\n  {line.strip()[:200]}" for line in lines)
        raise SettingError(
            f"{path} is not valid TOML: {error}{where}\nText, and any name with spaces or punctuation, goes in "
            'straight quotes: "loan amount" = "down". Numbers are written like 1500.5, and each key once.'
        ) from None


def _check(key: str, value: Any) -> None:
    if key not in KEYS:
        hint = "Move it below the line [features]." if _is_feature(value) else suggest(key, KEYS)
        raise SettingError(f"{key!r} is not a key of the spec. {hint}")
    types, expected = KEYS[key]
    if type(value) not in types or (isinstance(value, list) and not all(isinstance(item, str) for item in value)):
        raise SettingError(f"{key} is {value!r}. Expected {expected}.")
    if isinstance(value, dict):
        _check_section(key, value)


def _check_section(section: str, entries: Mapping[str, Any]) -> None:
    """TOML gives a line to the section above it, so a key that is added at the end of the file lands in one."""
    for key, value in entries.items():
        if _is_feature(value):
            if isinstance(value, dict):
                _check_section(f"{section}.{key}", value)
        elif key in KEYS and type(value) in KEYS[key][0]:
            raise SettingError(f"{key} stands under [{section}], and so belongs to it. Move it to the top of the file.")


def _features(entries: Mapping[str, Any], standing: Mapping[str, Feature] = MappingProxyType({})) -> dict[str, Feature]:
    for name, entry in entries.items():
        inner, parts = entry, [name]
        while isinstance(inner, dict) and inner and not _is_feature(inner):
            part, inner = next(iter(inner.items()))
            parts.append(part)
        if len(parts) > 1 and _is_feature(inner) and not get_close_matches(parts[-1], ["change"], cutoff=0.8):
            raise SettingError(f'A name with dots needs quotes. Write "{".".join(parts)}" = ...')
        lacks_change = isinstance(entry, dict) and "change" not in entry and name not in standing
        if lacks_change and entry.keys() <= Feature.__annotations__.keys():
            raise SettingError(f'{name}: change is missing. Add change = "up", "down", "any" or "never".')
    return read_features(entries, standing)


def _is_feature(value: Any) -> bool:
    return "change" in value if isinstance(value, dict) else value in _DIRECTIONS
