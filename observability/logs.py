"""JSON log lines, masked, with the incident and trace that they belong to."""

import json
import logging
import sys
from contextvars import ContextVar
from datetime import UTC, datetime

from opentelemetry import trace

from domain.clock import stamp
from domain.masking import Masker
from infra.settings import Settings

current_incident: ContextVar[str | None] = ContextVar("current_incident", default=None)

_BUILT_IN_FIELDS = {*vars(logging.makeLogRecord({})), "message", "color_message", "data"}


def start_logging(settings: Settings) -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_JsonLines(settings.mask))
    # Libraries stay at warning: below it they log URLs and bodies, which hold secrets.
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    for package in ("api", "workers", "incidents", "graphs", "evidence", "observability", "infra"):
        logging.getLogger(package).setLevel(settings.log_level.upper())


class _JsonLines(logging.Formatter):
    def __init__(self, mask: Masker) -> None:
        super().__init__()
        self._mask = mask

    def format(self, record: logging.LogRecord) -> str:
        line: dict[str, object] = {
            "time": stamp(datetime.fromtimestamp(record.created, UTC)),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": self._mask(record.getMessage()),
        }
        if incident_id := current_incident.get():
            line["incident_id"] = incident_id
        if (context := trace.get_current_span().get_span_context()).is_valid:
            line["trace_id"] = trace.format_trace_id(context.trace_id)
        for name in vars(record).keys() - _BUILT_IN_FIELDS:
            value = getattr(record, name)
            plain = isinstance(value, int | float | None) or name.endswith("_id")
            line[name] = value if plain else self._mask(str(value))
        if record.exc_info and record.exc_info[0]:
            line["exception"] = self._mask(self.formatException(record.exc_info))
        return json.dumps(line, default=str)
