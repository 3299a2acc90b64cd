"""Listening, getting ready, and stopping."""

import socket
import threading
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import uvicorn
from starlette.types import ASGIApp
from uvicorn.supervisors import Multiprocess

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

# An access log would hold query strings, and callers put anything there.
_QUIET = {"access_log": False, "log_level": "error", "server_header": False, "proxy_headers": False}
_OPTIONS: dict[str, Any] = {**_QUIET, "ws": "none", "lifespan": "off"}
_SECONDS_TO_START = 300  # a worker that is silent for longer is taken for dead
_for_life = ExitStack()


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
        super().__init__(uvicorn.Config(app, **_OPTIONS))
        self.app, self._arguments = app, (explainer, rows, access, template, wording)

    def get_ready(self) -> None:
        """Build what requests share, such as the search and the sample for reasons, so that the first is not slow."""
        explainer, decision = self.explainer, problem_of(self.explainer).decision
        request = make_request(problem_of(explainer).limits, 1, 3, True, bounds.SEARCH_SECONDS, 1)
        cases = decision.taken_cases()[:1_000]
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

    def serve_by_workers(self, listener: socket.socket, on_ready: Callable[[], None], count: int) -> None:
        """Serve from so many processes. Each is handed this one's explainer, so no later change to a file gets in."""
        with warnings_kept_from_the_log():
            self.get_ready()  # so that a fault is reported once, and as it is without workers
        app = partial(_ready_app, *self._arguments)
        config = uvicorn.Config(
            app, factory=True, workers=count, timeout_worker_healthcheck=_SECONDS_TO_START, **_OPTIONS
        )
        _Supervisor(config, listener, on_ready).run()


def _ready_app(*arguments: Any) -> ASGIApp:
    """A worker takes no connection before it can search."""
    _for_life.enter_context(warnings_kept_from_the_log())
    server = Server(*arguments)
    server.get_ready()
    return server.app


class _Supervisor(Multiprocess):
    """uvicorn's, which replaces a worker that dies. This one also tells when all are first ready."""

    def __init__(self, config: uvicorn.Config, listener: socket.socket, on_ready: Callable[[], None]) -> None:
        super().__init__(config, [listener])
        self._on_ready: Callable[[], None] | None = on_ready

    def keep_subprocess_alive(self) -> None:
        super().keep_subprocess_alive()
        if self._on_ready is None or self.should_exit.is_set():
            return
        if all(process.is_ready(_SECONDS_TO_START) for process in self.processes):
            self._on_ready()
            self._on_ready = None
