"""The arguments that commands share, and the files behind them. Printing is in `terminal`."""

import inspect
import os
import shlex
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeAlias

import typer

from monocf.errors import SettingError

if TYPE_CHECKING:
    from monocf.explainer.core import Explainer
    from monocf.tables import ReadOptions

TABLE_HELP = "CSV, TSV, Parquet, xlsx or JSON Lines, or - for standard input."


ExplainerFile = Annotated[Path, typer.Argument(metavar="MODEL.mcf", help="The file that `monocf fit` wrote.")]
Rows = Annotated[str, typer.Argument(metavar="ROWS", help=f"The rows: {TABLE_HELP}")]
Data = Annotated[str, typer.Argument(metavar="DATA", help=f"The training rows: {TABLE_HELP}")]
MaxChanges = Annotated[str, typer.Option(metavar="N|all", help="How many features an answer may change.")]
Threads = Annotated[int | None, typer.Option(metavar="N", min=1, help="By default, one for each core.")]
Effort = Annotated[
    str, typer.Option(metavar="N|all", help="Where the model cannot be read, the most points to try for one row.")
]
TimeLimit = Annotated[str, typer.Option(metavar="SECONDS|none", help="The longest search for one row.")]
Locale = Annotated[str | None, typer.Option(metavar="NAME", help="The letters' language and formats, such as de_DE.")]
Wording = Annotated[Path | None, typer.Option(metavar="FILE.toml", help="Your own sentences, labels and units.")]


Reading: TypeAlias = "ReadOptions"

# The fields of `ReadOptions`, each with its type, its metavar and its help.
_READING = {
    "separator": (str, "MARK", "One character, or comma, semicolon, tab, pipe or space."),
    "decimal": (str, "MARK", "The decimal mark: point or comma."),
    "encoding": (str, "NAME", "Such as utf-8 or cp1252."),
    "header_row": (int, "N", "The row with the column names, from 1."),
    "sheet": (str, "NAME", "An xlsx sheet's name, or its position from 1."),
    "format": (str, "NAME", "csv, tsv, parquet, xlsx or jsonl."),
    "column_names": (str, "A,B,C", "The names of the columns, for a file with no header."),
}


def reads_tables(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command --separator and the other options for reading, as its last parameter: one `Reading`."""
    *parameters, last = inspect.signature(command).parameters.values()
    panel = "Reading a table (found from the file if left out)"
    for name, (kind, metavar, text) in _READING.items():
        option = typer.Option(metavar=metavar, help=text, rich_help_panel=panel)
        parameters.append(last.replace(name=name, default=None, annotation=Annotated[kind | None, option]))

    @wraps(command)
    def wrapper(**given: Any) -> None:
        from monocf.tables import ReadOptions

        options = ReadOptions(**{name: given.pop(name) for name in _READING})
        command(**given, **{last.name: options})

    # Typer builds the options from these two.
    vars(wrapper)["__signature__"] = inspect.Signature(parameters)
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapper


def count_or_all(option: str, given: str) -> int | None:
    """The value of an option such as `--max-changes N|all`."""
    if given.lower() in ("all", "none"):
        return None
    if not (given.isdecimal() and len(given) < 10 and int(given) > 0):
        raise SettingError(f"{option} is {given!r}. Expected a whole number from 1 up, or all.")
    return int(given)


def seconds_or_none(given: str) -> float | None:
    """The value of `--time-limit`."""
    try:
        if given.lower() in ("none", "inf"):
            return None
        if float(given) > 0:
            return float(given)
    except ValueError:
        pass
    raise SettingError(f"--time-limit is {given!r}. Expected seconds above 0, or none.")


def search_limits(max_changes: str, time_limit: str, effort: str) -> tuple[int | None, float | None, int | None]:
    return count_or_all("--max-changes", max_changes), seconds_or_none(time_limit), count_or_all("--effort", effort)


def open_explainer(path: Path) -> "Explainer":
    from monocf.explainer.core import explainer_of
    from monocf.persistence.archive import open_problem

    return explainer_of(open_problem(path, reads_files=True))


def check_destination(output: Path, *inputs: str | Path | None) -> None:
    """Refuse, before any work is done, an output that has no folder or that would replace one of the inputs."""
    if not os.path.isdir(output.parent):  # noqa: PTH112 (Path.is_dir raises where there is no permission)
        raise SettingError(f"Cannot write {str(output)!r}: there is no folder {str(output.parent)!r}. Create it first.")
    for source in filter(None, inputs):
        with suppress(OSError):
            if output.samefile(source):
                raise SettingError(f"The output {str(output)!r} is also an input, and would be lost. Choose another.")


def command_line(*words: object) -> str:
    """A command as the user could type it."""
    return shlex.join(["monocf", *map(str, words)])
