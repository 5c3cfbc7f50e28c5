"""The files that commands write."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from domain.errors import BadInput


@contextmanager
def whole_file(output: Path | None) -> Iterator[BinaryIO]:
    """A file takes its name only when it is whole, so a failure spares the last one."""
    if output is None or str(output) == "-":
        yield sys.stdout.buffer
        return
    final = output.resolve()
    # A pipe or a device cannot be replaced.
    direct = output.exists() and not output.is_file()
    partial_file = output if direct else final.with_name(f".{final.name}.{os.getpid()}")
    try:
        with partial_file.open("wb") as file:
            yield file
        if not direct:
            partial_file.replace(final)
    except OSError as error:
        raise BadInput(f"cannot write {output}: {error.strerror}") from None
    finally:
        if not direct and partial_file.exists():
            partial_file.unlink()
