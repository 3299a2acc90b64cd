"""Write a folder of letters and their table of codes. Nothing appears in it until every letter is written."""

import csv
import os
import re
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from monocf.errors import SettingError
from monocf.reasons.reasons import RowReasons
from monocf.tables import write_batches
from monocf.tables.atomic import write_failure
from monocf.tables.naming import file_stem

TABLE = "codes.csv"
_COLUMNS = {
    **dict.fromkeys(("id", "file"), pl.String),
    "rank": pl.Int64,
    **dict.fromkeys(("code", "name", "text"), pl.String),
    "could_turn": pl.Boolean,
    **dict.fromkeys(("fingerprint", "message"), pl.String),
}
_NO_REASON: list[tuple[Any, ...]] = [(None,) * 5]
_LETTER = re.compile(r"[\w.~-]+\.html")


class Entry(NamedTuple):
    """A row that is refused or unreadable."""

    position: int
    result: RowReasons
    status: str  # of the search for advice
    letter: str | None


def write_folder(batches: Iterable[Iterable[Entry]], folder: Path, fingerprint: str, replace: bool) -> Counter[str]:
    """Returns how many entries have each status. Only one batch is in memory at a time."""
    counts: Counter[str] = Counter()
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        if (folder / TABLE).exists():
            _check_earlier_run(folder, replace)
        is_new = not os.path.lexists(folder)
        with tempfile.TemporaryDirectory(prefix=".monocf-", dir=folder.parent if is_new else folder) as temporary:
            (staging := Path(temporary, "letters")).mkdir()  # with the usual permissions, which `temporary` lacks
            write_batches((_written(batch, staging, fingerprint, counts) for batch in batches), staging / TABLE)
            if is_new:
                staging.rename(folder)
            else:
                _move_into(folder, staging, replace)
    except OSError as error:
        raise write_failure(folder, error) from error
    return counts


def _check_earlier_run(folder: Path, replace: bool) -> None:
    with (folder / TABLE).open(encoding="utf-8-sig", errors="replace") as file:
        if file.readline(1000).strip() != ",".join(_COLUMNS):
            raise SettingError(f"{str(folder / TABLE)!r} is not as monocf writes it, and would be lost. Move it.")
    if not replace:
        raise SettingError(
            f"{str(folder)!r} holds the notices of an earlier run. Name another folder, or remove them with --replace "
            "(in Python, replace=True)."
        )


def _written(entries: Iterable[Entry], staging: Path, fingerprint: str, counts: Counter[str]) -> pl.DataFrame:
    lines: list[tuple[object, ...]] = []
    for position, result, status, letter in entries:
        counts[status] += 1
        id = None if result.id is None else str(result.id)
        file = None if letter is None else _write_letter(staging, id, position, letter)
        reasons = [(rank, x.code, x.name, x.text, x.could_turn) for rank, x in enumerate(result.reasons, start=1)]
        lines += [(id, file, *reason, fingerprint, result.message) for reason in reasons or _NO_REASON]
    return pl.DataFrame(lines, _COLUMNS, orient="row")


def _write_letter(staging: Path, id: str | None, position: int, letter: str) -> str:
    """The file system knows which names are taken, also where it ignores case. No stem has a tilde."""
    stem = file_stem(id or "")
    for name in (f"{stem}.html", f"{stem}~{position + 1}.html"):
        with suppress(FileExistsError), open(f"{staging}/{name}", "xb") as file:  # noqa: PTH123 (pathlib is slow)
            file.write(letter.encode(errors="replace"))
            break
    return name


def _move_into(folder: Path, staging: Path, replace: bool) -> None:
    earlier = set(_letters_in(folder)) if replace and (folder / TABLE).exists() else set()
    for name in _letters_in(staging):
        if name not in earlier and os.path.lexists(folder / name):
            raise SettingError(f"{str(folder / name)!r} exists, and a letter would replace it. Name another folder.")
    for name in earlier:
        (folder / name).unlink(missing_ok=True)
    # The table goes first, so that whatever a crash leaves is listed in it, and can be replaced.
    (staging / TABLE).replace(folder / TABLE)
    for name in _letters_in(folder):
        (staging / name).replace(folder / name)


def _letters_in(folder: Path) -> Iterator[str]:
    with (folder / TABLE).open(encoding="utf-8-sig", errors="replace", newline="") as file:
        for line in csv.DictReader(file):
            if line["rank"] in ("", "1") and _LETTER.fullmatch(line["file"] or ""):
                yield line["file"]
