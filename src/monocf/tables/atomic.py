"""Files that appear whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from monocf.errors import MonocfError


def write_failure(path: Path, error: OSError) -> MonocfError:
    """The error for a file that the system would not let us write."""
    return MonocfError(
        f"Cannot write {str(path)!r}: {error.strerror or error}. "
        "Check that its folder exists, is writable and has room, and that no other program holds the file open."
    )


@contextmanager
def atomic_path(path: str | Path) -> Iterator[Path]:
    """An empty file beside `path` that takes its place if the block succeeds, and is removed if not."""
    target = Path(os.path.realpath(path))  # Write through a link, as open() would.
    temporary = target.with_name(f".{target.name[:50]}.{secrets.token_hex(4)}.tmp")
    try:
        if target.exists() and not target.is_file():
            raise MonocfError(f"Cannot write {str(path)!r}: it is a folder or a device. Give the name of a file.")
        temporary.touch(exist_ok=False)
        if target.exists():
            shutil.copymode(target, temporary)
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        temporary.replace(target)
        _sync_folder(target.parent)
    except OSError as error:
        raise write_failure(Path(path), error) from error
    finally:
        with suppress(OSError):
            temporary.unlink()


def _sync_folder(folder: Path) -> None:
    """Make a rename survive a power cut, where the system can: Windows cannot open a folder."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
