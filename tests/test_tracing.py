import logging
import subprocess
import sys
import time

import pytest
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import NoOpTracer, StatusCode

from halluguard import Guard, HallucinationError, tracing
from halluguard.evaluation.replay import with_drops
from halluguard.rows import parse_row
from halluguard.testing import ScriptedDetector, ScriptedGenerator, ScriptedReviewer

ANSWER = "The frame is steel. Returns take 90 days."
CONTEXT = "The frame is steel. Returns take 30 days."


@pytest.fixture
def provider(monkeypatch):
    provider = TracerProvider()
    monkeypatch.setattr(tracing, "_tracer", provider.get_tracer("halluguard"))
    monkeypatch.delenv(tracing.CAPTURE_TEXT, raising=False)
    return provider


@pytest.fixture
def spans(provider):
    exporter = InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    return exporter.get_finished_spans


def guard(*script, **settings):
    return Guard(detector=ScriptedDetector(*script or ["90 days"]), **settings)


def test_an_answer_is_one_span_under_the_callers(provider, spans):
    before = time.time_ns()
    with provider.get_tracer("app").start_as_current_span("request") as request:
        guard().check(ANSWER, context=CONTEXT)
    span, _ = spans()
    assert (span.name, span.parent.span_id) == ("halluguard.check", request.context.span_id)
    assert before <= span.start_time < span.end_time
    assert span.status.status_code is StatusCode.UNSET  # a flag is the guard at work, and no error
    assert span.attributes["halluguard.ok"] is False
    assert span.attributes["halluguard.risk"] == 1
    assert span.attributes["halluguard.sentences.flagged"] == 1
    assert span.attributes["halluguard.sentences.dropped"] == 1
    assert [event.attributes["halluguard.status"] for event in span.events] == ["supported", "flagged"]
    flagged = span.events[1].attributes
    assert ANSWER[flagged["halluguard.start"] : flagged["halluguard.end"]] == "Returns take 90 days."


async def test_a_stream_belongs_to_the_span_that_made_it(provider, spans):
    with provider.get_tracer("app").start_as_current_span("request") as request:
        streams = guard().stream([ANSWER], context=CONTEXT), guard().astream([ANSWER], context=CONTEXT)
    assert "".join(streams[0]) == "".join([text async for text in streams[1]])
    found = [(span.name, span.parent.span_id) for span in spans()[1:]]
    assert found == [("halluguard.stream", request.context.span_id)] * 2


def test_all_the_attempts_of_a_generation_share_one_span(spans):
    model = ScriptedGenerator(ANSWER, " Returns take 30 days.")
    assert "".join(guard().generate("How long?", generator=model, context=CONTEXT)) == CONTEXT
    (span,) = spans()
    assert (span.name, span.attributes["halluguard.stopped"]) == ("halluguard.generate", "finished")
    assert span.attributes["halluguard.usage.calls"] == len(model.prompts) + len(model.sampled)


def test_a_span_says_what_was_reviewed(spans):
    guard().replace(reviewer=ScriptedReviewer()).check(ANSWER, context=CONTEXT)
    (span,) = spans()
    counts = [span.attributes[f"halluguard.{name}"] for name in ("usage.reviews", "sentences.reviewed")]
    assert counts == [1, 1]
    assert sum(event.attributes["halluguard.reviewed"] for event in span.events) == 1


def test_each_row_of_a_batch_has_its_span(spans):
    guard().check_many([{"response": text, "context": CONTEXT} for text in (ANSWER, CONTEXT)])
    assert sorted(span.attributes["halluguard.ok"] for span in spans()) == [False, True]


def test_a_closed_stream_and_a_raised_flag_are_recorded(spans):
    with guard().stream([CONTEXT, " It is red. It is new."], context=CONTEXT) as stream:
        next(stream)
    with pytest.raises(HallucinationError):
        guard(on_flag="raise").check(ANSWER, context=CONTEXT)
    closed, raised = spans()
    assert closed.status.status_code is StatusCode.ERROR
    assert raised.attributes["halluguard.sentences.flagged"] == 1


def test_text_stays_out_unless_it_is_asked_for(spans, monkeypatch):
    def quoting(sentence, _):
        raise ValueError(sentence.text)

    for checker in (guard(), guard(quoting)):
        checker.check(ANSWER, context=CONTEXT, prompt="Is it steel?")
    assert spans()[1].status.status_code is StatusCode.ERROR
    assert not any(word in span.to_json() for span in spans() for word in ("steel", "days"))
    monkeypatch.setenv(tracing.CAPTURE_TEXT, "true")
    guard().check(ANSWER, context=CONTEXT)
    assert spans()[2].events[1].attributes["halluguard.text"] == "Returns take 90 days."


def test_a_long_answer_keeps_the_events_that_matter(spans):
    guard().check("Returns take 90 days." + " The frame is steel." * 200, context=CONTEXT)
    (span,) = spans()
    assert span.events[0].attributes["halluguard.status"] == "flagged"
    assert (span.dropped_events, span.attributes["halluguard.sentences.supported"]) == (0, 200)


@pytest.mark.parametrize("hook", ["on_start", "on_end"])
def test_broken_tracing_costs_no_answer(provider, caplog, hook):
    provider.add_span_processor(type("Broken", (SpanProcessor,), {hook: lambda *_, **__: 1 / 0})())
    with caplog.at_level(logging.WARNING, "halluguard"):
        assert guard().check(ANSWER, context=CONTEXT).text == "The frame is steel."
    assert "ZeroDivisionError" in caplog.text


def test_the_guard_loads_no_sdk_and_finds_one_that_is_set_up_later():
    program = """
import sys
from halluguard import Guard
from halluguard.testing import ScriptedDetector
guard = Guard(detector=ScriptedDetector())
guard.check("It is red.", context="It is red.")
assert not {"opentelemetry.sdk", "jinja2"} & set(sys.modules)
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider, export
trace.set_tracer_provider(provider := TracerProvider())
provider.add_span_processor(export.SimpleSpanProcessor(export.ConsoleSpanExporter()))
guard.check("It is red.", context="It is red.")
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert done.stdout.count('"halluguard.check"') == 1


def test_a_replay_of_recorded_scores_has_no_span(spans):
    report = guard(on_flag="report").check(ANSWER, context=CONTEXT)
    assert with_drops(parse_row({"response": ANSWER, "context": CONTEXT}, "row"), report).text != ANSWER
    assert len(spans()) == 1


def test_no_report_is_built_for_a_span_that_nobody_records(monkeypatch):
    monkeypatch.setattr(tracing, "_tracer", NoOpTracer())
    built = []
    tracing.record(lambda: built.append(True), operation="check", started_ns=0, context=None)
    assert not built
