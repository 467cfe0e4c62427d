"""What every HTTP request passes first: the API key, the limit on its size, and the Prometheus counts."""

from __future__ import annotations

import secrets
import time

from fastapi import HTTPException
from prometheus_client import CollectorRegistry, Histogram
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_OPEN = ("/", "/health", "/docs", "/openapi.json")
DOCS_ASSETS = "/static-offline-docs/"
_BUCKETS = (0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10)


class Guard:
    def __init__(self, app: ASGIApp, key: str, max_bytes: int, registry: CollectorRegistry) -> None:
        self._app = app
        self._key = key.encode()
        self._max_bytes = max_bytes
        self._too_large = f"The request is larger than the limit of {max_bytes:,} bytes."
        self._seconds = Histogram(
            "tasa_request_seconds",
            "Time to answer a request.",
            ["route", "status"],
            registry=registry,
            buckets=_BUCKETS,
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started, status, received = time.perf_counter(), 500, 0

        async def counted_receive() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > self._max_bytes:  # a chunked request declares no length
                raise HTTPException(413, self._too_large)
            return message

        async def watched_send(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await (self._refusal(scope) or self._app)(scope, counted_receive, watched_send)
        finally:
            # The route's pattern, and never the path, which may hold a user id.
            route = getattr(scope.get("route"), "path", "none")
            self._seconds.labels(route, status).observe(time.perf_counter() - started)

    def _refusal(self, scope: Scope) -> JSONResponse | None:
        headers = dict(scope["headers"])
        given = headers.get(b"x-api-key") or headers.get(b"authorization", b"").partition(b" ")[2]
        is_open = scope["path"] in _OPEN or scope["path"].startswith(DOCS_ASSETS)
        scope["has_key"] = secrets.compare_digest(given, self._key)
        if not is_open and not scope["has_key"]:
            detail = "Send the API key as `Authorization: Bearer KEY`."
            return JSONResponse({"detail": detail}, 401, {"WWW-Authenticate": "Bearer"})
        if int(headers.get(b"content-length", 0)) > self._max_bytes:
            return JSONResponse({"detail": self._too_large}, 413)
        return None
