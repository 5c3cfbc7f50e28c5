"""Makes an action's call, once: an HTTP request or a command with no shell."""

import asyncio
import os
import signal
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

from infra.settings.actions import ActionSettings

_EXCERPT = 400
# The worker's other variables hold model keys and tokens.
_INHERITED = ("PATH", "HOME", "LANG", "TZ", "KUBECONFIG")


@dataclass(frozen=True)
class Effect:
    status: Literal["succeeded", "failed", "unknown"]
    detail: str
    # Whether the same call might go better in a moment.
    passing: bool = False


async def call_url(action: ActionSettings, url: str, key: str, body: Mapping[str, Any]) -> Effect:
    import httpx  # slow to import, and the offline commands never act

    from infra.connection import client_options

    headers = {name: value.get_secret_value() for name, value in action.headers.items()}
    # In a thread, since it loads CA files.
    client = await asyncio.to_thread(
        lambda: httpx.AsyncClient(timeout=action.timeout, **client_options(action))
    )
    request = client.stream(
        action.method, url, json=body, headers={**headers, "Idempotency-Key": key}
    )
    status, text = None, b""
    try:
        async with client, asyncio.timeout(action.timeout + 1), request as response:
            status = response.status_code
            text = await anext(response.aiter_bytes(_EXCERPT), b"")
    except (httpx.ConnectError, httpx.ConnectTimeout, httpx.InvalidURL) as error:
        return Effect("failed", f"not sent: could not connect ({error!r})", passing=True)
    except (httpx.HTTPError, TimeoutError) as error:
        if status is None:
            return Effect("unknown", f"no answer came ({type(error).__name__})", passing=True)
    detail = f"HTTP {status} {text.decode(errors='replace')}".strip()
    if 200 <= status < 300:
        return Effect("succeeded", detail)
    # A gateway that gave up does not know what the service behind it did, and a redirect may lead
    # to the result as well as to a login.
    unknown = status in (302, 303, 502, 504, 520, 524)
    return Effect("unknown" if unknown else "failed", detail, status == 429 or status >= 500)


async def run_command(action: ActionSettings, argv: Sequence[str], key: str) -> Effect:
    environment = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    environment |= {name: value.get_secret_value() for name, value in action.env.items()}
    try:
        process = await asyncio.create_subprocess_exec(
            *argv,
            env={**environment, "IDEMPOTENCY_KEY": key},
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
            start_new_session=True,
        )
    except (OSError, ValueError) as error:
        return Effect("failed", f"not started: {error}")
    tail = b""
    try:
        async with asyncio.timeout(action.timeout):
            while process.stdout and (chunk := await process.stdout.read(65536)):
                tail = (tail + chunk)[-_EXCERPT:]
            code = await process.wait()
    except TimeoutError:
        return Effect("unknown", f"stopped after {action.timeout:g} s", passing=True)
    finally:
        if process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    detail = f"exit status {code} {tail.decode(errors='replace')}".strip()
    return Effect("succeeded" if code == 0 else "failed" if code > 0 else "unknown", detail)
