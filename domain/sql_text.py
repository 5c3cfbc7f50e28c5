"""A statement's shape, without the data in it."""

import re

# A server cuts a long statement anywhere, so each of these may also end with the text.
_COMMENT = r"(?P<comment>--[^\n]*|/\*.*?(?:\*/|\Z){more})"
_NUMBER = r"(?<![\w$])\d[\w.]*"


def _string(quote: str, *, escapes: bool) -> str:
    plain = rf"[^{quote}\\]|\\.?" if escapes else f"[^{quote}]"
    return rf"{quote}(?:{plain}|{quote}{quote})*+(?:{quote}|\Z)"


_POSTGRES = (
    _COMMENT.format(more=""),
    r'(?P<name>"[^"]*")',
    r"\b[Ee]" + _string("'", escapes=True),
    _string("'", escapes=False),
    r"(?<![\w$])(?P<tag>\$(?:[^\W\d]\w*)?\$).*?(?:(?P=tag)|\Z)",
    _NUMBER,
)
_MYSQL = (
    _COMMENT.format(more=r"|#[^\n]*"),
    r"(?P<name>`[^`]*`)",
    _string("'", escapes=True),
    _string('"', escapes=True),
    _NUMBER,
)


def without_values(statement: str, *, is_mysql: bool = False) -> str:
    """With `?` for each string and number, and without comments."""
    return re.sub(
        "|".join(_MYSQL if is_mysql else _POSTGRES),
        lambda found: found["name"] or (" " if found["comment"] else "?"),
        statement,
        flags=re.DOTALL,
    )
