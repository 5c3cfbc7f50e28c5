"""Text from files that people saved, and from bodies that old scripts send."""

import csv
import io
import json
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from itertools import islice

DELIMITERS = ",;\t|"


def decoded(raw: bytes) -> str:
    """UTF-8, UTF-16, UTF-32 or Windows-1252. A bad byte in Unicode spoils only itself."""
    return raw.decode(encoding_of(raw), "replace")


def encoding_of(raw: bytes) -> str:
    encoding = json.detect_encoding(raw)
    text = raw.decode(encoding, "replace")
    bad = text.count("\ufffd") - raw.count("\ufffd".encode())
    # In Windows text most of what is not ASCII is also not UTF-8.
    windows = 2 * bad > len(text) - len(text.encode("ascii", "ignore"))
    return "cp1252" if windows and encoding == "utf-8" else encoding


def delimiter_of(head: str, expected: Callable[[list[str]], int] = lambda row: 0) -> str:
    """The delimiter that yields most `expected` names in a row, or else the most even rows."""

    def fit(delimiter: str) -> tuple[int, float, int]:
        rows: list[list[str]] = []
        with suppress(csv.Error):
            lines = io.StringIO(head, newline="")
            rows += islice(csv.reader(lines, delimiter=delimiter, skipinitialspace=True), 200)
        widths = Counter(len(row) for row in rows if "".join(row).strip()) or Counter([0])
        width, count = max(widths.items(), key=lambda item: item[::-1])
        evenness = count / widths.total() if width > 1 else 0
        return max(map(expected, rows[:30]), default=0), evenness, width

    return max(DELIMITERS, key=fit)
