"""Write a folder of certificates. It never holds those of two runs, since an outdated proof would still verify."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain, count
from pathlib import Path

from monocf.errors import SettingError
from monocf.tables.atomic import write_failure
from monocf.tables.naming import file_stem

_START = b'{\n"format": "monocf certificate'


@contextmanager
def staged_folder(folder: Path, replace: bool) -> Iterator[Callable[[str, str], None]]:
    """Gives a function that takes an id and its certificate. The files reach the folder only if the block succeeds."""
    taken: set[str] = set()

    def write(id: str, text: str) -> None:
        # Ids that give the same name, in any case, are numbered.
        stem = file_stem(id)
        name = next(x for x in chain([stem], (f"{stem}~{n}" for n in count(2))) if x.casefold() not in taken)
        taken.add(name.casefold())
        Path(staging, f"{name}.json").write_bytes(text.encode())

    try:
        folder.mkdir(parents=True, exist_ok=True)
        earlier = {path for path in folder.glob("*.json") if _is_certificate(path)}
        if earlier and not replace:
            raise SettingError(
                f"{str(folder)!r} holds the certificates of an earlier run. Name another folder, or remove them with "
                "--replace."
            )
        with tempfile.TemporaryDirectory(prefix=".monocf-", dir=folder) as staging:
            yield write
            moves = {path: folder / path.name for path in Path(staging).iterdir()}
            for path in moves.values():
                if os.path.lexists(path) and not _is_certificate(path):
                    raise SettingError(f"{str(path)!r} is not a certificate, and would be lost. Name another folder.")
            for path in earlier:
                path.unlink()
            for source, target in moves.items():
                source.replace(target)
    except OSError as error:
        raise write_failure(folder, error) from error


def _is_certificate(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(_START)) == _START
