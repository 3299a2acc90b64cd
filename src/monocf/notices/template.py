"""A letter's template: the lender's own or the default. It runs in a sandbox, and everything put in it is escaped."""

import traceback
from collections.abc import Mapping
from importlib import resources
from os import PathLike
from pathlib import Path
from typing import Any

import jinja2
from jinja2 import meta
from jinja2.sandbox import ImmutableSandboxedEnvironment

from monocf.errors import SettingError, suggest

VARIABLES = ("id", "date", "date_in_words", "fingerprint", "reasons", "advice", "status", "probability", "score", "row")
MAX_BYTES = 5_000_000


def default_template() -> str:
    return resources.files("monocf.notices").joinpath("templates/notice.html").read_text(encoding="utf-8")


class Template:
    def __init__(self, path: str | PathLike[str] | None) -> None:
        self._name, source = ("the default template", default_template()) if path is None else (str(path), _read(path))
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


def _read(path: Any) -> str:
    if not isinstance(path, str | PathLike) or "{{" in str(path):
        raise SettingError("template is not a path. Expected the path of an HTML file: save the template as one.")
    try:
        with Path(path).open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise SettingError(f"{path} is over {MAX_BYTES // 10**6} MB. Expected the template of one letter.")
        text = data.decode("utf-8-sig")
    except OSError as error:
        raise SettingError(f"Cannot read the template {str(path)!r}: {error.strerror}.") from None
    except UnicodeError:
        text = "\0"
    if "\0" in text:
        raise SettingError(f"{path} is not UTF-8 text. Expected an HTML file: save it with the encoding UTF-8.")
    if not text.strip():
        raise SettingError(f"{path} is empty. `monocf notices --print-template` gives one to start from.")
    return text
