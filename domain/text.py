"""Text from files that people saved."""

import json


def decoded(raw: bytes) -> str:
    """Unicode in any of its encodings, marked or not; or else what Windows saves."""
    try:
        return raw.decode(json.detect_encoding(raw))
    except UnicodeDecodeError:
        return raw.decode("cp1252", errors="replace")
