"""The user's cache, where programs and models are put once."""

import fcntl
import os
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO

from cli.local.children import CannotStart
from cli.local.progress import say


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "tocsin"


def take_lock(file: IO[str], timeout: float) -> bool:
    """Lock until the file is closed, which the kernel does however the process ends."""
    deadline = time.monotonic() + timeout
    while True:
        with suppress(BlockingIOError):
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
        if time.monotonic() >= deadline:
            return False
        time.sleep(0.05)


def cached(name: str, fill: Callable[[Path], None], timeout: float) -> Path:
    """The cache's folder of this name, filled by whichever process gets there first.

    A conda prefix cannot be renamed into place, so a marker tells a whole folder from the
    remains of an interrupted attempt.
    """
    folder = cache_folder() / name
    marker = folder / ".complete"
    try:
        if marker.exists():
            return folder
        folder.parent.mkdir(parents=True, exist_ok=True)
        with (folder.parent / f"{name}.lock").open("w") as lock:
            if not take_lock(lock, 0):
                say(f"Waiting for another process that is fetching {name} ...")
                if not take_lock(lock, timeout):
                    raise CannotStart(f"another process was still at it after {timeout:g} s")
            if not marker.exists():
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir()
                fill(folder)
                marker.touch()
    except OSError as error:
        raise CannotStart(
            f"cannot write to {folder} ({error.strerror}); XDG_CACHE_HOME can name another place"
        ) from None
    return folder
