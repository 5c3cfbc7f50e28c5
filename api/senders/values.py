"""Forgiving access to a sender's JSON: whatever the value, these return something usable."""

import json
import re
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any
from unicodedata import normalize
from urllib.parse import urljoin

from domain.clock import read_time, stamp

Json = dict[str, Any]

_SURROGATE = re.compile("[\ud800-\udfff]")
_NUL_OR_COLOUR = re.compile("\0|\x1b\\[[0-9;]{0,20}m")
_TAG = re.compile(r"([^:=]*)[:=]?(.*)", re.DOTALL)
_WEB_LINK = re.compile(r"https?://[^\s/]\S*", re.IGNORECASE)
# Senders write "not set" as year 1 or as the epoch.
_EARLIEST = datetime(1990, 1, 1, tzinfo=UTC)
_LONGEST_LINK = 8192


def text(*values: Any) -> str:
    """The first value that says anything, as text that Redis and JSON can hold."""
    for value in values:
        found = value if type(value) is str else _spelled(value)
        if not found.isprintable():
            found = _SURROGATE.sub("\ufffd", _NUL_OR_COLOUR.sub("", found))
        if found := found.strip():
            return found
    return ""


def _spelled(value: Any) -> str:
    if value is None or value == [] or value == {}:
        return ""
    if isinstance(value, list) and len(value) == 1 and not isinstance(value[0], list):
        return text(value[0])
    if isinstance(value, float) and value.is_integer():
        return f"{value:.0f}"
    try:
        return json.dumps(value, ensure_ascii=False)
    except RecursionError:
        return ""


def word(*values: Any) -> str:
    """A keyword, such as a status or a severity, in the form that it is compared in."""
    return normalize("NFKC", text(*values)[:256]).lower().rstrip(".!")


def unwrapped(value: Any) -> Any:
    """The object or list that a string holds as JSON; any other value as it is."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        try:
            return json.loads(value, strict=False)
        except (ValueError, RecursionError):
            pass
    return value


def inner(value: Any, *keys: str) -> Json:
    """The object at a path, or an empty one."""
    if type(value) is not dict:
        value = unwrapped(value)
        if isinstance(value, list) and len(value) == 1:
            value = value[0]
        if not isinstance(value, dict):
            return {}
    return inner(value.get(keys[0]), *keys[1:]) if keys else value


def items(value: Any) -> list[Any]:
    """A list's items; a lone value counts as a list of one."""
    value = unwrapped(value)
    if isinstance(value, list):
        return value
    return [] if value is None or value == "" else [value]


def labels_of(*sources: Any) -> dict[str, str]:
    """Labels from objects, pairs or `name:value` tags. Later sources win; empty values go."""
    labels = {}
    for source in sources:
        source = unwrapped(source)
        for name, value in source.items() if isinstance(source, dict) else _pairs(source):
            if (value := text(value)) and (name := text(name)):
                labels[name] = value
    return labels


def _pairs(source: Any) -> list[tuple[Any, Any]]:
    pairs: list[tuple[Any, Any]] = []
    for tag in source.strip("{} ").split(",") if isinstance(source, str) else items(source):
        if isinstance(tag, str) and (match := _TAG.fullmatch(tag)):
            pairs.append((match[1], match[2].strip('" ') if match[1] != tag else "true"))
        elif isinstance(tag, list) and len(tag) == 2:
            pairs.append((tag[0], tag[1]))
        elif isinstance(tag, dict):
            entry = {key.lower(): value for key, value in tag.items()}
            name = entry.get("name", entry.get("key"))
            pairs.extend([(name, entry["value"])] if name and "value" in entry else tag.items())
    return pairs


def moment(*values: Any) -> str | None:
    """The first value that is a time, as a stamp. One without a zone is read as UTC."""
    for value in values:
        if not value:
            continue
        try:
            found = _parsed(text(value))
            found = found if found.tzinfo else found.replace(tzinfo=UTC)
            if found >= _EARLIEST:
                return stamp(found)
        except (ValueError, OverflowError, OSError):
            continue
    return None


def _parsed(written: str) -> datetime:
    try:
        return read_time(written)
    except ValueError:
        return parsedate_to_datetime(written[:100])


def link(*values: Any, base: Any = None) -> str | None:
    """The first value that is a web address, counting a relative one from `base`."""
    for value in values:
        url = text(value).replace(" ", "%20")
        if url and base and not _WEB_LINK.match(url):
            try:
                url = urljoin(text(base).rstrip("/") + "/", url)
            except ValueError:
                continue
        if len(url) <= _LONGEST_LINK and _WEB_LINK.fullmatch(url):
            return url
    return None


def runbook_link(*values: Any) -> str | None:
    """A web address, or else a relative path, which can still name a file among the runbooks."""
    path = text(*values)
    return link(*values) or (path if re.fullmatch(r"(?!//)[\w ./#-]{1,512}", path) else None)


def runbook_in(prose: str) -> str | None:
    """For senders with no field for it: the first address in the text that says it is one."""
    found = re.findall(r"""(?i)(runbook\W{0,5})?(https?://[^\s<>"')\]]+)""", prose[:_LONGEST_LINK])
    return link(*(url.rstrip(".,;") for said, url in found if said or "runbook" in url.lower()))
