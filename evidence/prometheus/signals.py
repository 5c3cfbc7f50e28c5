"""What a metric measures, which decides the direction that hurts and who is to blame for it."""

import re
from functools import lru_cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from infra.settings.services import Signal

# The first match wins, so that `request_errors` is about errors and `cpu_time` about saturation.
_WORDS: tuple[tuple["Signal", str], ...] = (
    ("other", r"idle|free|available|avail bytes|uptime|timestamp|(start|boot) time"),
    # A limit or an info metric, unless the word only says what is failing or being timed.
    ("other", r"(limits?|info)(?!.* (err|fail|reject|drop|latenc|duration|delay|t?p\d\d))"),
    (
        "errors",
        r"err(s|ors?)?|fail\w*|(?<!page )faults?|5xx|5\d\d|exceptions?|timeouts?|drop(s|ped)?"
        r"|down|loss|reject\w*|refused|retr(y|ies)|retrans\w*|un(healthy|available|successful)",
    ),
    ("availability", r"availability|succ\w*|sr|avail|up|health\w*|ready|apdex"),
    ("saturation", r"cpu|mem|memory|rss|heap|throttl\w*|restarts?|oom\w*|gc|iowait|saturation"),
    ("traffic", r"(seconds|duration|latency) (count|bucket)"),
    ("latency", r"latenc\w*|lat|slow\w*|duration|delay|elapsed|[am]?rt|rtt|ttfb|t?p\d\d+"),
    ("latency", r"(response|resp|request|avg|mean|query|wait|processing|service) ?time"),
    ("latency", r"(requests?|handling) (milli)?seconds"),
    ("saturation", r"queue\w*|backlog|lag|disk\w*|threads|goroutines|sockets?|fds|util\w*"),
    ("traffic", r"req\w*|[rqt]p[sm]|ops|throughput|traffic|\w*load|calls|count|bytes|packets"),
    ("traffic", r"reads?|writes?|net|network"),
)
_PATTERNS = [(signal, re.compile(rf"\b(?:{words})\b")) for signal, words in _WORDS]
_UNWELL = re.compile(r"\b(?:degrad|disrupt|unreachab|outage|slo\b|budget burn|burn rate)")
_UNITS = {
    **dict.fromkeys(("s", "sec", "seconds"), "s"),
    **dict.fromkeys(("ms", "millis", "milliseconds"), "ms"),
    **dict.fromkeys(("percent", "pct"), "%"),
    "bytes": "B",
}


def _words(metric: str) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z]|5xx|5XX)|(?<=[A-Z])(?=[A-Z][a-z])", " ", metric)
    spaced = re.sub(r"(?<=\d)(?=[a-z]{3})", " ", spaced)  # p95latency
    return re.sub(r"[\W_]+", " ", spaced).lower()


@lru_cache(maxsize=4096)
def signal_of(metric: str) -> "Signal":
    """Read the signal from the common words of a metric's name."""
    words = _words(metric)
    return next((signal for signal, pattern in _PATTERNS if pattern.search(words)), "other")


@lru_cache(maxsize=4096)
def is_about_host(metric: str) -> bool:
    """Whether the metric describes the machine, which the service shares with others."""
    return _words(metric).startswith(("node ", "host "))


@lru_cache(maxsize=4096)
def is_named_as_counter(metric: str) -> bool:
    return _words(metric.partition("{")[0]).endswith((" total", " count", " sum"))


def in_words(metric: str) -> str:
    """What to call it in a sentence. Most keep their name, by which a person can look them up."""
    if re.search(r"(?i)cpu.*(cfs|throttl)", metric):
        return "CPU throttling"
    plain = {"p99": "p99 latency", "mesh p99": "p99 latency in the mesh"}
    return (plain | {"targets up": "the share of its targets that are up"}).get(metric, metric)


@lru_cache(maxsize=1024)
def symptoms_named(text: str) -> frozenset[str]:
    """Of what a service's callers feel, `latency` and `errors`, those that an alert speaks of."""
    symptoms = {"latency": "latency", "errors": "errors", "availability": "errors"}
    words = _words(text[:500])
    named = (signal for signal, pattern in _PATTERNS if pattern.search(words))
    found = frozenset(symptoms[signal] for signal in named if signal in symptoms)
    return found or frozenset(("latency", "errors") if _UNWELL.search(words) else ())


@lru_cache(maxsize=4096)
def unit_of(metric: str) -> str:
    """The last unit in the name, as in `latency_ms` and `request_duration_seconds_p99`."""
    words = _words(metric.partition("{")[0].replace("%", " percent")).split()
    if {"per", "count", "bucket"} & {*words}:
        return ""
    return next((_UNITS[word] for word in reversed(words) if word in _UNITS), "")


@lru_cache(maxsize=4096)
def is_outbound(metric: str) -> bool:
    """Whether the metric describes the calls that a service makes, not those it answers."""
    return bool(
        {"client", "outbound", "outgoing", "egress", "upstream"} & {*_words(metric).split()}
    )


def refusal_of(health: str) -> tuple[str, str]:
    """Where the exporter of `X_up` may give its error, and a pattern for one that is no answer."""
    no_answer = "(?i)|.*(dial |refused|time ?out|no such host|EOF|reset|unreachable|broken pipe).*"
    return f"{health.removesuffix('_up')}_exporter_last_scrape_error", no_answer
