"""Learn a `Schema` from the case base and the user's settings."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import narwhals as nw
import numpy as np

from monocf.errors import DataError, SettingError, about, suggest
from monocf.features.column import Column, describe
from monocf.features.feature import Feature, Level, formulas_of
from monocf.features.schema import Schema
from monocf.formulas.language import parse, parse_rule
from monocf.frames.table import Series, Table
from monocf.tables import match_names

DROPPED_LEVEL = "other"


def infer_schema(
    table: Table,
    inputs: Sequence[str],
    features: Mapping[str, Feature],
    *,
    more_inputs: Sequence[str] = (),
    derived: Mapping[str, str],
    rules: Sequence[str],
    one_hot: Mapping[str, Sequence[str]],
    require: Mapping[str, str],
    more_formulas: Sequence[str],
    model_levels: Mapping[str, Sequence[Level]],
    model_codes: Callable[[str], Sequence[float]] = lambda name: (),
    special_codes: Mapping[str, Sequence[Any]] | None = None,
    passes_through: bool = False,
    outputs: Sequence[str] = (),
) -> Schema:
    """The columns that the models and formulas read, in the table's order.

    With `passes_through`, the models are given a column that never changes whatever it holds. `outputs` are
    the names of models' outputs, which requirements may read unless a column has that name.
    """
    if not len(table):
        raise DataError("The case base has no rows. It sets ranges and categories: pass the training rows.")
    rates = {name: dict(feature.moves) for name, feature in features.items() if feature.moves}
    known = [*table.names, *derived, *one_hot, *rates]
    for name in features.keys() - set(known):
        raise SettingError(f"features names {name!r}, which is not a column. {suggest(name, known)}")
    columns: dict[str, Column] = {}

    limits = [source for feature in features.values() for source in formulas_of(feature).values()]
    formulas = " ".join(map(str, [*derived.values(), *rules, *require.values(), *more_formulas, *limits]))
    dependent = {*derived, *rates, *(name for names in (*one_hot.values(), *rates.values()) for name in names)}

    def is_passed(name: str) -> bool:
        is_fixed = name not in features or features[name].change == "never"
        in_formula = re.search(rf"(?<!\w){re.escape(name)}(?!\w)", formulas)
        return passes_through and is_fixed and name not in dependent and not in_formula

    def described(name: str, series: Series, is_passed: bool = False) -> Column:
        codes = (special_codes or {}).get(name, ())
        return describe(
            name,
            series,
            features.get(name),
            model_levels.get(name) if name in table.names else None,
            model_codes(name),
            is_passed,
            codes,
        )

    def learn(name: str) -> Column:
        if name not in columns:
            if name in table.names:
                columns[name] = described(name, table[name], is_passed(name))
            elif name in derived:
                columns[name] = Column(name, codes=(*model_codes(name), *(special_codes or {}).get(name, ())))
            elif name in rates:
                columns[name] = _virtual(name, features[name])
            else:
                raise SettingError(f"There is no column {name!r} in the case base. {suggest(name, known)}")
        return columns[name]

    for name in [*inputs, *more_inputs]:
        learn(name)
    for name, members in one_hot.items():
        _check_group(name, members, table, derived, columns)
        for member in members:
            flag = learn(member)
            if flag.levels is not None:  # a case base that never has the flag on, or off, still allows both
                both = [type(flag.levels[0])(x) for x in (0, 1) if flag.levels and x not in flag.levels]
                columns[member] = replace(flag, levels=(*flag.levels, *both))
        flags = np.array([columns[member].amounts(columns[member].encode(table[member])[0]) for member in members])
        levels = (*members, DROPPED_LEVEL) if (flags.sum(axis=0) == 0).any() else tuple(members)
        columns[name] = Column(name, levels=levels, offered=len(levels), members=tuple(members))
    for name, source in derived.items():
        if learn(name).levels is not None:
            raise SettingError(f"{name!r} is derived, so it must hold numbers. The case base has categories there.")
        parse(source, learn)
    read: set[str] = set()

    def learn_or_output(name: str) -> Column:
        if name in known or name not in outputs:
            return learn(name)
        read.add(name)
        return Column(name)

    for rule in rules:
        parse_rule(rule, learn)
    for rule in require.values():
        parse_rule(rule, learn_or_output)
    for source in more_formulas:
        parse(source, learn)
    for action, targets in rates.items():
        for name in (action, *targets):
            learn(name)
    for name, feature in features.items():
        for option, source in formulas_of(feature, columns[name].levels is None).items() if name in columns else ():
            with about(f"{name}: {option} is read as a formula."):
                parse(source, learn)

    place = {name: at for at, name in enumerate(dict.fromkeys(known))}
    place |= {name: min(place[member] for member in members) for name, members in one_hot.items()}
    ordered = sorted(columns.values(), key=lambda column: place[column.name])
    schema = Schema(
        tuple(ordered),
        tuple(inputs),
        dict(derived),
        tuple(rules),
        dict(require),
        rates,
        tuple(x for x in outputs if x in read),
    )
    if computed := [name for name in derived if name not in table.names]:
        points = schema.encode_all(table)
        for name in computed:
            series = nw.new_series(name, points[:, schema.index[name]], backend="polars")
            ordered[schema.index[name]] = described(name, series)
    for at, column in enumerate(ordered):
        if column.virtual and (ends := formulas_of(features[column.name]).keys() - {"max_move"}):
            points = schema.encode_all(table)
            values = np.concatenate([schema.evaluate(getattr(features[column.name], end), points) for end in ends])
            low, high = np.fmin.reduce(values, initial=column.low), np.fmax.reduce(values, initial=column.high)
            ordered[at] = replace(column, low=float(low), high=float(high))
    return replace(schema, columns=tuple(ordered))


def table_names(model_names: Sequence[str], table: Table, derived: Mapping[str, str]) -> tuple[str, ...]:
    """A model's columns as the table spells them. LightGBM, for one, turns spaces into underscores."""
    found = match_names(list(model_names), list(dict.fromkeys([*table.names, *derived])))
    for name in model_names:
        if name not in found:
            spare = [column for column in table.names if column not in found.values()]
            hint = suggest(name, spare, "Add it, rename the column that holds it, or compute it with derived.")
            raise DataError(f"The model reads {name!r}, which the case base lacks. {hint}")
    return tuple(found[name] for name in model_names)


def _virtual(name: str, feature: Feature) -> Column:
    """An action that is not a column. It has no cases, so its limits give its range."""
    end = "min" if feature.change == "down" else "max"
    if feature.change != "never" and getattr(feature, end) is None and feature.values is None:
        raise SettingError(f"{name} is not a column, so it has no range. Say how far it may go from 0, with {end}.")
    if feature.kind == "category" or feature.levels is not None or feature.missing is not None:
        raise SettingError(
            f"{name} is not a column, so it is a number that starts at 0. Drop kind, levels and missing."
        )
    ends = [float(x) for x in (0, feature.min, feature.max, *(feature.values or ())) if isinstance(x, int | float)]
    return Column(name, "int64", min(ends), max(ends), virtual=True)


def _check_group(
    name: str, members: Sequence[str], table: Table, derived: Mapping[str, str], columns: Mapping[str, Column]
) -> None:
    if name in derived or name in columns:
        raise SettingError(f"one_hot calls a group {name!r}, which is already a column. Give the group a new name.")
    taken = {member for column in columns.values() for member in column.members}
    for at, member in enumerate(members):
        if member not in table.names:
            raise SettingError(f"one_hot names {member!r}, which is not a column. {suggest(member, table.names)}")
        if member in taken or member in derived or member in members[:at]:
            raise SettingError(f"one_hot names {member!r}, which is derived or in a group already. Name it once.")
