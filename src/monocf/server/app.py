"""The routes."""

import threading
from collections.abc import Awaitable, Callable
from functools import cache
from pathlib import Path
from typing import Annotated, Any

import polars as pl
from fastapi import APIRouter, Depends, FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp

from monocf import __version__
from monocf.errors import MonocfError
from monocf.explainer.core import Explainer, problem_of
from monocf.server import batches, bounds, files, form, letters, messages, person
from monocf.server.access import Access
from monocf.server.bounds import Refusal
from monocf.server.guard import Guard
from monocf.server.replies import as_error, as_json
from monocf.server.revision import REVISION_HEADER, revision_of
from monocf.server.workers import Workers
from monocf.tables import ReadOptions

_STATIC = Path(__file__).with_name("static")
# Spelt out, since Windows takes them from its registry, where scripts are often plain text.
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_BINARY = {"content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}}
_UPLOAD = {"requestBody": {"required": True, "description": "The file itself.", **_BINARY}}
_DOWNLOAD: dict[str, Any] = {"response_class": Response, "responses": {200: {"description": "A table.", **_BINARY}}}
_ERRORS: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": messages.ErrorReply, "description": "Refused. `loc` is the part of the request at fault."},
    503: {"model": messages.ErrorReply, "description": "The server is still starting."},
}
_Option = Annotated[str | None, Query(max_length=100)]
Run = Callable[[Callable[[float], Response]], Awaitable[Response]]


async def _reading(
    separator: _Option = None,
    decimal: _Option = None,
    encoding: _Option = None,
    header_row: Annotated[int | None, Query(ge=1, le=bounds.FILE_ROWS)] = None,
    sheet: _Option = None,
    column_names: Annotated[str | None, Query(max_length=20_000)] = None,
) -> ReadOptions:
    return ReadOptions(separator, decimal, encoding, header_row, sheet, column_names=column_names)


async def _results(
    format: messages.Format = "csv",
    k: Annotated[int, Query(ge=1, le=bounds.K)] = 5,
    max_changes: Annotated[int, Query(ge=1, le=bounds.MAX_CHANGES)] = 3,
    first_row: Annotated[int, Query(ge=0, le=1, description="The id of the first row, in a table without ids.")] = 0,
    ranges: Annotated[bool, Query(description="Add the `low_` and `high_` columns.")] = False,
) -> dict[str, Any]:
    return {"format": format, "k": k, "max_changes": max_changes, "first_row": first_row, "ranges": ranges}


_Reading = Annotated[ReadOptions, Depends(_reading)]
_Results = Annotated[dict[str, Any], Depends(_results)]
_Row = Annotated[int, Query(ge=0, description="The position of the row, from 0.")]


def create_app(
    explainer: Explainer,
    rows: pl.DataFrame | None,
    stationery: letters.Stationery,
    access: Access,
    ready: threading.Event,
) -> ASGIApp:
    """`rows` are those that the operator chose to show.

    Searches are refused until `ready` is set.
    """
    app = FastAPI(
        title="monocf",
        version=__version__,
        summary="The cheapest changes that turn a model's no into a yes.",
        # The documentation pages load scripts from the network, and telemetry could record applicants' values.
        docs_url=None,
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        exception_handlers=dict.fromkeys((MonocfError, RequestValidationError, HTTPException), _refuse),
        responses=_ERRORS,
        generate_unique_id_function=lambda route: route.name,
    )
    workers, revision = Workers(), cache(lambda: revision_of(problem_of(explainer), rows))

    def check_ready() -> None:
        if not ready.is_set():
            raise Refusal(503, "The server is starting. Try again in a moment.")

    async def run(work: Callable[[float], Response]) -> Response:
        check_ready()
        response = await workers.run(work)
        response.headers[REVISION_HEADER] = revision()
        return response

    _add_search(app.router, explainer, run)
    _add_tables(app.router, explainer, rows, run)
    _add_notices(app.router, explainer, rows, stationery, run)
    _add_page(app.router)

    @app.get("/healthz", response_model=dict[str, str])
    async def health() -> Response:
        """Ready once the search has run. It needs no token."""
        check_ready()
        return as_json({"status": "ready"})

    if access.token is not None:
        description = app.openapi()
        description["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        description["security"], description["paths"]["/healthz"]["get"]["security"] = [{"token": []}], []
    return Guard(app, access)


async def _refuse(_: Request, error: Exception) -> Response:
    return as_error(error)


def _add_search(routes: APIRouter, explainer: Explainer, run: Run) -> None:
    @routes.post("/v1/explain", response_model=messages.ExplainReply)
    async def explain(request: messages.ExplainRequest) -> Response:
        """The cheapest changes for each row, in input order."""
        return await run(lambda arrived: as_json(batches.explain_request(explainer, request, arrived)))

    @routes.post("/v1/ladder", response_model=messages.LadderReply)
    async def ladder(request: messages.LadderRequest) -> Response:
        """Each row's cheapest way to each grade."""
        return await run(lambda arrived: as_json(batches.ladder_request(explainer, request, arrived)))

    @routes.post("/v1/review", response_model=messages.ReviewReply)
    async def review(request: messages.ReviewRequest) -> Response:
        """One row's decision, advice and principal reasons, and a diagnosis where nothing works."""
        return await run(lambda arrived: as_json(person.review(explainer, request, arrived)))

    @routes.post("/v1/surface", response_model=dict[str, Any])
    async def surface(request: messages.SurfaceRequest) -> Response:
        """The decision over two features, with the rest of the row held still."""
        return await run(lambda arrived: as_json(person.surface(problem_of(explainer), request, arrived)))

    @routes.get("/v1/schema", response_model=messages.SchemaReply)
    async def schema() -> Response:
        """The features, with their ranges, categories and limits."""
        return await run(lambda _: as_json(form.describe(problem_of(explainer))))


def _add_tables(routes: APIRouter, explainer: Explainer, rows: pl.DataFrame | None, run: Run) -> None:
    def results(table: pl.DataFrame, options: dict[str, Any], arrived: float) -> Response:
        format = options.pop("format")
        content = files.file_bytes(batches.explain_table(explainer, table, arrived, **options), format)
        headers = {"Content-Disposition": f'attachment; filename="results.{format}"'}
        return Response(content, headers=headers, media_type="application/octet-stream")

    @routes.get("/v1/rows", response_model=messages.TableReply)
    async def chosen_rows() -> Response:
        """The rows that `--rows` named, if any."""
        if rows is None:
            return as_json(messages.TableReply([], []))
        return await run(lambda _: as_json(files.list_rows(explainer, rows, [])))

    @routes.get("/v1/rows/results", **_DOWNLOAD)
    async def chosen_results(options: _Results) -> Response:
        """Their results, as `monocf explain` writes them."""
        if rows is None:
            raise Refusal(404, "The server was started without --rows. Send a file to /v1/table/results.")
        return await run(lambda arrived: results(rows, options, arrived))

    @routes.post("/v1/table", response_model=messages.TableReply, openapi_extra=_UPLOAD)
    async def table(request: Request, reading: _Reading) -> Response:
        """The rows of a CSV, TSV, Parquet, xlsx or JSON Lines file. The server keeps nothing."""
        body = await request.body()
        return await run(lambda _: as_json(files.list_rows(explainer, *files.read_upload(explainer, body, reading))))

    @routes.post("/v1/table/results", openapi_extra=_UPLOAD, **_DOWNLOAD)
    async def table_results(request: Request, reading: _Reading, options: _Results) -> Response:
        """The results for such a file, as `monocf explain` writes them."""
        body = await request.body()
        return await run(lambda arrived: results(files.read_upload(explainer, body, reading)[0], options, arrived))


def _add_notices(
    routes: APIRouter, explainer: Explainer, rows: pl.DataFrame | None, stationery: letters.Stationery, run: Run
) -> None:
    @routes.get("/v1/rows/notice", response_model=messages.NoticeReply)
    async def chosen_notice(row: _Row = 0) -> Response:
        """The letter for one of the rows that `--rows` named, as `monocf notices` writes it."""
        if rows is None:
            raise Refusal(404, "The server was started without --rows. Send a file to /v1/table/notice.")
        return await run(lambda arrived: as_json(letters.notice(explainer, stationery, rows, row, arrived)))

    @routes.post("/v1/table/notice", response_model=messages.NoticeReply, openapi_extra=_UPLOAD)
    async def table_notice(request: Request, reading: _Reading, row: _Row = 0) -> Response:
        """The same for a row of a file."""
        body = await request.body()

        def work(arrived: float) -> Response:
            table, _ = files.read_upload(explainer, body, reading, keep_all=True)
            return as_json(letters.notice(explainer, stationery, table, row, arrived))

        return await run(work)


def _add_page(routes: APIRouter) -> None:
    assets = {
        path.name: (path.read_bytes(), _MEDIA_TYPES[path.suffix])
        for path in _STATIC.iterdir()
        if path.suffix in _MEDIA_TYPES
    }

    async def asset(request: Request) -> Response:
        if (name := request.path_params.get("name", "index.html")) not in assets:
            raise HTTPException(404)
        return Response(assets[name][0], media_type=assets[name][1])

    for path in ("/", "/static/{name}"):
        routes.add_route(path, asset, include_in_schema=False)
