"""The bodies of the HTTP service's requests and answers, as its OpenAPI document shows them."""

from __future__ import annotations

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, StrictBool, StrictFloat, StrictInt

UserId = str | StrictInt | StrictFloat


class Request(BaseModel):
    model_config = ConfigDict(extra="forbid")
    space: str | None = Field(None, description="Answer in this space, or with 409 if it is not served.")


class Lookup(Request):
    users: list[UserId] = Field(description="An integer finds the same user as its text.")
    as_of: str | None = Field(None, description="A past time, such as 2024-03-13T00:00:00Z. By default, now.")


class Join(Request):
    rows: list[dict[str, Any]] = Field(description="Each has `user_id`, an ISO `timestamp`, and any other fields.")


class Embed(Request):
    events: list[dict[str, UserId | StrictBool | None]] = Field(
        description="Each has an ISO `timestamp`, `activity`, the attributes that the model reads, and any `user_id`."
    )
    as_of: str | None = Field(None, description="Leave out the events from this time onwards.")
    history: StrictBool = Field(False, description="Add the events to each user's stored trail. They need a `user_id`.")


class SimilarUsers(Request):
    users: list[UserId] = Field(description="One user, or a seed audience.")
    k: int = Field(10, ge=1, description="How many to find.")


class SimilarActivities(Request):
    activity: UserId
    k: int = Field(10, ge=1, description="How many to find.")


class Vector(BaseModel):
    user_id: str | None = Field(description="Null for events that named no user.")
    embedding: list[float] | None = Field(description="Null unless the status is `ok`.")
    status: Literal["ok", "unknown_user", "no_known_activity", "no_time"] = Field(
        description="`unknown_user`: no events by then. `no_known_activity`: the model can say nothing of them."
    )
    model_version: int = Field(description="Of the model that gave the vector.")
    last_event_at: datetime | None = Field(description="The time of the newest event that it was made from.")
    trained_later: bool | None = Field(None, description="In reads of the past: the model was trained after this time.")


class JoinedRow(Vector):
    """The fields that were sent, and these. One whose name was taken gets the prefix `tasa_`."""

    model_config = ConfigDict(extra="allow")
    user_id: Any = Field(None, description="As it was sent.")
    embedding: Any = Field(description="A list of numbers, or null unless the status is `ok`.")
    status: Any = Field(description="As in a lookup, or `no_time`.")


class Lookalike(BaseModel):
    user_id: str
    similarity: float = Field(description="The cosine to the seeds' mean direction.")


class NearActivity(BaseModel):
    activity: str
    similarity: float = Field(description="The cosine to the activity that was asked about.")


class Dimension(BaseModel):
    column: str = Field(description="Its name in a wide export.")
    name: str = Field(description="What it measures.")
    part: str = Field(description="The part of the model that it comes from.")
    terms: list[str] = Field(description="What weighs most in it, heaviest first.")


class TypicalActivity(BaseModel):
    activity: str
    name: str = Field(description="Its readable name, or the activity again.")
    share: float = Field(description="Of the segment's users, those who did it.")
    lift: float = Field(description="That share, against the share among all users.")


class Segment(BaseModel):
    segment: int = Field(description="The largest is 0.")
    users: int
    share: float = Field(description="Of all users.")
    activities: list[TypicalActivity] = Field(description="Those that its users do clearly more often than others.")
    traits: list[str] = Field(description="The dimensions on which it stands out most.")


class Answer(BaseModel):
    model_version: int = Field(description="The registered version that answered.")
    space: str = Field(description="Store it with a model that is fitted on these vectors, and send it from then on.")
    as_of: datetime = Field(description="The cut-off of the published run.")


class Vectors(Answer):
    rows: list[Vector]


class Joined(Answer):
    rows: list[JoinedRow]


class Lookalikes(Answer):
    rows: list[Lookalike] = Field(description="Nearest first, without the seeds.")


class NearActivities(Answer):
    rows: list[NearActivity] = Field(description="Nearest first.")


class Dimensions(Answer):
    rows: list[Dimension]


class Segments(Answer):
    rows: list[Segment]


class Model(Answer):
    model: str = Field(description="The kind of model.")
    dimensions: int = Field(description="The length of a vector.")
    reason: str = Field(description="Why this version is the champion.")


class Health(BaseModel):
    status: Literal["ok"]
    ready: bool = Field(description="There are vectors to serve.")
    in_memory: bool = Field(description="They are loaded and indexed.")


class Error(BaseModel):
    detail: str = Field(description="The cause, in a sentence.")


ERRORS = {
    400: "The body is not JSON text.",
    401: "The API key is missing or wrong.",
    404: "The user or the activity to start from is not known.",
    409: "The space that was asked for is not served.",
    413: "The request is past the limit in bytes or in rows.",
    422: "The request cannot be read, or has a field or a parameter that the route does not take.",
    503: "Nothing is published yet, or the model cannot be loaded. Try again later.",
}


def errors(*statuses: int) -> dict[int | str, dict[str, Any]]:
    return {status: {"model": Error, "description": ERRORS[status]} for status in statuses}
