"""The second opinion, with a scripted detector and reviewer."""

import asyncio
import itertools
import json
import logging
import random
import threading

import pytest

from halluguard import Guard, InputError, ModelError, Repair, ReviewLimits
from halluguard.detectors.base import Score
from halluguard.models.generators import Chunk
from halluguard.policy import FALLBACK
from halluguard.review import review, trust
from halluguard.review.pending import Pending
from halluguard.review.trust import CASES
from halluguard.testing import ScriptedDetector, ScriptedGenerator, ScriptedReviewer
from tests.waiting import PATIENCE

CONTEXT = ["Shipping costs $5.", "Returns take 30 days. There is no fee."]
ANSWER = "Shipping costs $5. Two parcels cost $10. Returns take 90 days. There is no fee."
RISKS = {"$10": 0.9, "90 days": 0.2}  # a false alarm, and a miss
KEPT = "Shipping costs $5. Two parcels cost $10. There is no fee."


def checker(*script):
    detector = ScriptedDetector(*(script or [RISKS]))
    detector.review_threshold, detector.sequential = 0.1, False
    return detector


def words(text):
    return [word + " " for word in text.split(" ")[:-1]] + text.split(" ")[-1:]


def streamed(guard, answer, **options):
    stream = guard.stream(words(answer), **options)
    assert "".join(stream) == stream.report.text
    return stream.report


def astreamed(guard, answer, **options):
    async def read():
        stream = guard.astream(words(answer), **options)
        assert "".join([text async for text in stream]) == stream.report.text
        return stream.report

    return asyncio.run(read())


def fed(guard, answer, **options):
    feed = guard.feed(**options)
    assert "".join(map(feed.push, words(answer))) + feed.close() == feed.report.text
    return feed.report


def generated(guard, answer, **options):
    stream = guard.generate("Tell me.", generator=ScriptedGenerator(answer), **options)
    assert "".join(stream) == stream.report.text
    return stream.report


def in_a_batch(guard, answer, **options):
    return guard.check_many([{"response": answer, **options}] * 2)[1]


every_way = pytest.mark.parametrize("run", [Guard.check, streamed, astreamed, fed, generated, in_a_batch])


@every_way
def test_the_reviewer_decides_what_is_doubtful_in_one_call(run):
    report = run(
        Guard(detector=checker(), reviewer=ScriptedReviewer("90 days"), on_flag="drop"),
        ANSWER,
        context=CONTEXT,
    )
    assert (report.text, report.usage.reviews, report.notes) == (KEPT, 1, ())
    assert [s.reviewed for s in report.sentences] == [False, True, True, False]
    _, cleared, faulted, _ = report.sentences
    assert (cleared.status, cleared.risk, cleared.reason, cleared.cause) == ("supported", 0.9, "", None)
    assert [(e.passage, e.text) for e in cleared.evidence] == [(0, CONTEXT[0])]
    assert (faulted.status, faulted.cause, faulted.reason) == ("flagged", "unsupported", "the script says so")
    assert [ANSWER[claim.start : claim.end] for claim in faulted.claims] == ["90 days"]


def test_a_plainly_supported_answer_costs_no_call():
    model = ScriptedGenerator()
    report = Guard(detector=checker()).check("Shipping costs $5.", context=CONTEXT, generator=model)
    assert (report.ok, report.usage.calls, model.sampled) == (True, 0, [])


def test_by_default_the_writer_reviews_only_a_detector_with_a_review_threshold():
    def reviewed(**settings):
        model = ScriptedReviewer()
        Guard(**settings).check(ANSWER, context=CONTEXT, generator=model)
        return model.reviewed

    assert reviewed(detector=checker()) == [["Two parcels cost $10.", "Returns take 90 days."]]
    assert reviewed(detector=checker(), reviewer=False) == reviewed(detector=ScriptedDetector(RISKS)) == []
    named = ScriptedReviewer()
    assert Guard(detector=ScriptedDetector(RISKS), reviewer=named).check(ANSWER, context=CONTEXT).ok
    assert named.reviewed == [["Two parcels cost $10."]]


@pytest.mark.parametrize(
    ("sentence", "sent"),
    [
        ("Sales grew 10%.", True),
        ("Ana closed the most deals.", True),
        ("Either party may terminate.", True),
        ("Pass the --dotenv-file flag.", True),
        ("Set `LOG_LEVELS` first.", True),
        ("Set `LOG_LEVEL` first.", False),
        ("Pass the --env-file flag.", False),
        ("The detector has a doubt.", True),
        ("Shipping costs $5.", False),
    ],
)
def test_what_the_checker_passes_blindly_is_reviewed(sentence, sent):
    guard = Guard(detector=checker({"doubt": Score(0.0, doubt=True)}), reviewer=ScriptedReviewer())
    assert guard.check(sentence, context="Use --env-file and LOG_LEVEL.").sentences[0].reviewed == sent


class Faulty(ScriptedReviewer):
    """Does something else in every request, or in those after the test of trust."""

    def __init__(self, fault, trusted):
        super().__init__()
        self.fault, self.trusted, self.requests, self.release = fault, trusted, 0, threading.Event()

    def reply(self, messages):
        self.requests += 1
        if self.trusted and next(iter(CASES)) in messages[-1]["content"]:
            return super().reply(messages)
        if self.fault == "approves":
            return json.dumps([{"id": number, "verdict": "supported"} for number in range(1, 11)])
        if self.fault == "down":
            raise ConnectionError("Returns take 90 days.")
        if self.fault == "hangs":
            self.release.wait()
        return "Yes, all supported! {1: ok"


@every_way
@pytest.mark.parametrize(
    ("fault", "trusted"),
    [
        ("approves", False),
        *((fault, trusted) for fault in ("babbles", "down", "hangs") for trusted in (False, True)),
    ],
)
def test_a_bad_reviewer_changes_no_verdict(run, fault, trusted):
    model, limits = Faulty(fault, trusted), ReviewLimits(timeout=0.05 if fault == "hangs" else PATIENCE)
    guard = Guard(
        detector=checker(), reviewer=model, review=limits, repair=Repair(max_retries=0, rewrite=False)
    )
    report, alone = (run(each, ANSWER, context=CONTEXT) for each in (guard, guard.replace(reviewer=False)))
    model.release.set()
    assert (report.sentences, report.text, report.error) == (alone.sentences, alone.text, None)
    assert len(report.notes) == 1 and "90 days" not in report.notes[0]


def test_a_reply_that_is_cut_by_a_cap_on_tokens_is_completed_by_another():
    class Capped(ScriptedReviewer):
        def stream(self, prompt):
            lines = self.reply(prompt.messages).split("\n")
            cut = len(lines) == 2
            yield Chunk("\n".join(lines)[: -10 if cut else None], finish="length" if cut else "stop")

    report = Guard(detector=checker(), reviewer=Capped("90 days")).check(ANSWER, context=CONTEXT)
    assert (report.text, report.usage.reviews, report.notes) == (KEPT, 2, ())


def test_a_model_that_fails_the_known_cases_is_tested_once_and_warned_of_once(caplog):
    model = Faulty("approves", trusted=False)
    model.name = "yes-sayer"  # a hung reviewer of an earlier test may still warn too
    with caplog.at_level(logging.WARNING, "halluguard"):
        for _ in range(3):
            Guard(detector=checker(), reviewer=model).check(ANSWER, context=CONTEXT)
    assert (model.requests, caplog.text.count("yes-sayer")) == (1, 1)
    assert "reviewer=False" in caplog.text


@pytest.mark.parametrize("line", ["All of it is supported. ", '{"id": N, "verdict": "supported"}'])
def test_a_local_model_is_stopped_once_it_cannot_pass(line):
    written = itertools.count(1)
    model = ScriptedGenerator(lambda _: (line.replace("N", str(number)) for number in written))
    model.in_process = True
    report = Guard(detector=checker(), reviewer=model).check(ANSWER, context=CONTEXT)
    assert "known cases" in report.notes[0] and next(written) <= (5 if "id" in line else 20)


def test_trust_goes_by_identity_and_a_model_that_was_down_is_tested_again():
    down, up, twin = (
        Faulty("down", trusted=False),
        Faulty("babbles", trusted=True),
        Faulty("babbles", trusted=True),
    )
    for model in (down, up, twin):
        model.identity = "one model on one server"
        Guard(detector=checker(), reviewer=model).check(ANSWER, context=CONTEXT)
    assert (down.requests, up.requests, twin.requests) == (1, 2, 1)


def test_a_test_that_is_passed_just_after_its_deadline_does_not_count_as_failed(monkeypatch):
    late = threading.Event()

    class JustLate(Pending):
        def wait(self):
            outcome = yield from super().wait()
            late.set()
            assert self.done.wait(PATIENCE)
            return outcome

    monkeypatch.setattr(trust, "Pending", JustLate)
    monkeypatch.setattr(trust, "_passes", lambda _: late.wait(PATIENCE))
    guard = Guard(detector=checker(), reviewer=ScriptedReviewer("90 days"))
    hurried = guard.replace(review=ReviewLimits(timeout=0.01))
    assert "took over" in hurried.check(ANSWER, context=CONTEXT).notes[0]
    assert guard.check(ANSWER, context=CONTEXT).text == KEPT


def test_the_note_gives_the_cause_and_fix_of_our_own_errors():
    def refuse(_):
        raise ModelError("The key was refused. Pass `api_key=`.")

    guard = Guard(detector=checker(), reviewer=ScriptedGenerator(sample=refuse))
    assert guard.check(ANSWER, context=CONTEXT).notes[0].endswith(". The key was refused. Pass `api_key=`.")


def test_the_model_writes_on_during_a_review_and_the_waiting_sentences_share_the_next(monkeypatch):
    monkeypatch.setattr(review, "FIRST_WAIT", 0.001)
    monkeypatch.setattr(review, "GAP_STEP", 600)
    reviewing, written = threading.Event(), threading.Event()

    class Slow(ScriptedReviewer):
        def reply(self, messages):
            if "$10" in messages[-1]["content"]:
                reviewing.set()
                assert written.wait(PATIENCE)
            return super().reply(messages)

    def chunks():
        yield "Two parcels cost $10. Returns take"
        assert reviewing.wait(PATIENCE)
        yield from words(" 90 days. There is no fee. Four cost $10 twice.")
        written.set()

    model = Slow("90 days")
    text = "".join(Guard(detector=checker(), reviewer=model).stream(chunks(), context=CONTEXT))
    assert text == "Two parcels cost $10. There is no fee. Four cost $10 twice."
    reviews = sorted(model.reviewed, key=len)  # they overlap, so either may end first
    assert reviews == [["Two parcels cost $10."], ["Returns take 90 days.", "Four cost $10 twice."]]


def test_a_callback_is_not_held_up_by_a_review_and_the_last_review_waits_for_no_other(monkeypatch):
    monkeypatch.setattr(review.Review, "patience", lambda _: 0)
    both_asked = threading.Barrier(2, timeout=PATIENCE)

    class Overlapping(ScriptedReviewer):
        def reply(self, messages):
            if "$10" in messages[-1]["content"]:
                both_asked.wait()
            return super().reply(messages)

    feed = Guard(detector=checker(), reviewer=Overlapping("90 days")).feed(context=CONTEXT)
    assert feed.push("Two parcels cost $10. There is no fee. Returns take 90 days.") == ""
    assert feed.close() == "Two parcels cost $10. There is no fee."
    assert (feed.report.usage.reviews, feed.report.notes) == (2, ())


def test_a_stream_that_is_shown_whole_or_not_at_all_takes_one_review(monkeypatch):
    monkeypatch.setattr(review.Review, "patience", lambda _: 0)
    guard = Guard(detector=checker(), reviewer=ScriptedReviewer(), on_flag="block")
    report = fed(guard, ANSWER, context=CONTEXT)
    assert (report.text, report.usage.reviews) == (ANSWER, 1)


def test_sentences_that_wait_are_shown_before_the_error_of_a_stream():
    def chunks():
        yield "Two parcels cost $10. There is no fee. Returns"
        raise ConnectionError

    stream = Guard(detector=checker(), reviewer=ScriptedReviewer()).stream(chunks(), context=CONTEXT)
    with pytest.raises(ConnectionError):
        list(stream)
    assert stream.report.text == "Two parcels cost $10. There is no fee."


@pytest.mark.parametrize("seed", range(20))
def test_when_the_reviews_happen_changes_no_verdict(seed, monkeypatch):
    rng = random.Random(seed)
    monkeypatch.setattr(review.Review, "patience", lambda _: rng.choice([0, 0, 600]))
    parts = [*ANSWER.replace(". ", ".|").split("|"), "\n\nFees:\n- ", "\n- ", "It is $10.", "Thanks!"]
    answer = " ".join(rng.choices(parts, k=12))
    guard = Guard(detector=checker(), reviewer=ScriptedReviewer("90 days"))
    whole, stream = guard.check(answer, context=CONTEXT), fed(guard, answer, context=CONTEXT)
    assert (stream.text, stream.sentences) == (whole.text, whole.sentences)


@pytest.mark.parametrize("limits", [ReviewLimits(max_calls=1), ReviewLimits(max_tokens=2000)])
def test_past_a_limit_the_detector_decides(limits, monkeypatch):
    monkeypatch.setattr(review.Review, "patience", lambda _: 0)
    guard = Guard(detector=checker(), reviewer=ScriptedReviewer("90 days"), review=limits)
    report = fed(guard, ANSWER, context=CONTEXT)
    assert [s.reviewed for s in report.sentences] == [False, True, False, False]
    assert (report.usage.calls, report.usage.reviews) == (1, 1) and report.usage.output_tokens > 0
    assert "ReviewLimits" in report.notes[0]


@pytest.mark.parametrize("run", [fed, generated])
@pytest.mark.parametrize("limits", [{"max_calls": 1}, {"max_calls": 3}, {"max_tokens": 8000}])
def test_a_long_stream_keeps_its_last_review_for_its_end(run, limits, monkeypatch):
    monkeypatch.setattr(review, "FIRST_WAIT", 0)
    monkeypatch.setattr(review, "GAP_STEP", 0)
    answer = " ".join(f"Parcel {number} costs $10." for number in range(12))
    guard = Guard(detector=checker(), reviewer=ScriptedReviewer(), review=ReviewLimits(**limits))
    report = run(guard, answer, context=CONTEXT)
    assert (report.text, report.notes) == (answer, ())


@pytest.mark.parametrize(
    ("answer", "fallback"),
    [
        ("Las devoluciones se aceptan durante 90 días.", "No puedo responder"),
        ("Die Rückgabe ist innerhalb von 90 Tagen möglich.", "Das kann ich"),
        ("Les retours sont acceptés pendant 90 jours.", "Je ne peux pas"),
        ("As devoluções são aceitas durante 90 dias.", "Não consigo"),
        ("I resi sono accettati entro 90 giorni dalla consegna.", "Non posso"),
        ("आप 90 दिनों के भीतर सामान लौटा सकते हैं।", "उपलब्ध स्रोतों"),
        ("返品は90日以内に可能です。", "手元の資料"),
        ("您可以在90天内退货。", "根据现有资料"),
        ("Je kunt het artikel binnen 90 dagen terugsturen.", FALLBACK),
    ],
)
def test_another_language_is_reviewed_and_gets_a_fallback_in_that_language(answer, fallback):
    guard = Guard(detector=checker(), reviewer=ScriptedReviewer("90"))
    assert guard.check(answer, context=CONTEXT).text.startswith(fallback)
    assert guard.check(right := answer.replace("90", "30"), context=CONTEXT).text == right
    assert guard.replace(fallback="Ask Sam.").check(answer, context=CONTEXT).text == "Ask Sam."
    assert guard.replace(reviewer=False).check(right, context=CONTEXT).sentences[0].cause == "language"


def test_a_short_line_after_another_language_is_reviewed():
    answer = "Die Lieferung nach Deutschland ist in zwei Varianten möglich.\n\n- Express: 18 €"
    report = Guard(detector=checker(), reviewer=ScriptedReviewer()).check(answer, context=CONTEXT)
    assert [verdict.reviewed for verdict in report.sentences] == [True, True]


def test_a_turn_with_no_sources_is_reviewed():
    guard = Guard(detector=checker(), reviewer=ScriptedReviewer("warranty"))
    assert guard.check("15% of 240 is 36.", prompt="What is 15% of 240?").ok
    assert guard.check("Our warranty lasts 12 years.", context=[], prompt="How long?").text == FALLBACK


@pytest.mark.parametrize("run", [Guard.check, streamed, generated])
@pytest.mark.parametrize(
    ("correction", "shown"), [("30 days", "Returns take 30 days. "), ("$10 days", ""), ("90 days or so", "")]
)
def test_a_correction_is_shown_only_if_it_passes_its_check(run, correction, shown):
    guard = Guard(
        detector=checker(),
        reviewer=ScriptedReviewer({"90 days": correction}),
        on_flag="repair",
        repair=Repair(max_retries=0),
    )
    report = run(guard, ANSWER, context=CONTEXT)
    assert report.text == f"Shipping costs $5. Two parcels cost $10. {shown}There is no fee."
    assert (report.usage.reviews, report.ok) == (1, False)


@pytest.mark.parametrize("run", [Guard.check, streamed, generated])
@pytest.mark.parametrize(
    ("answer", "context"),
    [
        ("Las devoluciones se aceptan durante 90 días.", CONTEXT),
        ("आप 90 दिनों के भीतर सामान लौटा सकते हैं।", CONTEXT),
        ("返品は90日以内に可能です。", CONTEXT),
        ("Half of 60 is 90.", []),
    ],
)
@pytest.mark.parametrize("right", [True, False])
def test_a_correction_that_the_detector_cannot_check_is_reviewed(run, answer, context, right):
    model = ScriptedReviewer({"90": "30" if right else "45"}, "45")
    guard = Guard(
        detector=checker(), reviewer=model, on_flag="repair", repair=Repair(max_retries=0), fallback=""
    )
    report = run(guard, answer, context=context)
    assert report.text == (answer.replace("90", "30") if right else "")
    assert (report.usage.reviews, report.sentences[0].rewrites[-1].reviewed) == (2, True)


def test_an_answer_too_short_to_show_its_language_gets_the_fallback_in_the_users():
    guard, asked = Guard(detector=checker("90")), "¿Cuántos días tengo para devolver el producto?"
    assert guard.check("90.", context=CONTEXT, prompt=asked).text.startswith("No puedo")
    assert guard.check("You have 90 days to return it.", context=CONTEXT, prompt=asked).text == FALLBACK


def test_sources_that_arrive_with_the_answer_count_from_there_on():
    chunks = ["Tea costs $1. Jam", Chunk(" costs $2.", sources=("Jam costs $2.",))]
    stream = Guard(detector=checker()).stream(chunks)
    assert "".join(stream) == "Jam costs $2."
    assert [s.cause for s in stream.report.sentences] == ["no_evidence", None]


def test_bad_settings_name_their_fix():
    for name, make in {
        "reviewer": lambda: Guard(detector=checker(), reviewer=3),
        "review": lambda: Guard(detector=checker(), review="gpt"),
        "timeout": lambda: ReviewLimits(timeout=0),
        "max_calls": lambda: ReviewLimits(max_calls=1.5),
    }.items():
        with pytest.raises(InputError, match=f"`{name}`"):
            make()
