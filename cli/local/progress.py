"""Progress for the person at the terminal, kept out of what a script reads."""

import sys
from contextlib import suppress


def say(message: str) -> None:
    with suppress(OSError):
        sys.stderr.write(f"{message}\n")
        sys.stderr.flush()
