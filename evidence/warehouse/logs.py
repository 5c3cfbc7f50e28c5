"""Finds fields in plain lines of text: a time, name=value pairs, and words in fixed places."""

import re
from collections import Counter

from evidence.warehouse.job_context import JobContext, Raw
from infra.warehouse import literal

_MOST_FIELDS = 30
# Each is read by DuckDB as well as by Python.
_TIME = (
    r"\d{4}[-/]\d\d[-/]\d\d[T ]\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z| ?[-+]\d\d:?\d\d)?"
    r"|\d\d/[A-Za-z]{3}/\d{4}:\d\d:\d\d:\d\d [-+]\d{4}"
)
_START = r"(?:^|[\s,;|])"
_VALUE = r'=(?:"([^"]*)"|([^\s,;|]*))'
_WORD = r'[^\s\[\]"|,;]+'


def with_fields(job: JobContext, lines: Raw) -> Raw:
    sample = [line or "" for (line,) in job.sample(lines)]
    fields = {"line": "r0"}
    times = [found[0] for line in sample if (found := re.search(_TIME, line))]
    if len(times) > len(sample) / 2:
        fields["time"] = time = f"regexp_extract(r0, {literal(_TIME)})"
        if any(re.search("[.,]", found) for found in times):
            fields["time in seconds"] = rf"regexp_replace({time}, '[.,]\d+', '')"
    names = Counter(name for line in sample for name in re.findall(rf"{_START}(\w+)=", line))
    for name, _ in names.most_common(_MOST_FIELDS):
        pattern = literal(f"{_START}{name}{_VALUE}")
        value = f"regexp_extract(r0, {pattern}, 1) || regexp_extract(r0, {pattern}, 2)"
        fields.setdefault(name, value)
    # Only where every line has as many words does a word's place say what it is.
    widths = {len(re.findall(_WORD, re.sub(_TIME, " ", line, count=1))) for line in sample}
    for at in range(min(*widths, _MOST_FIELDS) if len(widths) == 1 else 0):
        fields[f"word {at + 1}"] = f"words[{at + 1}]"
    words = f"regexp_extract_all(regexp_replace(r0, {literal(_TIME)}, ' '), {literal(_WORD)})"
    return Raw.of([*fields.values()], f"(SELECT r0, {words} AS words FROM {lines.sql})", [*fields])
