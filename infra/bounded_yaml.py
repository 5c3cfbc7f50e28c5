"""Reads YAML that anybody may have written."""

from itertools import pairwise
from typing import Any

import yaml

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
# The C loader recurses without a limit, and overflows its stack.
_DEEPEST = 200
# In characters, with a few more for each node: what aliases may add to the text.
_MOST_REPEATED = 16 * 1024**2
_NODE = 16


class OversizedYaml(yaml.YAMLError):
    """Its message goes after the file's name, and quotes nothing."""


def yaml_documents(text: str) -> list[Any]:
    """Raises `yaml.YAMLError` or `ValueError`."""
    _measure(text)
    build = yaml.constructor.SafeConstructor().construct_document
    return [build(part) for node in yaml.compose_all(text, _LOADER) for part in _parts(node)]


def _parts(node: yaml.Node) -> list[yaml.Node]:
    """Documents that `>>` put in one file have no `---` between them: the first key recurs."""
    if not isinstance(node, yaml.MappingNode) or not (pairs := node.value):
        return [node]
    starts = [at for at, (key, _) in enumerate(pairs) if key.value == pairs[0][0].value]
    return [yaml.MappingNode(node.tag, pairs[a:b]) for a, b in pairwise([*starts, len(pairs)])]


def _measure(text: str) -> None:
    sizes: dict[str | None, int] = {}
    inside: list[tuple[str | None, int]] = []
    size = repeated = 0
    for event in yaml.parse(text, _LOADER):
        if isinstance(event, yaml.ScalarEvent):
            sizes[event.anchor] = _NODE + len(event.value)
            size += sizes[event.anchor]
        elif isinstance(event, yaml.CollectionStartEvent):
            inside.append((event.anchor, size))
            # An alias within its own anchor would expand for ever.
            sizes[event.anchor] = _MOST_REPEATED + 1
            size += _NODE
            if len(inside) > _DEEPEST:
                raise OversizedYaml(f"is nested more than {_DEEPEST} levels deep")
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = inside.pop()
            sizes[anchor] = size - start
        elif isinstance(event, yaml.AliasEvent):
            size += sizes.get(event.anchor, 0)
            if (repeated := repeated + sizes.get(event.anchor, 0)) > _MOST_REPEATED:
                most = _MOST_REPEATED // 1024**2
                raise OversizedYaml(f"has YAML aliases that expand to more than {most} MiB")
