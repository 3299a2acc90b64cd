"""The threads that requests run on, so that a slow one holds up no other."""

import asyncio
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from starlette.responses import Response

from monocf.deadline import Deadline
from monocf.server import bounds
from monocf.server.bounds import Refusal


class Workers:
    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(bounds.WORKERS, "monocf-request")
        self._places = threading.Semaphore(bounds.IN_FLIGHT)

    async def run(self, work: Callable[[float], Response]) -> Response:
        """`work` gets the time at which the request arrived, since waiting for a thread counts against its limit."""
        if not self._places.acquire(blocking=False):
            raise Refusal(429, f"The server is busy with {bounds.IN_FLIGHT} requests. Try again in a moment.")
        deadline = Deadline(bounds.SEARCH_SECONDS)
        future = self._pool.submit(_under, deadline, work, time.monotonic())
        # A call of the model cannot be interrupted, so cancelled work keeps its place until it really ends.
        future.add_done_callback(lambda _: self._places.release())
        try:
            async with asyncio.timeout(bounds.REPLY_SECONDS):
                return await asyncio.wrap_future(future)
        except TimeoutError:
            # Not 408, which browsers and proxies answer by sending the same request again.
            message = f"The request took over {bounds.REPLY_SECONDS:g} s. Send fewer rows, or allow fewer changes."
            raise Refusal(422, message) from None
        finally:
            deadline.cancel()


def _under(deadline: Deadline, work: Callable[[float], Response], arrived: float) -> Response:
    with deadline.applied():
        return work(arrived)
