"""The server on uvicorn, over loopback."""

import re
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, asynccontextmanager, contextmanager

import httpx2
import pytest

from halluguard import Guard, InputError
from halluguard.detectors import Remote, Score
from halluguard.server import Application, checks, serve
from halluguard.testing import ScriptedDetector, ScriptedReviewer
from tests.waiting import PATIENCE

CONTEXT = "The fee is $20. Refunds take 30 days."
ANSWER = "The fee is $20. Refunds take 90 days."
CHECK = {"answer": ANSWER, "context": CONTEXT}
STALLED = b"POST /v1/score HTTP/1.1\r\nhost: a\r\ncontent-length: 99\r\n\r\n{"


@contextmanager
def client(served=None, **settings):
    with (
        serve(served or ScriptedDetector("90"), port=0, **settings) as url,
        httpx2.Client(base_url=url, trust_env=False, timeout=PATIENCE) as http,
    ):
        yield http


@asynccontextmanager
async def in_process(served, **settings):
    """A request arrives whole and at once, so that a short `timeout` cannot fall on its upload."""
    app = Application(served, **settings)
    app.load()
    async with httpx2.AsyncClient(transport=httpx2.ASGITransport(app), base_url="http://localhost") as http:
        yield http
    await app.aclose()


@pytest.fixture(scope="module")
def http():
    with client() as http:
        yield http


def test_a_check_gives_the_local_report(http):
    local = Guard(detector=ScriptedDetector("90"))
    assert http.post("/v1/check", json=CHECK).json() == local.check(ANSWER, context=CONTEXT).to_dict()
    messages = [{"role": "system", "content": CONTEXT}, {"role": "user", "content": "What is the fee?"}]
    reply = http.post("/v1/check", json={"response": ANSWER, "messages": messages, "on_flag": "mark"})
    assert reply.json() == local.replace(on_flag="mark").check(ANSWER, messages=messages).to_dict()
    odd = b'{"answer": "The fee \\ud83d is $20.", "context": "Fees."}'
    reply = http.post("/v1/check", content=odd, headers={"content-type": "application/json"})
    assert reply.json()["text"] == "The fee \ud83d is $20."


@pytest.mark.parametrize(
    ("body", "status", "named"),
    [
        ({}, 422, "answer"),
        (CHECK | {"contxt": "x"}, 422, "contxt"),
        (CHECK | {"threshold": 2}, 422, "threshold"),
        (CHECK | {"context": 7}, 400, "context"),
        (CHECK | {"messages": [1]}, 400, "messages"),
    ],
)
def test_a_bad_check_names_its_fault(http, body, status, named):
    reply = http.post("/v1/check", json=body)
    assert reply.status_code == status
    assert named in reply.json()["error"]["message"]


def test_a_remote_is_reviewed_like_the_local_detector():
    def detector():
        made = ScriptedDetector({"$20": Score(0.0, doubt=True), "90": 0.3})
        made.review_threshold, made.reads_code = 0.2, True
        return made

    def check(detector):
        return Guard(detector=detector).check(ANSWER, context=CONTEXT, generator=ScriptedReviewer("90 days"))

    with serve(detector(), port=0) as url:
        assert Remote(url).reads_code
        report = check(Remote(url))
    assert [(s.reviewed, s.ok) for s in report.sentences] == [(True, True), (True, False)]
    assert report == check(detector())


def test_a_detector_with_no_threshold_still_scores():
    detector = ScriptedDetector("90")
    detector.threshold = None
    with client(detector) as http:
        guard = Guard(detector=Remote(str(http.base_url)), threshold=0.5)
        assert guard.check(ANSWER, context=CONTEXT).text == "The fee is $20."
        assert "calibrate" in http.post("/v1/check", json=CHECK).json()["error"]["message"]


def test_the_api_page_loads_only_from_the_server(http):
    page = http.get("/docs").text
    assert "//" not in page.replace("<!--", "").partition("<script>")[0]
    links = re.findall(r'(?:src|href)="([^"]+)"', page)
    assert len(links) >= 2
    assert all(link.startswith("/") and http.get(link).is_success for link in links)
    schemas = http.get("/openapi.json").json()["components"]["schemas"]
    assert set(schemas["Report"]["properties"]) == set(http.post("/v1/check", json=CHECK).json())


def test_metrics_count_requests_and_verdicts():
    with client() as http:
        http.post("/v1/check", json=CHECK)
        http.get("/a-path-of-the-clients-own")
        text = http.get("/metrics").text
    assert 'halluguard_requests_total{route="/v1/check",status="200"} 1.0' in text
    assert 'halluguard_answers_total{outcome="withheld"} 1.0' in text
    assert 'halluguard_sentences_total{action="drop",status="flagged"} 1.0' in text
    assert "clients-own" not in text


async def test_it_is_healthy_at_once_and_ready_once_loaded():
    app = Application(ScriptedDetector())
    async with httpx2.AsyncClient(transport=httpx2.ASGITransport(app), base_url="http://localhost") as http:
        assert [(await http.get(path)).status_code for path in ("/health", "/ready")] == [200, 503]
        assert (await http.post("/v1/check", json=CHECK)).status_code == 503
        app.load()
        assert (await http.get("/ready")).status_code == 200


def test_a_token_guards_all_but_the_probes(monkeypatch):
    with client(token="s3cret\n") as http:
        url = str(http.base_url)
        assert {http.get(path).status_code for path in ("/health", "/ready", "/docs")} == {200}
        assert {http.get(path).status_code for path in ("/metrics", "/v1/detector")} == {401}
        assert http.post("/v1/check", json=CHECK, headers={"authorization": "Bearer no"}).status_code == 401
        assert http.post("/v1/check", json=CHECK, headers={"x-halluguard-token": "s3cret"}).is_success
        assert "needs its token" in Guard(detector=Remote(url)).check(ANSWER, context=CONTEXT).error
        assert Remote(url, token="s3cret").identity == "scripted"
        monkeypatch.setenv("HALLUGUARD_TOKEN", "s3cret")
        assert Remote(url).identity == "scripted"


async def test_without_a_token_only_local_programs_are_served(http):
    with pytest.raises(InputError, match="HALLUGUARD_TOKEN"), serve(ScriptedDetector(), host="0.0.0.0"):
        pass
    assert http.post("/v1/check", json=CHECK, headers={"origin": "https://example.com"}).status_code == 403
    assert http.post("/v1/check", json=CHECK, headers={"origin": str(http.base_url)}).is_success
    transport = httpx2.ASGITransport(Application(ScriptedDetector()))  # opens no socket
    async with httpx2.AsyncClient(transport=transport) as elsewhere:
        assert (await elsewhere.get("http://192.0.2.1:8000/metrics")).status_code == 403


def test_stalled_uploads_hold_up_nobody(http):
    with ExitStack() as stack:
        for _ in range(200):
            stack.enter_context(socket.create_connection(("127.0.0.1", http.base_url.port))).sendall(STALLED)
        assert Guard(detector=Remote(str(http.base_url))).check("The fee is $20.", context=CONTEXT).ok


def test_size_is_limited():
    with client(max_bytes=500) as http:
        assert http.post("/v1/check", content=b" " * 501).status_code == 413
        assert http.post("/v1/check", content=iter([b" " * 300] * 2)).status_code == 413


def test_an_upload_has_a_limit_of_time():
    with client(timeout=0.05) as http, socket.create_connection(("127.0.0.1", http.base_url.port)) as stalled:
        stalled.sendall(STALLED)
        assert stalled.recv(100).startswith(b"HTTP/1.1 408")


async def test_a_check_has_a_limit_of_time():
    go_on = threading.Event()
    async with in_process(ScriptedDetector(lambda *_: go_on.wait(PATIENCE) and 0.0), timeout=0.05) as http:
        reply = await http.post("/v1/check", json=CHECK)
    go_on.set()
    assert reply.status_code == 504


def test_checks_past_the_queue_are_refused(monkeypatch):
    monkeypatch.setattr(checks, "AT_ONCE", 1)
    go_on = threading.Event()
    with (
        client(ScriptedDetector(lambda *_: go_on.wait(PATIENCE) and 0.0), queue=1) as http,
        ThreadPoolExecutor() as pool,
    ):
        replies = [pool.submit(http.post, "/v1/check", json=CHECK) for _ in range(3)]
        assert next(as_completed(replies)).result().status_code == 503
        assert http.get("/health").is_success
        go_on.set()
        assert sorted(reply.result().status_code for reply in replies) == [200, 200, 503]


def test_a_crash_logs_no_text(http, monkeypatch, caplog):
    def crash(self, answer, **_):
        raise KeyError(answer)

    monkeypatch.setattr(Guard, "check", crash)
    reply = http.post("/v1/check", json=CHECK)
    assert reply.status_code == 500
    assert "KeyError" in caplog.text
    assert "Refunds" not in caplog.text + reply.text


def test_the_command_needs_no_ray_and_stops_cleanly():
    program = (
        "import sys; sys.modules['ray'] = None; from halluguard import cli, detectors, testing;"
        "detectors.by_name = lambda _: testing.ScriptedDetector('90'); cli.main()"
    )
    command = [sys.executable, "-c", program, "serve", "--port", "0", "--on-flag", "mark"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().split()[-1]
            text = httpx2.post(f"{url}/v1/check", json=CHECK, trust_env=False, timeout=PATIENCE).json()[
                "text"
            ]
        finally:
            server.send_signal(signal.SIGTERM)
    assert server.returncode == 0
    assert text.startswith(ANSWER[:-1])
    assert text != ANSWER
