import hashlib
import os
import subprocess
import sys

import polars as pl
import pytest

from monocf.errors import DataError, MonocfError, SettingError
from monocf.tables import Checkpoint, file_digest, write_table

JOB = {"input": "a", "model": "b"}

# Runs the job again and again, each time in a new folder, and killed one change to the file system later.
KILLED = """
import itertools, os, signal, sys
import filelock, polars as pl
from monocf.tables import Checkpoint

def count(event, arguments):
    global left
    if event in ("os.rename", "os.remove", "os.rmdir") and (left := left - 1) < 0:
        os.kill(os.getpid(), signal.SIGKILL)

for left in itertools.count():
    os.mkdir(folder := f"{sys.argv[1]}/{left}")
    if not os.fork():
        sys.addaudithook(count)
        checkpoint = Checkpoint(f"{folder}/out.csv", {"input": "a", "model": "b"}, resume=False)
        for index in range(2):
            checkpoint.add(pl.DataFrame({"n": [index]}))
        checkpoint.finish()
        os._exit(0)
    if (code := os.waitstatus_to_exitcode(os.wait()[1])) != -signal.SIGKILL:
        sys.exit(code)
"""


def run(output, batches, resume, finish=True):
    with Checkpoint(output, JOB, resume) as checkpoint:
        start = checkpoint.done
        for index in range(start, batches):
            checkpoint.add(pl.DataFrame({"n": [index]}))
        if finish:
            checkpoint.finish()
    return start


@pytest.mark.parametrize(("resume", "start"), [(True, 3), (False, 0)])
def test_a_job_resumes_or_starts_afresh(tmp_path, resume, start):
    output = tmp_path / "out.csv"
    run(output, 3, resume=True, finish=False)
    assert not output.exists()
    assert run(output, 5, resume) == start
    assert output.read_text().split() == ["n", *"01234"]
    assert list(tmp_path.iterdir()) == [output]


def test_a_changed_job_and_a_second_process_are_refused(tmp_path):
    output = tmp_path / "out.csv"
    run(output, 1, resume=False, finish=False)
    with pytest.raises(SettingError, match="the model changed"):
        Checkpoint(output, JOB | {"model": "c"}, resume=True)
    with Checkpoint(output, JOB, resume=True), pytest.raises(MonocfError, match="Another process"):
        Checkpoint(output, JOB, resume=False)
    assert run(output, 2, resume=True) == 1


def test_damage_is_reported(tmp_path):
    output = tmp_path / "out.csv"
    run(output, 1, resume=False, finish=False)
    next(tmp_path.glob("*/*.batch")).write_bytes(b"ARROW1")
    with pytest.raises(DataError, match="damaged"):
        run(output, 2, resume=True)
    assert not output.exists()


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
def test_a_kill_at_any_step_loses_and_repeats_nothing(tmp_path):
    subprocess.run([sys.executable, "-c", KILLED, tmp_path], check=True, timeout=120)
    starts = set()
    for folder in tmp_path.iterdir():
        output = folder / "out.csv"
        assert not output.exists() or output.read_text() == "n\n0\n1\n"
        starts.add(run(output, 2, resume=True))
        assert output.read_text() == "n\n0\n1\n"
        assert list(folder.iterdir()) == [output]
    assert starts == {0, 1, 2}


@pytest.mark.parametrize("suffix", ["csv", "parquet", "jsonl", "xlsx"])
def test_a_full_disk_loses_nothing(tmp_path, suffix):
    resource = pytest.importorskip("resource")
    output, frame = tmp_path / f"out.{suffix}", pl.select(n=pl.int_range(3000).hash() % 10**9)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with Checkpoint(output, JOB, resume=False) as checkpoint:
        checkpoint.add(frame)
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, limits[1]))
        try:
            for step in (
                lambda: checkpoint.add(frame),
                checkpoint.finish,
                lambda: write_table(frame[:5], output.with_suffix(".XLSX")),
            ):
                with pytest.raises(MonocfError, match="Cannot write"):
                    step()
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert list(tmp_path.iterdir()) == [checkpoint.folder]
    with Checkpoint(output, JOB, resume=True) as checkpoint:
        assert pl.concat(checkpoint.batches()).equals(frame)


def test_digest(tmp_path):
    (tmp_path / "file").write_bytes(b"abc")
    assert file_digest(tmp_path / "file") == hashlib.sha256(b"abc").hexdigest()
