"""Fetches SNS signing certificates and confirmation pages, whose addresses a caller supplies."""

import asyncio
import re

import httpx

from domain.errors import BadInput, SourceUnavailable

# Only a region's name may stand in the middle: sns.s3.amazonaws.com is anybody's bucket.
_SNS_URL = re.compile(r"https://sns\.[a-z]{2}(-[a-z]+){1,2}-[0-9]\.amazonaws\.com(\.cn)?/[!-~]*")
_TIMEOUT = 5
_LONGEST = 64 * 1024


def is_sns_url(url: str) -> bool:
    return len(url) <= 4096 and _SNS_URL.fullmatch(url) is not None


async def fetch_from_sns(url: str, transport: httpx.AsyncBaseTransport | None = None) -> bytes:
    """The body at an SNS address. Redirects are not followed."""
    if not is_sns_url(url):
        raise BadInput("only HTTPS addresses on SNS hosts are fetched")
    host = httpx.URL(url).host
    # Making a client loads the system's certificates, which blocks.
    client = await asyncio.to_thread(httpx.AsyncClient, transport=transport)
    try:
        async with asyncio.timeout(_TIMEOUT), client, client.stream("GET", url) as response:
            if response.status_code != 200:
                raise SourceUnavailable(f"{host} answered {response.status_code}")
            body = b""
            async for chunk in response.aiter_bytes():
                if len(body := body + chunk) > _LONGEST:
                    raise SourceUnavailable(f"{host} answered with over {_LONGEST} bytes")
            return body
    except (httpx.HTTPError, TimeoutError) as error:
        raise SourceUnavailable(f"cannot reach {host}: {type(error).__name__}") from error
