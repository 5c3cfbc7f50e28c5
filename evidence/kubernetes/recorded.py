"""A cluster as a bundle or `kubectl cluster-info dump` holds it."""

import asyncio
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import orjson
import yaml

from domain.errors import BadInput
from domain.masking import Masker
from evidence.kubernetes.cluster import BUILT_IN, RESOURCES, NotRecorded, Resource, key_of
from evidence.kubernetes.logs import LogName
from evidence.kubernetes.namespace import Namespace
from evidence.kubernetes.objects import Object, dig
from evidence.kubernetes.reduction import Reducer
from infra.archives import read_text
from infra.bounded_yaml import OversizedYaml, yaml_documents

_KIND_OF_FILE = {resource.plural: kind for kind, resource in BUILT_IN.items()}
_SECTION = re.compile(
    r"^==== (START|END) logs for container (\S+) of pod \S+ ====\r?$", re.MULTILINE
)
# People who edit a file leave these unquoted, and quote the others.
_UNQUOTED_NAME = re.compile(
    r"(\b(?:\w*[nN]ame|namespace): )(-?\d[\w.-]*|true|false)(?=[,}]|\s*$)", re.M
)
_QUOTED_NUMBER = re.compile(
    r"""((?<![\w./-])(?:\w*[rR]eplicas|restartCount|exitCode|count|\w*[pP]ort|\w+Seconds"""
    r"""|\w+Threshold|\w+NumberScheduled|failed|succeeded|active)"?: *)["'](0|[1-9]\d{0,9})["']"""
)
# What kubectl writes in place of the log of a container that has not started.
_NO_LOG = "Request log error:"


class RecordedCluster:
    def __init__(self, folder: Path, log_lines: int) -> None:
        # Why a file could not be used, by its path within the folder.
        self.unreadable: dict[str, str] = {}
        self._folder = folder
        self._log_lines = log_lines
        self._items: defaultdict[tuple[str, str], dict[str, Object]] = defaultdict(dict)
        # The kinds that were listed, and where. "" stands for the whole cluster.
        self._known: set[tuple[str, str]] = set()
        self._resources = dict(BUILT_IN)
        self._loading: asyncio.Task[None] | None = None

    async def resources(self) -> list[Resource]:
        await self._loaded()
        return list(self._resources.values())

    async def items(
        self, kind: str | Resource, namespace: str | None = None, where: str = ""
    ) -> list[Object]:
        await self._loaded()
        resource = BUILT_IN[kind] if isinstance(kind, str) else kind
        kind, namespace = resource.key, namespace if resource.is_namespaced else None
        if not any(
            one == kind and (not namespace or at in ("", namespace)) for one, at in self._known
        ):
            raise NotRecorded(f"the bundle has no {resource.plural}")
        field, _, value = where.partition("=")
        return [
            item
            for (one, at), items in self._items.items()
            if one == kind and namespace in (None, at)
            for item in items.values()
            if not where or dig(item, *field.split(".")) == value
        ]

    async def log(self, namespace: str, pod: str, container: str, previous: bool) -> str:
        path = self._folder / namespace / pod / _log_name(previous)
        if ".." in (namespace, pod) or "/" in namespace + pod or not path.is_file():
            raise NotRecorded(f"the bundle has no {path.name} of {pod}")
        try:
            text = await asyncio.to_thread(lambda: _section(read_text(path), container))
        except BadInput as error:
            raise NotRecorded(f"{pod}: {error}") from None
        if text is None or text.startswith(_NO_LOG):
            raise NotRecorded(f"the bundle has no log of {container} in {pod}")
        return "\n".join(text.splitlines()[-self._log_lines :])

    async def namespaces(self) -> list[str]:
        await self._loaded()
        return sorted({at for (_, at), items in self._items.items() if at and items})

    async def aclose(self) -> None:
        return None

    async def _loaded(self) -> None:
        self._loading = self._loading or asyncio.create_task(asyncio.to_thread(self._load))
        await asyncio.shield(self._loading)

    def _load(self) -> None:
        for path in sorted([*self._folder.glob("*.*"), *self._folder.glob("*/*.*")]):
            is_listing = path.suffix.lower() in (".json", ".yaml", ".yml") and path.is_file()
            if not is_listing or path.name.startswith(".") or path.name == "incident.json":
                continue
            name = str(path.relative_to(self._folder))
            try:
                self._read(path)
            except OversizedYaml as error:
                self.unreadable[name] = str(error)
            except BadInput as error:
                self.unreadable[name] = f"is left out: {error}"
            except (ValueError, yaml.YAMLError, RecursionError) as error:
                # Their messages quote the file.
                mark = getattr(error, "problem_mark", None)
                line = mark.line + 1 if mark else getattr(error, "lineno", None)
                self.unreadable[name] = "is not valid JSON or YAML" + f" (line {line})" * bool(line)
            except (OSError, LookupError, TypeError, AttributeError):
                self.unreadable[name] = "holds no Kubernetes objects"

    def _read(self, path: Path) -> None:
        folder = path.parent.name if path.parent != self._folder else ""
        named = _KIND_OF_FILE.get(re.sub("[-_]", "", path.stem.lower()))
        reducers: dict[str, Reducer] = {}
        found = []
        for document in filter(None, _documents(path)):
            whole: Any = {"items": document} if isinstance(document, list) else document
            listed = str(whole.get("kind", "")).removesuffix("List") or named
            for item in (whole["items"] or ()) if "items" in whole else [whole]:
                if resource := self._resource_of(item, item.get("kind") or listed, folder):
                    kind = resource.key
                    reducers.setdefault(kind, Reducer(resource.kind, resource.version))
                    at = item["metadata"].get("namespace") or folder or "default"
                    at = at if resource.is_namespaced else ""
                    item["metadata"] |= {"namespace": at} if at else {}
                    found.append((kind, at, item["metadata"]["name"], reducers[kind](item)))
            if named:
                self._known.add((named, folder))
        for kind, at, name, item in found:
            self._items[kind, at][name] = item
            self._known.add((kind, at))

    def _resource_of(self, item: Object, kind: str | None, folder: str) -> Resource | None:
        """None of a Secret, and of what is no object. A file does not say a kind's plural."""
        version = item.get("apiVersion")
        if not kind or kind == "Secret":
            return None
        key = key_of(kind, version)
        if key not in self._resources and version and dig(item, "metadata", "name"):
            plural = re.sub("(?<=[^aeiou])ys$", "ies", re.sub("ss$", "ses", f"{kind.lower()}s"))
            is_namespaced = bool(item["metadata"].get("namespace") or folder)
            self._resources[key] = Resource(kind, plural, version, is_namespaced)
        return self._resources.get(key)


def _documents(path: Path) -> Iterator[Any]:
    text = _QUOTED_NUMBER.sub(r"\1\2", read_text(path))
    if path.suffix.lower() == ".json":
        yield orjson.loads(text)
        return
    for document in yaml_documents(_UNQUOTED_NAME.sub(r'\1"\2"', text)):
        # YAML reads a time that is not quoted as a datetime.
        yield orjson.loads(
            orjson.dumps(document, option=orjson.OPT_NON_STR_KEYS | orjson.OPT_NAIVE_UTC)
        )


def _log_name(previous: bool) -> str:
    return "logs.previous.txt" if previous else "logs.txt"


def _section(text: str, container: str) -> str | None:
    """A file with no sections is the log of whichever container is asked for."""
    head, *parts = _SECTION.split(text)
    for edge, name, body in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        if (edge, name) == ("START", container):
            return str(body).strip("\r\n")
    return None if parts else head


def write_survey(
    folder: Path, namespaces: Iterable[Namespace], logs: Mapping[LogName, str], mask: Masker
) -> None:
    for namespace in namespaces:
        for kind, items in namespace.objects.items():
            resource = RESOURCES[kind]
            at = namespace.name if resource.is_namespaced else None
            _write_list(folder, resource, at, items.values(), mask)
    for name, text in logs.items():
        _write_log(folder, *name, mask(text))


def write_related(
    folder: Path, lists: Mapping[tuple[Resource, str | None], list[Object]], mask: Masker
) -> None:
    for (resource, namespace), items in lists.items():
        _write_list(folder, resource, namespace, items, mask)


def _write_list(
    folder: Path, resource: Resource, namespace: str | None, items: Iterable[Object], mask: Masker
) -> None:
    (place := folder / (namespace or "")).mkdir(parents=True, exist_ok=True)
    name = resource.plural if resource.key in BUILT_IN else f"{resource.plural}.{resource.group}"
    typed = [{"apiVersion": resource.version, **_masked(one, mask)} for one in items]
    listing = {"apiVersion": "v1", "kind": "List", "items": typed}
    (place / f"{name}.json").write_bytes(orjson.dumps(listing))


def _masked(value: Any, mask: Masker) -> Any:
    """By value alone: a field called `key` or `secretName` holds a name, which must stay."""
    if isinstance(value, dict):
        return {name: _masked(inner, mask) for name, inner in value.items()}
    if isinstance(value, list):
        return [_masked(inner, mask) for inner in value]
    return mask(value) if isinstance(value, str) else value


def _write_log(
    folder: Path, namespace: str, pod: str, container: str, previous: bool, text: str
) -> None:
    path = folder / namespace / pod / _log_name(previous)
    path.parent.mkdir(parents=True, exist_ok=True)
    title = f"logs for container {container} of pod {namespace}/{pod} ===="
    with path.open("a", encoding="utf-8") as file:
        file.write(f"==== START {title}\n{text.rstrip()}\n==== END {title}\n")
