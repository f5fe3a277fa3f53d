"""The loop's events, and the settings that decide what a whole answer becomes."""

import asyncio
import random
import threading

import pytest

from halluguard import Guard, HallucinationError, InputError
from halluguard.detectors import Score
from halluguard.engine import drivers
from halluguard.engine.events import Finished, Settled, Shown
from halluguard.policy import FALLBACK
from halluguard.testing import ScriptedDetector, ScriptedGenerator
from tests.waiting import PATIENCE

GOOD, BAD, CODE = "Tea costs $1.", "Oil costs $99.", "```python\nload(overwrite=True)\n```"


def guard(**settings):
    return Guard(**{"detector": ScriptedDetector("$99")} | settings)


@pytest.mark.parametrize("on_flag", ["drop", "block", "mark", "report", "repair"])
@pytest.mark.parametrize("seed", range(15))
def test_events_tell_all_that_the_report_does(on_flag, seed):
    parts = [f" {GOOD}", f" {BAD}", " It is new.", "\n\nPrices:\n-", "\n-", "\n\n## Jam\n", f"\n{CODE}\n"]
    answer, checking = "".join(random.Random(seed).choices(parts, k=10)), guard(on_flag=on_flag)
    feed = checking.feed(context="x")
    runs = [
        list(checking.stream(answer, context="x").events()),
        list(checking.stream(list(answer), context="x").events()),
        [event for chunk in (*answer, None) for event in feed.events(chunk)],
    ]
    assert runs[0] == runs[1] == runs[2]
    assert runs[0][-1] == Finished(checking.check(answer, context="x"))
    model = ScriptedGenerator(answer, f" {GOOD} Rice costs $3.")
    for *events, last in (runs[0], checking.generate("Prices?", generator=model, context="x").events()):
        assert "".join(event.text for event in events if isinstance(event, Shown)) == last.report.text
        assert tuple(event.verdict for event in events if isinstance(event, Settled)) == last.report.sentences
        for at, event in enumerate(events):
            if isinstance(event, Settled) and (verdict := event.verdict).action == "keep":
                spans = [(later.text, *later.span) for later in events[at:] if getattr(later, "span", None)]
                assert any(verdict.text[:5] in text and a <= verdict.start < b for text, a, b in spans)


def test_the_report_comes_before_the_error():
    events = []
    with pytest.raises(HallucinationError) as raised:
        events.extend(guard(on_flag="raise").stream(f"{GOOD} {BAD}", context="x").events())
    assert events[-1] == Finished(raised.value.report)
    assert [event.verdict.action for event in events if isinstance(event, Settled)] == ["keep", "drop"]


def test_block_shows_an_answer_whole_or_not_at_all():
    blocking = guard(on_flag="block")
    feed = blocking.feed(context="x")
    assert (feed.push(f"{GOOD} {GOOD} Jam"), feed.close()) == ("", f"{GOOD} {GOOD} Jam")
    report = blocking.check(f"{GOOD}\n{CODE}\n{BAD}", context="x")
    assert (report.text, report.abstained) == (FALLBACK, True)
    assert [s.cause for s in report.sentences] == ["blocked", "blocked", "unsupported"]


def test_the_fallback_may_be_a_function_of_the_report():
    handing_over = guard(fallback=lambda report: f"Ask Sam about: {report.sentences[0].cause}")
    assert handing_over.check(BAD, context="x").text == "Ask Sam about: unsupported"
    assert handing_over.check(GOOD, context="x").text == GOOD
    with pytest.raises(InputError, match="return a string"):
        guard(fallback=lambda _: None).check(BAD, context="x")


def test_messages_take_the_place_of_context_and_prompt():
    checking = guard()
    messages = [{"role": "system", "content": GOOD}, {"role": "user", "content": "Tea?"}]
    assert checking.check(GOOD, messages=messages).ok
    assert "".join(checking.stream([GOOD], messages=messages)) == GOOD
    assert "".join(checking.generate(messages=messages, generator=ScriptedGenerator(GOOD))) == GOOD
    assert checking.check_many([{"response": GOOD, "messages": messages}])[0].ok
    assert [(e.passages[0].text, e.prompt) for e in checking.detector.evidence] == [(GOOD, "Tea?")] * 4


@pytest.mark.parametrize(
    ("context", "risk", "status"),
    [("x", 1.0, "flagged"), ("x", 0.0, "passed_through"), (None, 1.0, "passed_through")],
)
def test_code_is_scored_by_a_detector_that_reads_it(context, risk, status):
    detector = ScriptedDetector({"overwrite": risk})
    assert guard(detector=detector).check(CODE, context=context).text == CODE
    detector.reads_code = True
    assert guard(detector=detector).check(CODE, context=context).sentences[0].status == status


def test_with_no_evidence_a_detector_may_still_tell_that_nothing_is_claimed():
    detector = ScriptedDetector({"beyond me": Score(0.0, has_claim=False)})
    detector.tells_claims = True
    report = guard(detector=detector).check(f"That one is beyond me. {GOOD}")
    assert [(s.status, s.cause) for s in report.sentences] == [
        ("no_claim", None),
        ("unchecked", "no_evidence"),
    ]


def test_a_guard_whose_detector_hangs_stops_no_other(monkeypatch):
    monkeypatch.setattr(drivers, "THREADS", 2)
    release = threading.Event()
    hung = guard(detector=ScriptedDetector(lambda *_: float(release.wait())))

    async def main():
        for _ in range(3):
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(hung.acheck(GOOD, context="x"), 0.01)
        return await asyncio.wait_for(guard().acheck(GOOD, context="x"), PATIENCE)

    try:
        assert asyncio.run(main()).ok
    finally:
        release.set()
