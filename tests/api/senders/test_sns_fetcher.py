"""No test here opens a connection: the transport is a function."""

import httpx
import pytest

from domain.errors import BadInput, SourceUnavailable
from infra.sns import fetch_from_sns

URL = "https://sns.eu-west-1.amazonaws.com/SimpleNotificationService-1.pem"


def answering(response, asked):
    def answer(request):
        asked.append(str(request.url))
        if isinstance(response, Exception):
            raise response
        return response

    return httpx.MockTransport(answer)


@pytest.mark.parametrize(
    "url",
    [
        URL,
        "https://sns.us-gov-west-1.amazonaws.com/?a=b",
        "https://sns.cn-north-1.amazonaws.com.cn/",
    ],
)
async def test_an_sns_address_is_fetched(url):
    asked = []
    assert await fetch_from_sns(url, answering(httpx.Response(200, text="pem"), asked)) == b"pem"
    assert asked == [url]


@pytest.mark.parametrize(
    "url",
    [
        URL.replace("https", "http"),
        URL.replace(".com/", ".com.other.example/"),
        URL.replace(".com/", ".com@other.example/"),
        URL.replace(".com/", ".com:8443/"),
        URL.replace("eu-west-1", "s3-eu-west-1"),
        URL.replace("//", "//other.example/"),
        URL + "\n",
    ],
)
async def test_no_other_address_is_fetched(url):
    asked = []
    with pytest.raises(BadInput):
        await fetch_from_sns(url, answering(httpx.Response(200), asked))
    assert asked == []


@pytest.mark.parametrize(
    "response",
    [
        httpx.Response(302, headers={"Location": "https://other.example/"}),
        httpx.Response(200, content=bytes(100_000)),
        httpx.ConnectError("down"),
    ],
)
async def test_a_redirect_a_huge_answer_or_none_is_a_passing_fault(response):
    asked = []
    with pytest.raises(SourceUnavailable):
        await fetch_from_sns(URL, answering(response, asked))
    assert asked == [URL]
