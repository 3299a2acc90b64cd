"""Listening, getting ready, and stopping."""

import socket
import threading
from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl
import uvicorn

from monocf.errors import SettingError
from monocf.explainer.core import Explainer, problem_of
from monocf.notices.notices import NoticeWriter
from monocf.persistence.archive import model_hash
from monocf.problem.settings import make_request
from monocf.search.exact import minimal_points
from monocf.server import bounds
from monocf.server.access import Access
from monocf.server.app import create_app
from monocf.server.files import warnings_kept_from_the_log
from monocf.server.letters import Stationery
from monocf.wording.catalogue import Wording


def listen(host: str, port: int) -> socket.socket:
    try:
        family, _, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        reason = getattr(error, "strerror", None) or error
        message = f"Cannot listen on {host!r}, port {port}: {reason}. Try another --port or --host of `monocf serve`."
        raise SettingError(message) from None
    # asyncio leaves this out for such a socket, and each reply would then wait 40 ms between headers and body.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def address_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


class Server(uvicorn.Server):
    """It answers from the start, and searches once `get_ready` has run."""

    def __init__(
        self,
        explainer: Explainer,
        rows: pl.DataFrame | None,
        access: Access,
        template: Path | None = None,
        wording: Wording | None = None,
    ) -> None:
        # So that a fault in the template or the wording stops the start, and not the first notice.
        NoticeWriter(problem_of(explainer), template, wording=wording)
        self.explainer, self.ready = explainer, threading.Event()
        app = create_app(explainer, rows, Stationery(template, wording), access, self.ready)
        # An access log would hold query strings, and callers put anything there.
        quiet = {"access_log": False, "log_level": "error", "server_header": False, "proxy_headers": False}
        super().__init__(uvicorn.Config(app, ws="none", lifespan="off", **quiet))  # type: ignore[arg-type]

    def get_ready(self) -> None:
        """Build what requests share, such as bit masks and the sample for reasons, so that the first is not slow."""
        explainer, decision = self.explainer, problem_of(self.explainer).decision
        request = make_request(problem_of(explainer).limits, 1, 1, True, bounds.SEARCH_SECONDS, 1)
        cases = decision.cases[decision.takes(decision.cases)][:1_000]
        worst = cases[np.argsort(decision.score(cases))[:1]]
        minimal_points(decision, worst, request)
        explainer.reasons(decision.schema.to_pandas(worst, decision.schema.index))
        model_hash(problem_of(explainer))
        self.ready.set()

    def serve_until_stopped(self, listener: socket.socket, on_ready: Callable[[], None]) -> None:
        failures: list[Exception] = []

        def prepare() -> None:
            try:
                self.get_ready()
                on_ready()
            except Exception as error:
                failures.append(error)
                self.should_exit = True

        with warnings_kept_from_the_log():
            threading.Thread(target=prepare, daemon=True).start()
            self.run([listener])
        if failures:
            raise failures[0]
