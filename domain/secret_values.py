"""Finds the values that stand beside secrets' names in text, in any syntax.

Each search goes on from where the last value ended, and no repeat backtracks: time is linear.
"""

import re
from collections.abc import Iterator

from domain.secret_names import HINTS, Secrecy, describes, looks_generated, secrecy_of

Stretch = tuple[int, int]

_HINTED = re.compile(rf"(?:{HINTS})[\w.-]*+")
# Matched against the text before a hint, reversed: a name begins after an escape such as \n or
# %3F, and "API key" is one name.
_HEAD = re.compile(r"(?:(?![nrt]\\|[\da-f]{2}%)[\w.-])*+")
_WORD_BEFORE_KEY = re.compile(r" (?:ipa|terces|ssecca|etavirp|noitpyrcne|esnecil|retsam)\b")

_QUOTE = r"""\\{0,7}+["'`]"""
_BREAK = r"(?:\r?\n|(?:\\r)?\\n)"
_GAP = r"[ \t]{0,32}+"
_LINK = re.compile(
    rf"(?P<paired>(?:{_QUOTE})?,?(?:\s|\\n){{1,64}}+(?:{_QUOTE})?|{_QUOTE},{_QUOTE})"
    rf"[Vv]alue(?:{_QUOTE})?{_GAP}[:=]{_GAP}"
    rf"|(?P<below>:{_GAP}(?:[|>][+-]?)?)(?={_BREAK})"
    r"|(?P<of_user> (?i:for) \S{1,128}+ = )"
    rf"|(?:{_QUOTE})?\]?{_GAP}(?P<assigned>:=|=>|=(?!=)|:(?!:)|%3[Dd]){_GAP}"
    rf"|(?P<listed>{_QUOTE},{_GAP})(?=b?{_QUOTE})"
    r"|(?P<element>(?: [^<>\n]{0,200}+)?>\s{0,64}+(?:<!\[CDATA\[)?)"
    rf"|(?P<called>\()(?={_QUOTE})"
    r"|(?P<spaced> (?:is |was )?)"
)
_STRING = (
    rf"[bfruEN]?(?P<quote>{_QUOTE})"
    r"(?P<inner>(?:(?!(?P=quote))(?:\\.|[^\r\n])|(?P=quote){2}(?=\w))*+)(?P=quote)?"
)
_QUOTED = re.compile(_STRING)
# A separator belongs to the value unless another field or a space follows it.
_BARE = re.compile(
    r"""(?:\[masked \w{6}\]|[^\s"'\\,;&]|[,;&](?![\s"'\\]|$|[\w.\[\] -]{1,64}+[=:]))++"""
)
_TO_LINE_END = re.compile(r"""[^\r\n"'\\]++""")
_PARAMETERS = re.compile(r"""(?:[\w-]++=(?:\\?"[^"\r\n]*+"|[^\s,"'\\]*+)(?:, ?)?){2,}+""")
_ELEMENT = re.compile(r"(?:(?!\]\]>)[^<\r\n])++(?=\]\]>|\s{0,64}+</)")
_SCHEME = re.compile(
    r"(?i:bearer|basic|token|apikey|splunk|digest|negotiate|ntlm|oauth|ssws|bot|key|geniekey"
    r"|aws4-hmac-sha256) (?=\S)"
)
_LINE_BELOW = re.compile(
    rf"""{_BREAK}(?: {{0,32}}+- | {{1,32}}+)(?P<value>"[^"\n]++"|'[^'\n]++'|[^\s:"\\]++)"""
    rf'(?={_BREAK}|"|$)'
)
# A structure goes on over a line break only while its lines are indented.
_IN_STRUCTURE = re.compile(
    rf"(?P<end>{_BREAK}(?![ \t\]}})]))|\\[nrt]|(?P<open>(?!\[masked)[\[{{(])|(?P<close>[\]}})])"
    rf"""|(?:{_STRING}|(?P<word>\[masked[ \w]{{0,7}}\]|[^\s"'`\\,:=\[\]{{}}()]++))"""
    r"(?P<key> ?(?::|=(?![=\s\]}),])))?"
)
# After such a name these are news about the secret, not the secret: "token: expired".
_NEWS = re.compile(
    r"(?i)(?:true|false|null|nil|none|yes|no|not|is|was|has|the|an?|in|to|and|or|empty|missing"
    r"|expired|invalid|required|unset|incorrect|wrong|denied|revoked|rotated|unknown|failed|error"
    r"|cannot|unable|permission|connection|context|signature|unexpected|timeout|ok|undefined)[.!:]?"
    r"|\[masked(?: \w{6})?\]|\W?"
)
_PROSE = re.compile(r"[A-Za-z][a-z]{1,11}:? [a-z\d\"](?![\w.-]{0,64}+=)")
_PORT_OR_TAG = re.compile(r":(?:\d{2,5}|v?\d{1,4}\.\d{1,4})\b")
_COOKIE = re.compile(r"[\w.-]{1,64}+=")


def is_secret_value(value: str, secrecy: Secrecy) -> bool:
    if secrecy == "possible":
        return looks_generated(value)
    is_count = secrecy != "password" and len(value) < 4 and value.isdecimal()
    return not (is_count or _NEWS.fullmatch(value))


def named_secrets(text: str, lowered: str) -> Iterator[Stretch]:
    """Where each starts and ends, in order. `lowered` is the text in lower case, as long as it."""
    at = 0
    while hint := _HINTED.search(lowered, at):
        before = lowered[max(0, hint.start() - 64) : hint.start()][::-1]
        head = _HEAD.match(before)
        if hint[0] == "key":
            head = _WORD_BEFORE_KEY.match(before) or head
        start, at = hint.start() - (head.end() if head else 0), hint.end()
        if (secrecy := secrecy_of(text[max(start, at - 128) : at])) and (
            link := _LINK.match(text, at)
        ):
            found, end = _after_name(text, start, link, secrecy)
            at = max(at, end)
            yield from found


def _after_name(
    text: str, start: int, link: re.Match[str], secrecy: Secrecy
) -> tuple[list[Stretch], int]:
    """The secrets that the name at `start` gives away, and where to search on."""
    name, at, kind = text[start : link.start()].lower(), link.end(), link.lastgroup
    before = text[max(0, start - 2) : start]
    nothing: tuple[list[Stretch], int] = [], link.start()
    is_flag = name.startswith("-")
    if kind == "below":
        return _lines_below(text, at, secrecy)
    if kind == "element":
        is_opening = before.endswith(("<", ":"))
        return _matched(_ELEMENT.match(text, at), secrecy) if is_opening else nothing
    if kind in ("spaced", "listed") and is_flag:
        if text[at : at + 2].lstrip("\"'").startswith("-"):
            return nothing
    elif kind == "listed":
        secrecy = secrecy if "(" in before else "possible"
    elif kind in ("spaced", "called", "of_user"):
        # Kubernetes writes `secret "db-login" not found`.
        if name.endswith(("secret", "secrets")) or secrecy == "possible":
            return nothing
        if secrecy != "password" or not _QUOTED.match(text, at):
            secrecy = "possible"
    elif kind == "assigned":
        if name == "pwd" and text.startswith("/", at):
            return nothing
        if secrecy != "password" and _PORT_OR_TAG.match(text, link.start()):
            return nothing
        is_sentence = link[0].endswith(": ") and secrecy != "password" and _PROSE.match(text, at)
        if before.endswith("/") or (is_sentence and not _SCHEME.match(text, at)):
            secrecy = "possible"
    if "cookie" in name and kind == "assigned" and _COOKIE.match(text, at):
        return _matched(_TO_LINE_END.match(text, at), "secret")
    if text.startswith(("[", "{", "("), at) and not text.startswith("[masked", at):
        return nothing if kind == "spaced" else _structure(text, at, secrecy)
    return _scalar(text, at, secrecy, to_line_end=kind == "paired")


def _scalar(
    text: str, at: int, secrecy: Secrecy, *, to_line_end: bool
) -> tuple[list[Stretch], int]:
    if quoted := _QUOTED.match(text, at):
        start, end = quoted.span("inner")
        if scheme := _SCHEME.match(text, start, end):
            start = scheme.end()
    else:
        scheme = _SCHEME.match(text, at)
        at = scheme.end() if scheme else at
        whole = _PARAMETERS.match(text, at) if scheme else None
        if not (bare := whole or (_TO_LINE_END if to_line_end else _BARE).match(text, at)):
            return [], at
        # A closing bracket is the surroundings', but for that of an earlier mask.
        value = bare[0].rstrip(")]}")
        start, end = at, at + len(value) + ("[masked" in value[-14:] and value != bare[0])
    if is_secret_value(text[start:end], secrecy):
        return [(start, end)], end
    # What is no secret by this name may hold another's. Only a short one is searched again.
    return [], max(at, end - 256)


def _matched(value: re.Match[str] | None, secrecy: Secrecy) -> tuple[list[Stretch], int]:
    if value is None:
        return [], 0
    return [value.span()] if is_secret_value(value[0], secrecy) else [], value.end()


def _lines_below(text: str, at: int, secrecy: Secrecy) -> tuple[list[Stretch], int]:
    """YAML's list, block or value on a line of its own."""
    found = []
    while line := _LINE_BELOW.match(text, at):
        at = line.end()
        if is_secret_value(line["value"], secrecy):
            found.append(line.span("value"))
    return found, at


def _structure(text: str, at: int, secrecy: Secrecy) -> tuple[list[Stretch], int]:
    """Every value of a list or a map, up to its closing bracket."""
    found: list[Stretch] = []
    depth, key = 0, ""
    for token in _IN_STRUCTURE.finditer(text, at):
        depth += bool(token["open"]) - bool(token["close"])
        if token["end"] or not depth:
            return found, token.start()
        part = "word" if token["word"] else "inner"
        if (value := token[part]) is None:
            continue
        if token["key"]:
            key = value[-128:]
            continue
        own = secrecy_of(key) or (None if describes(key) else secrecy)
        if own and is_secret_value(value, own):
            found.append(token.span(part))
    return found, len(text)
