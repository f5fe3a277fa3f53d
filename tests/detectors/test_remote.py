"""`Remote` and the service behind it, over a plain HTTP server. tests/server runs them on uvicorn."""

import datetime
import subprocess
import sys
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from halluguard import Claim, Excerpt, Guard, InputError
from halluguard.calibration import Calibration
from halluguard.detectors import Detector, Remote, Score, Scorer
from halluguard.detectors.remote import link as remote_link
from halluguard.detectors.remote import wire
from halluguard.evidence.passages import Passage
from halluguard.server import scoring
from halluguard.testing import ScriptedDetector, ScriptedGenerator

CONTEXT = [Passage("The fee is $20.", {"seen": datetime.date(2026, 1, 2), 7: ("a", "b")})]
SENTENCES = ["The fee is $20. ", "The fee is $90. ", "Refunds take \ud83d days. ", "Thanks! "]
ANSWER = "".join(SENTENCES)


class Counting(Detector):
    """Its risks depend on each call that an answer's scorer has had, so any lost or repeated one shows."""

    name, threshold = "counting", 0.5

    def __init__(self):
        self.starts = 0

    def start(self, evidence):
        self.starts += 1
        return CountingScorer(evidence.passages[0])


class CountingScorer(Scorer):
    def __init__(self, passage):
        self.excerpt, self.calls = Excerpt(0, 0, 3, passage.text[:3], passage.metadata), 1

    def score(self, sentences):
        self.calls += 1
        risks = [0.5 * ("$90" in s.text) + 0.5 / self.calls for s in sentences]
        return [
            Score(risk, "counted", (Claim(s.start, s.end, s.text, risk),), (self.excerpt,))
            for s, risk in zip(sentences, risks, strict=True)
        ]

    def accept(self, sentence):
        self.calls += 10


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.reply(lambda: (200, self.server.service.description))

    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        self.server.bodies.append(body)
        self.reply(lambda: self.server.service.handle(self.path, self.headers[wire.ANSWER_HEADER], body))

    def reply(self, work):
        self.server.awake.wait()
        status, content = self.server.broken or work()
        self.send_response(status)
        self.end_headers()
        self.wfile.write(wire.encode(content).encode())

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    """Holds its port from the start, and refuses connections until `run`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler, bind_and_activate=False)
        self.server_bind()
        self.url, self.request_queue_size = f"http://127.0.0.1:{self.server_port}", 64
        self.bodies, self.broken, self.service, self.awake = [], None, None, threading.Event()
        self.awake.set()

    def run(self, detector):
        if self.service is None:
            self.server_activate()
            threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        self.service = scoring.Scoring(detector)
        return Remote(self.url)

    def handle_error(self, *_):
        pass  # a client that timed out has gone


@pytest.fixture
def server():
    with Server() as server:
        yield server
        server.awake.set()
        if server.service:
            server.shutdown()


def streamed(detector, chunks):
    stream = Guard(detector=detector).stream(chunks, context=CONTEXT)
    return "".join(stream), stream.report


def statuses(report):
    return [sentence.status for sentence in report.sentences]


@pytest.mark.parametrize("on_flag", ["drop", "mark", "report"])
async def test_reports_equal_the_local_ones(server, on_flag):
    local, remote = (Guard(detector=d, on_flag=on_flag) for d in (Counting(), server.run(Counting())))
    rows = [
        {"response": ANSWER, "context": CONTEXT},
        {"response": ANSWER},
        {"response": "Es regnet heute."},
        {},
    ]
    assert remote.check_many(rows) == local.check_many(rows)
    assert await remote.acheck(ANSWER, context=CONTEXT) == local.check(ANSWER, context=CONTEXT)
    assert (remote.threshold, remote.settings) == (local.threshold, local.settings)


def test_repairs_equal_the_local_ones(server):
    def generate(detector):
        generator = ScriptedGenerator(ANSWER, "Refunds take days.", sample=lambda _: "The fee is $20.")
        stream = Guard(detector=detector).generate("What is the fee?", generator=generator, context=CONTEXT)
        return "".join(stream), stream.report

    assert generate(server.run(Counting())) == generate(Counting())


def test_a_stream_sends_and_indexes_its_evidence_once(server):
    detector = Counting()
    assert streamed(server.run(detector), SENTENCES) == streamed(Counting(), SENTENCES)
    assert detector.starts == sum(b'"passages"' in body for body in server.bodies) == 1


@settings(max_examples=20, suppress_health_check=list(HealthCheck))
@given(st.lists(st.tuples(st.sampled_from(SENTENCES), st.booleans()), max_size=8))
def test_restarts_in_mid_answer_change_nothing(server, script):
    remote = server.run(Counting())

    def scores(scorer, restart):
        for text, restarts in script:
            if restarts:
                restart()
            yield server.service._do(scorer, wire.Step("score", (wire.Sentence(0, len(text), text),)))
            scorer.accept(wire.Sentence(0, len(text), text))

    evidence = wire.Evidence(tuple(CONTEXT))
    expected = list(scores(Counting().start(evidence), lambda: None))
    assert list(scores(remote.start(evidence), lambda: server.run(Counting()))) == expected


@pytest.mark.parametrize("limit", ["KEPT_ANSWERS", "KEPT_BYTES"])
def test_the_server_keeps_few_answers_and_loses_none(server, monkeypatch, limit):
    monkeypatch.setattr(scoring, limit, 1)
    rows = [{"response": ANSWER, "context": CONTEXT}] * 3
    assert Guard(detector=server.run(Counting())).check_many(rows) == Guard(detector=Counting()).check_many(
        rows
    )
    assert len(server.service._answers) == 1


def test_a_guard_made_while_the_server_is_down_recovers(server):
    guard = Guard(detector=Remote(server.url))
    report = guard.check(ANSWER, context=CONTEXT)
    assert statuses(report) == ["unchecked"] * 3 + ["no_claim"]
    assert "halluguard serve" in report.error
    assert "$" not in report.text
    assert [bool(r.error) for r in guard.check_many([{"response": ANSWER, "context": CONTEXT}, {}])] == [
        True
    ] * 2
    server.run(Counting())
    assert guard.check(ANSWER, context=CONTEXT) == Guard(detector=Counting()).check(ANSWER, context=CONTEXT)


def test_a_calibration_waits_for_the_server_and_holds_for_its_weights_alone(server, tmp_path, monkeypatch):
    monkeypatch.setattr(remote_link, "_FRESH", 0)
    Calibration("counting", 0.4, slope=2.0).save(path := tmp_path / "calibration.json")
    guard = Guard(detector=Remote(server.url), calibration=path)
    server.run(Counting())
    local = Guard(detector=Counting(), calibration=path)
    assert guard.check(ANSWER, context=CONTEXT) == local.check(ANSWER, context=CONTEXT)
    server.run(ScriptedDetector())
    with pytest.raises(InputError, match="calibration was fitted"):
        guard.check(ANSWER, context=CONTEXT)
    server.run(Counting())
    assert guard.check(SENTENCES[0], context=CONTEXT).ok


def test_a_new_detector_is_followed_but_never_within_an_answer(server, monkeypatch):
    monkeypatch.setattr(remote_link, "_FRESH", 600)
    guard = Guard(detector=server.run(Counting()))
    assert guard.check(SENTENCES[0], context=CONTEXT).detector == "counting"
    server.run(ScriptedDetector())
    assert "changed its detector" in guard.check(SENTENCES[0], context=CONTEXT).error
    report = guard.check(SENTENCES[0], context=CONTEXT)
    assert (report.ok, report.detector) == (True, "scripted")


@pytest.mark.parametrize(
    ("broken", "reason"),
    [((503, ""), "overloaded"), ((500, ""), "lost a replica"), ((302, ""), "URL"), ((200, "Hello"), "URL")],
)
def test_a_refusal_is_unchecked_until_it_ends(server, broken, reason):
    guard = Guard(detector=server.run(Counting()))
    assert guard.check(SENTENCES[0], context=CONTEXT).ok
    server.broken = broken
    assert reason in guard.check(SENTENCES[0], context=CONTEXT).error
    server.broken = None
    assert guard.check(SENTENCES[0], context=CONTEXT).ok


def test_a_stream_goes_on_after_an_overload_without_indexing_again(server):
    detector = Counting()
    feed = Guard(detector=server.run(detector)).feed(context=CONTEXT)
    feed.push("The fee is $20.\n\n")
    server.broken = (503, "")
    feed.push("Delivery is $5.\n\n")
    server.broken = None
    feed.push("Returns cost $2.")
    feed.close()
    assert statuses(feed.report) == ["supported", "unchecked", "supported"]
    assert detector.starts == 1


def test_a_silent_server_is_waited_for_once(server, monkeypatch):
    monkeypatch.setattr(remote_link, "_PAUSE", 600)
    server.run(Counting())
    remote = Remote(server.url)
    remote.load()
    remote._link.timeout = 0.3
    server.awake.clear()
    report = Guard(detector=remote).check(ANSWER, context=CONTEXT)
    assert statuses(report)[:3] == ["unchecked"] * 3
    assert "raise `timeout`" in report.error
    assert len(server.bodies) <= 1


def test_failures_and_thresholds_of_the_detector_come_through(server):
    class Picky(ScriptedDetector):
        def threshold_for(self, evidence):
            if evidence.prompt == "none":
                raise InputError("No threshold has been measured.")
            return 0.1 * len(evidence.passages)

        def at_threshold(self, threshold):
            return ScriptedDetector(lambda sentence, _: 1 / 0 if "$90" in sentence.text else threshold / 2)

    rows = [
        {"response": ANSWER, "context": CONTEXT * n, "prompt": p} for n, p in ((1, ""), (2, ""), (1, "none"))
    ]
    reports = Guard(detector=server.run(Picky())).check_many(rows)
    assert reports == Guard(detector=Picky()).check_many(rows)
    assert [report.risk for report in reports] == [0.05, 0.1, None]


def test_a_request_that_is_too_large_is_not_sent(server, monkeypatch):
    monkeypatch.setattr(wire, "MAX_REQUEST_BYTES", 5000)
    report = Guard(detector=server.run(Counting())).check(ANSWER, context="word " * 1000)
    assert "5,000 bytes" in report.error
    assert not server.bodies


def test_a_malformed_request_is_refused_without_quoting_it():
    served, request = scoring.Scoring(Counting()), wire.Request("counting")
    unknown = wire.encode(replace(request, steps=(wire.Step("secret", ()),))).encode()
    for body in (b"secret", b"\xff", b"[" * 100_000, b'{"identity": ["secret"]}', unknown):
        status, reply = served.handle(wire.SCORE, "", body)
        assert status == 400
        assert "secret" not in reply.error


@pytest.mark.parametrize("url", ["127.0.0.1:8000", "http://", "http://a:b", "http://me:secret@a", None, 8000])
def test_a_bad_url_is_refused(url):
    with pytest.raises(InputError, match="must be like") as caught:
        Remote(url)
    assert "secret" not in str(caught.value)


def test_the_application_needs_no_ray_and_loads_no_model(server):
    server.run(Counting())
    program = (
        "import sys; from halluguard import Guard; from halluguard.detectors import Remote;"
        f"assert Guard(detector=Remote({server.url!r})).check('The fee is $20.', context='Fees.').ok;"
        "assert not {'ray', 'torch', 'onnxruntime', 'tokenizers'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_served_detector_gets_no_more_sentences_at_once_than_it_asks_for(server):
    served = ScriptedDetector("$90")
    served.max_batch = 1
    Guard(detector=server.run(served)).check(ANSWER, context=CONTEXT)
    assert {len(batch) for batch in served.batches} == {1}
