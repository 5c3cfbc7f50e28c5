"""Looks into one cluster. Incidents that come together share what it has read."""

import asyncio
from functools import partial
from itertools import islice

from domain.errors import SourceUnavailable
from domain.findings import Evidence, Finding
from domain.labels import CALLEE_LABEL, WHOLE_CLUSTER
from domain.names import spelt_as
from domain.places import envs_in
from domain.wording import clipped, listed
from evidence.confinement import places_in
from evidence.findings import finding, merged, not_checked, unchecked
from evidence.kubernetes.analysis import faults_in
from evidence.kubernetes.causes.nodes import node_fault, pressure_fault
from evidence.kubernetes.cluster import Cluster
from evidence.kubernetes.findings import SOURCE, evidence_of
from evidence.kubernetes.locating import troubled_namespaces
from evidence.kubernetes.namespace import Namespace
from evidence.kubernetes.normal import reasons_for_calm
from evidence.kubernetes.recorded import RecordedCluster
from evidence.kubernetes.related import Related
from evidence.kubernetes.surroundings import narrow, read_surroundings
from evidence.kubernetes.survey import SYSTEM, Survey
from evidence.kubernetes.targets import Target, target_of
from evidence.scope import AlertScope
from evidence.sharing import SharedAnswers
from infra.settings import Settings

# Of a whole cluster's.
_MOST_NAMESPACES = 8


class Inspector:
    def __init__(self, cluster: Cluster, settings: Settings) -> None:
        self.cluster = cluster
        self._settings = settings
        self._shared = SharedAnswers()

    async def explain(self, scope: AlertScope) -> Evidence:
        try:
            return await self._explain(scope)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            # An API server checks its objects, but a file may have been edited.
            if not isinstance(self.cluster, RecordedCluster):
                raise
            said = clipped(self._settings.mask.error(error), 200)
            reason = f"an object has a field that is missing or of the wrong type ({said})"
            return merged(self._unreadable(), not_checked(SOURCE, "objects", reason))

    async def _explain(self, scope: AlertScope) -> Evidence:
        try:
            surveys = await self.surveys(scope)
        except SourceUnavailable as error:
            gap = not_checked(SOURCE, "api", clipped(self._settings.mask(str(error)), 400))
            return merged(self._unreadable(), gap)
        evidence = merged(
            *[await self._evidence(one, scope, is_from_alert=True) for one in surveys]
        )
        evidence["findings"] = _distinct(evidence["findings"])
        if _is_of_cluster(scope) and (rest := (await self._troubled(scope))[_MOST_NAMESPACES:]):
            reason = f"{listed(rest, 8)} also show trouble, and were not looked into"
            evidence["unchecked"].append(unchecked(SOURCE, "namespaces", reason))
        if scope.workload and any(map(_found_nothing, surveys[:1])):
            reason = f"namespace {surveys[0].home.name} has no workload or Service {scope.workload}"
            evidence["unchecked"].append(unchecked(SOURCE, "workload", clipped(reason, 300)))
        return merged(self._unreadable(), evidence)

    def _unreadable(self) -> Evidence:
        files = self.cluster.unreadable if isinstance(self.cluster, RecordedCluster) else {}
        gaps = [not_checked(SOURCE, path, f"cluster/{path} {why}") for path, why in files.items()]
        return merged(*gaps[:5])

    async def follow(self, scope: AlertScope, name: str) -> Evidence:
        """Nothing for a workload that the alert itself leads to. `explain` tells of any fault."""
        try:
            surveys = await self.surveys(scope)
            if not surveys or any(one.name == name for s in surveys for one in s.calls):
                return merged()
            home = surveys[0].home
            spelt = spelt_as(name, [one.name for one in home.workloads])
            if not (workload := home.workload(spelt or name)) or workload in surveys[0].calls:
                return merged()
            survey = await self.survey(surveys[0].home, Target([workload]), scope)
        except (SourceUnavailable, ValueError, LookupError, TypeError, AttributeError):
            return merged()
        found = await self._evidence(survey, scope, is_from_alert=False)
        # What both lead to has been judged from the alert, and must stay so.
        known = {one.name for first in surveys for one in first.calls}
        found["findings"] = [
            one for one in found["findings"] if one.get("claim", {}).get("component") not in known
        ]
        return found

    async def surveys(self, scope: AlertScope) -> list[Survey]:
        """One for each namespace that the alert may be about. Raises SourceUnavailable."""

        async def take() -> list[Survey]:
            names, labels = await self._namespaces_of(scope), self._settings.services.labels
            homes = [await self.namespace(name, scope.now) for name in names]
            about = dict(scope.labels)
            # Whoever is limited to some services could else name any other as a callee.
            if any("service" in places_in(match) for match in scope.limit or ()):
                about.pop(CALLEE_LABEL, None)
            targets = [await asyncio.to_thread(target_of, h, about, labels) for h in homes]
            pairs = list(zip(homes, targets, strict=True))
            # A node that runs none of their pods would else go unseen.
            for home in homes[:1] if _is_of_cluster(scope) else ():
                ill = (
                    n for n in home.all("Node") if node_fault(n, None) or pressure_fault(n, None)
                )
                pairs += ((home, Target(node=node)) for node in islice(ill, 3))
            return list(await asyncio.gather(*(self.survey(*pair, scope) for pair in pairs)))

        return await self._shared.get((*scope.labels.items(), str(scope.limit)), take)

    async def survey(self, home: Namespace, target: Target, scope: AlertScope) -> Survey:
        async def read(name: str) -> Namespace:
            if not scope.may_enter(name):
                raise SourceUnavailable(f"the asker may not look into {name}")
            return await self.namespace(name, home.now)

        related = Related(self.cluster, scope.may_enter)
        await narrow(target, home, related)
        survey = await Survey.take(related, read, home, target, self._settings)
        await read_surroundings(survey, read)
        return survey

    async def namespace(self, name: str, now: float) -> Namespace:
        return await self._shared.get(name, partial(Namespace.read, self.cluster, name, now))

    async def _namespaces_of(self, scope: AlertScope) -> list[str]:
        if scope.namespace:
            return [scope.namespace]
        if scope.service:
            services = await self.cluster.items("Service", None, f"metadata.name={scope.service}")
            names = sorted({one["metadata"]["namespace"] for one in services})
            if env := envs_in(scope.place.get("env", "")):
                own = [name for name in names if envs_in(name) & env]
                if names and not (own := own or [name for name in names if not envs_in(name)]):
                    reason = f"{scope.service} is only in {listed(names)}"
                    raise SourceUnavailable(f"the alert is from {scope.place['env']}; {reason}")
                names = own
            if len(names) > 1:
                where = listed(names)
                raise SourceUnavailable(
                    f"the alert has no namespace; {scope.service} is in {where}"
                )
            return names
        if scope.labels.get("node"):
            return [SYSTEM]
        if _is_of_cluster(scope):
            return (await self._troubled(scope))[:_MOST_NAMESPACES] or [SYSTEM]
        return await self.cluster.namespaces() if isinstance(self.cluster, RecordedCluster) else []

    async def _troubled(self, scope: AlertScope) -> list[str]:
        names = await self._shared.get(("troubled",), partial(troubled_namespaces, self.cluster))
        return list(filter(scope.may_enter, names))

    async def _evidence(
        self, survey: Survey, scope: AlertScope, *, is_from_alert: bool
    ) -> Evidence:
        def work() -> Evidence:
            faults = faults_in(survey, scope.at)
            mask = self._settings.mask
            evidence = evidence_of(survey, faults, scope.at, mask, is_from_alert=is_from_alert)
            if is_from_alert and (calm := clipped(mask(reasons_for_calm(survey)), 600)):
                evidence["findings"].insert(0, finding(SOURCE, "normal", "clean", calm, {}))
            for kind, reason in islice(survey.related.gaps.items(), 4):
                evidence["unchecked"].append(unchecked(SOURCE, kind, mask(f"{kind}: {reason}")))
            return evidence

        return await asyncio.to_thread(work)


def _is_of_cluster(scope: AlertScope) -> bool:
    return scope.labels == WHOLE_CLUSTER


def _found_nothing(survey: Survey) -> bool:
    named = map(survey.target.names, survey.related.custom(survey.home.name))
    return not (survey.calls or survey.target.node or any(named))


def _distinct(findings: list[Finding]) -> list[Finding]:
    """Two namespaces may each have a `web`, and both lead to one node."""
    found: dict[str, Finding] = {}
    for one in findings:
        first = found.setdefault(one["id"], one)
        places = [each.get("claim", {}).get("place") for each in (first, one)]
        if places[0] != places[1]:
            name = f"{one['id']}.{len(found)}"
            found[name] = one | {"id": name}
    return list(found.values())
