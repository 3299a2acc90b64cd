"""Values and refusals as HTTP responses."""

from collections.abc import Mapping
from typing import Any

from fastapi.exceptions import RequestValidationError
from pydantic_core import to_json
from starlette.exceptions import HTTPException
from starlette.responses import Response

from monocf.server.bounds import FAULTS, Refusal, Refusals
from monocf.server.messages import ErrorReply, Fault

_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}, 503: {"Retry-After": "2"}}


def as_json(content: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(to_json(content, inf_nan_mode="null"), status, headers, "application/json")


def as_error(error: Exception) -> Response:
    """Every refusal has one shape: a list of places in the request, each with a message."""
    if isinstance(error, RequestValidationError):
        # FastAPI's own reply would repeat the input, which may be large, and need not be valid JSON.
        faults = [Fault(list(fault["loc"]), fault["msg"]) for fault in error.errors()[:FAULTS]]
        return as_json(ErrorReply(faults), 422)
    if isinstance(error, HTTPException):
        return as_json(ErrorReply([Fault([], error.detail)]), error.status_code, error.headers)
    if isinstance(error, Refusals):
        return as_json(ErrorReply([Fault(list(each.loc), str(each)) for each in error.refusals]), 422)
    status, loc = (error.status, error.loc) if isinstance(error, Refusal) else (422, ("body",))
    return as_json(ErrorReply([Fault(list(loc), str(error))]), status, _HEADERS.get(status))
