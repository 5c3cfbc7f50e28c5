"""Tells the service from the metric in the names of exported series."""

import re
from collections.abc import Collection, Mapping, Sequence

from domain.errors import BadInput
from domain.labels import SERVICE_LABELS, service_named
from evidence.prometheus.signals import signal_of

# The surest first: an underscore is also what joins the words of one name.
_SEPARATORS = (":", "/", ".", " ", "_")
_LABELLED = re.compile(r"([^{]*)\{(.*)\}")
_LABEL = re.compile(r'(\w+)\s*=\s*"?([^",]*)')
# Without these, a metric has the same name in every service, and can be compared among them.
PLACE_LABELS = frozenset(
    {*SERVICE_LABELS, "instance", "container", "namespace", "cluster", "node", "host", "le"}
)


def split_names(columns: Sequence[str], services: Collection[str]) -> list[tuple[str, str]]:
    """The service and the metric of each column. `services` are some that are known to exist."""
    if any(map(says_its_service, columns)):
        return list(map(_split_as_said, columns))
    separator = next((one for one in _SEPARATORS if all(one in name for name in columns)), None)
    if separator is None:
        raise _unnamed(next((name for name in columns if "_" not in name), columns[0]))
    parts = [name.split(separator) for name in columns]
    first, last = (sum(signal_of(one[end]) != "other" for one in parts) for end in (0, -1))
    order = -1 if first > last else 1  # `cpu.cart`, or `cart.cpu`

    def split(words: list[str]) -> tuple[str, str]:
        ways = [
            (separator.join(words[:at]), separator.join(words[at:]))[::order]
            for at in range(1, len(words))[::order]
        ]
        service, metric = next((way for way in reversed(ways) if way[0] in services), ways[0])
        return service.strip(), metric.strip()

    return list(map(split, parts))


def says_its_service(column: str) -> bool:
    return "::" in column or _LABELLED.fullmatch(column) is not None


def split_labelled(metric: str, labels: Mapping[str, str]) -> tuple[str, str]:
    if not (service := service_named(labels, SERVICE_LABELS)):
        raise BadInput(f"a series of {metric[:60]!r} has none of {', '.join(SERVICE_LABELS)}")
    rest = ",".join(f'{k}="{v}"' for k, v in labels.items() if v and k not in PLACE_LABELS)
    return service, f"{metric}{{{rest}}}" if rest else metric


def _split_as_said(column: str) -> tuple[str, str]:
    if (labelled := _LABELLED.fullmatch(column)) and "::" not in labelled[1]:
        labels = dict(_LABEL.findall(labelled[2]))
        return split_labelled(labels.pop("__name__", labelled[1].strip() or "value"), labels)
    service, _, metric = (part.strip() for part in column.rpartition("::"))
    if not service or not metric:
        raise _unnamed(column)
    return service, metric


def _unnamed(column: str) -> BadInput:
    return BadInput(f"{column[:60]!r} is not named like `service::metric`; rename or drop it")
