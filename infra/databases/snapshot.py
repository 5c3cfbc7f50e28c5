"""A database server at one moment, in the same terms for every engine."""

from typing import Literal

from pydantic import BaseModel, FiniteFloat

from infra.settings.databases import Engine

MOST_SESSIONS = 5000


class Session(BaseModel):
    id: int
    user: str = ""
    application: str = ""
    host: str = ""
    database: str = ""
    # active, idle or idle in transaction. Empty where we may not see it.
    state: str = ""
    # Ages, in seconds.
    transaction_age: FiniteFloat | None = None
    state_age: FiniteFloat | None = None
    # The current statement, or else the last.
    query: str = ""
    # What it waits to lock: a table's name, or "a lock" where that is not known.
    waits_for: str = ""
    blocked_by: list[int] = []


class SlowStatement(BaseModel):
    """One that takes far longer now than it has done."""

    query: str
    user: str = ""
    database: str = ""
    # In seconds: a call now, and the fastest on record.
    now: FiniteFloat
    fastest: FiniteFloat
    # For each call now. None if no call ended while it was watched.
    blocks: int | None = None
    rows: int | None = None


class ConnectionLimit(BaseModel):
    setting: str
    most: int
    used: int
    # Set where the limit is one role's or one database's.
    user: str | None = None
    database: str | None = None


class Replication(BaseModel):
    # The replica, as its primary names it. Empty for the server itself.
    replica: str = ""
    lag: FiniteFloat | None = None
    # Why it does not advance.
    stopped: str = ""


class Memory(BaseModel):
    used: int
    most: int
    policy: str
    # Both since the server started.
    evicted: int
    refused: int


class Snapshot(BaseModel):
    engine: Engine
    at: FiniteFloat
    # Why there is nothing else. refused: nothing listens. full: it has no connection to spare.
    failure: Literal["refused", "full", "other"] | None = None
    error: str = ""
    sessions: list[Session] = []
    limits: list[ConnectionLimit] = []
    statements: list[SlowStatement] = []
    is_replica: bool = False
    # The setting that makes it refuse writes.
    read_only: str = ""
    replication: list[Replication] = []
    memory: Memory | None = None
    # What could not be saved to disk, and whether writes are refused for it.
    unsaved: str = ""
    stops_writes: bool = False
    # What our login may not see.
    hidden: list[str] = []
