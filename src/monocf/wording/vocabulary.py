"""The columns of one decision, and their values, in words."""

import math
import re
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from monocf.arrays import Floats, Ints
from monocf.errors import SettingError, about, suggest
from monocf.features.column import Column
from monocf.features.feature import Feature, Level
from monocf.features.schema import Schema
from monocf.tables import match_levels
from monocf.wording.catalogue import Wording, english
from monocf.wording.formats import is_currency
from monocf.wording.names import names_many, readable, span_of_time, suggests_share

SHARE = "share"  # the unit of a fraction that is written as a percentage
TIME_UNITS = ("years", "quarters", "months", "weeks", "days")
_MOST_DECIMALS = 15
_LARGEST_COUNT = 1_000  # a plural with larger values, such as "savings", is an amount


class Vocabulary:
    """Columns are given by position, and values as points hold them.

    Attributes:
        labels: What each column is called.
        unlabelled: The columns whose label had to be made from their name.
        counts: The columns that count things, going by the English label in the spec.
    """

    def __init__(self, schema: Schema, features: Mapping[str, Feature], wording: Wording | None = None) -> None:
        self.columns, self.wording = schema.columns, wording or english()
        own = self.wording.tables["features"]
        self.features = [features.get(column.name) or Feature("never") for column in schema.columns]
        # A unit that follows from a column's name, as that of "term_months" does, outlasts the wording's own label.
        in_spec = [naming(column, feature) for column, feature in zip(self.columns, self.features, strict=True)]
        for name in own.keys() & schema.index.keys():
            at = schema.index[name]
            with about(f"In the wording, {name}:"):
                self.features[at] = replace(self.features[at], **{"unit": in_spec[at].unit} | own[name])
        pairs = list(zip(self.columns, self.features, strict=True))
        namings = [naming(column, feature, self.wording.language) for column, feature in pairs]
        self.labels, self.units = [x.label for x in namings], [x.unit for x in namings]
        self.unlabelled = {at for at, feature in enumerate(self.features) if not feature.label}
        self.counts = {
            at
            for at, (column, named) in enumerate(zip(self.columns, in_spec, strict=True))
            if (self.wording.language == "en" or column.name in own) and _is_count(column, named)
        }
        self.names = [display_names(column, feature) for column, feature in pairs]
        self.value = lru_cache(maxsize=20_000)(self._value)

    def plain(self, at: int, value: float) -> str:
        """A value in full: its display name, a category, or an amount with its unit."""
        column, say = self.columns[at], self.wording.say
        if (cell := column.decode(value)) is None:
            return say("value.missing")
        if cell in self.names[at]:
            return self.names[at][cell]
        if isinstance(cell, bool):
            return say("value.yes" if cell else "value.no")
        if column.levels is not None or math.isinf(value := float(cell)):
            return str(cell).replace("_", " ").strip() or str(cell)
        return say("value.code", value=f"{value:g}") if value in column.codes else self.amount(at, value)

    def amount(self, at: int, value: float) -> str:
        """A number in the column's unit, such as the size of a move."""
        if self.units[at] == SHARE:
            return self.wording.amount(float(f"{100 * value:.15g}"), "%")
        return self.wording.amount(value, self.units[at])

    def about(self, at: int, value: float, beside: float = math.nan) -> str:
        """A value that need not be exact, such as the row's own. It stays on its side of `beside`."""
        if self.columns[at].levels is None and not float(value).is_integer() and value not in self.names[at]:
            value = self.rounded(np.array([at]), np.array([value]), np.array([beside])).item()
        return self.value(at, value)

    def rounded(self, at: Ints, values: Floats, beside: Floats) -> Floats:
        """Money to the cent, a share to two digits and the rest to four. More where that would reach `beside`."""
        result, odd = values.copy(), np.flatnonzero(values % 1 > 0)
        if not len(odd):
            return result
        digits = np.array([2 if x == SHARE else -_MOST_DECIMALS if is_currency(x) else 4 for x in self.units])
        decimals = np.maximum(digits[at[odd]] - 1 - np.floor(np.log10(np.abs(values[odd]))), 2)
        while (left := decimals <= _MOST_DECIMALS).any():
            odd, decimals = odd[left], decimals[left]
            near = np.round(values[odd] * 10**decimals) / 10**decimals
            fits = np.isnan(beside[odd]) | (np.sign(near - beside[odd]) == np.sign(values[odd] - beside[odd]))
            result[odd[fits]] = near[fits]
            odd, decimals = odd[~fits], decimals[~fits] + 1
        return result

    def onwards(self, at: int, value: float, up: bool) -> str:
        """The value and all beyond it: "at least $5,300", or for an ordered category "rare or never"."""
        column, say = self.columns[at], self.wording.say
        if column.levels is None:
            return say("value.at_least" if up else "value.at_most", value=self.value(at, value))
        levels = range(int(value), column.offered) if up else range(int(value), -1, -1)
        names = [self.value(at, float(level)) for level in levels]
        if len(names) <= 2 or (len(names) == 3 and all(map(_is_one_word, names))):
            return self.wording.formats.any_of(names)
        return say("value.or_higher" if up else "value.or_lower", value=names[0])

    def _value(self, at: int, value: float) -> str:
        """As `plain`, for a sentence. Quotes show where a name of several words ends."""
        words, column = self.plain(at, value), self.columns[at]
        is_name = not math.isnan(value) and (column.levels is not None or column.decode(value) in self.names[at])
        return self.wording.say("value.quoted", value=words) if is_name and not _is_one_word(words) else words


def display_names(column: Column, feature: Feature | None) -> dict[Level, str]:
    """The words that `names` gives to a column's cells, by the cell as `Column.decode` spells it."""
    names = dict(feature.names or {}) if feature else {}
    if column.levels is None or not names:
        if text := [key for key in names if isinstance(key, str)]:
            raise SettingError(f"{column.name} holds numbers, but names has the key {text[0]!r}. Expected a number.")
        return names
    # "NA" and the like are read as blanks, so they match no category.
    found = dict(zip(names, match_levels(list(names), column.levels).tolist(), strict=True))
    named = {column.levels[int(at)]: names[key] for key, at in found.items() if at >= 0}
    # A data dictionary may list categories that the table lacks. That is harmless once all the others have names.
    if unnamed := [level for level in column.levels[: column.offered] if level not in named]:
        for key in (key for key, at in found.items() if not at >= 0):
            raise SettingError(
                f"{column.name}: names has the key {key!r}, which is not a category. {suggest(key, unnamed)}"
            )
    return named


class Naming(NamedTuple):
    label: str
    unit: str | None


def naming(column: Column, feature: Feature | None, language: str = "en") -> Naming:
    """The feature's own label and unit. What it leaves out is made from the column's name and values."""
    feature = feature or Feature("never")
    label, unit = feature.label or readable(column.name, language), feature.unit
    if column.levels is not None:
        return Naming(label, unit)
    if not feature.label and language == "en" and (parts := span_of_time(label)) and unit in (None, parts[1]):
        return Naming(*parts)
    if unit is None and column.low >= 0 and column.step < 1:
        # The default step of a column that is mostly under 1 is at most 0.01.
        is_ratio = column.step <= 0.01 and suggests_share(f"{column.name} {label}")
        return Naming(label, SHARE if column.high <= 1 or is_ratio else None)
    return Naming(label, unit)


def _is_count(column: Column, named: Naming) -> bool:
    return not named.unit and column.step == 1 and column.high <= _LARGEST_COUNT and names_many(named.label)


def _is_one_word(words: str) -> bool:
    return re.fullmatch(r"\w+(-\w+)*", words) is not None or words.lstrip("-").replace(".", "", 1).isdigit()
