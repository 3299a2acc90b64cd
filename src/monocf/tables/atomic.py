"""Files that appear whole or not at all."""

import os
import secrets
import shutil
import zlib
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
    temporary = target.with_name(f"{_prefix(target)}{secrets.token_hex(4)}.tmp")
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


def remove_leftovers(path: Path) -> None:
    """Remove what killed processes left while writing `path`. Only for a caller that knows no other is at work."""
    target = Path(os.path.realpath(path))
    for leftover in target.parent.glob(f"{_prefix(target)}*.tmp"):
        leftover.unlink(missing_ok=True)


def _prefix(target: Path) -> str:
    # A checksum stands for the name, which may be as long as names can be.
    return f".monocf-{zlib.crc32(os.fsencode(target.name)):08x}-"


def _sync_folder(folder: Path) -> None:
    """Make a rename survive a power cut, where the system can: Windows cannot open a folder."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
