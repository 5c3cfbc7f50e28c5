"""Installs a conda-forge package: `python -m cli.local.conda SPEC PREFIX`.

It runs as a process of its own because rattler's native threads cannot be cancelled, and a
process can always be killed, at a deadline or on Ctrl-C.
"""

import asyncio
import os
import shutil
import sys
from pathlib import Path

from rattler import Client, Gateway, VirtualPackage, install, solve
from rattler.networking import RetryMiddleware

from cli.local.progress import say


async def _install(spec: str, prefix: Path) -> None:
    downloads = prefix / ".downloads"
    client = Client([RetryMiddleware(max_retries=2)])
    records = await solve(
        [os.environ.get("TOCSIN_CONDA_CHANNEL") or "conda-forge"],
        [spec],
        gateway=Gateway(cache_dir=downloads, client=client),
        virtual_packages=VirtualPackage.detect(),
    )
    megabytes = sum(record.size or 0 for record in records) / 1e6
    say(f"downloading {len(records)} packages, {megabytes:.0f} MB")
    await install(records, prefix, cache_dir=downloads, client=client, show_progress=False)
    shutil.rmtree(downloads, ignore_errors=True)


if __name__ == "__main__":
    try:
        asyncio.run(_install(sys.argv[1], Path(sys.argv[2])))
    except Exception as error:  # noqa: BLE001 - rattler's errors share no base class
        say(f"tocsin: {' '.join(str(error).split())}")
        os._exit(1)
    # Those threads can also crash an interpreter that is shutting down.
    os._exit(0)
