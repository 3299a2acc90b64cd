"""`Feature`: what the user says about one column."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from functools import cache
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, StrictBool, StrictInt, StrictStr, TypeAdapter, ValidationError

from monocf.errors import SettingError, checks_keywords, suggest

Level = str | int | float | bool

_Number = StrictInt | Annotated[float, Field(strict=True, allow_inf_nan=False)]
_Positive = Annotated[float, Field(strict=True, gt=0, allow_inf_nan=False)]
_Percentage = Annotated[str, Field(pattern=r"^\s*([0-9]+\.?[0-9]*|\.[0-9]+)\s*%\s*$")]
_Formula = Annotated[StrictStr, Field(pattern=r"(?s)[^\s%0-9.,+-](.*[^\s%])?\s*$")]  # neither "30" nor "-5%"
_Level = StrictStr | StrictBool | _Number
_Words = Annotated[StrictStr, Field(pattern=r"\S")]
_Levels = Annotated[tuple[_Level, ...], Field(min_length=1)]

_EXPECTED: dict[str, tuple[Any, str]] = {
    "change": (Literal["up", "down", "any", "never"], "'up', 'down', 'any' or 'never'"),
    "better": (Literal["more", "less", "none"], "'more', 'less' or 'none'"),
    "kind": (Literal["number", "category"], "'number' or 'category'"),
    "levels": (_Levels, "a list of categories, lowest first"),
    "min": (_Level, "a finite number, a formula, or a level of an ordered category"),
    "max": (_Level, "a finite number, a formula, or a level of an ordered category"),
    "step": (_Positive, "a number above 0"),
    "values": (_Levels, "a list of at least one number or category"),
    "max_move": (_Positive | _Percentage | _Formula, "an amount above 0, a percentage such as '30%', or a formula"),
    "supply": (_Positive, "the cost of filling a blank, above 0"),
    "moves": (
        Annotated[dict[StrictStr, _Number], Field(min_length=1)],
        "columns, each with how far it goes when this feature goes up by 1, such as {'years_in_job': 1 / 12}",
    ),
    "independent": (StrictBool, "true or false"),
    "weight": (_Positive, "a number above 0"),
    "scale": (_Positive, "a number above 0"),
    "missing": (tuple[_Level, ...], "a list of codes, such as [-9, -8]"),
    "label": (StrictStr, "text"),
    "unit": (StrictStr, "text"),
    "names": (dict[_Level, _Words], "words for each category or code, such as {'A11': 'overdrawn'}"),
}


@checks_keywords
@dataclass(frozen=True, repr=False)
class Feature:
    """How one column may change, what a change costs, and how to speak of it.

    Attributes:
        change: The allowed direction: "up", "down", "any" or "never".
        better: The constraint that `fit` trains with: "more", "less" or "none". It follows `change` unless given.
        kind: "number" or "category", where the data misleads, as integer codes do.
        levels: The order of a category, lowest first.
        min: The lowest new value, or a formula on the row as given. By default the lowest in the case base.
            A row that starts outside its limits is not forced to move.
        max: The highest new value, or a formula such as "income + savings / 12". By default the case base's highest.
        step: New values are multiples of this. By default 1 if 95% of the values are whole, and otherwise the second
            digit of their median non-zero magnitude: 0.01 for 0.37.
        values: New values are taken from this list, within `min` and `max`.
        max_move: An amount, or a percentage of the row's own magnitude such as "30%" (so 0 cannot move), or a formula.
        supply: The cost of filling a blank with any allowed value. Without it, a blank stays blank.
        moves: Other columns that move with this one, each by so much for a change of 1. The feature then need not be
            a column: `Feature("up", max=24, unit="months", moves={"account_age": 1})` starts at 0 for everyone.
        independent: It only looks as if it followed from other columns, so let those change without it.
        weight: Multiplies the cost of a change. By default 1.
        scale: The change that costs `weight`. By default the case base's range. Outliers stretch that and make a
            move look free, so a range of over 100 interquartile ranges gets a warning.
        missing: Codes that are not amounts. They are never changed or proposed. Your own model receives them as
            they are, and `fit` trains on them as missing.
        label: The name to use in sentences.
        unit: The unit to use in sentences.
        names: What sentences and plots call a category, a missing code or any other value, such as
            `{"A11": "overdrawn"}` or `{-7: "never late"}`. `changes` keeps the table's own values.

    Examples:
        >>> income = Feature("up", step=50, max_move="30%", label="monthly income", unit="$")
    """

    change: Literal["up", "down", "any", "never"]
    _: KW_ONLY
    better: Literal["more", "less", "none"] | None = None
    kind: Literal["number", "category"] | None = None
    levels: Sequence[Level] | None = None
    min: Level | None = None
    max: Level | None = None
    step: float | None = None
    values: Sequence[Level] | None = None
    max_move: float | str | None = None
    supply: float | None = None
    moves: Mapping[str, float] | None = field(default=None, hash=False)
    independent: bool | None = None
    weight: float | None = None
    scale: float | None = None
    missing: Sequence[Level] | None = None
    label: str | None = None
    unit: str | None = None
    names: Mapping[Level, str] | None = field(default=None, hash=False)

    def __post_init__(self) -> None:
        for option, given in {"change": self.change, **options_of(self)}.items():
            object.__setattr__(self, option, _validate(option, given))
        if self.step is not None and self.values is not None:
            raise SettingError("Both step and values are given, and each says which new values are allowed. Keep one.")
        if self.levels is not None and self.kind == "number":
            raise SettingError("levels orders a category, but kind is 'number'. Use values to list allowed numbers.")
        if self.levels is not None and len(set(self.levels)) < len(self.levels):
            raise SettingError(f"levels lists a category twice: {list(self.levels)}. List each once, lowest first.")
        if self.moves is not None and self.supply is not None:
            raise SettingError("Both moves and supply are given, but filling a blank moves nothing else. Keep one.")
        low, high = self.min, self.max
        if isinstance(low, int | float) and isinstance(high, int | float) and self.levels is None and low > high:
            raise SettingError(f"min is {low} and max is {high}. Expected min to be at most max.")

    def __repr__(self) -> str:
        options = [f"{option}={given!r}" for option, given in options_of(self).items() if option != "change"]
        return f"Feature({', '.join([repr(self.change), *options])})"


FeatureLike = Feature | str | Mapping[str, Any]


def options_of(feature: Feature) -> dict[str, Any]:
    """The options that were given, as a spec spells them."""
    return {option.name: given for option in fields(feature) if (given := getattr(feature, option.name)) is not None}


def formulas_of(feature: Feature, is_number: bool = True) -> dict[str, str]:
    """The limits that are formulas, by option. For a category, text in `min` and `max` names a level."""
    options = ("min", "max", "max_move") if is_number else ("max_move",)
    texts = {option: given for option in options if isinstance(given := getattr(feature, option), str)}
    return {option: text for option, text in texts.items() if option != "max_move" or not text.rstrip().endswith("%")}


def plain(given: Any) -> Any:
    """Python's own values in place of NumPy's."""
    if isinstance(given, np.generic):
        return given.item()
    if isinstance(given, list | tuple | range) or hasattr(given, "tolist"):
        return tuple(plain(item) for item in given)
    return given


def read_features(
    given: Mapping[str, FeatureLike] | None, standing: Mapping[str, Feature] | None = None
) -> dict[str, Feature]:
    """Expand the short forms: a direction alone, or a table from a spec.

    A table that overrides one of the `standing` features may leave out `change`, and keeps that feature's.
    """
    if given is not None and not isinstance(given, Mapping):
        raise SettingError(f"features is {given!r}. Expected a mapping, such as {{'income': 'up'}}.")
    changes = {name: feature.change for name, feature in (standing or {}).items()}
    return {str(name): _read_feature(str(name), x, changes.get(str(name))) for name, x in (given or {}).items()}


def overridden(name: str, standing: Feature | None, override: Feature) -> Feature:
    """One call's limits on top of the explainer's. What the override leaves out stays."""
    standing = standing or Feature("never")
    options = options_of(override)
    for option in ("kind", "levels", "missing", "moves"):
        if option in options and options[option] != getattr(standing, option):
            raise SettingError(f"{name}: {option} says how the column is read, so set it when building the explainer.")
    if "step" in options or "values" in options:
        options = {"step": None, "values": None, **options}
    try:
        return replace(standing, **options)
    except SettingError as error:
        raise SettingError(f"{name}: {error}") from None


def _read_feature(name: str, entry: Any, change: str | None) -> Feature:
    if isinstance(entry, Feature):
        return entry
    options = dict(entry) if isinstance(entry, Mapping) else {"change": entry}
    try:
        for option in options.keys() - _EXPECTED.keys():
            raise SettingError(f"{option!r} is not an option. {suggest(option, _EXPECTED)}")
        return Feature(options.pop("change", change), **options)
    except SettingError as error:
        raise SettingError(f"{name}: {error}") from None


def _from_text(key: Any) -> Any:
    """Keys are text in TOML and JSON, so "-7" is the same key as -7. "007" stays text, since 7 is not written so."""
    if isinstance(key, str) and re.fullmatch(r"-?[0-9]{1,15}(\.[0-9]+)?", key):
        number = float(key) if "." in key else int(key)
        return number if str(number) == key else key
    return key == "True" if key in ("True", "False") else key


@cache
def _adapter(option: str) -> TypeAdapter[Any]:
    return TypeAdapter(_EXPECTED[option][0])


def _validate(option: str, given: Any) -> Any:
    value = plain(given)
    if option == "missing" and not isinstance(value, tuple | set | frozenset):
        value = (value,)
    if option == "names" and isinstance(given, Mapping):
        value = {_from_text(plain(key)): plain(words) for key, words in given.items()}
    try:
        return _adapter(option).validate_python(value)
    except ValidationError:
        raise SettingError(f"{option} is {given!r}. Expected {_EXPECTED[option][1]}.") from None
