"""Finds a program on PATH, or else fetches conda-forge's build of it, once."""

import re
import shutil
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from cli.local.cache import cached
from cli.local.children import CannotStart, Child
from cli.local.progress import say

_PROGRESS_EVERY = 5


@dataclass(frozen=True)
class Program:
    # What it may be called on PATH. conda-forge's package has the first.
    names: tuple[str, ...]
    conda_spec: str
    # Completes "Install ...", for when it cannot be fetched.
    advice: str
    # Whether the copy at a path will do; one that will not is passed over.
    suits: Callable[[Path], bool] = lambda path: True


def find(program: Program, timeout: float = 300) -> Path:
    on_path = [Path(found).absolute() for name in program.names if (found := shutil.which(name))]
    return next(filter(program.suits, on_path), None) or fetch(program, timeout)


def fetch(program: Program, timeout: float = 300) -> Path:
    """conda-forge's build, whatever is on PATH."""
    name = program.names[0]

    def install(prefix: Path) -> None:
        say(f"Fetching {name} from conda-forge into {prefix} (only this once) ...")
        run_fetcher("cli.local.conda", program.conda_spec, prefix, timeout)
        if not (prefix / "bin" / name).exists():
            raise CannotStart(f"the package has no bin/{name}")

    try:
        folder = "-".join(re.findall(r"[\w.]+", program.conda_spec))
        return cached(folder, install, timeout) / "bin" / name
    except CannotStart as error:
        raise CannotStart(
            f"no suitable {name} is on PATH, and it could not be fetched from conda-forge: "
            f"{error}\nInstall {program.advice}."
        ) from None


def run_fetcher(module: str, what: str, folder: Path, timeout: float) -> None:
    """Run a module that fills a folder, and show how far it has got."""

    def show(line: str) -> None:
        if not line.startswith("tocsin: "):
            say(f"  {line}")

    deadline = time.monotonic() + timeout
    command = [sys.executable, "-P", "-m", module, what, str(folder)]
    with Child(module, command, output=show, grace=0) as child:
        while child.wait(min(_PROGRESS_EVERY, deadline - time.monotonic())) is None:
            if time.monotonic() >= deadline:
                raise CannotStart(f"it took more than {timeout:g} s")
            say(f"  {_megabytes_in(folder)} MB on disk, {time.monotonic() - child.started:.0f} s")
        if child.status:
            raise CannotStart(child.last_words())


def _megabytes_in(folder: Path) -> str:
    try:
        return f"{sum(path.lstat().st_size for path in folder.rglob('*')) / 1e6:.0f}"
    except OSError:  # a download was renamed under us
        return "some"
