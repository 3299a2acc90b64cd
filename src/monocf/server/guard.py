"""What every request passes before it is parsed, and what every reply carries."""

import asyncio
import logging
import traceback

from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from monocf.server import bounds
from monocf.server.access import TOKEN_VARIABLE, Access
from monocf.server.bounds import Refusal
from monocf.server.replies import as_error

_log = logging.getLogger("monocf.server")
_POLICY = (
    b"default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    b"frame-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)
# A lender's letter brings its own styles and pictures. It can run no script, and load nothing.
_LETTER = "/static/letter.html"
_LETTER_POLICY = (
    b"default-src 'none'; style-src 'unsafe-inline'; img-src data:; font-src data:; "
    b"base-uri 'none'; form-action 'none'; frame-ancestors 'self'"
)
_HEADERS = [(b"x-content-type-options", b"nosniff"), (b"cache-control", b"no-store")]


class Guard:
    def __init__(self, app: ASGIApp, access: Access) -> None:
        self.app, self.access = app, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                policy = b"content-security-policy", _LETTER_POLICY if scope["path"] == _LETTER else _POLICY
                message = {**message, "headers": [*message["headers"], policy, *_HEADERS]}
            await send(message)

        request = Request(scope, receive)
        try:
            self._check(scope["path"], request.headers)
            unread = [{"type": "http.request", "body": await _body(request)}]
        except Refusal as refusal:
            await as_error(refusal)(scope, receive, send_with_headers)
            return
        except ClientDisconnect:
            return

        async def receive_again() -> Message:
            return unread.pop() if unread else await receive()

        try:
            await self.app(scope, receive_again, send_with_headers)
        except Exception as error:
            # The app has replied with 500 by now. An exception's text may quote a row, so only its place is logged.
            places = "".join(traceback.format_tb(error.__traceback__))
            _log.error("A request failed with %s. This is a bug in monocf.\n%s", type(error).__name__, places)

    def _check(self, path: str, headers: Headers) -> None:
        if not self.access.knows_host(headers.get("host", "")):
            raise Refusal(400, "The Host header names another site. Expected localhost or 127.0.0.1.", "header", "host")
        # The page, the health check and the API's description say nothing about the model.
        if not path.startswith("/v1/"):
            return
        if headers.get("sec-fetch-site") in ("cross-site", "same-site"):
            raise Refusal(403, "Pages of other sites may not call this server.")
        if not self.access.admits(headers.get("authorization", "")):
            message = f"The token is missing or wrong. Send 'Authorization: Bearer' and the server's {TOKEN_VARIABLE}."
            raise Refusal(401, message, "header", "authorization")


async def _body(request: Request) -> bytes:
    most = bounds.FILE_BYTES if request.scope["path"].startswith("/v1/table") else bounds.JSON_BYTES
    message = f"More than {most / 1e6:g} MB was sent. Send fewer rows, or use `monocf explain`."
    if int(request.headers.get("content-length", 0)) > most:
        raise Refusal(413, message, "body")
    body = bytearray()
    try:
        async with asyncio.timeout(bounds.BODY_SECONDS):
            async for chunk in request.stream():
                body += chunk
                if len(body) > most:
                    raise Refusal(413, message, "body")
    except TimeoutError:
        raise Refusal(408, f"The body did not arrive within {bounds.BODY_SECONDS:g} s.", "body") from None
    return bytes(body)
