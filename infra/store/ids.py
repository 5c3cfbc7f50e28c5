"""Incident ids that come from outside."""

import re

from domain.errors import NotFound


def checked_id(incident_id: str) -> str:
    """An id becomes part of a key, so one with a colon would name another key."""
    if not re.fullmatch(r"[0-9A-Za-z]{1,40}", incident_id):
        raise no_such_incident(incident_id)
    return incident_id


def no_such_incident(incident_id: str) -> NotFound:
    return NotFound(f"there is no incident {incident_id[:40]!r}; it may have expired")
