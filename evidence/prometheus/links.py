"""Reads a rule's expression from its alert's link. The link's host is never contacted."""

import re
from urllib.parse import parse_qs

from domain.alerts import Alert
from domain.incidents import Subject
from domain.query_templates import STRING


def expression_in(alert: Alert) -> str:
    query = alert.get("url", "").partition("?")[2]
    return parse_qs(query).get("g0.expr", [""])[0].strip()


def linked_expression(subject: Subject) -> str:
    """That of the leading alert, or empty."""
    return expression_in(subject["alerts"][0]) if subject["alerts"] else ""


def metric_names(subject: Subject) -> list[str]:
    """Read without the parser, so that other dialects of PromQL have them too."""
    lists = r"\b(?:by|without|on|ignoring|group_left|group_right)\s*\([^()]*\)"
    text = re.sub(STRING, "", linked_expression(subject)[:8000])
    text = re.sub(rf"\{{[^{{}}]*\}}|\[[^\[\]]*\]|{lists}", " ", text)
    names = re.findall(r"(?<![\w:.])[A-Za-z_][\w:]*+(?!\s*\()", text)
    keywords = ("and", "or", "unless", "bool", "offset", "group_left", "group_right")
    return list(dict.fromkeys(name for name in names if name.lower() not in keywords))
