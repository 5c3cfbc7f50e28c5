"""How numbers, times and truth values are spelled, and the SQL that reads each spelling."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Literal

Kind = Literal["number", "time", "flag", "text"]

# "NA" is missing from a column of numbers, but in a column of text it is Namibia.
_NO_TEXT = ("", "NULL", "null", "\\N", "N/A", "n/a")
_NO_VALUE = ("", "null", "\\n", "n/a", "#n/a", "na", "nan", "nat", "none", "nil", "-")
_TRUE, _FALSE = ("true", "t", "yes", "y", "on"), ("false", "f", "no", "n", "off")

_DAYS = ("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d-%b-%y", "%d-%b-%Y", "%Y-%m-%d")
_CLOCKS = ("", " %H:%M:%S", " %H:%M", " %H:%M:%S.%f", " %I:%M:%S %p", " %I:%M %p")
_TIME_FORMATS = [day + clock for day in _DAYS for clock in _CLOCKS] + ["%Y%m%dT%H%M%S"]
_ZONED_FORMATS = ["%a %d %b %Y %H:%M:%S %z", "%a %d %b %Y %H:%M:%S %Z", "%d/%b/%Y:%H:%M:%S %z"]

# A typed list or struct writes 1.0 for 1, and null for an absent field. Strings are passed over.
_STRING = r'"(?:[^"\\]|\\.)*"'


def _among(words: Iterable[str]) -> str:
    return "(" + ", ".join(f"'{word}'" for word in words) + ")"


# COALESCE and CASE evaluate a branch only for the rows that reach it, so odd spellings cost
# nothing until they occur.
MACROS = rf"""
CREATE MACRO is_blank(x) AS x IS NULL OR lower(trim(x)) IN {_among(_NO_VALUE)};
CREATE MACRO tidy_text(x) AS nfc_normalize(trim(replace(x, chr(13) || chr(10), chr(10)),
    ' ' || chr(9) || chr(10) || chr(13) || chr(160)));
CREATE MACRO some_text(x) AS CASE WHEN x NOT IN {_among(_NO_TEXT)} THEN x END;
CREATE MACRO as_text(x) AS CASE WHEN x >= '!' AND strlen(x) = length(x) AND NOT suffix(x, ' ')
    AND NOT suffix(x, chr(9)) AND NOT suffix(x, chr(10)) AND NOT contains(x, chr(13))
    THEN some_text(x) ELSE some_text(tidy_text(x)) END;
CREATE MACRO bare_number(x) AS regexp_replace(regexp_replace(
    replace(regexp_replace(x, '[\s\p{{Zs}}\p{{Sc}}''’%]', '', 'g'), '−', '-'),
    '^\((.*)\)$', '-\1'), '^(.*)-$', '-\1');
CREATE MACRO point_number(x) AS coalesce(try_cast(x AS DOUBLE), try_cast(replace(
    regexp_extract(bare_number(x), '^[-+]?(\d+|\d{{1,3}}(,\d\d\d?)*,\d{{3}})(\.\d*)?$'), ',', '')
    AS DOUBLE));
CREATE MACRO comma_number(x) AS point_number(translate(x, ',.', '.,'));
CREATE MACRO as_flag(x) AS CASE WHEN lower(trim(x)) IN {_among(_TRUE)} THEN 1
    WHEN lower(trim(x)) IN {_among(_FALSE)} THEN 0 ELSE point_number(x) END;
CREATE MACRO counted_time(n) AS CASE
    WHEN n BETWEEN 20000 AND 80000
        THEN TIMESTAMP '1899-12-30' + to_seconds(round(n * 86400)::BIGINT)
    WHEN n BETWEEN 19000101 AND 21001231 THEN try_strptime(n::BIGINT::VARCHAR, '%Y%m%d')
    WHEN n BETWEEN 1e8 AND 9e18 THEN make_timestamptz((n * CASE WHEN n < 1e11 THEN 1e6
        WHEN n < 1e14 THEN 1e3 WHEN n < 1e17 THEN 1 ELSE 1e-3 END)::BIGINT)::TIMESTAMP END;
CREATE MACRO iso_time(x) AS CASE
    WHEN NOT regexp_matches(x, '^\d{{4}}[-/]') OR regexp_matches(x, '(?i)[ap]m$') THEN NULL
    WHEN regexp_matches(x, ':\d\d(\.\d+)?\s*[-+A-Za-z]') THEN
        try_cast(regexp_replace(x, '\s+([-+][\d:]+)$', '\1') AS TIMESTAMPTZ)::TIMESTAMP
    ELSE try_cast(x AS TIMESTAMP) END;
CREATE MACRO plain_time(x) AS CASE WHEN strlen(x) IN (19, 10)
    OR (current_setting('TimeZone') = 'UTC' AND (suffix(x, 'Z') OR suffix(x, '+00:00')))
    THEN try_cast(x AS TIMESTAMP) END;
CREATE MACRO any_time(x) AS coalesce(
    iso_time(x),
    iso_time(regexp_replace(regexp_replace(trim(x), '^(\d{{4}})\.(\d+)\.', '\1-\2-'),
        '(:\d\d),(\d)', '\1.\2')),
    counted_time(try_cast(replace(x, ',', '.') AS DOUBLE)),
    try_strptime(replace(trim(x), ',', ''), {_TIME_FORMATS}),
    try_strptime(replace(trim(x), ',', ''), {_ZONED_FORMATS})::TIMESTAMP);
CREATE MACRO year_first(x, layout) AS regexp_replace(
    regexp_replace(trim(x), '^(\d\d?[./-]\d\d?[./-])(\d\d)(\s|$)', '\120\2\3'),
    '^(\d\d?)[./-](\d\d?)[./-](\d{{4}})', layout);
CREATE MACRO one_century(t) AS t + to_years((1969 + (year(t) + 31) % 100 - year(t))::INT);
CREATE MACRO plain_json(x) AS regexp_replace(json_normalize(x)::VARCHAR,
    ',{_STRING}:null|{_STRING}:null,?|({_STRING})|(\d)\.0\b', '\1\2', 'g');
CREATE MACRO iso_part(x, unit) AS coalesce(try_cast(regexp_extract(x, unit, 1) AS DOUBLE), 0);
CREATE MACRO as_seconds(x) AS CASE WHEN regexp_matches(x, '^P([\d.]+[WD])*(T.*)?$')
    THEN iso_part(x, '([\d.]+)W') * 604800 + iso_part(x, '([\d.]+)D') * 86400
        + iso_part(x, '([\d.]+)H') * 3600 + iso_part(x, '([\d.]+)M') * 60
        + iso_part(x, '([\d.]+)S')
    ELSE coalesce(try_cast(x AS DOUBLE), epoch(try_cast(replace(x, ',', '') AS INTERVAL))) END;
"""

_NUMBER = re.compile(r"[-+−(]?[$€£¥]?\s?-?(\d[\d.,'’\s]*|[.,]\d+)([eE][-+]?\d+)?\s?[$€£¥%]?[-)]?")
_ISO = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d.*)?")
_YEAR_LAST = re.compile(r"(\d\d?)([./-])(\d\d?)\2(\d{4}|\d\d)(,?[T ]+\d\d?:\d\d.*)?")
_MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[A-Za-z]*"
_CLOCK = r"(,?[T :]\d\d?:\d\d[\d:.,]*\s?([-+][\d:]+|[A-Za-z/_]+)?)?"
_TIME = re.compile(
    rf"(\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[./-]\d\d?[./-]\d{{4}}|\d\d?/\d\d?/\d\d|\d\d\.\d\d\.\d\d"
    rf"|(\w{{3}}, )?\d\d?[ /-]{_MONTH}[ /-]\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}}){_CLOCK}"
    r"|\d{8}T\d{6}"
)
SHORT_YEAR = re.compile(rf"\d\d?[./-](\d\d?|{_MONTH})[./-]\d\d(,?[T ]+\d\d?:\d\d.*)?")
INTERVAL = re.compile(
    r"P(?=.*\d)([\d.]+[WD])*(T([\d.]+[HMS])+)?"
    r"|(-?[\d.]+ ?(week|day|hour|minute|min|second|sec)s?,? ?)+(\d+:\d\d(:[\d.]+)?)?"
)
_ZONED = re.compile(r":\d\d(\.\d+)?\s*([-+]\d|Z|UTC|GMT)")
_TIME_NAME = re.compile(r"(?i)date|time|day|epoch|created|updated|(^|_)(ts|dt|ds|at|on|when)($|_)")
_EXACT_TYPES = re.compile(r"U?(TINY|SMALL|BIG|HUGE)?INT(EGER)?|DOUBLE|DECIMAL.*")


@dataclass(frozen=True)
class Spelling:
    """How one side writes one column."""

    kind: Kind
    style: str = ""
    # The DuckDB type that the column arrives in.
    type: str = "VARCHAR"
    # What brings a number into the other side's unit.
    factor: float = 1
    # The file gives two digits of the year, so the century is not compared.
    any_century: bool = False

    @property
    def native(self) -> bool:
        """Whether it arrives typed, so that no value can be unreadable."""
        if self.kind == "time":
            return self.type.startswith(("DATE", "TIMESTAMP"))
        return self.kind == "number" and bool(_EXACT_TYPES.fullmatch(self.type))

    def sql(self, column: str) -> str:
        text = f"{column}::VARCHAR"
        if self.kind == "time":
            moment = f"{column}::TIMESTAMP" if self.native else self._time(text)
            return f"one_century({moment})" if self.any_century else moment
        if self.kind == "number":
            mark = "comma" if self.style == "," else "point"
            value = f"{column}::DOUBLE" if self.native else f"{mark}_number({text})"
            return value if self.factor == 1 else f"round({value} * {self.factor!r}, 9)"
        if self.kind == "flag":
            return f"as_flag({text})"
        return {
            "uuid": f"lower(as_text({text}))",
            "json": f"coalesce(try(plain_json({text})), as_text({text}))",
            "interval": f"coalesce(round(as_seconds({text}), 6) || ' s', as_text({text}))",
            "clock": f"coalesce(try_cast({text} AS TIME)::VARCHAR, as_text({text}))",
        }.get(self.style, f"as_text({text})")

    def _time(self, text: str) -> str:
        if self.style in ("dmy", "mdy"):
            layout = r"'\3-\2-\1'" if self.style == "dmy" else r"'\3-\1-\2'"
            return f"any_time(year_first({text}, {layout}))"
        if self.style in ("iso", "zoned"):
            return f"coalesce(plain_time({text}), any_time({text}))"
        return f"any_time({text})"


def filled(values: Iterable[str | None]) -> list[str]:
    stripped = (value.strip() for value in values if value)
    return [value for value in stripped if value.lower() not in _NO_VALUE]


def mostly(pattern: re.Pattern[str] | str, values: Sequence[str], share: float = 0.6) -> bool:
    fits = re.compile(pattern).fullmatch
    return bool(values) and sum(1 for value in values if fits(value)) >= share * len(values)


def kind_of(name: str, values: Sequence[str]) -> Kind | None:
    """What a column's filled values look like; None if there are none."""
    if not values:
        return None
    if mostly(_TIME, values):
        return "time"
    if _TIME_NAME.search(name) and mostly(
        r"(19|20)\d\d[01]\d[0-3]\d|1\d{9}(\d{3})*(\.\d+)?", values
    ):
        return "time"
    if mostly(_NUMBER, values):
        return "number"
    return "flag" if {value.lower() for value in values} <= {*_TRUE, *_FALSE, "0", "1"} else "text"


def guessed_spelling(name: str, values: Sequence[str], day: date) -> Spelling:
    """By one side's values alone."""
    kind = kind_of(name, values) or "text"
    if kind == "number":
        return Spelling(kind, decimal_mark(values) or ".")
    return Spelling(kind, time_style(values, day) if kind == "time" else text_style(values))


def decimal_mark(values: Sequence[str]) -> str | None:
    """The mark that the values prove, if they prove one. 1,234 proves neither."""
    votes = {}
    for mark, other in (".,", ",."):
        m, o = re.escape(mark), re.escape(other)
        proof = rf"{m}(\d\d?|\d{{4,}})([^\d.,]|$)|{o}\d{{3}}[.,]\d|(\d{{4}}|(^|\D)0){m}\d+$"
        votes[mark] = sum(1 for value in values if re.search(proof, value))
    return max(votes, key=votes.__getitem__) if any(votes.values()) else None


def time_style(values: Sequence[str], day: date) -> str:
    """One of iso, zoned, dmy, mdy, ambiguous, counted (a number) and other."""
    if mostly(_ISO, values):
        return "zoned" if any(map(_ZONED.search, values)) else "iso"
    found = [match for match in map(_YEAR_LAST.fullmatch, values) if match]
    if not found:
        return "counted" if mostly(_NUMBER, values) else "other"
    pairs = {(int(match[1]), int(match[3])) for match in found}
    if any(first > 12 for first, _ in pairs) or found[0][2] == ".":
        return "dmy"
    if any(second > 12 for _, second in pairs):
        return "mdy"
    if all(first == second for first, second in pairs):
        return "dmy"
    # A day's file holds that day.
    day_first, month_first = (day.day, day.month) in pairs, (day.month, day.day) in pairs
    return "ambiguous" if day_first == month_first else "dmy" if day_first else "mdy"


def text_style(values: Sequence[str]) -> str:
    if mostly(r"(?i)[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}", values):
        return "uuid"
    if mostly(r"(?s)\{.*\}|\[.*\]", values):
        return "json"
    return "clock" if mostly(r"\d\d?:\d\d(:\d\d(\.\d+)?)?", values) else ""


def folded(name: str) -> str:
    """A column's name without case, spaces or punctuation."""
    return re.sub(r"[\W_]+", "", name.casefold()) or name.strip()


def words_of(name: str) -> str:
    """A column's name as words in lower case, with a space between each two."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).lower()
