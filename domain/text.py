"""Text from files that people saved, and from bodies that old scripts send."""

import json


def decoded(raw: bytes) -> str:
    """UTF-8, UTF-16, UTF-32 or Windows-1252. A bad byte in Unicode spoils only itself."""
    encoding = json.detect_encoding(raw)
    text = raw.decode(encoding, "replace")
    bad = text.count("\ufffd") - raw.count("\ufffd".encode())
    # In Windows text most of what is not ASCII is also not UTF-8.
    windows = 2 * bad > len(text) - len(text.encode("ascii", "ignore"))
    return raw.decode("cp1252", "replace") if windows and encoding == "utf-8" else text
