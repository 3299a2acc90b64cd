"""One rival on one problem: `python -m benchmarks.rivals.worker MODULE:CLASS FOLDER THREADS`.

It prints a line of JSON when set up, then one for each line of rows that it reads. Timing happens here, so the pipe
and the imports cost the rival nothing.
"""

import json
import os
import pkgutil
import sys
import warnings
from importlib.metadata import distributions
from pathlib import Path

import numpy as np

from benchmarks.rivals.problem import Problem, timed


def main(adapter: str, folder: str, threads: str) -> None:
    # Rivals print, some from native code, so replies leave by a copy of standard output that they cannot reach.
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    build = pkgutil.resolve_name(adapter)
    warnings.simplefilter("ignore")
    rival, setup = timed(build, Problem.load(Path(folder)), int(threads))
    versions = {package.name.lower(): package.version for package in distributions()}
    print(json.dumps({"setup": setup, "versions": versions | {"python": sys.version.split()[0]}}), file=replies)
    solve = getattr(rival, "solve_batch", lambda rows: [rival.solve(row) for row in rows])
    for line in sys.stdin:
        rows = np.array(json.loads(line), dtype=float)
        answers, spent = timed(solve, rows)
        print(json.dumps({"replies": answers, **spent}), file=replies)


if __name__ == "__main__":
    main(*sys.argv[1:])
