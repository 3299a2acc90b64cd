"""A first spec for a table: every column described, with limits to start from, and nothing changeable yet."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches
from itertools import islice
from typing import Any

import numpy as np
import polars as pl
import tomlkit

from monocf.arrays import Floats
from monocf.cli.jobs.ties import Observed, Ties, find_ties
from monocf.cli.terminal import safe
from monocf.errors import DataError, SettingError, counted, suggest, warn
from monocf.features.column import Column, describe, likely_codes
from monocf.features.feature import Feature, Level
from monocf.frames.table import Table
from monocf.problem.combinations import MOST_LEVELS
from monocf.reasons.protected import looks_protected, words_of
from monocf.results.sentences import show
from monocf.tables import are_dates, infer_types, match_levels, parse_numbers
from monocf.tables.cells import fold

FEW_VALUES = 10
MANY_ROWS = 20  # With fewer, a column can be different in every row by chance.
MOST_RULES = 60  # More are written as comments, since each slows the search.
_MANY_BLANKS, _SUPPLY = 0.05, 0.2
_FEW_NEGATIVES = 0.1
_RARE = 0.001  # A category with a smaller share of the rows is not proposed.
_RARER = 10  # A slip is at least this many times rarer than the spelling that was meant.
_ID_WORDS = {"id", "uuid", "guid", "key", "index", "unnamed", "number", "no", "nr", "ref", "reference"}
_ELAPSED = re.compile(r"\b(age|since|tenure|seniority|(?<![0-9] )years|months (in|on|at|with))\b")
# The usual abbreviations of credit bureaus and lenders.
_ABBREVIATIONS = {
    "acc|accts": "accounts",
    "amt|amnt": "amount",
    "bal": "balance",
    "curr": "current",
    "delq|delinq": "delinquency",
    "derog": "derogatory",
    "emp": "employment",
    "inc": "income",
    "inq": "inquiries",
    "natl": "national",
    "num(?= (?!of))": "number of",
    "pct": "percent",
    "pub(lic)? rec": "public records",
    "revol": "revolving",
    "util": "utilization",
    "yrs": "years",
    "mths|m(?= since| in )": "months",
    "w(?= )": "with",
}
_VAGUE = re.compile(r"unknown\b|(others?|unspecified|not (known|stated|given)|missing|\?)$", re.IGNORECASE)

_OPTIONS = """\
# cutoff = 0.6  # the lowest probability of the desired outcome that is accepted
# lasting = 0.9  # the share of advice that a retrained model should still accept
# margin = 0.05  # how far above the cutoff advice must land"""
_FEATURES = """\
# Nothing may change yet. For each thing that a person can act on, replace "never" by "up", "down" or "any".
# The limits are suggestions from the data: check them.
#   step, values  which new values are allowed
#   max_move      the largest move: an amount, or a percentage of the person's own value
#   scale         the move that costs 1; by default the column's range
#   missing       codes that stand for "unknown" and are not amounts
#   supply        the cost of filling in a blank
#   label, names  what sentences call the column, and its categories or codes
# You can add min, max, weight and unit; better = "more" or "less", to constrain the model on a fixed column;
# and levels = ["low", "high"], to order a category so that it can go up or down.
# Columns that only grow with time are best left at "never", and moved together by one action:
#   wait = { change = "up", max = 24, unit = "months", moves = { account_age = 1 } }
[features]"""


def draft_spec(raw: pl.DataFrame, target: str, desired: str | None, id: str | None) -> str:
    for option, name in (("--target", target), ("--id", id)):
        if name is not None and name not in raw.columns:
            raise SettingError(f"{option} is {name!r}, which is not a column. {suggest(name, raw.columns)}")
    if id == target:
        raise SettingError(f"{id!r} is both --target and --id. Expected two different columns.")
    if raw.is_empty():
        raise DataError("The table has no rows. Expected the rows to train on.")
    lines = [_line("target", target), _line("desired", _label(raw[target], desired))]
    columns = [_typed(column) for column in raw if column.name not in (target, id)]
    ids = sorted(filter(_is_id, columns), key=lambda column: not words_of(column.name) & _ID_WORDS - {"unnamed"})
    if id is None and ids:
        id = ids[0].name
    if id is not None:
        lines.append(_line("id", id, "names the rows in results"))
        if len(blank := raw[id].is_null().arg_true()):
            more = f" (and {len(blank) - 1:,} more)" if len(blank) > 1 else ""
            warn(f"Row {blank[0] + 1} of the data{more} has no {id}, so its results will have no id.")
    unusable = {column.name: why for column in columns if column.name != id and (why := _why_unusable(column))}
    lines += ["", "# Columns to keep from the model, such as protected attributes.", "ignore = ["]
    lines += [f"  {_value(name)},  # {why}" for name, why in unusable.items()]
    drafts = {x.name: _suggestions(x) for x in columns if x.name != id and x.name not in unusable}
    protected = [name for name in drafts if looks_protected(name)]
    ties = find_ties([observed for observed, _, _ in drafts.values()], protected)
    lines += ["]", "", _OPTIONS, *_tie_lines(ties), "", _FEATURES]
    for name, (_, options, notes) in drafts.items():
        if name in ties.derived:
            options = {option: given for option, given in options.items() if option in ("missing", "label")}
            notes = ['follows from its formula under [derived], so it stays "never"']
        if name in ties.sources:
            behind = " and ".join(ties.sources[name])
            notes.append(f"follows from {behind}: before either may change, derive this column or list it in ignore")
        if "step" in options and raw[name].dtype == pl.String and raw[name].drop_nulls().str.ends_with("%").all():
            options["unit"] = "%"
        if name in protected:
            notes.append("perhaps a protected attribute, to list in ignore")
        lines += ["", f"# {safe('; '.join(notes))}", _line(name, {"change": "never", **options})]
    return "\n".join(lines) + "\n"


def _tie_lines(ties: Ties) -> Iterator[str]:
    if ties.rules:
        yield "\n# The table keeps these rules, and so will advice. Delete any that holds only by custom or chance."
        yield "rules = ["
        yield from (f"  {_value(rule)}," for rule in ties.rules[:MOST_RULES])
        yield from (f"  # {_value(rule)}," for rule in ties.rules[MOST_RULES:])
        yield "]"
    else:
        yield '# rules = ["debt <= income"]  # conditions that advice may not break'
    if ties.derived:
        yield "\n# In the table these columns follow from others, and so they will in advice.\n[derived]"
        yield from (_line(name, formula) for name, formula in ties.derived.items())


def _label(cells: pl.Series, desired: str | None) -> Any:
    labels = infer_types(cells.to_frame(), {cells.name: "category"}).to_series().drop_nulls().unique().sort().to_list()
    if len(labels) < 2:
        raise DataError(f"{cells.name} has {len(labels)} different values. Expected an outcome with at least two.")
    if desired is None:
        raise SettingError(f"Say with --desired which {cells.name} people want. {suggest('', labels)}")
    if not (at := match_levels([desired], labels)[0]) >= 0:
        raise SettingError(f"--desired is {desired!r}, which {cells.name} never is. {suggest(desired, labels)}")
    return labels[int(at)] if isinstance(labels[int(at)], str | int | float) else desired


def _typed(column: pl.Series) -> pl.Series:
    try:
        return infer_types(column.to_frame()).to_series()
    except DataError as error:
        warn(f"{error} Until then, monocf fit will stop there.")
        return pl.Series(column.name, parse_numbers(column)[0], nan_to_null=True)


def _is_date(column: pl.Series) -> bool:
    if column.dtype in (pl.String, pl.Categorical, pl.Enum):
        return are_dates(column.drop_nulls().head(1000))
    return column.dtype.is_temporal()


def _is_id(column: pl.Series) -> bool:
    if not (column.dtype == pl.String or column.dtype.is_integer()) or _is_date(column):
        return False
    filled = column.drop_nulls()
    if filled.n_unique() < len(filled) or column.null_count() > max(1, len(column) // 20) or filled.is_empty():
        return False
    if words_of(column.name) & _ID_WORDS:
        return True
    if column.dtype == pl.String:
        return len(column) > MANY_ROWS
    is_counter = np.ptp(filled.to_numpy().astype(np.float64)) < len(column)
    return len(column) > MANY_ROWS and bool(is_counter)


def _why_unusable(column: pl.Series) -> str | None:
    if _is_date(column):
        return "dates"
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object):
        return "neither numbers nor categories"
    filled = column.drop_nulls().drop_nans() if column.dtype.is_float() else column.drop_nulls()
    distinct = filled.n_unique()
    if distinct == 0 or (distinct == 1 and len(filled) == len(column)):
        return "the same in every row"
    is_varied = distinct > max(MANY_ROWS, 0.9 * len(filled))
    if _is_id(column) or (is_varied and ("id" in words_of(column.name) or not column.dtype.is_numeric())):
        return "different in nearly every row, like an id"
    return None


def _suggestions(cells: pl.Series) -> tuple[Observed, dict[str, Any], list[str]]:
    """A column as the spec will read it, its options, and what to say about it."""
    series = Table.wrap(cells.to_frame())[cells.name]
    column = describe(cells.name, series)
    values = column.encode(series)[0]
    filled = values[~np.isnan(values)]
    if column.levels is not None:
        options = dict(_category_options(column, filled))
        levels = ", ".join(_value(level) for level in column.levels[: min(column.offered, FEW_VALUES)])
        more = f" and {column.offered - FEW_VALUES:,} more" if column.offered > FEW_VALUES else ""
        notes = [f"{column.kind}: {levels}{more}"]
        # A comment and not a setting: `levels` also gives the codes of a model that stores no category names.
        if column.nominal and (order := _natural_order(column.levels)):
            one_at_a_time = ", max_move = 1" if len(order) > 2 else ""
            notes.append(f"to go up or down, add levels = {_value(order)}{one_at_a_time}")
        notes += islice(_stray_spellings(cells), FEW_VALUES)
    else:
        zeros_apart, zeros_heaped = _odd_zeros(filled)
        codes = sorted([*likely_codes(filled), 0] if zeros_apart else likely_codes(filled))
        column = describe(cells.name, series, Feature("never", missing=codes))
        options = dict(_limits(column, values[~column.is_missing(values)]))
        low, high = (show(column.decode(end), digits=6) for end in (column.low, column.high))
        column = replace(column, step=options.get("step", column.step))
        notes = [f"number, {low} to {high}, step {show(column.step)}"]
        if "min" in options:
            notes.append("seldom below zero")
        if "scale" in options:
            notes.append("outliers would make a move look free without a scale")
        if codes:
            options["missing"] = codes
            notes.append(f"probably not amounts: {', '.join(map(str, codes))}")
        if zeros_heaped and not zeros_apart:
            notes.append(f"{(filled == 0).sum():,} zeros: if they mean unknown, list 0 in missing")
    if empty := len(values) - len(filled):
        notes.append(f"{empty:,} empty")
    if empty >= _MANY_BLANKS * len(values):
        options["supply"] = _SUPPLY
    if (label := _in_words(cells.name)) not in (cells.name, ""):
        options["label"] = label
    return Observed(column, np.where(column.is_missing(values), np.nan, values)), options, notes


def _in_words(name: str) -> str:
    """A label: MonthlyIncome and MONTHLY_INCOME become "monthly income". Acronyms stay in capitals."""
    breaks = r"_|(?<=[a-z])(?=[A-Z0-9])|(?<=[A-Z0-9])(?=[A-Z][a-z])|(?<=[A-Z]{2})(?=[0-9])|(?<=[0-9])(?=[a-z]{3})"
    words = re.sub(breaks, " ", name).split()
    is_shouted = name.isupper() and len(words) > 1
    label = " ".join(word if word.isupper() and len(word) > 1 and not is_shouted else word.lower() for word in words)
    for short, full in _ABBREVIATIONS.items():
        label = re.sub(rf"\b({short})\b", full, label)
    return label


def _category_options(column: Column, filled: Floats) -> Iterator[tuple[str, Any]]:
    levels = (column.levels or ())[: column.offered]
    if len(levels) > MOST_LEVELS:
        return
    # Nobody can be advised to become "unknown".
    common = np.bincount(filled.astype(np.intp), minlength=len(levels)) >= _RARE * len(filled)
    targets = [x for x, is_common in zip(levels, common, strict=False) if is_common and not _VAGUE.match(str(x))]
    if 0 < len(targets) < len(levels):
        yield "values", targets
    names = {str(level): " ".join(str(level).replace("_", " ").split()) or str(level) for level in levels}
    if any("_" in level for level in names):
        yield "names", names


def _natural_order(levels: Sequence[Level]) -> list[Level]:
    """No before yes, or bands such as "< 1 year" and "10+ years" by their numbers. Empty where there is none."""
    if sorted(str(level).lower() for level in levels) in (["no", "yes"], ["n", "y"]):
        return sorted(levels, key=lambda level: str(level).lower())
    places = {}
    for level in levels[: MOST_LEVELS + 1]:
        if number := re.match(r"[. ]*(<?)[>= ]*[$€£]?([0-9][0-9,]*(?:\.[0-9]+)?)", str(level)):
            places[level] = float(number[2].replace(",", "")), not number[1]
    return sorted(places, key=places.__getitem__) if 1 < len(set(places.values())) == len(levels) else []


def _odd_zeros(values: Floats) -> tuple[bool, bool]:
    """Whether zeros stand far apart from the amounts, as a weight of 0 does, and whether they are heaped below them."""
    amounts, zeros = np.sort(values[values > 0]), (values == 0).sum()
    distinct = np.unique(amounts)
    if not 0 < zeros < len(amounts) or len(distinct) <= FEW_VALUES or (values < 0).any():
        return False, False
    least, median = np.quantile(amounts, [0.01, 0.5])
    if median < 20 * np.diff(distinct).min():  # a small count, for which zero is natural
        return False, False
    is_heaped = zeros > max(1.5 * (amounts < median / 20).sum(), len(values) / 200)
    return bool(least > median / 3 and zeros < len(values) / 3), bool(is_heaped)


def _stray_spellings(cells: pl.Series) -> Iterator[str]:
    """Rare categories that are nearly a common one. Only the user can tell, so they are never merged."""
    text = cells.drop_nulls().cast(pl.String).alias("level")
    counts = text.value_counts().sort("count", "level", descending=[True, False]).rows()
    bare = {level: fold(level).strip(".,;:!*'\" ") for level, _ in counts}
    # "36 months" and "3 months" are close, and not the same.
    digits = {level: re.sub(r"\D", "", level) for level in bare}
    for level, count in counts:
        common = {bare[x]: x for x, n in counts[:100] if n >= _RARER * count and digits[x] == digits[level]}
        # The cutoff lets "goood" match "good", but not "BBB+" match "BBB", nor "unmarried" "married".
        for near in get_close_matches(bare[level], common, n=1, cutoff=0.88):
            rows = counted(count, "row")
            yield f"{_value(level)} ({rows}) may be a slip for {_value(common[near])}: correct it in the table"


def _limits(column: Column, amounts: Floats) -> Iterator[tuple[str, Any]]:
    distinct = np.unique(amounts)
    if not len(distinct):
        return
    # Where most cells are alike, the spread of the other values says more.
    spread = column.quartile_range or float(np.subtract(*np.quantile(distinct, [0.75, 0.25])))
    if len(distinct) <= FEW_VALUES:
        yield "values", [column.decode(value) for value in distinct]
        if len(distinct) > 3:
            # A third of the scale, and at least the widest step, so that everyone can reach a neighbouring value.
            yield "max_move", _round(max(np.diff(distinct).max(), np.ptp(distinct) // 3), 10)
    else:
        step = max(float(f"1e{math.floor(math.log10(spread)) - 1}"), 1.0 if column.step == 1 else 0.0)
        step = step if step <= column.high - column.low else column.step
        yield "step", _round(step)
        if column.low < 0 and len(distinct) > 2 * FEW_VALUES and np.mean(amounts < 0) <= _FEW_NEGATIVES:
            yield "min", 0
        is_elapsed = bool(_ELAPSED.search(_in_words(column.name).lower()))  # such as age, which gets a small max_move
        # A percentage would hold everyone at zero in place, and would be a leap on a scale that starts far from zero.
        if np.mean(amounts > 2 * step) > 0.95 and spread > np.median(amounts) / 3 and not is_elapsed:
            yield "max_move", "50%"
        else:
            yield "max_move", _round(step * max(round(spread / (4 if is_elapsed else 1) / step), 1))
    if column.high - column.low > 20 * column.quartile_range > 0:
        yield "scale", _round(min(float(np.subtract(*np.quantile(amounts, [0.95, 0.05]))), 10 * spread))


def _round(amount: float, digits: int = 2) -> float:
    rounded = float(f"{amount:.{digits}g}")
    return int(rounded) if rounded.is_integer() and rounded < 2**53 else rounded


def _value(value: Any) -> str:
    if isinstance(value, Mapping):
        return f"{{ {', '.join(_line(key, item) for key, item in value.items())} }}"
    if isinstance(value, Sequence) and not isinstance(value, str):
        return f"[{', '.join(map(_value, value))}]"
    return str(tomlkit.item(value).as_string())


def _line(key: str, value: Any, comment: str = "") -> str:
    return f"{tomlkit.key(key).as_string()} = {_value(value)}" + (f"  # {comment}" if comment else "")
