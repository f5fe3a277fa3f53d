"""What only the proxy does. tests/openai/ runs the two guarded routes through it."""

import gc
import logging
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx2
import pytest

from halluguard import InputError
from halluguard.openai.exchange import ApiExchange
from halluguard.server import serve
from tests.openai.test_chat import ASK, BAD, GOOD, guard
from tests.openai.upstream import Raw, Upstream, chunk
from tests.providers import Says
from tests.server.test_server import in_process
from tests.waiting import PATIENCE, until

CHAT = "/v1/chat/completions"


@contextmanager
def proxied(*script, **settings):
    with (
        Upstream(*script) as server,
        serve(guard(), port=0, upstream=server.url, **settings) as url,
        httpx2.Client(base_url=url, trust_env=False, timeout=PATIENCE) as http,
    ):
        yield http, server


def test_other_routes_pass_through():
    vectors = Raw({"data": [1]}, 201, {"x-ratelimit-remaining": "5", "set-cookie": "a=b"})
    with proxied(vectors) as (http, server):
        reply = http.post(
            "/v1/embeddings?v=1", json={"input": "Hi", "new": 1}, headers={"openai-project": "p"}
        )
        assert http.get("/v1/models").status_code == 404
        assert http.post("/v1/check", json={"answer": BAD, "context": GOOD}).json()["ok"] is False
    assert (reply.status_code, reply.json(), reply.headers["x-ratelimit-remaining"]) == (
        201,
        {"data": [1]},
        "5",
    )
    assert "set-cookie" not in reply.headers
    assert [path for path, _ in server.seen] == ["/v1/embeddings?v=1", "/v1/models"]
    assert (server.requests, server.seen[0][1]["openai-project"]) == ([{"input": "Hi", "new": 1}], "p")


@pytest.mark.parametrize("path", [f"{CHAT}/", "/v1//chat/completions", "/v1/deployments/d/chat/completions"])
def test_another_spelling_of_the_route_is_guarded_too(path):
    with proxied(Says(GOOD, BAD)) as (http, _):
        assert http.post(path, json=ASK).json()["choices"][0]["message"]["content"] == GOOD


def test_a_bad_request_goes_no_further():
    with proxied(Says(GOOD)) as (http, server):
        assert http.get("/v1/%2e%2e/other").status_code == 400
        for body in (b"{", b"[]"):
            assert "JSON object" in http.post(CHAT, content=body).json()["error"]["message"]
        assert http.post("/v1/responses", json={"input": "Hi", "prompt": "p"}).status_code == 400
    assert not server.seen


def test_the_token_stays_here_and_the_key_goes_to_the_upstream():
    with proxied(Says(GOOD), token="s3cret") as (http, server):
        assert http.post(CHAT, json=ASK, headers={"authorization": "Bearer sk-1"}).status_code == 401
        http.post(CHAT, json=ASK, headers={"authorization": "Bearer sk-1", "x-halluguard-token": "s3cret"})
    with proxied(Says(GOOD), token="s3cret", upstream_key="sk-2") as (http, other):
        http.post(CHAT, json=ASK, headers={"authorization": "Bearer s3cret"})
    with pytest.raises(InputError, match="HALLUGUARD_TOKEN"), proxied(upstream_key="sk-2"):
        pass
    headers = [each for _, each in server.seen + other.seen]
    assert [each["authorization"] for each in headers] == ["Bearer sk-1", "Bearer sk-2"]
    assert "s3cret" not in "".join(map(str, headers))


def test_a_redirect_is_neither_followed_nor_handed_on():
    with Upstream(Says(BAD)) as elsewhere:
        moved = Raw({}, 307, {"location": f"{elsewhere.base}/chat/completions"})
        with proxied(moved) as (http, _):
            reply = http.post(CHAT, json=ASK, follow_redirects=True)
    assert (reply.status_code, elsewhere.seen) == (502, [])


async def test_an_upstream_that_is_down_or_silent_is_named():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        upstream = f"http://127.0.0.1:{unused.getsockname()[1]}"
        async with in_process(guard(), upstream=upstream) as http:
            down = await http.post(CHAT, json=ASK)
        unused.listen()
        async with in_process(guard(), upstream=upstream, timeout=0.05) as http:
            assert (await http.post(CHAT, json=ASK)).status_code == 504
    assert down.status_code == 502
    assert "upstream" in down.json()["error"]["message"]


def test_nothing_logged_holds_a_key_or_text(caplog):
    caplog.set_level(logging.INFO)
    caplog.set_level(logging.WARNING, "httpx2")  # the test's own client
    with proxied(Says(GOOD, BAD), Raw({"choices": [{"message": {"content": [BAD]}}]})) as (http, _):
        replies = [http.post(f"{CHAT}?key=sk-1", json=ASK, headers={"api-key": "sk-1"}) for _ in range(2)]
        metrics = http.get("/metrics").text
    assert [reply.status_code for reply in replies] == [200, 500]
    assert not any(secret in caplog.text + metrics + replies[1].text for secret in ("sk-1", "ZEBRA", GOOD))
    assert f'halluguard_requests_total{{route="{CHAT}",status="200"}} 1.0' in metrics
    assert 'halluguard_answers_total{outcome="withheld"} 1.0' in metrics


def test_streams_do_not_mix_and_a_stalled_one_holds_up_nobody():
    def echo(body):
        if body["user"] == "stalled":
            return Raw([chunk({"content": "Wait"})], stalls=True)
        return Says(f"You are {body['user']}.", BAD, f"Yes, you are {body['user']}.")

    def read(name):
        return http.post(CHAT, json=ASK | {"user": name, "stream": True}).text

    with proxied(echo) as (http, server):
        with (
            http.stream("POST", CHAT, json=ASK | {"user": "stalled", "stream": True}),
            ThreadPoolExecutor(4) as pool,
        ):
            names = [f"caller{number}x" for number in range(20)]
            for name, text in zip(names, pool.map(read, names), strict=True):
                assert text.count("caller") == text.count(name) >= 2
                assert text.endswith("data: [DONE]\n\n")
        assert server.left.wait(PATIENCE)


def test_requests_past_the_cap_are_refused_until_one_ends():
    with proxied(Raw([chunk({"content": "Wait"})], stalls=True), Says(GOOD), max_open=1) as (http, server):
        with http.stream("POST", CHAT, json=ASK | {"stream": True}):
            refused = http.post(CHAT, json=ASK)
            assert http.post("/v1/check", json={"answer": GOOD, "context": GOOD}).status_code == 200
        assert server.left.wait(PATIENCE)
        until(lambda: http.post(CHAT, json=ASK).status_code == 200)
    assert (refused.status_code, refused.headers["retry-after"]) == (503, "1")


def test_a_base_url_without_its_version_is_explained():
    with proxied() as (http, _):
        assert "/v1" in http.post("/chat/completions", json=ASK).json()["error"]["message"]


def test_nothing_of_an_answer_is_kept():
    def alive():
        gc.collect()
        return sum(issubclass(type(each), ApiExchange) for each in gc.get_objects())

    before = alive()
    with proxied(Says(GOOD, BAD)) as (http, _):
        for streams in [False, True] * 10:
            http.post(CHAT, json=ASK | {"stream": streams})
        until(lambda: alive() <= before + 2)  # an idle thread may hold its last work
