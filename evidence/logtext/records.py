"""Spells out a JSON record, however it is nested, as a line of text and its stack trace."""

from collections.abc import Iterable
from typing import Any

import orjson

from evidence.logtext.levels import is_debug, level_named

_DEEPEST = 4
_MOST_FIELDS = 300
_LEVELS = ("level", "severity", "levelname", "loglevel", "severity_text", "severitytext", "@l")
_TEXTS = ("msg", "message", "event", "body", "@m", "log", "text")
_ERRORS = ("error", "err", "exception", "cause", "errmsg", "reason")
_TRACES = ("stack_trace", "stacktrace", "exc_info", "traceback", "stack", "@x", "exception")

# The keys that lead to a value, in lower case.
_Field = tuple[tuple[str, ...], str]


def fields_of(line: str) -> dict[str, Any]:
    try:
        return dict(orjson.loads(line))
    except ValueError:
        return {}


def spelt_out(line: str) -> list[str]:
    """Its level, its message and its errors on the first line. Any other line is left as it is."""
    if not (line.startswith("{") and (fields := _flattened(fields_of(line)))):
        return [line]
    # PostgreSQL's own record, which an operator wraps in one of a lower level.
    if above := [keys[:-1] for keys, _ in fields if keys[-1] == "error_severity"]:
        said = (dict(fields).get((*above[0], name), "") for name in ("error_severity", "message"))
        return ":  ".join(said).splitlines()
    named = (value for keys, value in fields if _is_level(keys) and level_named(value))
    level = next(named, "")
    level = "DEBUG" if is_debug(f"level={level}") else (level_named(level) or "").upper()
    texts = [(keys, value) for keys, value in fields if keys[-1] in _TEXTS]
    own = [(keys, value) for keys, value in texts if not _is_of_error(keys)]
    # Deeper ones are of something that the record holds, such as a request.
    message = [value for keys, value in own if len(keys) == len(own[0][0])]
    errors = [
        value
        for keys, value in fields
        if keys[-1] in (*_TEXTS, *_ERRORS) and _is_of_error(keys) and keys != ("exception",)
    ]
    traces = sorted(
        ((keys, value) for keys, value in fields if keys[-1] in _TRACES),
        key=lambda field: _TRACES.index(field[0][-1]),
    )
    trace = traces[0][1] if traces else ""
    told = ": ".join(_unrepeated([*message, *errors]))
    record = f"{level} {told}".strip() if told else line
    causes = [
        f"Caused by: {v}" for keys, v in texts if "cause" in keys and trace and v not in trace
    ]
    return [*record.splitlines(), *trace.splitlines(), *causes] or [line]


def _flattened(record: dict[str, Any]) -> list[_Field]:
    """The shallowest first. A shipper may have wrapped the record as a string in its own."""
    fields: list[_Field] = []
    waiting: list[tuple[tuple[str, ...], dict[str, Any]]] = [((), record)]
    for above, inner in waiting:
        for name, value in inner.items():
            keys = (*above, *name.lower().split("."))
            if keys[-1] in _TEXTS and isinstance(value, str) and value.startswith('{"'):
                value = fields_of(value) or value
            if isinstance(value, dict):
                waiting += [(keys, value)] * (len(keys) <= _DEEPEST)
            elif isinstance(value, list) and keys[-1] in (*_TRACES, *_TEXTS, *_ERRORS) and value:
                fields.append((keys, "\n".join(map(str, value))))
            elif value and not isinstance(value, bool | list):
                fields.append((keys, str(value)))
        if len(fields) > _MOST_FIELDS:
            break
    return fields


def _is_level(keys: tuple[str, ...]) -> bool:
    # MongoDB's is `s`.
    return keys[-1] in _LEVELS or keys[-2:] == ("level", "name") or keys == ("s",)


def _is_of_error(keys: tuple[str, ...]) -> bool:
    return any(key in _ERRORS for key in keys)


def _unrepeated(texts: Iterable[str]) -> list[str]:
    kept: list[str] = []
    for text in texts:
        kept += [text] * (not any(text in one for one in kept))
    return kept
