"""A deploy, a flag flip, or anything else that someone did to a service."""

from typing_extensions import TypedDict


class Change(TypedDict):
    id: str
    # None when the sender names none; the change then counts for the services that it mentions.
    service: str | None
    kind: str
    summary: str
    at: str
    by: str | None
    url: str | None
    labels: dict[str, str]
