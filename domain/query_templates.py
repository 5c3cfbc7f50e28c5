"""Fills PromQL and LogQL templates, so that a label's value can only ever be a value."""

import json
import re
from collections.abc import Collection, Iterable, Mapping

from domain.places import SPELLINGS, level_of, values_here

STRING = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|`[^`]*`"""
_NAME = r"\$([A-Za-z_][A-Za-z0-9_]*)"
_PART = re.compile(rf"(?P<regex>[=!|]~\s*)?(?P<string>{STRING})|{_NAME}")


def quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def literal(text: str) -> str:
    """A pattern for exactly this text. `re.escape` also escapes spaces, which RE2 may refuse."""
    return re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", text)


def check(template: str, fragments: Collection[str] = ()) -> str:
    """Raises ValueError if a label is used where its value could not be escaped."""
    for part in _PART.finditer(template):
        if part["string"] and part["string"].startswith('"'):
            continue
        for name in re.findall(_NAME, part[0]):
            if part["string"] or name not in fragments:
                raise ValueError(f'put ${name} inside double quotes, as in {name}="${name}"')
    return template


def fill(template: str, labels: Mapping[str, str], **fragments: str) -> str | None:
    """None if a label is missing. `fragments` are trusted, and go in as they are."""

    def replace(part: re.Match[str]) -> str:
        if not part["string"]:
            return fragments[part[0][1:]]
        escape = literal if part["regex"] else str
        return re.sub(_NAME, lambda name: quoted(escape(labels[name[1]]))[1:-1], part[0])

    try:
        return _PART.sub(replace, template)
    except KeyError:
        return None


def place_patterns(labels: Mapping[str, str], scope_labels: Iterable[str]) -> dict[str, str]:
    """By label, in each of its spellings: a pattern for the place of these labels.

    Each also fits no value at all, since an external label is on alerts but not on what is stored.
    """
    patterns: dict[str, str] = {}
    for name in scope_labels:
        level = level_of(name)
        if values := values_here(labels, name):
            pattern = f"(?i){'|'.join(map(literal, values))}|"
            spellings = SPELLINGS[level] if level else [name]
            patterns |= {re.sub(r"\W", "_", spelling): pattern for spelling in spellings}
    return patterns
