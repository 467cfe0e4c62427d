"""The bodies of the HTTP service's requests and answers, as its OpenAPI document shows them."""

from __future__ import annotations

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, StrictBool, StrictFloat, StrictInt

UserId = str | StrictInt | StrictFloat
Time = str | StrictInt | StrictFloat


class Request(BaseModel):
    model_config = ConfigDict(extra="forbid")
    space: str | None = Field(None, description="Answer 409 unless the vectors are in this space.")


class Lookup(Request):
    users: list[UserId]
    as_of: str | None = Field(None, examples=[None, "2024-03-13T00:00:00Z"])


class Join(Request):
    rows: list[dict[str, Any]] = Field(examples=[[{"user_id": "42", "timestamp": "2024-03-13T09:30:00Z"}]])


class Embed(Request):
    events: list[dict[str, Time | StrictBool | None]] = Field(
        examples=[[{"timestamp": "2024-03-13T09:30:00Z", "activity": "view:7"}]]
    )
    as_of: str | None = Field(None, examples=[None])


class SimilarUsers(Request):
    users: list[UserId]
    k: int = Field(10, ge=1)


class SimilarActivities(Request):
    activity: UserId
    k: int = Field(10, ge=1)


class Vector(BaseModel):
    user_id: str | None
    embedding: list[float] | None
    status: Literal["ok", "unknown_user", "no_known_activity", "no_time"]
    model_version: int
    last_event_at: datetime | None
    trained_later: bool | None = Field(None, description="In reads of the past: the model was trained after this time.")


class Answer(BaseModel):
    model_version: int
    space: str
    as_of: datetime = Field(description="The cut-off of the published run.")


class Vectors(Answer):
    rows: list[Vector]


class Rows(Answer):
    rows: list[dict[str, Any]]


class Model(Answer):
    model: str
    dimensions: int
    reason: str
