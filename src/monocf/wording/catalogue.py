"""The sentences of one language, from the catalogue that monocf ships and from a lender's own."""

import re
import tomllib
from collections.abc import Iterator, Mapping
from functools import cache
from importlib import resources
from os import PathLike
from pathlib import Path
from string import Formatter
from typing import Any

from monocf.errors import SettingError, suggest
from monocf.wording.formats import Formats, is_currency

DEFAULT_LOCALE = "en_GB"
LANGUAGES = ("en", "de")
MAX_BYTES = 5_000_000
_FORMS = ("zero", "one", "two", "few", "many", "other")
# The tables whose keys are the lender's own, and what an entry of each may hold.
_OWN_TABLES = {"features": ("label", "unit", "names"), "reasons": ("label", "text", "missing"), "units": _FORMS}
# An English unit's first plural word. Abbreviations such as "bps" are too short to match.
_PLURAL = re.compile(r"(?<=[A-Za-z]{3})(?:(ies)|(?:(?<=ch)|(?<=sh)|(?<=ss)|(?<=x))es|(?<![sui])s)\b")

Tables = dict[str, dict[str, Any]]


class Wording:
    """A catalogue, and the formats of a locale. `tables` must be complete and checked: see `wording_for`."""

    def __init__(self, locale: str, tables: Tables) -> None:
        self.formats, self.tables = Formats(locale), tables
        self.language = self.formats.locale.language
        self._texts = {f"{name}.{key}": text for name, table in tables.items() for key, text in table.items()}
        self._articles = tuple(f"{word} " for word in self._texts["value.articles"].split())

    def __reduce__(self) -> tuple[Any, ...]:
        return Wording, (str(self.formats.locale), self.tables)

    def say(self, key: str, count: int | None = None, /, **values: str) -> str:
        """The entry with its placeholders filled in. `count` picks the plural form."""
        text = self._texts[key]
        if count is not None:
            text, values["count"] = self._form(text, count), self.formats.number(count)
        if "label" in values and "noun" not in values:
            values["noun"] = self.noun(values["label"])
        return str(text.format_map(_Values(values)))

    def noun(self, label: str) -> str:
        """The label without its article, so that "the loan" can follow "your"."""
        return label.partition(" ")[2] if label.lower().startswith(self._articles) else label

    def amount(self, value: float, unit: str | None = None) -> str:
        if not unit or unit == "%" or is_currency(unit):
            return self.formats.number(value, unit)
        return self.say("value.with_unit", value=self.formats.number(value), unit=self.unit(unit, value))

    def unit(self, unit: str, value: float) -> str:
        """The unit's word after that number."""
        if unit in self.tables["units"]:
            return self._form(self.tables["units"][unit], value)
        if self.language == "en" and abs(value) == 1:
            return _PLURAL.sub(lambda ending: "y" if ending[1] else "", unit, count=1)
        return unit

    def _form(self, entry: str | Mapping[str, str], count: float) -> str:
        return entry if isinstance(entry, str) else entry.get(self.formats.plural_form(count), entry["other"])


class _Values(dict[str, str]):
    def __missing__(self, name: str) -> str:
        return capital(self.get(name.lower(), ""))


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


@cache
def english() -> Wording:
    return Wording(DEFAULT_LOCALE, _shipped("en"))


def catalogue_text(locale: str | None) -> str:
    """The shipped catalogue of a locale's language, or else the English one, to translate."""
    language = Formats(locale or DEFAULT_LOCALE).locale.language
    name = f"{language if language in LANGUAGES else 'en'}.toml"
    return resources.files("monocf.wording").joinpath(name).read_text(encoding="utf-8")


def wording_for(locale: str | None, file: str | PathLike[str] | None) -> Wording:
    """The shipped catalogue of the locale's language, with the entries of the lender's own file in place of its own."""
    if locale is None and file is None:
        return english()
    locale = DEFAULT_LOCALE if locale is None else locale
    parsed = Formats(locale).locale
    tables = _shipped(parsed.language) if parsed.language in LANGUAGES else {name: {} for name in _shipped("en")}
    if file is not None:
        own = _checked(file)
        tables = {name: table | own.get(name, {}) for name, table in tables.items()}
    # English would otherwise show through in the middle of a letter.
    if absent := [
        f"{name}.{key}" for name, table in _shipped("en").items() for key in table if key not in tables[name]
    ]:
        lack = "no wording is given" if file is None else f"{file} lacks {len(absent)} entries, such as {absent[0]}"
        raise SettingError(
            f"monocf has no catalogue of its own for {parsed.english_name}, and {lack}. Translate the one that "
            "`monocf notices --print-wording en` gives, and pass it with --wording (in Python, wording=)."
        )
    return Wording(locale, tables)


def read_text(path: Any, what: str) -> str:
    """A file that a lender has written, such as a template or a catalogue."""
    if not isinstance(path, str | PathLike) or "{" in str(path) or "\n" in str(path):
        raise SettingError(f"{what} is not a path. Expected the path of a file: save the {what} as one.")
    try:
        with Path(path).open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise SettingError(f"{path} is over {MAX_BYTES // 10**6} MB. Expected the {what} of one letter.")
        text = data.decode("utf-8-sig")
    except OSError as error:
        raise SettingError(f"Cannot read the {what} {str(path)!r}: {error.strerror}.") from None
    except UnicodeError:
        text = "\0"
    if "\0" in text:
        raise SettingError(f"{path} is not UTF-8 text. Save the {what} with the encoding UTF-8.")
    if not text.strip():
        raise SettingError(f"{path} is empty. See --print-{what} of `monocf notices` for one to start from.")
    return text


@cache
def _shipped(language: str) -> Tables:
    return {name: {} for name in _OWN_TABLES} | tomllib.loads(catalogue_text(language))


def _checked(file: str | PathLike[str]) -> Tables:
    try:
        tables = tomllib.loads(read_text(file, "wording"))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise SettingError(f'{file} is not valid TOML: {error}. Text goes in quotes, as in title = "Notice".') from None
    for fault in _faults(tables):
        raise SettingError(f"{file}: {fault}")
    return tables


def _faults(tables: Tables) -> Iterator[str]:
    model = _shipped("en")
    for name, table in tables.items():
        if name not in model or not isinstance(table, dict):
            yield f"{name!r} is not a table of a catalogue. {suggest(name, model)}"
        for key, entry in table.items():
            where = f"{name}.{key}"
            if name not in _OWN_TABLES and key not in model[name]:
                yield f"[{name}] has no entry {key!r}. {suggest(key, model[name])}"
            if name in ("features", "reasons"):
                yield from _table_faults(where, entry, _OWN_TABLES[name])
                continue
            if isinstance(entry, dict) and (name == "units" or isinstance(model[name][key], dict)):
                yield from _table_faults(where, entry, _FORMS)
                if "other" not in entry:
                    yield f"{where} has no form 'other', which every language needs."
            elif not isinstance(entry, str):
                yield f"{where} is {entry!r}. Expected text in quotes."
            for text in () if name == "units" else _forms(entry):
                if not text.strip() and name != "letter" and key != "articles":
                    yield f"{where} is empty, and would leave a hole in a letter. Give its words, or remove it."
                yield from _placeholder_faults(where, text, model[name][key])


def _table_faults(where: str, entry: Any, keys: tuple[str, ...]) -> Iterator[str]:
    if not isinstance(entry, dict):
        yield f'{where} is {entry!r}. Expected a table, such as {{ {keys[0]} = "..." }}.'
    for key, given in entry.items():
        if key not in keys:
            yield f"{where} has the key {key!r}. {suggest(key, keys)}"
        if not isinstance(given, dict if key == "names" else str):
            yield f"{where}.{key} is {given!r}. Expected {'a table' if key == 'names' else 'text in quotes'}."


def _placeholder_faults(where: str, text: str, model: str | Mapping[str, str]) -> Iterator[str]:
    """Only plain names pass, so that filling one in can look nothing up."""
    known = {name.lower() for form in _forms(model) for _, name, _, _ in Formatter().parse(form) if name}
    if known & {"label", "noun"}:
        known |= {"label", "noun"}
    if not isinstance(model, str):
        known.add("count")
    try:
        used = [(name, spec or mark) for _, name, spec, mark in Formatter().parse(text) if name is not None]
    except ValueError:
        yield f"{where} has a lone brace. Write {{{{ and }}}} for braces of your own."
        return
    names = [name.lower() for name, _ in used]
    for name, more in used:
        if more or name not in {*known, *map(capital, known)}:
            yield f"{where} uses {{{name}}}. It can use {', '.join(f'{{{x}}}' for x in sorted(known)) or 'none'}."
        if names.count(name.lower()) > 1:
            yield f"{where} uses {{{name}}} twice. Expected each name at most once."


def _forms(entry: str | Mapping[str, str]) -> list[str]:
    return [entry] if isinstance(entry, str) else list(entry.values())
