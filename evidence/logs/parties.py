"""Finds the component that a complaint is about, by the name that alerts and settings use."""

import re
from collections.abc import Callable

from domain.names import is_named_for, spelt_as
from evidence.logtext.complaints import ENGINES, Complaint
from infra.settings import Settings

_DATABASE = re.compile(r"(?i)(?<![a-z])(?:db|database)(?![a-z])")
# The last word says what a thing is: `sync-db` is a database, and `mongo-sync` works with one.
_WORKS_WITH_ONE = re.compile(
    r"(?i)[\W_](?:sync|syncer|exporter|importer|backup|restore|dump|migrat[a-z]+|init|seed|seeder"
    r"|operator|controller|agent|monitor|client|connector|consumer|worker|job|cron|cleanup|etl|cdc"
    r"|api|admin|ui|express|commander)s?(?:[\W_]v?\d+)?$"
)


def is_database(name: str) -> bool:
    is_named = any(signs.search(name) for signs in (_DATABASE, *ENGINES.values()))
    return is_named and not _WORKS_WITH_ONE.search(name)


def party_of(complaint: Complaint, text: str, service: str, settings: Settings) -> str | None:
    """None if the line does not say. A database's own log is about the database."""
    calls = settings.services.calls
    needed = calls.get(service, [])
    callees = (name for names in calls.values() for name in names)
    names = sorted({*settings.logs.files, *settings.databases, *calls, *callees})
    known = [name for name in names if name != service]
    if host := complaint.host_name:
        first = host.partition(".")[0]
        return spelt_as(first, [*known, service]) or host
    if is_database(service):
        return service
    if engine := complaint.engine:
        engines = {name: one.engine for name, one in settings.databases.items()}
        own = [n for n in known if ENGINES[engine].search(engines.get(n, n))]
        plain = [
            name
            for name in known
            if _DATABASE.search(name) and engine != "redis" and name not in engines
        ]
        others = [name for name in known if not is_database(name) and name not in engines]
        ties: tuple[Callable[[str], bool], ...] = (
            lambda name: name in needed,
            lambda name: is_named_for(name, service),
            lambda name: not any(is_named_for(name, other) for other in others),
        )
        tied = (list(filter(is_tied, names)) for is_tied in ties for names in (own, plain))
        return _only(next(filter(None, tied), [engine]))
    # Not in a path: /orders says what was asked of this service, not whom it called.
    named = [name for name in known if re.search(rf"(?i)(?<![\w/-]){re.escape(name)}\b(?!-)", text)]
    return _only([name for name in named if name in needed] or named)


def _only(names: list[str]) -> str | None:
    return names[0] if len(names) == 1 else None
