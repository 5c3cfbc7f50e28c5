"""From a sender's bytes to JSON, taking what templates and old scripts really send."""

import json
import re
from typing import Any
from urllib.parse import parse_qsl

import orjson

from api.bodies import check_nesting, too_deep
from api.problems import Problem
from api.senders.values import unwrapped
from domain.text import decoded

_FORM = re.compile(r"[\w.%\[\]-]+=[^\s]*")
_MOST_FORM_FIELDS = 1000
_STRING_OR_LAST_COMMA = re.compile(r'("(?:[^"\\]++|\\.)*+"?)|(?<![\[{,]),(?=\s*[\]}])', re.DOTALL)


def parse(body: bytes, max_nesting: int) -> Any:
    """The document, or a `Problem` that says why there is none."""
    try:
        document = orjson.loads(body)
    except orjson.JSONDecodeError:
        try:
            document = _loosely(decoded(body).strip())
        except RecursionError:
            raise too_deep(max_nesting) from None
    # JSON that was encoded twice.
    document = unwrapped(document)
    check_nesting(document, body, max_nesting)
    return document


def _loosely(text: str) -> Any:
    if not text:
        raise Problem(400, "the body is empty; send the alert as JSON")
    try:
        if _FORM.fullmatch(text):
            fields = dict(parse_qsl(text, max_num_fields=_MOST_FORM_FIELDS))
            return fields["payload"] if fields.keys() == {"payload"} else fields
        # A template's loop leaves a comma after the last item.
        text = _STRING_OR_LAST_COMMA.sub(lambda found: found[1] or " ", text)
        # Unlike orjson, this takes NaN, lone surrogates, and line breaks inside strings.
        return json.loads(text, strict=False)
    except ValueError as error:
        raise Problem(400, f"the body is not valid JSON: {error}") from None
