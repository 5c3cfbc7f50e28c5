"""The sample bodies, and ways to damage them. Samples and expectations are model-labelled."""

import copy
import json
from pathlib import Path

from api.senders.parsing import parse
from api.senders.registry import Senders
from infra.settings import settings_from

FOLDER = Path(__file__).parent / "samples"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())
DROP = object()

_DEFAULT = Senders(settings_from({}))


def sample(name):
    return json.loads((FOLDER / f"{name.removesuffix('.json')}.json").read_bytes())


def source_of(name):
    return name.partition("/")[0]


def batch(source, document, **settings):
    senders = Senders(settings_from(settings)) if settings else _DEFAULT
    body = document if isinstance(document, bytes) else json.dumps(document).encode()
    return senders.get(source).read(parse(body, 64))


def read(source, document, **settings):
    """The one alert in a body."""
    (alert,) = batch(source, document, **settings).alerts
    return alert


def paths(value, at=()):
    if isinstance(value, dict | list):
        for key, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield (*at, key)
            yield from paths(child, (*at, key))


def changed(document, path, value):
    parent = document = copy.deepcopy(document)
    for key in path[:-1]:
        parent = parent[key]
    if value is DROP:
        del parent[path[-1]]
    else:
        parent[path[-1]] = value
    return document


def pod_alert(name, pod="pod-0", status="firing", starts="2026-03-04T09:00:00Z", **labels):
    return {
        "status": status,
        "labels": {"alertname": name, "namespace": "shop", "pod": pod, **labels},
        "annotations": {"summary": f"{name} on {pod}"},
        "startsAt": starts,
    }
