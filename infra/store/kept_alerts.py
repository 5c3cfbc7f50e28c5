"""The alerts that an incident keeps whole, and which of them lead it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import orjson

from domain.alerts import SEVERITIES, Alert, AlertStatus
from domain.clock import millis_of_stamp
from domain.incidents import MOST_ALERTS_ALIKE, RISK_LEVELS

_MOST_SHOWN = 20


@dataclass(frozen=True)
class KeptAlert:
    # With its present status.
    alert: Alert
    profile: str
    lane: int
    # In order of arrival.
    place: int
    # When it began: by its own word, or else when it arrived.
    began: int

    @property
    def gravity(self) -> tuple[bool, int, int, int, int]:
        is_firing, severity = self.alert["status"] == "firing", self.alert["severity"]
        return is_firing, self.lane, SEVERITIES.index(severity), self.began, -self.place


class KeptAlerts:
    def __init__(
        self, samples: Sequence[bytes], standings: Sequence[bytes | None], created_at: int
    ) -> None:
        kept: dict[object, KeptAlert] = {}
        # By identity, as they now stand.
        self.statuses: dict[str, AlertStatus] = {}
        # Of an alert that has fired again, both the first firing and the latest.
        self.firings: list[Alert] = []
        for position, (sample, stored) in enumerate(zip(samples, standings, strict=True), 1):
            identity, alert, profile, lane = orjson.loads(sample)
            standing = orjson.loads(stored) if stored else {}
            alert["status"] = standing.get("status", alert["status"])
            own_start = alert.get("starts_at")
            began = millis_of_stamp(own_start) if own_start else standing.get("at", created_at)
            place = standing.get("place", position)
            self.statuses[identity] = alert["status"]
            self.firings.append(alert)
            kept[identity if stored else position] = KeptAlert(
                alert, profile, RISK_LEVELS.index(lane), place, began
            )
        self._arrived = sorted(kept.values(), key=lambda one: one.place)
        # A fork's alerts have no standing, and keep the order that they were given in.
        self._ranked = self._arrived
        if any(standings):
            self._ranked = sorted(self._arrived, key=lambda one: one.gravity, reverse=True)

    @property
    def lead(self) -> KeptAlert:
        return self._ranked[0]

    def all(self) -> list[Alert]:
        return [one.alert for one in self._arrived]

    def for_subject(self) -> list[Alert]:
        """A few of each profile that fire, gravest first. If none fires, the last to have led."""
        seen, chosen = Counter[str](), []
        for one in self._ranked:
            seen[one.profile] += 1
            if one.alert["status"] == "firing" and seen[one.profile] <= MOST_ALERTS_ALIKE:
                chosen.append(one.alert)
        return chosen or [self.lead.alert]

    def for_readers(self) -> list[Alert]:
        """The gravest of each profile, then the earliest."""
        chosen = {one.place for one in {k.profile: k for k in reversed(self._ranked)}.values()}
        others = (one.place for one in self._arrived if one.place not in chosen)
        chosen |= set(list(others)[: max(0, _MOST_SHOWN - len(chosen))])
        return [one.alert for one in self._arrived if one.place in chosen]
