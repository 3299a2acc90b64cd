"""Finished batches of a long job, kept on disk so that it can resume."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Self

import polars as pl

from monocf.errors import DataError, MonocfError, SettingError
from monocf.tables.atomic import atomic_path, remove_leftovers, write_failure
from monocf.tables.parquet import parts_of
from monocf.tables.writing import check_output, write_batches


def file_digest(path: str | Path) -> str:
    """The SHA-256 of a file's content, or of the names and contents of a folder's Parquet files."""
    try:
        if Path(path).is_dir():
            parts = [(str(part.relative_to(path)), file_digest(part)) for part in parts_of(Path(path))]
            return hashlib.sha256(json.dumps(parts).encode()).hexdigest()
        with Path(path).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise DataError(f"Cannot read {str(path)!r}: {error.strerror}. Check the path and the file.") from error


class Checkpoint:
    """The folder `<output>.partial`, with one file for each finished input batch. `done` counts them.

    It holds a lock until `finish`, `close` or the end of the process. With `resume` and no earlier job, it starts one.
    """

    def __init__(self, output: Path, fingerprint: Mapping[str, str], resume: bool) -> None:
        import filelock

        check_output(output)
        self.output = Path(output)
        self.folder = self.output.with_name(self.output.name + ".partial")
        self.done = 0
        self._job = self.folder / "job.json"
        self._lock = filelock.FileLock(self.folder / "lock", blocking=False, thread_local=False)
        try:
            self.folder.mkdir(exist_ok=True)
            self._lock.acquire()
            remove_leftovers(self.output)
            if resume and self._job.exists():
                self._check(fingerprint)
                while self._part(self.done).exists():
                    self.done += 1
            else:
                self._clear()
                with atomic_path(self._job) as temporary:
                    temporary.write_text(json.dumps(dict(fingerprint)), encoding="utf-8")
        except filelock.Timeout:
            raise MonocfError(
                f"Another process is writing {str(output)!r}. Wait for it, or choose another output."
            ) from None
        except BaseException as error:
            self.close()
            if isinstance(error, OSError):
                raise write_failure(self.folder, error) from error
            raise

    def add(self, frame: pl.DataFrame) -> None:
        """Keep the result of the next input batch."""
        content = frame.write_ipc(None, compression="lz4").getvalue()
        with atomic_path(self._part(self.done)) as temporary:
            temporary.write_bytes(content)
        self.done += 1

    def batches(self) -> Iterator[pl.DataFrame]:
        for index in range(self.done):
            try:
                frame = pl.read_ipc(self._part(index).read_bytes())
            except (OSError, pl.exceptions.PolarsError) as error:
                raise self._damaged() from error
            yield frame

    def finish(self) -> None:
        """Write the output and remove the folder. If writing fails, the batches stay."""
        write_batches(self.batches(), self.output)
        with suppress(OSError):
            self._clear()
        self.close()

    def close(self) -> None:
        """Let another process take the job. A folder with no finished batch is not worth keeping."""
        if not self._lock.is_locked:
            return
        if self._part(0).exists():
            self._lock.release()
            return
        with suppress(OSError):
            self._clear()
            Path(self._lock.lock_file).unlink()  # While it is held, so that it cannot be another process's lock.
        self._lock.release()
        with suppress(OSError):
            self.folder.rmdir()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _part(self, index: int) -> Path:
        return self.folder / f"{index:08}.batch"

    def _check(self, fingerprint: Mapping[str, str]) -> None:
        try:
            earlier = dict(json.loads(self._job.read_bytes()))
        except (ValueError, TypeError) as error:
            raise self._damaged() from error
        if changed := [key for key in {**fingerprint, **earlier} if earlier.get(key) != fingerprint.get(key)]:
            raise SettingError(
                f"Cannot resume {str(self.output)!r}: the {' and the '.join(changed)} changed since the job began. "
                "Run it as before, or without --resume to start again."
            )

    def _clear(self) -> None:
        # job.json is removed first. Batches without it are never resumed, so a kill part-way does no harm.
        self._job.unlink(missing_ok=True)
        for file in [*self.folder.glob("*.batch"), *self.folder.glob(".*.tmp")]:
            file.unlink()

    def _damaged(self) -> DataError:
        return DataError(f"The saved work in {str(self.folder)!r} is damaged. Run without --resume to start again.")
