"""Hides credentials and e-mail addresses in text bound for a prompt, a trace or a log.

Anyone who can cause an alert chooses this text, so every pattern must run in linear time: a
repeat is either bounded, or possessive and started only at the beginning of a word.
"""

import re
from collections.abc import Iterable, Mapping
from typing import Any

MASK = "[masked]"

# The start of a word, also after a line break that is spelt out, as in JSON.
_START = r"(?:(?<![A-Za-z0-9-])|(?<=\\[nrt]))"
_NAME = (
    r"(?=[aclprst])(?:pass(?:word|wd|phrase)|(?<![a-z])(?:pwd(?!=/)|(?<=[_.])pass)|secret|token|credentials?"
    r"|(?:api|app|access|account|auth|secret|routing|private|signing|license)[_-]?key)"
)
_ASSIGNED = r"""\\?["']?[ \t]{0,16}(?::=|=>|[:=])[ \t]{0,16}"""
# After such a name these are news about the secret, not the secret: "token: expired".
_NEWS = (
    r"(?:true|false|null|nil|none|yes|no|not|is|was|has|the|an?|in|to|and|or|empty|missing|expired"
    r"|invalid|required|unset|incorrect|wrong|denied|revoked|rotated|unknown|failed|error|cannot|unable"
    r"|permission|connection|context|signature|unexpected|timeout|ok)[.!)]?(?![^\s,;}])"
)
_VALUE = r"""[^\s"'\\,;&]++"""
_NOT_A_DOMAIN = r"(?:service|socket|timer|slice|scope|mount|target|png|jpe?g|svg|webp|gif)\b"

# Where a pattern has a group named `secret`, only that group is hidden.
_PATTERNS = (
    r"-----BEGIN [A-Z ]{0,40}PRIVATE KEY[A-Z ]{0,10}-----"
    r"[\s\S]*?(?:-----END [A-Z ]{1,60}-----|\Z)",
    r"://[^/\s:@\[]{0,128}+:(?!\d{1,5}[?#,\"'])(?P<secret>[^/\s]{1,256})@",
    r"(?i)authorization" + _ASSIGNED + r"""\\?["']?(?:bearer|basic|token|apikey|splunk) """
    r"(?P<secret>" + _VALUE + ")",
    r"(?i)\bbearer {1,4}(?P<secret>(?=[\w.~+/-]{0,64}[\d=_]|[\w.~+/-]{20})[\w.~+/=-]{8,}+)",
    r"\bBasic (?P<secret>(?=[A-Za-z0-9+/]{1,64}[A-Z=])(?:[A-Za-z0-9+/=]{4}){3,}+)(?![\w-])",
    r"(?i)\bcookie: {0,4}(?P<secret>[\w.-]{1,64}+=[^\r\n\"']++)",
    "(?i)" + _NAME + _ASSIGNED + r"""(?P<quote>\\?["'])"""
    r"(?P<secret>(?:(?!(?P=quote))(?:\\.|[^\r\n])){1,512}+)(?=(?P=quote))",
    rf"""(?i){_NAME}{_ASSIGNED}\\?["']?(?!{_NEWS}|(?:[{{=]|[|>][+-]?)\s|{{")"""
    rf"(?P<secret>{_VALUE})",
    rf"(?i)(?:(?<!\S)--[a-z-]{{0,24}}{_NAME} |password (?:is|was) (?=[a-z]{{0,32}}[\d!@#$%^*_]))"
    rf"""["']?(?!-|{_NEWS})(?P<secret>{_VALUE})""",
    # In YAML, a value may stand alone on the next line.
    rf"(?im){_NAME}: {{0,4}}(?:[|>][+-]?)?\r?\n {{1,32}}+(?!{_NEWS})(?P<secret>[^\s:]++)\r?$",
    # A container's environment, in YAML or JSON.
    rf"""(?i)\bname{_ASSIGNED}\\?["']?[\w.-]{{0,64}}?{_NAME}\\?["']?,?\s{{0,32}}+\\?["']?value"""
    rf"""{_ASSIGNED}\\?["']?(?P<secret>[^\r\n"'\\ ][^\r\n"'\\]*+)""",
    r"(?i)[?&](?:sig|signature|x-amz-signature|key)=(?P<secret>[\w%+/=-]{16,}+)",
    r"""(?<!\S)(?:-u|--user) ["']?[\w.@-]{1,64}+:(?!\d{1,6}\b)(?P<secret>[^\s"']++)""",
    r"(?:hooks\.slack\.com/[a-z]{1,16}|discord\.com/api/webhooks)/(?P<secret>[\w/-]{16,}+)",
    _START + r"(?:sk-|[sr]k_(?:live|test)_|gh[pousr]_|github_pat_|glpat-|glsa_|xox[abeprs]-|xapp-"
    r"|whsec_|AIza|ya29\.|hvs\.)[\w-]{10,}+",
    _START + r"(?:(?:hf_|npm_|dapi)[A-Za-z0-9]{30,}+|(?:AKIA|ASIA)[A-Z0-9]{16}\b)",
    r"(?:(?<![\w-])|(?<=\\[nrt]))eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*+",
    # Not getty@tty1.service, logo@2x.png, react@18.2.0-rc.next or git@github.com:org/repo.
    r"(?<![\w.+-])(?!git@)[\w.+-]{1,64}+(?:@|%40)(?!v?\d{1,8}\.\d)(?:[\w-]{1,63}+\.){1,8}"
    rf"(?!{_NOT_A_DOMAIN})[A-Za-z]{{2,24}}+(?![A-Za-z0-9]|\.{_NOT_A_DOMAIN})",
)


# No secret that a pattern knows is longer, but for a private key, whose start is enough.
LONGEST_SECRET = 1000


class Masker:
    """A callable that applies the built-in patterns and the user's own."""

    def __init__(self, patterns: Iterable[str] = ()) -> None:
        self._patterns = [re.compile(pattern) for pattern in (*_PATTERNS, *patterns)]

    def __call__(self, text: str) -> str:
        for pattern in self._patterns:
            text = pattern.sub(_hide, text)
        return text

    def within(self, value: Any) -> Any:
        """A copy of JSON data, with every text masked. A value is also judged by its name."""
        if isinstance(value, dict):
            return {name: self._named(str(name), each) for name, each in value.items()}
        if isinstance(value, list | tuple):
            return [self.within(each) for each in value]
        return self(value) if isinstance(value, str) else value

    def pairs(self, labels: Mapping[str, str]) -> list[str]:
        """Each as name=value. Once they are joined, nothing shows where a secret value ends."""
        return [self(f"{name}={self._named(name, value)}") for name, value in labels.items()]

    def _named(self, name: str, value: Any) -> Any:
        if not isinstance(value, str):
            return self.within(value)
        masked = self(value)
        pair = f"{name}: {masked}"
        return masked if self(pair).endswith(masked) else MASK

    def error(self, error: BaseException) -> str:
        """An unforeseen fault, short enough to store and to show."""
        return self(f"{type(error).__name__}: {error}")[:500]


def _hide(match: re.Match[str]) -> str:
    if not match[0]:
        return ""
    if match.groupdict().get("secret") is None:
        return MASK
    start, end = match.span("secret")
    return match.string[match.start() : start] + MASK + match.string[end : match.end()]
