"""Opens a bundle, and reads the incident that it records."""

import json
import re
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, TypeVar

from pydantic import AfterValidator, Field, PositiveInt, TypeAdapter, ValidationError
from ulid import ULID

from api.fields import NewIncident
from cli.bundles.layout import laid_out
from domain.alerts import Alert
from domain.clock import stamp
from domain.errors import BadInput
from domain.findings import Evidence
from domain.incidents import Subject
from domain.text import decoded
from evidence.bundle import FINDINGS, INCIDENT, Bundle
from infra.archives import read_text
from infra.settings.section import Zone

Document = TypeVar("Document")

_UNTITLED = "Recorded incident"
_LONGEST_DOCUMENT = 16 * 1024**2
# Only times of things that have happened: an annotation may hold an expiry.
_HAPPENED = re.compile(
    r"(?:creationTimestamp|last(?:Timestamp|\w{1,12}Time)|eventTime|startedAt|finishedAt)"
    r"""["']?: ?["']?(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)"""
)


def _zoned(moment: datetime) -> datetime:
    if not 1970 <= moment.year < 9999:
        raise ValueError("the year must be from 1970 to 9998")
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


Moment = Annotated[datetime, AfterValidator(_zoned)]


class RecordedIncident(NewIncident):
    """incident.json. `tocsin record` adds the alerts, whose links and rules sources read."""

    started_at: Moment | None = None
    recorded_at: Moment | None = None
    alerts: list[Alert] = Field(default_factory=list)
    alert_count: PositiveInt | None = None
    timezone: Zone | None = None


@contextmanager
def open_bundle(path: Path, *, reread: bool = False) -> Iterator[tuple[Subject, Bundle]]:
    """Raises `BadInput`, whose message leaves naming the bundle to the caller."""
    with TemporaryDirectory(prefix="tocsin-bundle-") as scratch:
        try:
            if str(path) == "-":
                with (path := Path(scratch, "standard input")).open("wb") as file:
                    shutil.copyfileobj(sys.stdin.buffer, file)
            layout = laid_out(path, Path(scratch))
            given = RecordedIncident(title=_UNTITLED)
            if (layout.folder / INCIDENT).exists():
                given = read_document(layout.folder / INCIDENT, TypeAdapter(RecordedIncident))
            kept = None
            if not reread and (layout.folder / FINDINGS).exists():
                kept = read_document(layout.folder / FINDINGS, TypeAdapter(Evidence))
            bundle = Bundle(layout.folder, given.timezone, layout.unread, kept)
            subject = _subject(bundle, given)
        except OSError as error:
            raise BadInput(f"it cannot be read: {error.strerror}") from None
        yield subject, bundle


def read_document(path: Path, shape: TypeAdapter[Document]) -> Document:
    try:
        if path.stat().st_size > _LONGEST_DOCUMENT:
            raise BadInput(f"{path.name} is larger than {_LONGEST_DOCUMENT // 1024**2} MiB")
        return shape.validate_python(json.loads(decoded(path.read_bytes())))
    except OSError as error:
        raise BadInput(f"cannot read {path.name}: {error.strerror}") from None
    except ValidationError as error:
        first = error.errors()[0]
        place = "".join(f"{part}: " for part in [".".join(map(str, first["loc"]))] if part)
        raise BadInput(f"{path.name}: {place}{first['msg']}") from None
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{path.name} is not valid JSON: {error}") from None


def _subject(bundle: Bundle, given: RecordedIncident) -> Subject:
    if given.started_at and given.recorded_at and given.recorded_at < given.started_at:
        raise BadInput(f"{INCIDENT}: recorded_at is before started_at")
    now = given.recorded_at or _last_moment(bundle)
    started = given.started_at or now
    return subject_of(given, stamp(started), stamp(max(now, started)))


def subject_of(given: RecordedIncident, started_at: str, recorded_at: str) -> Subject:
    incident_id = str(ULID())
    alert = Alert(
        source="api",
        fingerprint=incident_id,
        status="firing",
        severity=given.severity,
        title=given.title,
        description=given.description or "",
        labels=given.labels,
        starts_at=started_at,
    )
    if runbook_url := given.labels.get("runbook_url"):
        alert["runbook_url"] = runbook_url
    return Subject(
        incident_id=incident_id,
        title=given.title,
        description=given.description or "",
        severity=given.severity,
        labels=given.labels,
        started_at=started_at,
        recorded_at=recorded_at,
        alert_count=given.alert_count or len(given.alerts) or 1,
        alerts=given.alerts or [alert],
        asked=given.question,
    )


def _last_moment(bundle: Bundle) -> datetime:
    """The last thing that its cluster or its metrics saw; with neither, the present."""
    seen = []
    if cluster := bundle.part("cluster"):
        for path in (*cluster.glob("*.*"), *cluster.glob("*/*.*")):
            if path.suffix in (".json", ".yaml", ".yml") and path.is_file():
                with suppress(ValueError, BadInput):
                    last = max(_HAPPENED.findall(read_text(path)))
                    seen.append(datetime.fromisoformat(f"{last}Z").timestamp())
    if metrics := bundle.part("metrics.csv"):
        from evidence.metrics.exports import read_export  # numpy is slow to import

        # The metrics source will say what is wrong with the file.
        with suppress(BadInput):
            seen.append(float(read_export(metrics).table.times[-1]))
    return datetime.fromtimestamp(max(seen, default=time.time()), UTC)
