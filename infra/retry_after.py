"""Reads the Retry-After header, which holds either seconds or a date."""

import math
import time
from email.utils import parsedate_to_datetime


def seconds_asked(header: str | None) -> float | None:
    """None if it is absent or cannot be read."""
    text = (header or "").strip()
    try:
        seconds = float(text)
    except ValueError:
        try:
            seconds = parsedate_to_datetime(text).timestamp() - time.time()
        except (ValueError, OverflowError):
            return None
    return max(seconds, 0) if math.isfinite(seconds) else None
