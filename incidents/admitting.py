"""What a caller's limit makes of the alerts and questions that it posts."""

from collections.abc import Mapping

import orjson

from domain.alerts import Alert, digest_of
from domain.limits import Limit, confined
from infra.settings import Settings
from infra.settings.section import matches

_QUESTION = "question:"


def admitted(
    settings: Settings, limit: Limit | None, alert: Alert, *, asked: bool = False
) -> Alert:
    """The alert as it is taken in. Raises `Forbidden` if it fires outside the limit.

    Its fingerprint is marked, so that it joins or resolves only what came under the same limit,
    and so that no alert can replace the words of a question.
    """
    fingerprint = alert["fingerprint"]
    if limit:
        fingerprint = f"{digest_of([sorted(match.items()) for match in limit])[:12]}:{fingerprint}"
    if asked:
        fingerprint = _QUESTION + fingerprint
    elif alert["source"] == "api" and fingerprint.startswith(_QUESTION):
        fingerprint = f"alert:{fingerprint}"
    alert = alert | {"fingerprint": fingerprint}
    if not limit or alert["status"] != "firing":
        return alert
    alert["labels"] = labels = confined(limit, alert["labels"], asked=asked)
    severity = alert["severity"]
    for rule in settings.rules:  # a rule's labels may make it another team's
        if matches(rule.match, labels, severity):
            labels, severity = labels | rule.labels, rule.severity or severity
    confined(limit, labels, asked=asked)
    return alert


def limit_field(limit: Limit | None) -> Mapping[str, str]:
    """For the hash of an incident that is opened under the limit."""
    return {"limit": orjson.dumps(limit).decode()} if limit else {}
