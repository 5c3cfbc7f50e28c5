"""What a check of `tocsin doctor` finds."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import Literal, Self

from domain.errors import TocsinError

_LONGEST_DETAIL = 400


@dataclass(frozen=True)
class CheckResult:
    name: str
    # off: not configured, which is no fault.
    status: Literal["ok", "off", "warn", "fail"]
    detail: str
    mend: str | None = None

    def masked(self, mask: Callable[[str], str]) -> Self:
        """Fit to print: the detail may quote an outside server."""
        text = "".join(sign if sign.isprintable() else " " for sign in mask(self.detail))
        return replace(self, detail=" ".join(text.split())[:_LONGEST_DETAIL])


Check = Awaitable[list[CheckResult]]


async def guarded(name: str, check: Check, mend: str | None = None) -> list[CheckResult]:
    """A check that raises has failed, and does not stop the others."""
    try:
        return await check
    except TocsinError as error:
        return [CheckResult(name, "fail", str(error), mend)]
    except Exception as error:  # noqa: BLE001 - a sick server can raise anything in its client
        return [CheckResult(name, "fail", f"{type(error).__name__}: {error}", mend)]


async def switched_off(name: str, detail: str, mend: str) -> list[CheckResult]:
    return [CheckResult(name, "off", detail, mend)]


async def together(*checks: Check) -> list[CheckResult]:
    return [result for group in await asyncio.gather(*checks) for result in group]


async def server_check(section: str, check: Check) -> list[CheckResult]:
    mend = f"Check {section}.url and {section}.headers, and that the server runs."
    return await guarded(section, check, mend)
