"""The harness's side of a rival's process: it feeds rows, and holds the time limit even when the rival hangs."""

import json
import os
import queue
import subprocess
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

ROOT = Path(__file__).parents[2]
SETUP_LIMIT = 900.0
GIVE_UP_AFTER = 3
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "RAYON_NUM_THREADS")


@dataclass(frozen=True)
class Rival:
    label: str
    adapter: str
    package: str
    exact: bool
    workloads: str
    batch: bool = False
    every_core: bool = False


class RivalError(RuntimeError):
    """A rival crashed, or never finished its set-up."""


class _Worker:
    def __init__(self, python: Path, rival: Rival, folder: Path, threads: int) -> None:
        self.log = folder / "worker.log"
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [python.absolute(), "-m", "benchmarks.rivals.worker", rival.adapter, folder.absolute(), str(threads)],
                cwd=ROOT,
                env=os.environ | dict.fromkeys(_THREAD_VARIABLES, str(threads)),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )
        self.lines: queue.Queue[str] = queue.Queue()
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self) -> None:
        with self.process.stdout as lines:
            for line in lines:
                self.lines.put(line)
        self.lines.put("")

    def read(self, seconds: float) -> dict[str, Any] | None:
        try:
            line = self.lines.get(timeout=seconds)
        except queue.Empty:
            return None
        if not line:
            code = self.process.wait()
            raise RivalError(f"exited with code {code}:\n{self.log.read_text(errors='replace')[-1500:]}")
        return json.loads(line)

    def ask(self, rows: np.ndarray, seconds: float) -> dict[str, Any] | None:
        print(json.dumps(rows.tolist()), file=self.process.stdin, flush=True)
        return self.read(seconds)

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()
        self.process.stdin.close()


def run(
    python: Path, rival: Rival, folder: Path, rows: np.ndarray, limit: float, threads: int, give_up: bool
) -> dict[str, Any]:
    """Run a rival on the problem saved in `folder`: its set-up, its versions, and a record for each row attempted."""
    result: dict[str, Any] = {"rows": []}
    records, worker = result["rows"], None
    try:
        for chunk in [rows] if rival.batch else rows[:, None]:
            allowed = limit * len(chunk)
            # A rival that watches the clock gets a moment to hand over what it has, which also spares a new set-up.
            patience = allowed + min(allowed, 5.0)
            fresh = worker is None
            if fresh:
                worker = _Worker(python, rival, folder, threads)
                ready = worker.read(SETUP_LIMIT)
                if ready is None:
                    raise RivalError(f"did not finish its set-up in {SETUP_LIMIT:g} s")
                result = ready | result
            answer = worker.ask(chunk, patience)
            if fresh and answer and answer["wall"] < allowed / 10:
                # That was its warm-up. On a slower row, first-call costs are too small to be worth a second run.
                answer = worker.ask(chunk, patience)
            if answer is None:
                worker.stop()
                worker, answer = None, {"replies": [("timeout", [])] * len(chunk), "wall": allowed, "cpu": None}
            records += _records(answer, limit)
            if give_up and [record["claim"] for record in records[-GIVE_UP_AFTER:]] == ["timeout"] * GIVE_UP_AFTER:
                break
    finally:
        if worker:
            worker.stop()
    return result


def _records(answer: dict[str, Any], limit: float) -> list[dict[str, Any]]:
    """`seconds` is what a row counts as; `wall` and `cpu` are what was measured. A killed row has no `cpu`."""
    count = len(answer["replies"])
    wall, cpu = answer["wall"] / count, answer["cpu"] and answer["cpu"] / count
    records = []
    for claim, points in answer["replies"]:
        late = claim == "timeout" or wall > limit
        claim, seconds = ("timeout", limit) if late else (claim, wall)
        records.append({"claim": claim, "points": points, "seconds": seconds, "wall": wall, "cpu": cpu})
    return records
