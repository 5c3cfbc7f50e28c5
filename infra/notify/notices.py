"""What a destination is given to tell, and how it says that it could not."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from domain.errors import TocsinError
from domain.findings import Finding, current
from domain.incidents import Delivery, Incident, Message
from domain.reviews import Review
from infra.retry_after import seconds_asked
from infra.settings import Settings

# What a destination called a message.
MessageReceipt = dict[str, str]

_LONGEST_PAUSE = 3600


@dataclass(frozen=True)
class Notice:
    delivery: Delivery
    # As it stands at this attempt.
    incident: Incident
    # The receipt of the first message here about its outage, or of the question that opened it.
    thread: MessageReceipt | None = None
    # Whether it is graver than all that was told here of its outage.
    is_graver: bool = False

    @property
    def review(self) -> Review | None:
        asked = self.incident["reviews"] if self.delivery["kind"] == "review" else []
        return next((review for review in asked if review["id"] == self.delivery["key"]), None)

    @property
    def exchange(self) -> tuple[Message, Message] | None:
        """The follow-up question and the answer that this is about."""
        if self.delivery["kind"] != "answer":
            return None
        return self._answered(f"turn-{self.delivery['key']}")

    @property
    def request(self) -> tuple[Message, Message] | None:
        """The request for more information that led to this review, and its answer."""
        reviews = self.incident["reviews"]
        earlier = reviews[: reviews.index(self.review)] if self.review else []
        asked = [
            "decision" in one and one["decision"]["decision"] == "request_info" for one in earlier
        ]
        return self._answered(f"request-{sum(asked)}") if asked and asked[-1] else None

    def _answered(self, asked: str) -> tuple[Message, Message] | None:
        said = {message["id"]: message for message in self.incident["messages"]}
        question, answer = said.get(asked), said.get(f"{asked}-answer")
        return (question, answer) if question and answer else None

    def findings(self, most: int) -> list[Finding]:
        """Those that the report cites, then the rest that no later look has replaced."""
        report = self.incident["report"]
        cited = report["citations"] if report else []
        findings = self.incident["findings"]
        first = [finding for finding in findings if finding["id"] in cited]
        return [*first, *(one for one in current(findings) if one["id"] not in cited)][:most]


class Undelivered(TocsinError):
    """The message names no URL and no secret, since readers of the incident see it."""

    def __init__(self, reason: str, *, final: bool = False, pause: float = 0) -> None:
        super().__init__(reason)
        # Another attempt would get the same answer.
        self.final = final
        # Seconds for which the destination asks to be left alone.
        self.pause = pause


class Channel(Protocol):
    # Requests that one worker may have in flight.
    parallel: int
    # True of one that people read and that has no threads: one report then stands for an outage.
    tells_outage_once: bool

    async def send(self, notice: Notice, earlier: Sequence[MessageReceipt]) -> MessageReceipt:
        """`earlier` holds the receipts of the incident's messages so far, which it may amend."""

    async def send_digest(self, notices: Sequence[Notice]) -> None: ...

    async def aclose(self) -> None: ...


def link(settings: Settings, incident_id: str | None = None) -> str | None:
    """The console's page for an incident, or its list."""
    if not settings.public_url:
        return None
    return settings.public_url.rstrip("/") + (f"/incidents/{incident_id}" if incident_id else "/")


def pause_asked(retry_after: str | None) -> float:
    """The seconds that a Retry-After header asks for, within reason."""
    return min(seconds_asked(retry_after) or 0, _LONGEST_PAUSE)
