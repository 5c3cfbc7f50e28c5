"""Opens a bundle, and reads the incident that it records."""

import json
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, Field, PositiveInt, TypeAdapter, ValidationError
from ulid import ULID

from api.fields import NewIncident
from domain.alerts import Alert
from domain.clock import stamp
from domain.errors import BadInput
from domain.incidents import Subject
from domain.text import decoded
from evidence.bundle import Bundle
from infra.archives import read_text, unpack

Document = TypeVar("Document")

INCIDENT = "incident.json"
_PARTS = (INCIDENT, "cluster", "metrics.csv", "metrics.csv.gz", "spans.json", "logs")
_DUMP_FILES = [
    f"{place}.{suffix}" for place in ("nodes", "*/pods") for suffix in ("json", "yaml", "yml")
]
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


@contextmanager
def open_bundle(path: Path) -> Iterator[tuple[Subject, Bundle]]:
    """Raises `BadInput`, whose message leaves naming the bundle to the caller."""
    with TemporaryDirectory(prefix="tocsin-bundle-") as scratch:
        try:
            bundle = Bundle(_folder(path, Path(scratch)))
            subject = _subject(bundle)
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


def incident_json(subject: Subject) -> dict[str, Any]:
    kept = ("title", "description", "severity", "labels", "started_at", "recorded_at")
    fields = {name: value for name, value in subject.items() if name in kept}
    alerts = {"alert_count": subject["alert_count"], "alerts": subject["alerts"]}
    return fields | {"question": subject["asked"]} | alerts


def _folder(path: Path, scratch: Path) -> Path:
    if not path.exists():
        raise BadInput("there is no such file or folder")
    if not path.is_dir():
        (unpacked := scratch / "unpacked").mkdir()
        unpack(path, unpacked)
        path = unpacked
    # `tar czf case.tar.gz case/` puts everything one folder down.
    inner = [each for each in path.iterdir() if not each.name.startswith(".")]
    for folder in (path, *(inner if len(inner) == 1 else ())):
        # A dump's namespace may be called `logs`, or `cluster`.
        dumped = any(any(folder.glob(pattern)) for pattern in _DUMP_FILES)
        nested = any(folder.glob("cluster/pods.*")) and not any(folder.glob("nodes.*"))
        if dumped and not nested:
            return _with_dump_as_cluster(folder, scratch)
        if any((folder / part).exists() for part in _PARTS):
            return folder
    raise BadInput(f"it has no {INCIDENT}, cluster dump, metrics.csv, spans.json or logs")


def _with_dump_as_cluster(dump: Path, scratch: Path) -> Path:
    (folder := scratch / "dump").mkdir()
    (folder / "cluster").symlink_to(dump.resolve())
    for part in dump.iterdir():
        if part.name in (*_PARTS, "topology.json") and part.name != "cluster":
            (folder / part.name).symlink_to(part.resolve())
    return folder


def _subject(bundle: Bundle) -> Subject:
    path = bundle.part(INCIDENT)
    given = read_document(path, TypeAdapter(RecordedIncident)) if path else None
    given = given or RecordedIncident(title=_UNTITLED)
    if given.started_at and given.recorded_at and given.recorded_at < given.started_at:
        raise BadInput(f"{INCIDENT}: recorded_at is before started_at")
    now = given.recorded_at or _last_moment(bundle)
    started = given.started_at or now
    incident_id = str(ULID())
    alert = Alert(
        source="api",
        fingerprint=incident_id,
        status="firing",
        severity=given.severity,
        title=given.title,
        description=given.description or "",
        labels=given.labels,
        starts_at=stamp(started),
    )
    if runbook_url := given.labels.get("runbook_url"):
        alert["runbook_url"] = runbook_url
    return Subject(
        incident_id=incident_id,
        title=given.title,
        description=given.description or "",
        severity=given.severity,
        labels=given.labels,
        started_at=stamp(started),
        recorded_at=stamp(max(now, started)),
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
    if metrics := bundle.part("metrics.csv") or bundle.part("metrics.csv.gz"):
        from evidence.metrics.exports import read_export  # numpy is slow to import

        # The metrics source will say what is wrong with the file.
        with suppress(BadInput):
            seen.append(float(read_export(metrics).table.times[-1]))
    return datetime.fromtimestamp(max(seen, default=time.time()), UTC)
