"""Load `monocf serve` on loopback with the demo's applicants, one row a request.

Exits 1 when a request fails or gets another answer than the library's, when the server's memory grows, or when a lone
request takes more than 3 times as long as `explain_one`.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
import tomllib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import asdict
from http.client import HTTPConnection, HTTPException
from os import environ
from pathlib import Path
from typing import Any, NamedTuple

import psutil

import monocf
from monocf.cli.jobs import synthetic

MOST_RATIO = 3
# From the end of the first fifth, by when each thread has its own heap. A leak of 1 kB a request would come to 8 MB.
MOST_GROWTH_MB = 5
STAGES = 10


class Case(NamedTuple):
    row: dict[str, Any]
    body: bytes
    expected: list[Any]


def set_up(path: Path) -> tuple[monocf.Explainer, list[Case]]:
    """Save the demo's explainer. The cases are its refused applicants, since the others need no search."""
    monocf.fit(synthetic.loans(), **tomllib.loads(synthetic.SPEC)).save(path)
    explainer, rows, cases = monocf.load(path), synthetic.applicants().to_dicts(), []
    for row, explanation in zip(rows, explainer.explain(rows), strict=True):
        if explanation.status != "already":
            # JSON has no infinity, so the server sends null for the `lower_bound` of an impossible row.
            expected = json.loads(json.dumps([asdict(explanation)]), parse_constant=lambda _: None)
            cases.append(Case(row, json.dumps({"rows": [row]}).encode(), expected))
    return explainer, cases


@contextmanager
def serving(path: Path) -> Iterator[tuple[str, psutil.Process]]:
    words = [sys.executable, "-m", "monocf", "serve", str(path), "--port", "0"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(words, env={**environ, "MONOCF_TOKEN": ""}, **pipes) as process:
        try:
            said = ""
            while "Ready." not in said:
                said += process.stdout.readline() or sys.exit(f"The server stopped:\n{said}")
            yield said.partition("http://")[2].split()[0], psutil.Process(process.pid)
        finally:
            process.terminate()


def ask(connection: HTTPConnection, case: Case) -> tuple[float, bool]:
    """The seconds until the reply is parsed, and whether it is right."""
    began = time.perf_counter()
    try:
        connection.request("POST", "/v1/explain", case.body, {"Content-Type": "application/json"})
        answer = json.load(connection.getresponse()).get("explanations")
    except (OSError, HTTPException, ValueError):
        connection.close()
        answer = None
    return time.perf_counter() - began, answer == case.expected


def alone(explainer: monocf.Explainer, address: str, cases: list[Case]) -> tuple[float, float, int]:
    """Median seconds for the library and for a request, and the errors. They take turns, so both meet the same load."""
    library, requests = [], []
    with closing(HTTPConnection(address, timeout=60)) as connection:
        for case in cases * 3:
            began = time.perf_counter()
            explainer.explain_one(case.row)
            library.append(time.perf_counter() - began)
            requests.append(ask(connection, case))
    seconds, right = zip(*requests, strict=True)
    return statistics.median(library), statistics.median(seconds), right.count(False)


def together(address: str, cases: list[Case], count: int, clients: int) -> list[tuple[float, bool]]:
    def client(first: int) -> list[tuple[float, bool]]:
        with closing(HTTPConnection(address, timeout=60)) as connection:
            return [ask(connection, cases[at % len(cases)]) for at in range(first, count, clients)]

    with ThreadPoolExecutor(clients) as pool:
        return [result for results in pool.map(client, range(clients)) for result in results]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=10_000)
    parser.add_argument("--clients", type=int, default=16)
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        explainer, cases = set_up(path := Path(folder, "loan.mcf"))
        with serving(path) as (address, server):
            library, request, errors = alone(explainer, address, cases)
            results, memory, began, cpu = [], [], time.perf_counter(), sum(server.cpu_times()[:2])
            for _ in range(STAGES):
                results += together(address, cases, -(-options.requests // STAGES), options.clients)
                memory.append(server.memory_info().rss / 1e6)
            elapsed, cpu = time.perf_counter() - began, sum(server.cpu_times()[:2]) - cpu

    errors += sum(not right for _, right in results)
    ratio, growth, count = request / library, max(memory[1:]) - memory[1], len(results)
    centiles = statistics.quantiles([seconds * 1e3 for seconds, _ in results], n=100)
    print(f"Alone: {request * 1e3:.2f} ms a request, {library * 1e3:.2f} ms for explain_one: {ratio:.2f} times")
    print(f"{count:,} requests from {options.clients} clients: {count / elapsed:,.0f} a second, {errors} errors")
    print(f"Latency: median {centiles[49]:.1f} ms, 99th percentile {centiles[98]:.1f} ms")
    print(f"Server: {cpu / count * 1e3:.2f} ms of CPU a request; MB by tenth: {' '.join(f'{x:.0f}' for x in memory)}")
    misses = {
        f"{errors} requests failed or were answered wrongly": errors > 0,
        f"a lone request took over {MOST_RATIO} times explain_one": ratio > MOST_RATIO,
        f"memory grew by {growth:.1f} MB, and the limit is {MOST_GROWTH_MB}": growth > MOST_GROWTH_MB,
    }
    for miss in filter(misses.get, misses):
        print(f"Missed: {miss}", file=sys.stderr)
    return int(any(misses.values()))


if __name__ == "__main__":
    sys.exit(main())
