"""How grave a log line is: by its own level where it has one, or else by its words."""

import re
from typing import Literal

Level = Literal["info", "warn", "error", "fatal"]

_DEBUG = ("trace", "debug", "dbug", "dbg", "10", "20")
_NAMES: dict[str, Level] = {
    **dict.fromkeys((*_DEBUG, "info", "inf", "notice", "log", "information", "30", "i"), "info"),
    **dict.fromkeys(("warn", "warning", "wrn", "40", "w"), "warn"),
    **dict.fromkeys(("error", "err", "fail", "severe", "critical", "crit", "50", "e"), "error"),
    **dict.fromkeys(("fatal", "ftl", "panic", "emerg", "60", "f"), "fatal"),
}
_WORDS = "|".join(name for name in _NAMES if len(name) > 2)
_LEVEL = re.compile(
    rf"""(?i:\b(?:level|lvl|severity|levelname)"?[=:] ?"?)(?P<field>(?i:{_WORDS})|[1-6]0)\b"""
    rf"|\b(?P<capitals>{_WORDS.upper().replace('|FAIL|', '|')})\b"
    rf"|\[(?P<bracketed>(?i:{_WORDS}))\]"
    r"|\b(?P<worded>Fatal) error\b"
    rf"|^(?P<first>(?i:{_WORDS})):"
    r"|^(?P<klog>[IWEF])\d{4} \d\d:"
)
_TROUBLE = re.compile(
    r"(?i)error(?!s?\"?[=:] ?(?:<#>|0|null|nil|none|false))|exception|fatal|panic|critical"
    r"|traceback|\berr\b|\bfail|refused|timed? ?out|denied|out of memory|unavailable|\bkilled"
    r"|\b(?:severe|crit|emerg)\b|no space left|no such host|\bcannot\b|\bcould not\b|\bunable to\b"
    r"|: (?:can't|bad address) |read-only file system"
)
# PostgreSQL tells these at its lowest level.
_UNDERSTATED = re.compile(r"LOG:  .{0,80}(?:still waiting for \w+Lock|was terminated by signal)")


def level_named(name: object) -> Level | None:
    return _NAMES.get(str(name).lower())


def level_of(line: str) -> Level | None:
    """The first level in the line: a later one belongs to something that it quotes."""
    if not (match := _LEVEL.search(line, 0, 2000 if line.startswith("{") else 160)):
        return None
    # PostgreSQL's FATAL, known by its two spaces, ends one session, and that of Rails one request.
    if line.startswith(("FATAL:  ", "FATAL -- "), match.start()):
        return "error"
    return level_named(match[str(match.lastgroup)])


def is_debug(line: str) -> bool:
    match = _LEVEL.search(line, 0, 2000 if line.startswith("{") else 160)
    return match is not None and match[str(match.lastgroup)].lower() in _DEBUG


def is_trouble(line: str) -> bool:
    """A line's own level outranks its words, but a warning of a failure is still one."""
    level = level_of(line)
    signs = _UNDERSTATED if level == "info" else _TROUBLE
    return level in ("error", "fatal") or bool(signs.search(line))
