"""Run the compiled search on a batch of rows, on one thread or several."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from monocf._core.search import Searcher
from monocf.deadline import current
from monocf.search.arrays import Answers, Features, Formulas, Goal, Query, Rows

# Given a row and new values by column: whether the model itself accepts that point. It is asked only about points so
# near the level that the library's rounding decides.
Predict = Callable[[int, dict[int, float]], bool]


def search_rows(
    goal: Goal,
    features: Features,
    formulas: Formulas,
    rows: Rows,
    query: Query,
    predict: Predict | None = None,
    threads: int = 1,
) -> Answers:
    """Without `predict`, a point that is too close to call counts as accepted."""
    query = query._replace(time_limit=current().share(len(rows.values), query.time_limit))
    threads = max(min(threads, len(rows.values)), 1)
    shares, lock, stop = _shares(len(rows.values), threads), threading.Lock(), np.zeros(1, dtype=np.int32)
    parts: dict[int, Answers] = {}

    def work() -> None:
        try:
            searcher = Searcher(goal, features, formulas, rows, query, predict, stop)
            while not stop[0]:
                with lock:
                    share = next(shares, None)
                if share is None:
                    return
                parts[share[0]] = Answers(*searcher.run(*share))
        except BaseException:
            stop[0] = 1
            raise

    if threads == 1:
        work()
        return parts[0]
    with ThreadPoolExecutor(threads - 1) as pool:
        try:
            others = [pool.submit(work) for _ in range(threads - 1)]
            work()
            for other in others:
                other.result()
        finally:
            stop[0] = 1  # Ctrl-C reaches only this thread
    return Answers(*map(np.concatenate, zip(*(parts[start] for start in sorted(parts)), strict=True)))


def _shares(count: int, threads: int) -> Iterator[tuple[int, int]]:
    """Ever smaller runs of rows, so that threads make few calls and still finish together."""
    start = 0
    while start < count and threads > 1:
        end = start + max((count - start) // (3 * threads), 1)
        yield start, end
        start = end
    if threads == 1:
        yield 0, count
