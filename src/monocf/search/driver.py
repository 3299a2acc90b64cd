"""Run the compiled search on a batch of rows, on one thread or several."""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from monocf._core.search import Searcher
from monocf.deadline import Deadline, current
from monocf.progress import report
from monocf.search.arrays import Answers, Features, Formulas, Goal, Query, Rows

# Given a row and new values by column: whether the model itself accepts that point. It is asked only about points so
# near the level that the library's rounding decides.
Predict = Callable[[int, dict[int, float]], bool]
Shares = Iterable[tuple[int, int]]  # runs of items: where each starts and ends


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
    count, deadline = len(rows.values), Deadline(outer=current())
    query = query._replace(time_limit=deadline.share(count, query.time_limit))
    searchers: list[Searcher] = []
    parts: dict[int, Answers] = {}

    def seconds_left() -> float:
        report(sum(searcher.rows_done for searcher in searchers), count)
        return deadline.left()

    def search(shares: Shares) -> None:
        searchers.append(searcher := Searcher(goal, features, formulas, rows, query, predict, seconds_left))
        for start, end in shares:
            parts[start] = Answers(*searcher.run(start, end))

    try:
        on_threads(search, count, threads, deadline)
    finally:
        searchers.clear()  # they refer back to this list, and would keep their memory until a garbage collection
    if len(parts) == 1:
        return parts[0]
    return Answers(*map(np.concatenate, zip(*(parts[start] for start in sorted(parts)), strict=True)))


def on_threads(work: Callable[[Shares], None], count: int, threads: int, deadline: Deadline) -> None:
    """Divide so many items among threads that each run `work`. It must read `deadline`, which a failure cancels."""
    if (threads := min(threads, count)) <= 1:
        work([(0, count)])
        return
    shares, lock = _shares(count, threads), threading.Lock()
    failures: list[BaseException] = []

    def next_share() -> tuple[int, int] | None:
        with lock:
            return next(shares, None)

    def guarded() -> None:
        try:
            work(iter(next_share, None))
        except BaseException as failure:
            failures.append(failure)  # before the other threads add their `Cancelled`
            deadline.cancel()

    with ThreadPoolExecutor(threads - 1) as pool:
        try:
            others = [pool.submit(guarded) for _ in range(threads - 1)]
            guarded()
            for other in others:
                other.result()
        finally:
            deadline.cancel()  # Ctrl-C reaches only this thread
    if failures:
        raise failures[0]


def _shares(count: int, threads: int) -> Iterator[tuple[int, int]]:
    """Ever smaller runs, so that threads make few calls and still finish together."""
    start = 0
    while start < count:
        end = start + max((count - start) // (3 * threads), 1)
        yield start, end
        start = end
