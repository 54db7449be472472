import asyncio

import httpx2
import pytest

from config.process.bounded_http import AsyncBoundedTransport, BoundedTransport, ResponseTooLarge, ResponseTooSlow
from tests.doubles.flood import TOO_LARGE, TOO_SLOW, Flood


@pytest.fixture(scope="module")
def flood():
    server = Flood()
    yield server
    server.close()


def blocking(url, seconds):
    with httpx2.Client(transport=BoundedTransport(httpx2.Client(verify=False), 2**21), timeout=seconds) as client:
        return client.post(url)


def awaited(url, seconds):
    async def post():
        transport = AsyncBoundedTransport(httpx2.AsyncClient(verify=False), 2**21, seconds)
        async with httpx2.AsyncClient(transport=transport, timeout=None) as client:
            return await client.post(url)

    return asyncio.run(post())


@pytest.mark.parametrize("post", [blocking, awaited])
class TestBounds:
    @pytest.mark.parametrize("answer", TOO_LARGE)
    def test_d4_reading_stops_at_the_size(self, flood, post, answer):
        with pytest.raises(ResponseTooLarge, match="limit of 2 MB"):
            post(f"{flood.url}/{answer}", 30)

    @pytest.mark.parametrize("answer", TOO_SLOW)
    def test_d4_reading_stops_at_the_deadline(self, flood, post, answer):
        with pytest.raises(ResponseTooSlow, match=r"after 0\.1 s"):
            post(f"{flood.url}/{answer}", 0.1)

    def test_d4_a_compressed_answer_arrives_through_the_proxy_of_the_environment(self, flood, post, monkeypatch):
        gone = Flood()
        gone.close()  # Its port refuses connections, so only a request through `flood` is answered.
        for name, value in {"http_proxy": flood.url, "no_proxy": ""}.items():
            monkeypatch.setenv(name, value)
        assert post(f"{gone.url}/small", 30).json() == {"fits": True}
