"""The runbooks as they are now, and the ways to find one."""

import asyncio
import threading
import time
from collections.abc import Iterator
from typing import Any

from domain.errors import SourceUnavailable
from domain.findings import Evidence
from domain.incidents import Subject
from domain.wording import cut
from evidence.runbooks.findings import Match, MatchedBy, evidence_of, unchecked
from evidence.runbooks.folder import Contents, Folder
from evidence.runbooks.index import Index
from evidence.runbooks.names import Names
from evidence.runbooks.passages import Passage, best_passage
from evidence.runbooks.query import Query, question, rewritten
from evidence.runbooks.runbook import Runbook
from evidence.runbooks.search import search
from evidence.runbooks.vocabulary import Synonyms
from evidence.tools import Tool
from evidence.words import IDENTIFIER
from infra.settings import Settings

_MOST_OFFERS = 3
# The folder is looked at again after this many times as long as a look takes, so that looking
# costs a busy worker 2% of its time; but at least every two seconds.
_REST_PER_SCAN = 50
_LONGEST_REST = 2


class Runbooks:
    """Each method raises `SourceUnavailable` when the folder cannot be read."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings.runbooks
        self._folder = Folder(self._settings.dir) if self._settings.dir else None
        self._synonyms = Synonyms(self._settings.synonyms)
        self._contents = Contents([], [])
        self._names = Names([])
        self._fresh_until = 0.0
        self._scan: asyncio.Future[None] | None = None
        # Built on the first search: a hit by URL or name needs none.
        self._indexed: tuple[list[Runbook], Index] | None = None
        self._indexing = threading.Lock()

    def tools(self) -> list[Tool]:
        parameters = {
            "type": "object",
            "properties": {"query": {"type": "string"}},
            "required": ["query"],
        }
        description = "Find the runbook for an alert name, symptom or question."
        tool = Tool("search_runbooks", description, parameters, self._answer_model, guidance=True)
        return [tool] if self._folder else []

    async def pointed_to(self, subject: Subject) -> Evidence | None:
        """The runbooks that the incident's alerts give the URL or the name of, if any."""
        await self._refresh()
        found: dict[Runbook, MatchedBy] = {}
        for runbook, by in self._pointers(subject):
            if runbook:
                found.setdefault(runbook, by)
        matches = [Match(runbook, by) for runbook, by in found.items()][:_MOST_OFFERS]
        if matches and subject["asked"]:
            first = matches[0]
            answer = await asyncio.to_thread(self._answer_in, first.runbook, subject["title"])
            matches[0] = Match(first.runbook, first.by, answer)
        return evidence_of(matches, self._contents.problems) if matches else None

    async def search(self, query: Query) -> Evidence | None:
        """The runbook that fits the query, if one does."""
        await self._refresh()
        match = await asyncio.to_thread(self._search, query)
        return evidence_of([match], self._contents.problems) if match else None

    async def rewrite(self, tried: list[Query]) -> Query | None:
        """Another wording, until there is none left or the limit is reached."""
        if len(tried) > self._settings.max_rewrites:
            return None
        return await asyncio.to_thread(lambda: rewritten(tried, self._index()))

    async def nothing_fits(self, subject: Subject, tried: list[Query]) -> Evidence:
        alerts = subject["alerts"]
        ways = ["the runbook URL"] if any("runbook_url" in alert for alert in alerts) else []
        ways.append("the alert's name" if "alertname" in subject["labels"] else "the title")
        wordings = ", then ".join(f'"{cut(q["headline"], 60)}"' for q in tried if q["headline"])
        files = len({runbook.path for runbook in self._contents.runbooks})
        reason = (
            f"no runbook fits among {files}: tried {', '.join(ways)} and a search for {wordings}"
        )
        nearest = await asyncio.to_thread(lambda: search(tried[-1], self._index())[:1])
        for near in (one.runbook for one in nearest if one.fit.is_near):
            reason += f"; the nearest is {near.title} ({near.path})"
        evidence = evidence_of([], self._contents.problems)
        evidence["unchecked"].insert(0, unchecked("none", reason))
        return evidence

    def _pointers(self, subject: Subject) -> Iterator[tuple[Runbook | None, MatchedBy]]:
        names, labels = self._names, subject["labels"]
        for alert in subject["alerts"]:
            own = {**labels, **alert["labels"]}
            if url := alert.get("runbook_url") or own.get("runbook_url") or own.get("runbook"):
                yield (runbook := names.by_url(url, own)), "url"
                if runbook:
                    continue
            yield names.by_name(own.get("alertname") or alert["title"], own), "name"
        if name := labels.get("alertname"):
            if not subject["alerts"]:
                yield names.by_name(name, labels), "name"
            return
        for name in (subject["title"], *IDENTIFIER.findall(subject["title"][:300])):
            yield names.by_name(name, labels), "name"

    def _search(self, query: Query) -> Match | None:
        ranked = search(query, self._index())
        if not ranked or not ranked[0].fits:
            return None
        runbook = ranked[0].runbook
        answer = self._answer_in(runbook, query["headline"]) if query["asked"] else None
        return Match(runbook, "search", answer)

    def _answer_in(self, runbook: Runbook, asked: str) -> Passage | None:
        return best_passage(runbook, self._index().wanted(asked[:300]), asked)

    async def _answer_model(self, arguments: dict[str, Any]) -> str:
        await self._refresh()
        return await asyncio.to_thread(self._describe, arguments["query"])

    def _describe(self, text: str) -> str:
        tried = [question(text)]
        named = self._names.by_name(text, {}) or self._names.by_url(text, {})
        match = Match(named, "name") if named else self._search(tried[0])
        while not match and len(tried) <= self._settings.max_rewrites:
            if not (query := rewritten(tried, self._index())):
                break
            tried.append(query)
            match = self._search(query)
        if not match:
            titles = [near.runbook.title for near in search(tried[0], self._index())[:3]]
            hint = f" Nearest titles, to ask for by name: {'; '.join(titles)}." if titles else ""
            return f"No runbook fits.{hint}"
        [finding] = evidence_of([match], [])["findings"]
        return "\n- ".join([finding["summary"], *finding["steps"]])

    def _index(self) -> Index:
        with self._indexing:
            runbooks = self._contents.runbooks
            if self._indexed is None or self._indexed[0] is not runbooks:
                earlier = self._indexed[1] if self._indexed else None
                self._indexed = runbooks, Index(runbooks, self._synonyms, earlier)
            return self._indexed[1]

    async def _refresh(self) -> None:
        if time.monotonic() < self._fresh_until:
            return
        if self._scan is None or self._scan.done():
            self._scan = asyncio.ensure_future(asyncio.to_thread(self._read_folder))
        # One scan serves all who wait. A stalled network mount holds one thread, and no incident.
        try:
            await asyncio.wait_for(asyncio.shield(self._scan), self._settings.timeout)
        except TimeoutError:
            raise SourceUnavailable(
                f"the runbook folder was not read within {self._settings.timeout:g} s"
            ) from None

    def _read_folder(self) -> None:
        if self._folder is None:
            raise SourceUnavailable("runbooks.dir is not set")
        started = time.monotonic()
        contents = self._folder.scan()
        ended = time.monotonic()
        if contents != self._contents:
            self._contents, self._names = contents, Names(contents.runbooks)
        else:
            self._fresh_until = ended + min(_LONGEST_REST, _REST_PER_SCAN * (ended - started))
