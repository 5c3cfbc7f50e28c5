"""Words what stands out in a mined log, or what was compared if nothing does."""

import re
from typing import Any, Literal

from domain.exhibits import Exhibit, SeriesExhibit, TableExhibit, TextExhibit
from domain.findings import Finding
from domain.wording import clipped, clock, counted, cut, listed
from evidence.findings import finding
from evidence.logs.mining import JUST_BEFORE, Miner
from evidence.logs.standouts import Standout, baseline_of, silent_since
from evidence.logs.troubles import Trouble
from evidence.logtext.listing import abridged
from infra.settings import Settings

_MOST_TOLD = 2
_MOST_KEPT = 8
_MOST_TRACE_LINES = 24


class Description:
    def __init__(
        self, service: str, miner: Miner, standouts: list[Standout], settings: Settings
    ) -> None:
        self._service = service
        self._miner = miner
        self._settings = settings
        self._standouts = standouts[:_MOST_KEPT]
        self._read = counted(sum(miner.lines), "line") + (", a sample" if miner.is_sample else "")

    def finding(self, trouble: Trouble | None) -> Finding:
        service, miner = self._service, self._miner
        lead = f"{service} logs ({self._read})"
        data: dict[str, Any] = {
            "service": service,
            "lines": sum(miner.lines),
            "sampled": miner.is_sample,
        }
        told = [
            f"{_trend(one)}: “{self.shown(one.template.example.gist, 160)}”"
            for one in self._standouts[:_MOST_TOLD]
        ]
        quoted = [one.template.example for one in self._standouts[:_MOST_TOLD]]
        if trouble and not any(trouble.event is event for event in quoted):
            told = [f"it {trouble.wording} “{self.shown(trouble.event.gist, 160)}”", *told[:1]]
        if silent := silent_since(miner):
            told.append(f"none since {clock(silent)}")
        if not told:
            if (baseline := baseline_of(miner)) is None:
                summary = f"{lead}: no earlier lines to compare{self._usual_errors()}."
                return finding("logs", service, "context", summary, data)
            compared = f"those of {clock(miner.first_at)} to {clock(miner.bounds[baseline + 1])}"
            summary = f"{lead}: nothing stands out from {compared}{self._usual_errors()}."
            return finding("logs", service, "clean", summary, data)
        if self._standouts:
            data |= {
                "templates": [self._described(one) for one in self._standouts],
                "series": miner.series(self._standouts[0].template),
                "onset": self._standouts[0].since,
                "unit": "/min",
            }
        summary, exhibits = f"{lead}: {'; '.join(told)}.", self._exhibits(trouble, data)
        kind: Literal["fault", "context"] = "fault" if trouble else "context"
        return finding("logs", service, kind, summary, data, exhibits=exhibits)

    def failed_requests(self, since: float, backend: str | None = None) -> str:
        """Such as "9 of 40 requests failed, on /cart". Empty if none did."""
        served = self._miner.requests.served(since, backend)
        routes = self.shown(listed(self._miner.requests.failing_routes(since, backend)), 160)
        told = f"{served.failed:,} of {counted(served.total, 'request')} failed, on {routes}"
        return told if served.failed else ""

    def _usual_errors(self) -> str:
        since, templates = self._miner.bounds[JUST_BEFORE], self._miner.templates.values()
        errors = sum(sum(one.counts[JUST_BEFORE:]) for one in templates if one.is_error)
        if not errors:
            return f", and no error since {clock(since)}"
        told = self.failed_requests(since) or f"it has {counted(errors, 'error')}"
        return f", though since {clock(since)} {told}"

    def _exhibits(self, trouble: Trouble | None, data: dict[str, Any]) -> list[Exhibit]:
        exhibits: list[Exhibit] = []
        if trouble and len(lines := trouble.event.unfolded) > 1:
            lines = self._settings.mask("\n".join(lines)).splitlines()
            if len(lines) > _MOST_TRACE_LINES:
                lines = [*lines[: _MOST_TRACE_LINES // 2], "…", *lines[-_MOST_TRACE_LINES // 2 :]]
            shown = [cut(line, 200) for line in lines]
            exhibits.append(TextExhibit(type="text", title="The stack trace", lines=shown))
        if self._standouts:
            rows: list[list[str | int | float | None]] = [
                [one.count, one.trend, self.shown(one.template.example.gist, 300)]
                for one in self._standouts
            ]
            exhibits += [
                SeriesExhibit(
                    type="series",
                    title="Lines like the first below",
                    points=data["series"],
                    unit="/min",
                    # A point stands at the start of its stretch, which the onset falls within.
                    onset=max(
                        (at for at, _ in data["series"] if at <= data["onset"]), default=None
                    ),
                ),
                TableExhibit(
                    type="table",
                    title="Lines that stand out",
                    columns=["Times", "Trend", "Example"],
                    rows=rows,
                ),
            ]
        return exhibits

    def _described(self, standout: Standout) -> dict[str, Any]:
        template = standout.template
        event = template.example
        example = self.shown(event.lines[0] if len(event.lines) == 1 else event.gist, 500)
        # A secret that never varies is part of the template, in a form that no mask would know.
        mined = template.cluster.log_template_tokens[1:] if template.cluster else example.split()
        words = [
            word if all(part in example for part in re.findall(r"\w+", word)) else "<*>"
            for word in mined
        ]
        return {
            "template": clipped(" ".join(words), 300),
            "new": standout.trend == "new",
            "error": template.is_error,
            "count": standout.count,
            "expected": None if standout.expected is None else round(standout.expected, 1),
            "example": example,
        }

    def shown(self, text: str, most: int) -> str:
        """Masked before it is cut, since half a secret is no longer recognised."""
        return abridged(self._settings.mask(text), most)


def _trend(standout: Standout) -> str:
    count = f"{standout.count:,}×"
    if standout.trend == "steady":
        return f"{count}, from the first lines read"
    if standout.trend in ("new", "back"):
        return f"{standout.trend} since {clock(standout.since)}, {count}"
    return f"surging, {count} against a usual {standout.expected:,.0f}"
