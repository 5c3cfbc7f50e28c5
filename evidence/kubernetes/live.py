"""Reads an API server, within limits that hold in an alert storm."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable
from contextlib import suppress
from functools import partial
from typing import TypeVar
from urllib.parse import quote

import httpx2
import orjson
from lightkube.core.exceptions import ConfigError

from domain.errors import SourceUnavailable
from evidence.kubernetes.cluster import BUILT_IN, Resource
from evidence.kubernetes.connecting import connect, kubeconfig_names
from evidence.kubernetes.objects import Object, dig, each
from evidence.kubernetes.reduction import Reducer
from evidence.server_queue import ServerQueue
from evidence.sharing import SharedAnswers, shared_ticket
from infra.settings.kubernetes import KubernetesSettings

_PAGE = 500
# A ConfigMap may hold a megabyte.
_CONFIGMAP_PAGE = 50
# All groups and their kinds in one answer, since Kubernetes 1.27.
_DISCOVERY = ",".join(
    f"application/json;g=apidiscovery.k8s.io;v={version};as=APIGroupDiscoveryList"
    for version in ("v2", "v2beta1")
)
_MOST_TRIES = 4
_LONGEST_LOG = 2_000_000

Result = TypeVar("Result")


class Refused(SourceUnavailable):
    """RBAC lacks a rule."""


class LiveCluster:
    """Incidents that ask the same thing at about the same time share one request."""

    def __init__(self, settings: KubernetesSettings, name: str = "") -> None:
        self.requests = 0
        self._settings = settings
        self._name = name
        self._client: httpx2.AsyncClient | None = None
        self._queue = ServerQueue(settings.max_parallel, settings.timeout)
        self._answers = SharedAnswers()

    async def resources(self) -> list[Resource]:
        return await self._shared("resources", self._discover)

    async def items(
        self, kind: str | Resource, namespace: str | None = None, where: str = ""
    ) -> list[Object]:
        resource = BUILT_IN[kind] if isinstance(kind, str) else kind
        question = resource, namespace if resource.is_namespaced else None, where
        return await self._shared(question, partial(self._pages, *question))

    async def log(self, namespace: str, pod: str, container: str, previous: bool) -> str:
        question = namespace, pod, container, previous
        return await self._shared(question, partial(self._log, *question))

    async def allows(self, verb: str, group: str, resource: str) -> bool:
        """In every namespace. Any account may ask this of itself, and nothing is stored."""
        resource, _, part = resource.partition("/")
        wanted = {"verb": verb, "group": group, "resource": resource, "subresource": part}

        async def ask() -> bool:
            path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
            body = await self._request(path, {}, {"spec": {"resourceAttributes": wanted}})
            return bool(orjson.loads(body)["status"]["allowed"])

        return await self._in_time(ask)

    async def lacks_namespace(self, name: str) -> bool:
        """Every namespace is given a ServiceAccount. False if they may not be listed."""
        with suppress(Refused):
            return not await self.items("ServiceAccount", name)
        return False

    def kubeconfig_names(self) -> tuple[list[str], list[str]]:
        return kubeconfig_names(self._settings.connection_to(self._name))

    async def aclose(self) -> None:
        await self._answers.aclose()
        if self._client:
            await self._client.aclose()

    async def _shared(self, question: Hashable, ask: Callable[[], Awaitable[Result]]) -> Result:
        return await self._answers.get(question, partial(self._in_time, ask))

    async def _in_time(self, ask: Callable[[], Awaitable[Result]]) -> Result:
        try:
            deadline = asyncio.get_running_loop().time() + self._settings.timeout
            return await self._queue.until_silent(ask, deadline)
        except TimeoutError:
            limit = f"{self._settings.timeout:g} s (kubernetes.timeout)"
            raise SourceUnavailable(f"the API server did not answer within {limit}") from None
        except (ValueError, LookupError, TypeError):
            # A proxy's login page also comes with status 200.
            raise SourceUnavailable("the answer is not an API server's") from None

    async def _discover(self) -> list[Resource]:
        found: dict[str, Resource] = {}
        for root in ("/api", "/apis"):
            for group in orjson.loads(await self._request(root, {}, accept=_DISCOVERY))["items"]:
                # The preferred version comes first.
                for served in each(group, "versions"):
                    version = f"{dig(group, 'metadata', 'name') or ''}/{served['version']}"
                    for one in each(served, "resources"):
                        kind = dig(one, "responseKind", "kind")
                        if kind and kind != "Secret" and "list" in each(one, "verbs"):
                            resource = Resource(
                                *(kind, one["resource"], version.lstrip("/")),
                                *(one["scope"] == "Namespaced", tuple(each(one, "shortNames"))),
                                any(
                                    s["subresource"] == "status" for s in each(one, "subresources")
                                ),
                            )
                            found.setdefault(resource.key, resource)
        return list(found.values())

    async def _pages(self, resource: Resource, namespace: str | None, where: str) -> list[Object]:
        kind, reduce = resource.key, Reducer(resource.kind, resource.version)
        place = f"/namespaces/{quote(namespace, safe='')}" if namespace else ""
        root = f"/{'apis' if resource.group else 'api'}/{resource.version}"
        path = f"{root}{place if resource.is_namespaced else ''}/{resource.plural}"
        query = {"limit": _CONFIGMAP_PAGE if kind == "ConfigMap" else _PAGE, "fieldSelector": where}

        def read(body: bytes) -> tuple[list[Object], str | None]:
            page = orjson.loads(body)
            return [reduce(item) for item in page["items"] or ()], page["metadata"].get("continue")

        found: list[Object] = []
        while True:
            try:
                items, more = await asyncio.to_thread(read, await self._request(path, query))
            except Refused:
                raise Refused(refusal("list", resource.group, resource.plural)) from None
            found += items
            if not more:
                return found
            query["continue"] = more

    async def _log(self, namespace: str, pod: str, container: str, previous: bool) -> str:
        path = f"/api/v1/namespaces/{quote(namespace, safe='')}/pods/{quote(pod, safe='')}/log"
        query = {
            "container": container,
            "timestamps": "true",
            "tailLines": self._settings.log_lines,
            "limitBytes": _LONGEST_LOG,
            "previous": "true" if previous else "",
        }
        try:
            text = await self._request(path, query)
            # The limit cuts off the end, where the last words are.
            for _ in range(_MOST_TRIES):
                if len(text) < _LONGEST_LOG or query["tailLines"] == 1:
                    break
                query["tailLines"] = max(1, text.count(b"\n") // 2)
                text = await self._request(path, query)
            return text.decode(errors="replace")
        except Refused:
            raise Refused(refusal("get", "", "pods/log")) from None

    async def _request(
        self, path: str, query: Object, body: Object | None = None, accept: str = "*/*"
    ) -> bytes:
        """A busy server answers 429, and says when to ask again."""
        for tries in range(1, _MOST_TRIES + 1):
            response = await self._send(path, query, body, accept)
            if response.status_code != 429 or tries == _MOST_TRIES:
                break
            asked = response.headers.get("Retry-After", "")
            await asyncio.sleep(
                min(int(asked) if asked.isdecimal() else 1, self._settings.timeout / 2)
            )
        return _content(response)

    async def _send(
        self, path: str, query: Object, body: Object | None, accept: str
    ) -> httpx2.Response:
        """Every request passes here, and waits here for its turn."""
        given = {name: value for name, value in query.items() if value}
        async with self._queue.turn(shared_ticket.get()):
            self._client = self._client or connect(self._settings.connection_to(self._name))
            self.requests += 1
            try:
                method = "POST" if body else "GET"
                return await self._client.request(
                    method, path, params=given, json=body, headers={"Accept": accept}
                )
            except (httpx2.HTTPError, httpx2.InvalidURL, ConfigError, OSError) as error:
                cause = str(error) or type(error).__name__
                raise SourceUnavailable(f"cannot reach the API server: {cause}") from None


def _content(response: httpx2.Response) -> bytes:
    if response.is_success:
        return response.content
    try:
        said = str(orjson.loads(response.content)["message"])
    except (ValueError, LookupError, TypeError):
        said = response.reason_phrase
    fault = Refused if response.status_code == 403 else SourceUnavailable
    raise fault(f"the API server answered {response.status_code}: {said}")


def rule_for(verb: str, group: str, resource: str) -> str:
    return f'{{apiGroups: ["{group}"], resources: [{resource}], verbs: [{verb}]}}'


def refusal(verb: str, group: str, resource: str) -> str:
    return f"RBAC refuses to {verb} {resource}; add the rule {rule_for(verb, group, resource)}"
