"""A dbt project's models, sources and seeds, as its manifest tells them."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from domain.errors import BadInput
from evidence.warehouse.results import ALL, Edge, Source
from infra.warehouse import Client

Node = dict[str, Any]


@dataclass(frozen=True)
class Model:
    name: str
    table: str
    # None in a manifest that was parsed but not compiled.
    sql: str | None
    is_snapshot: bool

    @property
    def job(self) -> str:
        return f"dbt model {self.name}"


@dataclass
class Manifest:
    """Models and sources are keyed by their tables. Edges know tables, not yet fields."""

    models: dict[str, Model] = field(default_factory=dict)
    sources: dict[str, Source] = field(default_factory=dict)
    edges: list[Edge] = field(default_factory=list)
    # By a node's unique id, the table and field that it is about.
    subjects: dict[str, tuple[str, str | None]] = field(default_factory=dict)


def read_manifest(path: str | None, client: Client) -> Manifest:
    if not path:
        return Manifest()
    try:
        return _read(json.loads(Path(path).read_bytes()), Path(path), client)
    except OSError as error:
        raise BadInput(f"cannot read the dbt manifest {path}: {error.strerror}") from None
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise BadInput(f"{path} is not a dbt manifest: {error!r}") from None


def _read(document: dict[str, Any], path: Path, client: Client) -> Manifest:
    nodes: dict[str, Node] = {**document["nodes"], **document.get("sources", {})}
    # The manifest is written to the project's target folder.
    project = path.resolve().parent.parent

    def table_of(node: Node) -> str:
        name = node.get("identifier") or node.get("alias") or node["name"]
        known = client.canonical(f"{node.get('schema')}.{name}") or client.canonical(name)
        return known or str(name)

    manifest = Manifest()
    for unique_id, node in nodes.items():
        kind = node["resource_type"]
        if kind == "test":
            attached = nodes.get(node.get("attached_node") or "")
            if tested := attached or next(_parents(node, nodes), None):
                manifest.subjects[unique_id] = table_of(tested), node.get("column_name")
        elif kind in ("model", "snapshot", "seed", "source") and not _is_ephemeral(node):
            table = table_of(node)
            manifest.subjects[unique_id] = table, None
            if kind in ("seed", "source"):
                if source := _source(node, table, project):
                    manifest.sources[table] = source
                continue
            model = Model(node["name"], table, node.get("compiled_code"), kind == "snapshot")
            manifest.models[table] = model
            manifest.edges += [edge_to(model, table_of(one)) for one in _parents(node, nodes)]
    return manifest


def edge_to(
    model: Model, table: str, source_field: str = ALL, target_field: str = ALL, transform: str = ""
) -> Edge:
    return Edge(
        target_table=model.table,
        target_field=target_field,
        source_table=table,
        source_field=source_field,
        transform=transform,
        etl_job=model.job,
    )


def _is_ephemeral(node: Node) -> bool:
    return bool(node.get("config", {}).get("materialized") == "ephemeral")


def _parents(node: Node, nodes: dict[str, Node]) -> Iterator[Node]:
    """An ephemeral model has no table, so its own parents stand in for it."""
    for name in filter(nodes.__contains__, node.get("depends_on", {}).get("nodes", [])):
        yield from _parents(nodes[name], nodes) if _is_ephemeral(nodes[name]) else [nodes[name]]


def _source(node: Node, table: str, project: Path) -> Source | None:
    if node["resource_type"] == "seed" and (written := node.get("original_file_path")):
        file = project / written
        return Source(
            table=table,
            file_dirs=[str(file.parent)],
            loader="dbt seed",
            schema_note="",
            file_pattern=file.name,
        )
    meta = {**node.get("meta", {}), **(node.get("config", {}).get("meta") or {})}
    if not (folder := meta.get("file_dir")):
        return None
    source = Source(
        table=table,
        file_dirs=[folder if "://" in folder else str(project / folder)],
        loader=node.get("loader") or None,
        schema_note=node.get("description", ""),
    )
    return source | {"file_pattern": meta["file_pattern"]} if "file_pattern" in meta else source
