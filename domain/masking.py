"""Hides credentials and e-mail addresses in text bound for a prompt, a trace or a log."""

import re
from collections.abc import Iterable

MASK = "[masked]"

# Where a pattern has a group named `secret`, only that group is hidden.
_PATTERNS = (
    r"-----BEGIN [A-Z ]*PRIVATE KEY-----[\s\S]*?(?:-----END [A-Z ]*PRIVATE KEY-----|\Z)",
    r"://[^/\s:@]{0,128}:(?P<secret>[^/\s]{1,256})@",
    r"(?i)\b(?:bearer|basic) +(?P<secret>(?=[\w.~+/-]*[\d=_])[\w.~+/=-]{8,})",
    r"(?i)(?:pass(?:word|wd)|secret|token|(?:api|access|routing|private)[_-]?key)"
    r"""\\?["']?\s{0,3}[:=]\s{0,3}\\?["']?(?P<secret>[^\s"'\\,;&]+)""",
    r"\b(?:sk-|gh[pousr]_|github_pat_|glpat-|xox[abprs]-|whsec_)[\w-]{10,}",
    r"\b(?:AKIA|ASIA)[A-Z0-9]{16}\b",
    r"\beyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*",
    r"(?<![\w.+-])[\w.+-]{1,64}@[A-Za-z0-9-]{1,63}(?:\.[A-Za-z0-9-]{1,63})*\.[A-Za-z]{2,}\b",
)


class Masker:
    """A callable that applies the built-in patterns and the user's own."""

    def __init__(self, patterns: Iterable[str] = ()) -> None:
        self._patterns = [re.compile(pattern) for pattern in (*_PATTERNS, *patterns)]

    def __call__(self, text: str) -> str:
        for pattern in self._patterns:
            text = pattern.sub(_hide, text)
        return text


def _hide(match: re.Match[str]) -> str:
    if match.groupdict().get("secret") is None:
        return MASK
    start, end = match.span("secret")
    return match.string[match.start() : start] + MASK + match.string[end : match.end()]
