"""The shape of a configuration file. A word is shown only if it is of a harmless form."""

import re

from domain.masking import MASK

_LONGEST = 6000
_SECRET = re.compile(
    r"(?i)pass|pwd|secret|token|key|cred|salt|auth|hook|licen[cs]e|userlist"
    r"|(?<![a-z])(?:pins?|pw|otp|cvv|seed)(?![a-z])|(?<![\w/])(?:users|accounts|logins)(?![\w/-])"
)
_SECTION = re.compile(r"\s*\[[^,=]*\]\s*$")
_NUMBER = re.compile(r"(?<![\w.:/-])\d++(?![\w.:/%])")
_NAME = r"(?:[a-z]{1,20}(?:[A-Z][a-z]{1,20})*|(?:[A-Z][a-z]{1,20})+|[A-Z]{1,20})"
_SETTING = rf"{_NAME}(?:[._-]{_NAME})*"
_KEY = re.compile(rf"[\s\"'-]*{_SETTING}[\"']?(?:\s*:(?=\s|$)|\s*=(?=[^=]))|\s*\[{_SETTING}\]$")
_DIRECTIVE = re.compile(r"\s*[a-z]{2,20}(?:_[a-z]{1,20})*(?=\s+\S)")
_PATH = r"(?:/(?:[a-z]{1,20}(?:[._-][a-z]{1,20})*|v\d|\*{1,2})?)+"
_HOST = r"[a-z0-9.-]{1,253}"
_URL = re.compile(rf"([a-z:+]{{2,20}}://)({_HOST}(?::\d{{1,5}})?)(?=[/?]|$)(.*)", re.S)
_HARMLESS = re.compile(
    r"true|false|on|off|NXDOMAIN|SERVFAIL|REFUSED|[.|>*~=-]{1,2}|\.?:\d{1,5}"
    r"|\d{1,5}(?:\.\d{1,3})?(?:ms|[smh%]|[kKmMgG]i?[bB]?)?|\d{1,3}(?:\.\d{1,3}){3}(?:[:/]\d{1,5})?"
    rf"|{_HOST}\.(?:local|svc|internal|arpa|com|net|org|io)\.?(?::\d{{1,5}})?"
)
_WORD = re.compile(r"[^\s\"',;{}\[\]()]+")
_MASKS = re.compile(rf"{re.escape(MASK)}(?:\s+{re.escape(MASK)})+")


def outline_of(name: str, text: str) -> str | None:
    """Its keys, directives, numbers, addresses and routes. None unless it is such a file."""
    if "\n" not in text.strip() or _SECRET.search(name) or "-----BEGIN" in text:
        return None
    # Elsewhere a line's first word may be that of a passphrase.
    has_directives = name.endswith((".conf", ".cfg")) or name in ("Corefile", "Caddyfile")
    lines, secret_depth, whole = [], None, text[:_LONGEST].splitlines()
    is_secret_section = is_opening = False
    for line in whole[: -1 if len(text) > _LONGEST else None]:
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        depth = len(line) - len(line.lstrip())
        key = _KEY.match(line) or (_DIRECTIVE.match(line) if has_directives else None)
        if _SECTION.match(line):
            is_secret_section = bool(_SECRET.search(line))
        elif is_secret_section:
            continue
        # A secret's list, or its next line, need not be indented.
        goes_on = not key or (is_opening and line.lstrip().startswith("-"))
        if secret_depth is not None and depth + goes_on > secret_depth:
            continue
        is_opening = line.rstrip().endswith(":")
        head, rest = (key[0], line[key.end() :]) if key else ("", line)
        # The line after `name: password` holds its value.
        is_secret = bool(_SECRET.search(line)) or (secret_depth is not None and "value" in head)
        secret_depth = depth if is_secret else None
        # A login may hold any character, so its end cannot be told word by word.
        rest = re.sub(r"://.*@", "://", rest)
        if is_secret:
            urls = (_URL.fullmatch(word) for word in _WORD.findall(rest))
            rest = " ".join(["", *(url[1] + url[2] for url in urls if url), MASK])
        else:
            # A setting has one number. Any others may be somebody's data.
            if not key or len(_NUMBER.findall(rest)) > 1:
                rest = _NUMBER.sub("?", rest)
            rest = _MASKS.sub(MASK, _WORD.sub(lambda word: _shown(word[0]), rest))
        lines.append(head + rest)
    return "\n".join(lines)


def _shown(word: str) -> str:
    if url := _URL.fullmatch(word):
        return url[1] + url[2] + (f"/{MASK}" if url[3].strip("/") else url[3])
    return word if _HARMLESS.fullmatch(word) or re.fullmatch(_PATH, word) else MASK
