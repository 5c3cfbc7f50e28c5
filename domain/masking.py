"""Hides credentials and e-mail addresses in text and data that are shown, stored or sent on.

Anyone who can cause an alert chooses this text, so every pattern must run in linear time: a
repeat is either bounded, or possessive and started only at the beginning of a word.
"""

import html
import re
from collections.abc import Iterable, Mapping
from typing import Any
from urllib.parse import unquote_plus

from domain.secret_names import Secrecy, describes, secrecy_of
from domain.secret_values import is_secret_value, named_secrets

MASK = "[masked]"

# The start of a word, also after a line break that is spelt out, as in JSON.
_START = r"(?:(?<![A-Za-z0-9-])|(?<=\\[nrt]))"
_NOT_A_DOMAIN = r"(?:service|socket|timer|slice|scope|mount|target|png|jpe?g|svg|webp|gif)\b"
_COLOUR = re.compile(r"(?:\x1b|\\{1,4}(?:u001[bB]|x1[bB]|033|e)|#033)\[[\d;]{0,32}+m")
# JSON writers of Go, Java, .NET and PHP escape the very signs that join a name to its value.
_ESCAPED_SIGN = re.compile(r"(?<!\\)(\\{1,8}+)(?:u00(2[267bBfF]|3[c-eC-E]|40)|/)")
_ENTITY = re.compile(r"&(?:quot|apos|[lg]t|#\w{2,4});")
_PERCENT = re.compile(r"%[23][\dA-Fa-f]")
# The rest of a command up to one of its flags, as a line or as a list.
_UP_TO_FLAG = r"""\b[^\r\n|;]{0,200}?[ "']"""
_ARGUMENT = r"""(?:\\?["'])?(?P<secret>(?<=')[^'\s,][^'\n]{0,128}+(?=')|[^\s"'\\,-][^\s"'\\]*+)"""
_NEXT_ARGUMENT = r"""(?: |\\?["'], ?)""" + _ARGUMENT

# Secrets that their form gives away. Each pattern is tried only on text that holds one of its
# words, in any case. Where it has a group named `secret`, only that group is hidden.
_FORMS = (
    (
        "-----begin",
        r"-----BEGIN [A-Z ]{0,40}PRIVATE KEY[A-Z ]{0,10}-----"
        r"[\s\S]*?(?:-----END [A-Z ]{1,60}-----|\Z)",
    ),
    (
        "@",
        r"(?:(?<!http)(?<!https)|(?!://[^/\s:@]{0,128}+:\d{1,5}/))"
        r"://[^/\s:@\[]{0,128}+:(?!\d{1,5}[?#,\"'])"
        r"""(?P<secret>[^\s"',?]{1,256}|[^/\s]{1,256}|[^\s"'@]{1,256}+)@(?!sha256:)""",
    ),
    # A connection string with no scheme, such as Go's.
    (
        "@",
        r"""(?<![\w.-])[\w.-]{1,64}+:(?!//)(?P<secret>[^\s"']{1,128}?)"""
        r"@(?=(?:tcp[46]?|unix|cloudsql)?\(|/\w|(?!sha256:)[\w.-]{1,128}+:\d{2,5}\b)",
    ),
    ("@", r"""(?<![\w./-])\w{1,64}+:(?P<secret>[^\s"'/@]{1,128}+)@(?!v?\d)[\w.-]{1,128}+/\w"""),
    ("jdbc:oracle", r"jdbc:oracle:\w{1,8}:\w{1,64}/(?P<secret>[^\s@]{1,128}+)@"),
    (
        "bearer",
        r"(?i)\bbearer {1,4}(?P<secret>(?=[\w.~+/-]{0,64}[\d=_]|[\w.~+/-]{20})[\w.~+/=-]{8,}+)",
    ),
    (
        "basic",
        r"\bBasic (?P<secret>(?=[A-Za-z0-9+/]{1,64}[A-Z=])(?:[A-Za-z0-9+/=]{4}){3,}+)(?![\w-])",
    ),
    (
        "identified",
        r"(?i)\bidentified (?:with \w{1,64} )?(?:by|as) (?P<quote>\\?[\"'])"
        r"(?P<secret>(?:(?!(?P=quote)).){1,256}+)",
    ),
    ("identified", r"(?i)\buser \S{1,128}+ identified by (?![\"'\\])(?P<secret>[^\s;\"\\]++)"),
    ("sig key=", r"(?i)[?&](?:sig|signature|x-amz-signature|key)=(?P<secret>[\w%+/=-]{16,}+)"),
    ("-u", r"""(?<!\S)(?:-u|--user) ["']?[\w.@-]{1,64}+:(?!\d{1,6}\b)(?P<secret>[^\s"']++)"""),
    ("curl", rf"""curl{_UP_TO_FLAG}-u[\w.@-]{{1,64}}+:(?P<secret>[^\s"']++)"""),
    ("-p", rf"(?:mysql|mariadb)[a-z]{{0,8}}{_UP_TO_FLAG}-p(?!\d{{1,5}}:|[\"'],){_ARGUMENT}"),
    (
        "-p",
        r"(?:sshpass|(?:docker|podman|az|oc|registry) login|mongo(?:sh|dump|restore)|cqlsh)"
        rf"{_UP_TO_FLAG}-p{_NEXT_ARGUMENT}",
    ),
    ("-cli", rf"(?:redis|valkey)-cli{_UP_TO_FLAG}-a{_NEXT_ARGUMENT}"),
    ("sqlcmd", rf"sqlcmd{_UP_TO_FLAG}-P{_NEXT_ARGUMENT}"),
    (
        "hook telegram",
        r"(?:hooks\.slack\.com/[a-z]{1,16}/|discord\.com/api/webhooks/|api\.telegram\.org/bot"
        r"|\.office\.com/webhookb2/)(?P<secret>[\w/:@-]{16,}+)",
    ),
    (
        "sk- k_live k_test ghp_ gho_ ghu_ ghs_ ghr_ _pat_ glpat- glrt- glsa_ glc_ xox xapp- whsec_"
        " aiza ya29. hvs. gocspx- shpat_ dop_v1_ sntrys_ pypi-age age-secret",
        _START + r"(?:sk-|[sr]k_(?:live|test)_|gh[pousr]_|(?:github|dckr)_pat_|gl(?:pat|rt)-|glsa_"
        r"|glc_|xox[abeprs]-|xapp-|whsec_|AIza|ya29\.|hvs\.|GOCSPX-|shpat_|dop_v1_|sntrys_"
        r"|pypi-AgE|AGE-SECRET-KEY-)[\w-]{10,}+",
    ),
    (
        "hf_ npm_ gsk_ dapi akia asia sg.",
        _START + r"(?:(?:hf_|npm_|gsk_|dapi)[A-Za-z0-9]{30,}+|(?:AKIA|ASIA)[A-Z0-9]{16}\b"
        r"|SG\.[\w-]{22}\.[\w-]{43})",
    ),
    ("eyj", r"(?:(?<![\w-])|(?<=\\[nrt]))eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*+"),
)
_COMPILED = [(words.split(), re.compile(pattern)) for words, pattern in _FORMS]
# Not getty@tty1.service, logo@2x.png, react@18.2.0-rc.next or git@github.com:org/repo.
_ADDRESS = re.compile(
    r"(?<![\w.+-])(?!git@)[\w.+-]{1,64}+(?:@|%40)(?!v?\d{1,8}\.\d)(?:[\w-]{1,63}+\.){1,8}"
    rf"(?!{_NOT_A_DOMAIN})[A-Za-z]{{2,24}}+(?![A-Za-z0-9]|\.{_NOT_A_DOMAIN})"
)

# The start of a longer secret is enough to recognise it.
LONGEST_SECRET = 1000


def is_secret_name(name: str) -> bool:
    """Whether a column, label or variable of that name holds secrets, whatever they look like."""
    return secrecy_of(name) in ("password", "secret")


def holds_credential(text: str) -> bool:
    """By its form alone, for text such as a query, where `secret="db-tls"` is a mere name."""
    return any(pattern.search(text) for _, pattern in _COMPILED)


class Masker:
    """A callable that hides what a form or a name gives away, and the user's own patterns."""

    def __init__(self, patterns: Iterable[str] = (), *, addresses: bool = True) -> None:
        self._own = [re.compile(pattern) for pattern in patterns]
        self._hides_addresses = addresses

    def __call__(self, text: str) -> str:
        """Text that held a secret also loses its colours and its needless escapes."""
        plain = html.unescape(text) if "&" in text and _ENTITY.search(text) else text
        masked = self._masked(plain)
        # Only now, since a sign that is decoded inside a secret would end it early.
        if "%" in masked and _PERCENT.search(masked):
            decoded = unquote_plus(masked)
            masked = masked if (again := self._masked(decoded)) == decoded else again
        return text if masked == plain else masked

    def _masked(self, text: str) -> str:
        plain = _COLOUR.sub("", text) if "[" in text else text
        plain = masked = _ESCAPED_SIGN.sub(_unescaped, plain) if "\\" in plain else plain
        lowered = _lowered(plain)
        for words, pattern in _COMPILED:
            for word in words:
                if word in lowered:
                    masked = pattern.sub(_hide, masked)
                    break
        pieces, at = [], 0
        for start, end in named_secrets(masked, lowered if masked is plain else _lowered(masked)):
            pieces.append(masked[at:start])
            at = end
        masked = MASK.join([*pieces, masked[at:]])
        if self._hides_addresses and ("@" in masked or "%40" in masked):
            masked = _ADDRESS.sub(MASK, masked)
        for pattern in self._own:
            masked = pattern.sub(_hide, masked)
        return text if masked == plain else masked

    def within(self, value: Any, secrecy: Secrecy | None = None) -> Any:
        """A copy of JSON data, with every text masked. A value is also judged by its names."""
        if isinstance(value, dict):
            return {
                name: self.within(each, _of_field(str(name), value, secrecy))
                for name, each in value.items()
            }
        if isinstance(value, list | tuple):
            return [
                self.within(each, secrecy or _of_flag(before))
                for before, each in zip([None, *value], value, strict=False)
            ]
        if secrecy == "password" and type(value) is int:
            return MASK
        if not isinstance(value, str):
            return value
        return MASK if secrecy and is_secret_value(value, secrecy) else self(value)

    def pairs(self, labels: Mapping[str, str]) -> list[str]:
        """Each as name=value. Once they are joined, nothing shows where a secret value ends."""
        return [self(f"{name}={value}") for name, value in self.within(dict(labels)).items()]

    def error(self, error: BaseException) -> str:
        """An unforeseen fault, short enough to store and to show."""
        return self(f"{type(error).__name__}: {error}")[:500]


def _unescaped(match: re.Match[str]) -> str:
    sign = chr(int(match[2], 16)) if match[2] else "/"
    return "\\" * (2 * len(match[1]) - 1) + sign if sign == '"' else sign


def _lowered(text: str) -> str:
    # The one letter that is longer in lower case.
    return text.replace("\N{LATIN CAPITAL LETTER I WITH DOT ABOVE}", "I").lower()


def _of_field(name: str, fields: Mapping[str, Any], outer: Secrecy | None) -> Secrecy | None:
    if name == "value" and isinstance(called := fields.get("name") or fields.get("key"), str):
        name = called
    return secrecy_of(name[-128:]) or (outer if outer and not describes(name) else None)


def _of_flag(word: object) -> Secrecy | None:
    is_flag = isinstance(word, str) and word.startswith("-") and not {" ", "="} & set(word)
    return secrecy_of(str(word)[-128:]) if is_flag else None


def _hide(match: re.Match[str]) -> str:
    if not match[0]:
        return ""
    if match.groupdict().get("secret") is None:
        return MASK
    start, end = match.span("secret")
    return match.string[match.start() : start] + MASK + match.string[end : match.end()]
