"""Masks what is posted as it arrives, so that nothing later can store, show or send its secrets."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeVar, cast
from urllib.parse import unquote_plus

from domain.labels import PLACE_LABELS, SERVICE_LABELS, WORKLOAD_LABELS
from domain.masking import Masker, holds_credential
from domain.places import SPELLINGS

Fields = TypeVar("Fields", bound=Mapping[str, Any])

_BY_FORM = Masker(addresses=False)
_TEXTS = {"title", "description", "summary", "cause", "comment"}
_NAMING = {
    *("alertname", "container", "warehouse", "table", "field", "date"),
    *(*SERVICE_LABELS, *WORKLOAD_LABELS, *PLACE_LABELS),
    *(name for names in SPELLINGS.values() for name in names),
}


class AlertMasker:
    """E-mail addresses stay, since they say whom to tell.

    A label that names a thing, or that the settings use, loses only what has a credential's form:
    queries, routes and actions need its value.
    """

    def __init__(self, patterns: Iterable[str], used_labels: Iterable[str]) -> None:
        self._mask = Masker(patterns, addresses=False)
        self._used = {*_NAMING, *used_labels}

    def __call__(self, fields: Fields) -> Fields:
        """A copy of an alert, a subject, a change, a decision, or what a fork changes."""
        masked = dict(fields)
        for name in filter(masked.get, _TEXTS):
            masked[name] = self.text(masked[name])
        for name in filter(masked.get, ("url", "runbook_url")):
            masked[name] = _link(masked[name])
        if masked.get("steps"):
            masked["steps"] = [*map(self.text, masked["steps"])]
        if masked.get("findings"):
            masked["findings"] = self._mask.within(masked["findings"])
        if masked.get("report"):
            masked["report"] = self(masked["report"])
        if "labels" in masked:
            masked["labels"] = self.labels(masked["labels"])
        if "alerts" in masked:
            masked["alerts"] = [*map(self, masked["alerts"])]
        return cast(Fields, masked)

    def text(self, text: str) -> str:
        return self._mask(text)

    def labels(self, labels: Mapping[str, str]) -> dict[str, str]:
        others = self._mask.within({k: v for k, v in labels.items() if k not in self._used})
        return {k: others[k] if k in others else _BY_FORM(v) for k, v in labels.items()}


def _link(url: str) -> str:
    """A rule's expression is read from its link, so it stays whole or goes whole."""
    address, mark, query = url.partition("?")
    pairs = (
        pair if "expr=" in pair else _BY_FORM(f"&{pair}")[1:]
        for pair in query.split("&")
        if not ("expr=" in pair and holds_credential(unquote_plus(pair)))
    )
    return _BY_FORM(address) + mark + "&".join(pairs)
