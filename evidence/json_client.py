"""Asks an HTTP server for JSON, within limits that hold in an alert storm."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextvars import ContextVar
from functools import partial
from typing import Any, NamedTuple, TypeVar, cast

import httpx
import orjson

from domain.errors import AnswerTooLarge, NotServed, SourceUnavailable
from domain.findings import Evidence
from domain.wording import clipped
from evidence.findings import unchecked
from evidence.server_queue import ServerQueue
from evidence.sharing import SharedAnswers, shared_ticket
from infra.connection import client_options
from infra.settings.services import ServerSettings

_REMEMBERED_BYTES = 16_000_000
# Longer queries go in a POST body; some read-only proxies pass only GET.
_LONGEST_GET = 4000

# A path, its parameters, and a JSON body if it has one.
_Question = tuple[str, tuple[tuple[str, str], ...], bytes]

Result = TypeVar("Result")


class _Answer(NamedTuple):
    size: int
    result: Any
    warnings: list[str]


_warnings: ContextVar[list[str]] = ContextVar("warnings")


async def heeding_warnings(source: str, gathering: Awaitable[Evidence]) -> Evidence:
    """The evidence, but if a server said that it left data out, no more than leads.

    Thanos answers 200 when a store is down. The culprit's series may be the missing ones, and then
    its victim would be blamed.
    """
    heard: list[str] = []
    token = _warnings.set(heard)
    try:
        evidence = await gathering
    finally:
        _warnings.reset(token)
    if not heard:
        return evidence
    findings = [found for found in evidence["findings"] if found["kind"] != "clean"]
    for found in findings:
        if "claim" in found and found["claim"]["strength"] == "likely":
            found["claim"]["strength"] = "weak"
            found.pop("steps", None)
    gaps = [unchecked(source, "partial", min(heard)), *evidence["unchecked"]]
    return evidence | {"findings": findings, "unchecked": gaps}


class JsonClient:
    """Incidents that ask the same thing at the same time share one request."""

    def __init__(
        self, name: str, section: str, settings: ServerSettings, envelope: str | None = "data"
    ) -> None:
        """`envelope` is the field that holds the result, if the whole answer is not it."""
        self._envelope = envelope
        self.name = name
        self._section = section
        self._settings = settings
        self._client: httpx.AsyncClient | None = None
        self._queue = ServerQueue(settings.max_parallel, settings.timeout)
        self._answers = SharedAnswers(_REMEMBERED_BYTES, lambda one: one.size, keeps_failures=False)

    def deadline(self) -> float:
        """For all the questions of one piece of work that begins now."""
        return asyncio.get_running_loop().time() + self._settings.timeout

    async def ask(
        self,
        path: str,
        parameters: Mapping[str, object],
        deadline: float,
        read: Callable[[Any], Result],
        body: object = None,
    ) -> Result:
        """What `read` makes of the answer's `data`: shared, so not to be changed.

        Raises SourceUnavailable.
        """
        pairs = tuple((name, str(value)) for name, value in parameters.items())
        question = path, pairs, orjson.dumps(body) if body else b""
        join = partial(self._answers.get, question, partial(self._answer, question, read))
        try:
            answer = await self._queue.until_silent(join, deadline)
        except TimeoutError:
            raise SourceUnavailable(
                f"{self.name} did not answer within {self._settings.timeout:g} s "
                f"({self._section}.timeout)"
            ) from None
        _warnings.get([]).extend(answer.warnings)
        return cast(Result, answer.result)

    async def aclose(self) -> None:
        await self._answers.aclose()
        if self._client:
            await self._client.aclose()

    async def _answer(self, question: _Question, read: Callable[[Any], Any]) -> _Answer:
        # Parsed JSON is many times its text's size, so parsing also waits for a slot.
        async with self._queue.turn(shared_ticket.get()):
            body = await self._fetch(question[0], dict(question[1]), question[2])
            try:
                return await asyncio.to_thread(self._parse, body, read)
            except (ValueError, LookupError, TypeError, AttributeError):
                # A proxy's login page also comes with status 200.
                raise NotServed(
                    f"the answer is not in {self.name}'s format; check {self._section}.url"
                ) from None

    def _parse(self, body: bytes, read: Callable[[Any], Any]) -> _Answer:
        document = orjson.loads(body)
        # Prometheus' remarks on a query's style come the same way, and leave nothing out.
        said = [str(one) for one in document.get("warnings") or () if str(one)[:7] != "PromQL "]
        if document.get("isPartial"):  # VictoriaMetrics
            said.append("some of its storage nodes did not answer")
        warnings = [f"{self.name} gave a partial answer: {clipped(one, 200)}" for one in said[:1]]
        result = read(document[self._envelope] if self._envelope else document)
        return _Answer(len(body), result, warnings)

    async def _fetch(self, path: str, parameters: dict[str, str], sent: bytes) -> bytes:
        url = self._settings.url.get_secret_value().rstrip("/") + path
        request: dict[str, Any] = {"method": "GET", "params": parameters}
        if sent:
            headers = {"content-type": "application/json"}
            request |= {"method": "POST", "content": sent, "headers": headers}
        elif sum(map(len, parameters.values())) > _LONGEST_GET:
            request = {"method": "POST", "data": parameters}
        try:
            async with self._connect().stream(url=url, **request) as response:
                body = await self._read(response)
        except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
            cause = str(error) or type(error).__name__
            raise SourceUnavailable(f"cannot reach {self.name}: {cause}") from None
        if not response.is_success:
            status = response.status_code
            refusal = NotServed if status in (404, 405, 410) else SourceUnavailable
            raise refusal(f"{self.name} answered {status}: {_complaint(body)}")
        return body

    def _connect(self) -> httpx.AsyncClient:
        if self._client is None:
            headers = {k: v.get_secret_value() for k, v in self._settings.headers.items()}
            options = client_options(self._settings)
            self._client = httpx.AsyncClient(headers=headers, timeout=None, **options)
        return self._client

    async def _read(self, response: httpx.Response) -> bytes:
        body = bytearray()
        async for chunk in response.aiter_bytes():
            body += chunk
            if len(body) > self._settings.max_response_bytes:
                raise AnswerTooLarge(
                    f"{self.name}'s answer is over {self._settings.max_response_bytes:,} bytes; "
                    f"narrow the query or raise {self._section}.max_response_bytes"
                )
        return bytes(body)


def _complaint(body: bytes) -> str:
    try:
        text = str(orjson.loads(body)["error"])
    except (ValueError, LookupError, TypeError):
        text = body[:1000].decode(errors="replace")
    return clipped(text, 200) or "no reason given"
