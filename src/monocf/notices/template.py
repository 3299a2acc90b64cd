"""A letter's template: the lender's own or the default. It runs in a sandbox, and everything put in it is escaped."""

import traceback
from collections.abc import Callable, Mapping
from importlib import resources
from os import PathLike
from typing import Any

import jinja2
from jinja2 import meta
from jinja2.sandbox import ImmutableSandboxedEnvironment

from monocf.errors import SettingError, suggest
from monocf.wording.catalogue import read_text
from monocf.wording.formats import Formats, is_currency

VARIABLES = (
    *("id", "date", "date_in_words", "fingerprint", "status", "probability", "score", "row", "values"),
    *("summary", "reasons", "request", "outlook", "advice", "answers", "words", "language", "direction", "paper"),
)


def default_template() -> str:
    return resources.files("monocf.notices").joinpath("templates/notice.html").read_text(encoding="utf-8")


class Template:
    def __init__(self, path: str | PathLike[str] | None, formats: Formats) -> None:
        self._name = "the default template" if path is None else str(path)
        source = default_template() if path is None else read_text(path, "template")
        # It has no loader, so a template can read no other file. Being immutable, it can keep nothing for the next row.
        environment = ImmutableSandboxedEnvironment(
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            finalize=lambda value: "" if value is None else value,
            trim_blocks=True,
            lstrip_blocks=True,
            keep_trailing_newline=True,
        )
        del environment.globals["lipsum"]
        environment.filters.update(_filters(formats))
        try:
            self.variables = meta.find_undeclared_variables(environment.parse(source))
            self._template = environment.from_string(source)
        except jinja2.TemplateSyntaxError as error:
            raise SettingError(f"{self._name}, line {error.lineno}: {error.message}") from None
        self._template.globals = dict(self._template.globals)  # each letter copies them, which is slow for a ChainMap
        for name in sorted(self.variables.difference(VARIABLES)):
            raise SettingError(
                f"{self._name} uses {name!r}, which a notice does not have. {suggest(name, VARIABLES)} "
                f"A column of the rows is written {{{{ row[{name!r}] }}}}."
            )

    def render(self, values: Mapping[str, Any]) -> str:
        try:
            return self._template.render(values)
        except Exception as error:  # a template is a program, and can fail in any way
            lines = [x.lineno for x in traceback.extract_tb(error.__traceback__) if x.filename == "<template>"]
            where = f", line {lines[-1]}" if lines else ""
            why = str(error).replace("'dict object' has no attribute", "there is no column or field")
            raise SettingError(f"{self._name}{where}, for the row {values['id']!r}: {why}.") from None


def _filters(formats: Formats) -> dict[str, Callable[..., str]]:
    def write(value: Any, decimals: int, unit: str | None = None, times: int = 1) -> str:
        if value is None:
            return ""
        # "4.490" is four thousand in one file, and four and a half in another.
        if isinstance(value, bool) or not isinstance(value, int | float):
            raise TypeError(f"{value!r} is not a number. Those that the decision reads are in `values`")
        return formats.number(round(times * value, decimals), unit)

    def money(value: Any, currency: str) -> str:
        if not is_currency(currency):
            raise TypeError(f"{currency!r} is not a currency. Expected a sign or a code, such as 'EUR'")
        return write(value, 2, currency)

    def number(value: Any, decimals: int = 2) -> str:
        return write(value, decimals)

    def percent(value: Any, decimals: int = 0) -> str:
        return write(value, decimals, "%", 100)

    return {"number": number, "percent": percent, "money": money, "date": formats.date}
