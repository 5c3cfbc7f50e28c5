"""Reads a file of who calls whom, such as a bundle's `topology.json`."""

import json
from pathlib import Path
from typing import Any

from domain.errors import BadInput
from infra.archives import read_text


def read_calls(path: Path) -> list[tuple[str, str]]:
    """Caller and callee. Raises BadInput."""
    try:
        calls = _calls(json.loads(read_text(path)))
        return [(caller.strip(), callee.strip()) for caller, callee in calls]
    except json.JSONDecodeError as error:
        raise BadInput(f"{path} is not valid JSON: {error}") from None
    except (KeyError, TypeError, AttributeError):
        raise BadInput(f'{path}: expected [{{"caller": "a", "callee": "b"}}, ...]') from None


def _calls(document: Any) -> list[tuple[str, str]]:
    match document:
        case {"data": [dict(), *_] as calls} | ([{"parent": _}, *_] as calls):  # Jaeger's
            return [(call["parent"], call["child"]) for call in calls]
        case dict() if all(isinstance(callees, list) for callees in document.values()):
            return [(caller, callee) for caller in document for callee in document[caller]]
    return [(call["caller"], call["callee"]) for call in document]
