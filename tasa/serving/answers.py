"""The service's answers and errors as JSON."""

from __future__ import annotations

import json
import re
from functools import partial
from typing import Any

import orjson
import polars as pl
from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError

from tasa.core import clock
from tasa.core.errors import Conflict, DamagedModel, NotFound, NothingPublished, SpaceChanged
from tasa.embedding.vectors import OK, STATUSES, Vectors
from tasa.ingest.ids import user_ids
from tasa.serving.published import PublishedRun
from tasa.store.embeddings import Publication

_STATUS = {NothingPublished: 503, DamagedModel: 503, Conflict: 503, SpaceChanged: 409, NotFound: 404}
# A request can carry no setting, so a sentence that advises one is left out.
_ADVICE = re.compile(r" (?:See `|Name the right one with|One order holds|Say which is the decimal|Set `timezone`).*$")
_dumps = partial(orjson.dumps, option=orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_UTC_Z)


def current_rows(run: PublishedRun, users: list[Any]) -> list[dict[str, Any]]:
    return rows_of(run, ids := user_ids(users), run.current(ids))


def rows_of(run: PublishedRun, ids: list[str | None], vectors: Vectors) -> list[dict[str, Any]]:
    """Building a frame would take ten times as long as a lookup."""
    return [
        {
            "user_id": user,
            "embedding": vectors.values[row] if STATUSES[status] == OK else None,
            "status": STATUSES[status],
            "model_version": run.published.model_version,
            "last_event_at": clock.to_datetime(int(vectors.last_event[row])) if vectors.seen[row] else None,
        }
        for row, (user, status) in enumerate(zip(ids, vectors.status.tolist(), strict=True))
    ]


def records_of(frame: pl.DataFrame) -> list[dict[str, Any]]:
    """Vectors stay NumPy rows, which orjson writes quickly and with no more digits than float32 has."""
    lists = [name for name, dtype in frame.schema.items() if dtype == pl.List(pl.Float32)]
    records = frame.with_columns(pl.lit(None).alias(name) for name in lists).to_dicts()
    for name in lists:
        present = frame[name].is_not_null().arg_true()
        values = frame[name].drop_nulls().explode().to_numpy().reshape(max(1, len(present)), -1)
        for row, vector in zip(present, values, strict=False):
            records[row][name] = vector
    return records


def about(published: Publication) -> dict[str, Any]:
    return {
        "model_version": published.model_version,
        "space": published.space,
        "as_of": clock.to_datetime(published.as_of),
    }


def as_json(content: dict[str, Any], status: int = 200) -> Response:
    try:
        body = _dumps(content)
    except orjson.JSONEncodeError:  # what was sent and is echoed may have huge integers, surrogates or deep nesting
        body = json.dumps(content, default=lambda value: orjson.loads(_dumps(value))).encode()
    return Response(body, status, media_type="application/json")


def explain(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):  # FastAPI's own answer would echo the whole input
        problems = (f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}" for problem in error.errors()[:3])
        return as_json({"detail": "; ".join(problems)}, 422)
    return as_json({"detail": _ADVICE.sub("", str(error))}, _STATUS.get(type(error), 422))
