"""Write a folder of letters and their table of codes. Nothing appears in it until every letter is written."""

import csv
import os
import re
import shutil
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from monocf.errors import MonocfError, SettingError
from monocf.notices.pdf import pdf_maker
from monocf.reasons.results import RowReasons
from monocf.tables.atomic import write_failure
from monocf.tables.naming import file_stem

TABLE = "codes.csv"
_COLUMNS = ("id", "file", "rank", "code", "name", "text", "could_turn", "fingerprint", "message")
_FLAGS = {True: "true", False: "false", None: None}
_NO_REASON: list[tuple[Any, ...]] = [(None,) * 5]
_LETTER = re.compile(r"[\w.~-]+\.(html|pdf)")
_FORMULA = re.compile("[\t\r]|\\s*[=+\\-@\uff1d\uff0b\uff0d\uff20]")
_NUMBER = re.compile(r"[+-][0-9]*\.?[0-9]+(?:[eE][+-]?[0-9]+)?")


class Entry(NamedTuple):
    """A row that is refused or unreadable."""

    position: int
    result: RowReasons
    status: str  # of the search for advice
    letter: str | None


class _Kind(NamedTuple):
    """Of file."""

    suffix: str
    content: Callable[[str], bytes]


def write_folder(
    batches: Iterable[Iterable[Entry]], folder: Path, fingerprint: str, replace: bool, pdf: bool = False
) -> Counter[str]:
    """Returns how many entries have each status. Only one batch is in memory at a time."""
    counts: Counter[str] = Counter()
    kind = _Kind("pdf", pdf_maker()) if pdf else _Kind("html", lambda letter: letter.encode(errors="replace"))
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        if (folder / TABLE).exists():
            _check_earlier_run(folder, replace)
        is_new = not os.path.lexists(folder)
        with _staging(folder, is_new) as staging:
            with (staging / TABLE).open("w", encoding="utf-8", errors="replace", newline="") as file:
                table = csv.writer(file, lineterminator="\n")
                table.writerow(_COLUMNS)
                for entry in chain.from_iterable(batches):
                    counts[entry.status] += 1
                    table.writerows(_written(entry, staging, fingerprint, kind))
            if is_new:
                staging.rename(folder)
            else:
                _move_into(folder, staging, replace)
    except OSError as error:
        raise write_failure(folder, error) from error
    return counts


@contextmanager
def _staging(folder: Path, is_new: bool) -> Iterator[Path]:
    """An empty, hidden folder on the same file system.

    A run that is killed leaves people's letters there. So its name follows from `folder`, and the next run finds it.
    The lock, which ends with its process, tells such leftovers from a run that is still at work.
    """
    import filelock

    real = Path(os.path.realpath(folder))
    beside = real.with_name(f".monocf-{zlib.crc32(os.fsencode(real.name)):08x}-letters")
    places = [beside] if is_new else [beside, real / ".monocf-letters"]
    with ExitStack() as stack:
        for place in places:
            if place == places[-1] or place.exists():
                place.mkdir(mode=0o700, exist_ok=True)
                stack.callback(_remove_if_empty, place)  # Windows keeps the lock's file until it is released
                try:
                    stack.enter_context(filelock.FileLock(place / "lock", blocking=False))
                except filelock.Timeout:
                    raise MonocfError(
                        f"Another process is writing letters to {str(folder)!r}. Wait for it, or name another folder."
                    ) from None
                stack.callback(shutil.rmtree, place, ignore_errors=True)
                shutil.rmtree(place / "letters", ignore_errors=True)
        (staging := places[-1] / "letters").mkdir()  # with the usual permissions, which its parent lacks
        yield staging


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def _check_earlier_run(folder: Path, replace: bool) -> None:
    with (folder / TABLE).open(encoding="utf-8-sig", errors="replace") as file:
        if file.readline(1000).strip() != ",".join(_COLUMNS):
            raise SettingError(f"{str(folder / TABLE)!r} is not as monocf writes it, and would be lost. Move it.")
    if not replace:
        raise SettingError(
            f"{str(folder)!r} holds the notices of an earlier run. Name another folder, or remove them with --replace "
            "(in Python, replace=True)."
        )


def _written(entry: Entry, staging: Path, fingerprint: str, kind: _Kind) -> Iterator[list[object]]:
    """Write an entry's letter, and give its lines of the table."""
    position, result, _, letter = entry
    id = None if result.id is None else str(result.id)
    file = None if letter is None else _write_letter(staging, id, position, kind.content(letter), kind.suffix)
    reasons = [(rank, x.code, x.name, x.text, _FLAGS[x.could_turn]) for rank, x in enumerate(result.reasons, start=1)]
    for reason in reasons or _NO_REASON:
        yield [_as_text(cell) for cell in (id, file, *reason, fingerprint, result.message)]


def _as_text(cell: object) -> object:
    """An apostrophe before text that a spreadsheet would run as a formula."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell


def _write_letter(staging: Path, id: str | None, position: int, content: bytes, suffix: str) -> str:
    """The file system knows which names are taken, also where it ignores case. No stem has a tilde."""
    stem = file_stem(id or "")
    for name in (f"{stem}.{suffix}", f"{stem}~{position + 1}.{suffix}"):
        with suppress(FileExistsError), open(f"{staging}/{name}", "xb") as file:  # noqa: PTH123 (pathlib is slow)
            file.write(content)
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
