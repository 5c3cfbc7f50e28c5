"""Any other JSON sender, read by the paths given in the settings."""

from collections.abc import Iterator, Sequence
from typing import Any

from api.senders.drafts import AlertDraft, Unusable, severity_of
from api.senders.values import (
    Json,
    inner,
    items,
    labels_of,
    link,
    moment,
    runbook_link,
    text,
    unwrapped,
    word,
)
from infra.settings.intake import FieldMapping


def read(mapping: FieldMapping, message: Json) -> Iterator[AlertDraft | Unusable]:
    listed = _at(message, mapping.alerts.removeprefix("$.")) if mapping.alerts else message
    if listed is None:
        yield Unusable(f'there is nothing at "{mapping.alerts}"')
    for entry in items(listed):
        if draft := _draft(mapping, inner(entry), message):
            yield draft


def _draft(mapping: FieldMapping, entry: Json, message: Json) -> AlertDraft | Unusable | None:
    def found(paths: Sequence[str]) -> list[Any]:
        return [_at(message, p[2:]) if p.startswith("$.") else _at(entry, p) for p in paths]

    status = word(*found(mapping.status))
    if status in map(word, mapping.ignored_when):
        return None
    title, description = text(*found(mapping.title)), text(*found(mapping.description))
    identity = [text(part) for part in found(mapping.fingerprint)]
    if not (entry and (title or description or (identity and all(identity)))):
        return Unusable(f'there is no title at "{mapping.title[0]}"')
    level = word(*found(mapping.severity))
    own_word = next((to for name, to in mapping.severities.items() if word(name) == level), None)
    named = {name: text(*found(paths)) for name, paths in mapping.labels.items()}
    return AlertDraft(
        identity=text(identity) if any(identity) else "",
        resolved=status in map(word, mapping.resolved_when),
        severity=own_word or severity_of(level),
        title=title,
        description=description,
        labels=labels_of(*found(mapping.labels_from), named),
        starts_at=moment(*found(mapping.starts_at)),
        ends_at=moment(*found(mapping.ends_at)),
        runbook_url=runbook_link(*found(mapping.runbook_url)),
        url=link(*found(mapping.url)),
    )


def _at(value: Any, path: str) -> Any:
    """The value at a dotted path. A key may itself hold dots, and a number indexes a list."""
    value = unwrapped(value)
    if isinstance(value, dict) and path in value:
        return value[path]
    key, dot, rest = path.partition(".")
    if isinstance(value, list) and key.isdecimal() and int(key) < len(value):
        child = value[int(key)]
    elif isinstance(value, dict) and key in value:
        child = value[key]
    else:
        return None
    return _at(child, rest) if dot else child
