"""The HTTP service: `tasa.Client` behind FastAPI."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine, Sized
from contextlib import asynccontextmanager, suppress
from typing import Any

import polars as pl
from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.responses import PlainTextResponse
from fastapi.routing import APIRoute
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Gauge, generate_latest

from tasa.config import Settings
from tasa.core.clock import SECOND
from tasa.core.errors import NothingPublished, TasaError
from tasa.ingest.frames import to_polars
from tasa.serving import schemas
from tasa.serving.answers import about, as_json, current_rows, explain, records_of, rows_of
from tasa.serving.client import Client
from tasa.serving.documentation import DESCRIPTION, add_documentation
from tasa.serving.guard import Guard
from tasa.store.delta import retry_on_conflict
from tasa.store.home import Home

_QUICK_LOOKUP = 100  # this many are answered from memory in less time than handing them to a thread takes
# Declared by hand, because FastAPI takes longer to validate the parameters than the lookup takes.
_ONE_USER = [
    {"name": "user_id", "in": "path", "required": True, "schema": {"type": "string"}, "example": "42"},
    {"name": "as_of", "in": "query", "schema": {"type": "string"}, "description": "A past time. By default, now."},
    {"name": "space", "in": "query", "schema": {"type": "string"}, "description": "Answer in this space."},
]


def _route(answer: type, *errors: int, **extra: Any) -> dict[str, Any]:
    """How a route that needs the key is documented."""
    responses = schemas.errors(401, 409, 413, 422, 503, *errors)
    return {"response_model": answer, "responses": responses, "openapi_extra": {"security": [{"key": []}], **extra}}


class _StrictRoute(APIRoute):
    """Refuses the query parameters that a route does not declare, and repeated ones. FastAPI would ignore them."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()
        known = [parameter.alias for parameter in self.dependant.query_params]
        known += [p["name"] for p in (self.openapi_extra or {}).get("parameters", []) if p["in"] == "query"]
        takes = f"only the query parameters {' and '.join(known)}, once each" if known else "no query parameters"

        async def checked(request: Request) -> Response:
            names = [name for name, _ in request.query_params.multi_items()]
            if len(set(names).intersection(known)) != len(names):
                raise HTTPException(422, f"This route takes {takes}.")
            return await handle(request)

        return checked


def api_key(settings: Settings) -> str:
    return settings.service.api_key or Home(settings).secret("api-key")


def create_app(settings: Settings) -> FastAPI:
    client = Client(settings, preload=True)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        watcher = asyncio.create_task(_watch(client))
        yield
        watcher.cancel()

    app = FastAPI(
        title="tasa",
        summary="One vector per user.",
        description=DESCRIPTION,
        version="1",
        lifespan=lifespan,
        openapi_url=None,
    )
    app.router.route_class = _StrictRoute
    registry = CollectorRegistry()
    _add_reads(app, client)
    _add_operations(app, client, registry)
    app.add_middleware(Guard, key=api_key(settings), max_bytes=settings.service.max_request_bytes, registry=registry)
    app.add_exception_handler(TasaError, explain)
    app.add_exception_handler(RequestValidationError, explain)
    add_documentation(app, client)
    return app


def _add_reads(app: FastAPI, client: Client) -> None:
    limit = client.settings.service.max_rows

    def check(*sizes: Sized | int) -> None:
        if any((size if isinstance(size, int) else len(size)) > limit for size in sizes):
            raise HTTPException(413, f"A request may hold or ask for at most {limit:,} rows.")

    @retry_on_conflict
    def answer(space: str | None, read: Callable[[Client], pl.DataFrame | list[dict[str, Any]]]) -> Response:
        fixed = client.pinned(space)
        rows = read(fixed)
        return as_json(
            {**about(fixed.published_run().published), "rows": rows if isinstance(rows, list) else records_of(rows)}
        )

    async def look_up(users: list[Any], as_of: str | None, space: str | None) -> Response:
        if as_of is not None:
            return await run_in_threadpool(answer, space, lambda fixed: fixed.get(users, as_of))
        run = client.published_run()
        if run.in_memory and len(users) <= _QUICK_LOOKUP and space in (None, run.published.space):
            return as_json({**about(run.published), "rows": current_rows(run, users)})
        return await run_in_threadpool(answer, space, lambda fixed: current_rows(fixed.published_run(), users))

    @app.get("/v1/embeddings/{user_id:path}", **_route(schemas.Vectors, parameters=_ONE_USER))
    async def get_one_user(request: Request) -> Response:
        """One user's vector, now or as of a past time. An unknown user has a status, and is no error."""
        query = request.query_params
        return await look_up([request.path_params["user_id"]], query.get("as_of"), query.get("space"))

    @app.post("/v1/embeddings", **_route(schemas.Vectors, 400))
    async def get_users(body: schemas.Lookup) -> Response:
        """One row for each id, in the order asked."""
        check(body.users)
        return await look_up(body.users, body.as_of, body.space)

    @app.post("/v1/join", **_route(schemas.Joined, 400))
    def join(body: schemas.Join) -> Response:
        """Each row as it was sent, with the vector of its `user_id` as of its `timestamp`."""
        check(body.rows)

        def joined(fixed: Client) -> list[dict[str, Any]]:
            if not body.rows:
                return []
            sent = to_polars(body.rows)
            added = records_of(fixed.join(sent).drop(sent.columns))
            return [row | vector for row, vector in zip(body.rows, added, strict=True)]

        return answer(body.space, joined)

    @app.post("/v1/embed", **_route(schemas.Vectors, 400))
    def embed_events(body: schemas.Embed) -> Response:
        """Vectors for the events that are sent, alone or added to the stored trails. Nothing is stored."""
        check(body.events)

        def embedded(fixed: Client) -> list[dict[str, Any]]:
            users, vectors = (run := fixed.published_run()).embed(body.events, body.as_of, history=body.history)
            return rows_of(run, users.to_list(), vectors)

        return answer(body.space, embedded)

    @app.post("/v1/similar", **_route(schemas.Lookalikes, 400, 404))
    def similar_users(body: schemas.SimilarUsers) -> Response:
        """The users nearest to one user or to a seed audience."""
        check(body.users, body.k)
        return answer(body.space, lambda fixed: fixed.similar(body.users, body.k))

    @app.post("/v1/similar-activities", **_route(schemas.NearActivities, 400, 404))
    def similar_activities(body: schemas.SimilarActivities) -> Response:
        """The activities nearest to an activity."""
        check(body.k)
        return answer(body.space, lambda fixed: fixed.similar_activities(str(body.activity), body.k))

    @app.get("/v1/dimensions", **_route(schemas.Dimensions))
    def dimensions(space: str | None = None) -> Response:
        """What each column of the vectors means."""
        return answer(space, lambda fixed: fixed.describe())

    @app.get("/v1/segments", **_route(schemas.Segments))
    def segments(k: int = 8, space: str | None = None) -> Response:
        """Each segment's size, traits and most over-represented activities."""
        return answer(space, lambda fixed: fixed.segments(k).summary)


def _add_operations(app: FastAPI, client: Client, registry: CollectorRegistry) -> None:
    version = Gauge("tasa_model_version", "The published model version.", registry=registry)
    published_at = Gauge("tasa_published_timestamp_seconds", "When the last run was published.", registry=registry)
    unknown = Gauge("tasa_unknown_activity_rate", "Of the last run's new events.", registry=registry)

    @app.get("/v1/model", **_route(schemas.Model))
    def model() -> Response:
        """The champion, and the space to pin."""
        now = client.published_run().published
        return as_json({**about(now), "model": now.model_name, "dimensions": now.dimensions, "reason": now.reason})

    @app.get("/health", response_model=schemas.Health, responses=schemas.errors(422))
    def health() -> dict[str, str | bool]:
        """Needs no key."""
        with suppress(NothingPublished):
            return {"status": "ok", "ready": True, "in_memory": client.published_run().is_loaded}
        return {"status": "ok", "ready": False, "in_memory": False}

    @app.get("/metrics", response_class=PlainTextResponse, **_route(str))
    def metrics() -> Response:
        """For Prometheus."""
        with suppress(NothingPublished):
            now = client.published_run().published
            version.set(now.model_version)
            published_at.set(now.published_at / SECOND)
            unknown.set(now.statistics["unknown_rate"])
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)


async def _watch(client: Client) -> None:
    """Loads each new run before a request asks for it, and so also drops erased users from memory."""
    while True:
        with suppress(TasaError, OSError):
            await run_in_threadpool(client.published_run)
        await asyncio.sleep(1)
