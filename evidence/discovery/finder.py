"""Asks Prometheus what there is, in five queries, and keeps the answer for some minutes."""

import asyncio
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import partial

from cachetools import TTLCache

from domain.errors import SourceUnavailable
from domain.labels import service_named
from domain.names import is_named_for, spelt_as, split_address
from domain.query_templates import literal, quoted
from domain.wording import clipped
from evidence.discovery import requests
from evidence.discovery.components import Components
from evidence.discovery.estate import Estate, Link, Target
from evidence.knowledge.format import Software
from evidence.knowledge.metric_format import Peers
from evidence.prometheus.client import Prometheus
from evidence.sharing import SharedAnswers
from infra.settings import Settings

_FRESH_SECONDS = 300
_MOST_PLACES = 64
# For each query.
_MOST_ROWS = 5000
_MOST_NAMES = 40
# An exporter or a consumer that has just died is the one that matters.
_LOOKBACK = "1h"
# Software with no knowledge file: an `X_up` among so many metrics `X_...` is an exporter's.
_FEWEST_OF_AN_EXPORTER = 8
_HOST_NAMES = "node_uname_info"
TAG = "tocsin_tag"

_Rows = list[dict[str, str]]


def tagged(query: str, tag: str) -> str:
    return f'label_replace({query}, "{TAG}", {quoted(tag)}, "", "")'


class Discovery:
    def __init__(self, settings: Settings, server: Prometheus) -> None:
        self._settings = settings
        self._server = server
        self._asking = SharedAnswers()
        self._found = TTLCache[tuple[str, int], Estate](_MOST_PLACES, _FRESH_SECONDS)

    async def estate(self, labels: Mapping[str, str], start: float, at: float) -> Estate:
        """That of the labels' place. Shared, so not to be changed. What failed is in its `gaps`."""
        scope = await self._server.matchers(labels, start)
        key = scope, int(at) // _FRESH_SECONDS
        if (estate := self._found.get(key)) is None:
            search = _Search(self._settings, self._server, scope, at)
            estate = await self._asking.get(key, search.run)
            # A server that has just started, or is down, may soon know more.
            if estate.targets or estate.counters:
                self._found[key] = estate
        return estate

    async def aclose(self) -> None:
        await self._asking.aclose()


class _Search:
    def __init__(self, settings: Settings, server: Prometheus, scope: str, at: float) -> None:
        self._settings, self._server, self._scope, self._at = settings, server, scope, at
        self._estate = Estate()
        self._names = Components(settings, self._estate)
        self._software = self._names.knowledge.software
        # A series for each pod would end at every deploy.
        self._by = [name for name in settings.services.labels if name != "pod"]

    async def run(self) -> Estate:
        estate = self._estate
        try:
            estate.metrics = await self._server.metric_names(self._at)
        except SourceUnavailable as error:
            estate.gaps.append(f"the names of its metrics: {error}")
            return estate
        markers, peers = self._markers(), [*self._peers()]
        where = ("job", "instance", *self._by)
        apart = (one for one in self._software if one.role not in ("runtime", "server"))
        shapes = requests.selectors(p for one in apart for p in one.recognise.metrics)
        targets, marked, served, linked = await asyncio.gather(
            self._rows("targets", [self._group("", '__name__="up"', where)]),
            self._rows(
                "exporters",
                [self._group("", _named([*markers, _HOST_NAMES]), (*where, "nodename"), True)],
            ),
            self._rows("request series", [self._group(*one, self._by) for one in shapes]),
            self._rows("calls", [self._peer_query(n, *one[1:]) for n, one in enumerate(peers)]),
        )
        await asyncio.to_thread(self._read_targets, targets, marked, markers)
        by_service = defaultdict(set)
        for row in served:
            if service := service_named(row, self._by):
                by_service[service].add((row[TAG], row["metric"]))
        estate.counters, estate.histograms = requests.families(by_service, estate.metrics)
        await asyncio.to_thread(self._read_links, linked, [row for _, row, _ in peers])
        return estate

    def _group(self, tag: str, matchers: str, by: Iterable[str], looks_back: bool = False) -> str:
        series = f"{{{self._scope},{matchers}}}"
        series = f"last_over_time({series}[{_LOOKBACK}])" if looks_back else series
        grouped = f"group by ({', '.join(dict.fromkeys(('__name__', *by)))}) ({series})"
        # `or` takes two series that differ only in their name for one.
        return tagged(f'label_replace({grouped}, "metric", "$1", "__name__", "(.+)")', tag)

    async def _rows(self, what: str, parts: list[str]) -> _Rows:
        if not parts:
            return []
        query = f"topk({_MOST_ROWS}, {' or '.join(parts)})"
        try:
            samples = await self._server.instant(query, self._at, self._server.deadline())
        except SourceUnavailable as error:
            self._estate.gaps.append(f"its {what}: {error}")
            return []
        if len(samples) >= _MOST_ROWS:
            self._estate.gaps.append(f"its {what}: only {_MOST_ROWS:,} were read")
        rows = (sample["labels"] for sample in samples if "metric" in sample["labels"])
        return sorted(rows, key=lambda labels: sorted(labels.items()))

    def _markers(self) -> dict[str, tuple[str, bool]]:
        """By metric: the software whose target has it, and whether that is a separate exporter."""
        metrics = self._estate.metrics
        prefixes = Counter(name.partition("_")[0] for name in metrics)
        markers = {
            f"{prefix}{suffix}": (prefix, True)
            for prefix, count in prefixes.items()
            for suffix in ("_up", "_exporter_build_info")
            if count >= _FEWEST_OF_AN_EXPORTER
        }
        for one in reversed(self._software):
            markers |= dict.fromkeys(one.targets.itself, (one.name, False))
            markers |= dict.fromkeys(one.targets.exporter, (one.name, True))
        return {name: marker for name, marker in markers.items() if name in metrics}

    def _read_targets(
        self, targets: _Rows, marked: _Rows, markers: Mapping[str, tuple[str, bool]]
    ) -> None:
        marks: dict[tuple[str, str], str] = {}
        for row in marked:
            key, metric = (row.get("job", ""), row.get("instance", "")), row["metric"]
            if metric == _HOST_NAMES and row.get("nodename"):
                self._estate.hosts[split_address(key[1])[0]] = row["nodename"]
            if metric in markers and (key not in marks or markers[metric][1]):
                marks[key] = metric
        for row in targets:
            job, instance = row.get("job", ""), row.get("instance", "")
            metric = marks.get((job, instance), "")
            software, is_exporter = markers.get(metric, (None, False))
            component = self._names.reporter_of(metric, row) or job
            self._estate.targets.append(
                Target(
                    job=job,
                    instance=instance,
                    component=component,
                    software=software,
                    is_exporter=is_exporter,
                    marker=metric,
                )
            )

    def _peers(self) -> Iterator[tuple[Software, Peers, list[str]]]:
        """The rows of the knowledge files for which there are metrics, with those."""
        for software in self._software:
            for row in software.peers:
                found = filter(re.compile(row.metric).fullmatch, self._estate.metrics)
                own = (n for n in found if self._names.software_of(n) in (None, software))
                if metrics := sorted(own)[:_MOST_NAMES]:
                    yield software, row, metrics

    def _peer_query(self, number: int, row: Peers, metrics: list[str]) -> str:
        labels = [label for label in (row.component, row.needs) if label]
        matchers = ",".join([_named(metrics), *(f'{label}!=""' for label in labels)])
        by = labels if len(labels) == 2 else [*labels, *self._by]
        by += ["instance"] if self._names.software_of(metrics[0]) else []
        return self._group(str(number), matchers, by, looks_back=row.how == "consumes")

    def _read_links(self, linked: _Rows, peers: list[Peers]) -> None:
        estate = self._estate
        known = estate.components | self._names.listed
        services = sorted(known - {t.component for t in estate.targets if t.software})
        at = {t.instance: t.component for t in estate.targets if not t.is_exporter}
        resolved: dict[str, str] = {}

        def named(value: str) -> str:
            if value not in resolved:
                host = split_address(value)[0]
                resolved[value] = at.get(value) or spelt_as(host, known) or clipped(value, 120)
            return resolved[value]

        links = set(self._fronted())
        for labels in linked:
            row = peers[int(labels[TAG])]
            itself = self._names.reporter_of(labels["metric"], labels)
            one = labels[row.component] if row.component else itself
            other = named(labels[row.needs]) if row.needs else itself
            if one and row.component and row.how == "calls":
                # A role or a database's name is no component, unless it is named for a service.
                users = filter(partial(is_named_for, one), services)
                one = named(one) if row.needs else max(users, key=len, default=None)
            if one and other and one != other and "unknown" not in (one, other):
                consumes = row.how == "consumes"
                links.add(
                    Link(component=one, needs=other, is_complete=row.complete, consumes=consumes)
                )
        estate.links = sorted(links, key=lambda link: (link.component, link.needs))

    def _fronted(self) -> Iterator[Link]:
        """A pool and the database behind it, where there is only one that it can be."""
        targets, listed = self._estate.targets, self._settings.databases
        for software in (one for one in self._software if one.targets.fronts):
            wanted = software.targets.fronts
            servers = {name for name, own in listed.items() if own.engine == wanted}
            scraped = {target.component for target in targets if target.software == wanted}
            if len(scraped) <= 1 and len(servers := servers or scraped) == 1:
                for pool in {t.component for t in targets if t.software == software.name}:
                    yield Link(component=pool, needs=min(servers))


def _named(metrics: Iterable[str]) -> str:
    return f"__name__=~{quoted('|'.join(map(literal, sorted(metrics))))}"
