"""The outside of a .mcf file: a zip with a format version, and a checksum for everything in it."""

import hashlib
import json
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from pydantic import ValidationError

from monocf import __version__
from monocf.errors import DataError
from monocf.model.storage import require
from monocf.persistence.records import MAX_UNPACKED
from monocf.tables.atomic import atomic_path

FORMAT_VERSION = 3
MAX_ENTRIES = 10_000
_HEADER, _CHECKSUMS = "monocf.json", "SHA256SUMS"
_ZIP_FAULTS = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError, OSError)


def write_entries(path: Path, entries: Mapping[str, bytes]) -> None:
    header = json.dumps({"format": "monocf", "version": FORMAT_VERSION, "written_by": __version__})
    entries = {_HEADER: header.encode(), **entries}
    entries[_CHECKSUMS] = _checksums(entries)
    _check_size(path, len(entries), sum(map(len, entries.values())))
    with atomic_path(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        for name, data in entries.items():
            entry = zipfile.ZipInfo(name)  # with a fixed date, so that saving twice gives the same bytes
            entry.create_system, entry.external_attr = 3, 0o644 << 16
            archive.writestr(entry, data, zipfile.ZIP_STORED if name.endswith(".parquet") else zipfile.ZIP_DEFLATED)


def read_entries(path: Path) -> dict[str, bytes]:
    """Every entry, as today's version has it. Checksums come first: libraries can crash on damaged bytes."""
    foreign = DataError(f"{str(path)!r} is not a monocf file. Expected a .mcf from `monocf fit` or `Explainer.save`.")
    try:
        file = path.open("rb")
    except OSError as error:
        raise DataError(f"Cannot read {str(path)!r}: {error.strerror}. Expected the path of a .mcf file.") from error
    with file, damage_in(path):
        start = file.read(64)
        if not zipfile.is_zipfile(file):
            require(not start.startswith(b"PK") or _HEADER.encode() not in start, "its end is missing")
            raise foreign
        archive = zipfile.ZipFile(file)
        listed = {entry.filename: entry for entry in archive.infolist() if not entry.is_dir()}
        if _HEADER not in listed:
            require(_HEADER.encode() not in start, f"it lacks {_HEADER}")
            raise foreign
        _check_size(path, len(listed), sum(entry.file_size for entry in listed.values()))
        header = json.loads(_unpacked(archive, listed[_HEADER]))
        if not isinstance(header, dict) or header.get("format") != "monocf":
            raise foreign
        require(type(header["version"]) is int and header["version"] > 0, "it has no format version")
        if header["version"] > FORMAT_VERSION:
            raise DataError(
                f"{str(path)!r} has format version {header['version']}, from monocf {header.get('written_by')}. "
                f"This is monocf {__version__}, which reads up to version {FORMAT_VERSION}: upgrade it."
            )
        entries = {name: _unpacked(archive, entry) for name, entry in listed.items()}
        recorded = entries.pop(_CHECKSUMS).splitlines()
        for line in sorted({*recorded} ^ {*_checksums(entries).splitlines()}):
            require(False, f"{line[66:].decode(errors='replace')} does not match its checksum")
        if header["version"] < 3:
            from monocf.persistence.migration import migrate

            migrate(entries)
        return entries


@contextmanager
def damage_in(path: Path) -> Iterator[None]:
    """Report whatever is wrong with the contents as a fault of the file."""
    try:
        yield
    except DataError:
        raise
    except (ValueError, KeyError, OverflowError, *_ZIP_FAULTS) as error:
        reason = f"it lacks {error.args[0]}" if isinstance(error, KeyError) else str(error).rstrip(".")
        if isinstance(error, ValidationError):
            first = error.errors()[0]
            reason = f"at {'.'.join(map(str, first['loc']))}, {first['msg'].lower()}"
        raise DataError(
            f"{str(path)!r} is damaged, or was edited: {reason[:300]}. Copy it again, or save the explainer anew."
        ) from error


def _unpacked(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> bytes:
    # Only these two methods stop unpacking at the size that is asked for.
    require(entry.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED), "it is compressed in another way")
    with archive.open(entry) as stream:
        return stream.read(entry.file_size)


def _checksums(entries: Mapping[str, bytes]) -> bytes:
    return "".join(f"{hashlib.sha256(data).hexdigest()}  {name}\n" for name, data in entries.items()).encode()


def _check_size(path: Path, count: int, size: int) -> None:
    if size > MAX_UNPACKED or count > MAX_ENTRIES:
        raise DataError(
            f"{str(path)!r} unpacks to {size / 2**30:.1f} GiB in {count:,} entries. A .mcf file holds at most "
            f"{MAX_UNPACKED // 2**30} GiB in {MAX_ENTRIES:,}: use a sample of the rows as the case base."
        )
